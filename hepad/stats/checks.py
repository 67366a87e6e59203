"""Checks of a background model. A test that fails one of them claims nothing."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from hepad.core.types import Interval
from hepad.stats.bumphunter import Bump
from hepad.stats.fitting.model import BackgroundModel
from hepad.stats.goodness import GoodnessOfFit, measure_goodness
from hepad.stats.spectrum import Spectrum, select_bins

GOODNESS_OF_FIT = "goodness of fit outside the best window"
SPURIOUS = "spurious signal"
ABSORPTION = "fraction of a signal absorbed"
SIDEBANDS = "number of side-band bins missing"
DISPERSION = "variance of the counts over that of independent events"
MAX_GOODNESS_OF_FIT = 3.0  # sigma
MAX_SPURIOUS = 3.0  # sigma
MAX_ABSORBED = 0.85
_MAX_DISPERSION = 10.0
_MAX_SCALE = 3.0
_MIN_DEGREES_OF_FREEDOM = 2  # of the fit of a claim
_PEAK_PARAMETERS = 3  # the amplitude, position and width

_ADVICE = {
    GOODNESS_OF_FIT: "the background model does not describe the side bands; narrow the range, or leave out "
    "the bins that deviate with --mask",
    SPURIOUS: "the background model makes a bump from a smooth spectrum; narrow the range",
    ABSORPTION: "the background model would follow a signal; use a wider range or more bins",
    SIDEBANDS: "the excess cannot be told from the background without side bands on both sides; extend the "
    "range, use more bins, or leave the window out with --mask",
    DISPERSION: "no smooth background describes these bins; check that the counts are unweighted events",
}
# A resonance has tails. A bin d bins from the window may hold this fraction / d of the excess per window bin.
_TAIL_FRACTION = 0.4


@dataclass(frozen=True)
class Check:
    name: str
    value: float
    limit: float  # the check fails above this
    advice: str = ""  # the cause of a failure and its remedy; by default, those that `name` implies

    @property
    def passed(self) -> bool:
        """Whether `value` is at most `limit`; false for NaN."""
        return self.value <= self.limit

    def summarise_check(self) -> dict[str, Any]:
        """Return the name, value, limit and outcome, for a JSON file."""
        return {"name": self.name, "value": self.value, "limit": self.limit, "passed": self.passed}

    def __str__(self) -> str:
        advice = "" if self.passed else self.advice or _ADVICE.get(self.name, "")
        return f"{self.name} is {self.value:.3g} (limit {self.limit:.3g})" + (f": {advice}" if advice else "")


def check_goodness(goodness: GoodnessOfFit) -> Check:
    """Return the significance of the chi-square in `goodness`."""
    return Check(GOODNESS_OF_FIT, goodness.z, MAX_GOODNESS_OF_FIT)


def check_dispersion(model: BackgroundModel) -> tuple[Check, ...]:
    """Return the dispersion of `model`, if it has one."""
    return (Check(DISPERSION, model.dispersion, _MAX_DISPERSION),) if model.dispersion > 1 else ()


def check_sidebands(model: BackgroundModel, window: Interval) -> Check:
    """Return the number of bins that `model` lacks for a claim in `window`.

    A claim needs a bin on each side of the window, and more bins than the fit has parameters.
    """
    low, high = np.searchsorted(model.edges, window)
    spare_count = model.spare_bin_count - (0 if model.peaks else _PEAK_PARAMETERS)
    missing_sides = sum(not side.any() for side in (model.included[:low], model.included[high:]))
    return Check(SIDEBANDS, float(max(missing_sides, _MIN_DEGREES_OF_FREEDOM - spare_count)), 0)


def check_normalisation(spectrum: Spectrum) -> Check:
    """Return the factor by which a known background misses the data in the median bin, less its error.

    The bins are merged to hold at least 25 events each, observed or expected.
    """
    groups = np.floor(np.cumsum(np.maximum(spectrum.counts, spectrum.expected)) / 25)
    groups = np.unique(groups, return_inverse=True)[1]
    observed, expected = (np.bincount(groups, values) for values in (spectrum.counts, spectrum.expected))
    # A signal can hold most events but not most bins, so each group is weighted by its number of bins.
    ratios = ((observed + 3) / (expected + 3))[groups][spectrum.included]
    ratio = float(np.median(ratios))
    advice = (
        f"the data are {ratio:.3g} times `expected`, which must be the count in each bin and not a density; "
        "correct it, or use --sidebands to normalise it"
    )
    return Check(
        "scale factor between the data and the expected counts", max(ratio, 1 / ratio), _MAX_SCALE, advice
    )


def measure_sideband_goodness(
    spectrum: Spectrum, bump: Bump, excluded: Sequence[Interval] = ()
) -> GoodnessOfFit:
    """Return the chi-square of a model with no peak terms, refitted to the side bands of `bump`.

    The fit leaves out the window, its neighbours and the intervals `excluded`.
    """
    low, high = np.searchsorted(spectrum.edges, bump.window)
    bins = np.arange(len(spectrum.observed))
    distance = np.maximum(np.maximum(low - bins, bins - high + 1), 0)
    model = spectrum.model.mask_bins((distance <= 1) | select_bins(spectrum.edges, excluded))
    tails = _TAIL_FRACTION * abs(bump.observed - bump.expected) / (high - low) / np.maximum(distance, 1)
    return measure_goodness(model.fit_counts(spectrum.counts), spectrum.counts, tails**2)
