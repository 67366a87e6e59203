"""The answers for jets: with a large signal, without momenta, and outside the validated range."""

import numpy as np
import pandas as pd
import pytest
from blind_records import NO_MOMENTA, freeze_hunt, run_quick_hunt
from toy import HEAVY, LIGHT, MASS, make_channel, make_toy_features, make_toy_table, make_trijet_table

import hepad
from hepad.core.types import Interval
from hepad.measurement.variations import FitOptions
from hepad.multijet.decays import Decay, compute_covariates, find_decays
from hepad.multijet.measurement import measure_decays
from hepad.multijet.peak_fit import InitialPeak
from hepad.search.settings import SearchSettings
from hepad.unblinding.answers import compute_answer, compute_blind_measurements

MASS_NAMES = ("mass", "heavy_jet_mass", "light_jet_mass")


def mix_shared_samples(shared, process, background_count, signal_count):
    signals = pd.read_parquet(shared / "simulated_signals.parquet")
    signal = signals[signals.pop("process") == process][:signal_count]
    background = pd.read_parquet(shared / "simulated_background.parquet")[:background_count]
    return hepad.features(pd.concat([background, signal], ignore_index=True))


def make_decay(features, scale=1.0, masks=()):
    channel = make_channel(features, masks=masks)
    initial = InitialPeak(scale * MASS, (scale * HEAVY, scale * LIGHT))
    return Decay(channel, compute_covariates(channel), initial, (2, 2), channel.variable.masks)


def measure_toy(features, scale=1.0, radius=1.0, selection=None):
    return measure_decays([make_decay(features, scale)], radius, selection, with_variations=False)


@pytest.fixture(scope="module")
def features():
    return make_toy_features(20_000, 300)


@pytest.fixture(scope="module")
def nominal(features):
    measurement, notes = measure_toy(features)
    assert measurement.is_calibrated
    assert not notes
    return measurement


@pytest.mark.parametrize(("signal_count", "method"), [(3000, "scan"), (7000, "inclusive")])
def test_the_answers_hold_for_a_large_signal(shared, signal_count, method):
    features = mix_shared_samples(shared, "xy_3500_500_100", 30_000, signal_count)
    answer = compute_answer(*run_quick_hunt(features, method)[:3])
    for name, truth, max_error in zip(
        (*MASS_NAMES, "signal_events"), (3500, 500, 100, signal_count), (0.01, 0.02, 0.03, 0.12), strict=True
    ):
        assert abs(answer[name].value - truth) < answer[name].error < max_error * truth


def test_the_background_does_not_imitate_a_peak_with_empty_sidebands(shared):
    features = mix_shared_samples(shared, "xy_3823_732_378", 18_000, 6000)
    answer = compute_answer(*run_quick_hunt(features)[:3])
    for name, truth in zip((*MASS_NAMES, "signal_events"), (3823, 732, 378, 6000), strict=True):
        assert abs(answer[name].value - truth) < 2 * answer[name].error


@pytest.mark.parametrize("columns", [slice(None), NO_MOMENTA], ids=["with momenta", "without"])
def test_a_toy_with_a_quarter_of_signal_has_two_daughters(columns):
    hunt, dataset, analysis, _ = run_quick_hunt(make_toy_features(9000, 3000)[columns])
    (decay,) = find_decays(dataset, analysis, hunt)
    peak = decay.fit_peak(FitOptions())
    assert [value for value, _ in (peak.mass, *peak.inner)] == pytest.approx([MASS, HEAVY, LIGHT], rel=0.015)
    assert peak.events.value == pytest.approx(3000, rel=0.15)


@pytest.fixture(scope="module")
def plain_resonance():
    """Background events, three times as likely to be kept at `MASS`."""
    features = make_toy_features(200_000)
    probability = 0.25 + 0.5 * np.exp(-0.5 * (np.log(features["mjj"] / MASS) / 0.03) ** 2)
    return features[np.random.default_rng(0).random(len(features)) < probability]


@pytest.mark.parametrize("columns", [slice(None), NO_MOMENTA], ids=["with momenta", "without"])
def test_a_resonance_whose_jets_are_like_the_background_has_no_daughters(plain_resonance, columns):
    hunt, dataset, analysis, _ = run_quick_hunt(plain_resonance[columns])
    (decay,) = find_decays(dataset, analysis, hunt)
    assert decay.initial.kind == "plain"
    assert decay.fit_peak(FitOptions()).mass.value == pytest.approx(MASS, rel=0.02)


