"""Preparing inputs and weights for training."""

import numpy as np
from scipy import special

from hepad.core.kernel import kernel
from hepad.core.types import Array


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


def compute_flattening_weights(
    mass: Array, weights: Array, bin_count: int, max_factor: float | None
) -> Array:
    """Return `weights`, rescaled by up to `max_factor` to flatten `mass` in `bin_count` bins."""
    counts, edges = np.histogram(mass, bin_count, weights=weights)
    density = np.interp(mass, (edges[1:] + edges[:-1]) / 2, counts)
    return weights / np.maximum(density, counts.max() / (max_factor or np.inf))


def subsample_indices(row_count: int, max_count: int | None, rng: np.random.Generator) -> Array:
    """Draw up to `max_count` indices from `range(row_count)` without replacement."""
    return rng.permutation(row_count)[:max_count]
