"""An anomaly score for each jet, from a model that was trained on whole events."""

import numpy as np

from hepad.analysis.pair_model import PairModel, Tagger, TagPairs
from hepad.core.types import Array
from hepad.search.frozen import FrozenModels

_ONE_PAIR = TagPairs(np.zeros(1, int), np.zeros(1, int), np.zeros(1, int), np.ones(1))


def compute_jet_scores(features: Array, frozen: FrozenModels, model: PairModel) -> Array:
    """Return (event, jet): the score of `features` with every column but that jet's set to its median.

    One fold's model scores all events, since the folds' different scales would correlate the jets.
    """
    medians = frozen.knots[len(frozen.knots) // 2].astype(features.dtype)
    scores = []
    for columns in model.find_jet_columns(frozen.columns):
        is_jet_column = np.isin(np.arange(len(medians)), columns)
        scores.append(frozen.models.scorers[0].score(np.where(is_jet_column, features, medians)))
    return np.column_stack(scores).astype(np.float32)


def make_score_tagger(jet_scores: Array) -> Tagger:
    """Return the tagger whose only hypothesis is a high value of `jet_scores` for both jets."""
    return Tagger(["an anomalous jet"], _ONE_PAIR, lambda indices: jet_scores[None, indices])
