"""95% CLs limits from the profile likelihood ratio q~ (arXiv:1007.1727), at high and at low counts."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cache, cached_property
from typing import Literal

import numpy as np
from scipy import optimize, special

from hepad.core.errors import Unsupported
from hepad.core.types import Array
from hepad.stats.spectrum import Spectrum
from hepad.stats.upper_limits.counting import CountingExperiment
from hepad.stats.upper_limits.likelihood import (
    MIN_LIMIT,
    BinnedLikelihood,
    SignalModel,
    SpectrumModel,
    estimate_joint_limit,
    fit_strength,
    join_spectra,
)
from hepad.stats.upper_limits.poisson_fit import Minimum, PoissonModel

LEVEL = 0.05
MIN_ASYMPTOTIC_BACKGROUND = 10.0  # events of the equivalent counting experiment
_BANDS = range(-2, 3)  # standard deviations
_MAX_ABSORBED_Z = 3.0  # the part of an excess that the background of the Asimov data may absorb
_BRACKET_RATIO = 1.3
_MAX_BRACKET_STEPS = 60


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
    # The regime: "counting" where the counts are so low that the asymptotic formulae give another limit.
    calculator: Literal["asymptotic", "counting"]


def compute_upper_limit(spectrum: Spectrum, mass: float, resolution: float) -> Limit:
    """Return the limit on a Gaussian peak at `mass`, whose sigma over mass is `resolution`."""
    signal = SignalModel(np.diff(special.ndtr((spectrum.edges / mass - 1) / resolution)))
    limit = compute_limit(BinnedLikelihood.from_spectrum(spectrum, signal.counts), signal)
    assert limit.observed is not None
    return Limit(float(mass), limit.observed, limit.expected)


def compute_limit(background: BinnedLikelihood, signal: SignalModel, *, blind: bool = False) -> UpperLimit:
    """Return the limit on the events of `signal` in one spectrum; with `blind`, only the expected one."""
    return LimitCalculator([SpectrumModel(background, signal)], blind=blind).compute_limit()


class LimitCalculator:
    """The CLs test of a signal that several independent spectra share.

    With `blind`, no result depends on an excess with the signal's shape. Every method raises `Unsupported` if
    a fit does not converge.
    """

    def __init__(self, spectra: Sequence[SpectrumModel], *, blind: bool = False) -> None:
        self._model = join_spectra(spectra)
        if not self._model.signal.sum() > 0:
            raise Unsupported("no signal is expected in the fitted bins")
        self._blind = blind
        self._min_limit = float(MIN_LIMIT / self._model.signal.sum())
        self._null, best = fit_strength(self._model)
        self._data = _Profile(self._model, best)

    def compute_limit(self) -> UpperLimit:
        """Return the observed and the expected limits."""
        expected = np.array([self.compute_expected_limit(band) for band in _BANDS])
        is_asymptotic = self._match_experiment(expected[2]).background >= MIN_ASYMPTOTIC_BACKGROUND
        observed = None
        if not self._blind:
            observed = self._invert_cls(self.compute_log_cls, self._data.best.strength + expected[2])
        return UpperLimit(observed, expected, "asymptotic" if is_asymptotic else "counting")

    def compute_expected_limit(self, band: int = 0) -> float:
        """Return the limit for a fluctuation of the background by `band` standard deviations."""

        def compute_log_cls(events: float) -> float:
            experiment = self._match_experiment(events, self._asimov.model.observed)
            return experiment.compute_log_cls(experiment.compute_quantile(special.ndtr(band)))

        return self._invert_cls(compute_log_cls, self._estimated_limit * _BRACKET_RATIO**band)

    def compute_log_cls(self, events: float) -> float:
        """Return the observed ln(CLs) of a signal of `events`."""
        if events <= self._data.best.strength:
            return 0.0
        experiment = self._match_experiment(events)
        log_cls = experiment.compute_log_cls(experiment.solve_count(self._data.compute_statistic(events)))
        return max(log_cls, -events * self._model.signal.sum())

    @cached_property
    def _estimated_limit(self) -> float:
        return estimate_joint_limit(replace(self._model, background=self._asimov.model.observed))

    @cached_property
    def _asimov(self) -> _Profile:
        """The profile of background-only Asimov data."""
        parameters = self._fit_asimov_background().parameters.copy()
        parameters[len(self._model.directions) :] = 0
        model = replace(self._model, observed=self._model.compute_background(parameters), centres=parameters)
        return _Profile(model, Minimum(parameters, 0.0, 0.0))

    def _fit_asimov_background(self) -> Minimum:
        """Return the fit with the least signal that the data allow, which is none without a clear excess."""
        best = self._data.best
        if self._blind:
            return best
        if self._null.deviance - best.deviance <= _MAX_ABSORBED_Z**2:
            return self._null

        def compute_margin(events: float) -> float:
            minimum = self._data.fit_events(events) if events else self._null
            return minimum.deviance - best.deviance - _MAX_ABSORBED_Z**2

        events = optimize.brentq(compute_margin, 0, best.strength, xtol=1e-3 * best.strength)
        return self._data.fit_events(events) if events else self._null

    def _match_experiment(self, events: float, counts: Array | None = None) -> CountingExperiment:
        """Return the counting experiment equivalent to the test of `events`, for the data `counts`."""
        model, tested = self._asimov.model, self._asimov.fit_events(events)
        return CountingExperiment.from_hypotheses(
            background=model.observed,
            alternative=model.compute_background(tested.parameters)
            + model.compute_signal(tested.parameters, events),
            constraint_variance=float(model.precisions @ (tested.parameters - model.centres) ** 2),
            asimov_statistic=tested.deviance,
            counts=self._model.observed if counts is None else counts,
        )

    def _invert_cls(self, compute_log_cls: Callable[[float], float], guess: float) -> float:
        """Return the events at which CLs falls to `LEVEL`. The bracket grows from `guess` to hold them."""
        compute_margin = cache(lambda events: compute_log_cls(events) - np.log(LEVEL))
        low = high = max(guess, self._min_limit)
        for _ in range(_MAX_BRACKET_STEPS):
            if compute_margin(high) > 0:
                low = high
                high *= _BRACKET_RATIO
            elif compute_margin(low) > 0:
                return float(optimize.brentq(compute_margin, low, high, rtol=1e-4))
            elif low == self._min_limit:
                return low
            else:
                high = low
                low = max(low / _BRACKET_RATIO, self._min_limit)
        raise Unsupported("no signal strength can be excluded: the uncertainties of the signal are too large")


class _Profile:
    """The likelihood of one set of data, profiled at each number of signal events."""

    def __init__(self, model: PoissonModel, best: Minimum) -> None:
        self.model = model
        self.best = best
        self._fits = {best.strength: best}

    def fit_events(self, events: float) -> Minimum:
        """Return the fit with a signal of `events`."""
        if events not in self._fits:
            start = self._fits[min(self._fits, key=lambda other: abs(other - events))].parameters
            self._fits[events] = self.model.fit_parameters(start, events)
        return self._fits[events]

    def compute_statistic(self, events: float) -> float:
        """Return -2 ln of the profile likelihood ratio at `events`."""
        return max(self.fit_events(events).deviance - self.best.deviance, 0)
