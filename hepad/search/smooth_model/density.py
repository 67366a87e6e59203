"""The formula of the smooth background model, and the gradient of its likelihood.

p(bin | covariates) is zero below the event's threshold mass. Above it, it is a common spectrum times a
low-order tilt whose coefficients come from a small network. So it follows any smooth sculpting, but not a
narrow peak. Where the threshold mass is unknown, the network also places a logistic turn-on.
"""

from dataclasses import dataclass
from typing import Self

import numpy as np
from scipy import special

from hepad.analysis.scan_model import ModelCapacity
from hepad.core.kernel import kernel
from hepad.core.types import Array
from hepad.search.binning import BinnedEvents
from hepad.search.smooth_model.perceptron import Perceptron, Pullback
from hepad.stats.sampling.glm import orthonormalise_basis

_TURN_ON_SCALE = 0.08  # in ln(mass) above the threshold mass, of one more term of the tilt
_MAX_TURN_ON_QUANTILE = 0.9  # of the mass: a rare feature, such as a very heavy jet, turns on late
_EXCLUDED_LOGIT = np.float32(-1e4)


@dataclass(frozen=True)
class _KnownThreshold:
    """A term of the logits that decays above the event's threshold mass."""

    shapes: Array  # (threshold bin, bin)
    coefficient_count = 1

    def compute_logits(self, coefficients: Array, threshold_bins: Array) -> tuple[Array, Pullback]:
        shapes = self.shapes.take(threshold_bins, axis=0)
        return shapes * coefficients, lambda gradient: np.vecdot(gradient, shapes)[:, None]


@dataclass(frozen=True)
class _FittedThreshold:
    """The logarithm of a logistic turn-on above a baseline, in place of the unknown threshold mass."""

    distances: Array  # of each bin above the latest possible turn-on, in mean bin widths
    coefficient_count = 3

    def compute_logits(self, coefficients: Array, _threshold_bins: Array) -> tuple[Array, Pullback]:
        location, log_width, logit_baseline = coefficients.T[..., None]
        width, baseline = 1 + np.exp(log_width), special.expit(2 * logit_baseline - 1)
        scaled = (self.distances + 4 * np.logaddexp(0, location + 0.5)) / width
        efficiency = 0.5 + 0.5 * np.tanh(scaled / 2)
        total = efficiency + baseline

        def pull_back(gradient: Array) -> Array:
            by_total = gradient / total
            by_scaled = by_total * efficiency * (1 - efficiency)
            return np.hstack(
                [
                    by_scaled.sum(axis=1, keepdims=True) * 4 * special.expit(location + 0.5) / width,
                    np.vecdot(by_scaled, scaled)[:, None] * (1 / width - 1),
                    by_total.sum(axis=1, keepdims=True) * 2 * baseline * (1 - baseline),
                ]
            )

        return np.log(total), pull_back


