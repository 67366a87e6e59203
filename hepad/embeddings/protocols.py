"""The benchmark protocols of Burlina, Joshi and Wang (CVPR 2019): which classes are inliers and outliers."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from scipy import stats

from hepad.embeddings.settings import Protocol


@dataclass(frozen=True)
class Problem:
    """Train on the inlier classes, then separate their test images from those of the outlier classes."""

    protocol: Protocol
    name: str  # the single inlier class in SIMO, else the outlier class
    inliers: tuple[str, ...]
    outliers: tuple[str, ...]


def build_problems(
    protocol: Protocol, classes: Sequence[str], inlier_classes: int = 10, seed: int = 0
) -> list[Problem]:
    """Return one problem of `protocol` for each of `classes`.

    Only `in125` uses `seed`, to draw up to `inlier_classes` of the other classes as inliers.
    """
    rng = np.random.default_rng(seed)

    def build_problem(name: str) -> Problem:
        others = tuple(other for other in classes if other != name)
        if protocol == "simo":
            return Problem(protocol, name, (name,), others)
        if protocol == "in125":
            others = tuple(others[index] for index in sorted(rng.permutation(len(others))[:inlier_classes]))
        return Problem(protocol, name, others, (name,))

    return [build_problem(name) for name in classes]


def compute_mean_and_margin(aucs: Sequence[float]) -> tuple[float, float]:
    """Return the mean of `aucs`, and the half-width of its 95% confidence interval (Student's t)."""
    return float(np.mean(aucs)), float(stats.t.ppf(0.975, len(aucs) - 1) * stats.sem(aucs))
