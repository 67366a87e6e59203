"""Signal hypotheses in the normal ranks of any features: tails and peaks, alone and in pairs.

A pair of peaks is also tested in either order, as two objects of one kind give it, and, where the features
are few, together with a tail in each of the others.
"""

import math
from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import combinations, groupby, product
from typing import NamedTuple

import numpy as np
from scipy import special

from hepad.analysis.scan_model import Hypothesis, LogRatios, equalise_family_priors
from hepad.core.types import Array
from hepad.stats.rankings import SIZES

# A hypothesis's `options` are whether the order of its pair is free, then one or two feature indices. Its
# `position` is (rank, half-width) for each of those, and then perhaps a slope for every feature.
FAMILIES = ("tail", "peak", "tail+tail", "peak+tail", "peak+peak", "peak+peak+tails")

_MAX_PEAK_RANK = 3.25
_SINGLE_PEAK_COUNT = 66  # in one feature
_PAIR_PEAK_COUNTS = range(8, 28)  # along each feature of a pair; a coarser grid adds little to the tails
_MIN_HALF_WIDTH = 0.5  # of the ranks that a peak takes
_PEAK_CURVATURE = 3.0  # ln(ratio) falls by this at the half-width
_TAIL_SLOPE = 2.0  # of ln(ratio) in the rank, as for a signal that is shifted by two standard deviations
# Time and memory stay bounded as the pairs multiply: their grid gets coarser, and their selections smaller.
_MAX_GRID_HYPOTHESES = 36_000
_MAX_PAIR_ENTRIES = 180_000_000


class _Term(NamedTuple):
    rank: float  # of a peak; -1 or 1 for a tail
    half_width: float  # 0 for a tail
    description: str


_TAILS = (_Term(-1.0, 0.0, "low"), _Term(1.0, 0.0, "high"))


def list_feature_hypotheses(columns: Sequence[str], primary_count: int, *, control: bool) -> list[Hypothesis]:
    """Return the hypotheses in `columns` that involve one of the first `primary_count`.

    Each family has the same prior. With `control`, return only the peaks of single features: these large
    selections show a flaw of the background model best.
    """
    terms = [*([] if control else _TAILS), *_list_peaks(_SINGLE_PEAK_COUNT)]
    hypotheses = [
        _make_hypothesis(columns, (index,), (term,)) for index in range(primary_count) for term in terms
    ]
    if control:
        return hypotheses
    paired = [*_iterate_pairs(columns, primary_count), *_iterate_pairs_with_tails(columns)]
    max_events = int(SIZES[SIZES * len(paired) <= _MAX_PAIR_ENTRIES].max())
    hypotheses += [replace(hypothesis, max_events=max_events) for hypothesis in paired]
    return equalise_family_priors(hypotheses)


def compute_feature_log_ratios(ranks: Array, hypotheses: Sequence[Hypothesis]) -> Iterator[LogRatios]:
    """Yield the ratios under each of `hypotheses`, for features with these `ranks`, as (event, feature)."""
    for (is_unordered, *features), same_features in groupby(
        hypotheses, lambda hypothesis: hypothesis.options
    ):
        first, second = (np.ascontiguousarray(ranks[:, index]) for index in (features[0], features[-1]))
        if is_unordered:
            first, second = np.maximum(first, second), np.minimum(first, second)
        for first_term, same_band in groupby(same_features, lambda hypothesis: hypothesis.position[:2]):
            band = _compute_term(first, *first_term)
            band_ranks = second[band.indices]
            for second_term, group in groupby(same_band, lambda hypothesis: hypothesis.position[2:4]):
                indices, values = band
                if second_term:
                    near, second_values = _compute_term(band_ranks, *second_term)
                    indices, values = indices[near], values[near] + second_values
                for hypothesis in group:
                    slopes = enumerate(hypothesis.position[4:])
                    yield LogRatios(indices, sum((s * ranks[indices, i] for i, s in slopes if s), values))


