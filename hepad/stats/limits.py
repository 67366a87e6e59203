"""95% CLs limits: from pyhf's likelihood and asymptotic formulae (arXiv:1007.1727), or by counting."""

import logging
from bisect import bisect_left
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cache
from typing import Literal

import numpy as np
import pyhf
from pyhf.exceptions import FailedMinimization
from scipy import interpolate, optimize, special

from hepad.core.errors import Unsupported
from hepad.core.types import Array
from hepad.stats.likelihood import (
    MIN_LIMIT,
    BinnedLikelihood,
    SignalModel,
    find_signal_window,
    fit_model,
    predict_window,
)
from hepad.stats.spectrum import Spectrum
from hepad.stats.workspace import Workspace, build_workspace, convert_bins_to_channels

logger = logging.getLogger(__name__)

LEVEL = 0.05
MIN_ASYMPTOTIC_BACKGROUND = 5.0  # events under the peak; with fewer, the limit comes from counting
_BANDS = np.arange(-2, 3)  # standard deviations
_STRENGTH_STEP = 1.6  # the ratio between the strengths at which the Asimov data are fitted
_MAX_LOG_ERROR = 1.0  # of a background that the side bands hardly constrain
_QUADRATURE_ORDER = 21
_DERIVATIVE_STEP = 1e-7
_MAX_ITERATIONS = 1000


@dataclass(frozen=True)
class Limit:
    """On the number of events in a Gaussian peak."""

    mass: float
    observed: float
    expected: Array  # at -2, -1, 0, 1 and 2 standard deviations


@dataclass(frozen=True)
class UpperLimit:
    """On the number of events of a `SignalModel`."""

    observed: float | None  # None if it was not asked for
    expected: Array  # at -2, -1, 0, 1 and 2 standard deviations
    calculator: Literal["asymptotic", "counting"]


def compute_upper_limit(spectrum: Spectrum, mass: float, resolution: float) -> Limit:
    """Return the limit on a Gaussian peak at `mass`, whose sigma over mass is `resolution`."""
    signal = SignalModel(np.diff(special.ndtr((spectrum.edges / mass - 1) / resolution)))
    limit = compute_limit(BinnedLikelihood.from_spectrum(spectrum), signal)
    assert limit.observed is not None
    return Limit(float(mass), limit.observed, limit.expected)


def compute_limit(background: BinnedLikelihood, signal: SignalModel, *, blind: bool = False) -> UpperLimit:
    """Return the limit on the events of `signal`; with `blind`, only the expected one.

    No limit corresponds to fewer than `MIN_LIMIT` events in the spectrum.
    """
    signal = signal.scale_counts(background.included)
    if not signal.counts.sum() > 0:
        raise Unsupported("no signal is expected in the fitted bins")
    fitted = fit_model(background, signal.counts).background
    window, lowest = find_signal_window(signal.counts, fitted), MIN_LIMIT / signal.counts.sum()
    if blind:  # an excess must not raise the background that the expected limit assumes
        background = replace(background, observed=fitted)
    limit = None
    if fitted[window].sum() >= MIN_ASYMPTOTIC_BACKGROUND:
        try:
            limit = _compute_asymptotic_limit(build_workspace(background, signal, "limit"), blind)
        except FailedMinimization as error:
            logger.warning("a fit failed, so the limit comes from counting: %s", error.result.message)
    limit = limit or _compute_counting_limit(background, signal, window, blind)
    observed = None if limit.observed is None else float(max(limit.observed, lowest))
    return UpperLimit(observed, np.maximum(limit.expected, lowest), limit.calculator)


class _Profile:
    """The statistic q~(strength) of one set of data.

    `model` takes a batch of one more point than it has parameters, so that one call gives a gradient.
    """

    def __init__(self, model: pyhf.Model, data: Array, start: Array, is_minimum: bool = False) -> None:
        self._model, self._data = model, data
        self._steps = _DERIVATIVE_STEP * np.eye(len(start) + 1, len(start), -1)
        self._fits: dict[float, tuple[Array, float]] = {}
        self.best, self._minimum = start, self._compute_cost(start)[0]
        if not is_minimum:
            self.best, self._minimum = self._fit(None, start)

    @property
    def best_strength(self) -> float:
        return float(self.best[self._model.config.poi_index])

    def fit_strength(self, strength: float) -> tuple[Array, float]:
        """Return the parameters and twice the negative log-likelihood at a fixed `strength`."""
        if strength not in self._fits:
            nearest = min(self._fits, key=lambda other: abs(other - strength), default=None)
            self._fits[strength] = self._fit(
                strength, self.best if nearest is None else self._fits[nearest][0]
            )
        return self._fits[strength]

    def compute_statistic(self, strength: float) -> float:
        return max(self.fit_strength(strength)[1] - self._minimum, 0) if strength > self.best_strength else 0

    def _compute_cost(self, parameters: Array) -> tuple[float, Array]:
        """Return twice the negative log-likelihood at `parameters`, and its gradient."""
        with np.errstate(invalid="ignore", over="ignore"):  # in the steps that the minimiser rejects
            costs = -2 * self._model.logpdf(parameters + self._steps, self._data)
            return float(costs[0]), (costs[1:] - costs[0]) / _DERIVATIVE_STEP

    def _fit(self, strength: float | None, start: Array) -> tuple[Array, float]:
        config = self._model.config
        bounds = np.array(config.suggested_bounds(), float)
        if strength is not None:
            bounds[config.poi_index] = strength
        for initial in (start, config.suggested_init()):
            result = optimize.minimize(
                self._compute_cost,
                np.clip(initial, *bounds.T),
                method="SLSQP",
                jac=True,
                bounds=bounds,
                tol=1e-5,
                options={"maxiter": _MAX_ITERATIONS},
            )
            if result.success:
                return result.x, float(result.fun)
        raise FailedMinimization(result)


