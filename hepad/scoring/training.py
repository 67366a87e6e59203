"""Training utilities for torch models: the device, seeding, and the loop over batches."""

import logging
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from itertools import pairwise
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn
from torch.backends import cudnn
from torch.optim.adam import adam

from hepad.core.errors import InputError
from hepad.core.types import Array
from hepad.scoring.schedule import compute_rate_factor

logger = logging.getLogger(__name__)

_ADAM_OPTIONS = {"fused": True, "eps": 1e-8, "weight_decay": 0, "amsgrad": False, "maximize": False}
_INFERENCE_VALUES = 1 << 19  # a batch that stays in cache
_OFFSETS = 1 << 16


def select_device() -> torch.device:
    """Return the GPU if this build of torch can run kernels on it, else the CPU."""
    if not torch.cuda.is_available():
        return torch.device("cpu")
    try:
        torch.ones(1, device="cuda").item()  # `is_available` is true for unsupported architectures too
    except RuntimeError as error:
        cause = str(error).partition("\n")[0]
        logger.warning("torch %s cannot run on this GPU (%s); using the CPU", torch.__version__, cause)
        return torch.device("cpu")
    return torch.device("cuda")


DEVICE = select_device()


@contextmanager
def seed_torch(seed: int) -> Iterator[None]:
    """Seed torch with `seed` for the block, and restore its global state afterwards.

    The block has one thread: these networks gain little from more, and sums would depend on the core count.
    """
    threads, deterministic = torch.get_num_threads(), cudnn.deterministic
    with torch.random.fork_rng(devices=None if DEVICE.type == "cuda" else []):
        torch.manual_seed(seed)
        torch.set_num_threads(1)
        torch.set_flush_denormal(True)  # tiny gradients would otherwise slow every step
        cudnn.deterministic = True  # else a GPU's convolutions add their gradients in any order
        try:
            yield
        finally:
            torch.set_num_threads(threads)
            torch.set_flush_denormal(False)
            cudnn.deterministic = deterministic


def select_fastest_dtype() -> torch.dtype:
    """Return bfloat16 if `DEVICE` multiplies it natively, else float32, which is faster than emulation."""
    if DEVICE.type == "cuda":
        native = torch.cuda.is_bf16_supported(including_emulation=False)
    else:
        native = torch.backends.mkldnn.is_available() and torch.cpu._is_avx512_bf16_supported()
    return torch.bfloat16 if native else torch.float32


def to_tensor(values: Array) -> Tensor:
    """Return a contiguous float32 copy of `values` on `DEVICE`."""
    return torch.from_numpy(np.array(values, np.float32, order="C")).to(DEVICE)


class _Dropout(nn.Module):
    """In place. Each mask is a window, at a random offset, of one long random sequence.

    With `nn.Dropout`, drawing the masks is half of a GAN-AE's training time.
    """

    def __init__(self, rate: float) -> None:
        super().__init__()
        self._rate, self._sequence = rate, torch.empty(0)

    def forward(self, values: Tensor) -> Tensor:
        if not self.training:
            return values
        size, start = values.numel(), int(torch.randint(_OFFSETS, ()))
        if len(self._sequence) < size + _OFFSETS:
            noise = torch.rand(size + 2 * _OFFSETS, device=values.device)
            self._sequence = noise.ge_(self._rate).div_(1 - self._rate).to(values.dtype)
        return values.mul_(self._sequence[start : start + size].view_as(values))


def build_mlp(
    widths: Sequence[int], activation: Callable[[], nn.Module], dropout: float = 0
) -> nn.Sequential:
    """Return linear layers of `widths`, with `activation` and `dropout` after all but the last.

    Dropout precedes the activation, which is equivalent only for rectifiers.
    """
    layers: list[nn.Module] = []
    for inputs, outputs in pairwise(widths):
        if layers:
            layers += [_Dropout(dropout), activation()] if dropout else [activation()]
        layers.append(nn.Linear(inputs, outputs))
    return nn.Sequential(*layers)


def apply_in_batches(function: Callable[[Array], Tensor], values: Array, size: int | None = None) -> Array:
    """Return `function` of the rows of `values`, evaluated without gradients in batches of `size` rows.

    By default a batch fits the processor's cache.
    """
    size = size or max(1, _INFERENCE_VALUES // int(np.prod(values.shape[1:])))
    with torch.no_grad(), seed_torch(0):
        first = function(values[:size]).cpu().numpy()
        out = np.empty((len(values), *first.shape[1:]), first.dtype)  # concatenating doubles the memory
        out[:size] = first
        for start in range(size, len(values), size):
            out[start : start + size] = function(values[start : start + size]).cpu().numpy()
    return out


class Trainer:
    """Adam on `parameters`, over `row_count` rows in shuffled batches of about `batch_size`.

    Given the total number of `epochs`, the step size rises to `learning_rate` and then falls linearly to 0.
    `momentum` is Adam's beta1.
    """

    def __init__(
        self,
        parameters: Iterable[Tensor],
        row_count: int,
        batch_size: int,
        learning_rate: float,
        epochs: int | None = None,
        momentum: float = 0.9,
    ) -> None:
        self._row_count, self._steps_per_epoch = row_count, max(1, row_count // batch_size)
        self._parameters, self._rate, self._momentum = list(parameters), learning_rate, momentum
        self._first_moments, self._second_moments = (
            [torch.zeros_like(parameter) for parameter in self._parameters] for _ in range(2)
        )
        self._step_counts = [torch.zeros((), device=DEVICE) for _ in self._parameters]
        self._step_index, self._total_steps = 0, (epochs or 0) * self._steps_per_epoch

    def train_epoch(self, loss: Callable[..., Tensor], *data: Tensor) -> float:
        """Train for one epoch, and return the mean of `loss`, which takes a batch of each tensor in `data`.

        Raises InputError if the loss is not finite.
        """
        total = torch.zeros((), device=DEVICE)
        for rows in torch.randperm(self._row_count).to(DEVICE).tensor_split(self._steps_per_epoch):
            value = loss(*(values.index_select(0, rows) for values in data))
            self._apply_gradients(torch.autograd.grad(value, self._parameters))
            total += value.detach()
        if not total.isfinite():
            raise InputError("training diverged: lower the learning rate")
        return float(total) / self._steps_per_epoch

    @torch.no_grad()
    def _apply_gradients(self, gradients: Sequence[Tensor]) -> None:
        """For such small networks an Optimizer's bookkeeping costs more than its step."""
        rate = self._rate
        if self._total_steps:
            rate *= compute_rate_factor(self._step_index, self._total_steps)
        contiguous_gradients = [gradient.contiguous() for gradient in gradients]
        options: dict[str, Any] = {"lr": rate, "beta1": self._momentum, "beta2": 0.999} | _ADAM_OPTIONS
        adam(
            self._parameters,
            contiguous_gradients,
            self._first_moments,
            self._second_moments,
            [],
            self._step_counts,
            **options,
        )
        self._step_index += 1
