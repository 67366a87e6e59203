"""Training the jet network, on a CPU or a GPU."""

import logging
import math
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

import numpy as np
import safetensors.numpy
import torch
from torch import Tensor
from torch.nn.functional import cross_entropy
from tqdm import trange

from hepad.core.errors import InputError
from hepad.core.files import write_atomically
from hepad.core.types import Array
from hepad.jets.kinds import DECAY_PRONGS, KINDS, PLAIN_KINDS, TAIL_LEVELS, LabelledJets
from hepad.jets.network import COMPONENT_COUNT, EMBEDDING_SIZE, HEAD_OUTPUT_COUNT, apply_encoder, apply_head
from hepad.jets.subjets import JET_INPUT_COUNT, MAX_SUBJETS, SUBJET_INPUT_COUNT
from hepad.scoring.training import DEVICE, to_tensor

logger = logging.getLogger(__name__)

_QCD = KINDS.index("QCD")
_POOL_COUNT = 3  # weighted sums over the subjets
_COMPONENT_WIDTHS = (0.05, 0.15, 0.6)  # at the start, in ln(mass)
_PT_EDGES = np.geomspace(700, 2800, 12)  # GeV
_MAX_PT_WEIGHT = 3.0
_MAX_QUANTILE_JETS = 200_000
_MIN_SCHEDULE_STEPS = 11  # OneCycleLR divides by zero if its warm-up is exactly one step
_CONSTANTS = ("input.mean", "input.scale", "component_widths")


class TrainingSettings(NamedTuple):
    """The size of the network, and how it is trained."""

    epochs: int = 16
    batch_size: int = 1024
    learning_rate: float = 4e-3
    weight_decay: float = 0.1
    subjet_width: int = 32
    width: int = 192
    head_width: int = 128
    noise: float = 0.02  # added to the embedding's direction, so that the head tolerates rounding


