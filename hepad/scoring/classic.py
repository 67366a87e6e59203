"""The classic novelty detectors, from scikit-learn. They use neither the sample's masses nor its weights."""

from abc import abstractmethod
from typing import Any, Self

import numpy as np
from sklearn import covariance, ensemble, neighbors, svm
from sklearn.base import BaseEstimator, TransformerMixin
from sklearn.decomposition import PCA
from sklearn.pipeline import Pipeline, make_pipeline
from sklearn.preprocessing import Normalizer, StandardScaler

from hepad.core.errors import Unsupported
from hepad.core.types import Array
from hepad.scoring.classic_settings import ClassicSettings
from hepad.scoring.scorer import Sample, Scorer

_RESOLUTION = 1e-3  # rows that agree to this fraction of each column's standard deviation are duplicates
_BLOCK_VALUES = 4_000_000  # array elements scored at a time


def drop_duplicate_rows(features: Array) -> Array:
    """Return the rows of `features` without near-duplicates, in order of first occurrence.

    Duplicates have infinite density, which would make all their neighbours look novel.
    """
    standard_deviation = features.std(axis=0)
    cells = np.round(
        (features - features[0]) / np.where(standard_deviation > 0, standard_deviation * _RESOLUTION, 1)
    )
    first = {cell.tobytes(): row for row, cell in reversed(list(enumerate(cells.astype(np.int32))))}
    return features[sorted(first.values())]


def _subsample_rows(features: Array, size: int, seed: int) -> Array:
    return features if len(features) <= size else np.random.default_rng(seed).choice(features, size, False)


class _Whitening(TransformerMixin, BaseEstimator):
    """Multiplies by (1 + covariance / regulariser) ** (-power / 2), which keeps constant directions."""

    def __init__(self, power: float, shrinkage: float) -> None:
        self.power = power
        self.shrinkage = shrinkage

    def fit(self, features: Array, _: None = None) -> Self:
        self.axes_ = PCA().fit(features)
        variances = self.axes_.explained_variance_
        regulariser = self.shrinkage * variances.sum() / features.shape[1] or 1.0
        self.damping_ = 1 - (1 + variances / regulariser) ** (-self.power / 2)
        return self

    def transform(self, features: Array) -> Array:
        return features - self.axes_.inverse_transform(self.axes_.transform(features) * self.damping_)


class _ClassicScorer(Scorer[ClassicSettings]):
    """A preprocessing pipeline followed by a scikit-learn detector."""

    _preprocessing: Pipeline
    _detector: Any

    @abstractmethod
    def _fit_detector(self, features: Array) -> Any: ...

    def _compute_novelty(self, features: Array) -> Array:
        return -self._detector.score_samples(features)  # scikit-learn's scores are higher for inliers

    def fit(self, sample: Sample) -> Self:
        """Fit to at most `settings.max_rows` distinct rows of `sample`, and return self."""
        features = _subsample_rows(sample.features, self.settings.max_rows, self.seed).astype(np.float64)
        if len(features) < 2 or len(features := drop_duplicate_rows(features)) < 2:
            raise Unsupported("a scorer needs at least two different training examples")
        self._preprocessing = self._build_preprocessing(min(features.shape))
        self._detector = self._fit_detector(self._preprocessing.fit_transform(features))
        return self

    def score(self, features: Array) -> Array:
        """Return the novelty of each row of `features`."""
        scores = np.empty(len(features))
        size = max(1, _BLOCK_VALUES // features.shape[1])
        for start in range(0, len(features), size):
            block = features[start : start + size].astype(np.float64)
            scores[start : start + size] = self._compute_novelty(self._preprocessing.transform(block))
        return scores

    def _build_preprocessing(self, max_components: int) -> Pipeline:
        settings = self.settings
        steps = [Normalizer()] if settings.unit_rows else []
        steps.append(StandardScaler(with_std=settings.standardise))
        if settings.components:
            steps.append(PCA(min(settings.components, max_components), random_state=self.seed))
        if settings.whitening:
            steps.append(_Whitening(settings.whitening, settings.shrinkage))
        return make_pipeline(*steps)


class OneClassSvm(_ClassicScorer):
    """The depth outside a boundary drawn with a Gaussian kernel (Schölkopf et al. 2001)."""

    def _fit_detector(self, features: Array) -> Any:
        return svm.OneClassSVM(nu=self.settings.contamination).fit(features)


class LocalOutlierFactor(_ClassicScorer):
    """The density around a row's neighbours over the density around the row (Breunig et al. 2000)."""

    def _fit_detector(self, features: Array) -> Any:
        count = min(self.settings.lof_neighbours, len(features) - 1)
        return neighbors.LocalOutlierFactor(count, algorithm="brute", novelty=True).fit(features)


class IsolationForest(_ClassicScorer):
    """How few random cuts it takes to isolate a row (Liu, Ting, Zhou 2008)."""

    def _fit_detector(self, features: Array) -> Any:
        return ensemble.IsolationForest(n_estimators=self.settings.trees, random_state=self.seed).fit(
            features
        )


class EllipticEnvelope(_ClassicScorer):
    """The squared Mahalanobis distance from a robust Gaussian fit (Rousseeuw, Van Driessen 1999)."""

    _MAX_ROWS = 1500  # the robust fit is slow
    _MIN_ROWS = 10  # with fewer, none is left out
    _ROWS_PER_AXIS = 3
    _MAX_AXES = 120
    _DITHER = 0.03

    def _fit_detector(self, features: Array) -> Any:
        features = _subsample_rows(features, self._MAX_ROWS, self.seed)
        # The covariance of every large subset must have full rank. So constant and repeated directions are
        # dropped, and noise is added for those that only a few rows vary along.
        rank = np.linalg.matrix_rank(features - features.mean(axis=0), rtol=1e-6)
        count = max(1, min(rank, self._MAX_AXES, len(features) // self._ROWS_PER_AXIS))
        self._axes = PCA(count, whiten=True, svd_solver="full")
        dithered = np.random.default_rng(self.seed).normal(self._axes.fit_transform(features), self._DITHER)
        if len(features) < self._MIN_ROWS:
            return covariance.EmpiricalCovariance().fit(dithered)
        support = 1 - self.settings.contamination
        return covariance.MinCovDet(support_fraction=support, random_state=self.seed).fit(dithered)

    def _compute_novelty(self, features: Array) -> Array:
        return self._detector.mahalanobis(self._axes.transform(features))


class NearestNeighbours(_ClassicScorer):
    """The mean distance to the nearest training rows."""

    def _fit_detector(self, features: Array) -> Any:
        count = min(self.settings.neighbours, len(features))
        return neighbors.NearestNeighbors(n_neighbors=count, algorithm="brute").fit(features)

    def _compute_novelty(self, features: Array) -> Array:
        distances, _ = self._detector.kneighbors(features)
        return distances.mean(axis=1)
