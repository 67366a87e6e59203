"""The background model that a result stores, and that every later use of the result refits."""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from functools import lru_cache

import numpy as np

from hepad.core.types import Array
from hepad.stats.fitting.solver import Problem, Solution, solve_problem
from hepad.stats.fitting.terms import PRIORS, SIGNALS, WIDTHS, Term

POISSON = np.zeros(0)  # the `trials` of a model whose counts are not binomial
LOG_ZERO = -700.0  # the offset of a bin with an expectation of zero
MAX_WAVES = 40
# The prior widths of Legendre polynomials, over the flexibility. A smooth spectrum that the free rows just
# miss then costs one or two parameters, and not the many waves that a rough one needs.
_POLYNOMIAL_WIDTHS = (10, 10, 10, 10, 3, 0.5, 0.08)
_FREE_PRECISION = 1e-4  # keeps a free coefficient finite where no event constrains it


@dataclass(frozen=True)
class BackgroundModel:
    """link = offset + free rows + a smooth correction + terms. The arrays are flat, in row-major order.

    The link is ln(expected), or the log-odds if there are `trials`. The smooth correction is a cosine series
    in ln(mass), whose k-th coefficient has a Gaussian prior of width `flexibility / k^3`. That is the
    penalty of a smoothing spline on the third derivative. It also has a few polynomials.
    """

    kind: str  # the name that reports show
    axes: tuple[Array, ...]  # the bin edges of each dimension
    offset: Array
    basis: Array  # (parameter, bin): the rows with free coefficients; none for a known background
    trials: Array
    masked: Array | None = None  # true for each bin that enters no fit and no test
    flexibility: float = 0.0
    terms: tuple[Term, ...] = ()
    dispersion: float = 1.0  # the variance of a count, over that of independent events
    # The counts pass a threshold that was fitted to flatten their fraction, and a process may start in range.
    may_hold_turn_on: bool = False

    @property
    def edges(self) -> Array:
        """The bin edges of the first axis."""
        return self.axes[0]

    @property
    def bin_count(self) -> int:
        return len(self.offset)

    @property
    def free_rows(self) -> Array:
        """`basis`, with two dimensions even if it is empty."""
        return self.basis.reshape(-1, self.bin_count)

    @property
    def included(self) -> Array:
        """True for each bin that is not masked."""
        return np.ones(self.bin_count, bool) if self.masked is None else ~self.masked

    @property
    def is_fitted(self) -> Array:
        """True for each bin that is not masked, and in which the model allows events."""
        return self.included & (self.offset > LOG_ZERO)

    @property
    def parameter_count(self) -> int:
        """The free coefficients, and the amplitudes of the artefacts."""
        return len(self.free_rows) + len(self.artefacts)

    @property
    def spare_bin_count(self) -> int:
        """The included bins less the parameters, of which a term has an amplitude, a position and a width."""
        term_parameters = sum(3 if term.kind in WIDTHS else 1 for term in self.terms)
        return int(self.included.sum()) - len(self.free_rows) - term_parameters

    @property
    def peaks(self) -> tuple[Term, ...]:
        """The terms that are signals: peaks, and over a given shape also tails."""
        return tuple(term for term in self.terms if term.kind in SIGNALS)

    @property
    def artefacts(self) -> tuple[Term, ...]:
        return tuple(term for term in self.terms if term.kind not in SIGNALS)

    @property
    def has_fixed_shape(self) -> bool:
        """Whether `basis` holds at most a normalisation."""
        return len(self.free_rows) <= 1

    def mask_bins(self, masked: Array) -> BackgroundModel:
        """Return the same model without the bins for which `masked` is true."""
        return replace(self, masked=masked | ~self.included) if masked.any() else self

    def add_polynomials(self, count: int) -> BackgroundModel:
        """Return the model, which has only a normalisation, with `count` further free polynomials."""
        return replace(self, basis=compute_polynomials(self.edges, 1 + count))

    def remove_terms(self, terms: Iterable[Term]) -> BackgroundModel:
        """Return the model without `terms`."""
        removed = set(terms)
        return replace(self, terms=tuple(term for term in self.terms if term not in removed))

    def compute_smooth_rows(self) -> Array:
        """Return the change of the link at one standard deviation of each wave, for a flexibility of 1."""
        return _compute_smooth_rows(np.asarray(self.edges, float).tobytes(), self.has_fixed_shape)

    def build_problem(self) -> Problem:
        """Return the likelihood. Its rows are the smooth correction's, the free ones and the terms'."""
        smooth = self.flexibility * self.compute_smooth_rows() if self.flexibility else self.free_rows[:0]
        shapes = [_evaluate_term(term, self.bin_count)[0] for term in self.terms]
        precision = np.concatenate(
            [
                np.ones(len(smooth)),
                np.full(len(self.free_rows), _FREE_PRECISION),
                [PRIORS[term.kind].scale ** -2.0 for term in self.terms],
            ]
        )
        rows = np.vstack([smooth, self.free_rows, *shapes])
        weights = self.is_fitted / self.dispersion
        return Problem(self.offset, rows, precision, self.compute_bin_variance(), self.trials, weights)

    def compute_bin_variance(self) -> Array:
        """Return the variance by which the terms let each bin's link depart from their shapes."""
        variances = (_evaluate_term(term, self.bin_count)[1] for term in self.terms)
        return sum(variances, np.zeros(self.bin_count))

    def fit_counts(self, counts: Array, start: Array | None = None) -> Solution:
        """Fit the coefficients to `counts`, from the link `start` if given. The structure stays as it is."""
        return solve_problem(self.build_problem(), counts, start)


def compute_positions(edges: Array) -> Array:
    """Return each bin's centre on a scale from 0 to 1: logarithmic, unless one of `edges` is negative."""
    centres = (edges[1:] + edges[:-1]) / 2
    positions = np.log(centres) if edges[0] >= 0 else centres
    return (positions - positions[0]) / max(np.ptp(positions), 1e-300)


def compute_polynomials(edges: Array, count: int) -> Array:
    """Return `count` Legendre polynomials of `compute_positions` of `edges`, as rows."""
    return np.polynomial.legendre.legvander(2 * compute_positions(edges) - 1, count - 1).T.copy()


@lru_cache(maxsize=1024)
def _evaluate_term(term: Term, bin_count: int) -> tuple[Array, Array]:
    """The shape and the bins' variances. A search changes one term at a time, and refits the others."""
    shape = term.compute_shape(bin_count)
    return shape, term.compute_bin_errors(shape) ** 2


@lru_cache(maxsize=8)
def _compute_smooth_rows(edge_bytes: bytes, is_shape_fixed: bool) -> Array:
    edges = np.frombuffer(edge_bytes)
    orders = np.arange(1, min(len(edges) - 1, MAX_WAVES) + 1)[:, None]
    waves = np.cos(np.pi * orders * compute_positions(edges)) / orders**3
    polynomials = np.array(_POLYNOMIAL_WIDTHS)[:, None] * compute_polynomials(edges, len(_POLYNOMIAL_WIDTHS))
    return np.vstack([polynomials[0 if is_shape_fixed else 3 :], waves])
