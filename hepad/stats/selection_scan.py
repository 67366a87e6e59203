"""The most significant test of many selections in many windows, and its global p-value.

Every event has a probability for each mass bin. A selection's count in a window is then a sum of
Bernoulli trials, whose upper tail is at most the binomial one with the same mean (Hoeffding, 1956).
That binomial tail is the local p-value. The scan's statistic is the lowest local p over its selection's
weight, which may depend on anything but the bins. A toy redraws every event's bin and repeats the whole scan.
"""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy import special

from hepad.core.kernel import inline_kernel, kernel
from hepad.core.types import Array
from hepad.stats.rankings import SIZES, Selections
from hepad.stats.sampling.null import Batches
from hepad.stats.sampling.tails import (
    compute_binomial_tail_ratio,
    compute_log_binomial_tail,
    compute_normal_z,
)
from hepad.stats.significance import TIE, PValue, estimate_p_value

_TOYS_PER_SCAN = 16  # they share each pass over the rankings
_TOYS_PER_ROUND, _MIN_EXCEEDANCES = 2 * _TOYS_PER_SCAN, 20
_LOG_FACTORIALS = special.gammaln(1 + np.arange(SIZES[-1] + 1))


@dataclass(frozen=True)
class BestTest:
    """The test with the lowest weighted p-value, by the indices of its selection and its window."""

    selection: int
    window: int
    log_p: float  # local
    weighted_log_p: float  # the same, less the selection's log weight


def scan_selections(selections: Selections, bins: Array, bin_count: int) -> BestTest:
    """Return the test with the lowest weighted p-value, for events in these mass `bins`."""
    (best,) = _find_best_tests(selections, bins.astype(np.uint16)[:, None], bin_count)
    return BestTest(*best)


def tabulate_local_log_p(selections: Selections, bins: Array, bin_count: int) -> Array:
    """Return ln of the local p-value as (selection, window), for events in `bins`; 0 without an excess.

    An entry that is the lowest of neither its row nor its column may be 0 too.
    """
    return _tabulate_tails(selections, bins.astype(np.uint16)[:, None], bin_count)


def hunt_selections(
    selections: Selections, bins: Array, probabilities: Array, toys: int, seed: int, threads: int = 1
) -> tuple[BestTest, PValue, Array]:
    """Return the best test of `bins`, its global p-value, and toy statistics on its local scale."""
    best = scan_selections(selections, bins, probabilities.shape[1])
    if best.log_p == 0:  # no excess anywhere, so any test that was made will do
        best = BestTest(*divmod(int(selections.fraction.argmax()), len(selections.windows)), 0.0, 0.0)
    p, statistics = compute_global_p(selections, probabilities, best.weighted_log_p, toys, seed, threads)
    return best, p, statistics - (best.log_p - best.weighted_log_p)


def compute_global_p(
    selections: Selections, probabilities: Array, log_p: float, toys: int, seed: int, threads: int = 1
) -> tuple[PValue, Array]:
    """Return the probability that a scan reaches the weighted `log_p`, and the statistic of each toy.

    Toys stop at a fixed exceedance count, which keeps p valid (Besag, Clifford 1991). Beyond their
    reach it is the union bound.
    """
    batches = Batches(np.random.SeedSequence(seed), threads, _TOYS_PER_SCAN)

    def draw_statistics(count: int, rng: np.random.Generator) -> list[float]:
        bins = _draw_bins(probabilities, rng.random((len(probabilities), count), np.float32))
        tests = _find_best_tests(selections, bins, probabilities.shape[1])
        return [-BestTest(*test).weighted_log_p for test in tests]

    statistics, bound = np.zeros(0), None
    while len(statistics) < toys:
        statistics = np.concatenate(
            [statistics, *batches.run_toys(draw_statistics, min(_TOYS_PER_ROUND, toys - len(statistics)))]
        )
        exceedances = np.flatnonzero(statistics >= -log_p * TIE)
        if len(exceedances) >= _MIN_EXCEEDANCES:
            p = _MIN_EXCEEDANCES / (int(exceedances[_MIN_EXCEEDANCES - 1]) + 1)
            return PValue(math.log(p), math.sqrt((1 - p) / _MIN_EXCEEDANCES)), statistics
        if len(exceedances) <= 1 and bound is None:
            bound = compute_union_bound(selections, log_p)
        if bound is not None and bound < math.log(1 / toys):
            return PValue(bound, is_bound=True), statistics  # more toys could not do better
    return estimate_p_value(len(exceedances), toys), statistics


