from dataclasses import replace
from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest
from hunts import SETTINGS, run_hunt
from scipy import stats
from toy import HEAVY, LIGHT, MASS, make_channel, make_toy_features, make_toy_table, make_trijet_table

import hepad
from hepad.analysis.scan_model import Hypothesis
from hepad.core.files import to_dict
from hepad.multijet.covariates import JetCovariates
from hepad.scoring.folds import FoldModels
from hepad.search import weak_supervision
from hepad.search.execution import ChannelJob
from hepad.search.methods import METHODS
from hepad.search.results import MethodResult
from hepad.search.scan import rank_hypotheses
from hepad.search.scanning.ranked_search import RankedHypotheses, search_rankings
from hepad.search.scanning.segments import bin_segments
from hepad.search.smooth_model.closure import check_spurious_signal
from hepad.search.smooth_model.smooth import SmoothModel
from hepad.search.verdict import combine_channels, combine_methods
from hepad.stats.checks import ABSORPTION, Check
from hepad.stats.rankings import Rankings, make_selections
from hepad.stats.significance import PValue
from hepad.studies.nulls import simulate_null_spectra


def bin_toy_events(count):
    channel = make_channel(hepad.features(make_toy_table(count)))
    return channel, *next(bin_segments(channel, SETTINGS.search))


@pytest.fixture(scope="module")
def discovery():
    return run_hunt(make_toy_table(12_000, 120), "scan")


def test_the_scan_finds_a_signal_and_names_its_masses(discovery):
    finding = discovery.finding
    assert finding.verdict == "discovery"
    assert finding.test.hunt.bump.window.contains(MASS)
    assert list(finding.test.masses.values()) == pytest.approx([MASS, HEAVY, LIGHT], rel=0.04)


def test_the_scan_finds_a_trijet_signal_and_its_intermediate_state():
    summary = run_hunt(make_trijet_table(6000, 240), "scan").summary()
    assert (summary["verdict"], summary["channel"]) == ("discovery", "trijet")
    assert summary["masses"] == pytest.approx({"mass": MASS, "intermediate_mass": MASS / 2}, rel=0.04)


@pytest.mark.parametrize("method", ["cwola", "cathode"])
def test_weak_supervision_finds_a_signal(method):
    finding = run_hunt(make_toy_table(20_000, 300), method, range=(3300, 4400)).finding
    assert finding.verdict == "discovery"
    assert finding.test.hunt.bump.window.contains(MASS)


def test_a_folds_background_is_independent_of_the_events_that_trained_its_classifier(monkeypatch):
    """Raise the masses in the other folds, under a classifier that is held fixed."""
    channel, binned, frame = bin_toy_events(12_000)
    central = np.flatnonzero(binned.covariates.compute_acceptance(for_classifier=True))
    scorer = SimpleNamespace(score=lambda rows: rows[:, 0], state=dict)
    fixed = FoldModels([scorer] * SETTINGS.folds, SETTINGS.seed)
    monkeypatch.setattr(weak_supervision, "train_folds", lambda *_: fixed)
    monkeypatch.setattr(weak_supervision, "_MIN_REGION_EVENTS", 0)
    others, bins = central[fixed.get_fold_indices(len(central)) != 0], binned.bins.copy()
    bins[others] = np.minimum(bins[others] + 1, bins.max())
    folds = []
    for events in (binned, replace(binned, bins=bins)):
        monkeypatch.setattr(weak_supervision, "bin_segments", lambda *_, events=events: [(events, frame)])
        folds.append(weak_supervision.search_regions(ChannelJob(METHODS["cwola"], channel, SETTINGS)).tests)
    assert folds[0][0].hunt.bump == folds[1][0].hunt.bump
    assert folds[0][1].hunt.bump != folds[1][1].hunt.bump


def test_a_ranking_with_no_excess_anywhere_is_tested_and_has_a_p_of_one():
    channel, binned, _ = bin_toy_events(6000)
    candidates = RankedHypotheses(
        [Hypothesis("lightest", "test")],
        Rankings.join([np.argsort(binned.bins)[:8]]),
        lambda *_: None,
        is_tested=binned.windows[None, :, 0] > binned.windows.min(),
    )
    test, _ = search_rankings(ChannelJob(METHODS["scan"], channel, SETTINGS), binned, candidates)
    assert test.hunt.global_p.p == 1
    assert test.hunt.bump.observed == 0 < test.hunt.bump.expected
    assert test.masses == {}


@pytest.mark.parametrize("method", ["inclusive", "gan_ae", "pae", "scan", "knn"])
def test_pure_background_gives_none(method):
    assert run_hunt(make_toy_table(8000, seed=1), method).finding.verdict == "none"


def test_a_cut_that_sculpts_misleads_the_constant_cut_procedure_but_not_the_calibrated_one():
    table = make_toy_table(100_000, seed=2)
    table["heavier"] = table[["jet1_mass", "jet2_mass"]].max(axis=1)
    result = run_hunt(table, "inclusive", scores="heavier").results[-1]
    assert max(test.classic.bump.local.z for test in result.channels[0].tests) > 5
    assert combine_channels(result).verdict == "none"


def test_a_wrong_reference_is_corrected_and_named():
    events, other = make_toy_features(30_000), make_toy_features(60_000, seed=1)
    mismatched = other.sample(20_000, weights=1 / other["mjj"] ** 2, replace=True, random_state=0)
    assert run_hunt(events, "inclusive", reference=other).finding.verdict == "none"
    summary = run_hunt(events, "inclusive", reference=mismatched).summary()
    assert summary["verdict"] == "none"
    assert any(
        entry["reason"].startswith(("a smooth correction", "a kink")) for entry in summary["exclusions"]
    )


