"""The hand-written gradients and Adam, against torch's."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
import safetensors.numpy
import torch
from hunts import SETTINGS
from toy import make_channel, make_toy_table

import hepad
from hepad.analysis.scan_model import ModelCapacity
from hepad.multijet import taggers
from hepad.search.scanning.segments import bin_segments
from hepad.search.smooth_model.density import Density
from hepad.search.smooth_model.perceptron import Perceptron, Schedule, minimise_loss


@pytest.fixture(scope="module")
def binned():
    return next(bin_segments(make_channel(hepad.features(make_toy_table(3000))), SETTINGS.search))[0]


def apply_torch_layers(perceptron, parameters, inputs):
    for index, layer in enumerate(perceptron.split_layers(parameters)):
        inputs = (torch.nn.functional.silu(inputs) if index else inputs) @ layer[:-1] + layer[-1]
    return inputs


def compute_torch_logits(density, parameters, inputs, threshold_bins):
    shift, weights = parameters[: len(density.directions)], parameters[len(density.directions) :]
    outputs = apply_torch_layers(density.tilt, weights, inputs)
    terms, turn_on = outputs[:, : len(density.basis)], outputs[:, len(density.basis) :]
    logits = torch.tensor(density.start) + shift @ torch.tensor(density.directions)
    logits = logits + terms @ torch.tensor(density.basis)
    if turn_on.shape[1] == 1:
        logits = logits + turn_on * torch.tensor(density.turn_on.shapes[threshold_bins])
    else:
        location, log_width, baseline = turn_on.split(1, dim=1)
        distances = torch.tensor(density.turn_on.distances) + 4 * torch.nn.functional.softplus(location + 0.5)
        logits = logits + ((distances / (1 + log_width.exp())).sigmoid() + (2 * baseline - 1).sigmoid()).log()
    is_allowed = density.is_unmasked & (np.arange(len(density.start)) >= threshold_bins[:, None])
    return logits.masked_fill(torch.tensor(~is_allowed), -torch.inf)


@pytest.mark.parametrize("has_threshold", [True, False])
@pytest.mark.parametrize("capacity", [ModelCapacity(), ModelCapacity(6, 2, (8,))])
def test_the_probabilities_and_their_gradient_match_torch(binned, has_threshold, capacity):
    if not has_threshold:
        covariates = replace(binned.covariates, threshold_mass=None)
        binned = replace(binned, covariates=covariates, threshold_bins=0 * binned.bins)
    rng, density = np.random.default_rng(0), Density.from_events(binned, 5, capacity)
    density = replace(density, is_unmasked=np.arange(len(density.start)) != 20)
    binned = binned.take(binned.bins != 20)
    inputs = rng.standard_normal((len(binned.bins), 5), np.float32)
    parameters = 0.25 * rng.standard_normal(len(density.draw_parameters(rng)), np.float32)

    tensor = torch.tensor(parameters, requires_grad=True)
    logits = compute_torch_logits(density, tensor, torch.tensor(inputs), binned.threshold_bins)
    torch.nn.functional.cross_entropy(logits, torch.tensor(binned.bins)).backward()

    probabilities = density.compute_probabilities(parameters, inputs, binned.threshold_bins)[0]
    np.testing.assert_allclose(probabilities, logits.softmax(dim=1).detach(), rtol=1e-3, atol=1e-12)
    assert not probabilities[logits.isinf()].any()
    gradient = density.compute_gradient(parameters, inputs, binned.threshold_bins, binned.bins)
    np.testing.assert_allclose(gradient, tensor.grad, rtol=1e-3, atol=1e-5)


def test_the_optimiser_matches_torch():
    rng, perceptron, step_count = np.random.default_rng(0), Perceptron((3, 8, 2)), 40
    start, inputs = perceptron.draw_parameters(rng), rng.standard_normal((50, 3), np.float32)

    def compute_gradient(parameters, rows):
        outputs, pull_back = perceptron.compute_outputs(parameters, inputs[rows])
        return pull_back(2 * (outputs - inputs[rows, :2]))

    result = minimise_loss(compute_gradient, start, np.arange(50), Schedule(step_count, 50, 0.01), rng)

    tensor, data = torch.tensor(start, requires_grad=True), torch.tensor(inputs)
    optimiser = torch.optim.Adam([tensor])
    for step in range(step_count):
        optimiser.param_groups[0]["lr"] = 0.01 * min((step + 1) / 4, 1 - step / step_count)
        optimiser.zero_grad()
        (apply_torch_layers(perceptron, tensor, data) - data[:, :2]).square().sum().backward()
        optimiser.step()
    assert np.abs(result - start).max() > 0.1
    np.testing.assert_allclose(result, tensor.detach(), atol=1e-4)


def test_retrained_taggers_separate_their_kinds_and_have_the_shipped_layout(tmp_path, monkeypatch):
    rng, prongs = np.random.default_rng(0), np.tile([0, 0, 1, 2, 3, 4], 1000)
    events = pd.DataFrame({"prongs": prongs, "true_mass": 0.0})
    for jet in (1, 2):
        events[f"jet{jet}_mass"] = rng.uniform(100, 500, len(prongs))
        events[f"jet{jet}_tau21"] = rng.normal(0.6 - 0.3 * (prongs == 2), 0.1)
    shipped = safetensors.numpy.load_file(taggers.WEIGHTS)
    monkeypatch.setattr(taggers, "WEIGHTS", tmp_path / "taggers.safetensors")

    taggers.train_taggers(events, taggers.WEIGHTS, 0)

    stored = safetensors.numpy.load_file(taggers.WEIGHTS)
    assert {name: a.shape for name, a in stored.items()} == {name: a.shape for name, a in shipped.items()}
    ranks = np.full((2, 6), np.nan)
    ranks[:, 0] = -3, 0
    two_pronged, typical = taggers.compute_tags(ranks, np.full(2, 300.0))
    assert two_pronged[2] > 2 > -2 > typical[2]
    assert abs(typical[3]) < 0.5
