"""Limits against generated masses, in two eras, with named uncertainties."""

import zipfile

import numpy as np
import pandas as pd
import pytest
import yaml
from commands import read_json, read_pages
from hepdata_validator.full_submission_validator import FullSubmissionValidator
from hunts import run_hunt
from pyhf_limits import compute_pyhf_limits

import hepad
from hepad.core.errors import InputError
from hepad.review.exclusion import find_positive_ranges

MASSES = range(50, 130, 10)
ERAS = {2016: {"luminosity": 10}, 2017: {"luminosity": 30}}
NO_DEFAULTS = {"luminosity": 0, "energy_scale": 0, "energy_resolution": 0}
SOURCES = {
    "trigger": {"rate": {2016: 0.3, 2017: 0.2}, "correlated": False},
    "pileup": {"weights": {"up": "weight_up", "down": "weight_down", "nominal": "weight"}},
    "scale": {},
}


def make_signal(mass, count=900):
    rng = np.random.default_rng(mass)
    table = pd.DataFrame({"M": rng.normal(mass, 0.03 * mass, count), "weight": rng.uniform(2, 4, count)})
    return table.assign(weight_up=1.1 * table["weight"], weight_down=0.9 * table["weight"])


def make_varied_signal(mass):
    table = make_signal(mass)
    up, down = (table.assign(M=factor * table["M"]) for factor in (1.01, 0.99))
    return {"files": table, "mass": mass, "variations": {"scale": {"up": up, "down": down}}}


@pytest.fixture(scope="module")
def result(make_mass_table):
    parts = [
        make_mass_table(count, seed=year).assign(year=year) for year, count in ((2016, 3000), (2017, 9000))
    ]
    return run_hunt(pd.concat(parts), "inclusive", mass="M", era="year")


@pytest.fixture(scope="module")
def published(result, tmp_path_factory):
    directory = tmp_path_factory.mktemp("paper")
    names = ["3500-500", "long" * 20, "long" * 21, "submission", "limits", "Limits", "a", "b"]
    signals = {
        name: make_varied_signal(mass) | {"cross_section": 30 * np.exp((50 - mass) / 15)}
        for name, mass in zip(names, MASSES, strict=True)
    }
    hepad.limits(
        result, signals, output=directory, eras=ERAS, uncertainties=NO_DEFAULTS | {"sources": SOURCES}
    )
    return directory, read_json(directory / "limits.json")


@pytest.mark.parametrize("name", ["3500-500", "b"])
def test_pyhf_reproduces_the_limits_from_a_workspace(published, name):
    directory, summary = published
    entry, content = summary["signals"][name], read_json(directory / "limits_workspaces" / f"{name}.json")
    modifiers = {
        (modifier["name"], modifier["type"])
        for channel in content["channels"]
        for modifier in channel["samples"][0]["modifiers"]
    }
    assert {("trigger_2016", "normsys"), ("trigger_2017", "normsys"), ("scale", "histosys")} < modifiers
    limits = [entry["observed"], entry["expected"]]
    observed, *expected = compute_pyhf_limits(content, entry["workspace_events"], limits, 3)
    assert [observed, expected[2]] == pytest.approx(limits, rel=0.05)


def test_the_hepdata_export_is_valid_whatever_the_names(published, tmp_path):
    directory, summary = published
    zipfile.ZipFile(directory / "limits_hepdata.zip").extractall(tmp_path)
    validator = FullSubmissionValidator()
    assert validator.validate(directory=str(tmp_path)), validator.get_messages()
    table = yaml.safe_load((tmp_path / "limits.yaml").read_text())
    assert [cell["value"] for cell in table["independent_variables"][0]["values"]] == list(MASSES)
    columns = {column["header"]["name"]: column["values"] for column in table["dependent_variables"]}
    assert columns["theory cross section [fb]"][0]["value"] == 30
    assert columns["observed limit [fb]"][0]["value"] == summary["signals"]["3500-500"]["observed"] / 40
    assert len(list(tmp_path.glob("workspace_*.json"))) == len(MASSES)


