"""The search for boxes with a peak: all the simple ones, then one change at a time to the best."""

from collections.abc import Iterator, Sequence
from itertools import combinations, product
from typing import NamedTuple

import numpy as np

from hepad.core.types import Array
from hepad.search.boxes.cuts import (
    COMBINATION,
    CUT_CELLS,
    INTERVAL_ENDS,
    TAIL_RANKS,
    TAILS_END,
    UPPER_TAILS_END,
    Box,
)
from hepad.search.boxes.histograms import CellTable
from hepad.search.boxes.priors import MAX_CUT_COUNT, compute_log_prior, get_cut_log_priors
from hepad.search.boxes.rating import SpectrumRater

# Each mass region and range of efficiency has a separate beam. So a strong peak hides no weak one, and the
# slight structures that a loose box resolves hide no peak in a tight one.
_REGION_COUNT = 12
_EFFICIENCY_EDGES = np.array([0.003, 0.03])
_PAIR_BEAM_WIDTH = 4  # a peak that needs more cuts is still weak in its best pair
_BEAM_WIDTH = 2
_MAX_REFINED_BOXES = 12
_MIN_REFINED_SCORE = -5.0  # a claim needs about 20
_MAX_MOVES = 4
_MAX_GRID_LEADERS = 12
_NEIGHBOUR_DISTANCE = 2  # in cells, between the centres of two intervals
_REFINEMENT_COUNT = 2
_MAX_GRID_BOXES = 500_000  # of one kind; with many features, pairs take only the coarser cuts
_MAX_GRID_FEATURES = 5  # for a pair of intervals with a combination of all the other features
_GRID_LEVELS = np.flatnonzero(np.isin(TAIL_RANKS, [1, 1.5, 2])).tolist()
_MIN_Q0 = 4.0  # of a box that a further cut could make a claim


class RatedBox(NamedTuple):
    """A box, and its best window."""

    score: float  # q0 + 2 ln(prior)
    box: Box
    span: tuple[int, int]  # the window's first bin, and one past its last
    beam_index: int


