"""Hunts in several masses, and in masses that are computed."""

import numpy as np
import pandas as pd
import pytest
from hunts import run_hunt
from toy import make_toy_table

from hepad.core.errors import InputError
from hepad.core.types import Array
from hepad.scoring.scorer import Scorer


def make_table(signal_count=0, count=6000, seed=0):
    """Falling spectra in `a` and `b`, of which half the events lack `b`. The signal peaks in both."""
    rng = np.random.default_rng(seed)
    background = {"a": 100 + rng.exponential(80, count), "b": 20 + rng.exponential(20, count)}
    background["b"][::2] = np.nan
    background["x"] = rng.normal(0, 1, count)
    signal = {"a": (250, 5), "b": (60, 1.5), "x": (4, 0.5)}
    signal = {name: rng.normal(*shape, signal_count) for name, shape in signal.items()}
    return pd.concat([pd.DataFrame(background), pd.DataFrame(signal)], ignore_index=True)


class FirstFeature(Scorer):
    fit_count = 0

    def fit(self, sample):
        FirstFeature.fit_count += 1
        return self

    def score(self, features: Array) -> Array:
        return features[:, 0]


def test_one_particle_in_two_masses_is_one_excess():
    result = run_hunt(make_table(250), "inclusive", mass=["a", "b"])
    (excess,) = result.summary()["excesses"]
    assert excess["variable"] == result.summary()["variable"]
    masses = {entry["variable"]: entry["mass"] for entry in (excess, *excess["appearances"])}
    assert masses == pytest.approx({"a": 250, "b": 60}, rel=0.02)
    assert result.events["event"].is_unique
    assert result.events["selected"].sum() == excess["observed"]


def test_particles_in_different_events_are_separate_excesses():
    table = make_table(500)
    table.loc[6000:6249, "b"] = np.nan
    table.loc[6250:, "a"] = np.nan
    summary = run_hunt(table, "inclusive", mass=["a", "b"]).summary()
    assert sorted(excess["variable"] for excess in summary["excesses"]) == ["a", "b"]


def test_a_scorer_trains_once_and_is_cut_in_each_mass():
    FirstFeature.fit_count = 0
    result = run_hunt(make_table(60), FirstFeature, mass=["a", "b"], features="x", folds=3)
    assert FirstFeature.fit_count == 3
    assert [channel.channel for channel in result.results[0].channels] == ["table.a", "table.b"]
    assert result.finding.verdict == "discovery"
    assert result.events["FirstFeature"].tail(60).min() > 0.9


def test_a_spectrum_that_cannot_be_tested_is_listed():
    table = make_table().assign(c=lambda table: table["a"].where(table.index < 5))
    summary = run_hunt(table, "inclusive", FirstFeature, mass=["a", "b", "c"], features="x").summary()
    assert (summary["verdict"], summary["spectrum_count"]) == ("none", 2)
    assert [entry["channel"] for entry in summary["untested"]] == ["table.c"]


def test_pair_production_is_found_in_the_average_jet_mass():
    table = make_toy_table(8000)
    masses = np.random.default_rng(0).normal(400, 12, (200, 2))
    table.loc[:199, ["jet1_mass", "jet2_mass"]] = masses
    summary = run_hunt(table, "inclusive", mass=["mjj", "average=(jet1_mass+jet2_mass)/2"]).summary()
    assert (summary["verdict"], summary["variable"]) == ("discovery", "average")
    assert summary["mass"] == pytest.approx(400, rel=0.02)


def test_a_column_takes_precedence_over_the_expression_that_its_name_spells():
    table = make_table(400)
    computed = run_hunt(table.assign(z=2.0), "inclusive", mass="a/z").summary()
    stored = run_hunt(table.rename(columns={"a": "a/z"}), "inclusive", mass="a/z").summary()
    assert (computed["mass"], stored["mass"]) == pytest.approx((125, 250), rel=0.02)


@pytest.mark.parametrize(
    ("mass", "message"),
    [
        ("c=a +", "malformed expression"),
        ("c=erf(a)", "unknown function erf"),
        ("c=a+missing", "no column missing"),
        ("a=2*a", "choose another name"),
        (["c=a", "c=b"], "two masses have the name c"),
        ([f"m{index}" for index in range(201)], "above the limit of 200"),
    ],
)
def test_an_invalid_mass_is_rejected_with_its_cause(mass, message):
    with pytest.raises(InputError, match=message):
        run_hunt(make_table(), "inclusive", mass=mass)
