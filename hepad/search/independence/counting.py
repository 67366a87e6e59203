"""The observed and the expected number of double tags, for every pair of tags at once."""

import numpy as np

from hepad.analysis.pair_model import KINEMATIC_CLASS_COUNT, TagPairs
from hepad.core.kernel import kernel
from hepad.core.types import Array
from hepad.search.independence.levels import LEVEL_BITS, LEVEL_COUNT, LEVEL_MASK, sum_levels, unpack_levels

SUM_COUNT = 2 * LEVEL_COUNT - 1  # of the values of a sum of two levels
_CODE_COUNT = 2 ** (2 * LEVEL_BITS)  # of the values of a packed pair of levels
_CODES = np.indices((_CODE_COUNT, _CODE_COUNT), np.uint8).reshape(2, -1)
_SUM_TABLE = sum_levels(*map(unpack_levels, _CODES)).clip(max=SUM_COUNT - 1).reshape(_CODE_COUNT, -1)


def histogram_levels(levels: Array, strata: Array, stratum_count: int) -> Array:
    """Return (tag, jet, level, stratum): the counts of the packed `levels` of events in these `strata`."""
    histograms = np.empty((len(levels), 2, LEVEL_COUNT, stratum_count), np.float32)
    offsets = strata * _CODE_COUNT
    for tag, codes in enumerate(levels):
        joint = np.bincount(offsets + codes, minlength=stratum_count * _CODE_COUNT)
        joint = joint.reshape(stratum_count, LEVEL_MASK + 1, -1)[:, :LEVEL_COUNT, :LEVEL_COUNT]
        histograms[tag] = np.einsum("sij->is", joint), np.einsum("sij->js", joint)
    return histograms


def count_observed(levels: Array, pairs: TagPairs, cells: Array, slice_count: int) -> Array:
    """Return (pair, slice, kinematic class, sum of levels): the counts of events with the packed `levels`.

    `cells` is each event's index into (slice, kinematic class), or -1 if it is not counted.
    """
    counts = np.zeros((len(pairs.first), slice_count * KINEMATIC_CLASS_COUNT * SUM_COUNT), np.float32)
    is_counted = cells >= 0
    for tag in np.unique(pairs.first):
        events = np.flatnonzero((levels[tag] > 0) & is_counted).astype(np.uint32)
        indices = np.flatnonzero(pairs.first == tag)
        offsets = (cells[events] * SUM_COUNT).astype(np.uint32)
        _add_events(levels, events, levels[tag, events], offsets, indices, pairs.second, _SUM_TABLE, counts)
    return counts.reshape(len(counts), slice_count, KINEMATIC_CLASS_COUNT, SUM_COUNT)


def count_expected(histograms: Array, pairs: TagPairs, slice_count: int) -> Array:
    """Return the mean of `count_observed` if the jets of each stratum are paired at random.

    The strata of `histograms` are (slice, kinematic class, activity class). Two different tags are counted in
    both orders, which overestimates the mean if a jet can have both.
    """
    fractions = histograms[:, 1] / np.maximum(histograms[0, 0].sum(axis=0), 1)
    counts = np.zeros((len(pairs.first), SUM_COUNT, histograms.shape[3]), np.float32)
    _add_products(np.ascontiguousarray(histograms[:, 0]), fractions, pairs.first, pairs.second, counts)
    by_cell = np.einsum(
        "pkca->pck", counts.reshape(len(counts), SUM_COUNT, slice_count * KINEMATIC_CLASS_COUNT, -1)
    )
    return by_cell.reshape(len(counts), slice_count, KINEMATIC_CLASS_COUNT, SUM_COUNT)


@kernel
def _add_events(
    levels: Array,
    events: Array,
    codes: Array,
    offsets: Array,
    pair_indices: Array,
    second_tags: Array,
    sum_table: Array,
    counts: Array,
) -> None:
    """Add `events` to the `counts` of `pair_indices`, under whose first tag they have the levels `codes`."""
    tagged = np.empty(len(events), np.uint32)
    for pair in pair_indices:
        second_codes = levels[second_tags[pair]]
        tagged_count = np.uint32(0)
        for index in range(len(events)):  # few events have both tags, so a branch would be mispredicted
            tagged[tagged_count] = index
            tagged_count += np.uint32(second_codes[events[index]] > 0)
        for index in tagged[:tagged_count]:
            counts[pair, offsets[index] + sum_table[codes[index], second_codes[events[index]]]] += 1


@kernel
def _add_products(leading: Array, other: Array, first_tags: Array, second_tags: Array, counts: Array) -> None:
    """Add the products of `leading` and `other`, each (tag, level, stratum), to (pair, sum, stratum)."""
    for pair in range(len(counts)):
        first, second = first_tags[pair], second_tags[pair]
        swapped_weight = np.float32(first != second)
        for i in range(1, LEVEL_COUNT):
            for j in range(1, LEVEL_COUNT):
                for stratum in range(counts.shape[2]):
                    direct = leading[first, i, stratum] * other[second, j, stratum]
                    swapped = leading[second, i, stratum] * other[first, j, stratum]
                    counts[pair, i + j, stratum] += direct + swapped_weight * swapped
