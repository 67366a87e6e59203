"""The background that the side bands predict in a window, and the mass of the peak above it."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from scipy import optimize, special

from hepad.core.types import Array, Interval
from hepad.stats.glm import orthonormalise_basis
from hepad.stats.spectrum import LOG_ZERO, Spectrum, fit_polynomial, select_bins

_EVENTS_PER_TERM = 15  # side-band events for each polynomial term that multiplies a fixed shape
_MAX_SHAPE_TERMS = 2
_MIN_PEAK_BINS = 5
_SIDEBAND_WINDOWS, _MIN_SIDEBAND_BINS = 4, 12  # on each side, for `fit_around_window`


@dataclass(frozen=True)
class BackgroundFit:
    """A fit without the excess windows, evaluated in every bin. Bins that were left out hold zero."""

    expected: Array
    error: Array
    shifts: Array  # (parameter, bin): the part of `error` that is correlated between bins

    def integrate_bins(self, selected: Array) -> tuple[float, float]:
        """Return the sum of `expected` over the bins where `selected` is true, and its error."""
        shifts = self.shifts.reshape(-1, len(self.expected))[:, selected]
        uncorrelated = np.sum(self.error[selected] ** 2) - np.sum(shifts**2)
        variance = max(uncorrelated, 0) + np.sum(shifts.sum(axis=1) ** 2)
        return float(self.expected[selected].sum()), float(np.sqrt(variance))


def fit_sidebands(spectrum: Spectrum, windows: Sequence[Interval]) -> BackgroundFit:
    """Return the model of `spectrum`, fitted without `windows` and predicted through them.

    A fixed shape (`fit_fixed_shape`) is multiplied by the exponential of a polynomial of degree 0 to 2,
    which the side bands choose.
    """
    inside = select_bins(spectrum.edges, windows)
    if len(spectrum.basis) == 1 and not len(spectrum.trials):
        event_count = int(spectrum.counts[~inside].sum())
        spectrum = spectrum.add_polynomials(min(_MAX_SHAPE_TERMS, event_count // _EVENTS_PER_TERM))
    return predict_bins(spectrum, inside)


def fit_around_window(spectrum: Spectrum, window: Interval) -> Spectrum:
    """Return the counts of `spectrum` in and near `window`, with a polynomial for their background."""
    inside = np.flatnonzero(select_bins(spectrum.edges, [window]))
    length = max(_SIDEBAND_WINDOWS * len(inside), _MIN_SIDEBAND_BINS)
    low, high = max(inside[0] - length, 0), min(inside[-1] + 1 + length, len(spectrum.observed))
    edges = spectrum.edges[low : high + 1]
    fitted = fit_polynomial(edges, spectrum.observed[low:high], ~spectrum.included[low:high])
    # As in the local model, the side bands limit the order, so that it cannot rise to follow a peak.
    margin = (window.high - window.low) / 2
    is_near = select_bins(edges, [Interval(window.low - margin, window.high + margin)])
    return fitted.limit_terms(fitted.exclude_bins(is_near).terms + 1)


def predict_bins(spectrum: Spectrum, inside: Array) -> BackgroundFit:
    """Return the model of `spectrum`, fitted without the bins where `inside` is true, in all bins."""
    sides = spectrum.exclude_bins(inside)
    if not sides.counts.any():  # nothing constrains the fit, so it takes the windows too
        sides = spectrum
    basis = spectrum.basis.reshape(-1, len(inside))[: sides.terms]
    link = spectrum.offset + sides.model.start[sides.terms, : sides.terms] @ basis
    link_shifts = orthonormalise_basis(sides.model.basis[: sides.terms], sides.variance)[1] @ basis
    expected = slope = np.exp(link.clip(max=40))
    uncorrelated = np.zeros(len(inside))
    if len(spectrum.trials):  # a window's trials include the signal, so scale its failures by the odds
        odds, probability = expected, special.expit(link)
        failures = spectrum.trials - spectrum.observed
        expected = np.where(inside, failures * odds, spectrum.trials * probability)
        slope = expected * np.where(inside, 1, 1 - probability)
        uncorrelated = inside * odds**2 * np.maximum(failures, 1)
    is_predicted = (spectrum.included | inside) & (spectrum.offset > LOG_ZERO)
    shifts = link_shifts * slope * is_predicted
    error = np.sqrt(np.sum(shifts**2, axis=0) + uncorrelated * is_predicted)
    return BackgroundFit(expected * is_predicted, error, shifts)


def fit_peak_mass(edges: Array, observed: Array, background: BackgroundFit, window: Interval) -> float:
    """Return the mean of a Gaussian, fitted to `observed` minus `background` in and next to `window`.

    The result lies within `window`.
    """
    width = window.high - window.low
    inside = select_bins(edges, [window])
    # A narrow window needs its neighbours to constrain three parameters. Further bins may hold another peak.
    is_near = np.convolve(inside, np.ones(3))[1:-1] > 0
    bins = inside | (is_near & (background.expected > 0) & (inside.sum() < _MIN_PEAK_BINS))
    counts, expected = observed[bins], background.expected[bins]
    bounds = (np.stack([edges[:-1], edges[1:]])[:, bins] - window.centre) / width
    excess = float(np.sum((observed - background.expected)[inside]))

    def compute_deviance(parameters: Array) -> float:
        scale, mean, sigma = parameters
        fractions = np.diff(special.ndtr((bounds - mean) / sigma), axis=0)[0]
        return special.kl_div(counts, np.maximum(expected + scale * excess * fractions, 1e-9)).sum()

    limits = [(0.2, 5), (-0.5, 0.5), (0.25 / inside.sum(), 1)]
    best = optimize.minimize(compute_deviance, [1.1, 0, 0.3], method="Nelder-Mead", bounds=limits)
    return float(window.centre + width * best.x[1])
