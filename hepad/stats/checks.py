"""Checks of a background model. A test that fails one of them claims nothing."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from scipy import special

from hepad.core.types import Array, Interval
from hepad.stats.bumphunter import Bump, find_bump
from hepad.stats.settings import BumpSettings
from hepad.stats.spectrum import Spectrum, fit_fixed_shape, select_bins

GOODNESS_OF_FIT = "goodness of fit outside the best window"
SPURIOUS = "spurious signal"
ABSORPTION = "fraction of a signal absorbed"
SIDE_BANDS = "number of side-band bins missing"
MAX_GOODNESS_OF_FIT = 3.0  # sigma
MAX_SPURIOUS = 3.0  # sigma
MAX_ABSORBED = 0.85
MIN_DEGREES_OF_FREEDOM = 2  # in the side bands of a claim

_ADVICE = {
    GOODNESS_OF_FIT: "the background model does not describe the side bands; narrow the range, or leave out "
    "the bins that deviate with --mask",
    SPURIOUS: "the background model makes a bump from a smooth spectrum; narrow the range",
    ABSORPTION: "the background model would follow a signal; use a wider range or more bins",
    SIDE_BANDS: "the excess cannot be told from the background without side bands on both sides; extend the "
    "range, use more bins, or leave the window out with --mask",
}
# A resonance has tails. A bin d bins from the window may hold this fraction / d of the excess per window bin.
_TAIL_FRACTION = 0.4
_EXPLAINED_FRACTION = 0.8  # of a bump's Z^2, from which a smooth change explains it equally well
_MIN_Z_WITH_TAILS = 8.0  # the local significance above which the tails resemble a spurious signal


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


def check_background(
    spectrum: Spectrum, bump: Bump, settings: BumpSettings, excluded: Sequence[Interval] = ()
) -> tuple[Check, ...]:
    """Return the goodness of fit, the spurious signal and the absorption of a 1D `spectrum`.

    The first two use neither the window of `bump` nor the intervals `excluded`.
    """
    spectrum, settings = convert_sidebands_to_fit(spectrum, settings)
    return (
        check_goodness_of_fit(spectrum, bump, excluded),
        _check_spurious_signal(spectrum, bump, settings, excluded),
        _check_absorption(spectrum, settings),
    )


def convert_sidebands_to_fit(spectrum: Spectrum, settings: BumpSettings) -> tuple[Spectrum, BumpSettings]:
    """Return `spectrum` and `settings` with a side-band normalisation replaced by the equivalent fit."""
    if not settings.sidebands:
        return spectrum, settings
    fitted = fit_fixed_shape(spectrum.edges, spectrum.observed, np.exp(spectrum.offset), spectrum.background)
    fitted = replace(fitted, offset=spectrum.offset, excluded=spectrum.excluded)
    return fitted, settings.model_copy(update={"sidebands": False})


def compute_pulls(observed: Array, expected: Array, variance: Array | None = None) -> Array:
    """Return each bin's signed significance of `observed` over `expected`, from the mid-p Poisson tail.

    With `variance`, the result is scaled from the Poisson variance to that one.
    """
    mean = np.maximum(expected, 1e-12)
    above = (special.gammainc(observed + 1e-300, mean) + special.gammainc(observed + 1, mean)) / 2
    below = (special.gammaincc(observed + 1e-300, mean) + special.gammaincc(observed + 1, mean)) / 2
    exact = np.where(above < below, -special.ndtri(above), special.ndtri(below))
    deviance = 2 * (special.xlogy(observed, observed / mean) - observed + mean)
    z = np.where(np.isfinite(exact), exact, np.sign(observed - mean) * np.sqrt(np.abs(deviance)))
    return z if variance is None else z * np.sqrt(mean / np.maximum(variance, 1e-12))


def convert_chi2_to_z(chi2: float, degrees_of_freedom: float) -> float:
    """Return the one-sided significance of `chi2`, limited to the range from 0 to 40."""
    return float(np.clip(-special.ndtri(special.chdtrc(degrees_of_freedom, chi2)), 0, 40))


def check_goodness_of_fit(spectrum: Spectrum, bump: Bump, excluded: Sequence[Interval] = ()) -> Check:
    """Return the significance of the chi-square of a refit to the side bands of `bump`.

    The fit leaves out the window, its neighbours and the intervals `excluded`. If it then has no degrees of
    freedom, the result is the check of the side bands, which fails for a local significance of 3 or more.
    """
    distance = _compute_window_distance(spectrum, bump)
    sides = _exclude_windows(spectrum, bump, excluded)
    is_tested = sides.included & (sides.variance > 1e-9)
    degrees_of_freedom = int(is_tested.sum()) - sides.terms
    if degrees_of_freedom <= 0:
        return Check(SIDE_BANDS, float(1 - degrees_of_freedom) if bump.local.z >= 3 else 0.0, 0)
    excess = abs(bump.observed - bump.expected) / np.sum(distance == 0)
    variance = sides.variance + (_TAIL_FRACTION * excess / np.maximum(distance, 1)) ** 2
    chi2 = np.sum(compute_pulls(sides.counts, sides.expected, variance)[is_tested] ** 2)
    return Check(GOODNESS_OF_FIT, convert_chi2_to_z(chi2, degrees_of_freedom), MAX_GOODNESS_OF_FIT)


def check_side_bands(spectrum: Spectrum, bump: Bump) -> Check:
    """Return the number of bins that `spectrum` lacks for a claim in the window of `bump`.

    A claim needs two bins below the window, one above it, and `MIN_DEGREES_OF_FREEDOM` outside it.
    """
    low, high = np.searchsorted(spectrum.edges, bump.window)
    below, above = int(spectrum.included[:low].sum()), int(spectrum.included[high:].sum())
    degrees_of_freedom = below + above - spectrum.terms
    missing = max(max(2 - below, 0) + max(1 - above, 0), MIN_DEGREES_OF_FREEDOM - degrees_of_freedom)
    return Check(SIDE_BANDS, float(missing), 0)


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
    return Check("scale factor between the data and the expected counts", max(ratio, 1 / ratio), 3.0, advice)


def _compute_window_distance(spectrum: Spectrum, bump: Bump) -> Array:
    """Each bin's distance from the window, in bins: 0 inside it."""
    low, high = np.searchsorted(spectrum.edges, bump.window)
    bins = np.arange(len(spectrum.observed))
    return np.maximum(np.maximum(low - bins, bins - high + 1), 0)