def _compute_asymptotic_limit(workspace: Workspace, blind: bool) -> UpperLimit:
    """Equivalent to inverting `pyhf.infer.hypotest`, which would repeat three of its five fits each time."""
    space = pyhf.Workspace(convert_bins_to_channels(workspace.content), validate=False)
    model = space.model(validate=False, batch_size=len({name for name, _ in space.modifiers}) + 1)
    data = _Profile(model, np.array(space.data(model), float), np.array(model.config.suggested_init()))
    null = data.fit_strength(0.0)[0]
    asimov = _Profile(model, model.expected_data(np.tile(null, (len(null) + 1, 1)))[0], null, is_minimum=True)
    max_strength = model.config.suggested_bounds()[model.config.poi_index][1]

    targets, strengths = _BANDS - special.ndtri(LEVEL * special.ndtr(_BANDS)), [1.0]
    while asimov.compute_statistic(strengths[0]) > targets[0] ** 2:
        strengths.insert(0, strengths[0] / _STRENGTH_STEP)
    while asimov.compute_statistic(strengths[-1]) < targets[-1] ** 2:
        strengths.append(_require_below(strengths[-1] * _STRENGTH_STEP, max_strength))
    significances = np.sqrt([asimov.compute_statistic(strength) for strength in strengths])
    is_rising = np.diff(np.maximum.accumulate(np.r_[0, significances])) > 0
    inverse = interpolate.PchipInterpolator(
        np.r_[0, significances[is_rising]], np.r_[0, np.array(strengths)[is_rising]]
    )
    expected = inverse(targets)

    def compute_log_cls(strength: float) -> float:
        q, asimov_q = data.compute_statistic(strength), asimov.compute_statistic(strength)
        z = np.sqrt(q) if q <= asimov_q else (q + asimov_q) / (2 * np.sqrt(asimov_q) + 1e-12)
        return float(special.log_ndtr(-z) - special.log_ndtr(np.sqrt(asimov_q) - z))

    observed = None
    if not blind:
        guess = data.best_strength + expected[2]
        observed = workspace.unit_events * _invert_cls(compute_log_cls, guess, max_strength)
    return UpperLimit(observed, workspace.unit_events * expected, "asymptotic")


def _compute_counting_limit(
    background: BinnedLikelihood, signal: SignalModel, window: slice, blind: bool
) -> UpperLimit:
    """Poisson CLs in `window`, averaged over the log-normal errors of the signal and the background."""
    expected, log_error = predict_window(background, window)
    efficiency = signal.counts[window].sum()
    errors = [np.log1p(error) for error in signal.rates.values()]
    errors += [
        max(abs(varied[window].sum() / efficiency - 1) for varied in variations)
        for variations in signal.shapes.values()
    ]
    nodes, weights = np.polynomial.hermite_e.hermegauss(_QUADRATURE_ORDER)
    weights = weights / weights.sum()
    backgrounds = expected * np.exp(min(log_error, _MAX_LOG_ERROR) * nodes)
    efficiencies = efficiency * np.exp(np.linalg.norm(errors) * nodes)[:, None]

    def compute_probability(count: int, events: float) -> float:
        return float(weights @ special.pdtr(count, backgrounds + events * efficiencies) @ weights) + 1e-300

    @cache
    def compute_count_limit(count: int) -> float:
        null = compute_probability(count, 0)
        guess = (MIN_LIMIT + max(count - expected, 0)) / efficiency
        return _invert_cls(lambda events: np.log(compute_probability(count, events) / null), guess, np.inf)

    def find_quantile(level: float) -> int:
        counts = range(int(2 * backgrounds[-1] + 20))
        return bisect_left(counts, level, key=lambda count: compute_probability(count, 0))

    count = int((background.observed * background.included)[window].sum())
    limits = np.array([compute_count_limit(find_quantile(level)) for level in special.ndtr(_BANDS)])
    return UpperLimit(None if blind else compute_count_limit(count), limits, "counting")


def _invert_cls(compute_log_cls: Callable[[float], float], guess: float, highest: float) -> float:
    """Return the strength at which CLs falls to `LEVEL`. The bracket grows from `guess` until it holds it."""
    compute_margin = cache(lambda strength: compute_log_cls(strength) - np.log(LEVEL))
    low = high = guess
    while compute_margin(low) <= 0:
        low, high = low / _STRENGTH_STEP, low
    while compute_margin(high) > 0:
        low, high = high, _require_below(high * _STRENGTH_STEP, highest)
    return float(optimize.brentq(compute_margin, low, high, rtol=2e-3))


def _require_below(strength: float, max_strength: float) -> float:
    if strength > max_strength:
        raise Unsupported("no signal strength can be excluded: the uncertainties of the signal are too large")
    return strength
