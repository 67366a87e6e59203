"""One search in a file, or a mapping, of histograms."""

import json

import numpy as np
import pytest
import uproot
from click.testing import CliRunner
from pypdf import PdfReader
from scipy import stats

import hepad
from hepad.cli import main
from hepad.core.errors import InputError

EDGES = np.linspace(100, 500, 41)
EXPECTED = 3000 * np.exp(-np.arange(40) / 9)


def draw_counts(seed, signal_count=0):
    peak = signal_count * np.diff(stats.norm.cdf(EDGES, 300, 10))
    return np.random.default_rng(seed).poisson(EXPECTED + peak).astype(float)


def run_bumphunt(source, directory, *options):
    output = directory / "result.json"
    result = CliRunner().invoke(main, ["bumphunt", source, "-o", str(output), *map(str, options)])
    return result, json.loads(output.read_text()) if output.exists() else None


@pytest.fixture(scope="module")
def path(tmp_path_factory):
    path = tmp_path_factory.mktemp("histograms") / "spectra.root"
    with uproot.recreate(path) as file:
        for index in range(4):
            file[f"masses/m{index}"] = draw_counts(index, 350 if index == 2 else 0), EDGES
        file["masses/empty"] = np.zeros(40), EDGES
        file["masses/fractional"] = EXPECTED, EDGES
        file["other"] = draw_counts(9, 2000), EDGES
        file["fine"] = (
            np.random.default_rng(0).poisson(np.repeat(EXPECTED / 100, 100)),
            np.linspace(100, 500, 4001),
        )
    return path


def test_a_peak_in_one_histogram_of_a_glob_is_found_and_named(path, tmp_path):
    result, summary = run_bumphunt(f"{path}:masses/*", tmp_path, "--report", tmp_path / "report.pdf")
    assert result.exit_code == 0, result.output
    assert (summary["verdict"], summary["variable"]) == ("discovery", "masses/m2")
    assert summary["mass"] == pytest.approx(300, rel=0.02)
    assert [excess["variable"] for excess in summary["excesses"]] == ["masses/m2"]
    assert {entry["channel"] for entry in summary["untested"]} == {"masses/empty", "masses/fractional"}
    single = run_bumphunt(f"{path}:masses/m2", tmp_path)[1]
    assert single["variable"] == "masses/m2"
    assert summary["log_global_p"] == pytest.approx(
        single["log_global_p"] + np.log(summary["spectrum_count"])
    )
    assert "highest local significance" in PdfReader(tmp_path / "report.pdf").pages[0].extract_text()


def test_rebinning_sums_adjacent_bins(path, tmp_path):
    assert "--rebin 2" in run_bumphunt(f"{path}:fine", tmp_path)[0].output
    summary = run_bumphunt(f"{path}:fine", tmp_path, "--rebin", 100)[1]
    counts = uproot.open(path)["fine"].values().reshape(40, 100).sum(axis=1)
    expected = hepad.bumphunt(EDGES, counts).summary()
    assert (summary["window"], summary["observed"]) == (expected["window"], expected["observed"])
    in_python = hepad.bumphunt(uproot.open(path)["fine"], rebin=100).summary()
    assert in_python["global_p"] == pytest.approx(summary["global_p"])


def test_a_mapping_takes_known_backgrounds():
    histograms = {f"m{index}": (EDGES, draw_counts(index, 350 if index == 1 else 0)) for index in range(3)}
    summary = hepad.bumphunt(histograms, expected=dict.fromkeys(histograms, EXPECTED)).summary()
    assert (summary["verdict"], summary["variable"], summary["spectrum_count"]) == ("discovery", "m1", 3)


def test_a_spectrum_that_fails_its_checks_invalidates_no_other():
    short = EDGES[:4], draw_counts(0)[:3]
    assert hepad.bumphunt(*short).summary()["verdict"] == "invalid"
    summary = hepad.bumphunt({"short": short, "smooth": (EDGES, draw_counts(0))}).summary()
    assert summary["verdict"] == "none"
    assert [(entry["channel"], entry["has_failed_check"]) for entry in summary["untested"]] == [
        ("short", True)
    ]


@pytest.mark.parametrize(
    ("glob", "message"),
    [
        ("none*", "no histogram matches"),
        ("masses/f*", "none of the 1 histograms"),
        ("m*,other", "no background"),
    ],
)
def test_an_unusable_glob_is_rejected_with_its_cause(path, tmp_path, glob, message):
    result, summary = run_bumphunt(f"{path}:{glob}", tmp_path)
    assert message in result.output
    assert summary is None


def test_too_many_histograms_are_rejected():
    with pytest.raises(InputError, match="to 20,000"):
        hepad.bumphunt(dict.fromkeys(range(20_001)))