class BeamSearch:
    """Searches the boxes of `table`, as rated by `rater`.

    Attributes:
        test_count: The number of boxes times windows that have been rated.
    """

    def __init__(self, table: CellTable, rater: SpectrumRater) -> None:
        self._table = table
        self._rater = rater
        self._features = range(len(table.cells))
        self._window_regions = rater.spans.sum(axis=1) * _REGION_COUNT // (2 * table.bin_count)
        self._refined: set[Box] = set()
        self._rated: set[Box] = set()  # those with a combination, without their levels
        self.test_count = 0

    def find_leaders(self, leader_count: int) -> list[RatedBox]:
        """Return the best `leader_count` boxes of each beam, in falling order of their scores."""
        found = self._extend_box(self._table, Box(), self._features, len(CUT_CELLS), _BEAM_WIDTH)
        beam = _select_best(list(self._rate_plain_pairs()), _PAIR_BEAM_WIDTH)
        found += beam
        for entry in _select_best(list(self._rate_combined_pairs()), _BEAM_WIDTH)[:_MAX_GRID_LEADERS]:
            found += self._refine_combination(entry.box)
        for _ in range(2, min(len(self._features), MAX_CUT_COUNT)):
            beam = _select_best([rated for entry in beam for rated in self._add_cut(entry.box)], _BEAM_WIDTH)
            found += beam
        for _ in range(_REFINEMENT_COUNT):
            found = _select_best(found, max(leader_count, _BEAM_WIDTH))
            seeds = [entry.box for entry in found[:_MAX_REFINED_BOXES] if entry.score > _MIN_REFINED_SCORE]
            found += [rated for box in seeds for rated in self._refine_box(box)]
        return _select_best(found, leader_count)

    def _rate_plain_pairs(self) -> Iterator[RatedBox]:
        pairs = list(combinations(self._features, 2))
        cuts = _list_grid_cuts(0, len(pairs))
        for pair in pairs:
            yield from self._rate_pair(self._table, Box(), pair, cuts)

    def _rate_combined_pairs(self) -> Iterator[RatedBox]:
        """Yield the best pairs of intervals, as of two daughters' masses, with a tail in all other features.

        The intervals are sharp here, so that cumulative sums give all of them at once.
        """
        if not 2 < len(self._features) <= _MAX_GRID_FEATURES:
            return
        pairs = list(combinations(self._features, 2))
        sign_choices = list(product((-1, 1), repeat=len(self._features) - 2))
        cuts = _list_grid_cuts(TAILS_END, len(pairs) * len(sign_choices) * len(_GRID_LEVELS))
        for pair, signs in product(pairs, sign_choices):
            others = [feature for feature in self._features if feature not in pair]
            box = Box(combination=tuple(zip(others, signs, strict=True)))
            table = self._table
            for level in _GRID_LEVELS:
                box = box.add_cut(COMBINATION, level)
                table = table.select_box(box)
                yield from self._rate_pair(table, box, pair, cuts)

    def _rate_pair(
        self, table: CellTable, base: Box, pair: tuple[int, int], cuts: Array
    ) -> Iterator[RatedBox]:
        """Yield the best boxes that are `base`, whose events are `table`, with `cuts` on both of `pair`."""
        low, high = CUT_CELLS[cuts].T
        is_separate = low[:, None] >= high  # any other unordered box resembles an ordered one
        for box, is_rated in (
            (base, np.ones_like(is_separate)),
            (base._replace(unordered_pair=pair), is_separate),
        ):
            counts = table.count_pair(box, pair, cuts)[is_rated]
            choices = cuts[np.argwhere(is_rated)]
            yield from self._rate_boxes(
                box, np.broadcast_to(pair, choices.shape), choices, counts, _BEAM_WIDTH
            )

    def _add_cut(self, box: Box) -> list[RatedBox]:
        features = [feature for feature in self._features if feature not in box.features]
        return self._extend_box(self._table.select_box(box), box, features, INTERVAL_ENDS[0], 1)

    def _refine_box(self, box: Box) -> Iterator[RatedBox]:
        """Yield the best neighbours of `box`: with one cut chosen again, or with its tails combined."""
        if box in self._refined or len(box.features) < 2:
            return
        self._refined.add(box)
        for feature, _ in box.cuts if len(box.cuts) > 2 and not box.combination else ():
            rest = box.remove_cut(feature)
            yield from self._extend_box(self._table.select_box(rest), rest, [feature], len(CUT_CELLS), 1)
        yield from self._refine_combination(_combine_tails(box))

    def _refine_combination(self, box: Box) -> Iterator[RatedBox]:
        """Yield the best levels of `box` and of its neighbours, moving on to the best while that gains."""
        box = box.remove_cut(COMBINATION)
        if len(box.cuts) > 2 or any(cut < TAILS_END for _, cut in box.cuts):
            return
        margin = _NEIGHBOUR_DISTANCE + max((np.ptp(CUT_CELLS[cut]) for _, cut in box.cuts), default=0)
        table = self._table.select_box(box._replace(combination=()), margin)
        best_score = -np.inf
        for _ in range(_MAX_MOVES):
            variants = [variant for variant in self._list_variants(box) if variant not in self._rated]
            self._rated.update(variants)
            rated = [
                entry
                for variant in variants
                for entry in self._extend_box(table, variant, [COMBINATION], UPPER_TAILS_END, 1)
            ]
            yield from rated
            if not rated or max(rated).score <= best_score:
                return
            best_score = max(rated).score
            box = max(rated).box.remove_cut(COMBINATION)

    def _list_variants(self, box: Box) -> list[Box]:
        """Return `box`, and each box with a combination that differs from it in one term or interval."""
        free = [feature for feature in self._features if feature not in dict(box.cuts)]
        variants = [box.set_sign(feature, sign) for feature in free for sign in (-1, 0, 1)]
        variants += [
            box.add_cut(feature, other) for feature, cut in box.cuts for other in _list_neighbours(cut)
        ]
        return [
            variant for variant in dict.fromkeys(variants) if variant.combination and variant.features[1:]
        ]

    def _extend_box(
        self, table: CellTable, box: Box, features: Sequence[int], cut_count: int, width: int
    ) -> list[RatedBox]:
        """Return the best boxes that are `box`, whose events are `table`, with a cut on one of `features`."""
        cuts = np.arange(cut_count)
        counts = table.count_cuts(box, features, cuts).reshape(-1, table.bin_count)
        choices = np.tile(cuts, len(features))[:, None]
        return self._rate_boxes(box, np.repeat(features, cut_count)[:, None], choices, counts, width)

    def _rate_boxes(
        self, base: Box, features: Array, cuts: Array, counts: Array, width: int
    ) -> list[RatedBox]:
        """Return the best `width` boxes of each beam.

        A row of `counts` is the spectrum of `base` with that row of `cuts` on that row of `features`.
        """
        self.test_count += len(counts) * len(self._rater.spans)
        q0, window_indices = self._rater.rate_spectra(counts)
        indices = np.flatnonzero(q0 >= min(_MIN_Q0, q0.max()))
        efficiencies = counts[indices].sum(axis=1) / len(self._table.bins)
        beams = self._window_regions[window_indices[indices]]
        beams += _REGION_COUNT * _EFFICIENCY_EDGES.searchsorted(efficiencies)
        cut_log_priors = get_cut_log_priors(base, features[0, 0])[cuts[indices]].sum(axis=1)
        best = _find_best(q0[indices] + 2 * cut_log_priors, beams, width)
        rated = []
        for index, beam in zip(indices[best].tolist(), beams[best].tolist(), strict=True):
            box = base
            for feature, cut in zip(features[index].tolist(), cuts[index].tolist(), strict=True):
                box = box.add_cut(feature, cut)
            low, high = self._rater.spans[window_indices[index]].tolist()
            score = float(q0[index]) + 2 * compute_log_prior(box, len(self._features))
            rated.append(RatedBox(score, box, (low, high), beam))
        return rated


