"""Each box's share of the generic scan's trials.

The shares of all possible boxes sum to at most 1, so Bonferroni's correction holds however few of them a
search visits, and however it chooses those.
"""

import math

import numpy as np
from scipy import special

from hepad.core.types import Array
from hepad.search.boxes.cuts import CELL_COUNT, COMBINATION, CUT_CELLS, TAIL_RANKS, TAILS_END, Box

MAX_CUT_COUNT = 6  # in a box with no combination
_COMBINATION_PRIOR = 0.5
_CUT_COUNT_PRIORS = (0.25, 0.25, 0.5)  # of 0, 1 and 2 cuts beside a combination
_UNORDERED_PRIOR = 0.5
_FALLING_PAIR_PRIOR = 0.95  # that the higher rank of an unordered pair has the higher cut
_INTERVAL_SPREAD = 12  # in cells; few events are far from the centre


def _compute_cut_log_priors(tail_prior: float) -> Array:
    """Return the log prior of each cut, if the tails together have `tail_prior`."""
    tails = np.tile(np.exp(-np.abs(TAIL_RANKS - 0.5)), 2)  # several tight cuts would leave no event
    intervals = np.exp(-0.5 * ((CUT_CELLS[TAILS_END:].mean(axis=1) - CELL_COUNT / 2) / _INTERVAL_SPREAD) ** 2)
    return np.log(np.r_[tail_prior * tails / tails.sum(), (1 - tail_prior) * intervals / intervals.sum()])


_CUT_LOG_PRIORS = _compute_cut_log_priors(0.6)
_COMBINED_CUT_LOG_PRIORS = _compute_cut_log_priors(1e-6)  # a combination takes the tails as its terms
_LEVEL_LOG_PRIORS = special.log_softmax(-0.5 * (TAIL_RANKS - 2) ** 2)  # of a combination's upper tail


def get_cut_log_priors(box: Box, feature: int) -> Array:
    """Return the log prior of each cut that `box` may have on `feature`."""
    if feature == COMBINATION:
        return _LEVEL_LOG_PRIORS
    return _COMBINED_CUT_LOG_PRIORS if box.combination else _CUT_LOG_PRIORS


def compute_log_prior(box: Box, feature_count: int) -> float:
    """Return ln of the share of `box`, among all boxes in `feature_count` features."""
    cuts = dict(box.remove_cut(COMBINATION).cuts)
    prior = 1 / math.comb(feature_count, len(cuts))
    if box.combination:
        other_count, term_count = feature_count - len(cuts), len(box.combination)
        prior *= _COMBINATION_PRIOR * _CUT_COUNT_PRIORS[len(cuts)]
        # The number of terms has a prior that rises linearly, as the number of choices does at first.
        prior *= (
            term_count / math.comb(other_count + 1, 2) / math.comb(other_count, term_count) / 2**term_count
        )
    else:
        prior *= (1 - _COMBINATION_PRIOR) / min(feature_count, MAX_CUT_COUNT)
    if box.unordered_pair:
        higher, lower = (CUT_CELLS[cuts[feature]].sum() for feature in box.unordered_pair)
        prior *= _UNORDERED_PRIOR / math.comb(len(cuts), 2)
        prior *= 2 * (_FALLING_PAIR_PRIOR if higher > lower else 1 - _FALLING_PAIR_PRIOR)
    elif len(cuts) > 1:
        prior *= 1 - _UNORDERED_PRIOR
    return math.log(prior) + sum(float(get_cut_log_priors(box, feature)[cut]) for feature, cut in box.cuts)