def _iterate_pairs(columns: Sequence[str], primary_count: int) -> Iterator[Hypothesis]:
    pairs = [pair for pair in combinations(range(len(columns)), 2) if pair[0] < primary_count]
    peaks = _list_peaks_within_limit(len(pairs))
    for pair in pairs:
        for terms in product([*_TAILS, *peaks], repeat=2):
            yield _make_hypothesis(columns, pair, terms)
        for terms in combinations(peaks[::-1], 2):
            yield _make_hypothesis(columns, pair, terms, is_unordered=True)


def _iterate_pairs_with_tails(columns: Sequence[str]) -> Iterator[Hypothesis]:
    other_count = len(columns) - 2
    if other_count < 1 or not (
        peaks := _list_peaks_within_limit(math.comb(len(columns), 2) * 2**other_count)
    ):
        return
    grids: dict[bool, list[tuple[_Term, ...]]] = {
        False: list(product(peaks, repeat=2)),
        True: list(combinations(peaks[::-1], 2)),
    }
    for pair in combinations(range(len(columns)), 2):
        others, variants = [index for index in range(len(columns)) if index not in pair], []
        for tails in product(_TAILS, repeat=other_count):
            signs = {index: tail.rank for index, tail in zip(others, tails, strict=True)}
            slopes = [
                _TAIL_SLOPE * signs.get(index, 0) / math.sqrt(other_count) for index in range(len(columns))
            ]
            names = (
                f" + {columns[index]} {tail.description}" for index, tail in zip(others, tails, strict=True)
            )
            variants.append(("".join(names), slopes))
        for is_unordered, grid in grids.items():
            for terms, (text, slopes) in product(grid, variants):
                base = _make_hypothesis(columns, pair, terms, is_unordered)
                yield Hypothesis(
                    base.description + text, FAMILIES[-1], base.options, (*base.position, *slopes)
                )


def _make_hypothesis(
    columns: Sequence[str], features: tuple[int, ...], terms: Sequence[_Term], is_unordered: bool = False
) -> Hypothesis:
    text = " + ".join(
        f"{columns[index]} {term.description}" for index, term in zip(features, terms, strict=True)
    )
    return Hypothesis(
        description=f"{text} (or swapped)" if is_unordered else text,
        family="+".join(sorted("peak" if term.half_width else "tail" for term in terms)),
        options=(int(is_unordered), *features),
        position=tuple(value for term in terms for value in term[:2]),
    )


def _list_peaks_within_limit(grid_count: int) -> list[_Term]:
    """Return the peaks along one axis, for `grid_count` grids in both orders and in either; perhaps none."""
    allowed_counts = [n for n in _PAIR_PEAK_COUNTS if 1.5 * grid_count * (n + 1) ** 2 <= _MAX_GRID_HYPOTHESES]
    return _list_peaks(max(allowed_counts)) if allowed_counts else []


def _list_peaks(count: int) -> list[_Term]:
    ranks, step = np.linspace(-_MAX_PEAK_RANK, _MAX_PEAK_RANK, count, retstep=True)
    half_width = max(float(step), _MIN_HALF_WIDTH)
    return [_Term(rank, half_width, f"near percentile {_format_percentile(rank)}") for rank in ranks.tolist()]


def _format_percentile(rank: float) -> str:
    decimals = 0 if abs(rank) < 1.6 else 1 if abs(rank) < 2.6 else 2
    return f"{100 * special.ndtr(rank):.{decimals}f}"


def _compute_term(ranks: Array, centre: float, half_width: float) -> LogRatios:
    if not half_width:
        indices = np.flatnonzero(centre * ranks > -0.5)
        return LogRatios(indices, _TAIL_SLOPE * centre * ranks[indices])
    indices = np.flatnonzero((ranks > centre - half_width) & (ranks < centre + half_width))
    return LogRatios(indices, -_PEAK_CURVATURE * ((ranks[indices] - centre) / half_width) ** 2)