def train_network(jets: LabelledJets, settings: TrainingSettings, seed: int) -> dict[str, Array]:
    """Return the weights of a network trained on `jets`. A kind that they lack gets a ratio near 0."""
    if not (jets.kind == _QCD).any():
        raise InputError("the training sample has no QCD jets; simulate more --blocks")
    generator = torch.Generator(DEVICE).manual_seed(seed)
    log_inputs = to_tensor(jets.inputs).log_()
    jet_weights = to_tensor(_equalise_pt_spectra(jets))
    kinds = to_tensor(jets.kind).long()
    log_masses = to_tensor(np.log(np.maximum(jets.daughter_mass, 1)))
    weights = _initialise_weights(log_inputs, settings, generator)
    parameters = [values.requires_grad_() for name, values in weights.items() if name not in _CONSTANTS]
    groups = [
        {"params": [values for values in parameters if values.ndim == ndim], "weight_decay": decay}
        for ndim, decay in ((2, settings.weight_decay), (1, 0.0))
    ]
    optimiser = torch.optim.AdamW(groups, fused=True)
    step_count = max(1, len(kinds) // settings.batch_size)
    schedule = torch.optim.lr_scheduler.OneCycleLR(
        optimiser,
        settings.learning_rate,
        max(settings.epochs * step_count, _MIN_SCHEDULE_STEPS),
        pct_start=0.1,
        anneal_strategy="linear",
    )
    for epoch in trange(settings.epochs, desc="training", unit=" epochs", disable=None):
        total = torch.zeros((), device=DEVICE)
        for rows in torch.randperm(len(kinds), generator=generator, device=DEVICE).tensor_split(step_count):
            losses = compute_losses(
                weights, log_inputs[rows], kinds[rows], log_masses[rows], settings, generator
            )
            loss = (jet_weights[rows] * losses).mean()
            optimiser.zero_grad()
            loss.backward()
            torch.nn.utils.clip_grad_norm_(parameters, 1.0)
            optimiser.step()
            schedule.step()
            total += loss.detach()
        logger.info("epoch %d: loss %.4f", epoch + 1, total / step_count)
    with torch.no_grad():
        # Without the kinds' frequencies, a difference of logits is a log-likelihood ratio.
        weights["output.bias"][: len(KINDS)] -= _compute_log_frequencies(kinds, jet_weights)
        weights["background_quantiles"] = _compute_background_quantiles(weights, log_inputs[kinds == _QCD])
    return {name: values.detach().cpu().numpy() for name, values in weights.items()}


def save_weights(weights: dict[str, Array], path: Path) -> None:
    """Write the result of `train_network` to the safetensors file `path`."""
    with write_atomically(path) as temporary_path:
        temporary_path.write_bytes(safetensors.numpy.save(weights))


def compute_losses(
    weights: dict[str, Tensor],
    log_inputs: Tensor,
    kinds: Tensor,
    log_masses: Tensor,
    settings: TrainingSettings,
    generator: torch.Generator,
) -> Tensor:
    """Return, for each jet, -ln p(kind, daughter mass)."""
    direction = apply_encoder(weights, log_inputs)
    noise = settings.noise * torch.randn(direction.shape, generator=generator, device=DEVICE)
    prediction = apply_head(weights, direction + noise, log_inputs[:, :1])
    is_decay = kinds >= len(PLAIN_KINDS)
    decays = (kinds - len(PLAIN_KINDS)).clamp(min=0)[:, None, None].expand(-1, 1, COMPONENT_COUNT)
    logits, means, log_widths = (values.gather(1, decays)[:, 0] for values in prediction[1:])
    pulls = (log_masses[:, None] - means) * (-log_widths).exp()
    log_density = (logits.log_softmax(dim=1) - log_widths - pulls**2 / 2).logsumexp(dim=1)
    kind_loss = cross_entropy(prediction.logits, kinds, reduction="none")
    return kind_loss - log_density * is_decay


def _equalise_pt_spectra(jets: LabelledJets) -> Array:
    """Return weights that give every kind the same pT spectrum, so that pT tells the network nothing."""
    bins = np.digitize(jets.pt, _PT_EDGES)
    counts = np.ones((len(KINDS), len(_PT_EDGES) + 1))
    np.add.at(counts, (jets.kind, bins), 1)
    factors = counts.sum(axis=0) / counts.sum() * counts.sum(axis=1, keepdims=True) / counts
    return np.minimum(factors, _MAX_PT_WEIGHT)[jets.kind, bins]


def _initialise_weights(
    log_inputs: Tensor, settings: TrainingSettings, generator: torch.Generator
) -> dict[str, Tensor]:
    subjet_width = settings.subjet_width
    width = settings.width
    head_width = settings.head_width
    shapes = {
        "context": (JET_INPUT_COUNT, subjet_width),
        "subjet1": (SUBJET_INPUT_COUNT, subjet_width),
        "subjet2": (subjet_width, subjet_width),
        "pooled": (_POOL_COUNT * subjet_width, width),
        "jet": (JET_INPUT_COUNT, width),
        "residual1": (width, width),
        "residual2": (width, width),
        "embedding": (width, EMBEDDING_SIZE),
        "head1": (EMBEDDING_SIZE, head_width),
        "head2": (head_width, head_width),
        "output": (head_width, HEAD_OUTPUT_COUNT),
    }
    weights = {}
    for name, shape in shapes.items():
        values = torch.randn(shape, generator=generator, device=DEVICE) / math.sqrt(shape[0])
        weights[f"{name}.weight"] = values * (0.1 if name == "output" else 0.7)
        if name not in ("subjet1", "pooled"):  # these are added to a layer that has a bias
            weights[f"{name}.bias"] = torch.zeros(shape[1], device=DEVICE)
    widths = to_tensor(np.array(_COMPONENT_WIDTHS))
    weights["output.bias"][-len(DECAY_PRONGS) * COMPONENT_COUNT :] = widths.log().repeat(len(DECAY_PRONGS))
    pooling = np.exp(-np.outer(np.linspace(0, 1, _POOL_COUNT) ** 2, np.arange(MAX_SUBJETS)))
    mean, scale = (_reduce_inputs(log_inputs, reduce) for reduce in (torch.mean, torch.std))
    return weights | {
        "pooling": to_tensor(pooling / pooling.sum(axis=1, keepdims=True)),
        "head_mass": torch.randn(head_width, generator=generator, device=DEVICE) / 2,
        "component_widths": widths,
        "input.mean": mean,
        "input.scale": 1 / (scale + 1e-6),
    }


def _reduce_inputs(log_inputs: Tensor, reduce: Callable[..., Tensor]) -> Tensor:
    """Return `reduce` of each input over the jets, and for a subjet's input over all subjets too."""
    subjets = log_inputs[:_MAX_QUANTILE_JETS, JET_INPUT_COUNT:].reshape(-1, SUBJET_INPUT_COUNT)
    return torch.cat(
        [reduce(log_inputs[:, :JET_INPUT_COUNT], dim=0), reduce(subjets, dim=0).repeat(MAX_SUBJETS)]
    )


def _compute_log_frequencies(kinds: Tensor, jet_weights: Tensor) -> Tensor:
    totals = torch.bincount(kinds, jet_weights, len(KINDS))
    return torch.where(totals > 0, totals / totals[_QCD], 1).log()


def _compute_background_quantiles(weights: dict[str, Tensor], log_inputs: Tensor) -> Tensor:
    """Return each kind's log-likelihood ratio at TAIL_LEVELS of the QCD jets with these `log_inputs`."""
    sample = log_inputs[:_MAX_QUANTILE_JETS]
    logits = apply_head(weights, apply_encoder(weights, sample), sample[:, :1]).logits
    return (logits - logits[:, [_QCD]]).quantile(to_tensor(np.array(TAIL_LEVELS)), dim=0).contiguous()
