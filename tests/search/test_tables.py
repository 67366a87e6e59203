"""Hunts in tables other than those of `hepad features`."""

import numpy as np
import pandas as pd
import pytest
from hunts import run_hunt
from toy import MASS, make_toy_features, make_toy_table, make_trijet_table

from hepad.core.errors import InputError

ALL_METHODS = ("inclusive", "scan", "gan_ae", "pae", "cwola", "cathode")


def make_generic_table(background, signal=0, seed=0, scale=1.0):
    """A falling spectrum in `m`, with a peak at 3.1 `scale` that is narrow in `x` and high in `y`."""
    rng = np.random.default_rng(seed)
    mass = scale * np.r_[2 + rng.exponential(0.8, background), rng.normal(3.1, 0.06, signal)]
    x = np.r_[rng.lognormal(0, 1, background) * mass[:background] ** 0.2, rng.normal(4, 0.2, signal)]
    y = np.r_[rng.normal(0, 1, background), rng.normal(2, 0.7, signal)]
    table = pd.DataFrame({"m": mass, "x": x, "y": y, "label": np.arange(len(mass)) >= background})
    return table.sample(frac=1, random_state=seed, ignore_index=True)


def test_a_table_without_momenta_runs_every_method():
    features = make_toy_features(9000, 200)
    names = {"mjj": "mjj", "jet1_mass": "mj1", "jet2_mass": "mj2"}
    names |= {"jet1_nconst": "nconstj1", "jet2_nconst": "nconstj2"}
    summary = run_hunt(features[list(names)].rename(columns=names), *ALL_METHODS).summary()
    assert tuple(summary["methods"]) == ALL_METHODS
    assert summary["methods"]["scan"]["verdict"] == "discovery"
    assert summary["mass"] == pytest.approx(MASS, rel=0.03)
    assert set(summary["features"]["scan"]) == set(names) - {"mjj"}


def test_every_method_takes_the_same_features_of_a_generic_table():
    summary = run_hunt(make_generic_table(8000, 150), *ALL_METHODS, mass="m", features=["x", "y"]).summary()
    assert summary["features"] == {"inclusive": []} | {name: ["x", "y"] for name in ALL_METHODS[1:]}
    assert summary["methods"]["scan"]["verdict"] == "discovery"
    assert summary["mass"] == pytest.approx(3.1, rel=0.02)


@pytest.mark.parametrize("scale", [1e-3, 1e6])
def test_the_result_does_not_depend_on_the_unit(scale):
    summary = run_hunt(make_generic_table(8000, 500, scale=scale), "inclusive", mass="m").summary()
    assert summary["verdict"] == "discovery"
    assert summary["mass"] == pytest.approx(3.1 * scale, rel=0.01)


def test_without_features_only_the_spectrum_is_tested():
    summary = run_hunt(make_generic_table(3000), mass="m").summary()
    assert list(summary["methods"]) == ["inclusive"]
    assert "--feature" in summary["left_out"]["scan"]["table"]


@pytest.mark.parametrize("method", ["scan", "cwola"])
def test_discrete_features_in_a_table_that_is_sorted_by_mass_make_no_peak(method):
    table = make_generic_table(8000, seed=1).sort_values("m")
    table = table.assign(x=(table["x"] > 1).astype(int), y=table["y"].round().clip(-1, 1))
    summary = run_hunt(table, method, mass="m", features=["x", "y"], scores="y").summary()
    assert [entry["verdict"] for entry in summary["methods"].values()] == ["none", "none"]


def test_rounded_masses_make_no_peak_and_are_no_duplicates():
    table = make_generic_table(200_000, seed=2).round({"m": 1})
    summary = run_hunt(table, "inclusive", mass="m").summary()
    assert summary["verdict"] == "none"
    assert summary["cut_flow"]["not duplicates"] == 200_000


