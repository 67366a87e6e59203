"""The side-band background of a fixed shape, and the mass of the peak above a background."""

from collections.abc import Sequence

import numpy as np
from scipy import optimize, special

from hepad.core.types import Array, Interval
from hepad.stats.fitting.prediction import BackgroundFit, predict_bins
from hepad.stats.significance import compute_count_significance
from hepad.stats.spectrum import Spectrum, select_bins

_EVENTS_PER_TERM = 15  # side-band events for each polynomial term that multiplies a fixed shape
_MAX_SHAPE_TERMS = 2
_MIN_PEAK_BINS = 5


def fit_sidebands(spectrum: Spectrum, windows: Sequence[Interval]) -> BackgroundFit:
    """Return the model of `spectrum`, fitted without `windows` and predicted through them.

    A fixed shape (`fit_fixed_shape`) is multiplied by the exponential of a polynomial of degree 0 to 2,
    which the side bands choose by Akaike's criterion.
    """
    inside = select_bins(spectrum.edges, windows)
    model = spectrum.model
    if len(model.free_rows) == 1 and not len(model.trials):
        max_degree = min(_MAX_SHAPE_TERMS, int(spectrum.counts[~inside].sum()) // _EVENTS_PER_TERM)
        models = [model.add_polynomials(degree) for degree in range(max_degree + 1)]
        losses = [option.mask_bins(inside).fit_counts(spectrum.counts).loss for option in models]
        model = models[np.argmin(losses + 2 * np.arange(len(models)))]
    return predict_bins(model, spectrum.counts, inside)


def match_window_error(
    background: BackgroundFit, inside: Array, count: int, z: float
) -> BackgroundFit | None:
    """Return `background` with the error that gives `count` events in the bins `inside` the significance `z`.

    The result is None if that needs a negative variance.
    """
    expected, error = background.integrate_bins(inside)

    def compute_difference(log_error: float) -> float:
        return float(compute_count_significance(count, expected, np.exp(log_error))) - z

    limits = np.log(max(expected, 1e-100)) + np.array([-10, 30])
    if compute_difference(limits[0]) * compute_difference(limits[1]) >= 0:
        return None
    matched = float(np.exp(optimize.brentq(compute_difference, *limits)))
    shift = inside * background.expected * matched / expected
    model_error = float(np.sqrt(max(matched**2 - error**2, 0)))
    return BackgroundFit(
        background.expected, np.where(inside, shift, background.error), shift[None], model_error
    )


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
