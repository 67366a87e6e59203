"""An anomaly score for each jet, from a model that was trained on whole events."""

import numpy as np

from hepad.analysis.pair_model import PairModel
from hepad.core.types import Array
from hepad.search.frozen import FrozenModels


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
