"""How strongly a selection's events cluster at its peak, compared with the peaks around it.

A signal adds events to its selection as well as to its mass window. The scan's test is conditional on the
selection, and cannot use that. But a test may have any trials weight that is fixed without looking at the
mass, so a cluster gets a larger one. A false cluster costs sensitivity, never calibration.
"""

from collections.abc import Sequence

import numpy as np
from scipy import special

from hepad.analysis.scan_model import ClusterRule
from hepad.core.kernel import kernel
from hepad.core.types import Array
from hepad.search.scanning.ranking import Ranking
from hepad.stats.rankings import list_selection_sizes

# By the number of axes: grid steps to a neighbour, which lies just beyond the width of a peak.
_OFFSETS: dict[int, list[tuple[int, ...]]] = {1: [(3,)], 2: [(3, 0), (0, 3), (3, 3), (3, -3)]}
_AXIS_STRIDE = 1 << 16  # of the integer that encodes a grid and a position on it


def compute_cluster_evidence(rankings: Sequence[Ranking], rule: ClusterRule) -> Array:
    """Return the log Bayes factor, Z^2 / 2, of each selection of each of `rankings` in turn."""
    ranking_indices, observed = list_selection_sizes(np.array([len(ranking.indices) for ranking in rankings]))
    ratios = [ranking.negative_log_ratios for ranking in rankings]
    offsets = np.cumsum([0, *map(len, ratios)])
    expected, neighbour_counts = _estimate_from_neighbours(
        np.concatenate(ratios),
        offsets,
        _find_neighbours(rankings),
        ranking_indices,
        observed,
        rule.is_geometric,
    )
    inflation = 1 + 1 / neighbour_counts + rule.interpolation_error**2 * expected
    evidence = special.kl_div(observed, expected) / inflation * (observed > expected)
    if rule.max_events is None:
        return evidence
    by_ranking = np.zeros(len(rankings))
    np.maximum.at(by_ranking, ranking_indices, evidence * (observed <= rule.max_events))
    return by_ranking[ranking_indices]


def _encode_position(position: Sequence[int]) -> int:
    return sum(index * _AXIS_STRIDE**axis for axis, index in enumerate(position))


def _find_neighbours(rankings: Sequence[Ranking]) -> Array:
    """Return (ranking, offset, side): the index of the ranking there on the same grid, or -1."""
    grids: dict[tuple[str, tuple[int, ...]], int] = {}
    hypotheses = [ranking.hypothesis for ranking in rankings]
    grid_numbers = np.array(
        [grids.setdefault((entry.family, entry.options), len(grids)) for entry in hypotheses]
    )
    keys = grid_numbers * _AXIS_STRIDE**2 + [_encode_position(entry.grid_index) for entry in hypotheses]
    axis_counts, order = np.array([len(entry.grid_index) for entry in hypotheses]), np.argsort(keys)
    neighbours = np.full((len(keys), max(map(len, _OFFSETS.values())), 2), -1)
    for axis_count, offsets in _OFFSETS.items():
        rows = np.flatnonzero(axis_counts == axis_count)
        targets = keys[rows, None, None] + np.outer(list(map(_encode_position, offsets)), [1, -1])
        nearest = order[keys[order].searchsorted(targets).clip(max=len(keys) - 1)]
        neighbours[rows, : len(offsets)] = np.where(keys[nearest] == targets, nearest, -1)
    return neighbours


@kernel
def _estimate_from_neighbours(
    ratios: Array, offsets: Array, neighbours: Array, ranking_indices: Array, sizes: Array, is_geometric: bool
) -> tuple[Array, Array]:
    """Return, for each selection, its neighbours' count above the same ratio, and their number.

    Ranking i has `ratios[offsets[i] : offsets[i + 1]]`. Selection s is the first `sizes[s]`
    events of the ranking `ranking_indices[s]`.
    """
    expected, neighbour_counts = sizes.astype(np.float64), np.ones(len(sizes))
    for selection, ranking in enumerate(ranking_indices):
        total, pair_count = 0.0, 0
        for pair in neighbours[ranking]:
            if pair.min() >= 0:
                threshold = ratios[offsets[ranking] + sizes[selection] - 1]
                above = np.searchsorted(ratios[offsets[pair[0]] : offsets[pair[0] + 1]], threshold) + 0.5
                below = np.searchsorted(ratios[offsets[pair[1]] : offsets[pair[1] + 1]], threshold) + 0.5
                total += np.sqrt(above * below) if is_geometric else (above + below) / 2
                pair_count += 1
        if pair_count:
            expected[selection], neighbour_counts[selection] = total / pair_count, 2 * pair_count
    return expected, neighbour_counts
