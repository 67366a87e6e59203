from itertools import permutations

import numpy as np
import pytest
from scipy import stats

from hepad.stats.permutation import compute_exact_log_tail, compute_expected_pairs, compute_log_tail_bound

SMALL_ERROR = 1e-4
GRID_TOLERANCE = 0.25  # in ln(p): the grid of odds ratios rounds a p-value up


def histogram_levels(levels):
    return np.bincount(levels, minlength=4)[None]


@pytest.mark.parametrize("count", [1, 4, 9, 15])
def test_one_level_gives_the_hypergeometric_tail(count):
    first, second = np.array([[980, 20]]), np.array([[970, 30]])
    log_p = compute_exact_log_tail(count, first, second, np.array([2]), 1.0, SMALL_ERROR)
    assert 0 <= log_p - stats.hypergeom.logsf(count - 1, 1000, 20, 30) < GRID_TOLERANCE * max(count / 8, 1)


@pytest.mark.parametrize("seed", range(8))
def test_the_tail_bounds_that_of_every_permutation(seed):
    rng = np.random.default_rng(seed)
    first, second = rng.choice(4, (2, 7), p=[0.4, 0.2, 0.2, 0.2])
    shuffled = second[list(permutations(range(7)))]
    counts = ((first > 0) & (shuffled > 0) & (first + shuffled >= 4)).sum(axis=1)
    arguments = histogram_levels(first), histogram_levels(second), np.array([4])
    assert compute_expected_pairs(*arguments).sum() == pytest.approx(counts.mean())
    for count in range(1, counts.max() + 1):
        log_p = compute_exact_log_tail(count, *arguments, 1.0, SMALL_ERROR)
        assert log_p >= np.log((counts >= count).mean()) - 0.02


def test_strata_add_their_counts():
    first, second = np.array([[490, 10], [195, 5]]), np.array([[480, 20], [192, 8]])
    probabilities = np.convolve(
        stats.hypergeom.pmf(range(11), 500, 10, 20), stats.hypergeom.pmf(range(6), 200, 5, 8)
    )
    log_p = compute_exact_log_tail(8, first, second, np.array([2, 2]), 1.0, SMALL_ERROR)
    assert log_p == pytest.approx(np.log(probabilities[8:].sum()), abs=GRID_TOLERANCE)


@pytest.mark.parametrize(("factor", "error"), [(1.0, 0.05), (2.0, 0.05), (1.5, 0.4)])
def test_with_many_single_tags_the_tail_is_negative_binomial(factor, error):
    levels = np.array([[10_000_000 - 5000, 5000]])
    (bound,) = compute_log_tail_bound(np.array(20), np.array(2.5 * factor), np.array(error))
    exact = compute_exact_log_tail(20, levels, levels, np.array([2]), factor, error)
    assert exact == pytest.approx(bound, abs=GRID_TOLERANCE)


def test_the_bound_does_not_underflow():
    counts = np.arange(100, 2000, 50)
    log_p = compute_log_tail_bound(counts, np.array(2.0), np.array(0.05))
    assert (np.diff(log_p) < 0).all()
    np.testing.assert_allclose(log_p, stats.nbinom.logpmf(counts, 400, 400 / 402), atol=0.05)