def test_a_model_that_is_given_the_mass_fails_the_absorption_check(monkeypatch):
    binned, compute_inputs = bin_toy_events(12_000)[1], JetCovariates.compute_model_inputs
    leak = 3 * np.eye(len(binned.edges), dtype=np.float32)[binned.bins]
    monkeypatch.setattr(JetCovariates, "compute_model_inputs", lambda self: np.c_[compute_inputs(self), leak])
    monkeypatch.setattr(
        "hepad.search.scanning.ranked_search.check_spurious_signal", lambda *_: Check("skipped", 0, 1)
    )
    failures = run_hunt(make_toy_table(12_000), "scan").finding.test.failures
    assert ABSORPTION in [check.name for check in failures]


def test_rankings_do_not_depend_on_the_block_size(monkeypatch):
    channel, binned, frame = bin_toy_events(5000)
    whole = rank_hypotheses(channel, binned, frame)
    monkeypatch.setattr("hepad.search.scanning.ranking._BLOCK_EVENTS", 1500)
    joined = rank_hypotheses(channel, binned, frame)
    np.testing.assert_array_equal(joined.rankings.events, whole.rankings.events)
    np.testing.assert_array_equal(joined.evidence, whole.evidence)


def test_a_model_that_ignores_sculpting_fails_the_spurious_signal_check():
    channel, binned, _ = bin_toy_events(60_000)
    fitted = SmoothModel(binned, channel.region.scan_model.capacity, 0).compute_probabilities()
    flat = np.tile(fitted.mean(axis=0), (len(fitted), 1))
    assert check_spurious_signal(channel, binned, fitted, binned.grid.is_unmasked).passed
    assert not check_spurious_signal(channel, binned, flat, binned.grid.is_unmasked).passed


def test_the_verdict_counts_every_method_as_a_trial_and_two_channels_combine(discovery):
    (scan,), (null_result,) = discovery.results, run_hunt(make_toy_table(3000), "inclusive").results
    expected_log_p = discovery.finding.global_p.log_p + np.log(4 / 3)
    assert combine_methods([scan, null_result]).global_p.log_p == pytest.approx(expected_log_p)
    (dijet,) = scan.channels
    weak = replace(dijet, tests=(replace(dijet.best, hunt=replace(dijet.best.hunt, global_p=PValue(-9.0))),))
    both = combine_channels(MethodResult("scan", (weak, replace(weak, channel="trijet")), {}, (2, 1)))
    assert both.combined
    assert both.global_p.p == pytest.approx(7 * 19 * np.exp(-18), rel=1e-3)


def test_duplicate_events_make_no_bump():
    events = make_toy_features(3000)
    doubled = pd.concat([events, events[events["mjj"].between(3500, 3700)]])
    assert to_dict(run_hunt(doubled, "inclusive").results[0]) == to_dict(
        run_hunt(events, "inclusive").results[0]
    )


def test_a_method_without_enough_events_or_without_images_is_left_out():
    summary = run_hunt(make_toy_table(900), "inclusive", "scan", "image_pae").summary()
    assert list(summary["methods"]) == ["inclusive"]
    assert "too few events" in summary["left_out"]["scan"]["dijet"]
    assert "raw events" in summary["left_out"]["image_pae"]["dijet"]


def test_labels_change_nothing():
    table = make_toy_table(2000, 100)
    assert run_hunt(table, "pae").summary() == run_hunt(table.drop(columns="label"), "pae").summary()


def test_the_real_background_gives_none_and_300_signal_events_are_found(shared):
    table = pd.read_parquet(shared / "lhco_rnd_features.parquet")
    background, signal = table[table["label"] == 0], table[table["label"] == 1]
    assert run_hunt(background, "scan").finding.verdict == "none"
    events = pd.concat([background, signal[:300]]).reset_index(drop=True)
    result = run_hunt(events.assign(event=np.random.default_rng(0).permutation(len(events))), "scan")
    assert result.finding.verdict == "discovery"
    assert result.finding.test.hunt.bump.window.contains(3500)
    labels = pd.Series(events["label"].to_numpy(), np.random.default_rng(0).permutation(len(events)))
    selected = result.events[result.events["selected"]]
    assert len(selected) == result.summary()["observed"]
    assert labels[selected["event_number"]].mean() > 0.5


def test_a_cluster_in_jet_mass_gets_a_high_trials_weight_but_is_no_resonance():
    """Like top quarks: heavy jets with prongs, at every dijet mass."""
    events = make_toy_features(12_000)
    masses = np.random.default_rng(0).normal([HEAVY, LIGHT], 8, (150, 2))
    events.loc[events.index[:150], ["jet1_mass", "jet2_mass"]] = masses
    channel = make_channel(events)
    binned, frame = next(bin_segments(channel, SETTINGS.search))
    candidates = rank_hypotheses(channel, binned, frame)
    uniform = np.full((len(binned.bins), len(binned.edges) - 1), 0.01, np.float32)
    selections = make_selections(candidates.rankings, uniform, binned.windows, candidates.evidence)
    hypothesis = candidates.hypotheses[selections.ranking[selections.log_weight.argmax()]]
    assert hypothesis.position == pytest.approx((HEAVY, LIGHT), rel=0.08)
    assert run_hunt(events, "scan").finding.verdict == "none"


def test_null_scans_against_the_smooth_model_have_uniform_p_values():
    nulls = simulate_null_spectra("smooth_model", 25, make_channel(make_toy_features(30_000)), SETTINGS, 0)
    assert stats.kstest(nulls.global_p, "uniform").pvalue > 0.01
