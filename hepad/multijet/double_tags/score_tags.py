"""The tags from an anomaly score of each jet: that score alone, or with a peak in the jet mass."""

from itertools import combinations_with_replacement

import numpy as np

from hepad.analysis.pair_model import Tagger
from hepad.analysis.scan_model import Calibration
from hepad.core.types import Array
from hepad.multijet.dijet import make_mass_grid
from hepad.multijet.double_tags.hypotheses import Tag, make_tag_pairs
from hepad.multijet.double_tags.shape_tags import compute_peak_terms

_PLAIN_TAG = Tag("an anomalous jet")
_PEAK_KIND = "anomalous"
_LOG_RATES = np.linspace(0, 8, 33)  # -ln of the fraction of jets above a score


def calibrate_score_tags(jet_scores: Array) -> Calibration:
    """Return the quantiles of `jet_scores`."""
    return {"score_quantiles": np.quantile(jet_scores, -np.expm1(-_LOG_RATES))}


def make_score_tagger(jet_scores: Array, jet_mass: Array, calibration: Calibration) -> Tagger:
    """Return the tags of jets with these `jet_scores` and `jet_mass`, each as (event, jet).

    The inverse of the fraction of jets with a higher score stands for a likelihood ratio.
    """
    log_ratios = np.interp(jet_scores, calibration["score_quantiles"], _LOG_RATES).astype(np.float32)
    grid = make_mass_grid(float(calibration["max_mass"][0]))

    def compute_scores(indices: Array) -> Array:
        peaks = log_ratios[indices] + compute_peak_terms(jet_mass[indices], grid)
        return np.concatenate([jet_scores[None, indices], peaks], dtype=np.float32)

    tags = [_PLAIN_TAG, *(Tag(_PEAK_KIND, mass) for mass in grid)]
    pairs = make_tag_pairs(tags, combinations_with_replacement([_PLAIN_TAG.kind, _PEAK_KIND], 2), np.inf)
    return Tagger([tag.describe() for tag in tags], pairs, compute_scores)