def compute_union_bound(selections: Selections, log_p: float, max_p: float = 1.0) -> float:
    """Return ln of the sum, over all tests, of the probability of reaching the weighted `log_p`.

    Once the sum exceeds `max_p`, it stops, and the result is 0.
    """
    total = _sum_tails(selections, log_p, math.log(max_p) - log_p, _LOG_FACTORIALS)
    return min(0.0, log_p + math.log(max(total, 1.0)))


@kernel
def _draw_bins(probabilities: Array, uniforms: Array) -> Array:
    """Return a bin for each of `uniforms`, as (event, toy), from the event's row of `probabilities`."""
    bins, cumulative = np.empty(uniforms.shape, np.uint16), np.empty(probabilities.shape[1] - 1, np.float32)
    for event in range(len(uniforms)):
        total = np.float32(0)
        for index in range(len(cumulative)):
            total += probabilities[event, index]
            cumulative[index] = total
        for toy in range(uniforms.shape[1]):
            count = np.float32(0)  # this sum vectorises, where a search would mispredict its branches
            for index in range(len(cumulative)):
                count += np.float32(cumulative[index] <= uniforms[event, toy])
            bins[event, toy] = count
    return bins


@inline_kernel
def _count_selection(selections: Selections, s: int, bins: Array, counts: Array, cumulative: Array) -> None:
    """Turn the `counts` of selection s - 1 into those of selection `s`, and fill their `cumulative` sums.

    `bins` is (event, toy), and the other two are (bin, toy).
    """
    events, start, stop = selections.events, selections.start, selections.stop
    continues = s > 0 and start[s] == start[s - 1]
    if not continues:
        for i in range(len(counts)):
            for toy in range(bins.shape[1]):
                counts[i, toy] = 0
    for toy in range(bins.shape[1]):
        for k in range(np.uint64(stop[s - 1] if continues else start[s]), np.uint64(stop[s])):
            counts[bins[events[k], toy], toy] += 1
    for i in range(len(counts)):
        for toy in range(bins.shape[1]):
            cumulative[i + 1, toy] = cumulative[i, toy] + counts[i, toy]


@inline_kernel
def _count_window(cumulative: Array, low: int, high: int, toy: int) -> Any:
    """Return the count of `toy` in the bins from `low` to below `high`."""
    return np.int32(cumulative[np.uint64(high), toy] - cumulative[np.uint64(low), toy])


@inline_kernel
def _may_exceed(count: int, size: int, fraction: float, z: float, p: float) -> bool:
    """Return False if cheap bounds put the tail from `count` above `p`, whose significance is `z`.

    They are Pearson's residual, the tail's first term, and the likelihood ratio (Zubkov, Serov 2013).
    """
    mean = size * fraction
    # Pearson's chi-square is at least 2 ln(likelihood ratio) up to a fraction of 0.28, and half that beyond.
    variance = mean * (1 - fraction) * (1.0 if fraction <= 0.28 else 0.5)
    if ((count - mean) * abs(count - mean) <= z * z * variance) | (fraction == 0):
        return False
    power = mean * (mean if count > 1 else 1) * (mean if count > 2 else 1)
    if count <= 3 and mean < 0.5 and size >= 8 and 0.05 * power > p:
        return False
    complement_term = (size - count) * math.log((size - count) / (size - mean)) if count < size else 0.0
    return 2 * (count * math.log(count / mean) + complement_term) > z * z


