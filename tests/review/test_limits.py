import zipfile

import numpy as np
import pandas as pd
import pyhf
import pytest
import uproot
from commands import read_json, read_pages
from hepdata_validator.full_submission_validator import FullSubmissionValidator
from hunts import run_hunt
from pyhf_limits import compute_pyhf_limits
from toy import MASS, make_toy_features, make_toy_table

import hepad
from hepad.config import DatasetSettings
from hepad.core.errors import InputError
from hepad.review.scan_choice import choose_scan_selection
from hepad.review.segments import list_segments
from hepad.signal_loading import extract_signals

MASSES_ONLY = ["mjj", "jet1_mass", "jet2_mass"]
NO_SHAPES = {"energy_scale": 0, "energy_resolution": 0}


@pytest.fixture(scope="module")
def background():
    return run_hunt(make_toy_table(6000).drop(columns="label"), "inclusive", title="toy box")


@pytest.fixture(scope="module")
def published(background, toy_signal, tmp_path_factory):
    directory = tmp_path_factory.mktemp("limits")
    toy_signal.to_parquet(path := directory / "peak $1$.parquet")
    hepad.limits(background, [path], output=directory, luminosity=50)
    return directory, read_json(directory / "limits.json")["signals"]["peak $1$"]


def test_the_selection_beats_the_inclusive_limit(published):
    entry = published[1]
    assert (entry["method"], entry["calculator"]) == ("scan", "asymptotic")
    assert 3 / entry["efficiency"] < entry["expected"] < entry["inclusive_expected"] / 3
    assert entry["expected_band"] == sorted(entry["expected_band"])
    assert entry["expected_band"][2] == entry["expected"]
    assert entry["expected_band"][0] <= entry["observed"] < entry["expected_band"][4]
    assert entry["cross_section_fb"]["observed"] == pytest.approx(entry["observed"] / 50)
    assert entry["mass"] == pytest.approx(MASS, rel=0.02)
    assert {"luminosity", "tagging", "energy_scale", "energy_resolution"} < entry["rate_errors"].keys()


def test_the_report_states_the_limits(published):
    directory, entry = published
    pages = read_pages(directory / "limits.pdf")
    assert "95% CLs limits on 1 simulated signal" in pages[0]
    for text in (
        "peak $1$",
        f"{entry['expected']:.3g}",
        "Inclusive, expected",
        "cross section [fb]",
        "50/fb",
    ):
        assert text in pages[0]
    assert entry["selection"].split(" (")[0] in " ".join(pages)


def test_each_export_holds_the_selected_spectrum(published, tmp_path):
    directory, entry = published
    space = pyhf.Workspace(read_json(directory / "limits_workspaces" / "peak $1$.json"))
    limits = [entry["observed"], *entry["expected_band"]]
    observed, *expected = compute_pyhf_limits(space, entry["workspace_events"], limits)
    assert [observed, expected[2]] == pytest.approx([entry["observed"], entry["expected"]], rel=0.05)
    with uproot.open(directory / "limits.root") as file:
        observed, signal = (file[f"peak__1_/{name}"].values() for name in ("observed", "signal"))
    assert observed.tolist() == [space.observations[channel][0] for channel in space.channels]
    assert f"best {observed.sum():.0f} events" in entry["selection"]
    assert signal.sum() == pytest.approx(entry["efficiency"] * (1 - entry["absorbed_fraction"]))
    zipfile.ZipFile(directory / "limits_hepdata.zip").extractall(tmp_path)
    validator = FullSubmissionValidator()
    assert validator.validate(directory=str(tmp_path)), validator.get_messages()


def test_a_signal_in_the_data_is_not_excluded(toy_signal):
    result = run_hunt(make_toy_table(5000, 60, seed=1).drop(columns="label"), "inclusive")
    (entry,) = hepad.limits(result, {"peak": toy_signal}, uncertainties=NO_SHAPES).signals
    assert entry.limit.expected[2] < 60 < entry.limit.observed < 130
    assert 0.01 < entry.leading.absorbed_fraction < 0.6


