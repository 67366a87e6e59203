import numpy as np
import pytest
from commands import read_pages
from hypothesis import given
from hypothesis import strategies as st
from scipy import special, stats

import hepad
from hepad.core.errors import InputError
from hepad.core.files import load_record, save_record, to_dict
from hepad.report.document import Plot, write_pdf
from hepad.report.figures import create_figure
from hepad.report.spectra import plot_injection, plot_map
from hepad.search.settings import HuntSettings
from hepad.stats import rankings, selection_scan
from hepad.stats.bumphunter import BumpHunt, find_bump, hunt_bump, inject_signal
from hepad.stats.sampling.importance import TiltedMixture
from hepad.stats.sampling.null import NullDistribution
from hepad.stats.search import search_spectrum
from hepad.stats.settings import BumpSettings
from hepad.stats.significance import PValue, apply_sidak_correction, estimate_tail_probability
from hepad.stats.spectrum import (
    known_background,
    make_flat_cut_spectrum,
    make_smooth_spectrum,
    reference_sample,
)
from hepad.studies.nulls import simulate_null_spectra
from hepad.studies.summaries import summarise_null_spectra

EDGES = np.geomspace(2800, 6000, 31)
CENTRES = np.sqrt(EDGES[1:] * EDGES[:-1])
EXPECTED = 20_000 * (CENTRES / 2800) ** -5 * ((13_000 - CENTRES) / 10_200) ** 7
SCAN = BumpSettings(width_max=6)
MODELS = {
    "known": lambda counts: known_background(EDGES, counts, EXPECTED),
    "reference": lambda counts: reference_sample(EDGES, counts, np.rint(2 * EXPECTED)),
    "flat cut": lambda counts: make_flat_cut_spectrum(EDGES, counts, np.rint(20 * EXPECTED)),
    "function": lambda counts: make_smooth_spectrum(EDGES, counts, 13_000),
}


def draw_with_bump(sigmas, seed=0):
    shape = np.exp(-0.5 * (np.log(CENTRES / 4000) / 0.03) ** 2)
    return np.random.default_rng(seed).poisson(EXPECTED + sigmas * shape * np.sqrt(EXPECTED) / 1.4)


@given(st.integers(0, 999), st.floats(0.1, 1e4), st.sampled_from(["excess", "deficit"]))
def test_the_best_window_is_that_of_a_plain_search(seed, mean, mode):
    counts, p_values = np.random.default_rng(seed).poisson(mean, 12), [1.0]
    for width in range(2, 7):
        sums = np.convolve(counts, np.ones(width), "valid")
        p = (
            stats.poisson.sf(sums - 1, width * mean)
            if mode == "excess"
            else stats.poisson.cdf(sums, width * mean)
        )
        p_values += list(p[(sums > width * mean) if mode == "excess" else (sums < width * mean)])
    hunt = hunt_bump(
        known_background(np.arange(13), counts, np.full(12, mean)), BumpSettings(mode=mode, toys=50)
    )
    assert hunt.bump.local.p == pytest.approx(min(p_values))


@pytest.mark.parametrize("model", MODELS)
def test_tilted_toys_agree_with_plain_ones(model):
    spectrum = MODELS[model](draw_with_bump({"known": 3, "reference": 4}.get(model, 6.5)))
    tilted, direct = (
        hunt_bump(spectrum, BumpSettings(width_max=6, toys=toys)).global_p for toys in (None, 40_000)
    )
    assert 5e-4 < direct.p < 0.08
    assert tilted.relative_error <= 0.02
    assert abs(tilted.log_p - direct.log_p) < 3.5 * np.hypot(tilted.relative_error, direct.relative_error)


