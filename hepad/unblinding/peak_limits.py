"""Limits on a Gaussian peak in the uncut spectrum of a channel, as a function of its mass."""

import math
from contextlib import suppress
from dataclasses import dataclass, replace

import numpy as np

from hepad.analysis.channel import Channel
from hepad.core.errors import Unsupported
from hepad.core.types import Interval
from hepad.search.binning import MIN_EVENTS, find_open_bins, make_search_edges
from hepad.search.inclusive import fit_inclusive_spectrum
from hepad.search.settings import SearchSettings
from hepad.stats.bumphunter import find_bump
from hepad.stats.checks import check_goodness_of_fit
from hepad.stats.limits import Limit, compute_upper_limit
from hepad.stats.spectrum import Spectrum, fit_fixed_shape

_MIN_MASSES, _MAX_MASSES = 14, 40
_MARGIN = 1.5  # in sigmas, between a tested mass and a mask or an end of the range
_HALF_RANGE, _BIN_WIDTH = 10.0, 0.8  # of a local spectrum, in sigmas
_MIN_OPEN_BINS = 8
_MIN_TERMS, _MAX_TERMS = 3, 5


@dataclass(frozen=True)
class PeakLimits:
    """The limits of one channel."""

    channel: str
    limits: tuple[Limit, ...]
    resolution: float  # sigma over mass of the peak


def compute_peak_limits(channel: Channel, settings: SearchSettings) -> tuple[PeakLimits, int]:
    """Return the limits in `channel`, and the number of unmasked masses at which the background fit fails.

    The background is the dijet function where that describes the jets, and else a local polynomial. Without a
    resolution, the peak's sigma is that of the final state, or else the width of the search's bins.
    """
    channel.require_events(MIN_EVENTS)
    variable, edges, dijet_spectrum = channel.variable, make_search_edges(channel, settings), None
    known_resolution = variable.resolution or channel.region.final_state.peak_resolution
    resolution = known_resolution or float(np.diff(np.log(edges)).mean())
    if variable.collision_energy:
        with suppress(Unsupported):
            spectrum = fit_inclusive_spectrum(channel, settings)
            edges = spectrum.edges
            if find_open_bins(edges, variable.masks).all() and _passes_goodness_of_fit(spectrum, settings):
                dijet_spectrum = spectrum
    mass_range = Interval(*edges[[0, -1]])
    masses, limits = _list_masses(mass_range, resolution, variable.masks), []
    for mass in masses:
        with suppress(Unsupported):
            spectrum = dijet_spectrum or _fit_local_background(channel, mass_range, mass, resolution)
            if dijet_spectrum or _passes_goodness_of_fit(spectrum, settings):
                limits.append(compute_upper_limit(spectrum, mass, resolution))
    if not limits:
        raise Unsupported("no smooth background could be fitted at any unmasked mass")
    return PeakLimits(channel.name, tuple(limits), resolution), len(masses) - len(limits)


def _list_masses(mass_range: Interval, resolution: float, masks: tuple[Interval, ...]) -> list[float]:
    margin = 1 + _MARGIN * resolution
    low, high = mass_range.low * margin, mass_range.high / margin
    count = int(np.clip(math.log(high / low) / (_MARGIN * resolution), _MIN_MASSES, _MAX_MASSES))
    masses = np.geomspace(low, high, count).tolist() if low < high else []
    return [mass for mass in masses if find_open_bins(np.array([mass / margin, mass * margin]), masks).all()]


def _fit_local_background(channel: Channel, mass_range: Interval, mass: float, resolution: float) -> Spectrum:
    low, high = np.clip(mass * np.exp(_HALF_RANGE * resolution * np.array([-1, 1])), *mass_range)
    edges = np.geomspace(low, high, 1 + math.ceil(math.log(high / low) / (_BIN_WIDTH * resolution)))
    is_unmasked = find_open_bins(edges, channel.variable.masks)
    counts = np.histogram(channel.mass, edges)[0] * is_unmasked
    if is_unmasked.sum() < _MIN_OPEN_BINS or np.count_nonzero(counts) < _MIN_TERMS:
        raise Unsupported(f"too few events or unmasked bins around {mass:.4g}")
    flat = fit_fixed_shape(edges, counts, np.full(len(counts), counts.mean()), "local polynomial")
    terms = int(np.clip(np.count_nonzero(counts) // 3, 2, _MAX_TERMS))
    return replace(flat.add_polynomials(terms - 1), min_terms=min(terms, _MIN_TERMS)).exclude_bins(
        ~is_unmasked
    )


def _passes_goodness_of_fit(spectrum: Spectrum, settings: SearchSettings) -> bool:
    return check_goodness_of_fit(spectrum, find_bump(spectrum, settings.bump)).passed
