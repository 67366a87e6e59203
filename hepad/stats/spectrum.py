"""A histogram with its background model, and the constructors of each model."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from hepad.core.errors import InputError, Unsupported
from hepad.core.types import Array, Interval
from hepad.stats.glm import Model, maximise_likelihood, orthonormalise_basis, refit_model
from hepad.stats.settings import COLLISION_ENERGY

POISSON = np.zeros(0)  # the `trials` of a spectrum whose counts are not binomial
LOG_ZERO = -700.0  # the offset of a bin with an expectation of zero


@dataclass(frozen=True)
class Spectrum:
    """Counts in one or two dimensions, and the model that refits their background to a toy.

    The arrays are flat, in row-major order. `Model` defines `offset`, `basis`, `trials` and `min_terms`.
    """

    axes: tuple[Array, ...]  # the bin edges of each dimension
    observed: Array
    background: str  # the name of the model
    offset: Array
    basis: Array
    trials: Array
    min_terms: int
    excluded: Array | None = None  # true for each bin that enters no fit and no test
    step_count: int = 0  # the first rows of `basis` that are steps

    @property
    def edges(self) -> Array:
        """The bin edges of the first axis."""
        return self.axes[0]

    @property
    def shape(self) -> tuple[int, ...]:
        """The number of bins on each axis."""
        return tuple(len(edges) - 1 for edges in self.axes)

    @property
    def included(self) -> Array:
        """True for each bin that is not excluded."""
        return np.ones(len(self.observed), bool) if self.excluded is None else ~self.excluded

    @property
    def counts(self) -> Array:
        """`observed` as floats, with zero in the excluded bins."""
        return np.where(self.included, self.observed, 0.0)

    @cached_property
    def model(self) -> Model:
        """The model of the included bins. The fit of each order starts from its fit to the data."""
        offset = np.where(self.included, self.offset, LOG_ZERO)
        trials = self.trials.astype(float) * self.included[: len(self.trials)]
        basis = np.ascontiguousarray(self.basis.reshape(-1, len(offset)) * self.included, float)
        start, sums = np.zeros((len(basis) + 1, len(basis))), basis @ self.counts
        for terms in range(1, len(basis) + 1):
            start[terms, :terms] = maximise_likelihood(
                offset, basis[:terms], trials, sums, start[terms - 1, :terms]
            )[1]
        return Model(offset, basis, trials, self.min_terms, start)

    @cached_property
    def _fit(self) -> tuple[int, Array, Array]:
        return refit_model(self.model, self.counts)

    @property
    def terms(self) -> int:
        """The number of fitted parameters."""
        return self._fit[0]

    @property
    def expected(self) -> Array:
        """The background in each bin, from the fit to all included bins; zero in the excluded ones."""
        return np.where(self.model.offset > LOG_ZERO, self._fit[1], 0.0)

    @property
    def variance(self) -> Array:
        return self._fit[2]

    def replace_counts(self, observed: Array) -> Spectrum:
        """Return the same model with the counts `observed`."""
        return replace(self, observed=observed)

    def exclude_bins(self, excluded: Array) -> Spectrum:
        """Return the same model without the bins for which `excluded` is true."""
        return replace(self, excluded=excluded | ~self.included) if excluded.any() else self

    def add_steps(self, step_bins: Sequence[int]) -> Spectrum:
        """Return the model with a free normalisation below each bin index in `step_bins`."""
        if not step_bins:
            return self
        rows = np.arange(len(self.observed)) < np.array(step_bins)[:, None]
        basis = np.vstack([rows, self.basis.reshape(-1, len(self.observed))])
        return replace(
            self, basis=basis, min_terms=self.min_terms + len(rows), step_count=self.step_count + len(rows)
        )

    def limit_terms(self, terms: int) -> Spectrum:
        """Return the model whose fit may choose at most `terms` parameters."""
        return replace(self, basis=self.basis[: max(terms, self.min_terms)])

    def add_polynomials(self, count: int) -> Spectrum:
        """Return the model with `count` further polynomial terms, which the fit may choose."""
        basis = self.basis.reshape(-1, len(self.observed))
        degree = len(basis) - self.step_count
        extra = compute_polynomials(self.edges, degree + count)[degree:]
        return replace(self, basis=np.vstack([basis, extra]))


def known_background(edges: Array | Sequence[Array], observed: Array, expected: Array) -> Spectrum:
    """Return the spectrum of `observed` with the exact background `expected`.

    For two dimensions, `edges` is a pair of arrays.
    """
    axes, counts = validate_histogram(edges, observed)
    expected = _validate_bin_values("expected", expected, counts.size)
    if not expected.any():
        raise InputError("the expected counts are all zero")
    offset = np.log(expected, out=np.full(counts.size, LOG_ZERO), where=expected > 0)
    return Spectrum(axes, counts, "known", offset, np.zeros((0, counts.size)), POISSON, 0)


def reference_sample(
    edges: Array | Sequence[Array], observed: Array, reference: Array, sum_w2: Array | None = None
) -> Spectrum:
    """Return the spectrum of `observed` with the finite sample `reference`, normalised to the data.

    `sum_w2` is each bin's sum of squared weights, for a weighted sample. Given a bin's total over both
    samples, the data's count is binomial, with the same odds in every bin.
    """
    axes, counts = validate_histogram(edges, observed)
    reference = _validate_bin_values("reference", reference, counts.size)
    sum_w2 = reference if sum_w2 is None else _validate_bin_values("sum_w2", sum_w2, counts.size)
    if not reference.any():
        raise Unsupported("no event of the reference sample is in the search range")
    effective = np.rint(np.divide(reference**2, sum_w2, out=np.zeros(counts.size), where=sum_w2 > 0))
    mean_weight = np.full(counts.size, reference.sum() / effective.sum())
    weight = np.divide(reference, effective, out=mean_weight, where=effective > 0)
    offset = np.log(weight * max(counts.sum(), 1) / reference.sum())
    return Spectrum(
        axes, counts, "reference sample", offset, np.ones((1, counts.size)), counts + effective, 1
    )


def sum_weights(edges: Array, values: Array, weights: Array) -> tuple[Array, Array]:
    """Return the sums of `weights` and of their squares, for `values` binned in `edges`.

    They are the `reference` and the `sum_w2` of `reference_sample`. A negative sum becomes 0.
    """
    sums, squares = (np.histogram(values, edges, weights=powers)[0] for powers in (weights, weights**2))
    return np.maximum(sums, 0), np.maximum(squares, 0)


def fit_flat_cut(edges: Array, observed: Array, uncut: Array) -> Spectrum:
    """Return the spectrum of `observed` as `uncut` times an efficiency whose log-odds is cubic in ln(mass).

    Quantile regression of a threshold fixes the same sums over the passing events as this fit does, so a
    refit of the polynomial to a toy is equivalent to repeating the regression. With over 2000 events the
    degree may rise to 5, for a score that a cubic threshold cannot make flat.
    """
    axes, counts = validate_histogram(edges, observed)
    efficiency = (counts.sum() + 0.5) / (uncut.sum() + 1)
    offset = np.full(counts.size, np.log(efficiency / (1 - efficiency)))
    polynomials = compute_polynomials(edges, 6 if counts.sum() > 2000 else 4)
    basis = orthonormalise_basis(polynomials, uncut * efficiency)[0]
    return Spectrum(axes, counts, "uncut spectrum", offset, basis, uncut.astype(float), 4)


def fit_fixed_shape(edges: Array, observed: Array, shape: Array, background: str) -> Spectrum:
    """Return the spectrum of `observed` with a fitted normalisation of `shape`, named `background`."""
    known = known_background(edges, observed, shape)
    return replace(known, background=background, basis=np.ones((1, len(observed))), min_terms=1)


def fit_polynomial(edges: Array, observed: Array, excluded: Array) -> Spectrum:
    """Return the spectrum of `observed` with the exponential of a polynomial, without the bins `excluded`.

    The fit chooses its degree: from 2 to 6, or lower with few events or bins.
    """
    axes, counts = validate_histogram(edges, observed)
    event_count, bin_count = int(counts[~excluded].sum()), int(np.sum(~excluded))
    if bin_count < 6:
        raise Unsupported("fitting a polynomial takes at least 6 bins outside the masks")
    terms = min(7, bin_count // 3, 1 + int(np.log(event_count + 1)))
    offset = np.log(np.diff(edges) * (event_count + 0.5) / np.ptp(edges))
    basis = compute_polynomials(edges, terms)
    return Spectrum(axes, counts, "polynomial", offset, basis, POISSON, min(terms, 3)).exclude_bins(excluded)


def fit_dijet_function(
    edges: Array,
    observed: Array,
    energy: float = COLLISION_ENERGY,
    excluded: Array | None = None,
    step_bins: Sequence[int] = (),
) -> Spectrum:
    """Return the spectrum of `observed` with p0 (1 - x)^p1 x^(p2 + p3 ln x + ...), x = mass / `energy`.

    The fit chooses 4 to 7 parameters. See `Spectrum` for `excluded`, and `add_steps` for `step_bins`.
    """
    axes, counts = validate_histogram(edges, observed)
    edges, fitted_counts = axes[0], counts if excluded is None else counts * ~excluded
    if edges[0] < 0 or edges[-1] > energy:
        raise Unsupported(f"the dijet function needs bins between 0 and the collision energy, {energy:g}")
    if np.count_nonzero(counts) < 10:
        raise Unsupported("fitting the dijet function takes at least 10 bins with events")
    terms = min(7, max(4, int(np.count_nonzero(counts)) // 4))
    nodes, weights = np.polynomial.legendre.leggauss(5)
    x = (edges[:-1, None] + np.diff(edges)[:, None] * (nodes + 1) / 2) / energy
    log_x = np.log(x) - np.log(x).mean()
    shapes = np.stack([np.ones_like(x), log_x, np.log1p(-x), *(log_x**n for n in range(2, terms - 1))])
    root = np.sqrt(fitted_counts + 0.1)  # the terms are nearly collinear, so fit orthonormal combinations
    shapes = np.einsum("st,sbn->tbn", np.linalg.inv(np.linalg.qr((shapes[..., 2] * root).T)[1]), shapes)
    offset = np.log(np.diff(edges) * counts.sum() / np.ptp(edges))
    at_centres = Spectrum(axes, counts, "dijet function", offset, shapes[..., 2], POISSON, 4, excluded)
    at_centres = at_centres.add_steps(step_bins)
    # The factor from the value at a bin's centre to its integral hardly changes from toy to toy.
    fitted = np.einsum("t,tbn->bn", at_centres.model.start[-1, -terms:], shapes - shapes[..., 2:3])
    return replace(at_centres, offset=offset + np.log(np.exp(fitted.clip(-3, 3)) @ weights / 2))


def compute_polynomials(edges: Array, terms: int) -> Array:
    """Return `terms` Legendre polynomials at the bin centres, in ln(mass) if `edges` are positive."""
    position = np.log(edges) if edges[0] > 0 else edges
    centres = (position[1:] + position[:-1] - position[0] - position[-1]) / np.ptp(position)
    return np.polynomial.legendre.legvander(centres, terms - 1).T.copy()


def select_bins(edges: Array, intervals: Iterable[Interval]) -> Array:
    """Return true for each bin of `edges` that overlaps one of `intervals` by more than rounding."""
    selected, tolerance = np.zeros(len(edges) - 1, bool), 1e-6 * np.diff(edges)
    for low, high in intervals:
        selected |= (edges[1:] - tolerance > low) & (edges[:-1] + tolerance < high)
    return selected


def validate_histogram(edges: Any, observed: Any) -> tuple[tuple[Array, ...], Array]:
    """Return the edges of each dimension and the flat integer counts, or raise `InputError`."""
    axes = tuple(np.asarray(axis, float) for axis in (edges if np.ndim(observed) == 2 else [edges]))
    if any(axis.ndim != 1 for axis in axes) or np.shape(observed) != tuple(len(axis) - 1 for axis in axes):
        raise InputError("each dimension needs one more edge than it has bins")
    if not all(np.isfinite(axis).all() and (np.diff(axis) > 0).all() for axis in axes):
        raise InputError("bin edges must be finite and rising")
    counts = _validate_bin_values("observed", observed, np.size(observed))
    if (counts != np.rint(counts)).any():
        raise InputError("observed counts must be whole numbers")
    return axes, counts.astype(np.int64)


def _validate_bin_values(name: str, values: Array, size: int) -> Array:
    flat = np.asarray(values, float).ravel()
    if flat.size != size or not (np.isfinite(flat) & (flat >= 0)).all():
        raise InputError(f"{name} needs a finite, non-negative value for each of the {size} bins")
    return flat