@pytest.mark.parametrize(("scale", "mode"), [(2e-3, "excess"), (0.02, "excess"), (0.02, "deficit")])
def test_tilted_toys_agree_with_plain_ones_in_a_sparse_tail(scale, mode):
    spectrum = make_smooth_spectrum(EDGES, np.random.default_rng(0).poisson(scale * EXPECTED))
    null = NullDistribution(spectrum, BumpSettings(width_max=6, mode=mode, precision=0.04), seed=0, threads=1)
    statistics = null.draw_statistics(30_000)
    threshold = np.quantile(statistics, 0.99)
    tilted, plain = (
        null.compute_global_p(threshold, statistics),
        estimate_tail_probability(statistics, threshold),
    )
    assert tilted.relative_error <= 0.04 < plain.relative_error
    assert abs(tilted.log_p - plain.log_p) < 3.5 * np.hypot(tilted.relative_error, plain.relative_error)


def test_windows_that_cannot_reach_a_statistic_do_not_change_its_p_value():
    """A tight cut's far tail has too few events for 6 sigma, and the fits of its tilts do not converge."""
    edges = np.geomspace(2500, 8000, 48)
    uncut = np.rint(6e4 * (edges[1:] / 2500) ** -5 * ((13_000 - edges[1:]) / 10_500) ** 11)
    spectrum = make_flat_cut_spectrum(
        edges, np.random.default_rng(0).binomial(uncut.astype(int), 1e-3), uncut
    )
    null, log_p = NullDistribution(spectrum, SCAN, seed=0, threads=1), special.log_ndtr(-6)
    lower_windows = np.flatnonzero(null.windows.bounds[:, 1, 1] <= 25)
    restricted = null.windows._replace(
        bounds=null.windows.bounds[lower_windows], corners=null.windows.corners[:, lower_windows].copy()
    )
    estimates = []
    for windows in (null.windows, restricted):
        mixture = TiltedMixture(spectrum, null.mean, windows, log_p)
        toys = mixture.draw_toys(15_000, np.random.default_rng(1))
        estimates.append(
            special.logsumexp(mixture.compute_log_weights(toys[null.scan_counts(toys)[0] > -log_p]))
        )
    assert estimates[0] == pytest.approx(estimates[1], abs=0.25)


def test_a_single_window_at_any_depth_has_its_local_p():
    for count in (150, 400, 5000):
        hunt = hunt_bump(known_background([0, 1], [count], [100]), BumpSettings(width_min=1))
        exact = special.logsumexp(stats.poisson.logpmf(np.arange(count, count + 500), 100))
        assert hunt.bump.local.log_p == pytest.approx(exact)
        assert hunt.global_p.log_p == pytest.approx(exact, abs=0.08)


@pytest.mark.parametrize(
    "model",
    ["dijet_function", "smooth_function", "flat_cut", "sidebands", "reference_sample", "weighted_reference"],
)
def test_null_spectra_have_uniform_or_slightly_conservative_p_values(model):
    nulls = simulate_null_spectra(model, 150, None, HuntSettings(), 0)
    assert stats.kstest(nulls.global_p, "uniform", alternative="greater").pvalue > 0.005
    assert np.mean(nulls.global_p) < 0.62
    assert summarise_null_spectra(nulls)["local_rate_over_level"][1] < 1.5


@pytest.mark.parametrize("evidence_scale", [0, 4], ids=["equal weights", "a few selections hold most trials"])
def test_a_scan_of_rankings_is_calibrated_and_its_bound_is_one(evidence_scale):
    rng, windows = np.random.default_rng(0), np.array([(low, low + 2) for low in range(7)])
    probabilities = rng.dirichlet(np.linspace(9, 1, 8), 400).astype(np.float32)
    ranked, evidence = [rng.permutation(400) for _ in range(4)], evidence_scale * rng.normal(size=4 * 6)
    selections = rankings.make_selections(rankings.Rankings.join(ranked), probabilities, windows, evidence)
    bins = (rng.random((400, 400, 1)) > probabilities.cumsum(axis=1)[:, :-1]).sum(axis=2)
    best = np.array(
        [selection_scan.scan_selections(selections, toy_bins, 8).weighted_log_p for toy_bins in bins]
    )
    p_values = [
        selection_scan.compute_global_p(selections, probabilities, log_p, 200, seed)[0].p
        for seed, log_p in enumerate(best)
    ]
    assert np.mean(np.less_equal(p_values, 0.2)) == pytest.approx(0.2, abs=0.06)
    assert np.log(0.3) > selection_scan.compute_union_bound(selections, np.quantile(best, 0.1)) > np.log(0.08)


