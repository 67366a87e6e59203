"""The convolutional parts of the generative baselines, for images of 32 x 32 pixels (arXiv:1511.06434)."""

from itertools import pairwise

from torch import nn

SIZE = 32
_SLOPE = 0.2


def get_trunk_length(width: int) -> int:
    """Return the length of the output of `build_trunk(width)`."""
    return 4 * width * (SIZE // 8) ** 2


def build_trunk(width: int, batch_norm: bool = True) -> nn.Sequential:
    """Return three strided convolutions from an image to a vector, the first with `width` channels.

    If `batch_norm`, the second and third are followed by batch normalisation.
    """
    layers = nn.Sequential()
    for depth, (inputs, outputs) in enumerate(pairwise((3, width, 2 * width, 4 * width))):
        layers.append(nn.Conv2d(inputs, outputs, 4, stride=2, padding=1))
        if batch_norm and depth:
            layers.append(nn.BatchNorm2d(outputs))
        layers.append(nn.LeakyReLU(_SLOPE))
    return layers.append(nn.Flatten())


def build_encoder(width: int, outputs: int, batch_norm: bool = True) -> nn.Sequential:
    """Return `build_trunk(width, batch_norm)` followed by a linear layer with `outputs` outputs."""
    return nn.Sequential(build_trunk(width, batch_norm), nn.Linear(get_trunk_length(width), outputs))


def build_decoder(width: int, latent: int) -> nn.Sequential:
    """Return a network from `latent` inputs to an image in [-1, 1] that mirrors `build_trunk(width)`."""
    shape = (4 * width, SIZE // 8, SIZE // 8)
    layers = nn.Sequential(nn.Linear(latent, get_trunk_length(width)), nn.Unflatten(1, shape))
    for inputs, outputs in pairwise((4 * width, 2 * width, width, 3)):
        layers.extend([nn.BatchNorm2d(inputs), nn.ReLU(), nn.ConvTranspose2d(inputs, outputs, 4, 2, 1)])
    return layers.append(nn.Tanh())


def build_dense_layer(inputs: int, outputs: int) -> nn.Sequential:
    """Return a linear layer from `inputs` to `outputs` features, with a leaky ReLU."""
    return nn.Sequential(nn.Linear(inputs, outputs), nn.LeakyReLU(_SLOPE))
