"""The answers and limits for a table without jets, at any scale."""

import numpy as np
import pandas as pd
import pytest
from blind_records import freeze_hunt, make_spectrum_table, run_quick_hunt
from scipy import special

from hepad.stats.estimates import Estimate, format_estimate
from hepad.unblinding.answers import compute_answer
from hepad.unblinding.robustness import VARIATIONS, rerun_method
from hepad.unblinding.spectrum_fit import PeakShape, fit_spectrum_peak


@pytest.mark.parametrize("signal_count", [200, 5000])
def test_the_pulls_of_a_gaussian_peak_are_nearly_standard(signal_count):
    edges, rng = np.geomspace(2.8, 3.43, 41), np.random.default_rng(0)
    mean = 100 * (edges[1:] / 3) ** -4 + signal_count * np.diff(special.ndtr((edges - 3.1) / 0.031))
    peaks = [
        fit_spectrum_peak(edges, rng.poisson(mean), np.ones(40, bool), PeakShape(3.11, 0.035))
        for _ in range(20)
    ]
    estimates = np.array([[peak.events, peak.mass] for peak in peaks])
    pulls = (estimates[..., 0] - [signal_count, 3.1]) / estimates[..., 1]
    assert (np.abs(pulls.mean(axis=0)) < 0.8).all()
    assert ((pulls.std(axis=0) > 0.5) & (pulls.std(axis=0) < 1.4)).all()


@pytest.mark.parametrize("mass", [3.1e-3, 3.1, 3.1e6])
def test_a_peak_is_measured_at_any_scale(mass):
    blind = freeze_hunt(*run_quick_hunt(make_spectrum_table(mass, 600), mass="m", resolution=0.01))
    answer = blind.summarise_findings()["answer"]
    assert answer["heavy_jet_mass"] == answer["light_jet_mass"] == {"value": None, "error": None}
    assert abs(answer["mass"]["value"] - mass) < 3 * answer["mass"]["error"] < 0.005 * mass
    assert abs(answer["signal_events"]["value"] - 600) < 3 * answer["signal_events"]["error"] < 300


@pytest.fixture(scope="module")
def score_hunt():
    return run_quick_hunt(make_spectrum_table(3.1, 120), mass="m", resolution=0.01, scores="tagger")


def test_the_yield_of_a_selected_peak_is_that_before_the_selection(score_hunt):
    assert score_hunt[0].finding.method == "tagger"
    measurement = freeze_hunt(*score_hunt).findings.measurement
    events, mass = measurement.answer["signal_events"], measurement.answer["mass"]
    assert len(measurement.projections) == 2
    assert measurement.fitted.value <= events.value
    assert abs(events.value - 120) < 2.5 * events.error
    assert abs(mass.value - 3.1) < 3 * mass.error


@pytest.mark.parametrize("variation", VARIATIONS)
def test_a_score_column_is_rerun(score_hunt, variation):
    rerun = rerun_method(variation, "tagger", *score_hunt[1:])
    assert rerun.verdict in ("discovery", "evidence")
    assert rerun.window.low < 3.1 < rerun.window.high


def test_a_rerun_with_too_few_events_gives_the_reason():
    _, *arguments = run_quick_hunt(make_spectrum_table(3.1, 0, 80), mass="m")
    rerun = rerun_method("first_half", "inclusive", *arguments)
    assert rerun.verdict is None
    assert "too few events" in rerun.reason


def test_a_neighbouring_peak_is_left_out():
    table = make_spectrum_table(3.1, 3000)
    neighbour = table[:1000].assign(m=np.random.default_rng(1).normal(3.3, 0.033, 1000))
    answer = compute_answer(*run_quick_hunt(pd.concat([table, neighbour]), mass="m", resolution=0.01)[:3])
    assert abs(answer["signal_events"].value - 3000) < 2.5 * answer["signal_events"].error < 400


def test_limits_avoid_a_mask_and_are_not_lowered_by_it():
    table, settings = (
        make_spectrum_table(0.5, 0),
        {"mass": "m", "resolution": 0.02, "search": {"range": (0.4, 0.6)}},
    )
    unmasked, masked = (
        {limit.mass: limit for limit in blind.findings.limits[0].limits}
        for blind in (
            freeze_hunt(*run_quick_hunt(table, masks=masks, **settings)) for masks in ([], [(0.48, 0.51)])
        )
    )
    assert len(unmasked) >= 13
    assert len(masked) >= 8
    assert not any(0.47 < mass < 0.52 for mass in masked)
    for mass in masked.keys() & unmasked.keys():
        assert 0.8 < masked[mass].expected[2] / unmasked[mass].expected[2] < 3


def test_the_j_psi_is_measured_in_real_collisions(shared):
    table = pd.read_parquet(shared / "cms_dimuon_2011.parquet", columns=["M"])
    hunt = run_quick_hunt(table, search={"range": (2.0, 5.0)}, mass="M", resolution=0.01)
    answer = compute_answer(*hunt[:3])
    assert answer["mass"].value == pytest.approx(3.0969, rel=0.003)
    counts = np.histogram(table["M"], [2.6, 2.85, 3.35, 3.6])[0]
    assert answer["signal_events"].value == pytest.approx(counts[1] - counts[0] - counts[2], rel=0.1)


@pytest.mark.parametrize(
    ("estimate", "text"),
    [
        (Estimate(3827.4, 34.2), "3,827 ± 34"),
        (Estimate(3.09412, 0.00083), "3.09412 ± 0.00083"),
        (Estimate(3.1e-9, 2e-11), "(310.0 ± 2.0)e-11"),
        (Estimate(0.0, 0.0), "0.0 ± 0.0"),
    ],
)
def test_an_estimate_is_printed_to_the_precision_of_its_error(estimate, text):
    assert format_estimate(estimate) == text
