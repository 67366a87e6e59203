"""Hunts in simulated raw events, whose jets have the network's embedding."""

import numpy as np
import pandas as pd
import pytest
from hunts import SETTINGS, run_hunt
from scipy import special
from toy import make_channel, prepare_events

import hepad
from hepad.config import DatasetSettings
from hepad.core.checksums import compute_sha256
from hepad.core.errors import InputError
from hepad.jets.embedding import EMBEDDING_COLUMNS, NETWORK_COLUMNS, SIGNAL_SCORE_COLUMNS, predict_jets
from hepad.jets.kinds import KINDS, PLAIN_KINDS
from hepad.jets.network import WEIGHTS
from hepad.loading import extract_dataset
from hepad.multijet.channels import select_all_trijets
from hepad.multijet.decays import find_decays
from hepad.multijet.dijet import compute_balance_term
from hepad.multijet.scan_model import compute_angular_term
from hepad.search.frozen import save_frozen
from hepad.search.methods import get_method
from hepad.simulation.generator import generate_features
from hepad.simulation.processes import Process
from hepad.studies.performance import CONFIGURED, evaluate_scorer
from hepad.unblinding.answers import compute_answer


def simulate(text):
    return generate_features(Process.parse(text), np.random.default_rng(1))


@pytest.fixture(scope="module")
def background():
    return simulate("qcd:4000")


@pytest.fixture(scope="module")
def signal():
    return simulate("xy:240:3900:400,150:2,3")


@pytest.fixture(scope="module")
def mixture(background, signal):
    return pd.concat([background, signal[:70]], ignore_index=True)


@pytest.fixture(scope="module")
def result(mixture):
    return run_hunt(mixture, "scan", "pae", channels={"names": ["dijet"]})


def test_the_scan_finds_the_daughters_and_the_unblinding_counts_their_prongs(result, mixture):
    summary = result.summary()
    assert (summary["verdict"], summary["method"]) == ("discovery", "scan")
    assert summary["window"][0] < 3900 < summary["window"][1]
    assert set(EMBEDDING_COLUMNS) < set(summary["features"]["scan"]) & set(summary["features"]["pae"])
    assert find_decays(*prepare_events(mixture), result)[0].prongs == (2, 3)


def test_jets_of_taus_are_not_those_of_a_standard_model_process(signal):
    taus, quarks = (make_channel(events) for events in (simulate("xy:60:4200:300,150:taus,taus"), signal))
    assert not taus.region.pair_model.has_known_jets(taus)
    assert quarks.region.pair_model.has_known_jets(quarks)


def test_an_autoencoder_ranks_the_central_signal_events_first(result, mixture):
    events = result.events
    is_central, is_signal = mixture["delta_eta"][events["event"]].to_numpy() < 1.3, events["event"] >= 4000
    assert not events["pae"][~is_central].any()
    assert events["pae"][is_central & is_signal].median() > 0.9


def test_the_performance_study_cuts_on_delta_eta_before_a_scorer_of_the_embedding(mixture):
    kinds = np.where(mixture.index < 4000, "", "signal")
    variant = evaluate_scorer(get_method("knn"), *prepare_events(mixture), kinds, 0, SETTINGS).variants[
        CONFIGURED
    ]
    is_central, curve = mixture["delta_eta"] < 1.3, variant.curves["signal"]
    assert variant.injection.selection.startswith("delta_eta < 1.3")
    assert variant.score_counts["background"].sum() == is_central[:4000].sum()
    efficiency = np.interp(is_central[:4000].mean(), curve.background_efficiency, curve.signal_efficiency)
    assert efficiency == pytest.approx(is_central[4000:].mean(), abs=0.01)


def test_the_scan_claims_nothing_in_background(background):
    assert run_hunt(background, "scan", channels={"names": ["dijet"]}).summary()["verdict"] == "none"


def test_the_compiled_ratios_are_those_of_the_network(mixture):
    channel = make_channel(mixture)
    model = channel.region.scan_model
    covariates = model.compute_covariates(channel, model.calibrate(channel))
    hypotheses = model.list_hypotheses(channel, covariates)
    index = next(
        i
        for i, entry in enumerate(hypotheses)
        if entry.description == "387 GeV (2-prong) + 148 GeV (4-prong)"
    )
    indices, values = list(model.compute_log_ratios(covariates, hypotheses))[index]

    def compute_jet_ratio(jet, kind, mass):
        prediction = predict_jets(covariates.embedding[:, jet], covariates.jet_mass[:, jet])
        logits, means, log_widths = (part[:, KINDS.index(kind) - len(PLAIN_KINDS)] for part in prediction[1:])
        variances = np.exp(2 * log_widths) + 0.03**2
        terms = special.log_softmax(logits, 1) - (np.log(mass) - means) ** 2 / variances / 2
        density = (terms - np.log(2 * np.pi * variances) / 2).max(axis=1)
        ratio = covariates.kind_ratios[:, jet, KINDS.index(kind)] + density + np.log(np.log(1200 / 20))
        return np.where(np.log(mass / (covariates.jet_mass[:, jet] + 0.5)) < 0.17, ratio, -np.inf)

    heavy, light = hypotheses[index].position
    orders = [
        compute_jet_ratio(j, "two quarks", heavy) + compute_jet_ratio(1 - j, "four quarks", light)
        for j in (0, 1)
    ]
    expected = np.maximum(*orders) + compute_angular_term(covariates) + compute_balance_term(covariates) + 3
    assert len(indices) > 20
    np.testing.assert_array_equal(indices, np.flatnonzero(expected > 4))
    np.testing.assert_allclose(values, expected[indices], atol=1e-3)