def test_threads_change_nothing_and_the_global_generator_is_unchanged(tmp_path):
    state = np.random.get_state()[1].copy()  # noqa: NPY002
    one, three = (
        hunt_bump(MODELS["function"](draw_with_bump(6)), SCAN, threads=threads) for threads in (1, 3)
    )
    assert one.global_p == three.global_p
    np.testing.assert_array_equal(np.random.get_state()[1], state)  # noqa: NPY002
    save_record(one, tmp_path / "hunt.json")
    assert to_dict(load_record(BumpHunt, tmp_path / "hunt.json")) == to_dict(one)


def test_the_sidak_correction_applies_the_weights():
    index, corrected = apply_sidak_correction([PValue(np.log(0.2)), PValue(np.log(0.01))], [1, 1])
    assert (index, corrected.p) == (1, pytest.approx(1 - 0.99**2))
    assert apply_sidak_correction([PValue(-900.0), PValue(0.0)], [1, 3])[1].log_p == pytest.approx(
        -900 + np.log(4)
    )


def test_a_weighted_reference_counts_by_its_effective_size():
    counts, reference = draw_with_bump(5), np.rint(EXPECTED / 4)
    weighted = find_bump(reference_sample(EDGES, counts, 3 * reference, 9 * reference), SCAN)
    assert weighted.local.log_p == pytest.approx(
        find_bump(reference_sample(EDGES, counts, reference), SCAN).local.log_p
    )
    assert weighted.local.z < find_bump(known_background(EDGES, counts, EXPECTED), SCAN).local.z


@pytest.mark.parametrize("model", MODELS)
@pytest.mark.parametrize("sigmas", [0, 8, 60])
def test_a_true_signal_does_not_fail_the_checks(model, sigmas):
    search = search_spectrum(
        MODELS[model](draw_with_bump(sigmas)), SCAN.model_copy(update={"precision": 0.2})
    )
    assert all(check.passed for check in search.checks)
    assert not search.exclusions
    assert sigmas < 60 or search.tests[0].verdict == "discovery"


def test_a_wrong_shape_of_a_known_background_is_corrected_and_named():
    result = hepad.bumphunt(EDGES, draw_with_bump(0), EXPECTED * (CENTRES / 3200) ** -0.3).summary()
    assert result["verdict"] == "none"
    assert "a smooth correction" in result["exclusions"][0]["reason"]


@pytest.mark.parametrize("scale", [0.5, 0.9, 0.97, 0.985])
def test_a_wrong_normalisation_is_no_discovery_in_a_wide_window(scale):
    result = hepad.bumphunt(EDGES, draw_with_bump(0), scale * EXPECTED).summary()
    assert result["verdict"] == "none"
    assert "a normalisation" in result["exclusions"][0]["reason"]


def test_injection_and_its_figures(tmp_path):
    shape = 1.0 * (abs(np.arange(30) - 15) < 2)
    injection = inject_signal(
        MODELS["known"](draw_with_bump(0)), shape, [0, 8 * np.sqrt(shape @ EXPECTED)], SCAN
    )
    assert injection.z[0, 1] < 0.3
    assert injection.z[1, 1] == pytest.approx(7.2, abs=0.5)
    grid = [np.arange(5.0)] * 2
    figure, (left, right) = create_figure(2)
    plot_injection(left, injection)
    plot_map(right, hunt_bump(known_background(grid, 9 + 9 * np.eye(4), np.full((4, 4), 9))))
    write_pdf([Plot(figure)], tmp_path / "figures.pdf")
    assert "Injected events" in read_pages(tmp_path / "figures.pdf")[0]


@pytest.mark.parametrize("counts", [[1, -1], [1, 0.5], [1, np.nan], [1, 2, 3]])
def test_bad_counts_are_rejected(counts):
    with pytest.raises(InputError):
        known_background([0, 1, 2], counts, [1, 1])
