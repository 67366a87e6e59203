"""A user's Scorer or scikit-learn outlier detector, as a source of unfitted scorers for the folds."""

from copy import deepcopy
from typing import Any, Self

from hepad.core.errors import InputError
from hepad.core.settings import Settings
from hepad.core.types import Array
from hepad.scoring.scorer import Sample, Scorer
from hepad.search.methods import ScorerFactory


class _EstimatorScorer(Scorer[Settings]):
    """A clone of a scikit-learn estimator, whose scores are higher for inliers."""

    def __init__(self, estimator: Any, seed: int) -> None:
        from sklearn.base import clone

        super().__init__(Settings(), seed)
        self._estimator = clone(estimator)
        for key, value in self._estimator.get_params().items():
            parameter = key.rpartition("__")[2]
            if parameter == "random_state" and value is None:
                self._estimator.set_params(**{key: seed})
            elif parameter == "novelty":  # LocalOutlierFactor scores other events only with this
                self._estimator.set_params(**{key: True})

    def fit(self, sample: Sample) -> Self:
        self._estimator.fit(sample.features)
        return self

    def score(self, features: Array) -> Array:
        return -self._estimator.score_samples(features)

    def can_score(self) -> bool:
        return hasattr(self._estimator, "score_samples")


def adapt_detector(detector: Any) -> ScorerFactory:
    """Return a factory of fresh copies of `detector`: a Scorer or an estimator, or the class of one."""
    if isinstance(detector, type):
        detector = detector(Settings()) if issubclass(detector, Scorer) else detector()

    def copy_scorer(_: Settings | None, seed: int) -> Scorer[Any]:
        scorer = deepcopy(detector)
        scorer.seed = seed
        return scorer

    if isinstance(detector, Scorer):
        return copy_scorer
    if hasattr(detector, "get_params") and _EstimatorScorer(detector, 0).can_score():
        return lambda _, seed: _EstimatorScorer(detector, seed)
    raise InputError(
        f"methods: {type(detector).__name__} is neither a method's name, a Scorer, "
        "nor a scikit-learn estimator with score_samples"
    )
