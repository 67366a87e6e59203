"""The level of each jet under each tag, and the cuts on the levels of an event's two jets."""

from typing import NamedTuple

import numpy as np

from hepad.analysis.pair_model import KINEMATIC_CLASS_COUNT, Tagger
from hepad.core.types import Array
from hepad.scoring.preparation import subsample_indices

# A jet's level is the number of these fractions of all jets, from the highest score down, that it is among.
TAG_RATES = np.array([0.1, 0.03, 0.01, 0.003, 0.001, 0.0003])
LEVEL_COUNT = len(TAG_RATES) + 1
LEVEL_BITS = 3
LEVEL_MASK = 2**LEVEL_BITS - 1
_MAX_THRESHOLD_EVENTS = 20_000
_BATCH_EVENTS = 2048
_MIN_THRESHOLD = -1e30  # JSON has no infinity


class LevelCut(NamedTuple):
    """Both jets have a level of at least 1, and their sum reaches `min_sum`."""

    min_sum: int
    class_weight: int  # each step of the kinematic class adds this to the sum

    def get_min_sums(self, kinematic_class: Array) -> Array:
        """Return the minimum sum of the two levels, for events in this `kinematic_class`."""
        return self.min_sum - self.class_weight * kinematic_class.astype(np.int64)


# The cuts that ignore the kinematic class are for signals whose neutrinos unbalance the jets.
CUTS = (
    *(LevelCut(min_sum, 0) for min_sum in range(5, 11)),
    *(LevelCut(min_sum, 1) for min_sum in range(6, 10 + KINEMATIC_CLASS_COUNT)),
)


def fit_thresholds(tagger: Tagger, indices: Array) -> Array:
    """Return (rate, tag): the score that each of `TAG_RATES` of the jets of the events `indices` exceed."""
    sample = indices[subsample_indices(len(indices), _MAX_THRESHOLD_EVENTS, np.random.default_rng(0))]
    scores = np.concatenate(list(map(tagger.compute_scores, _split_batches(sample))), axis=1)
    scores = scores.reshape(len(scores), -1)
    scores.sort(axis=1)
    positions = -1 - (TAG_RATES * scores.shape[1]).astype(int)
    # Between two jets' scores, rounding cannot move either jet across a threshold.
    return np.maximum((scores[:, positions] + scores[:, positions - 1]).T / 2, _MIN_THRESHOLD)


def compute_levels(tagger: Tagger, thresholds: Array, indices: Array) -> Array:
    """Return (tag, event) for the events `indices`, with both jets' levels in a byte. See `unpack_levels`."""
    packed = np.empty((thresholds.shape[1], len(indices)), np.uint8)
    for positions in _split_batches(np.arange(len(indices))):
        scores = tagger.compute_scores(indices[positions])
        levels = np.zeros(scores.shape, np.uint8)
        for threshold in thresholds.astype(scores.dtype):
            levels += (scores > threshold[:, None, None]).view(np.uint8)
        packed[:, positions[0] : positions[-1] + 1] = levels[..., 0] << LEVEL_BITS | levels[..., 1]
    return packed


def unpack_levels(packed: Array) -> Array:
    """Return (jet, event) for one row of the result of `compute_levels`."""
    return np.stack([packed >> LEVEL_BITS, packed & LEVEL_MASK])


def sum_levels(first: Array, second: Array) -> Array:
    """Return each event's sum of the levels `first` and `second` of two tags, each as (jet, event).

    The tags are on different jets, in the better order. The sum is 0 if either level is.
    """
    swapped = second[::-1]
    return np.where((first > 0) & (swapped > 0), first + swapped, 0).max(axis=0)


def _split_batches(indices: Array) -> list[Array]:
    return np.array_split(indices, range(_BATCH_EVENTS, len(indices), _BATCH_EVENTS)) if len(indices) else []
