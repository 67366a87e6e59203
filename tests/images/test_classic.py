import numpy as np
import pytest
from scipy.spatial.distance import cdist

from hepad.core.errors import InputError
from hepad.scoring.classic_settings import ClassicSettings
from hepad.scoring.metrics import compute_roc
from hepad.scoring.registry import make_scorer
from hepad.scoring.scorer import Sample

each_scorer = pytest.mark.parametrize("name", ["svm", "lof", "forest", "envelope", "knn"])

RNG = np.random.default_rng(0)
TRAIN = RNG.normal(size=(150, 4))
TEST = RNG.normal(size=(200, 4)) + np.repeat([0, 3], 100)[:, None]
IS_OUTLIER = np.repeat([False, True], 100)


def compute_scores(name, train, test=TEST, seed=0, **settings):
    return make_scorer(name, ClassicSettings(**settings), seed).fit(Sample(train)).score(test)


@each_scorer
def test_outliers_score_higher_despite_constant_repeated_and_rare_columns(name):
    def add_degenerate_columns(rows):
        return np.column_stack([1000 * rows, np.ones(len(rows)), rows[:, 0], np.arange(len(rows)) == 7])

    assert (
        compute_roc(
            compute_scores(name, add_degenerate_columns(TRAIN), add_degenerate_columns(TEST)), IS_OUTLIER
        ).auc
        > 0.95
    )


@each_scorer
def test_copies_of_a_training_row_change_nothing(name):
    copies = TRAIN[0] + RNG.normal(scale=1e-9, size=(60, 4))
    np.testing.assert_allclose(compute_scores(name, np.vstack([TRAIN, copies])), compute_scores(name, TRAIN))


@each_scorer
def test_the_seed_fixes_the_subsample(name):
    first, repeated, other = (compute_scores(name, TRAIN, seed=seed, max_rows=40) for seed in (1, 1, 2))
    np.testing.assert_array_equal(first, repeated)
    assert not np.allclose(first, other)


@each_scorer
def test_two_rows_are_enough_and_one_is_not(name):
    assert np.isfinite(compute_scores(name, TRAIN[:2], components=120, whitening=0.5)).all()
    with pytest.raises(InputError, match="two different"):
        compute_scores(name, TRAIN[[0, 0, 0]])


@pytest.mark.parametrize("rows", [3, 150])
def test_full_whitening_gives_shrunk_mahalanobis_distances(rows):
    train = TRAIN[:rows] @ np.triu(np.ones((4, 4)))
    covariance = np.cov(train.T)
    metric = np.linalg.inv(np.eye(4) + covariance / (0.2 * np.trace(covariance) / 4))
    actual = compute_scores("knn", train, standardise=False, whitening=1, shrinkage=0.2, neighbours=1)
    np.testing.assert_allclose(actual, cdist(TEST, train, "mahalanobis", VI=metric).min(axis=1))
