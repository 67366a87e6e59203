"""The constant-cut procedure (arXiv:2305.15179), for comparison. It finds false peaks if a score sculpts."""

import numpy as np

from hepad.core.types import Array
from hepad.scoring.metrics import compute_js_distance
from hepad.search.results import ConstantCutResult
from hepad.search.settings import HuntSettings
from hepad.stats.bumphunter import hunt_bump
from hepad.stats.settings import BumpSettings
from hepad.stats.spectrum import known_background

_SCAN = BumpSettings(width_min=3, width_max=8, sidebands=True, sideband_error=False, precision=0.1)
_MIN_EXPECTED = 5


def run_constant_cut(
    mass: Array, scores: Array, percentile: float, settings: HuntSettings
) -> ConstantCutResult | None:
    """Test the events above a `percentile` of `scores` against the uncut spectrum, normalised in side bands.

    Returns None if too few events are in the procedure's range.
    """
    binning, is_passing = settings.search.talk, scores > np.percentile(scores, percentile)
    edges = np.linspace(*binning.range, binning.bins + 1)
    edges = _merge_sparse_bins(edges, np.histogram(mass, edges)[0] * is_passing.mean())
    if len(edges) < 10:
        return None
    observed, uncut = np.histogram(mass[is_passing], edges)[0], np.histogram(mass, edges)[0]
    if not observed.any():
        return None
    hunt = hunt_bump(known_background(edges, observed, uncut), _SCAN, seed=settings.seed)
    return ConstantCutResult(hunt.bump, hunt.global_p, compute_js_distance(uncut, observed))


def _merge_sparse_bins(edges: Array, expected: Array) -> Array:
    merged, total = [edges[-1]], 0.0
    for low, count in zip(edges[-2::-1], expected[::-1], strict=True):
        total += count
        if total >= _MIN_EXPECTED:
            merged, total = [low, *merged], 0.0
    return np.array(merged)
