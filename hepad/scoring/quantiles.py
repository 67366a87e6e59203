"""Quantile transforms. Stored models and selections hold their knots, so the knots' levels are fixed.

`to_unit_range` gives tied values one level, as a network's input needs. `apply_rank_knots` spreads them at
random, so that a cut keeps a known fraction of the events, and resolves tails down to one in a million.
"""

import numpy as np
from scipy import special

from hepad.core.kernel import kernel
from hepad.core.types import Array

_KNOT_RANKS = np.linspace(-4.75, 4.75, 381)  # reaches one event in a million
_LEVELS = special.ndtr(_KNOT_RANKS)
_LEVEL_EDGES = special.ndtr(np.linspace(-4.7625, 4.7625, 382))
_MAX_STEPS = 2000  # distinct values of a discrete column


def fit_knots(features: Array, quantile: bool) -> Array:
    """Return quantiles of `features` as (knot, column): 201 if `quantile`, else minimum and maximum."""
    return np.quantile(features, np.linspace(0, 1, 201 if quantile else 2), axis=0)


def to_unit_range(features: Array, knots: Array) -> Array:
    """Return `features` with each column's `knots` mapped evenly onto [0, 1].

    Values beyond the knots are clipped, and tied knots map to their mean level.
    """
    levels, out = np.linspace(0, 1, len(knots)), np.empty(features.shape[::-1], np.float32)
    for column, column_knots in enumerate(knots.T.astype(np.float64)):
        values, group = np.unique(column_knots, return_inverse=True)
        mean_levels = np.bincount(group, levels) / np.bincount(group)
        points = features[:, column].astype(np.float64).clip(values[0], values[-1])
        slopes = np.append(np.diff(mean_levels) / np.diff(values), 0)
        _interpolate(points, values, mean_levels, slopes, out[column])
    return out.T


@kernel
def _interpolate(points: Array, knots: Array, levels: Array, slopes: Array, out: Array) -> None:
    """Write `np.interp` of `points` to `out`. All binary searches advance together, which is far faster."""
    indices, length = np.zeros(len(points), np.uint32), len(knots)
    while length > 1:
        half = length // 2
        for i in range(len(points)):
            indices[i] += half * (knots[np.uint32(indices[i] + half)] <= points[i])
        length -= half
    for i, index in enumerate(indices):
        out[i] = levels[index] + slopes[index] * (points[i] - knots[index])


def compute_normal_ranks(values: Array) -> Array:
    """Return the standard normal quantile of the rank of each of `values`. Ties get their mean rank."""
    _, group, counts = np.unique(values, return_inverse=True, return_counts=True)
    return special.ndtri((counts.cumsum() - counts / 2) / len(values))[group]


def fill_missing(values: Array) -> Array:
    """Return a column of `values` in which a NaN is below every other value, and an infinity is at an end."""
    is_finite = np.isfinite(values)
    if is_finite.all():
        return values
    low, high = (values[is_finite].min(), values[is_finite].max()) if is_finite.any() else (0.0, 0.0)
    return np.nan_to_num(values, nan=low - 0.1 * (high - low or 1), posinf=high, neginf=low)


def fit_rank_knots(values: Array) -> Array:
    """Return the quantiles of `values` that `apply_rank_knots` takes."""
    ordered = np.sort(fill_missing(values))
    return ordered[(_LEVELS * len(ordered)).astype(int)].astype(np.float64)


def apply_rank_knots(values: Array, knots: Array, uniforms: Array | None = None) -> Array:
    """Return `values` on the standard normal scale of the sample that gave `knots`.

    A value that many events share is distributed over its range of ranks by `uniforms`, one for each value.
    A continuous variable needs none.
    """
    values = np.nan_to_num(values.astype(np.float64), nan=-np.inf).clip(knots[0], knots[-1])
    ranks = np.interp(values, knots, _KNOT_RANKS)
    if uniforms is None:
        return ranks
    first = knots.searchsorted(values)
    is_knot = knots[first] == values
    tied = first[is_knot]
    low, high = _LEVEL_EDGES[tied], _LEVEL_EDGES[knots.searchsorted(knots, "right")[tied]]
    ranks[is_knot] = special.ndtri(low + uniforms[is_knot] * (high - low))
    return ranks


def fit_rank_steps(values: Array) -> Array | None:
    """Return the distinct `values` and their cumulative fractions as two rows, or None if they are many.

    Knots round each value's fraction to a percent. A cut that moves with the mass turns that into peaks.
    """
    distinct, counts = np.unique(fill_missing(values), return_counts=True)
    if len(distinct) > _MAX_STEPS:
        return None
    return np.array([distinct, counts.cumsum() / len(values)], np.float64)


def apply_rank_steps(values: Array, steps: Array, uniforms: Array) -> Array:
    """Return the normal ranks of `values`, given the result of `fit_rank_steps`. `uniforms` break ties."""
    distinct, upper = steps
    lower = np.r_[0, upper[:-1]]
    indices = distinct[:-1].searchsorted(np.nan_to_num(values, nan=-np.inf))
    levels = lower[indices] + uniforms * (upper - lower)[indices]
    return special.ndtri(levels.clip(_LEVELS[0], _LEVELS[-1]))


def invert_rank_knots(ranks: Array, knots: Array) -> Array:
    """Return the values that have the normal `ranks` in the sample that gave `knots`."""
    return np.interp(ranks, _KNOT_RANKS, knots)
