"""Evaluating methods on every problem of an image set."""

import base64
import io
from collections.abc import Iterator, Sequence

import numpy as np
from PIL import Image
from tqdm import tqdm

from hepad.embeddings.catalogue import NoveltyMethod
from hepad.embeddings.complexity import measure_complexity
from hepad.embeddings.detector import Detector
from hepad.embeddings.image_sets import ImageSet
from hepad.embeddings.images import read_image
from hepad.embeddings.protocols import Problem, build_problems
from hepad.embeddings.results import Evaluation, Example, Trial
from hepad.embeddings.settings import DetectorSettings, ImageSetSettings
from hepad.scoring.metrics import compute_roc

_EXAMPLE_COUNT = 7  # at each end of a gallery
_THUMBNAIL_SIZE = 64


def evaluate_methods(
    images: ImageSet,
    methods: Sequence[NoveltyMethod],
    image_set_settings: ImageSetSettings,
    settings: DetectorSettings,
    seed: int = 0,
) -> Evaluation:
    """Return the trials of `methods` on each problem that `image_set_settings` defines on `images`."""
    detector = Detector(images.paths, settings, seed)
    problems = [
        problem
        for protocol in dict.fromkeys(image_set_settings.protocols)
        for problem in build_problems(protocol, images.classes, image_set_settings.inlier_classes, seed)
    ]
    progress = tqdm(problems, unit=" problems", disable=None, leave=False)
    is_trained = any(not method.is_pretrained and method.scorer != "ganomaly_untrained" for method in methods)
    return Evaluation(
        classes=len(images.classes),
        training_images=int(np.sum(~images.is_test)),
        test_images=int(np.sum(images.is_test)),
        training_steps=settings.generative.steps if is_trained else None,
        trials=[trial for problem in progress for trial in _run_trials(detector, images, methods, problem)],
    )


def _run_trials(
    detector: Detector, images: ImageSet, methods: Sequence[NoveltyMethod], problem: Problem
) -> Iterator[Trial]:
    train = images.get_indices(problem.inliers, test=False)
    test = images.get_indices(problem.inliers + problem.outliers, test=True)
    is_outlier = np.isin(images.labels[test], problem.outliers)
    inliers, outliers = (
        np.flatnonzero(np.isin(images.labels, classes)) for classes in (problem.inliers, problem.outliers)
    )
    complexities = {
        embedding: measure_complexity(
            detector.compute_features(embedding, train), inliers, outliers, detector.seed
        )
        for embedding in dict.fromkeys(method.embedding for method in methods if method.embedding)
    }
    for method in methods:
        scores = detector.score_images(method, train, test)
        ranked = test[np.argsort(scores)] if method == methods[0] else test[:0]
        yield Trial(
            row=method.name,
            problem=problem,
            roc=compute_roc(scores, is_outlier, min_background_events=1),
            complexity=complexities[method.embedding] if method.embedding else None,
            least_novel=[_make_example(images, index) for index in ranked[:_EXAMPLE_COUNT]],
            most_novel=[_make_example(images, index) for index in ranked[-_EXAMPLE_COUNT:]],
        )


def _make_example(images: ImageSet, index: int) -> Example:
    file = io.BytesIO()
    Image.fromarray(read_image(images.paths[index], _THUMBNAIL_SIZE)).save(file, "JPEG", quality=90)
    return Example(str(images.labels[index]), base64.b64encode(file.getvalue()).decode())
