import json
import re
from dataclasses import replace

import numpy as np
import pytest
from commands import read_json, read_pages
from hunts import run_hunt
from toy import make_toy_table

import hepad
from hepad.review.closure import list_closures
from hepad.review.segments import list_segments


@pytest.fixture(scope="module")
def published(toy_signal, tmp_path_factory):
    """The validation of events that hold a discoverable signal."""
    directory, events = tmp_path_factory.mktemp("validation"), make_toy_table(4000, 80).drop(columns="label")
    hepad.validate(events, {"peak": toy_signal}, output=directory, methods=["inclusive", "scan"])
    return (
        directory,
        read_json(directory / "validation.json"),
        " ".join(read_pages(directory / "validation.pdf")),
    )


def test_nothing_that_is_written_shows_the_excess(published):
    directory, summary, text = published
    assert sorted(path.name for path in directory.glob("[!.]*")) == ["validation.json", "validation.pdf"]
    assert not re.search(r'"(observed|verdict|window|excesses|global_\w+|local_\w+)"', json.dumps(summary))
    assert not re.search(r"(?i:discovery|evidence|gain in)|Observed", text)
    assert summary["passed"]
    tests = {"inclusive, dijet", "scan, dijet", "smooth model, dijet", "limit on peak"}
    assert {check["test"] for check in summary["checks"]} == tests


def test_the_report_has_the_checks_and_the_sensitivity(published):
    _, summary, text = published
    signal = summary["signals"]["peak"]
    assert f"Validation: all {len(summary['checks'])} checks pass" in text
    for check in summary["checks"][:6]:
        assert f"{abs(check['value']):.2f}" in text
    for part in (
        "Closure in control regions",
        f"{signal['expected']:.3g}",
        f"{signal['events_for_5_sigma']:.3g}",
    ):
        assert part in text
    assert np.all(np.diff(signal["expected_significance"]) > 0)
    assert signal["expected"] < signal["events_for_3_sigma"] < signal["events_for_5_sigma"]


def test_a_wrong_background_model_fails_its_closure():
    hunted = run_hunt(make_toy_table(6000).drop(columns="label"), "inclusive").hunted
    (segment,) = list_segments(hunted)
    # The model keeps its probabilities, while the events move to higher masses.
    shifted = np.minimum(segment.binned.bins + 4, len(segment.binned.edges) - 2)
    wrong = replace(segment, binned=replace(segment.binned, bins=shifted))
    vars(wrong)["model"] = segment.model
    outcomes = [
        all(check.passed for check in next(list_closures(hunted, [entry])).checks)
        for entry in (segment, wrong)
    ]
    assert outcomes == [True, False]
