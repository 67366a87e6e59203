"""The complexity of a novelty problem, measured with the labels that no detector gets."""

from dataclasses import dataclass

import numpy as np
from sklearn.decomposition import PCA
from sklearn.neighbors import NearestNeighbors
from sklearn.preprocessing import normalize

from hepad.core.types import Array
from hepad.scoring.classic import drop_duplicate_rows

NEIGHBOURS = 10
SAMPLES = 1000
_COMPONENTS = 120


@dataclass(frozen=True)
class Complexity:
    """The two complexity measures of Burlina, Joshi and Wang (CVPR 2019)."""

    berca: float  # higher is harder
    klca: float  # in nats; higher is easier


def compute_berca(inliers: Array, outliers: Array) -> float:
    """Return an estimate of the Bayes error between the feature rows `inliers` and `outliers`.

    It is the leave-one-out error of a nearest-neighbour vote, in which a tie counts as half an error.
    """
    is_outlier = np.repeat([False, True], [len(inliers), len(outliers)])
    _, nearest = NearestNeighbors(n_neighbors=NEIGHBOURS).fit(np.vstack([inliers, outliers])).kneighbors()
    wrong_vote_fraction = (is_outlier[nearest] != is_outlier[:, None]).mean(axis=1)
    return float(np.heaviside(wrong_vote_fraction - 0.5, 0.5).mean())


def compute_klca(inliers: Array, outliers: Array) -> float:
    """Return KL(`inliers` || `outliers`) as Wang, Kulkarni and Verdú (2009) estimate it, from distinct rows.

    It is d mean(ln(nu / rho)) + ln(m / (n - 1)), for n inliers and m outliers in d dimensions, where rho and
    nu are an inlier's distances to its k-th nearest other inlier and to its k-th nearest outlier.
    """
    rho, _ = NearestNeighbors(n_neighbors=NEIGHBOURS).fit(inliers).kneighbors()
    nu, _ = NearestNeighbors(n_neighbors=NEIGHBOURS).fit(outliers).kneighbors(inliers)
    count, dimensions = inliers.shape
    return float(dimensions * np.log(nu[:, -1] / rho[:, -1]).mean() + np.log(len(outliers) / (count - 1)))


def measure_complexity(features: Array, inliers: Array, outliers: Array, seed: int = 0) -> Complexity | None:
    """Return both measures on equally many rows of `features` from the indices `inliers` and `outliers`.

    The rows are drawn with `seed`, scaled to unit length and reduced by PCA, so that embeddings of any length
    are comparable. Returns None if there are too few distinct rows.
    """
    rng = np.random.default_rng(seed)
    samples = [
        drop_duplicate_rows(features[rng.permutation(rows)[: SAMPLES // 2]]) for rows in (inliers, outliers)
    ]
    size = min(map(len, samples))
    if size <= NEIGHBOURS:
        return None
    normalised = normalize(np.vstack([sample[:size] for sample in samples]))
    first, second = np.split(
        PCA(min(_COMPONENTS, *normalised.shape), random_state=seed).fit_transform(normalised), 2
    )
    return Complexity(compute_berca(first, second), compute_klca(first, second))
