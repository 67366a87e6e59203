"""The quadratic approximation of a fit, which rates every flexibility and thousands of terms at once."""

import math
from collections.abc import Collection, Iterator, Sequence
from functools import lru_cache
from typing import NamedTuple

import numpy as np
from scipy import sparse, special

from hepad.core.types import Array
from hepad.stats.fitting.model import BackgroundModel
from hepad.stats.fitting.solver import Solution
from hepad.stats.fitting.terms import PRIORS, Kind, Term, compute_shapes

FLEXIBILITIES = np.r_[0, np.geomspace(1e-3, 1e3, 21)]
# -2 ln(prior) of any smooth correction to a background whose shape was given.
_FIXED_SHAPE_COST = 14.0
_STIFF_LEVEL = 6  # the index of a flexibility that follows no term
_MIN_SHAPE = -10.0  # of a turn-on; the approximation fails far earlier
_MAX_POSITIONS = 200  # of a shape that spans the spectrum; a fit refines the position afterwards

# The narrowest width in bins, the widest as a fraction of the spectrum, and the ratio of successive ones.
WIDTHS: dict[Kind, tuple[float, float, float]] = {
    "peak": (0.5, 1 / 10, 1.5),
    "step": (0.15, 1 / 12, 3),
    "kink": (0.3, 1 / 12, 4),
    "peak and dip": (1, 1 / 30, 3),
    "gap": (1, 1 / 3, 1.5),
    "turn-on": (0.3, 1 / 4, 2),
}


class Proposal(NamedTuple):
    """A further term, with the flexibility that suits it."""

    term: Term
    flexibility: float
    delta_chi2: float  # by which the two lower the score, before the term's cost


class _Catalogue(NamedTuple):
    positions: Array
    widths: Array
    shapes: sparse.csr_array | Array  # (term, bin)
    squares: sparse.csr_array | Array


def compute_flexibility_cost(model: BackgroundModel, flexibility: Array | float) -> Array:
    """Return -2 ln(prior) of `flexibility` in `model`."""
    is_correction = np.greater(flexibility, 0) & model.has_fixed_shape
    return 2 * np.log1p(flexibility) + np.where(is_correction, _FIXED_SHAPE_COST, 0.0)


def get_width_range(kind: Kind, bin_count: int) -> tuple[float, float]:
    """Return the narrowest and the widest term of `kind`, in a spectrum of `bin_count` bins."""
    narrowest, fraction, _ = WIDTHS[kind]
    return narrowest, max(fraction * bin_count, narrowest)


def compute_peak_margin(width: float) -> float:
    """Return the bins that a peak of `width` needs between its centre and an end, to fall on both sides."""
    return max(1.5, 2.5 * width)