def test_a_trijet_excess_gives_its_intermediate_mass():
    trijets = make_trijet_table(4000, 300).drop(columns="label")
    features = hepad.features(pd.concat([trijets, make_toy_table(4000)])[trijets.columns].fillna(0))
    measurement = freeze_hunt(*run_quick_hunt(features, "scan")).findings.measurement
    assert measurement.kind == "pair"
    masses = [measurement.answer[name].value for name in ("mass", "intermediate_mass")]
    assert masses == pytest.approx([MASS, MASS / 2], rel=0.03)


def test_a_table_without_momenta_gives_the_same_answers_with_a_note(features, nominal):
    blind = freeze_hunt(*run_quick_hunt(features[NO_MOMENTA], "scan"))
    answer, summary = blind.findings.measurement.answer, blind.summarise_findings()
    for name in (*MASS_NAMES, "signal_events"):
        assert abs(answer[name].value - nominal.answer[name].value) < answer[name].error
    assert answer["signal_events"].error > nominal.answer["signal_events"].error
    assert summary["is_calibrated"] is False
    assert "no jet momenta" in summary["notes"][0]


def test_the_real_black_box_1_gives_its_masses_and_yield(shared):
    table = pd.read_parquet(shared / "lhco_bb1_sample.parquet")
    features = hepad.features(table[(table["label"] == 1) | (table["event"] % 5 == 0)])
    answer = compute_answer(*run_quick_hunt(features, "scan")[:3])
    assert [answer[name].value for name in MASS_NAMES] == pytest.approx([3823, 732, 378], rel=0.04)
    assert abs(answer["signal_events"].value - 834) < 2 * answer["signal_events"].error


def test_a_mask_in_the_sideband_or_on_the_peak_keeps_the_yield(features, nominal):
    for mask in (Interval(3200, 3400), Interval(3850, 3900)):
        peak = make_decay(features, masks=[mask]).fit_peak(FitOptions())
        assert abs(peak.events.value - nominal.fitted.value) < 1.5 * peak.events.error
        projection = peak.projections[0]
        is_masked = (projection.edges[1:] > mask.low) & (projection.edges[:-1] < mask.high)
        assert (projection.observed + projection.signal + projection.background)[is_masked].max() < 1e-3


def test_the_scan_and_the_answers_take_the_daughters_from_the_groomed_mass():
    table = make_toy_table(20_000, 300).drop(columns="label")
    rng = np.random.default_rng(0)
    for jet in ("jet1", "jet2"):
        table[f"{jet}_msoftdrop"] = table[f"{jet}_mass"]
        table[f"{jet}_mass"] += rng.uniform(60, 200, len(table))
    hunt, dataset, analysis = run_quick_hunt(hepad.features(table, groomed_mass="msoftdrop"), "scan")[:3]
    assert hunt.finding.test.masses["heavy_jet_mass"] == pytest.approx(HEAVY, rel=0.05)
    assert analysis.regions[0].user_features == ()
    measured = compute_blind_measurements(hunt, dataset, analysis, SearchSettings(), radius=None)
    assert measured.measurement.answer["light_jet_mass"].value == pytest.approx(LIGHT, rel=0.15)
    assert [note.split(",")[0] for note in measured.notes] == [
        "The jet masses are groomed",
        "The jets' radius is unknown",
    ]


def test_another_radius_gives_no_yield(features, nominal):
    measurement, (note,) = measure_toy(features, radius=0.8)
    assert "radius of 0.8" in note
    assert "signal_events" not in measurement.answer
    assert measurement.answer["heavy_jet_mass"].error > 2 * nominal.answer["heavy_jet_mass"].error


def test_another_trigger_and_mass_widen_the_errors(features, nominal):
    columns = [name for name in features if name == "mjj" or name.endswith(("_pt", "_mass"))]
    measurement, notes = measure_toy(features.assign(**features[columns] * 0.6), scale=0.6)
    assert ["outside the simulated range" in notes[0], "leading jets start at 7" in notes[1]] == [True, True]
    assert not measurement.is_calibrated
    for name, (value, error) in measurement.answer.items():
        assert error / value > 1.5 * nominal.answer[name].error / nominal.answer[name].value


def test_a_signal_that_is_the_majority_is_declared():
    (note,) = measure_toy(make_toy_features(1000, 2000))[1]
    assert "More than 25% of the events are signal" in note


def test_a_selection_is_declared(features, nominal):
    measurement, (note,) = measure_toy(features, selection="delta_eta < 3")
    assert "delta_eta < 3" in note
    assert measurement.answer["signal_events"].error > nominal.answer["signal_events"].error
