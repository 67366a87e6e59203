"""The background from the two jets' independence, on toy events with no embedding."""

import numpy as np
import pandas as pd
import pytest
from blind_records import freeze_hunt
from commands import read_pages
from hunts import SETTINGS, run_hunt
from toy import HEAVY, LIGHT, MASS, make_channel, make_toy_signal, make_toy_table

import hepad
from hepad.analysis.pair_model import TagPairs
from hepad.core.errors import InputError
from hepad.jets.kinematics import add_derived_columns
from hepad.multijet.known_pairs import name_known_pair
from hepad.report.document import write_pdf
from hepad.report.unblinding import build_unblinding_report
from hepad.search.execution import ChannelJob
from hepad.search.independence.counting import count_expected, count_observed, histogram_levels
from hepad.search.independence.excesses import add_double_tags
from hepad.search.independence.levels import LEVEL_BITS, sum_levels
from hepad.search.methods import METHODS
from hepad.search.scan import search_hypotheses
from hepad.stats.significance import compute_count_significance

ACTIVITY = ["outside_nconst", "outside_pt"]


def add_activity(table, seed=0):
    counts = np.random.default_rng(seed).poisson(50, len(table)) * 1.0
    return table.reset_index(drop=True).assign(outside_nconst=counts, outside_pt=2 * counts)


def make_background(count, seed=0):
    return make_toy_table(count, seed=seed).drop(columns="label")


def make_pairs(count, mass, seed):
    """Events with the background's momenta, and two two-pronged jets of `mass`."""
    rng, table = np.random.default_rng(seed), make_background(count, 100 + seed)
    for jet in ("jet1", "jet2"):
        table[f"{jet}_mass"] = mass * rng.normal(1, 0.05, count)
        table[f"{jet}_tau1"] = table[f"{jet}_mass"] / table[f"{jet}_pt"] * rng.beta(12, 2, count)
        table[f"{jet}_tau2"] = table[f"{jet}_tau1"] * rng.beta(2, 9, count)
        table[f"{jet}_tau3"] = table[f"{jet}_tau2"] * rng.beta(7, 3, count)
    return table


def search_double_tags(table):
    features = add_derived_columns(table.assign(event=np.arange(len(table))))
    (trial,) = add_double_tags(ChannelJob(METHODS["scan"], make_channel(features), SETTINGS), ())
    return trial


@pytest.fixture(scope="module")
def background():
    return make_background(12_000)


def test_the_counts_match_a_direct_count_and_its_mean_over_all_pairings():
    rng = np.random.default_rng(0)
    levels = rng.integers(0, 7, (3, 2, 60), np.uint8) * (rng.random((3, 2, 60)) < 0.6)
    levels[2] *= levels[0] == 0  # so that no jet has both tags of the second pair
    pairs = TagPairs(np.array([1, 0]), np.array([1, 2]), np.zeros(2), np.ones(2))
    packed, cells = levels[:, 0] << LEVEL_BITS | levels[:, 1], np.zeros(60, int)
    observed = count_observed(packed, pairs, cells, 1)[:, 0, 0]
    expected = count_expected(histogram_levels(packed, cells, 3), pairs, 1)[:, 0, 0]
    all_pairings = np.stack([np.repeat(levels[:, 0], 60, axis=1), np.tile(levels[:, 1], 60)], axis=1)
    for index, (first, second) in enumerate(zip(pairs.first, pairs.second, strict=True)):
        direct = np.bincount(sum_levels(levels[first], levels[second]), minlength=13)
        mean = np.bincount(sum_levels(all_pairings[first], all_pairings[second]), minlength=13) / 60
        np.testing.assert_array_equal(observed[index, 2:], direct[2:])
        np.testing.assert_allclose(expected[index, 2:], mean[2:], rtol=1e-5)


def test_background_has_high_local_significances_and_no_global_one():
    trials = [search_double_tags(add_activity(make_background(4000, seed))) for seed in range(6)]
    assert min(trial.hunt.global_p.p for trial in trials) > 0.05
    assert 3 < np.median([trial.hunt.bump.local.z for trial in trials]) < 5


@pytest.mark.parametrize("is_recorded", [True, False], ids=["with activity", "without"])
def test_a_detector_state_that_both_jets_share_is_no_claim(background, is_recorded):
    table = add_activity(background)
    is_degraded = np.random.default_rng(1).random(len(table)) < 0.05
    columns = [f"jet{jet}_{name}" for jet in (1, 2) for name in ("tau2", "tau3", "nconst")]
    table.loc[is_degraded, [*columns, *ACTIVITY]] *= 0.3
    trial = search_double_tags(table if is_recorded else table.drop(columns=ACTIVITY))
    assert trial.hunt.global_p.verdict == "none"
    assert (trial.double_tag.activity_class_count > 1) == is_recorded