def test_the_choice_is_the_same_whichever_events_have_which_mass():
    data = make_toy_features(4000, 40)[MASSES_ONLY].query("mjj < 7000")
    signal = make_toy_features(1, 600, seed=5)[MASSES_ONLY]
    choices = []
    for mass in (data["mjj"], data["mjj"].to_numpy()[::-1]):
        result = run_hunt(data.assign(mjj=mass), "inclusive", range=(2000, 7000))
        (events,) = extract_signals(DatasetSettings(signals={"peak": signal}), 1).values()
        sample = events.split_era("", 1.0, result.hunted.analysis, 0).choice
        choices.append(choose_scan_selection(list_segments(result.hunted)[0], sample, 0.05))
    assert choices[0].selection.hypothesis == choices[1].selection.hypothesis
    assert choices[0].members.tolist() == choices[1].members.tolist()


@pytest.fixture(scope="module")
def table_result(make_mass_table):
    return run_hunt(make_mass_table(20_000), "inclusive", mass="M", scores=["x"], select="y < 0")


def test_a_score_column_gives_the_limit_on_every_event_of_the_file(table_result, make_mass_table):
    signal = make_mass_table(0, 3000, seed=1)
    (entry,) = hepad.limits(table_result, {"peak": signal}).signals
    assert entry.leading.method == "x"
    assert entry.limit.expected[2] < entry.inclusive_expected / 3
    percentile = float(entry.leading.selection.split()[3].rstrip(","))
    passing = (signal["y"] < 0) & (signal["x"] > np.percentile(make_mass_table(20_000)["x"], percentile))
    assert entry.efficiency == pytest.approx(passing.mean(), abs=0.04)


def test_negative_weights_cancel_events_of_the_signal(table_result, make_mass_table):
    signal, other = make_mass_table(0, 9000, seed=1), make_mass_table(0, 900, seed=2).assign(x=-5.0)
    weighted = pd.concat([signal.assign(weight=2.0), other.assign(weight=3.0), other.assign(weight=-3.0)])
    signals = {"plain": signal, "weighted": weighted, "diluted": weighted.drop(columns="weight")}
    plain, cancelled, diluted = hepad.limits(table_result, signals, uncertainties=NO_SHAPES).signals
    assert cancelled.efficiency == pytest.approx(plain.efficiency, rel=0.05)
    assert diluted.efficiency == pytest.approx(plain.efficiency / 1.2, rel=0.05)
    assert cancelled.leading.rate_errors["signal_statistics"] > plain.leading.rate_errors["signal_statistics"]


def test_beyond_the_last_event_the_limit_is_three_events(make_mass_table):
    result = run_hunt(make_mass_table(2000), "inclusive", mass="M")
    signals = {f"at {mass}": make_mass_table(0, 2000, peak=mass) for mass in (5, 400)}
    limits = hepad.limits(result, signals)
    assert limits.signals[0].limit.calculator == "counting"
    assert 3 <= limits.signals[0].limit.observed < 3.4
    assert "outside the search range" in limits.left_out["at 5"]


def test_bad_signals_are_one_line(background, toy_signal, tmp_path):
    two_weights = toy_signal.assign(weight=toy_signal["jet1_pt"], pu_weight=np.arange(1500))
    for signals, message in (
        ({"few": toy_signal[:10]}, "10 triggered events, but a signal sample needs 30"),
        ({"bare": toy_signal.drop(columns=["jet1_nconst", "jet2_nconst"])}, "no column jet1_nconst"),
        ({"negative": toy_signal.assign(weight=-1.0)}, "the event weights sum to -1500"),
        ({"ambiguous": two_weights}, "input.simulation_weight"),
        ([tmp_path / "a" / "x.h5", tmp_path / "x.csv"], "two signal files have the stem x"),
        ([], "no signal was given"),
    ):
        with pytest.raises(InputError, match=message):
            hepad.limits(background, signals)


def test_only_the_files_of_an_earlier_run_are_replaced(make_mass_table, tmp_path):
    result = run_hunt(make_mass_table(2000), "inclusive", mass="M")
    signal = make_mass_table(0, 300, peak=400)
    for name in ("first", "second"):
        hepad.limits(result, {name: signal}, output=tmp_path)
    assert [path.name for path in (tmp_path / "limits_workspaces").iterdir()] == ["second.json"]
    (tmp_path / "limits.pdf").write_text("my notes")
    with pytest.raises(InputError, match=r"limits\.pdf: hepad would overwrite this"):
        hepad.limits(result, {"third": signal}, output=tmp_path)
    assert (tmp_path / "limits.pdf").read_text() == "my notes"
