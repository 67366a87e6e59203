"""Hunts in data of several eras."""

import numpy as np
import pandas as pd
import pytest
from commands import read_pages
from hunts import run_hunt
from scipy import stats
from toy import make_toy_table

import hepad
from hepad.core.errors import InputError
from hepad.search.combination.era_excess import EraExcess, combine_eras
from hepad.stats.significance import PValue


def make_two_eras(signal_counts=(0, 0), seed=0, event_count=8000):
    """Toy dijets of equal luminosity, with thresholds of 1200 GeV in the era A and 1500 GeV in B."""
    first, second = (
        make_toy_table(event_count, count, 2 * seed + index) for index, count in enumerate(signal_counts)
    )
    parts = [first.assign(period="A"), second.query("jet1_pt > 1500").assign(period="B")]
    return pd.concat(parts, ignore_index=True).drop(columns="label")


def make_mass_table(signal_count, seed):
    rng = np.random.default_rng(seed)
    return pd.DataFrame({"M": np.r_[100 + rng.exponential(40, 5000), rng.normal(160, 2, signal_count)]})


@pytest.fixture(scope="module")
def signal_events():
    return make_two_eras((22, 22))


@pytest.fixture(scope="module")
def signal_result(signal_events):
    return run_hunt(signal_events, "scan", era="period")


def test_no_event_is_lost_to_the_trigger_of_another_era(signal_events, signal_result):
    assert signal_result.cut_flow["in any era"] > 0.99 * len(signal_events)
    assert signal_result.cut_flow["in the era B"] == (signal_events["period"] == "B").sum()


def test_a_shared_signal_is_more_significant_than_in_either_era(signal_events, signal_result, tmp_path):
    alone = [run_hunt(events, "scan").finding.global_p.z for _, events in signal_events.groupby("period")]
    summary = signal_result.summary()
    assert summary["global_z"] > max(alone)
    assert (summary["verdict"], summary["only_in_era"], len(summary["excesses"])) == ("discovery", None, 1)
    assert min(era["local_z"] for era in summary["eras"]) > 2
    hepad.write_report(signal_result, tmp_path / "report.pdf")
    assert "The excess appears outside that era too" in " ".join(read_pages(tmp_path / "report.pdf")[:2])


def test_an_excess_in_one_era_is_named_as_such(tmp_path):
    parts = [make_mass_table(200, 0).assign(year=2016), make_mass_table(0, 1).assign(year=2017)]
    result = run_hunt(pd.concat(parts), "inclusive", mass="M", era="year")
    assert (result.finding.verdict, result.summary()["only_in_era"]) == ("discovery", "2016")
    hepad.write_report(result, tmp_path / "report.pdf")
    assert "The excess is only in the era 2016" in " ".join(read_pages(tmp_path / "report.pdf")[:2])
    assert hepad.confirm(result, make_mass_table(200, 2)).verdict == "discovery"


def test_the_combined_p_value_is_uniform_without_a_signal():
    rng = np.random.default_rng(0)
    p_values = [
        combine_eras(
            PValue(np.log(rng.random())), [EraExcess("A", 0, 30, 0), EraExcess("B", 0, 7, rng.normal())]
        ).p
        for _ in range(2000)
    ]
    assert stats.kstest(p_values, "uniform").pvalue > 0.01


def test_each_era_has_its_files_and_a_branch_of_its_own(tmp_path):
    tables = {
        "A": make_mass_table(0, 0).assign(old_trigger=np.arange(5000) % 2),
        "B": make_mass_table(0, 1).assign(new_trigger=1),
    }
    for name, table in tables.items():
        table.to_csv(tmp_path / f"{name}.csv", index=False)
    eras = {
        "A": {"files": tmp_path / "A.csv", "select": "old_trigger == 1"},
        "B": {"files": tmp_path / "B.csv", "select": "new_trigger == 1"},
    }
    cut_flow = run_hunt(None, "inclusive", mass="M", eras=eras).cut_flow
    assert (cut_flow["in the era A"], cut_flow["in the era B"]) == (2500, 5000)
    eras["B"]["select"] = "old_trigger == 1"
    with pytest.raises(InputError, match=r"B\.csv: no column.* old_trigger"):
        run_hunt(None, "inclusive", mass="M", eras=eras)


@pytest.mark.parametrize(
    ("years", "settings", "message"),
    [
        (np.arange(5000), {"era": "year"}, "5,000 values, above the limit of 30"),
        (np.tile([2016, np.nan], 2500), {"era": "year"}, "'' cannot name an era"),
        (2018, {"era": "year", "eras": {2016: {}}}, "the era 2018 is not among `eras`"),
        (2016, {"era": "year", "eras": {2016: {}, 2017: {}}}, "in the era 2017"),
        (2016, {"era": "period"}, "no column.* period"),
        (2016, {"eras": {2016: {}}}, "give the `files` of each era, or the column `era`"),
        (2016, {"era": "year", "eras": {2016: {"luminosity": 1}, 2017: {}}}, "of every era, or of none"),
    ],
)
def test_invalid_eras_are_rejected(years, settings, message):
    with pytest.raises(InputError, match=message):
        run_hunt(make_mass_table(0, 0).assign(year=years), "inclusive", mass="M", **settings)