@dataclass(frozen=True)
class Density:
    """The formula's constants. Its parameters are a coefficient for each of `directions`, then `tilt`'s."""

    start: Array  # ln of the common spectrum, before training
    directions: Array  # (direction, bin), in which training may shift it
    basis: Array  # (term, bin), of the tilt
    tilt: Perceptron
    turn_on: _KnownThreshold | _FittedThreshold
    is_unmasked: Array  # of each bin

    @classmethod
    def from_events(cls, binned: BinnedEvents, input_count: int, capacity: ModelCapacity) -> Self:
        """Return the formula of this `capacity` for the `binned` events, which have `input_count` inputs."""
        position = np.log(binned.edges[1:] * binned.edges[:-1]) / 2
        occupied, is_unmasked = position[binned.bins], binned.grid.is_unmasked
        scaled = np.arcsinh((position - occupied.mean()) / (3 * occupied.std() + 1e-3))
        counts, thresholds = (
            np.bincount(bins, minlength=len(scaled)) for bins in (binned.bins, binned.threshold_bins)
        )
        start, directions = np.log(estimate_untruncated_spectrum(counts, thresholds)), np.eye(len(scaled))
        if capacity.common_degree:
            log_widths, weights = np.log(np.diff(np.log(binned.edges))), (counts + 1) * is_unmasked
            directions, fit = _fit_polynomials(scaled, start - log_widths, weights, capacity.common_degree)
            start = fit + log_widths
        turn_on: _KnownThreshold | _FittedThreshold
        if binned.covariates.threshold_mass is None:
            distances = (position - np.quantile(occupied, _MAX_TURN_ON_QUANTILE)) / np.diff(position).mean()
            turn_on = _FittedThreshold(distances.astype(np.float32))
        else:
            shapes = np.exp(-np.abs(position - position[:, None]) / _TURN_ON_SCALE)
            turn_on = _KnownThreshold(shapes.astype(np.float32))
        basis = np.array([scaled**n for n in range(1, capacity.tilt_degree + 1)], np.float32)
        tilt = Perceptron((input_count, *capacity.hidden, len(basis) + turn_on.coefficient_count))
        return cls(start.astype(np.float32), directions.astype(np.float32), basis, tilt, turn_on, is_unmasked)

    def draw_parameters(self, rng: np.random.Generator) -> Array:
        """Return the parameters that training starts from."""
        return np.concatenate([np.zeros(len(self.directions), np.float32), self.tilt.draw_parameters(rng)])

    def compute_common_spectrum(self, parameters: Array) -> Array:
        """Return ln of the spectrum that all events share, up to a constant."""
        return self.start + parameters[: len(self.directions)] @ self.directions

    def compute_probabilities(
        self, parameters: Array, inputs: Array, threshold_bins: Array
    ) -> tuple[Array, Pullback]:
        """Return p as (event, bin), and the pullback from its logits to `parameters`."""
        outputs, pull_back_tilt = self.tilt.compute_outputs(parameters[len(self.directions) :], inputs)
        logits, pull_back_turn_on = self.turn_on.compute_logits(outputs[:, len(self.basis) :], threshold_bins)
        logits += outputs[:, : len(self.basis)] @ self.basis
        common = np.where(self.is_unmasked, self.compute_common_spectrum(parameters), _EXCLUDED_LOGIT)
        _complete_logits(logits, common, threshold_bins)
        probabilities = np.exp(logits, out=logits)
        probabilities *= 1 / (probabilities @ np.ones(len(common), np.float32))[:, None]

        def pull_back(gradient: Array) -> Array:
            by_common = self.directions @ (np.ones(len(gradient), np.float32) @ gradient)
            by_outputs = np.hstack([gradient @ self.basis.T, pull_back_turn_on(gradient)])
            return np.concatenate([by_common, pull_back_tilt(by_outputs)])

        return probabilities, pull_back

    def compute_gradient(self, parameters: Array, inputs: Array, threshold_bins: Array, bins: Array) -> Array:
        """Return the gradient, by `parameters`, of the mean negative log-likelihood of events in `bins`."""
        residuals, pull_back = self.compute_probabilities(parameters, inputs, threshold_bins)
        residuals[np.arange(len(bins)), bins] -= 1
        return pull_back(residuals) / len(bins)


@kernel
def _complete_logits(logits: Array, common: Array, threshold_bins: Array) -> None:
    """Add `common` to each row of `logits`, exclude bins below its threshold, and subtract its maximum."""
    for event in range(len(logits)):
        row, threshold, highest = logits[event], np.int32(threshold_bins[event]), np.int32(-(2**31))
        for i in range(len(row)):
            row[i] += common[i] if np.int32(i) >= threshold else _EXCLUDED_LOGIT
            highest = np.int32(max(highest, np.int32(row[i])))  # near enough, and integers vectorise
        for i in range(len(row)):
            row[i] -= np.float32(highest)


def _fit_polynomials(x: Array, values: Array, weights: Array, degree: int) -> tuple[Array, Array]:
    """Return polynomials in `x` that are orthonormal under `weights`, and their fit to `values`."""
    fractions = weights / weights.sum()
    rows = orthonormalise_basis(np.vander(x, degree + 1, increasing=True).T.copy(), fractions)[0]
    return rows, rows @ (fractions * values) @ rows


def estimate_untruncated_spectrum(counts: Array, threshold_counts: Array) -> Array:
    """Return each bin's probability if no event had a threshold mass (Lynden-Bell's estimator).

    `counts` is the histogram of the masses, and `threshold_counts` that of the threshold masses.
    """
    at_risk = threshold_counts.cumsum() - counts.cumsum() + counts
    hazard = (counts + 0.5) / (at_risk + 1)
    return hazard * np.r_[1, np.cumprod(1 - hazard[:-1])] + 1e-30
