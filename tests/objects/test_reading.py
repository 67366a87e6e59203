"""From the collections of each format to the feature table of `--objects`."""

import awkward as ak
import numpy as np
import pandas as pd
import pytest
import uproot
from click.testing import CliRunner
from object_events import make_background

import hepad
from hepad.cli import main
from hepad.core.errors import InputError

EVENTS = make_background(300)


def read_objects(events, objects=True, **settings):
    return hepad.features(events, objects=objects, threads=1, **settings)


def make_event(**collections):
    """One event, from a list of (pt, eta, phi, further fields) for each collection."""
    return ak.Array(
        [
            {
                name: [{"pt": pt, "eta": eta, "phi": phi} | fields for pt, eta, phi, fields in objects]
                for name, objects in collections.items()
            }
        ]
    )


def spell_cartesian(events):
    branches = {
        "MET_px": events.MET.pt * np.cos(events.MET.phi),
        "MET_py": events.MET.pt * np.sin(events.MET.phi),
    }
    for name in ("Muon", "Jet"):
        pt, eta, phi = (events[name][field] for field in ("pt", "eta", "phi"))
        branches |= {f"{name}_Px": pt * np.cos(phi), f"{name}_Py": pt * np.sin(phi)}
        branches |= {f"{name}_Pz": pt * np.sinh(eta), f"{name}_E": pt * np.cosh(eta)}
    return branches | {"Muon_Charge": events.Muon.charge}, {}


def spell_delphes(events):
    branches = {"MissingET.MET": ak.singletons(events.MET.pt), "MissingET.Phi": ak.singletons(events.MET.phi)}
    for name in ("Muon", "Jet"):
        branches |= {
            f"{name}.{field}": events[name][field.lower()] for field in ("PT", "Eta", "Phi", "Charge")
        }
    return branches, {}


def spell_atlas(events):
    branches = {"met_et": 1000 * events.MET.pt, "met_phi": events.MET.phi}
    for prefix, objects in (("lep", events.Muon), ("jet", events.Jet)):
        branches |= {
            f"{prefix}_pt": 1000 * objects.pt,
            f"{prefix}_eta": objects.eta,
            f"{prefix}_phi": objects.phi,
        }
    branches |= {"lep_charge": events.Muon.charge, "lep_type": ak.full_like(events.Muon.charge, 13)}
    return branches, {"input": {"unit": "MeV"}}


@pytest.mark.parametrize("spell", [spell_cartesian, spell_delphes, spell_atlas])
def test_each_format_gives_the_same_table(spell, tmp_path):
    branches, settings = spell(EVENTS)
    with uproot.recreate(tmp_path / "events.root") as file:
        file.mktree("events", branches)
    expected = read_objects(EVENTS)
    table = read_objects(tmp_path / "events.root", **settings)
    pd.testing.assert_frame_equal(table[expected.columns], expected, rtol=1e-4, atol=1e-4)


def test_masses_follow_the_formulae_for_massless_objects():
    table = read_objects(EVENTS).astype(float)
    squared = "2 * {0}_pt * {1}_pt * (cosh({0}_eta - {1}_eta) - cos({0}_phi - {1}_phi))"
    np.testing.assert_allclose(table["m_muon1_jet1"] ** 2, table.eval(squared.format("muon1", "jet1")), 1e-4)
    pairs = [("muon1", "jet1"), ("muon1", "jet2"), ("jet1", "jet2")]
    triple = sum(table.eval(squared.format(*pair)) for pair in pairs)
    np.testing.assert_allclose(table["m_muon1_jet1_jet2"] ** 2, triple, 1e-4)
    transverse = table.eval("sqrt(2 * muon1_pt * met_pt * (1 - cos(muon1_phi - met_phi)))")
    np.testing.assert_allclose(table["mt_muon1_met"], transverse.where(transverse >= 20), atol=1e-3)
    product = table["muon1_charge"] * table["muon2_charge"]
    assert table["m_muon1_muon2_os"].notna().equals(product < 0)
    assert table["m_muon1_muon2_ss"].notna().equals(product > 0)


def test_objects_are_identified_cut_and_cleaned_of_overlaps():
    event = make_event(
        Muon=[
            (50.0, 0.0, 3.1, {"mediumId": 1}),
            (80.0, 1.0, 1.0, {"mediumId": 0}),
            (5.0, -1.0, 0.0, {"mediumId": 1}),
        ],
        Jet=[
            (90.0, 0.1, -3.1, {"btagDeepFlavB": 0.0}),  # on the first muon, across phi = pi
            (40.0, -1.0, 0.0, {"btagDeepFlavB": 0.0}),
            (70.0, 1.0, 1.0, {"btagDeepFlavB": 0.0}),
            (60.0, 2.0, -1.0, {"btagDeepFlavB": 0.9}),
            (200.0, 4.0, 2.0, {"btagDeepFlavB": 0.0}),
        ],
    )
    columns = ["n_muons", "n_jets", "n_bjets", "jet1_pt", "jet2_pt", "bjet1_pt", "ht"]
    assert read_objects(event).loc[0, columns].tolist() == [1, 2, 1, 70, 40, 60, 220]
    summary = read_objects(event).loc[0, ["n_objects", "ht_rest"]]
    assert summary.tolist() == [4, 90]
    settings = {"muons": {"select": "pt > 60"}, "jets": {"max_eta": 5}, "b_tag": "btagDeepFlavB > 0.95"}
    assert read_objects(event, settings).loc[0, columns[:5]].tolist() == [1, 4, 0, 200, 90]


def test_a_stored_feature_table_is_read_back_unchanged(tmp_path):
    ak.to_parquet(EVENTS, tmp_path / "events.parquet")
    arguments = [
        "features",
        str(tmp_path / "events.parquet"),
        "--objects",
        "-o",
        str(tmp_path / "table.parquet"),
    ]
    assert CliRunner().invoke(main, arguments).exit_code == 0
    pd.testing.assert_frame_equal(read_objects(tmp_path / "table.parquet"), read_objects(EVENTS))


@pytest.mark.parametrize(
    ("events", "objects", "message"),
    [
        (EVENTS, None, "so --objects can search"),
        (pd.DataFrame({"m": [1.0]}), True, "finds no collection"),
        (ak.with_field(EVENTS, EVENTS.Muon, "mu"), True, "could be any of"),
        (EVENTS, {"muons": {"prefix": "Tight_"}}, "start with Tight_"),
        (EVENTS, {"jets": {"select": "puId > 0"}}, "no branch Jet.puId"),
        (make_event(Jet=[(50.0, 0.0, 0.0, {"hadronFlavour": 5})]), {"b_tag": "hadronFlavour == 5"}, "truth"),
        (make_event(Muon=[(5e4, 0.0, 0.0, {})]), True, "unit: MeV"),
        (make_event(Muon=[(50.0, np.nan, 0.0, {})]), True, "must be finite"),
        (make_event(Jet=[(50.0, 0.0, 0.0, {})] * 501), True, "limit of 500"),
    ],
)
def test_an_unusable_input_is_rejected_with_its_cause(events, objects, message):
    with pytest.raises(InputError, match=message):
        read_objects(events, objects)
