import numpy as np
import pandas as pd
import pytest
from commands import read_json, read_pages
from hunts import run_hunt
from scipy import stats
from toy import make_toy_table

import hepad
from hepad.core.errors import InputError


@pytest.fixture(scope="module")
def halves():
    table = make_toy_table(7000, 80).drop(columns="label")
    return table[::2], table[1::2]


@pytest.fixture(scope="module")
def first_result(halves):
    return run_hunt(halves[0], "scan")


def test_a_true_excess_is_found_again_without_the_repeated_events(first_result, halves, tmp_path):
    mixed = pd.concat([halves[1], halves[0][:1000]]).sample(frac=1, random_state=0).astype(np.float32)
    hepad.confirm(first_result, mixed, output=tmp_path)
    summary, first = read_json(tmp_path / "result.json"), first_result.summary()
    assert (summary["verdict"], summary["overlap"], summary["trials"]) == ("discovery", 1000, 1)
    assert summary["global_p"] == summary["local_p"]
    assert (summary["window"], summary["selection"]) == (first["window"], first["selection"])
    assert summary["observed"] == first_result.apply_selection(halves[1])["selected"].sum()
    page = read_pages(tmp_path / "bumphunt.pdf")[0]
    assert page.startswith("The excess is confirmed")
    assert f"holds {summary['observed']} selected events" in page
    assert f"this was the leading test, with ≥ {first['global_z']:.1f}" in page
    assert "1,000 of the 4,540 events were in the first sample, and are left out" in page


def test_background_does_not_confirm_it(first_result):
    summary = hepad.confirm(first_result, make_toy_table(3000, seed=7).drop(columns="label")).summary()
    assert (summary["verdict"], summary["overlap"]) == ("none", 0)


def test_an_empty_selection_has_a_p_value_of_one(first_result, tmp_path):
    light = make_toy_table(6000, seed=8).drop(columns="label").query("jet1_mass < 300 and jet2_mass < 300")
    summary = hepad.confirm(first_result, light, output=tmp_path).summary()
    assert (summary["verdict"], summary["observed"], summary["global_p"]) == ("none", 0, 1)
    assert read_pages(tmp_path / "bumphunt.pdf")[0].startswith("The excess is not confirmed")


def test_the_same_events_are_rejected(first_result, halves):
    with pytest.raises(InputError, match="all 3,540 events were in the first sample"):
        hepad.confirm(first_result, halves[0][::-1])


@pytest.mark.parametrize(
    ("signal_count", "settings"), [(35, {"scores": ["x"]}), (200, {})], ids=["score", "inclusive"]
)
def test_p_values_are_uniform_on_background(make_mass_table, signal_count, settings):
    result = run_hunt(make_mass_table(6000, signal_count), "inclusive", mass="M", **settings)
    assert result.finding.method == ("x" if settings else "inclusive")
    summaries = (hepad.confirm(result, make_mass_table(6000, seed=seed)).summary() for seed in range(1, 61))
    assert stats.kstest([summary["mid_p"] for summary in summaries], "uniform").pvalue > 0.01


def test_identifiers_reveal_reprocessed_events_but_not_a_restarted_numbering(make_mass_table):
    first = make_mass_table(4000)[["M"]].assign(run=1, event=np.arange(4000))
    second = make_mass_table(4000, seed=1)[["M"]].assign(run=1, event=np.arange(4000))
    result = run_hunt(first, "inclusive", mass="M")
    assert hepad.confirm(result, second).overlap_count == 0
    recalibrated = first[:500].assign(M=1.01 * first["M"])
    assert hepad.confirm(result, pd.concat([second.assign(run=2), recalibrated])).overlap_count == 500


def test_an_overlap_in_a_mass_alone_is_rejected(make_mass_table):
    first, second = (make_mass_table(20_000, seed=seed)[["M"]].round(3) for seed in (0, 1))
    result = run_hunt(first, "inclusive", mass="M")
    assert "Single events cannot be identified" in hepad.confirm(result, second).notes[0]
    with pytest.raises(InputError, match="many events were in the first sample, but M cannot tell which"):
        hepad.confirm(result, pd.concat([second, first[:4000]]))


@pytest.fixture(scope="module", params=[[], ["x", "y"]], ids=["mass alone", "three columns"])
def table_result(request, make_mass_table):
    return run_hunt(make_mass_table(10_000, 400), "inclusive", mass="M", features=request.param)


ROUNDINGS = {
    "3 decimals": lambda table: table.round(3),
    "1 decimal": lambda table: table.round(1),
    "4 digits": lambda table: table.map(lambda value: float(f"{value:.4g}")),
    "6 digits": lambda table: table.map(lambda value: float(f"{value:g}")),
    "2 decimals in single precision": lambda table: table.round(2).astype(np.float32),
}


@pytest.mark.parametrize("rounding", ROUNDINGS)
def test_rounded_copies_are_rejected_and_rounded_new_events_are_not(table_result, make_mass_table, rounding):
    with pytest.raises(InputError, match="events were in the first sample"):
        hepad.confirm(table_result, ROUNDINGS[rounding](make_mass_table(10_000, 400)))
    confirmation = hepad.confirm(table_result, ROUNDINGS[rounding](make_mass_table(10_000, 400, seed=1)))
    assert confirmation.verdict == "discovery"
    assert confirmation.overlap_count <= 20


def test_copies_that_were_computed_from_rounded_momenta_are_rejected(first_result, halves):
    with pytest.raises(InputError, match="events were in the first sample"):
        hepad.confirm(first_result, 1.001 * halves[0].round(1))


@pytest.mark.parametrize("factor", [1000, 0.001])
def test_a_sample_in_another_unit_is_rejected(table_result, make_mass_table, factor):
    second = make_mass_table(10_000, 400, seed=1)
    with pytest.raises(InputError, match=r"no event is in the range of the search.*check its unit"):
        hepad.confirm(table_result, second.assign(M=factor * second["M"]))


def test_the_result_of_a_hunt_is_not_overwritten(first_result, halves, tmp_path):
    (tmp_path / "result.json").write_text('{"format_version": 1, "cut_flow": {}}')
    with pytest.raises(InputError, match="was not written by `hepad confirm`"):
        hepad.confirm(first_result, halves[1], output=tmp_path)
