"""The binned likelihood of a signal over a fitted background, which a pyhf workspace then states."""

from dataclasses import dataclass, field, replace
from typing import NamedTuple

import numpy as np
from scipy import optimize, special

from hepad.core.types import Array
from hepad.stats.glm import orthonormalise_basis
from hepad.stats.spectrum import LOG_ZERO, Spectrum

MIN_LIMIT = 3.0  # events: -ln(0.05), the exact CLs limit when none is observed
_MIN_EXPECTED = 1e-9
_FREE_PRECISION = 1e-6  # keeps a free parameter finite where no event constrains it
_MAX_POISSON_EFFICIENCY = (
    0.2  # up to which a binomial count is treated as Poisson, which errs to the safe side
)


@dataclass(frozen=True)
class BinnedLikelihood:
    """Counts in mass bins, and a background whose logarithm is linear in its parameters."""

    edges: Array
    observed: Array
    expected: Array  # with every parameter at 0; zero in a bin that enters no fit
    free: Array  # (parameter, bin): shifts of ln(expected) that only the data constrain
    constrained: Array  # (parameter, bin): the shifts at one standard deviation of a Gaussian constraint

    @classmethod
    def from_spectrum(cls, spectrum: Spectrum) -> BinnedLikelihood:
        """Return the Poisson form of `spectrum`, with the parameters that its fit chose.

        Where the other outcomes of a binomial count are few, as in a reference sample, they fix each bin's
        background within their statistical error.
        """
        bin_count, is_used = len(spectrum.observed), spectrum.model.offset > LOG_ZERO
        expected, constrained = spectrum.expected, np.zeros((0, bin_count))
        trials = spectrum.trials
        if len(trials) and expected.sum() > _MAX_POISSON_EFFICIENCY * trials[is_used].sum():
            terms, failures = spectrum.terms, np.maximum(trials - spectrum.observed, 0.5)
            log_odds = spectrum.offset + spectrum.model.start[terms, :terms] @ spectrum.model.basis[:terms]
            expected, constrained = failures * np.exp(log_odds), np.diag(failures**-0.5)[is_used]
        expected = np.maximum(expected, _MIN_EXPECTED) * is_used
        return cls(
            spectrum.edges, spectrum.observed, expected, spectrum.model.basis[: spectrum.terms], constrained
        )

    @property
    def included(self) -> Array:
        """True for each bin that enters the likelihood."""
        return self.expected > 0


@dataclass(frozen=True)
class SignalModel:
    """The counts that one signal event adds to each bin, and their uncertainties by name."""

    counts: Array
    shapes: dict[str, tuple[Array, Array]] = field(default_factory=dict)  # `counts` at -1 and 1 sigma
    rates: dict[str, float] = field(default_factory=dict)  # relative and log-normal

    def scale_counts(self, factor: Array | float) -> SignalModel:
        """Return the model with every count times `factor`."""
        shapes = {name: (down * factor, up * factor) for name, (down, up) in self.shapes.items()}
        return replace(self, counts=self.counts * factor, shapes=shapes)


class Fit(NamedTuple):
    """The maximum of the likelihood, with the signal's uncertainties left out."""

    events: float  # of the signal; never negative
    background: Array
    centre: Array  # the background with only the free parameters at their fitted values
    deviance: float