class QuadraticModel:
    """`model` around its `solution`, with the free rows and the terms profiled out."""

    def __init__(self, model: BackgroundModel, solution: Solution) -> None:
        self._model = model
        self._information = information = solution.information
        problem = solution.problem
        first = len(problem.rows) - len(model.free_rows) - len(model.terms)
        profiled = problem.rows[first:]
        hessian = (profiled * information) @ profiled.T + np.diag(problem.precision[first:])
        self._profiled = np.linalg.solve(np.linalg.cholesky(hessian), profiled)
        # The gradient of ln L by each bin's link, with no smooth correction.
        gradient = solution.residual + information * (solution.coefficients[:first] @ problem.rows[:first])
        self._gradient = gradient - information * ((self._profiled @ gradient) @ self._profiled)
        self._gradient += information * self._compute_prior_pull(solution, hessian, first)
        smooth = model.compute_smooth_rows()
        residual_rows = smooth - (smooth * information) @ self._profiled.T @ self._profiled
        eigenvalues, vectors = np.linalg.eigh((residual_rows * information) @ smooth.T)
        self._waves = vectors.T @ residual_rows
        self._pulls = vectors.T @ smooth @ self._gradient
        variances = FLEXIBILITIES[:, None] ** 2
        signal_to_noise = variances * np.maximum(eigenvalues, 0)
        self._shrinkage = variances / (1 + signal_to_noise)  # (flexibility, wave)
        scores = np.log1p(signal_to_noise).sum(axis=1) - self._shrinkage @ self._pulls**2
        scores += compute_flexibility_cost(model, FLEXIBILITIES)
        self._current = int(np.abs(FLEXIBILITIES - model.flexibility).argmin())
        self._scores = scores - scores[self._current]
        self._roughness = np.log1p(signal_to_noise[self._current]).sum()  # what the flexibility costs now

    @property
    def best_flexibility(self) -> float:
        """The flexibility with the highest marginal likelihood."""
        return float(FLEXIBILITIES[self._scores.argmin()])

    def propose_terms(self, kinds: Collection[Kind], peak_sign: int, max_width: float) -> list[Proposal]:
        """Return the best term of each of `kinds` up to `max_width`, at a few flexibilities."""
        proposals: list[Proposal] = []
        for kind in kinds:
            sign = peak_sign if kind == "peak" else PRIORS[kind].sign
            proposals += self._select_shapes(
                kind, _build_catalogue(kind, self._model.bin_count), sign, max_width
            )
        return proposals

    def rate_terms(self, terms: Sequence[Term]) -> list[Proposal]:
        """Return the best of each kind among `terms`, at the flexibility that suits it."""
        proposals: list[Proposal] = []
        for kind in dict.fromkeys(term.kind for term in terms):
            positions, widths = np.array(
                [(term.position, term.width) for term in terms if term.kind == kind]
            ).T
            shapes = compute_shapes(kind, positions[:, None], widths[:, None], self._model.bin_count)
            proposals += self._select_shapes(
                kind, _Catalogue(positions, widths, shapes, shapes**2), PRIORS[kind].sign
            )
        return proposals

    def _select_shapes(
        self, kind: Kind, catalogue: _Catalogue, sign: int, max_width: float = np.inf
    ) -> Iterator[Proposal]:
        if not len(catalogue.positions):
            return
        gains, amplitudes = self._rate_shapes(catalogue, sign, PRIORS[kind].scale)
        gains[catalogue.widths > max_width] = -np.inf
        net_gains = gains - self._scores
        # A strong term of the wrong width or position fits poorly, but still explains most of the roughness.
        stiff = min(_STIFF_LEVEL, self._current)
        levels = [int(net_gains.max(axis=0).argmax()), self._current]
        if gains[:, stiff].max() > self._scores[stiff] / 2 > 0:
            levels.append(stiff)
            net_gains[:, stiff] = np.maximum(
                net_gains[:, stiff], gains[:, stiff] / self._scores[stiff] * self._roughness
            )
        for index, level in {int(gains[:, level].argmax()): level for level in reversed(levels)}.items():
            position, width = float(catalogue.positions[index]), float(catalogue.widths[index])
            term = Term(kind, position, width, float(amplitudes[index, level]))
            yield Proposal(term, float(FLEXIBILITIES[level]), float(net_gains[index, level]))

    def _compute_prior_pull(self, solution: Solution, hessian: Array, first: int) -> Array:
        """The change of the link that offsets the gradient which the priors already balance."""
        prior_gradient = solution.problem.precision[first:] * solution.coefficients[first:]
        return np.linalg.solve(hessian, prior_gradient) @ solution.problem.rows[first:]

    def _rate_shapes(self, catalogue: _Catalogue, sign: int, scale: float) -> tuple[Array, Array]:
        """The fall of the score at a fixed flexibility, and the amplitude, as (shape, flexibility)."""
        rows = np.vstack(
            [self._gradient, self._profiled * self._information, self._waves * self._information]
        )
        products = catalogue.shapes @ rows.T
        gradient, profiled, waves = np.split(products, [1, 1 + len(self._profiled)], axis=1)
        excess = gradient - waves @ (self._shrinkage * self._pulls).T
        variance = catalogue.squares @ self._information - np.sum(profiled**2, axis=1)
        variance = np.maximum(variance[:, None] - waves**2 @ self._shrinkage.T, 0) + scale**-2
        gains = excess**2 / variance
        # The parabola overrates a few events on little background, so take the Poisson form at the fit.
        now_excess, now_variance = excess[:, self._current], variance[:, self._current]
        poisson = 2 * special.kl_div(np.maximum(now_variance + now_excess, 0), now_variance)
        gains -= np.maximum(gains[:, self._current] - poisson, 0)[:, None]
        return np.where(sign * excess >= 0, gains, 0), np.arcsinh(excess / variance)


@lru_cache(maxsize=4 * len(WIDTHS))
def _build_catalogue(kind: Kind, bin_count: int) -> _Catalogue:
    narrowest, widest = get_width_range(kind, bin_count)
    ratio = WIDTHS[kind][2]
    widths = narrowest * ratio ** np.arange(1 + int(np.log(widest / narrowest) / np.log(ratio)))
    widths = np.unique(widths.round()) if kind == "gap" else widths
    positions = [_list_positions(kind, width, bin_count) for width in widths]
    blocks = []
    for width, centres in zip(widths, positions, strict=True):
        shapes = np.maximum(compute_shapes(kind, centres[:, None], width, bin_count), _MIN_SHAPE)
        blocks.append(sparse.csr_array(shapes * (np.abs(shapes) > 1e-4)))
    matrix = sparse.vstack(blocks, format="csr")
    all_widths = np.repeat(widths, [len(centres) for centres in positions])
    return _Catalogue(np.concatenate(positions), all_widths, matrix, matrix.power(2))


def _list_positions(kind: Kind, width: float, bin_count: int) -> Array:
    match kind:
        case "peak":
            margin = math.ceil(2 * compute_peak_margin(width)) / 2
            return np.arange(margin, bin_count - margin + 0.1, max(0.5, round(width) / 2))
        case "gap":
            return np.arange(0, bin_count - width + 1, max(1, width // 4)) + width / 2
        case "turn-on":
            return np.arange(-3 * width, bin_count / 2, max(width, bin_count / _MAX_POSITIONS))
        case _:
            return np.arange(1, bin_count, max(1, round(width), bin_count // _MAX_POSITIONS), dtype=float)
