"""Preparing inputs and weights for training."""

import numpy as np

from hepad.core.types import Array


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
