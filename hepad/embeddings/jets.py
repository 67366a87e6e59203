"""Jet images through a pretrained network, for the classic scorers."""

from pathlib import Path

import numpy as np

from hepad.core.types import Array
from hepad.embeddings.embed import embed_arrays
from hepad.embeddings.settings import EmbeddingSettings

_SIZE = 32  # the minimum that VGG-16 takes
_CHUNK_EVENTS = 20_000


def embed_jets(images: Array, weights_directory: Path | None) -> Array:
    """Return the GAP512 features of each event of `images`, as `compute_jet_images` gives them.

    An event is one RGB image: the heavier jet in red, the lighter in green, and their mean in blue. VGG-16 is
    read from `weights_directory`, or downloaded if that is None.
    """
    settings = EmbeddingSettings(weights_folder=weights_directory, image_size=_SIZE, cache=False)
    features = np.empty((len(images), 512), np.float16)
    for start in range(0, len(images), _CHUNK_EVENTS):
        jets = images[start : start + _CHUNK_EVENTS].astype(np.float32) / 255
        rgb_images = np.concatenate([jets, jets.mean(axis=1, keepdims=True)], axis=1)
        features[start : start + _CHUNK_EVENTS] = embed_arrays(rgb_images, "gap512", settings)
    return features
