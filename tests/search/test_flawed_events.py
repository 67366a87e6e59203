"""Trigger steps, several signals and very large ones."""

import os

import numpy as np
import pandas as pd
import pytest
from hunts import run_hunt
from toy import MASS, make_toy_table

import hepad


def apply_prescale(table, factor, threshold):
    pt = table["jet1_pt"] if "jet1_pt" in table else np.hypot(table["pxj1"], table["pyj1"])
    return table[(pt > threshold) | (np.random.default_rng(0).random(len(table)) < 1 / factor)]


def scale_momenta(table, factor):
    return table.assign(**{name: factor * table[name] for name in table.filter(regex=r"_pt$|^p[xyz]j")})


@pytest.fixture(scope="module")
def simulation(shared):
    """Background events, and the signal events by process."""
    signals = pd.read_parquet(shared / "simulated_signals.parquet")
    by_process = {name: events.drop(columns="process") for name, events in signals.groupby("process")}
    return pd.read_parquet(shared / "simulated_background.parquet"), by_process


@pytest.mark.parametrize(("signal", "verdict"), [(0, "none"), (400, "discovery")])
def test_a_prescale_is_named_and_the_search_goes_on_above_it(signal, verdict):
    table = apply_prescale(make_toy_table(60_000, signal), 10, 1500)
    summary = run_hunt(table, "inclusive", "scan").summary()
    assert summary["verdict"] == verdict
    assert "jet1_pt has a step" in summary["notes"][0]
    assert list(summary["cut_flow"].values())[-1] == pytest.approx((table["jet1_pt"] > 1560).sum(), rel=0.1)


def test_a_step_with_too_few_events_above_it_is_invalid():
    summary = run_hunt(apply_prescale(make_toy_table(30_000), 12, 2450), "inclusive").summary()
    assert summary["verdict"] == "invalid"
    assert "jet1_pt has a step" in summary["reason"]


def test_two_signals_are_both_listed():
    table = pd.concat([make_toy_table(15_000, 200), scale_momenta(make_toy_table(0, 150, seed=1), 1.35)])
    excesses = run_hunt(table, "inclusive", "scan").summary()["excesses"]
    assert [excess["verdict"] for excess in excesses] == ["discovery"] * 2
    assert sorted(excess["mass"] for excess in excesses) == pytest.approx([MASS, 1.34 * MASS], rel=0.03)


def test_the_quoted_background_is_that_of_the_sidebands():
    table = make_toy_table(15_000, 600)
    result = run_hunt(table, "scan")
    summary, test = result.summary(), result.finding.test
    true_background = (result.events["selected"] & (table["label"] == 0)).sum()
    assert abs(summary["expected"] - true_background) < 3 * np.hypot(
        summary["expected_error"], true_background**0.5
    )
    assert summary["expected"] < test.hunt.bump.expected / 2


def test_massless_jets_leave_the_scan_running():
    table = make_toy_table(4000).assign(jet1_mass=0.0, jet2_mass=0.0)
    assert run_hunt(table, "scan").finding.verdict == "none"


def test_a_prescale_in_simulated_qcd_gives_no_claim(simulation):
    summary = run_hunt(apply_prescale(simulation[0], 10, 1600)[:50_000], "inclusive", "scan").summary()
    assert summary["verdict"] == "none"
    assert "step" in summary["notes"][0]


def test_two_simulated_signals_are_both_discoveries(simulation):
    background, signals = simulation
    parts = [
        background[:30_000],
        signals["xy_3500_500_100"][:400],
        scale_momenta(signals["xy_3823_732_378"][:400], 1.3),
    ]
    excesses = run_hunt(pd.concat(parts), "inclusive", "scan").summary()["excesses"]
    masses = sorted(excess["mass"] for excess in excesses if excess["verdict"] == "discovery")
    assert masses == pytest.approx([3500, 1.3 * 3823], rel=0.04)


def test_a_simulated_signal_beyond_the_background_is_a_discovery(simulation):
    background, signals = simulation
    table = pd.concat([background[:30_000], scale_momenta(signals["xy_3500_500_100"][:100], 2.3)])
    summary = run_hunt(table, "inclusive", "scan").summary()
    assert (summary["verdict"], summary["mass"]) == ("discovery", pytest.approx(2.3 * 3500, rel=0.04))


@pytest.mark.parametrize("seed", range(int(os.environ.get("HEPAD_PRESCALES", 1))))
def test_random_prescales_give_no_discovery_in_the_default_hunt(simulation, seed, record_property):
    """HEPAD_PRESCALES sets the number of samples. Every other step is smeared by 1.5%."""
    rng, background = np.random.default_rng([1, seed]), simulation[0]
    factor, threshold = np.exp(rng.uniform(np.log(2), np.log(50))), rng.uniform(1300, 2000)
    thresholds = threshold * rng.normal(1, 0.015 * (seed % 2), len(background))
    events = apply_prescale(background, factor, thresholds).sample(
        rng.integers(10_000, 40_000), random_state=seed
    )
    summary = hepad.hunt(events, seed=seed).summary()
    record_property(
        "outcome", str((factor, threshold, summary["verdict"], summary["global_p"], summary["notes"]))
    )
    assert summary["verdict"] != "discovery"
