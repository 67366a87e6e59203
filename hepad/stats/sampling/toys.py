"""Drawing pseudo-data."""

import numpy as np
from scipy import special

from hepad.core.kernel import kernel
from hepad.core.types import Array

_MAX_TABULATED = 1e6  # a table for a larger mean costs more than it saves
_GUIDE_TABLE_SIZE = 1024


def draw_counts(mean: Array, trials: Array, rng: np.random.Generator) -> Array:
    """Return Poisson counts around `mean`, or binomial ones if `trials` is not empty."""
    if not len(trials):
        return rng.poisson(mean).astype(float)
    return rng.binomial(trials.astype(np.int64), np.minimum(mean / np.maximum(trials, 1), 1)).astype(float)


class ToyMaker:
    """Many toys around one expectation. Poisson bins invert a tabulated distribution, ten times faster."""

    def __init__(self, mean: Array, trials: Array) -> None:
        self._mean, self._trials = mean, trials
        self._direct = (mean > _MAX_TABULATED) | bool(len(trials))
        tabulated = np.where(self._direct, 0, mean)
        half_range = 9 * np.sqrt(tabulated) + 12
        lowest = np.maximum(tabulated - half_range, 0).astype(int)
        cumulative = [
            _compute_poisson_cdf(*row) for row in zip(tabulated, lowest, tabulated + half_range, strict=True)
        ]
        starts = np.cumsum([0, *map(len, cumulative[:-1])])
        guide_tables = [
            np.searchsorted(cdf, np.arange(_GUIDE_TABLE_SIZE) / _GUIDE_TABLE_SIZE) for cdf in cumulative
        ]
        self._tables = (
            np.concatenate(cumulative),
            (guide_tables + starts[:, None]).astype(np.uint32),
            lowest - starts,
        )

    def __call__(self, count: int, rng: np.random.Generator) -> Array:
        """Return `count` rows of counts."""
        toys = rng.random((count, len(self._mean)))
        _invert_cdfs(toys, *self._tables)
        if self._direct.any():
            toys[:, self._direct] = draw_counts(
                np.tile(self._mean[self._direct], (count, 1)), self._trials, rng
            )
        return toys


def _compute_poisson_cdf(mean: float, lowest: int, highest: float) -> Array:
    counts = np.arange(lowest, highest)
    cumulative = np.exp(special.xlogy(counts, mean) - mean - special.gammaln(counts + 1)).cumsum()
    return cumulative / cumulative[-1]


@kernel
def _invert_cdfs(uniforms: Array, cumulative: Array, guide_tables: Array, shift: Array) -> None:
    for toy in range(len(uniforms)):
        for i in range(uniforms.shape[1]):
            u = uniforms[toy, i]
            index = np.uint64(guide_tables[i, np.uint32(u * _GUIDE_TABLE_SIZE)])
            index += np.uint64(cumulative[index] < u)  # the usual case, without a branch
            while cumulative[index] < u:
                index += np.uint64(1)
            uniforms[toy, i] = np.int64(index) + shift[i]
