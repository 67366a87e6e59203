"""The cuts that the generic scan combines into boxes.

A feature's decorrelated normal rank is binned in cells. A cut keeps a tail or an interval of them.
"""

from typing import NamedTuple

import numpy as np

from hepad.core.types import Array

CELL_EDGES = np.arange(-20, 21) / 6  # in normal rank; the first and the last cell are unbounded
CELL_COUNT = len(CELL_EDGES) + 1
TAIL_RANKS = np.arange(-0.5, 3.5, 0.5)
COMBINATION = -1  # the feature index of a box's combination of features

_TAIL_STARTS = CELL_EDGES.searchsorted(TAIL_RANKS - 1e-9) + 1
_GROUPS = [
    [(start, CELL_COUNT) for start in _TAIL_STARTS],
    [(0, CELL_COUNT - start) for start in _TAIL_STARTS],
    *([(low, low + width) for low in range(1, CELL_COUNT - width, width // 2)] for width in (8, 4, 2)),
]
# (cut, [first cell, one past the last]): the upper tails, the lower tails, then ever narrower intervals.
CUT_CELLS = np.concatenate(_GROUPS)
# The number of cuts up to the end of each of those groups.
UPPER_TAILS_END, TAILS_END, *INTERVAL_ENDS = np.cumsum(list(map(len, _GROUPS))).tolist()


class Box(NamedTuple):
    """Cuts on different features, all of which an event must pass.

    A box with a `combination` has one sharp cut, on the feature `COMBINATION`. That is the log-likelihood
    ratio of a signal that is shifted in the combination's features, and has a peak in each other cut's.
    """

    cuts: tuple[tuple[int, int], ...] = ()  # (feature index, index in `CUT_CELLS`), sorted by feature
    # Two features, of two objects of one kind, that stand for the higher and the lower of their ranks.
    unordered_pair: tuple[int, ...] = ()
    # (feature index, sign) of each term of a sum of ranks, which is scaled to unit length.
    combination: tuple[tuple[int, int], ...] = ()

    @property
    def features(self) -> list[int]:
        """The indices of the features that the box depends on."""
        return sorted({feature for feature, _ in (*self.cuts, *self.combination)} - {COMBINATION})

    def add_cut(self, feature: int, cut: int) -> Box:
        """Return the box with `cut` on `feature`, in place of any that it has."""
        return self._replace(cuts=tuple(sorted((dict(self.cuts) | {feature: cut}).items())))

    def remove_cut(self, feature: int) -> Box:
        """Return the box with no cut on `feature`."""
        return self._replace(cuts=tuple(entry for entry in self.cuts if entry[0] != feature))

    def set_sign(self, feature: int, sign: int) -> Box:
        """Return the box in whose combination `feature` has `sign`; 0 removes it."""
        signs = dict(self.combination) | {feature: sign}
        return self._replace(combination=tuple(sorted(term for term in signs.items() if term[1])))


def assign_cells(ranks: Array) -> Array:
    """Return the cell of each of the normal `ranks`."""
    step = CELL_EDGES[1] - CELL_EDGES[0]
    return np.clip((ranks - CELL_EDGES[0]) / step + 1, 0, CELL_COUNT - 1).astype(np.int8)


def sum_cuts(counts: Array, cuts: Array | slice = slice(None), axis: int = 0) -> Array:
    """Return the sum of `counts`, whose `axis` is the cells, within each of `cuts`."""
    cumulative = np.cumulative_sum(counts, axis=axis, dtype=np.float32, include_initial=True)
    low, high = CUT_CELLS[cuts].T
    return cumulative.take(high, axis) - cumulative.take(low, axis)