def fit_model(model: BinnedLikelihood, signal: Array | None = None, is_fitted: Array | None = None) -> Fit:
    """Fit `model`, plus a multiple of the counts `signal` if given, to the bins where `is_fitted` holds."""
    weights = model.included * (1.0 if is_fitted is None else is_fitted)
    directions, precision = _list_directions(model)
    observed, template = model.observed * weights, np.zeros(len(weights))
    unit = 1.0 if signal is None else estimate_limit(model, signal)
    if signal is not None:
        template = unit * signal * weights

    def compute_deviance(parameters: Array) -> tuple[float, Array]:
        shifts = parameters[1:]
        background = weights * model.expected * np.exp((shifts @ directions).clip(-50, 50))
        mean = background + parameters[0] * template + 1e-300
        slope = 2 * (1 - observed / mean)
        gradient = np.r_[slope @ template, directions @ (slope * background) + 2 * precision * shifts]
        return 2 * special.kl_div(observed, mean).sum() + precision @ shifts**2, gradient

    bounds = [(0, None), *[(None, None)] * len(directions)]
    start = np.zeros(len(bounds))
    best = optimize.minimize(compute_deviance, start, jac=True, bounds=bounds, options={"ftol": 1e-12})
    shifts, free_count = best.x[1:], len(model.free)
    background, centre = (
        model.expected * np.exp((shifts[:count] @ directions[:count]).clip(-50, 50))
        for count in (len(shifts), free_count)
    )
    return Fit(float(best.x[0] * unit), background, centre, float(best.fun))


def estimate_error(model: BinnedLikelihood, signal: Array, events: float = 0.0) -> float:
    """Return the error of the fitted multiple of `signal`, if the data held `events` times that."""
    directions, precision = _list_directions(model)
    scale = model.included / np.sqrt(model.expected + events * signal + 1e-300)
    design = np.hstack([directions * model.expected * scale, np.diag(np.sqrt(precision))]).T
    target = np.r_[signal * scale, np.zeros(len(precision))]
    residual = target - design @ np.linalg.lstsq(design, target)[0]
    return float(1 / np.linalg.norm(residual))


def estimate_limit(model: BinnedLikelihood, signal: Array) -> float:
    """Return roughly the median limit on the multiple of `signal`, without reading the observed counts."""
    events = lowest = MIN_LIMIT / signal[model.included].sum()
    for _ in range(4):
        events = max(1.96 * estimate_error(model, signal, 2 * events / 3), lowest)
    return float(events)


def estimate_counting_limit(variance: Array) -> Array:
    """Return roughly the median limit of a counting experiment whose background has this `variance`."""
    return 1.3 + 1.96 * np.sqrt(variance + 0.75)


def find_signal_window(signal: Array, background: Array) -> slice:
    """Return the consecutive bins in which counting gives the best limit on `signal` over `background`."""
    low, high = np.triu_indices(len(signal) + 1, 1)
    signal_sums, background_sums = (np.r_[0, counts.cumsum()] for counts in (signal, background))
    limits = estimate_counting_limit(background_sums[high] - background_sums[low])
    best = np.argmax((signal_sums[high] - signal_sums[low]) / limits * (1 - 1e-9 * (high - low)))
    return slice(int(low[best]), int(high[best]))


def predict_window(model: BinnedLikelihood, window: slice) -> tuple[float, float]:
    """Return the background that the other bins predict in `window`, and the error of its logarithm."""
    is_sideband = np.ones(len(model.expected), bool)
    is_sideband[window] = False
    background = fit_model(model, is_fitted=is_sideband).background
    directions, precision = _list_directions(model)
    information = (directions * background * is_sideband) @ directions.T + np.diag(precision)
    total = float(background[window].sum())
    gradient = directions[:, window] @ background[window] / total
    return total, float(np.sqrt(gradient @ np.linalg.solve(information, gradient)))


def compute_expected_significance(model: BinnedLikelihood, signal: Array, events: float) -> float:
    """Return the median local significance of `events` times `signal` (Asimov data, arXiv:1007.1727)."""
    asimov = replace(model, observed=model.expected + events * signal)
    return float(np.sqrt(max(fit_model(asimov).deviance, 0)))


def _list_directions(model: BinnedLikelihood) -> tuple[Array, Array]:
    """Return the shifts of all parameters, the free ones orthonormal, and their constraints' precision."""
    free = orthonormalise_basis(np.ascontiguousarray(model.free, float), model.expected)[0]
    precision = np.r_[np.full(len(free), _FREE_PRECISION), np.ones(len(model.constrained))]
    return np.vstack([free, model.constrained]), precision
