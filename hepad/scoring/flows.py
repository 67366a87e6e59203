"""Masked autoregressive flows (arXiv:1705.07057), from nflows."""

import torch
from nflows import distributions, flows, transforms
from torch import Tensor, nn

_HIDDEN = 64
_TOLERANCE = 1e-3  # of an inverse: the mean change of its values in an iteration


class _AffineLayer(transforms.MaskedAffineAutoregressiveTransform):
    def inverse(self, inputs: Tensor, context: Tensor | None = None) -> tuple[Tensor, Tensor]:
        """Iterate as nflows does, but stop on convergence: an iteration for each column is rarely needed."""
        outputs = inputs
        for _ in range(inputs.shape[1]):
            previous = outputs
            outputs, log_determinant = self._elementwise_inverse(
                inputs, self.autoregressive_net(previous, context)
            )
            if torch.dist(outputs, previous, 1) < _TOLERANCE * outputs.numel():
                break
        return outputs, log_determinant


def build_autoregressive_flow(features: int, layers: int, context: int | None = None) -> flows.Flow:
    """Return a flow of `layers` affine layers on `features` dimensions, given `context` conditional ones.

    Unlike splines, affine layers are defined and invertible at any input.
    """
    steps = []
    for _ in range(layers):
        affine = _AffineLayer(features, _HIDDEN, context, num_blocks=1, activation=nn.functional.silu)
        # nflows scales by softplus(output), so this starts each layer near the identity.
        last = affine.autoregressive_net.final_layer
        last.weight.data *= 0.1
        last.bias.data[0::2], last.bias.data[1::2] = 0.54, 0.0
        steps += [affine, transforms.ReversePermutation(features)]
    return flows.Flow(transforms.CompositeTransform(steps), distributions.StandardNormal([features]))
