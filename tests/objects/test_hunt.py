"""Hunts in the masses of objects."""

import awkward as ak
import numpy as np
import pytest
from hunts import run_hunt
from object_events import make_background, make_muon_jet_signal

import hepad
from hepad.core.errors import InputError


@pytest.fixture(scope="module")
def hunt():
    events = ak.concatenate([make_background(8000), make_muon_jet_signal(250, 500)])
    return run_hunt(events, "inclusive", "scan", objects={"max_objects": 2, "min_final_state_events": 1100})


def test_a_resonance_is_one_excess_in_the_right_spectrum(hunt):
    summary = hunt.summary()
    assert (summary["verdict"], summary["variable"]) == ("discovery", "m_muon1_jet1")
    assert summary["mass"] == pytest.approx(500, rel=0.03)
    (excess,) = summary["excesses"]
    channels = {entry["channel"] for entry in (excess, *excess["appearances"])}
    assert {"all.m_muon1_jet1", "1mu_1j.m_muon1_jet1"} <= channels
    assert not excess["combined"]  # a final state's events are among all events
    assert "absorb any signal" in summary["left_out"]["scan"]["all"]


def test_the_maximum_above_the_thresholds_is_no_peak():
    events = make_background(6000, 3)
    summary = run_hunt(events, "inclusive", objects=True, mass="m_muon1_muon2_os").summary()
    assert summary["verdict"] == "none"


def test_a_narrow_peak_on_that_maximum_is_found():
    decays = make_muon_jet_signal(200, 70, resolution=0.02)
    muons = ak.concatenate([decays.Muon, ak.with_field(decays.Jet, -decays.Muon.charge, "charge")], axis=1)
    signal = ak.Array({"Muon": muons, "Jet": decays.Jet[:, :0], "MET": decays.MET})
    events = ak.concatenate([make_background(6000, 3), signal])
    summary = run_hunt(events, "inclusive", objects=True, mass="m_muon1_muon2_os").summary()
    assert (summary["verdict"], summary["mass"]) == ("discovery", pytest.approx(70, rel=0.01))


def test_the_event_list_has_the_leading_excess(hunt):
    selected = hunt.events.query("selected")
    assert len(selected) == hunt.summary()["observed"]
    assert np.mean(selected["event"] >= 8000) > 0.5


def test_confirmation_and_limits_take_the_leading_excess(hunt):
    second = ak.concatenate([make_background(8000, 1), make_muon_jet_signal(250, 500, 1)])
    confirmation = hepad.confirm(hunt, second).summary()
    assert (confirmation["verdict"], confirmation["channel"]) == ("discovery", hunt.finding.channel)
    limits = hepad.limits(hunt, {"signal": make_muon_jet_signal(2000, 500, 2)}).summary()
    assert limits["signals"]["signal"]["channel"] == hunt.finding.channel
    assert hunt.apply_selection(make_muon_jet_signal(500, 500, 3))["selected"].mean() > 0.5


@pytest.mark.parametrize("settings", [{}, {"trigger_pt": 5000}])
@pytest.mark.parametrize("max_jet_count", [1, 3])
def test_without_usable_large_jets_the_error_names_the_option(max_jet_count, settings):
    events = make_background(100)
    with pytest.raises(InputError, match="--objects"):
        run_hunt(ak.with_field(events, events.Jet[:, :max_jet_count], "FatJet"), "inclusive", **settings)
