import numpy as np
import pytest
from scipy.stats import norm

from hepad.core.errors import InputError
from hepad.embeddings.complexity import compute_berca, compute_klca, measure_complexity
from hepad.embeddings.protocols import build_problems, compute_mean_and_margin
from hepad.embeddings.settings import NoveltySettings


def test_simo_and_miso_mirror_each_other():
    for simo, miso in zip(build_problems("simo", "abc"), build_problems("miso", "abc"), strict=True):
        assert simo.inliers == miso.outliers == (simo.name,)
        assert set(simo.outliers) == set(miso.inliers) == set("abc") - {simo.name}


def test_in125_draws_ten_other_classes_for_each_outlier():
    classes = [f"n{index}" for index in range(125)]
    problems = build_problems("in125", classes, seed=1)
    assert [problem.outliers for problem in problems] == [(name,) for name in classes]
    assert {len(set(problem.inliers) - {problem.name}) for problem in problems} == {10}
    assert len({problem.inliers for problem in problems}) == 125
    assert problems == build_problems("in125", classes, seed=1) != build_problems("in125", classes, seed=2)


def test_the_margin_covers_the_true_mean_95_times_in_100():
    results = [compute_mean_and_margin(aucs) for aucs in np.random.default_rng(0).normal(0.7, 0.1, (600, 5))]
    assert np.mean([abs(mean - 0.7) < margin for mean, margin in results]) == pytest.approx(0.95, abs=0.025)


@pytest.mark.parametrize("distance", [0, 1, 2, 4, 20])
def test_berca_is_just_above_the_bayes_error_of_two_gaussians(distance):
    inliers, outliers = np.random.default_rng(0).normal(size=(2, 4000, 2))
    bayes = norm.cdf(-distance / 2)
    assert bayes - 0.015 <= compute_berca(inliers, outliers + np.array([distance, 0])) <= 1.15 * bayes + 0.005


@pytest.mark.parametrize(("shift", "width"), [(0, 1), (1, 1), (0, 2), (1, 1.5)])
def test_klca_matches_the_divergence_of_two_gaussians(shift, width):
    rng = np.random.default_rng(0)
    inliers, outliers = rng.normal(size=(5000, 2)), rng.normal(shift, width, (8000, 2))
    exact = 2 * (np.log(width) + (1 + shift**2) / (2 * width**2) - 0.5)
    assert compute_klca(inliers, outliers) == pytest.approx(exact, abs=0.04, rel=0.1)


def test_complexity_balances_the_classes_and_tolerates_duplicates():
    features = np.random.default_rng(0).normal(size=(2000, 3))
    features[:30] = features[0]
    measured = measure_complexity(features, np.arange(300), np.arange(300, 2000))
    assert measured.berca == pytest.approx(0.5, abs=0.06)
    assert measured.klca == pytest.approx(0, abs=0.1)
    assert measure_complexity(features, np.arange(30), np.arange(300, 2000)) is None


@pytest.mark.parametrize(
    ("values", "cause"),
    [
        ({"rows": ["knn/vgg"]}, "unknown embedding 'vgg'"),
        ({"rows": ["egan/dinov2"]}, "takes no embedding"),
        ({"rows": ["oracle/dinov2"]}, "no image scorer 'oracle'"),
        ({"image_sets": {"custom": {}}}, "custom needs a source"),
    ],
)
def test_bad_settings_name_their_cause(values, cause):
    with pytest.raises(InputError, match=cause):
        NoveltySettings.validate_config(values)
