"""A small perceptron with its gradient, and Adam, in NumPy.

A scan takes thousands of steps on a few hundred rows each. At that size torch spends over half of a step
on dispatch and on its graph. The tests compare the gradients with torch's.
"""

from collections.abc import Callable, Sequence
from itertools import pairwise
from typing import NamedTuple

import numpy as np
from tqdm import trange

from hepad.core.kernel import kernel
from hepad.core.parallel import limit_blas_threads
from hepad.core.types import Array
from hepad.scoring.schedule import compute_rate_factor

# From the gradient of a loss by a function's result to its gradient by the function's parameters.
type Pullback = Callable[[Array], Array]

_BETA1, _BETA2, _EPSILON = 0.9, 0.999, 1e-8
_LAST_LAYER_SCALE = 0.1  # of the initial weights


class Perceptron:
    """Linear layers of `widths`, with SiLU between them. All parameters are in one float32 vector."""

    def __init__(self, widths: Sequence[int]) -> None:
        self._shapes = [(input_count + 1, output_count) for input_count, output_count in pairwise(widths)]
        self._offsets = np.cumsum([0, *(rows * columns for rows, columns in self._shapes)]).tolist()

    def draw_parameters(self, rng: np.random.Generator) -> Array:
        """Return initial parameters, which are uniform within 1 / sqrt(inputs) and give small outputs."""
        layers = [rng.uniform(-1, 1, shape) / np.sqrt(shape[0] - 1) for shape in self._shapes]
        layers[-1][:-1] *= _LAST_LAYER_SCALE
        return np.concatenate(layers, axis=None, dtype=np.float32)

    def split_layers(self, parameters: Array) -> list[Array]:
        """Return a view of `parameters` for each layer: a row of weights for each input, then the biases."""
        spans = zip(pairwise(self._offsets), self._shapes, strict=True)
        return [parameters[start:stop].reshape(shape) for (start, stop), shape in spans]

    def compute_outputs(self, parameters: Array, inputs: Array) -> tuple[Array, Pullback]:
        """Return the outputs for each row of `inputs`, and their pullback to `parameters`."""
        layers, activations, slopes = self.split_layers(parameters), [inputs], []
        for layer in layers[:-1]:
            values = activations[-1] @ layer[:-1]
            values += layer[-1]
            with np.errstate(over="ignore"):
                exponentials = np.exp(-values)
            _apply_silu(values.ravel(), exponentials.ravel())
            activations.append(values)
            slopes.append(exponentials)

        def pull_back(gradient: Array) -> Array:
            result, ones = np.empty_like(parameters), np.ones(len(inputs), np.float32)
            for index, layer_gradient in reversed(list(enumerate(self.split_layers(result)))):
                np.matmul(activations[index].T, gradient, out=layer_gradient[:-1])
                np.matmul(ones, gradient, out=layer_gradient[-1])
                if index:
                    gradient = gradient @ layers[index][:-1].T
                    gradient *= slopes[index - 1]
            return result

        return activations[-1] @ layers[-1][:-1] + layers[-1][-1], pull_back


@kernel
def _apply_silu(values: Array, exponentials: Array) -> None:
    """Replace `values` by their SiLU, and `exponentials`, which are e^-`values`, by its slope."""
    one = np.float32(1)
    for i in range(len(values)):
        sigmoid = one / (one + exponentials[i])
        values[i] *= sigmoid
        exponentials[i] = sigmoid + values[i] * (one - sigmoid)


class Schedule(NamedTuple):
    """The length of a training. The step size rises to `learning_rate`, and then falls linearly to 0."""

    epochs: int
    batch_size: int
    learning_rate: float


def minimise_loss(
    compute_gradient: Callable[[Array, Array], Array],
    start: Array,
    rows: Array,
    schedule: Schedule,
    rng: np.random.Generator,
) -> Array:
    """Return the parameters that Adam reaches from `start`, on shuffled batches of the indices `rows`.

    `compute_gradient` takes the parameters and a batch.
    """
    parameters, moments = start.copy(), np.zeros((2, len(start)), np.float32)
    batch_count = max(1, len(rows) // schedule.batch_size)
    step_count = schedule.epochs * batch_count
    with limit_blas_threads():
        for epoch in trange(schedule.epochs, desc="training", unit=" epochs", disable=None, leave=False):
            batches = np.array_split(rng.permutation(rows), batch_count)
            for step, batch in enumerate(batches, epoch * batch_count):
                scale = compute_rate_factor(step, step_count)
                gradient = compute_gradient(parameters, batch)
                _apply_adam(parameters, gradient, moments, scale * schedule.learning_rate, step + 1)
    return parameters


@kernel
def _apply_adam(parameters: Array, gradient: Array, moments: Array, rate: float, step_number: int) -> None:
    """Update `parameters` and the two `moments` in place (Kingma, Ba; arXiv:1412.6980)."""
    step_size, scale = np.float32(rate / (1 - _BETA1**step_number)), np.float32(1 / (1 - _BETA2**step_number))
    first, second = moments[0], moments[1]
    for i in range(len(parameters)):
        first[i] += np.float32(1 - _BETA1) * (gradient[i] - first[i])
        second[i] += np.float32(1 - _BETA2) * (gradient[i] * gradient[i] - second[i])
        parameters[i] -= step_size * first[i] / (np.sqrt(scale * second[i]) + np.float32(_EPSILON))