def test_a_resonance_is_a_peak_whose_counts_give_its_significance(background):
    result = run_hunt(pd.concat([background, make_toy_signal(40, MASS)]), "scan")
    summary = result.summary()
    assert (summary["verdict"], summary["background"]) == ("discovery", "independent jets")
    assert summary["mass"] == pytest.approx(MASS, rel=0.03)
    assert len(summary["excesses"]) == 1
    assert list(summary["masses"].values()) == pytest.approx([MASS, HEAVY, LIGHT], rel=0.05)
    assert result.events["selected"].sum() == summary["observed"]
    for test in result.results[0].channels[0].tests:
        bump = test.hunt.bump
        inside = bump.window.contains(test.hunt.spectrum.edges[:-1])
        z = compute_count_significance(bump.observed, *test.hunt.background.integrate_bins(inside))
        assert z == pytest.approx(bump.local.z, abs=0.5)


def test_pair_production_is_a_claim_with_no_mass_that_can_be_confirmed(background, tmp_path):
    table = add_activity(pd.concat([background, make_pairs(150, 420, 0)]))
    result = run_hunt(table, "scan", channels={"names": ["dijet"]})
    hepad.write_report(result, tmp_path / "bumphunt.pdf")
    summary = result.summary()
    assert (summary["verdict"], summary["mass"], summary["has_peak"]) == ("discovery", None, False)
    assert list(summary["masses"].values()) == pytest.approx([420, 420], rel=0.05)
    page = read_pages(tmp_path / "bumphunt.pdf")[0]
    assert page.startswith("Discovery: an excess with no peak in mjj")
    assert "Heavy jet mass" in page
    assert result.apply_selection(table)["selected"].sum() == summary["observed"]
    hunted = result.hunted
    blind = freeze_hunt(hunted.hunt, hunted.dataset, hunted.analysis, hunted.settings)
    assert blind.answer["mass"]["value"] is None
    assert blind.answer["heavy_jet_mass"]["value"] == pytest.approx(420, rel=0.05)
    write_pdf(build_unblinding_report(blind, (), None, ()), tmp_path / "unblinding.pdf", "toy")
    assert "There is no resonance mass" in read_pages(tmp_path / "unblinding.pdf")[0]
    other = make_background(8000, seed=5)
    assert hepad.confirm(result, add_activity(other)).verdict == "none"
    assert (
        hepad.confirm(result, add_activity(pd.concat([other, make_pairs(60, 420, 1)]))).verdict == "discovery"
    )
    with pytest.raises(InputError, match="only with the activity outside the jets"):
        hepad.confirm(result, other)


@pytest.mark.parametrize(
    ("heavy", "light", "process"),
    [
        (185, 180, "top quark pairs"),
        (180, 85, "top quark pairs"),
        (95, 85, "W or Z boson pairs"),
        (500, 90, ""),
        (130, 130, ""),
        (180, 40, ""),
    ],
)
def test_the_jet_masses_of_known_pairs(heavy, light, process):
    assert name_known_pair(heavy, light) == process


def test_top_pairs_are_named_and_the_search_goes_on(background):
    process, table = "top quark pairs", pd.concat([background, make_pairs(200, 178, 0)])
    trial = search_double_tags(add_activity(table))
    assert ([test.known_process for test in trial.known], trial.hunt.global_p.verdict) == ([process], "none")
    trial = search_double_tags(add_activity(pd.concat([table, make_pairs(120, 420, 1)])))
    assert [test.known_process for test in trial.known] == [process]
    assert trial.hunt.global_p.verdict == "discovery"
    assert trial.masses["heavy_jet_mass"] == pytest.approx(420, rel=0.06)


def test_no_label_counts_prongs_in_a_table_without_taus():
    table = make_toy_table(6000, 60).drop(columns="label")
    features = add_derived_columns(table.loc[:, ~table.columns.str.contains("tau")])
    channel = make_channel(features.assign(event=np.arange(len(features))))
    tests = search_hypotheses(ChannelJob(METHODS["scan"], channel, SETTINGS)).tests
    labels = [test.selection for test in tests] + [entry.description for entry in tests[0].survey.runners_up]
    assert len(tests) == 2
    assert not any("prong" in label for label in labels)
