"""The tail of a count of pairs, where each stratum pairs its first and second objects at random.

Each object has a level, and a pair counts if both levels are at least 1 and their sum reaches a minimum. The
true mean of the count is the independent one times an uncertain factor, which has a gamma distribution.
"""

import math

import numpy as np
from scipy import special, stats

from hepad.core.kernel import kernel
from hepad.core.types import Array

INDEPENDENT_JETS = "independent jets"  # the name of this background
MAX_EXACT_COUNT = 120  # beyond it the probabilities of `compute_exact_log_tail` can underflow
_MIN_P = 1e-290
_ODDS_GRID_SIZE = 400


def compute_log_tail_bound(count: Array, mean: Array, relative_error: Array) -> Array:
    """Return ln P(N >= `count`) for a Poisson count whose `mean` has this `relative_error`.

    For an excess, it is an upper bound on the result of `compute_exact_log_tail`.
    """
    count, mean, relative_error = np.broadcast_arrays(*np.atleast_1d(count, mean, relative_error))
    shape = relative_error.astype(float) ** -2
    success = shape / (shape + np.maximum(mean, 1e-9))
    p = stats.nbinom.sf(count - 1, shape, success)
    log_p = np.log(np.maximum(p, _MIN_P))
    far = p < _MIN_P
    # There the terms of the tail fall faster than those of a geometric series.
    ratio = (1 - success[far]) * np.maximum((count[far] + shape[far]) / (count[far] + 1), 1)
    log_p[far] = stats.nbinom.logpmf(count[far], shape[far], success[far]) - np.log1p(-ratio)
    return log_p


def compute_exact_log_tail(
    count: int, first: Array, second: Array, min_sums: Array, factor: float, relative_error: float
) -> float:
    """Return ln P(N >= `count`), given the histograms `first` and `second` of levels, as (stratum, level).

    `min_sums` is each stratum's minimum sum of levels. The mean of N is that of random pairing, times a
    `factor` with this `relative_error`. Unlike a Poisson count, N uses up the objects with high levels.
    """
    mean = compute_expected_pairs(first, second, min_sums).sum()
    if count == 0 or mean == 0:
        return 0.0
    odds = max(count / mean, 1.0)
    size = 2 * max(count, math.ceil(factor * mean)) + 20
    weights = _compute_count_weights(first.astype(np.int64), second.astype(np.int64), min_sums, odds, size)
    counts = np.flatnonzero(weights > 0)
    # A dependence between the objects multiplies the probability of N by an odds ratio to the power N.
    log_odds = np.linspace(-0.5, math.log(max(odds, factor)) + 3, _ODDS_GRID_SIZE)
    log_probabilities = np.log(weights[counts]) - math.log(odds) * counts
    distributions = special.softmax(log_probabilities + np.outer(log_odds, counts), axis=1)
    mean = max(mean, special.softmax(log_probabilities) @ counts)  # the weights may be an upper bound
    tails = distributions[:, counts >= count].sum(axis=1)
    shape = relative_error**-2
    survival = special.gammaincc(shape, shape * (distributions @ counts) / (factor * mean))
    p = np.maximum(-np.diff(survival, prepend=1), 0) @ tails + survival[-1]
    return min(math.log(max(p, _MIN_P)), 0.0)


def compute_expected_pairs(first: Array, second: Array, min_sums: Array) -> Array:
    """Return the mean count in each stratum. See `compute_exact_log_tail` for the parameters."""
    levels = np.arange(1, first.shape[1])
    is_counted = levels[:, None] + levels >= min_sums[:, None, None]
    pair_counts = np.einsum("si,sj,sij->s", first[:, 1:], second[:, 1:], is_counted, dtype=float)
    return pair_counts / np.maximum(first.sum(axis=1), 1)


@kernel
def _compute_count_weights(first: Array, second: Array, min_sums: Array, odds: float, size: int) -> Array:
    """Return P(N = n) times `odds`^n, up to a constant, for n below `size`.

    The first objects are added in the order of their numbers of partners, as in the recursion for the hit
    numbers of a Ferrers board (Dworkin, 1998).
    """
    total = np.zeros(size)
    total[0] = 1
    weights = np.empty(size)
    partners = np.zeros(first.shape[1], np.int64)
    for stratum in range(len(first)):
        object_count = 0
        active_count = 0
        for level in range(first.shape[1]):
            partners[level] = 0
            for other in range(max(min_sums[stratum] - level, 1), first.shape[1] if level else 0):
                partners[level] += second[stratum, other]
            object_count += first[stratum, level]
            active_count += first[stratum, level] if partners[level] else 0
        # The recursion has negative terms where most objects are tagged. Drawing each partner in turn, with
        # no credit for those that the earlier misses took, then gives an upper bound.
        is_exact = partners[-1] <= object_count - active_count
        for n in range(size):
            weights[n] = n == 0
        added_count = 0
        for level in range(first.shape[1]):
            for _ in range(first[stratum, level] if partners[level] else 0):
                pool = object_count - (active_count - added_count - 1 if is_exact else added_count)
                for n in range(min(added_count, partners[level] - 1, size - 1), -1, -1):
                    hit = weights[n] * min((partners[level] - n) / pool, 1.0)
                    weights[n] -= hit
                    if n + 1 < size:
                        weights[n + 1] += hit * odds
                added_count += 1
        highest = 0.0
        for n in range(size - 1, -1, -1):
            value = 0.0
            for k in range(min(n, active_count, partners[-1]) + 1):
                value += weights[k] * total[n - k]
            total[n] = value
            highest = max(highest, value)
        for n in range(size):
            total[n] /= highest
    return total
