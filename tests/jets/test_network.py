"""The jet network: its inputs, its two array libraries, and its power in real events."""

import numpy as np
import pandas as pd
import pytest
import torch
from sklearn.metrics import roc_auc_score
from toy import make_channel, make_toy_particles, make_toy_table

import hepad
from hepad.data.events import Particles
from hepad.jets.embedding import NETWORK_COLUMNS, make_embedding_columns
from hepad.jets.kinds import KINDS, PLAIN_KINDS, LabelledJets
from hepad.jets.network import WEIGHTS, apply_encoder, apply_head, compute_directions, load_weights
from hepad.jets.subjets import JET_INPUT_COUNT
from hepad.jets.substructure import cluster_events
from hepad.multijet.network_training import TrainingSettings, train_network
from hepad.search.selections import compute_scores


def compute_inputs(particles):
    return cluster_events(particles, 1.0, 2, network_jets=2).network_inputs


def make_jet(pt, eta, phi):
    return Particles(np.array([0, len(pt)]), pt, eta, phi, np.zeros(len(pt)))


def test_the_inputs_do_not_change_with_a_boost_along_the_jet():
    rng = np.random.default_rng(0)
    pt, (eta, phi) = rng.exponential(30, 40) + 1, rng.normal(0, 0.03, (2, 40))
    slow, fast = (compute_inputs(make_jet(k * pt, eta / k, phi / k))[0, 0] for k in (1, 2))
    np.testing.assert_allclose(fast, slow, rtol=5e-3)


def test_two_prongs_give_their_mass_and_momentum_fractions():
    pt, eta, phi = np.array([[900, 0, 0], [300, 0.4, 0]], float).T.copy()
    inputs = compute_inputs(make_jet(pt, eta, phi))[0, 0]
    assert inputs[0] == pytest.approx(np.sqrt(2 * 900 * 300 * (np.cosh(0.4) - 1)) + 0.5)
    assert inputs[JET_INPUT_COUNT:].reshape(12, -1)[:3, 0] == pytest.approx([0.75, 0.25, 0], abs=1e-3)
    assert (inputs > 0).all()


def test_an_embedding_is_the_same_in_any_batch_and_in_torch():
    both = compute_inputs(make_toy_particles(make_toy_table(300)))
    whole, part = (pd.DataFrame(make_embedding_columns(jets, jets[..., 0])) for jets in (both, both[77:]))
    np.testing.assert_array_equal(part, whole[77:])
    inputs = both[:, 0]
    directions = compute_directions(inputs)
    weights = {name: torch.from_numpy(values) for name, values in load_weights().items()}
    np.testing.assert_allclose(apply_encoder(weights, torch.from_numpy(inputs).log()), directions, atol=1e-4)
    assert WEIGHTS.stat().st_size < 2e6


def test_training_learns_the_kind_and_the_daughter_mass():
    inputs = compute_inputs(make_toy_particles(make_toy_table(600))).reshape(1200, -1)
    is_decay = inputs[:, 0] > np.median(inputs[:, 0])
    kind, mass = is_decay * KINDS.index("two quarks"), is_decay * 1.1 * inputs[:, 0]
    settings = TrainingSettings(epochs=12, batch_size=64, subjet_width=8, width=32, head_width=32)
    weights = train_network(LabelledJets(inputs, np.full(1200, 1500.0), kind, mass), settings, seed=0)
    prediction = apply_head(weights, apply_encoder(weights, np.log(inputs)), np.log(inputs[:, :1]))
    assert np.mean(prediction.logits.argmax(axis=1) == kind) > 0.9
    decay = KINDS.index("two quarks") - len(PLAIN_KINDS)
    components = prediction.component_logits[:, decay].argmax(axis=1)
    means = prediction.means[np.arange(1200), decay, components]
    assert np.median(np.exp(means[is_decay]) / mass[is_decay]) == pytest.approx(1, abs=0.03)


def test_the_network_separates_real_signal_events_better_than_the_shapes(shared):
    path = shared / "lhco_rnd_1000_events.h5"
    features, areas = hepad.features(path), []
    is_signal = pd.read_hdf(path).iloc[features["event"], -1].to_numpy() > 0
    for table in (features, features.drop(columns=list(NETWORK_COLUMNS))):
        channel = make_channel(table.assign(jet3_pt=0.0))  # every event is a dijet
        model = channel.region.scan_model
        covariates = model.compute_covariates(channel, model.calibrate(channel))
        hypothesis = min(
            (
                entry
                for entry in model.list_hypotheses(channel, covariates)
                if entry.description.count("2-prong") == 2
            ),
            key=lambda entry: np.abs(np.log(np.divide(entry.position, (500, 100)))).sum(),
        )
        areas.append(
            roc_auc_score(is_signal[channel.rows], compute_scores(channel, covariates, hypothesis).clip(-99))
        )
    assert areas[0] > areas[1] > 0.7
