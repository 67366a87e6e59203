"""Substructure taggers: how much more a jet looks like a quark, or like 2, 3 or 4 prongs, than like QCD.

They are trained on simulation, with daughter masses drawn from a continuum and QCD weighted to the same
masses, so they favour no mass. They only rank events: a poor tagger costs sensitivity, never calibration.
"""

from pathlib import Path

import numpy as np
import pandas as pd
import safetensors.numpy
from scipy import special

from hepad.core.files import write_atomically
from hepad.core.parallel import limit_blas_threads
from hepad.core.types import Array
from hepad.jets.kinematics import get_jet_column
from hepad.multijet.shapes import SHAPES, compute_jet_shapes, compute_shape_ranks, fit_shape_ranks
from hepad.search.smooth_model.perceptron import Perceptron, Schedule, minimise_loss

PRONGS = (1, 2, 3, 4)
WEIGHTS = Path(__file__).with_name("taggers.safetensors")
_NETWORK = Perceptron((2 * len(SHAPES) + 1, 48, 48, len(PRONGS)))
_LAYER_NAMES = ("0", "2", "4")  # in the file, which has the layout of torch's Sequential
_SCHEDULE = Schedule(epochs=40, batch_size=512, learning_rate=5e-3)
_INFERENCE_BATCH = 4096
_MASKING_RATE = 0.15  # training masks shapes, so that one network serves tables that lack some


def compute_tags(ranks: Array, mass: Array) -> Array:
    """Return log-likelihood ratios against QCD, for jets with these shape `ranks` and `mass`.

    Column n is for n prongs; column 0, for no hypothesis, is 0.
    """
    stored = safetensors.numpy.load_file(WEIGHTS)
    layers = [np.vstack([stored[f"{name}.weight"].T, stored[f"{name}.bias"]]) for name in _LAYER_NAMES]
    parameters = np.concatenate(layers, axis=None)
    tags = np.zeros((len(mass), 1 + len(PRONGS)), np.float32)
    with limit_blas_threads():
        for start in range(0, len(mass), _INFERENCE_BATCH):
            rows = slice(start, start + _INFERENCE_BATCH)
            tags[rows, 1:] = _NETWORK.compute_outputs(parameters, _encode_inputs(ranks[rows], mass[rows]))[0]
    return tags


def train_taggers(events: pd.DataFrame, path: Path, seed: int) -> None:
    """Train on simulated `events` with the columns `prongs` and `true_mass`; save the weights to `path`."""
    shapes = np.concatenate([compute_jet_shapes(events, jet) for jet in (1, 2)])
    mass = np.concatenate([get_jet_column(events, jet, "mass") for jet in (1, 2)])
    prongs, true_mass = (np.tile(events[name], 2) for name in ("prongs", "true_mass"))
    is_contained = (true_mass == 0) | (np.abs(mass - true_mass) < 0.15 * true_mass + 15)
    ranks = compute_shape_ranks(shapes, mass, fit_shape_ranks(shapes[prongs == 0], mass[prongs == 0]))
    ranks = ranks[is_contained]
    mass = mass[is_contained]
    prongs = prongs[is_contained]
    weights = _compute_weights(mass, prongs)
    rng = np.random.default_rng(seed)

    def compute_gradient(parameters: Array, rows: Array) -> Array:
        """Return the gradient of the weighted binary cross-entropy."""
        masked = np.where(rng.random((len(rows), len(SHAPES))) < _MASKING_RATE, np.nan, ranks[rows])
        logits, pull_back = _NETWORK.compute_outputs(parameters, _encode_inputs(masked, mass[rows]))
        residuals = special.expit(logits) - (prongs[rows, None] > 0)
        return pull_back(np.multiply(weights[rows] / logits.size, residuals, dtype=np.float32))

    start = _NETWORK.draw_parameters(rng)
    parameters = minimise_loss(compute_gradient, start, np.arange(len(mass)), _SCHEDULE, rng)
    stored: dict[str, Array] = {}
    for name, layer in zip(_LAYER_NAMES, _NETWORK.split_layers(parameters), strict=True):
        stored |= {f"{name}.weight": layer[:-1].T.copy(), f"{name}.bias": layer[-1]}
    with write_atomically(path) as temporary_path:
        temporary_path.write_bytes(safetensors.numpy.save(stored))


def _encode_inputs(ranks: Array, mass: Array) -> Array:
    columns = [np.nan_to_num(ranks), np.isnan(ranks), np.log(mass.clip(40, 1200) / 250)[:, None]]
    return np.hstack(columns, dtype=np.float32)


def _compute_weights(mass: Array, prongs: Array) -> Array:
    """Return weights that give each tagger's signal and QCD the same total in every bin of `mass`."""
    weights = np.zeros((len(mass), len(PRONGS)))
    for index, kind in enumerate(PRONGS):
        bins = np.digitize(mass, np.geomspace(50, 1100, 25)) * (kind > 1)  # mass separates quarks
        signal, qcd = (np.bincount(bins, prongs == value, 26) for value in (kind, 0))
        weights[:, index] = (prongs == kind) + (prongs == 0) * (signal / np.maximum(qcd, 1))[bins]
    return weights / weights.mean(axis=0)
