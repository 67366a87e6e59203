import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

from hepad.stats import selection_scan
from hepad.stats.rankings import Rankings, make_selections

BIN_COUNT = 8
WINDOWS = np.array([(low, low + width) for width in (1, 3, 5) for low in range(BIN_COUNT + 1 - width)])


def make_scan(seed, event_count=100):
    rng = np.random.default_rng(seed)
    probabilities = rng.dirichlet(np.geomspace(9, 0.1, BIN_COUNT), event_count).astype(np.float32)
    rankings = Rankings.join([rng.permutation(event_count) for _ in range(6)])
    return make_selections(rankings, probabilities, WINDOWS, 3 * rng.normal(size=6 * 4)), probabilities, rng


def tabulate_with_scipy(selections, bins):
    members = [bins[selections.get_members(index)] for index in range(len(selections.start))]
    counts = np.array([[np.sum((b >= low) & (b < high)) for low, high in WINDOWS] for b in members])
    sizes, fractions = (selections.stop - selections.start)[:, None], selections.fraction.astype(float)
    has_excess = (fractions > 0) & (counts > sizes * fractions)
    return np.where(has_excess, stats.binom.logsf(counts - 1, sizes, fractions), 0)


@given(
    seed=st.integers(0, 1000), signal_bin=st.integers(0, 7), signal_fraction=st.sampled_from([0, 0.3, 0.97])
)
def test_skipping_tests_by_their_bounds_loses_no_minimum(seed, signal_bin, signal_fraction):
    selections, probabilities, rng = make_scan(seed)
    bins = (rng.random((len(probabilities), 1)) > probabilities.cumsum(axis=1)[:, :-1]).sum(axis=1)
    bins[rng.random(len(bins)) < signal_fraction] = signal_bin
    expected = tabulate_with_scipy(selections, bins)

    table = selection_scan.tabulate_local_log_p(selections, bins, BIN_COUNT)
    for axis in (0, 1):
        np.testing.assert_allclose(table.min(axis), expected.min(axis), rtol=1e-5)
    best = selection_scan.scan_selections(selections, bins, BIN_COUNT)
    assert best.weighted_log_p == pytest.approx(
        (expected.min(axis=1) - selections.log_weight).min(), rel=1e-5
    )


def test_toys_that_share_a_pass_match_separate_scans_of_independent_draws():
    selections, probabilities, rng = make_scan(0)
    shared = np.concatenate(
        [selection_scan.compute_global_p(selections, probabilities, -1e3, 32, seed)[1] for seed in range(100)]
    )
    draws = (rng.random((3200, len(probabilities), 1)) > probabilities.cumsum(axis=1)[:, :-1]).sum(axis=2)
    separate = [-selection_scan.scan_selections(selections, bins, BIN_COUNT).weighted_log_p for bins in draws]
    assert stats.ks_2samp(shared, separate).pvalue > 0.01


def test_a_union_bound_stops_only_above_its_limit():
    selections = make_scan(0)[0]
    bound = selection_scan.compute_union_bound(selections, -10.0)
    assert -10 < bound < -3
    assert selection_scan.compute_union_bound(selections, -10.0, 1.01 * np.exp(bound)) == bound
    assert selection_scan.compute_union_bound(selections, -10.0, 0.5 * np.exp(bound)) == 0
