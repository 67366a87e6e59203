"""Four jets, three bosons, pair production and invisible decays: their hunt, answers and review."""

import numpy as np
import pytest
from hunts import run_hunt
from toy import prepare_events
from toy_cascades import INNER_MASSES, MASS, make_cascade_features

from hepad.data.tables import EVENT_COLUMNS
from hepad.jets.embedding import THIRD_JET_COLUMNS
from hepad.jets.kinematics import EXTENDED_MASSES
from hepad.multijet.inner_peak import locate_inner_peak
from hepad.unblinding.answers import compute_blind_measurements

BACKGROUND_COUNT = 16_000
FINAL_STATES = ("four_jets", "three_bosons", "jet_pairs", "invisible")
HEAVY_PAIR, LIGHT_PAIR = INNER_MASSES["four_jets"]
STATE, BOSON = INNER_MASSES["three_bosons"]
TRUE_MASSES = {
    "four_jets": {"mass": MASS, "intermediate_mass": HEAVY_PAIR, "light_intermediate_mass": LIGHT_PAIR},
    "three_bosons": {"mass": MASS, "intermediate_mass": STATE, "middle_jet_mass": BOSON},
    "jet_pairs": {"mass": INNER_MASSES["jet_pairs"][0]},
    "invisible": {"mass": MASS},
}


def hunt_final_state(name, features, **settings):
    return run_hunt(features, "scan", channels={"names": [name]}, **settings)


@pytest.mark.parametrize("name", FINAL_STATES)
def test_a_signal_is_discovered_and_measured(name):
    result = hunt_final_state(name, make_cascade_features(name, BACKGROUND_COUNT, 500))
    summary = result.summary()
    assert (summary["verdict"], summary["channel"]) == ("discovery", name)
    assert summary["mass"] == pytest.approx(TRUE_MASSES[name]["mass"], rel=0.05)
    hunted = result.hunted
    blind = compute_blind_measurements(hunted.hunt, hunted.dataset, hunted.analysis, hunted.settings.search)
    answer = blind.measurement.answer
    assert {key: answer[key].value for key in TRUE_MASSES[name]} == pytest.approx(TRUE_MASSES[name], rel=0.05)
    assert "signal_events" not in answer
    assert "no yield" in blind.notes[0]


@pytest.mark.parametrize("name", FINAL_STATES)
def test_a_skim_on_the_dijet_mass_makes_no_peak(name):
    features = make_cascade_features(name, 2 * BACKGROUND_COUNT, seed=1)
    lowest = features["mjj"].quantile(0.2)
    assert hunt_final_state(name, features, select=f"mjj > {lowest}").summary()["verdict"] == "none"


def test_an_excess_in_several_channels_is_reported_once_at_its_whole_mass():
    features = make_cascade_features("three_bosons", BACKGROUND_COUNT, 1000)
    result = run_hunt(features, "scan", "inclusive", channels={"names": ["dijet", "three_bosons"]})
    (excess,) = result.summary()["excesses"]
    assert (excess["variable"], [entry["channel"] for entry in excess["appearances"]]) == (
        "mjjj",
        ["dijet"],
    )
    assert result.events["event"].is_unique


def test_a_table_without_the_new_columns_has_only_the_main_channels():
    features = make_cascade_features("four_jets", 500)
    old_table = features.drop(columns=[*EVENT_COLUMNS, *EXTENDED_MASSES, *THIRD_JET_COLUMNS])
    names, old_names, masked_names = (
        [region.name for region in analysis.regions]
        for _, analysis in (
            *map(prepare_events, (features, old_table)),
            prepare_events(features, masks=[(3e3, 4e3)]),
        )
    )
    assert names == ["dijet", "trijet", *FINAL_STATES]
    assert old_names == masked_names == ["dijet", "trijet"]


def test_an_inner_peak_has_its_error_and_keeps_equal_masses_equal():
    rng = np.random.default_rng(0)
    weights = np.repeat([1.0, 1.0, -1.0], [80, 40, 40])
    pulls = []
    for _ in range(30):
        masses = np.vstack([500 * rng.lognormal(0, 0.03, (80, 2)), rng.uniform(200, 900, (80, 2))])
        heavy, light = locate_inner_peak(np.sort(masses)[:, None], weights)
        assert heavy.value == pytest.approx(light.value, rel=0.002)
        pulls.append((heavy.value - 500) / heavy.error)
    assert 0.4 < np.sqrt(np.mean(np.square(pulls))) < 1.3
    assert not locate_inner_peak(rng.uniform(200, 900, (160, 1, 2)), weights)


def test_a_peak_at_the_top_mass_is_named_and_not_claimed(monkeypatch):
    monkeypatch.setitem(INNER_MASSES, "jet_pairs", (173.0, 173.0))
    summary = hunt_final_state(
        "jet_pairs", make_cascade_features("jet_pairs", BACKGROUND_COUNT, 1000)
    ).summary()
    assert summary["verdict"] == "none"
    assert [process["compatible_with"] for process in summary["known_processes"]] == ["top quark pairs"]
