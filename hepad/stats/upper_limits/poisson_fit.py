"""Maximum-likelihood fits, by Newton's method, of a signal and a log-linear background to Poisson counts."""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np
from scipy import linalg, special

from hepad.core.errors import Unsupported
from hepad.core.types import Array

_TOLERANCE = 1e-4  # on the decrease of the deviance that a Newton step predicts
_MAX_ITERATIONS = 2000
_MAX_BACKTRACKS = 100
_MIN_STRENGTH_STEP = -0.99  # relative
_MIN_MEAN = 1e-100  # keeps the deviance finite in a bin whose background underflows
_SOFTPLUS_WIDTH = 0.02  # relative to a bin's signal variations, over which a negative signal is clipped


class Variations(NamedTuple):
    """The change of a quantity in each bin with each nuisance parameter; both are (parameter, bin)."""

    odd: Array  # half the difference of the changes at 1 and -1 standard deviations
    even: Array  # half their sum

    def interpolate_changes(self, pulls: Array) -> tuple[Array, Array, Array]:
        """Return the total change at `pulls`, and its first and second derivative by each pull.

        The change is linear beyond one standard deviation and a polynomial within, as pyhf's `code4p` is.
        """
        inner = pulls.clip(-1, 1)
        square = inner**2
        value = square * (15 - 10 * square + 3 * square**2) / 8 + np.abs(pulls - inner)
        slope = inner * (15 - 20 * square + 9 * square**2) / 4
        curvature = (15 - 60 * square + 45 * square**2) / 4
        return (
            pulls @ self.odd + value @ self.even,
            self.odd + slope[:, None] * self.even,
            curvature[:, None] * self.even,
        )


class Minimum(NamedTuple):
    """A converged fit."""

    parameters: Array  # those of the background, then the signal's nuisance parameters
    strength: float
    deviance: float  # -2 ln L relative to the saturated model, with the constraints


