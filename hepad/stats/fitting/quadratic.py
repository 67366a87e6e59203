"""The quadratic approximation of a fit, which rates every flexibility and thousands of terms at once."""

import numpy as np
from scipy import sparse, special

from hepad.core.types import Array
from hepad.stats.fitting.model import BackgroundModel
from hepad.stats.fitting.solver import Solution

FLEXIBILITIES = np.r_[0, np.geomspace(1e-5, 1e3, 25)]
_COMMON_FLEXIBILITY, _FLEXIBILITY_COST = 0.1, 6.0  # beyond the first, the prior falls as the inverse cube
_FIXED_SHAPE_COST = 14.0  # -2 ln(prior) of any smooth correction to a background whose shape was given


def compute_flexibility_cost(model: BackgroundModel, flexibility: Array | float) -> Array:
    """Return -2 ln(prior) of `flexibility` in `model`."""
    is_correction = np.greater(flexibility, 0) & model.has_fixed_shape
    return _FLEXIBILITY_COST * np.log1p(flexibility / _COMMON_FLEXIBILITY) + np.where(
        is_correction, _FIXED_SHAPE_COST, 0.0
    )


class QuadraticModel:
    """`model` around its `solution`, with the free rows and the terms profiled out.

    Attributes:
        level: The index of the flexibility of `model` in `FLEXIBILITIES`.
        scores: The change of the score at each of `FLEXIBILITIES`.
        roughness: What the smooth correction now costs in the score.
    """

    def __init__(self, model: BackgroundModel, solution: Solution) -> None:
        self._information = information = solution.information
        problem = solution.problem
        first = len(problem.rows) - len(model.free_rows) - len(model.terms)
        profiled = problem.rows[first:]
        hessian = (profiled * information) @ profiled.T + np.diag(problem.precision[first:])
        whitening = np.linalg.inv(np.linalg.cholesky(hessian))
        self._profiled = whitening @ profiled
        # The gradient of ln L by each bin's link, with no smooth correction and after the profiled rows' fit.
        gradient = solution.residual + information * (solution.coefficients[:first] @ problem.rows[:first])
        unbalanced = profiled @ gradient - problem.precision[first:] * solution.coefficients[first:]
        self._gradient = gradient - information * (whitening @ unbalanced @ self._profiled)

        smooth = model.compute_smooth_rows()
        residual_rows = smooth - (smooth * information) @ self._profiled.T @ self._profiled
        eigenvalues, self._vectors = np.linalg.eigh((residual_rows * information) @ smooth.T)
        self._residual_rows = residual_rows
        self._pulls = smooth @ self._gradient @ self._vectors
        variances = FLEXIBILITIES[:, None] ** 2
        signal_to_noise = variances * np.maximum(eigenvalues, 0)
        self._shrinkage = variances / (1 + signal_to_noise)  # (flexibility, wave)
        volumes = np.log1p(signal_to_noise).sum(axis=1)
        scores = volumes - self._shrinkage @ self._pulls**2 + compute_flexibility_cost(model, FLEXIBILITIES)
        self.level = int(np.abs(FLEXIBILITIES - model.flexibility).argmin())
        self.scores = scores - scores[self.level]
        self.roughness = float(volumes[self.level])

    @property
    def best_flexibility(self) -> float:
        """The flexibility with the highest marginal likelihood."""
        return float(FLEXIBILITIES[self.scores.argmin()])

    def rate_shapes(
        self, shapes: sparse.csr_array | Array, squares: sparse.csr_array | Array, sign: int, scale: float
    ) -> tuple[Array, Array]:
        """Return how far each row of `shapes` lowers the score, and its amplitude, as (shape, flexibility).

        `squares` is `shapes**2`. The amplitude has the `sign` if that is not 0, and a prior of width `scale`.
        """
        waves = self._vectors.T @ self._residual_rows
        rows = np.vstack([self._gradient, self._profiled * self._information, waves * self._information])
        gradient, profiled, waves = np.split(shapes @ rows.T, [1, 1 + len(self._profiled)], axis=1)
        excess = gradient - waves @ (self._shrinkage * self._pulls).T
        stiff_variance = squares @ self._information - np.sum(profiled**2, axis=1)
        variance = np.maximum(stiff_variance[:, None] - waves**2 @ self._shrinkage.T, 0) + scale**-2
        delta_chi2 = excess**2 / variance
        # The parabola overrates a few events on little background, so take the Poisson form at the fit.
        count = np.maximum(variance[:, self.level] + excess[:, self.level], 0)
        poisson = 2 * special.kl_div(count, variance[:, self.level])
        delta_chi2 -= np.maximum(delta_chi2[:, self.level] - poisson, 0)[:, None]
        return np.where(sign * excess >= 0, delta_chi2, 0), np.arcsinh(excess / variance)
