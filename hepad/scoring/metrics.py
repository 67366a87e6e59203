"""How well scores separate signal from background, and how much a cut sculpts a spectrum."""

from dataclasses import dataclass

import numpy as np
from scipy.spatial.distance import jensenshannon

from hepad.core.types import Array

MIN_BACKGROUND_EFFICIENCY = 5e-4
MIN_BACKGROUND_EVENTS = 10  # with fewer, the highest SIC is a fluctuation
_CURVE_POINTS = 300


@dataclass(frozen=True)
class Roc:
    """A ROC curve, resampled for saving. The AUC comes from the full curve."""

    background_efficiency: Array
    signal_efficiency: Array
    auc: float
    max_sic: float

    @property
    def sic(self) -> Array:
        """Significance improvement: the factor by which a cut raises S / sqrt(B)."""
        return self.signal_efficiency / np.sqrt(self.background_efficiency)


def compute_roc(scores: Array, is_signal: Array, min_background_events: int = MIN_BACKGROUND_EVENTS) -> Roc:
    """Return the ROC curve of a lower cut on `scores`, given the truth labels `is_signal`.

    The curve starts at the cut that leaves `min_background_events` background events.
    """
    from sklearn.metrics import auc, roc_curve  # slow to import, and hunts never need it

    background, signal, _ = roc_curve(is_signal, scores, drop_intermediate=False)
    min_efficiency = min(1.0, max(MIN_BACKGROUND_EFFICIENCY, min_background_events / np.sum(is_signal == 0)))
    usable = background >= min_efficiency
    grid = np.union1d(
        np.geomspace(min_efficiency, 1, _CURVE_POINTS // 2),
        np.linspace(min_efficiency, 1, _CURVE_POINTS // 2),
    )
    return Roc(
        background_efficiency=grid,
        signal_efficiency=np.interp(grid, background, signal),
        auc=float(auc(background, signal)),
        max_sic=float(np.max(signal[usable] / np.sqrt(background[usable]))),
    )


def compute_js_distance(before: Array, after: Array) -> float:
    """Return the Jensen-Shannon distance between the histograms `before` and `after` a cut.

    It is 0 for equal shapes, and 1 if `after` is empty.
    """
    return float(np.nan_to_num(jensenshannon(before, after))) if after.any() else 1.0
