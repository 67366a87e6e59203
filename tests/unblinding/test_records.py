"""The blind record on sparse events, its exports, and the log of openings."""

import numpy as np
import pytest
import uproot
from toy import make_toy_dataset

from hepad.core.errors import InputError
from hepad.report.formatting import format_p_value
from hepad.search.hunt import run_hunt
from hepad.search.settings import HuntSettings
from hepad.stats.significance import PValue
from hepad.unblinding.answers import compute_blind_measurements
from hepad.unblinding.checksums import AnalysisChecksums
from hepad.unblinding.exports import write_histograms
from hepad.unblinding.openings import log_opening, read_openings
from hepad.unblinding.record import BlindResult

CHECKSUMS = AnalysisChecksums("data", "config", "code")


@pytest.fixture(scope="module")
def blind():
    """The record of background alone, in a range that reaches far beyond the last event."""
    (dataset, analysis), settings = (
        make_toy_dataset(1000),
        HuntSettings.validate_config({"methods": ["inclusive"], "search": {"range": (3000, 7000)}}),
    )
    hunt = run_hunt(dataset, analysis, settings)
    return BlindResult(
        hunt, compute_blind_measurements(hunt, dataset, analysis, settings.search), (), CHECKSUMS, None
    )


def test_nearly_empty_bins_give_limits(blind):
    summary = blind.summarise_findings()
    assert summary["answer"]["mass"]["value"] is None
    assert summary["limits"]


def test_histograms_are_written_under_any_name(blind, tmp_path):
    path = tmp_path / "run::1.root"
    write_histograms(blind, path)
    assert list(tmp_path.iterdir()) == [path]
    with path.open("rb") as stream, uproot.open(stream) as file:
        counts = file["inclusive_dijet/observed"].values()
    np.testing.assert_array_equal(counts, blind.hunt.finding.test.hunt.spectrum.observed)


@pytest.mark.parametrize("line", ['{"time": "20', "7", '{"format_version": 1}'])
def test_a_damaged_log_is_named(tmp_path, line):
    log = tmp_path / "openings.jsonl"
    log_opening(log, [], CHECKSUMS, {})
    assert [opening.seal for opening in read_openings(log)] == [CHECKSUMS]
    log.write_text(log.read_text() + line)
    with pytest.raises(InputError, match=r"openings\.jsonl: line 2"):
        read_openings(log)


@pytest.mark.parametrize(
    ("log10_p", "text"), [(-2, "0.01"), (-6.5, "3.2e-7"), (-7.001, "1.0e-7"), (-5e6, "1.0e-5000000")]
)
def test_a_p_value_is_printed_at_any_depth(log10_p, text):
    assert format_p_value(PValue(log10_p * np.log(10))) == f"p = {text}"
