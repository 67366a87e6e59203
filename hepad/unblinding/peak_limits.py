"""Limits on a Gaussian peak in the uncut spectrum of a channel, as a function of its mass."""

import math
from contextlib import suppress
from dataclasses import dataclass

import numpy as np

from hepad.analysis.channel import Channel
from hepad.core.errors import Unsupported
from hepad.core.types import Interval
from hepad.search.binning import get_highest_mass
from hepad.search.hunt import Hunt
from hepad.search.settings import SearchSettings
from hepad.search.uncut_background import load_uncut_spectrum
from hepad.stats.checks import check_goodness
from hepad.stats.goodness import measure_goodness
from hepad.stats.spectrum import select_bins
from hepad.stats.upper_limits.limits import Limit, compute_upper_limit

_MIN_MASSES, _MAX_MASSES = 14, 40
_MARGIN = 1.5  # in sigmas, between a tested mass and a mask or an end of the range


@dataclass(frozen=True)
class PeakLimits:
    """The limits of one channel."""

    channel: str
    limits: tuple[Limit, ...]
    resolution: float  # sigma over mass of the peak


def compute_peak_limits(hunt: Hunt, channel: Channel, settings: SearchSettings) -> tuple[PeakLimits, int]:
    """Return the limits in `channel` of `hunt`, and the number of unmasked masses at which a fit fails.

    Without a resolution, the peak's sigma is that of the final state, or else the width of the search's bins.
    """
    spectrum = load_uncut_spectrum(hunt, channel, settings)
    if not (check := check_goodness(measure_goodness(spectrum.solution, spectrum.counts))).passed:
        raise Unsupported(str(check))
    edges = spectrum.edges
    known_resolution = channel.variable.resolution or channel.region.final_state.peak_resolution
    resolution = known_resolution or float(np.median(np.diff(np.log(edges))))
    mass_range = Interval(edges[0], edges[-1] if settings.range else get_highest_mass(channel))
    masses = _list_masses(mass_range, resolution, channel.variable.masks)
    limits = []
    for mass in masses:
        with suppress(Unsupported):
            limits.append(compute_upper_limit(spectrum, mass, resolution))
    if not limits:
        raise Unsupported("no smooth background could be fitted at any unmasked mass")
    return PeakLimits(channel.name, tuple(limits), resolution), len(masses) - len(limits)


def _list_masses(mass_range: Interval, resolution: float, masks: tuple[Interval, ...]) -> list[float]:
    margin = 1 + _MARGIN * resolution
    low, high = mass_range.low * margin, mass_range.high / margin
    count = int(np.clip(math.log(high / low) / (_MARGIN * resolution), _MIN_MASSES, _MAX_MASSES))
    masses = np.geomspace(low, high, count).tolist() if low < high else []
    return [mass for mass in masses if not select_bins(np.array([mass / margin, mass * margin]), masks).any()]