def test_an_event_has_the_same_ratio_among_any_other_events(mixture):
    channel = make_channel(mixture)
    model = channel.region.scan_model
    covariates = model.compute_covariates(channel, model.calibrate(channel))
    hypotheses = [entry for entry in model.list_hypotheses(channel, covariates) if entry.family == "one_peak"]
    ((indices, values),) = model.compute_log_ratios(covariates, hypotheses[50:51])
    (alone,) = model.compute_log_ratios(covariates.take(indices), hypotheses[50:51])
    assert len(values) > 20
    np.testing.assert_array_equal(alone.values, values)


def test_two_decays_with_a_hard_third_jet_stay_in_the_dijet_channel(signal):
    radiating = signal.assign(jet3_pt=0.3 * signal["jet1_pt"])
    assert len(make_channel(radiating)) > 0.4 * len(signal)
    assert len(make_channel(radiating.drop(columns=[*EMBEDDING_COLUMNS, *SIGNAL_SCORE_COLUMNS]))) == 0
    dataset, analysis = prepare_events(radiating)
    assert (
        len(select_all_trijets(dataset, analysis)) == np.count_nonzero(dataset.read_column("mjjj") > 0) > 150
    )


def reverse_embedding(events):
    return events.rename(columns=dict(zip(EMBEDDING_COLUMNS, EMBEDDING_COLUMNS[::-1], strict=True)))


def test_an_embedding_from_another_network_is_left_out(background, caplog):
    events = extract_dataset([background[:3500], reverse_embedding(background[3500:])], DatasetSettings(), 1)
    assert NETWORK_COLUMNS.isdisjoint(events.table.names)
    assert "not from this hepad's network" in caplog.text


def test_a_selection_rejects_the_embedding_of_another_network(result, signal):
    assert result.apply_selection(signal.round(2))["selected"].any()
    with pytest.raises(InputError, match=r"no column jet1_embedding0.*--no-embedding"):
        result.apply_selection(reverse_embedding(signal))


def test_a_frozen_model_is_rejected_if_it_takes_the_embedding_of_another_network(
    result, background, tmp_path
):
    path, models = tmp_path / "pae.safetensors", result.hunted.models["pae"]
    (tmp_path / "unused.safetensors").touch()
    save_frozen(models, path, compute_sha256(WEIGHTS))
    assert run_hunt(background, "pae", frozen=tmp_path).results[0].channels[0].scores.drift
    save_frozen(models, path, "0" * 64)
    with pytest.raises(InputError, match=r"pae\.safetensors was trained on the embedding of another version"):
        run_hunt(background, "pae", frozen=tmp_path)
    without_embedding = background[:1000].drop(columns=list(NETWORK_COLUMNS))
    save_frozen(run_hunt(without_embedding, "pae").hunted.models["pae"], path, "0" * 64)
    assert run_hunt(background, "pae", frozen=tmp_path).results[0].channels[0].scores.drift


def test_the_embedding_is_dropped_on_request_or_if_an_input_lacks_it(background):
    without = hepad.features(background[:100], embedding=False)
    assert NETWORK_COLUMNS.isdisjoint(without)
    assert NETWORK_COLUMNS.isdisjoint(hepad.features([background[100:200], without]))


def test_a_glob_takes_the_network_columns_only_if_it_matches_no_other(background):
    assert NETWORK_COLUMNS.isdisjoint(make_channel(background, features="jet*").region.user_features)
    scores = make_channel(background, features="*_score").region.user_features
    assert scores == (*SIGNAL_SCORE_COLUMNS, "jet3_signal_score")


def test_a_scorer_without_the_embedding_scores_forward_events_too(background):
    reference = background[2000:].drop(columns=list(NETWORK_COLUMNS))
    result = run_hunt(background[:2000], "knn", reference=reference, channels={"names": ["dijet"]})
    assert result.events["knn"].all()


def test_the_unblinding_fits_top_jets_with_the_network(background):
    tops = simulate("top_pair:300:3900")
    hunted = run_hunt(
        pd.concat([background, tops], ignore_index=True), "scan", channels={"names": ["dijet"]}
    ).hunted
    answer = compute_answer(hunted.hunt, hunted.dataset, hunted.analysis)
    assert [answer[f"{jet}_jet_mass"].value for jet in ("heavy", "light")] == pytest.approx(
        [173] * 2, rel=0.05
    )
    assert abs(answer["signal_events"].value - len(tops)) < 2 * answer["signal_events"].error < len(tops)
