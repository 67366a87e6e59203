"""Tags for kinds of jet that no network was trained on, from clusters of the data's own unusual jets.

They are found among single jets, whatever their partners are, and so cannot make a false double tag.
"""

import numpy as np

from hepad.analysis.scan_model import Calibration
from hepad.core.types import Array

CLUSTER_COUNT = 12
_TYPICAL_CLUSTER_COUNT = 64
_TYPICAL_SAMPLE_SIZE = 5000
_MIN_UNUSUAL_JETS = 100
_UNUSUAL_FRACTION = 0.002
_BATCH_JETS = 8192


def calibrate_unusual_jets(features: Array) -> Calibration:
    """Return the scale of the `features`, as (jet, feature), some typical jets, and the clusters' centres."""
    from sklearn.cluster import KMeans  # slow to import

    offset, scale = features.mean(axis=0), features.std(axis=0) + 1e-6
    standardised = (features - offset) / scale
    sample = np.random.default_rng(0).permutation(standardised)[:_TYPICAL_SAMPLE_SIZE]
    typical = KMeans(_TYPICAL_CLUSTER_COUNT, n_init=1, max_iter=10, random_state=0).fit(sample)
    distances = np.concatenate(
        [
            _compute_squared_distances(typical.cluster_centers_, batch).min(axis=0)
            for batch in np.array_split(standardised, 1 + len(standardised) // _BATCH_JETS)
        ]
    )
    unusual_count = max(_MIN_UNUSUAL_JETS, int(_UNUSUAL_FRACTION * len(features)))
    clusters = KMeans(CLUSTER_COUNT, n_init=1, random_state=0).fit(
        standardised[np.argsort(-distances)[:unusual_count]]
    )
    return {
        "feature_offset": offset,
        "feature_scale": scale,
        "typical_centres": typical.cluster_centers_,
        "unusual_centres": clusters.cluster_centers_,
    }


def compute_unusual_scores(features: Array, calibration: Calibration) -> Array:
    """Return (tag, jet) for jets with these `features`: a score for any unusual jet, then for each cluster.

    A cluster's score is the log-likelihood ratio of Gaussians around it and around the nearest typical jet.
    """
    standardised = (features - calibration["feature_offset"]) / calibration["feature_scale"]
    typical = _compute_squared_distances(calibration["typical_centres"], standardised).min(axis=0)
    clusters = _compute_squared_distances(calibration["unusual_centres"], standardised)
    return np.vstack([typical, typical - clusters], dtype=np.float32)


def _compute_squared_distances(centres: Array, points: Array) -> Array:
    """Return (centre, point), in double precision so that a point's distance does not depend on its index."""
    centres, points = centres.astype(np.float64), points.astype(np.float64)
    return (centres**2).sum(axis=1)[:, None] - 2 * centres @ points.T + (points**2).sum(axis=1)
