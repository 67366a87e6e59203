"""The autoencoders' networks: dense for feature vectors, convolutional for images."""

import math
from functools import partial

from torch import Tensor, nn

from hepad.scoring.settings import AutoencoderSettings
from hepad.scoring.training import build_mlp

_CHANNELS = (8, 16)  # each convolution halves the image, so its side is a multiple of 4


class Autoencoder(nn.Module):
    """An encoder and a mirrored decoder for inputs of `shape`: (feature,) or (channel, height, width)."""

    def __init__(self, shape: tuple[int, ...], settings: AutoencoderSettings) -> None:
        super().__init__()
        convolutions, inner_shape = _build_convolutions(shape)
        self.latent = max(1, min(settings.latent or 1, math.prod(shape) // 2))
        widths = (math.prod(inner_shape), *(settings.hidden or ()), self.latent)
        encoder, decoder = (build_mlp(order, nn.ReLU, settings.dropout) for order in (widths, widths[::-1]))
        if settings.tied:
            for index, layer in enumerate(reversed(encoder)):
                if isinstance(layer, nn.Linear):
                    decoder[index] = _TransposedLinear(layer)
        self.encode = nn.Sequential(*convolutions, encoder)
        self.decode = nn.Sequential(decoder, *_build_deconvolutions(shape, inner_shape))
        if settings.sigmoid:
            self.decode.append(nn.Sigmoid())

    def forward(self, inputs: Tensor) -> Tensor:
        return self.decode(self.encode(inputs))


def build_discriminator(shape: tuple[int, ...], hidden: tuple[int, ...], dropout: float) -> nn.Module:
    """Return a network that gives the log-odds that an input of `shape` is real, not reconstructed.

    `hidden` holds the widths of its hidden layers, and `dropout` is their dropout rate.
    """
    convolutions, inner_shape = _build_convolutions(shape)
    head = build_mlp((math.prod(inner_shape), *hidden, 1), partial(nn.LeakyReLU, 0.2, inplace=True), dropout)
    return nn.Sequential(*convolutions, head, nn.Flatten(0))


class _TransposedLinear(nn.Module):
    def __init__(self, layer: nn.Linear) -> None:
        super().__init__()
        self.layer, self.bias = layer, nn.Parameter(layer.weight.new_zeros(layer.in_features))

    def forward(self, inputs: Tensor) -> Tensor:
        return nn.functional.linear(inputs, self.layer.weight.T, self.bias)


def _build_convolutions(shape: tuple[int, ...]) -> tuple[list[nn.Module], tuple[int, ...]]:
    """Return the layers that precede the dense ones, and the shape of their output."""
    if len(shape) == 1:
        return [], shape
    (channels, height, width), (first, second) = shape, _CHANNELS
    layers = [nn.Conv2d(channels, first, 4, 2, 1), nn.ReLU(), nn.Conv2d(first, second, 4, 2, 1), nn.ReLU()]
    return [*layers, nn.Flatten()], (second, height // 4, width // 4)


def _build_deconvolutions(shape: tuple[int, ...], inner_shape: tuple[int, ...]) -> list[nn.Module]:
    if len(shape) == 1:
        return []
    first, second = _CHANNELS
    layers = [
        nn.ConvTranspose2d(second, first, 4, 2, 1),
        nn.ReLU(),
        nn.ConvTranspose2d(first, shape[0], 4, 2, 1),
    ]
    return [nn.ReLU(), nn.Unflatten(1, inner_shape), *layers]