@dataclass(frozen=True)
class PoissonModel:
    """Counts of the mean background * exp(shifts @ directions) + strength * exp(rate) * (signal + shape)."""

    observed: Array
    background: Array
    directions: Array  # (background parameter, bin)
    signal: Array
    rate: Variations
    shape: Variations
    precisions: Array  # of each parameter's Gaussian constraint
    centres: Array  # of those constraints: the auxiliary measurements

    def compute_background(self, parameters: Array) -> Array:
        """Return the background in each bin."""
        return self.background * np.exp(parameters[: len(self.directions)] @ self.directions) + _MIN_MEAN

    def compute_signal(self, parameters: Array, strength: float) -> Array:
        """Return the signal in each bin."""
        pulls = parameters[len(self.directions) :]
        shape = self.signal + self.shape.interpolate_changes(pulls)[0]
        clipped = self._softplus_widths * np.logaddexp(0, shape / self._softplus_widths)
        return strength * np.exp(self.rate.interpolate_changes(pulls)[0]) * clipped

    def compute_deviance(self, parameters: Array, strength: float) -> float:
        """Return the deviance, which is not finite where the mean overflows."""
        with np.errstate(over="ignore", invalid="ignore"):
            mean = self.compute_background(parameters) + self.compute_signal(parameters, strength)
            # Unlike the usual form, this one has no cancellation at high counts.
            counts = self.observed + _MIN_MEAN
            log_ratio = np.log(mean / counts)
            poisson = counts @ (np.expm1(log_ratio) - log_ratio)
            return float(2 * poisson + self.precisions @ (parameters - self.centres) ** 2)

    def fit_parameters(self, start: Array, strength: float, *, is_strength_free: bool = False) -> Minimum:
        """Return the minimum that is reached from the parameters `start` and `strength`.

        A free `strength` must start above 0. Raises `Unsupported` if the fit does not converge.
        """
        point = Minimum(start, strength, self.compute_deviance(start, strength))
        for _ in range(_MAX_ITERATIONS):
            gradient, hessian = self.compute_derivatives(point.parameters, point.strength)
            step = _solve_step(gradient, hessian, is_strength_free)
            if abs(gradient @ step) < _TOLERANCE * (1 + 1e-4 * point.deviance):
                return point
            point = self._search_line(point, step)
        raise Unsupported(f"the likelihood fit did not converge in {_MAX_ITERATIONS} iterations")

    def compute_derivatives(self, parameters: Array, strength: float) -> tuple[Array, Array]:
        """Return the gradient and Hessian of half the deviance, by `parameters` and the relative strength."""
        background = self.compute_background(parameters)
        mean = background + self.compute_signal(parameters, strength)
        residuals = 1 - self.observed / mean
        weights = self.observed / mean**2
        jacobian, signal_curvature = self._differentiate_signal(parameters, strength, residuals)
        directions = self.directions
        background_block = (directions * (background * (residuals + weights * background))) @ directions.T
        mixed_block = directions @ (jacobian * (background * weights)).T
        signal_block = (jacobian * weights) @ jacobian.T + signal_curvature
        gradient = np.concatenate([directions @ (background * residuals), jacobian @ residuals])
        gradient[:-1] += self.precisions * (parameters - self.centres)
        hessian = np.block([[background_block, mixed_block], [mixed_block.T, signal_block]])
        return gradient, hessian + np.diag(np.append(self.precisions, 0))

    @cached_property
    def _softplus_widths(self) -> Array:
        changes = np.abs(self.shape.odd) + np.abs(self.shape.even)
        return _SOFTPLUS_WIDTH * changes.max(axis=0, initial=0) + _MIN_MEAN

    def _differentiate_signal(
        self, parameters: Array, strength: float, residuals: Array
    ) -> tuple[Array, Array]:
        """Return the signal's Jacobian, and the sum of each bin's Hessian times its entry of `residuals`."""
        pulls = parameters[len(self.directions) :]
        log_rate, rate_slopes, rate_curvatures = self.rate.interpolate_changes(pulls)
        change, shape_slopes, shape_curvatures = self.shape.interpolate_changes(pulls)
        rate_slopes = np.vstack([rate_slopes, np.ones_like(log_rate)])
        shape_slopes = np.vstack([shape_slopes, np.zeros_like(log_rate)])

        argument = (self.signal + change) / self._softplus_widths
        scale = strength * np.exp(log_rate)
        signal = scale * self._softplus_widths * np.logaddexp(0, argument)
        slope = scale * special.expit(argument)
        curvature = slope * special.expit(-argument) / self._softplus_widths

        mixed = (rate_slopes * (residuals * slope)) @ shape_slopes.T
        hessian = mixed + mixed.T + (rate_slopes * (residuals * signal)) @ rate_slopes.T
        hessian += (shape_slopes * (residuals * curvature)) @ shape_slopes.T
        hessian[:-1, :-1] += np.diag((rate_curvatures * signal + shape_curvatures * slope) @ residuals)
        hessian[-1, -1] = 0  # the signal is linear in its strength
        return rate_slopes * signal + shape_slopes * slope, hessian

    def _search_line(self, point: Minimum, step: Array) -> Minimum:
        """Return the first point along the repeatedly halved `step` with a lower deviance than `point`."""
        for _ in range(_MAX_BACKTRACKS):
            parameters = point.parameters + step[:-1]
            strength = point.strength * (1 + float(step[-1]))
            deviance = self.compute_deviance(parameters, strength)
            if deviance < point.deviance:
                return Minimum(parameters, strength, deviance)
            step = step / 2
        raise Unsupported("the likelihood fit did not converge: no step lowers the deviance")


def _solve_step(gradient: Array, hessian: Array, is_strength_free: bool) -> Array:
    """Return the Newton step, whose last entry is the relative change of the strength and stays above -1."""
    strength_step = 0.0
    if is_strength_free:
        step = _solve_newton_step(gradient, hessian)
        if step[-1] > _MIN_STRENGTH_STEP:
            return step
        strength_step = _MIN_STRENGTH_STEP
    step = _solve_newton_step(gradient[:-1] + strength_step * hessian[:-1, -1], hessian[:-1, :-1])
    return np.append(step, strength_step)


def _solve_newton_step(gradient: Array, hessian: Array) -> Array:
    """Return the Newton step. A negative eigenvalue of `hessian` is mirrored, so that the step descends."""
    scales = 1 / np.sqrt(np.abs(np.diag(hessian)) + _MIN_MEAN)
    scaled = hessian * np.outer(scales, scales)
    try:
        factor = linalg.cho_factor(scaled, check_finite=False)
        return -scales * linalg.cho_solve(factor, scales * gradient, check_finite=False)
    except linalg.LinAlgError:
        values, vectors = np.linalg.eigh(scaled)
        return -scales * (vectors @ ((scales * gradient) @ vectors / (np.abs(values) + 1e-12)))