def _exclude_windows(spectrum: Spectrum, bump: Bump, excluded: Sequence[Interval]) -> Spectrum:
    is_near = _compute_window_distance(spectrum, bump) <= 1
    return spectrum.exclude_bins(is_near | select_bins(spectrum.edges, excluded))


def _check_spurious_signal(
    spectrum: Spectrum, bump: Bump, settings: BumpSettings, excluded: Sequence[Interval]
) -> Check:
    """The bump that the model finds in a smooth spectrum: a fit to the side bands with two more terms."""
    terms = len(spectrum.model.basis)
    extended = replace(spectrum.add_polynomials(2), min_terms=terms + 2)
    fit = _exclude_windows(extended, bump, excluded)
    link = spectrum.offset + fit.model.start[-1] @ extended.model.basis
    smooth = spectrum.trials * special.expit(link) if len(spectrum.trials) else np.exp(link.clip(max=25))
    spurious_z = find_bump(spectrum.replace_counts(smooth), settings).local.z
    # The interpolation through the window is noisy, so the value is limited by the gain in the side bands.
    nominal = _exclude_windows(replace(spectrum, min_terms=terms), bump, excluded)
    value = min(spurious_z, math.sqrt(_compute_gain(nominal, fit))) / max(1, bump.local.z / _MIN_Z_WITH_TAILS)
    # A background with a fixed shape can be wrong in all bins, which a wide window takes for a bump.
    if (
        terms - spectrum.step_count <= 1
        and (gain := _compute_gain(spectrum, extended)) > _EXPLAINED_FRACTION * bump.local.z**2
    ):
        value = max(value, math.sqrt(gain))
    return Check(SPURIOUS, float(value), MAX_SPURIOUS)


def _compute_gain(spectrum: Spectrum, extended: Spectrum) -> float:
    """Approximately twice the log-likelihood ratio of the extended model."""
    return float(np.sum((extended.expected - spectrum.expected) ** 2 / np.maximum(spectrum.variance, 1)))


def _check_absorption(spectrum: Spectrum, settings: BumpSettings) -> Check:
    """The fraction of a 5 sigma bump that the fit takes for background: the median over its positions."""
    expected, width = spectrum.expected, max(settings.width_min, len(spectrum.observed) // 10)
    fractions = []
    for low in range(0, len(expected) - width + 1, width):
        window, injected = slice(low, low + width), expected.copy()
        injected[window] += 5 * np.sqrt(spectrum.variance[window] / width) * spectrum.included[window]
        if len(spectrum.trials):
            injected = np.minimum(injected, spectrum.trials)
        if (added := (injected - expected).sum()) > 0:
            fractions.append((spectrum.replace_counts(injected).expected - expected)[window].sum() / added)
    return Check(ABSORPTION, float(np.median(fractions or [0])), MAX_ABSORBED)
