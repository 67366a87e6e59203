"""A histogram with its background model, and the constructors of each model."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from hepad.core.errors import InputError, Unsupported
from hepad.core.types import Array, Interval
from hepad.stats.fitting.families import make_flat_cut_model, make_smooth_model
from hepad.stats.fitting.model import LOG_ZERO, POISSON, BackgroundModel
from hepad.stats.fitting.prediction import compute_peak_link
from hepad.stats.fitting.selection import select_model
from hepad.stats.fitting.solver import Solution, compute_mean, compute_variance
from hepad.stats.fitting.structure import StructureSearch
from hepad.stats.sampling.glm import LinearModel


@dataclass(frozen=True)
class Spectrum:
    """Counts in one or two dimensions, with their background model and its fit.

    The arrays are flat, in row-major order.
    """

    model: BackgroundModel
    observed: Array
    expected: Array  # the fit to all included bins, without its peaks; zero in the masked ones

    @property
    def axes(self) -> tuple[Array, ...]:
        """The bin edges of each dimension."""
        return self.model.axes

    @property
    def edges(self) -> Array:
        """The bin edges of the first axis."""
        return self.model.edges

    @property
    def shape(self) -> tuple[int, ...]:
        """The number of bins on each axis."""
        return tuple(len(edges) - 1 for edges in self.axes)

    @property
    def background(self) -> str:
        """The name of the model."""
        return self.model.kind

    @property
    def trials(self) -> Array:
        """Of each bin if its count is binomial; empty if it is Poisson."""
        return self.model.trials

    @property
    def included(self) -> Array:
        """True for each bin that is not masked."""
        return self.model.included

    @property
    def counts(self) -> Array:
        """`observed` as floats, with zero in the masked bins."""
        return np.where(self.included, self.observed, 0.0)

    @property
    def variance(self) -> Array:
        return compute_variance(self.expected, self.trials)

    @cached_property
    def solution(self) -> Solution:
        """The fit of the model, with its peaks."""
        return self.model.fit_counts(self.counts)

    @cached_property
    def linear_model(self) -> LinearModel:
        """The fitted background with only its free rows, which a toy refits."""
        model = self.model
        link = self.solution.link - compute_peak_link(model, self.solution, model.peaks)
        return LinearModel(
            np.where(model.is_fitted, link, LOG_ZERO),
            np.ascontiguousarray(model.free_rows * model.is_fitted, float),
            self.trials.astype(float) * self.included[: len(self.trials)],
        )

    def replace_counts(self, observed: Array) -> Spectrum:
        """Return the same model, fitted to the counts `observed`."""
        return fit_spectrum(self.model, observed)

    def mask_bins(self, masked: Array) -> Spectrum:
        """Return the same model, fitted without the bins for which `masked` is true."""
        return fit_spectrum(self.model.mask_bins(masked), self.observed) if masked.any() else self


def fit_spectrum(model: BackgroundModel, observed: Array) -> Spectrum:
    """Return the spectrum of `observed`, with `model` fitted to it."""
    return make_spectrum(model, observed, model.fit_counts(np.where(model.included, observed, 0.0)))


def make_spectrum(model: BackgroundModel, observed: Array, solution: Solution) -> Spectrum:
    """Return the spectrum of `observed`, to which `solution` is the fit of `model`."""
    link = solution.link - compute_peak_link(model, solution, model.peaks)
    return Spectrum(model, observed, compute_mean(link, model.trials) * model.is_fitted)


def select_spectrum_model(spectrum: Spectrum) -> Spectrum:
    """Return `spectrum` with the terms, flexibility and dispersion that its counts call for."""
    return fit_spectrum(
        select_model(StructureSearch(spectrum.counts), spectrum.model).model, spectrum.observed
    )


def make_smooth_spectrum(
    edges: Array, observed: Array, energy: float | None = None, masked: Array | None = None
) -> Spectrum:
    """Return the spectrum of `observed` with no terms yet. See `make_smooth_model`."""
    return fit_spectrum(make_smooth_model(edges, observed, energy, masked), observed)


def make_flat_cut_spectrum(
    edges: Array, observed: Array, uncut: Array, may_hold_turn_on: bool = True
) -> Spectrum:
    """Return the spectrum of the `observed` events that pass a cut, of those `uncut`, with no terms yet."""
    return fit_spectrum(make_flat_cut_model(edges, observed, uncut, may_hold_turn_on), observed)


def known_background(edges: Array | Sequence[Array], observed: Array, expected: Array) -> Spectrum:
    """Return the spectrum of `observed` with the exact background `expected`.

    For two dimensions, `edges` is a pair of arrays.
    """
    axes, counts = validate_histogram(edges, observed)
    expected = _validate_bin_values("expected", expected, counts.size)
    if not expected.any():
        raise InputError("the expected counts are all zero")
    offset = np.log(expected, out=np.full(counts.size, LOG_ZERO), where=expected > 0)
    return Spectrum(
        BackgroundModel("known", axes, offset, np.zeros((0, counts.size)), POISSON), counts, expected
    )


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
    model = BackgroundModel("reference sample", axes, offset, np.ones((1, counts.size)), counts + effective)
    return fit_spectrum(model, counts)


def sum_weights(edges: Array, values: Array, weights: Array) -> tuple[Array, Array]:
    """Return the sums of `weights` and of their squares, for `values` binned in `edges`.

    They are the `reference` and the `sum_w2` of `reference_sample`. A negative sum becomes 0.
    """
    sums, squares = (np.histogram(values, edges, weights=powers)[0] for powers in (weights, weights**2))
    return np.maximum(sums, 0), np.maximum(squares, 0)


def fit_fixed_shape(edges: Array, observed: Array, shape: Array, background: str) -> Spectrum:
    """Return the spectrum of `observed` with a fitted normalisation of `shape`, named `background`."""
    known = known_background(edges, observed, shape)
    scaled = known.model.offset + np.log((known.observed.sum() + 0.5) / known.expected.sum())
    offset = np.where(known.model.is_fitted, scaled, LOG_ZERO)
    model = replace(known.model, kind=background, offset=offset, basis=np.ones((1, len(observed))))
    return fit_spectrum(model, known.observed)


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
