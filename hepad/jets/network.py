"""The jet network: from a jet's subjets to a direction in 16 dimensions, and from that to likelihood ratios.

The encoder pools a small perceptron over the subjets, and adds the inputs of the jet as a whole. The head
gives the odds of each of KINDS, and for each decay a Gaussian mixture in ln(daughter mass). Both take NumPy
arrays, so that extraction needs no torch, or the tensors that training differentiates.
"""

from collections.abc import Mapping
from functools import cache
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import safetensors.numpy

from hepad.core.types import Array
from hepad.jets.kinds import DECAY_PRONGS, KINDS

WEIGHTS = Path(__file__).with_name("network.safetensors")
EMBEDDING_SIZE = 16
COMPONENT_COUNT = 3
HEAD_OUTPUT_COUNT = len(KINDS) + len(DECAY_PRONGS) * COMPONENT_COUNT * 3
_BATCH_ROWS = 128  # these stay in the cache

Weights = Mapping[str, Any]


class Prediction(NamedTuple):
    """The head's output. The last three are (jet, decay, component), of the mixture in ln(mass / GeV)."""

    logits: Any  # (jet, kind)
    component_logits: Any
    means: Any
    log_widths: Any


@cache
def load_weights(dtype: str = "float32") -> dict[str, Array]:
    """Return the shipped weights, as arrays of `dtype`."""
    return {name: values.astype(dtype) for name, values in safetensors.numpy.load_file(WEIGHTS).items()}


def apply_encoder(weights: Weights, log_inputs: Any) -> Any:
    """Return a unit vector for each jet, given the logarithms of their inputs from `subjets.py`."""
    inputs = (log_inputs - weights["input.mean"]) * weights["input.scale"]
    jet_width, subjet_width = len(weights["context.weight"]), len(weights["subjet1.weight"])
    jets, subjets = inputs[:, :jet_width], inputs[:, jet_width:].reshape(-1, subjet_width)
    context = _apply_layer(weights, "context", jets)
    hidden = (subjets @ weights["subjet1.weight"]).reshape(len(jets), -1, context.shape[1]) + context[:, None]
    hidden = _apply_layer(weights, "subjet2", _rectify(hidden).reshape(len(subjets), -1))
    pooled = weights["pooling"] @ _rectify(hidden).reshape(len(jets), -1, hidden.shape[1])
    hidden = _apply_layer(weights, "jet", jets) + pooled.reshape(len(jets), -1) @ weights["pooled.weight"]
    for name in ("residual1", "residual2"):
        hidden = hidden + _apply_layer(weights, name, _rectify(hidden))
    return normalise_rows(_apply_layer(weights, "embedding", _rectify(hidden)))


def apply_head(weights: Weights, direction: Any, log_mass: Any) -> Prediction:
    """Return the prediction for jets with this `direction` from the encoder, and `log_mass` as (jet, 1)."""
    hidden = (
        _apply_layer(weights, "head1", EMBEDDING_SIZE**0.5 * direction)
        + (log_mass - 5) * weights["head_mass"]
    )
    hidden = _apply_layer(weights, "head2", _rectify(hidden))
    outputs = _apply_layer(weights, "output", _rectify(hidden))
    mixture = outputs[:, len(KINDS) :].reshape(len(outputs), 3, len(DECAY_PRONGS), COMPONENT_COUNT)
    means = log_mass[:, :, None] + mixture[:, 1] * weights["component_widths"]
    return Prediction(outputs[:, : len(KINDS)], mixture[:, 0], means, mixture[:, 2].clip(-4.5, 1))


def compute_directions(inputs: Array) -> Array:
    """Return the encoder's result for each row of `inputs`, from `subjets.py`; 0 for an absent jet."""
    directions, present = np.zeros((len(inputs), EMBEDDING_SIZE)), np.flatnonzero(inputs[:, 0] > 0)
    for rows in np.split(present, range(_BATCH_ROWS, len(present), _BATCH_ROWS)) if len(present) else ():
        directions[rows] = apply_encoder(load_weights("float64"), np.log(inputs[rows]))
    return directions


def normalise_rows(vectors: Any) -> Any:
    """Return each of `vectors` with a length of 1, or 0 if it has none."""
    return vectors * ((vectors * vectors).sum(1)[:, None] + 1e-20) ** -0.5


def _apply_layer(weights: Weights, name: str, inputs: Any) -> Any:
    outputs = inputs @ weights[f"{name}.weight"]
    outputs += weights[f"{name}.bias"]
    return outputs


def _rectify(values: Any) -> Any:
    return np.maximum(values, 0) if isinstance(values, np.ndarray) else values.relu()