@kernel
def _tabulate_tails(selections: Selections, bins: Array, bin_count: int) -> Array:
    _, start, stop, _, windows, fraction, _ = selections
    table = np.zeros_like(fraction)
    counts = np.zeros((bin_count, bins.shape[1]), np.int32)
    cumulative = np.zeros((bin_count + 1, bins.shape[1]), np.int32)
    window_log_p, window_z = np.zeros(len(windows)), np.zeros(len(windows))  # the best so far
    for s in range(len(table)):
        _count_selection(selections, s, bins, counts, cumulative)
        size, selection_log_p, selection_z = stop[s] - start[s], 0.0, 0.0
        for w in range(len(windows)):
            count = _count_window(cumulative, windows[w, 0], windows[w, 1], 0)
            if _may_exceed(count, size, np.float64(fraction[s, w]), min(selection_z, window_z[w]), 1.0):
                table[s, w] = log_p = compute_log_binomial_tail(count, size, np.float64(fraction[s, w]))
                if log_p < selection_log_p:
                    selection_log_p, selection_z = log_p, max(compute_normal_z(log_p), 0.0)
                if log_p < window_log_p[w]:
                    window_log_p[w], window_z[w] = log_p, max(compute_normal_z(log_p), 0.0)
    return table


@kernel
def _find_best_tests(
    selections: Selections, bins: Array, bin_count: int
) -> list[tuple[int, int, float, float]]:
    """Return the fields of a BestTest for each column of `bins`, which is (event, toy).

    A test is skipped for all toys at once if the highest count cannot improve on the weakest toy's best.
    """
    _, start, stop, _, windows, fraction, log_weight = selections
    counts = np.zeros((bin_count, bins.shape[1]), np.int32)
    cumulative = np.zeros((bin_count + 1, bins.shape[1]), np.int32)
    best, weakest = [(0, 0, 0.0, 0.0)] * bins.shape[1], 0.0
    for s in range(len(start)):
        _count_selection(selections, s, bins, counts, cumulative)
        size, log_p_threshold = stop[s] - start[s], min(weakest + log_weight[s], 0.0)
        z, p = max(compute_normal_z(log_p_threshold), 0.0), math.exp(log_p_threshold)
        for w in range(len(windows)):
            low, high, highest = windows[w, 0], windows[w, 1], np.int32(0)
            for toy in range(bins.shape[1]):
                highest = max(highest, _count_window(cumulative, low, high, toy))
            if not _may_exceed(highest, size, np.float64(fraction[s, w]), z, p):
                continue
            for toy in range(len(best)):
                count = _count_window(cumulative, low, high, toy)
                if _may_exceed(count, size, np.float64(fraction[s, w]), z, p):
                    log_p = compute_log_binomial_tail(count, size, np.float64(fraction[s, w]))
                    if log_p - log_weight[s] < best[toy][3]:
                        best[toy] = (s, w, log_p, log_p - log_weight[s])
                        weakest = max([test[3] for test in best])
    return best


@kernel
def _sum_tails(
    selections: Selections, weighted_log_p: float, max_log_total: float, log_factorials: Array
) -> float:
    """Sum each test's largest attainable p-value that reaches `weighted_log_p`, in units of that level."""
    total, max_total = 0.0, np.exp(max_log_total)
    for s in range(len(selections.start)):
        if total > max_total:
            return np.inf
        size, log_p = selections.stop[s] - selections.start[s], weighted_log_p + selections.log_weight[s]
        weight = math.exp(selections.log_weight[s])
        for w in range(selections.fraction.shape[1]):
            fraction = np.float64(selections.fraction[s, w])
            log_fraction = math.log(fraction)
            if fraction == 0 or size * log_fraction > log_p:
                continue
            log_complement = math.log(1 - fraction)
            odds, constant = log_fraction - log_complement, log_factorials[size] + size * log_complement
            low, high = int(size * fraction), size  # the tail cannot be small enough until its first term is
            while high - low > 1:
                middle = (low + high) // 2
                first = constant + middle * odds - log_factorials[middle] - log_factorials[size - middle]
                low, high = (middle, high) if first > log_p else (low, middle)
            term = math.exp(
                constant + high * odds - log_factorials[high] - log_factorials[size - high] - log_p
            )
            tail = term * compute_binomial_tail_ratio(high, size, fraction)
            while tail > 1 + 1e-6:
                tail, term = tail - term, term * (size - high) / (high + 1) * fraction / (1 - fraction)
                high += 1
            total += tail * weight
    return total
