"""Running a pretrained network over images: in batches, in the fastest number format, and cached."""

import hashlib
import logging
from collections.abc import Iterator
from functools import cached_property, lru_cache
from pathlib import Path

import numpy as np
import torch
from platformdirs import user_cache_path
from safetensors import SafetensorError
from torch import Tensor, nn
from tqdm import tqdm

from hepad.core.checksums import compute_sha256
from hepad.core.errors import InputError
from hepad.core.files import write_atomically
from hepad.core.types import Array
from hepad.embeddings import networks
from hepad.embeddings.catalogue import BACKBONES, WEIGHTS_FILE, get_pretrained_embedding
from hepad.embeddings.images import read_images
from hepad.embeddings.networks import to_image_tensor
from hepad.embeddings.settings import EmbeddingSettings
from hepad.embeddings.weights import find_weights
from hepad.scoring.training import DEVICE, select_fastest_dtype

logger = logging.getLogger(__name__)

# ImageNet's channel statistics, with which all the networks were trained.
_MEAN = torch.tensor([0.485, 0.456, 0.406]).view(3, 1, 1)
_STANDARD_DEVIATION = torch.tensor([0.229, 0.224, 0.225]).view(3, 1, 1)
_BATCH_PIXELS = {"cpu": 8 * 224**2, "cuda": 128 * 224**2}


def standardise_images(images: Tensor) -> Tensor:
    """Return `images`, with values from 0 to 1, standardised by ImageNet's channel statistics."""
    return (images - _MEAN) / _STANDARD_DEVIATION


class Embedder:
    """One backbone. It loads its network only when an image is not in the cache."""

    def __init__(self, backbone: str, settings: EmbeddingSettings) -> None:
        self.name = backbone
        self.settings = settings
        self.size = settings.image_size or BACKBONES[backbone].size
        self.device = DEVICE
        self.dtype = (
            select_fastest_dtype() if settings.precision == "auto" else getattr(torch, settings.precision)
        )
        self.batch_size = max(1, _BATCH_PIXELS[self.device.type] // self.size**2)
        self._network_class = getattr(networks, BACKBONES[backbone].network)
        self.weights_directory = find_weights(BACKBONES[backbone], settings.weights_folder)

    @cached_property
    def _network(self) -> nn.Module:
        try:
            network = self._network_class(self.weights_directory)
        except (KeyError, ValueError, RuntimeError, OSError, SafetensorError) as error:
            cause = f"no tensor {error}" if isinstance(error, KeyError) else str(error).partition("\n")[0]
            raise InputError(f"{self.weights_directory}: not the weights of {self.name}: {cause}") from None
        return network.to(self.device, self.dtype).eval()

    @cached_property
    def _cache_directory(self) -> Path:
        weights_hash = compute_sha256(self.weights_directory / WEIGHTS_FILE)[:16]
        root = self.settings.cache_folder or user_cache_path("hepad") / "embeddings"
        return root / f"{self.name}-{weights_hash}-{str(self.dtype).removeprefix('torch.')}"

    @torch.no_grad()
    def __call__(self, images: Tensor) -> Array:
        """Return the features of the batch `images`, of shape (n, 3, H, W) with values from 0 to 1."""
        if images.shape[2:] != (self.size, self.size):
            images = nn.functional.interpolate(images, self.size, mode="bicubic", antialias=True).clamp(0, 1)
        return self._network(standardise_images(images).to(self.device, self.dtype)).float().cpu().numpy()

    def embed_with_cache(self, pixels: Array) -> Array:
        """Return the features of a batch of `pixels` from `read_images`, cached by a hash of each image."""
        if not self.settings.cache:
            return self(to_image_tensor(pixels))
        digests = [hashlib.sha256(image).hexdigest() for image in pixels]
        entries = [self._cache_directory / digest[:2] / f"{digest[2:32]}.npy" for digest in digests]
        features = {row: _load_cache_entry(entry) for row, entry in enumerate(entries)}
        if missing := [row for row, values in features.items() if not values.size]:
            for row, values in zip(missing, self(to_image_tensor(pixels[missing])), strict=True):
                features[row] = values
                with write_atomically(entries[row]) as temporary_path:
                    np.save(temporary_path, values)
        return np.stack(list(features.values()))

    def iterate_batches(self, count: int) -> Iterator[slice]:
        """Yield slices that cover `count` images, with a progress bar on a terminal."""
        with tqdm(total=count, desc=self.name, unit=" images", disable=None, leave=False) as progress:
            for start in range(0, count, self.batch_size):
                yield slice(start, start + self.batch_size)
                progress.update(min(self.batch_size, count - start))


def _load_cache_entry(path: Path) -> Array:
    """Return the cached features, or an empty array if they are missing or corrupt."""
    try:
        return np.load(path)
    except FileNotFoundError:
        return np.empty(0)
    except ValueError, EOFError:
        logger.warning("%s: corrupt cache entry; computing it again", path)
        return np.empty(0)


_get_embedder = lru_cache(maxsize=1)(Embedder)


def embed_files(paths: list[Path], name: str, settings: EmbeddingSettings | None = None) -> Array:
    """Return one row of float32 features of the embedding `name` for each image file in `paths`."""
    embedding = get_pretrained_embedding(name)
    embedder = _get_embedder(embedding.backbone, settings or EmbeddingSettings())
    batches = (
        embedder.embed_with_cache(read_images(paths[rows], embedder.size))
        for rows in embedder.iterate_batches(len(paths))
    )
    return _concatenate_batches(batches, embedding.last_columns)


def embed_arrays(images: Array, name: str, settings: EmbeddingSettings | None = None) -> Array:
    """Return one row of features of the embedding `name` for each of `images`, without the cache.

    `images` has the shape (n, 3, H, W), and values from 0 to 1.
    """
    if images.ndim != 4 or images.shape[1] != 3 or not images.size:
        raise InputError(f"images must have the shape (n, 3, height, width) with n > 0, not {images.shape}")
    embedding = get_pretrained_embedding(name)
    embedder = _get_embedder(embedding.backbone, settings or EmbeddingSettings())
    batches = (embedder(torch.tensor(images[rows]).float()) for rows in embedder.iterate_batches(len(images)))
    return _concatenate_batches(batches, embedding.last_columns)


def _concatenate_batches(batches: Iterator[Array], last_columns: int) -> Array:
    return np.concatenate([batch[:, -last_columns:].copy() for batch in batches])
