"""A peak must add events: sculpting is named and is no claim, and a signal passes the same check."""

import os
from functools import partial

import numpy as np
import pytest
from feature_tables import (
    add_signal,
    make_background,
    make_local_shift_table,
    make_missing_value_table,
    make_trained_score_table,
    make_two_background_table,
)
from hunts import run_hunt
from sklearn.covariance import EmpiricalCovariance

import hepad
from hepad.report.peak_origins import build_peak_origins_section
from hepad.studies.sculpting import run_sculpting_trial

STUDY_SIZE = int(os.environ.get("HEPAD_SCULPTED_TABLES", 0))
run_table_hunt = partial(run_hunt, mass="m", threads=1)


class MahalanobisDetector(EmpiricalCovariance):
    def score_samples(self, features):
        return -self.mahalanobis(features)


def get_page_text(hunt):
    return " ".join(paragraph.text for paragraph in build_peak_origins_section(hunt))


@pytest.mark.parametrize(
    ("make_table", "method", "keywords", "source"),
    [
        (make_trained_score_table, "inclusive", {"score": "bdt"}, "bdt"),
        (partial(make_local_shift_table, shift=0.5), "inclusive", {"score": "bdt"}, "bdt"),
        (partial(make_local_shift_table, shift=1), "scan", {"features": ["bdt", "y"]}, "bdt"),
        (partial(make_local_shift_table, shift=2), MahalanobisDetector(), {"features": ["bdt", "y"]}, "bdt"),
        (make_missing_value_table, "scan", {"features": ["x", "y"]}, "x"),
        (partial(make_missing_value_table, value=0.0, fraction=0.3), "scan", {"features": ["x", "y"]}, "x"),
    ],
)
def test_a_sculpted_peak_is_no_claim_and_its_source_is_named(make_table, method, keywords, source):
    hunt = run_table_hunt(make_table(0), method, **keywords)
    summary = hunt.summary()
    assert (summary["verdict"], summary["excesses"]) == ("none", [])
    assert {peak["source"] for peak in summary["sculpted_peaks"]} == {source}
    assert f"sculpted by {source}" in get_page_text(hunt)


@pytest.mark.parametrize("seed", range(3))
def test_the_turn_on_of_a_second_background_is_no_claim(seed):
    assert run_table_hunt(make_two_background_table(seed), "inclusive", score="x").finding.verdict == "none"


def test_a_signal_with_a_missing_feature_is_still_discovered():
    table = add_signal(make_background(), 300)
    table.loc[20_000:, "x"] = np.nan
    hunt = run_table_hunt(table, "scan", features=["x", "y"])
    assert hunt.finding.verdict == "discovery"
    assert "missing" in hunt.finding.test.selection
    assert "adds events" in get_page_text(hunt)


def test_a_signal_is_discovered_beside_a_sculpted_peak():
    table = add_signal(make_missing_value_table(0, fraction=0.5), 100, y=3)
    table.loc[10_000:, "m"] += 60
    summary = run_table_hunt(table, "scan", features=["x", "y"]).summary()
    assert [round(excess["mass"], -1) for excess in summary["excesses"]] == [220]
    assert [peak["source"] for peak in summary["sculpted_peaks"]] == ["x"]


def test_the_report_says_when_the_check_had_no_power():
    hunt = run_table_hunt(make_missing_value_table(0, fraction=0.04), "scan", features=["x", "y"])
    assert hunt.finding.is_claim
    assert not hunt.summary()["sculpting_test"]["has_power"]
    assert "had no power" in get_page_text(hunt)


@pytest.mark.parametrize("seed", range(STUDY_SIZE) if STUDY_SIZE else [0, 6])
def test_a_table_of_the_study_gives_no_discovery(seed):
    """With HEPAD_SCULPTED_TABLES=100 this is the whole study."""
    trial = run_sculpting_trial(seed, partial(hepad.hunt, methods=["inclusive", "scan"], threads=1))
    assert trial.verdict != "discovery"
    assert STUDY_SIZE or (trial.verdict == "none" and trial.sources)
