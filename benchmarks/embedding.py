"""hepad's embedding against a plain float32 torch loop: the same network, images, resolution and scorer."""

import time
from functools import partial
from pathlib import Path

import numpy as np
import torch
from transformers import AutoModel

from benchmarks.timing import Measurement
from hepad.embeddings.catalogue import BACKBONES, DEFAULT_EMBEDDING, DEFAULT_SCORER
from hepad.embeddings.embed import Embedder, embed_files, standardise_images
from hepad.embeddings.image_sets import ImageSet, read_class_directories
from hepad.embeddings.images import read_images
from hepad.embeddings.networks import to_image_tensor
from hepad.embeddings.protocols import build_problems
from hepad.embeddings.settings import DinoScoring, EmbeddingSettings, Protocol
from hepad.scoring.metrics import compute_roc
from hepad.scoring.registry import make_scorer
from hepad.scoring.scorer import Sample
from hepad.scoring.training import DEVICE

_CLASS_COUNT, _IMAGES_PER_CLASS = 5, 6


def build_reference_embedder(name: str, settings: EmbeddingSettings):
    """Return a function that embeds image files with transformers' default model for the backbone `name`."""
    embedder = Embedder(name, settings)
    model = AutoModel.from_pretrained(embedder.weights_directory, dtype=torch.float32).to(DEVICE).eval()

    @torch.no_grad()
    def embed_images(paths: list[Path]) -> np.ndarray:
        batches = (
            read_images(paths[rows], BACKBONES[name].size) for rows in embedder.iterate_batches(len(paths))
        )
        outputs = (model(standardise_images(to_image_tensor(batch)).to(DEVICE)) for batch in batches)
        return torch.cat([output.pooler_output.clone() for output in outputs]).cpu().numpy()

    return embed_images


def subsample_training_images(directory: Path, count: int) -> ImageSet:
    """Return the first `count` training images of some classes in `directory`, half of them held out."""
    images = read_class_directories(directory)
    rows = np.concatenate(
        [images.get_indices([name], test=False)[:count] for name in images.classes[:_CLASS_COUNT]]
    )
    return ImageSet([images.paths[row] for row in rows], images.labels[rows], np.arange(len(rows)) % 2 == 1)


def compute_mean_auc(images: ImageSet, features: np.ndarray, protocol: Protocol) -> float:
    """Return the default scorer's mean AUC on `features` over the problems of `protocol` on `images`."""
    aucs = []
    for problem in build_problems(protocol, images.classes):
        inliers = Sample(features[images.get_indices(problem.inliers, test=False)])
        scores = make_scorer(DEFAULT_SCORER, DinoScoring()).fit(inliers).score(features[images.is_test])
        aucs.append(compute_roc(scores, np.isin(images.labels[images.is_test], problem.outliers)).auc)
    return float(np.mean(aucs))


def time_embedding(directory, _):
    """Yield the measurement for the images in `directory`, with reading but without loading the network."""
    torch.set_num_threads(1)
    images, settings = subsample_training_images(directory, _IMAGES_PER_CLASS), EmbeddingSettings(cache=False)
    embed_with_hepad, seconds, aucs = partial(embed_files, name=DEFAULT_EMBEDDING, settings=settings), [], []
    for embed_images in (embed_with_hepad, build_reference_embedder(DEFAULT_EMBEDDING, settings)):
        embed_images(images.paths[:1])
        start = time.perf_counter()
        features = embed_images(images.paths)
        seconds.append((time.perf_counter() - start) / len(features))
        aucs.append(", ".join(f"{compute_mean_auc(images, features, name):.3f}" for name in ("simo", "miso")))
    title = f"Embedding an image (SIMO, MISO AUC {aucs[0]})"
    yield Measurement(title, seconds[0], f"float32 loop ({aucs[1]})", seconds[1])