def _list_grid_cuts(start: int, grid_count: int) -> Array:
    """Return the cuts from the index `start` that each axis of `grid_count` square grids can afford."""
    ends = [end for end in INTERVAL_ENDS if grid_count * (end - start) ** 2 <= _MAX_GRID_BOXES]
    return np.arange(start, max(ends, default=TAILS_END))


def _list_neighbours(cut: int) -> list[int]:
    """Return the intervals whose centres are near that of the interval `cut`."""
    distances = np.abs(CUT_CELLS[TAILS_END:].mean(axis=1) - CUT_CELLS[cut].mean())
    return (TAILS_END + np.flatnonzero(distances <= _NEIGHBOUR_DISTANCE)).tolist()


def _combine_tails(box: Box) -> Box:
    """Return `box` with each tail of a single feature turned into a term of its combination."""
    for feature, cut in box.cuts:
        if cut < TAILS_END and feature not in (COMBINATION, *box.unordered_pair):
            box = box.remove_cut(feature).set_sign(feature, 1 if cut < UPPER_TAILS_END else -1)
    return box


def _select_best(rated: Sequence[RatedBox], width: int) -> list[RatedBox]:
    """Return the best `width` different boxes of each beam of `rated`, in falling order of their scores."""
    rated = list({entry.box: entry for entry in rated}.values())
    scores = np.array([entry.score for entry in rated])
    beams = np.array([entry.beam_index for entry in rated])
    return sorted((rated[index] for index in _find_best(scores, beams, width)), reverse=True)


def _find_best(scores: Array, beams: Array, width: int) -> Array:
    """Return the indices of the `width` highest `scores` in each of their `beams`."""
    order = np.lexsort((-scores, beams))
    ordered_beams = beams[order]
    return order[np.arange(len(order)) - ordered_beams.searchsorted(ordered_beams) < width]
