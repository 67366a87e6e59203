"""From image files to novelty scores."""

import csv
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np

from hepad.core.errors import InputError
from hepad.core.files import write_atomically
from hepad.core.types import Array
from hepad.embeddings.catalogue import GAN, NoveltyMethod
from hepad.embeddings.convnets import SIZE
from hepad.embeddings.embed import embed_files
from hepad.embeddings.generative import MODELS
from hepad.embeddings.images import find_images, read_images
from hepad.embeddings.settings import DetectorSettings, get_scoring_key
from hepad.scoring.classic_settings import ClassicSettings
from hepad.scoring.registry import SCORERS, make_scorer
from hepad.scoring.scorer import Sample, Scorer


class Detector:
    """Trains on some images of `paths` and scores others. It reuses embeddings and the latest model."""

    def __init__(self, paths: list[Path], settings: DetectorSettings, seed: int = 0) -> None:
        self.paths = paths
        self.settings = settings
        self.seed = seed
        self._embeddings: dict[str, Array] = {}
        self._latest_model: dict[tuple[str, bytes], Any] = {}

    def score_images(self, method: NoveltyMethod, train: Array, test: Array) -> Array:
        """Return the novelty by `method` of the images at the indices `test`, trained on those at `train`."""
        if method.embedding is None:
            return self._fit_model(method.scorer, train).score(self._pixels[test])
        features = self.compute_features(method.embedding, train)
        return self._make_scorer(method).fit(Sample(features[train])).score(features[test])

    def compute_features(self, embedding: str, train: Array) -> Array:
        """Return the `embedding` of every image. Only `gan` depends on the inlier indices `train`."""
        if embedding == GAN:
            return self._fit_model("ganomaly", train).encode_images(self._pixels)
        if embedding not in self._embeddings:
            self._embeddings[embedding] = embed_files(self.paths, embedding, self.settings.embedding)
        return self._embeddings[embedding]

    @cached_property
    def _pixels(self) -> Array:
        return read_images(self.paths, SIZE)

    def _fit_model(self, name: str, train: Array) -> Any:
        key = (name, train.tobytes())
        if key not in self._latest_model:
            model = MODELS[name](self.settings.generative, self.seed)
            self._latest_model = {key: model.fit(Sample(self._pixels[train]))}
        return self._latest_model[key]

    def _make_scorer(self, method: NoveltyMethod) -> Scorer[Any]:
        if SCORERS[method.scorer].settings is not ClassicSettings:
            return make_scorer(method.scorer, seed=self.seed)
        return make_scorer(method.scorer, getattr(self.settings, get_scoring_key(method.network)), self.seed)


def score_directory(
    train: Path, test: Path, method: NoveltyMethod, settings: DetectorSettings, seed: int = 0
) -> dict[Path, float]:
    """Return the novelty by `method` of each image below `test`, trained on the images below `train`."""
    inliers, candidates = find_images(train), find_images(test)
    if len(inliers) < 2:
        raise InputError(f"{train}: only one image, and training needs at least two")
    paths = inliers + candidates
    train_rows, test_rows = np.split(np.arange(len(paths)), [len(inliers)])
    scores = Detector(paths, settings, seed).score_images(method, train_rows, test_rows)
    return dict(zip(candidates, scores.tolist(), strict=True))


def save_scores(scores: dict[Path, float], path: Path) -> None:
    """Write `scores` to the CSV file `path`, with the columns path and score."""
    with (
        write_atomically(path) as temporary_path,
        temporary_path.open("w", newline="", encoding="utf-8", errors="surrogateescape") as file,
    ):
        csv.writer(file, lineterminator="\n").writerows([("path", "score"), *scores.items()])