def test_the_excluded_masses_are_those_below_the_theory(published):
    directory, summary = published
    ranges = summary["exclusions"][0]["observed"]
    is_excluded = [
        entry["cross_section_fb"]["observed"] < entry["theory_cross_section_fb"]
        for entry in summary["signals"].values()
    ]
    assert 0 < sum(is_excluded) < len(MASSES)
    assert [any(low <= mass <= high for low, high in ranges) for mass in MASSES] == is_excluded
    assert f"to {ranges[-1][1]:.3g} are excluded at 95% CL" in read_pages(directory / "limits.pdf")[0]


def test_a_range_ends_where_the_line_crosses_zero():
    ranges = find_positive_ranges(np.arange(6.0), np.array([1, -3, np.nan, 1, 2, 1]))
    assert ranges == [(0, 0.25), (2.5, 5)]


def test_each_uncertainty_has_its_size_and_its_effect(published):
    entry = published[1]["signals"]["a"]
    assert entry["eras"]["2016"]["rate_errors"]["trigger_2016"] == 0.3
    assert entry["eras"]["2017"]["rate_errors"]["pileup"] == pytest.approx(0.1)
    assert [era["efficiency"] for era in entry["eras"].values()] == pytest.approx([0.25, 0.75])
    effects = entry["uncertainty_effects"]
    assert effects["total"] > effects["trigger"] > effects["pileup"] > 0


def test_a_correlated_uncertainty_costs_more_than_independent_ones(result):
    def compute_effect(correlated):
        sources = {"rate": {"rate": 0.3, "correlated": correlated}}
        limits = hepad.limits(
            result, {"peak": make_signal(80)["M"].to_frame()}, uncertainties={"sources": sources}
        )
        assert limits.era_fractions == pytest.approx({"2016": 0.25, "2017": 0.75}, abs=0.03)
        return limits.signals[0].effects["rate"]

    assert compute_effect(True) > 1.3 * compute_effect(False)


def test_pairs_of_daughter_masses_give_a_map(result, tmp_path):
    pairs = [(10, 10), (20, 10), (20, 20)]
    table = make_signal(80)[["M"]]
    signals = {
        str(pair): {"files": table, "mass": 80, "daughter_masses": pair, "cross_section": pair[0] ** 2 / 100}
        for pair in pairs
    }
    limits = hepad.limits(result, signals, output=tmp_path, eras=ERAS, uncertainties=NO_DEFAULTS)
    page = read_pages(tmp_path / "limits.pdf")[0]
    assert "Mass of the second daughter" in page
    assert page.count(f"{limits.signals[0].limit.observed / 40:.2g}") >= 3


def test_inconsistent_settings_are_rejected(result):
    table = make_signal(80)
    plain = table[["M"]]
    absolute = {"weights": {"up": "weight_up", "down": "weight_down"}}
    for signal, settings, message in (
        ({"files": plain, "cross_section": 1}, {}, "it needs the `luminosity`"),
        ({"files": {2016: plain}}, {}, "names the eras 2016, but the hunt has the eras 2016, 2017"),
        (plain.assign(year=2016), {}, "0 triggered events in the era 2017"),
        (plain, {"eras": ERAS, "luminosity": 100}, "the eras' sum to 40"),
        (plain, {"uncertainties": {"sources": {"jes": {}}}}, "give its `rate` or `weights`, or its samples"),
        (plain, {"uncertainties": {"sources": {"signal": {"rate": 0.1}}}}, "one of hepad's own parameters"),
        (plain, {"uncertainties": {"sources": {"pileup": absolute}}}, "no column.* weight_down"),
        (table, {"uncertainties": {"sources": {"pileup": absolute}}}, "if it replaces another weight"),
    ):
        with pytest.raises(InputError, match=message):
            hepad.limits(result, {"peak": signal}, **settings)
