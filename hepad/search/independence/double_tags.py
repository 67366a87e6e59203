"""The test of every pair of tags, at every cut, in every mass window."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from hepad.analysis.channel import Channel
from hepad.analysis.pair_model import KINEMATIC_CLASS_COUNT, PairEvents, Tagger, TagPairs
from hepad.core.types import Array
from hepad.search.independence.closure import CONTROL_REGIONS, SIGNAL_REGIONS, ClosureModel, RegionCounts
from hepad.search.independence.counting import count_expected, count_observed, histogram_levels
from hepad.search.independence.levels import CUTS, compute_levels, sum_levels, unpack_levels
from hepad.search.independence.strata import MassSlices, classify_activity
from hepad.stats.permutation import MAX_EXACT_COUNT, compute_exact_log_tail, compute_log_tail_bound
from hepad.stats.significance import PValue

MIN_EVENTS = 1000
_BLOCK_PAIRS = 512  # bounds the memory
_TOTAL_WINDOW_WEIGHT = 0.2  # the share of the trials weight for the window of all masses
_TYPICAL_ERROR = 0.1  # of the non-closure, for the shortlist alone
_SHORTLIST_LENGTH = 300  # tests of each block
_EXACT_TEST_COUNT = 150
_MAX_EXACT_GAIN = 12.0  # in ln(p); a test whose corrected bound is further above 1 is not refined


class DoubleTagTest(NamedTuple):
    """One test, by its indices."""

    pair: int
    cut: int
    window: int


@dataclass(frozen=True)
class DoubleTagOutcome:
    """One test, with its p-value."""

    test: DoubleTagTest
    global_p: PValue  # the union bound over all tests, with their trials weights


class DoubleTagSearch:
    """The double tags among the events of `channel`, for a `tagger` with these `thresholds`."""

    def __init__(
        self, channel: Channel, events: PairEvents, tagger: Tagger, thresholds: Array, slices: MassSlices
    ) -> None:
        self.tagger = tagger
        self.thresholds = thresholds
        self.slices = slices
        slice_indices = slices.assign_slices(channel.mass)
        self.indices = np.flatnonzero((events.kinematic_class >= 0) & (slice_indices >= 0))
        self.events = PairEvents(*(values[self.indices] for values in events))
        self.mass = channel.mass[self.indices]
        self._levels = compute_levels(tagger, thresholds, self.indices)
        self._cells = slice_indices[self.indices] * KINEMATIC_CLASS_COUNT + self.events.kinematic_class
        activity_classes = classify_activity(self.events.activity, self._levels)
        self.activity_class_count = int(activity_classes.max()) + 1
        self.strata = self._cells * self.activity_class_count + activity_classes
        shape = slices.slice_count, KINEMATIC_CLASS_COUNT, self.activity_class_count
        self._stratum_slices, self.stratum_classes, _ = np.indices(shape).reshape(3, -1)
        self._histograms = histogram_levels(self._levels, self.strata, len(self.stratum_classes))

        observed = self._count_observed(self._cells)
        expected = _sum_regions(
            count_expected(self._histograms, pairs, slices.slice_count) for pairs in self._split_pairs()
        )
        self._observed = observed.signal
        self._expected = expected.signal
        # Pile-up can pass for a broad excess, unless the activity shows it.
        needs_sidebands = not events.activity.shape[1]
        self.closure = ClosureModel(observed, expected, tagger.pairs.family, slices, needs_sidebands)
        self.window_weights = _compute_window_weights(slices, needs_sidebands)
        self._is_in_window = slices.compute_distances() == 0
        self.is_counted = np.ones(len(self.indices), bool)

    @property
    def test_count(self) -> int:
        return len(self.tagger.pairs.first) * len(CUTS) * int(np.count_nonzero(self.window_weights))

    def veto_events(self, is_vetoed: Array) -> None:
        """Stop counting the events where `is_vetoed` holds. They still add to the expected counts."""
        self.is_counted &= ~is_vetoed
        self._observed = self._count_observed(np.where(self.is_counted, self._cells, -1)).signal

    def get_tag_levels(self, pair: int) -> tuple[Array, Array]:
        """Return (jet, event) for the first and the second tag of the pair whose index is `pair`."""
        pairs = self.tagger.pairs
        return unpack_levels(self._levels[pairs.first[pair]]), unpack_levels(self._levels[pairs.second[pair]])

    def select_events(self, test: DoubleTagTest) -> Array:
        """Return whether each event passes the cut of `test`, at any mass, and is not vetoed."""
        min_sums = CUTS[test.cut].get_min_sums(self.events.kinematic_class)
        return self.is_counted & (sum_levels(*self.get_tag_levels(test.pair)) >= min_sums)

    def find_best_tests(self) -> tuple[DoubleTagOutcome, DoubleTagOutcome]:
        """Return the test with the lowest weighted p-value, and the same without the window of all masses.

        A Poisson bound ranks the tests, and the best ones get the exact p-value.
        """
        pairs, cuts, windows, counts, means = self._shortlist_tests()
        factors, errors = self.closure.measure_non_closure(pairs, cuts, windows)
        log_p = compute_log_tail_bound(counts, factors * means, errors)
        log_weights = self._compute_log_weights(pairs, windows)
        tests = list(map(DoubleTagTest, pairs.tolist(), cuts.tolist(), windows.tolist(), strict=True))
        order = np.argsort(log_p - log_weights, kind="stable")
        for index in order[:_EXACT_TEST_COUNT]:
            if log_p[index] - log_weights[index] < _MAX_EXACT_GAIN:
                log_p[index] = self.compute_local_p(tests[index], int(counts[index])).log_p
        corrected = log_p - log_weights
        is_total = windows == len(self.slices.windows) - 1
        best, best_in_window = (
            self.evaluate_test(tests[index])
            for index in (corrected.argmin(), np.where(is_total, np.inf, corrected).argmin())
        )
        return best, best_in_window

    def evaluate_test(self, test: DoubleTagTest) -> DoubleTagOutcome:
        """Return the outcome of `test`."""
        count = int(self._observed[test.pair, test.cut] @ self._is_in_window[test.window])
        if not self.window_weights[test.window]:
            return DoubleTagOutcome(test, PValue(0.0))
        log_weight = float(self._compute_log_weights(np.array(test.pair), np.array(test.window)))
        return DoubleTagOutcome(
            test, PValue(min(self.compute_local_p(test, count).log_p - log_weight, 0.0), is_bound=True)
        )

    def compute_local_p(self, test: DoubleTagTest, count: int) -> PValue:
        """Return the probability of at least `count` events in `test`."""
        low, high = self.slices.windows[test.window]
        factor, error = map(float, self.closure.measure_non_closure(*test))
        mean = factor * float(self._expected[test.pair, test.cut, low:high].sum())
        bound = float(compute_log_tail_bound(np.array(count), np.array(mean), np.array(error))[0])
        if max(count, mean) > MAX_EXACT_COUNT:
            return PValue(bound)
        strata = np.flatnonzero((self._stratum_slices >= low) & (self._stratum_slices < high))
        tags = np.unique([self.tagger.pairs.first[test.pair], self.tagger.pairs.second[test.pair]])
        first, second = (
            np.concatenate([self._histograms[tag, jet][:, strata].T for tag in order])
            for jet, order in enumerate((tags, tags[::-1]))
        )
        min_sums = np.tile(CUTS[test.cut].get_min_sums(self.stratum_classes[strata]), len(tags))
        exact = compute_exact_log_tail(count, first, second, min_sums, factor, error)
        return PValue(min(exact, bound) if count > mean + 1 else exact)

    def _shortlist_tests(self) -> tuple[Array, ...]:
        """Return the pair, cut, window, count and uncorrected mean of the largest excesses."""
        tested_windows = np.flatnonzero(self.window_weights)
        is_in_window = self._is_in_window[tested_windows].T.astype(np.float32)
        parts = []
        for start in range(0, len(self._observed), _BLOCK_PAIRS):
            rows = slice(start, start + _BLOCK_PAIRS)
            factor = self.closure.get_typical_factors(rows).astype(np.float32)[..., None]
            counts, expected = (
                np.tensordot(values[rows], is_in_window, 1) for values in (self._observed, self._expected)
            )
            means = factor * expected
            deviance = counts * np.log((counts + 1e-6) / (means + 1e-6)) - counts + means
            scores = (np.copysign(deviance, counts - means) / (1 + _TYPICAL_ERROR**2 * means)).ravel()
            kept = np.argpartition(scores, max(len(scores) - _SHORTLIST_LENGTH, 0))[-_SHORTLIST_LENGTH:]
            pairs, cuts, windows = np.unravel_index(kept, counts.shape)
            parts.append(
                (start + pairs, cuts, tested_windows[windows], counts.ravel()[kept], expected.ravel()[kept])
            )
        return tuple(map(np.concatenate, zip(*parts, strict=True)))

    def _compute_log_weights(self, pairs: Array, windows: Array) -> Array:
        """Return ln of the trials weights of tests, which sum to 1 over all `pairs`, cuts and `windows`."""
        return np.log(self.tagger.pairs.weight[pairs] * self.window_weights[windows] / len(CUTS))

    def _count_observed(self, cells: Array) -> RegionCounts:
        return _sum_regions(
            count_observed(self._levels, pairs, cells, self.slices.slice_count)
            for pairs in self._split_pairs()
        )

    def _split_pairs(self) -> list[TagPairs]:
        pairs = self.tagger.pairs
        return [
            TagPairs(*(values[start : start + _BLOCK_PAIRS] for values in pairs))
            for start in range(0, len(pairs.first), _BLOCK_PAIRS)
        ]


def _compute_window_weights(slices: MassSlices, needs_sidebands: bool) -> Array:
    """Return the trials weight of each window of `slices`; with `needs_sidebands`, 0 for the wide ones."""
    if needs_sidebands:
        return slices.is_narrow / slices.is_narrow.sum()
    window_count = len(slices.windows) - 1
    return np.r_[np.full(window_count, (1 - _TOTAL_WINDOW_WEIGHT) / window_count), _TOTAL_WINDOW_WEIGHT]


def _sum_regions(blocks: Iterable[Array]) -> RegionCounts:
    """Return the counts of `blocks` of pairs, each as (pair, slice, kinematic class, sum of levels)."""
    regions = np.stack([SIGNAL_REGIONS, CONTROL_REGIONS]).astype(np.float32)
    counts = [np.tensordot(regions, block, ((2, 3), (2, 3))).transpose(0, 2, 1, 3) for block in blocks]
    return RegionCounts(*np.concatenate(counts, axis=1))