@pytest.mark.parametrize("seed", range(3))
def test_masses_with_three_significant_digits_make_no_peak(seed):
    mass = 50 + np.random.default_rng(seed).exponential(40, 200_000)
    table = pd.DataFrame({"m": np.where(mass < 100, mass.round(1), mass.round())})
    assert run_hunt(table, "inclusive", mass="m").finding.verdict == "none"


def test_a_table_that_is_given_twice_is_rejected():
    with pytest.raises(InputError, match="given twice"):
        run_hunt([make_generic_table(400)] * 2, mass="m")


def test_a_jet_column_that_the_reference_lacks_still_reaches_the_scan():
    table = make_toy_features(2500).assign(jet1_tagger=np.arange(2500) % 7, jet2_tagger=1.0)
    result = run_hunt(table, "inclusive", "scan", reference=make_toy_features(2500, seed=1))
    assert "jet1_tagger" in result.features["scan"]


def test_a_channel_that_the_reference_cannot_fill_is_named():
    result = run_hunt(make_trijet_table(2500), "inclusive", reference=make_toy_table(2500, seed=1))
    assert "reference sample" in result.summary()["left_out"]["inclusive"]["trijet"]


def test_a_selection_applies_to_events_with_no_identifiers():
    result = run_hunt(
        make_generic_table(2000, 200).assign(Run=1, Event=np.arange(2200)), "inclusive", mass="m"
    )
    assert result.apply_selection(make_generic_table(0, 200, seed=1))["selected"].mean() > 0.5


def test_a_reference_sample_needs_no_identifiers():
    table = make_generic_table(2000).assign(Run=1, Event=np.arange(2000))
    result = run_hunt(
        pd.concat([table, table[:10]]), "inclusive", mass="m", reference=make_generic_table(4000, seed=1)
    )
    assert (result.finding.verdict, result.cut_flow["not duplicates"]) == ("none", 2000)


def test_the_cut_flow_counts_the_selection_unusable_masses_masks_and_duplicates():
    table = make_generic_table(3000).assign(Run=1, Event=np.arange(3000), charge=np.arange(3000) % 3)
    table.loc[[1, 2, 4], "m"] = np.nan, -1, np.inf
    is_masked = table["m"].between(2.5, 2.7, inclusive="left") & (table["charge"] != 0)
    retained = table[~is_masked & (table["charge"] != 0) & (table.index > 4)]
    result = run_hunt(
        pd.concat([table, retained[:10]]), "inclusive", mass="m", select="charge != 0", mask=(2.5, 2.7)
    )
    unmasked = 2007 - is_masked.sum()
    assert list(result.cut_flow.values()) == [3010, 3010, 2010, 2007, unmasked, unmasked - 10]
    assert result.finding.verdict == "none"
    assert list(result.events["Event"]) == list(retained["Event"])


def test_a_mask_hides_a_peak_from_every_method():
    table = make_generic_table(8000, 300)
    summary = run_hunt(
        table, "inclusive", "scan", "pae", mass="m", feature=["x", "y"], mask=(2.9, 3.3)
    ).summary()
    assert [entry["verdict"] for entry in summary["methods"].values()] == ["none"] * 3


def test_a_score_column_is_a_method():
    summary = run_hunt(make_generic_table(20_000, 150), "inclusive", mass="m", score="y").summary()
    assert (summary["verdict"], summary["method"], summary["features"]["y"]) == ("discovery", "y", ["y"])


def test_a_signal_that_only_an_added_jet_column_shows_is_found_by_the_default_hunt():
    rng, background, other = (
        np.random.default_rng(0),
        make_toy_features(10_000),
        make_toy_features(30_000, seed=1),
    )
    signal = other[other["mjj"].between(3900, 4100)][:70]
    table = pd.concat([background, signal]).drop(columns="event")
    assert run_hunt(table, "scan").finding.verdict == "none"
    table["jet1_tagger"] = rng.normal(0, 1, len(table)) + 4 * (np.arange(len(table)) >= len(background))
    table["jet2_tagger"] = rng.normal(0, 1, len(table))
    summary = run_hunt(table).summary()
    assert (summary["verdict"], summary["mass"]) == ("discovery", pytest.approx(4000, rel=0.03))
    assert all("jet1_tagger" in summary["features"][method] for method in ("scan", "gan_ae", "pae"))


def test_features_that_reveal_the_mass_are_named_and_leave_the_scan_its_power():
    table = make_generic_table(8000, 150)
    noise = np.random.default_rng(0).normal(0, 30, len(table))
    table = table.assign(copy=table["m"] * 1.01, left=noise, right=table["m"] - noise / 10, flat=1.0)
    features = ["x", "y", "copy", "left", "right", "flat"]
    summary = run_hunt(table, "scan", mass="m", features=features, scores="copy").summary()
    excluded = summary["excluded_features"]
    assert "reveals m" in excluded.pop("copy")
    assert excluded.pop("flat") == "is constant"
    assert list(excluded) in (["left"], ["right"])
    assert "reveals m" in summary["left_out"]["copy"]["table"]
    assert summary["verdict"] == "discovery"


def test_a_jet_column_that_reveals_the_mass_with_the_angles_is_named():
    table = make_toy_table(6000, 150)
    summary = run_hunt(
        table.assign(jet1_raw=1.03 * table["jet1_pt"], jet2_raw=table["jet2_pt"]), "scan"
    ).summary()
    assert (sorted(summary["excluded_features"]), summary["verdict"]) == (
        ["jet1_raw", "jet2_raw"],
        "discovery",
    )


def test_missing_feature_values_keep_their_events():
    table = make_generic_table(6000, 150)
    table.loc[::5, "y"] = np.nan
    summary = run_hunt(table, "scan", "pae", mass="m", features=["x", "y"]).summary()
    assert (summary["cut_flow"]["not duplicates"], summary["verdict"]) == (6150, "discovery")


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"mass": "n"}, "no column n"),
        ({"mass": "m", "features": ["name"]}, "name"),
        ({"mass": "m", "features": ["label"]}, "label"),
        ({"mass": "m", "select": "x >"}, "malformed selection"),
        ({"mass": "m", "select": "x < -1"}, "passing the selection"),
        ({"mass": "m", "features": ["wide*"]}, "101 features, above the limit of 100"),
        ({"mass": "m", "channels": {"third_jet": 0.3}}, "do not apply"),
        ({"mass": "m", "score": "wide1*"}, "not a glob"),
        ({}, "--mass"),
    ],
)
def test_bad_columns_and_selections_are_one_line(settings, message):
    table = make_generic_table(400).assign(name="text")
    table = table.join(pd.DataFrame({f"wide{index}": table["x"] for index in range(101)}))
    with pytest.raises(InputError, match=message) as error:
        run_hunt(table, **settings)
    assert "\n" not in str(error.value)


def test_the_real_dimuon_spectrum_gives_the_known_particles_and_no_other(shared):
    expected_masses = [0.7827, 1.0195, 3.0969, 3.6861, 9.4604, 10.0234, 91.19]
    summary = run_hunt(shared / "cms_dimuon_2011.parquet", mass="M", resolution=0.01).summary()
    masses = sorted(entry["mass"] for entry in summary["excesses"] if entry["verdict"] == "discovery")
    upsilon_3s = pytest.approx(10.355, rel=0.01)
    assert [mass for mass in masses if mass != upsilon_3s] == pytest.approx(expected_masses, rel=0.01)


def test_the_real_box_1_sample_is_a_discovery_at_its_true_signal_fraction(shared):
    table = pd.read_parquet(shared / "lhco_bb1_sample.parquet")
    subsampled = table.drop(table[table["label"] == 1].sample(834 - 167, random_state=1).index)
    summary = run_hunt(subsampled, "scan").summary()
    assert summary["global_z"] > 3
    assert summary["mass"] == pytest.approx(3823, rel=0.04)
