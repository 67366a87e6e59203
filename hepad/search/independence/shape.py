"""The shape of an excess of double tags: whether its mass peaks, and where its jets' masses lie."""

from collections import Counter
from dataclasses import dataclass

import numpy as np
from scipy import spatial, stats

from hepad.analysis.pair_model import PairModel
from hepad.core.types import Array, Interval
from hepad.search.independence.strata import MassSlices
from hepad.stats.bumphunter import BumpHunt

_MAX_PEAK_SLICES = 5
_MIN_PEAK_FRACTION = 0.4  # of the excess, in the peak's window
_MAX_SMOOTH_ODDS = 2.0  # of a window, for an excess with no peak, over those of the background
_MAX_PEAK_P = 0.003
_MODE_RADIUS = 0.15  # in ln(jet mass)
_MAX_MODE_CANDIDATES = 500
_MIN_KNOWN_FRACTION = 1 / 3  # of an excess
_MAX_SAMPLE_SIZE = 2000


@dataclass(frozen=True)
class JetMassSample:
    """The masses of the heavy and the light jet, as (event, 2), in a test's window."""

    observed: Array
    observed_weight: float  # above 1 if `observed` is a subsample
    mixed: Array  # of events with mixed jets, which stand for the background
    mixed_weight: float

    @classmethod
    def from_masses(cls, observed: Array, mixed: Array, expected: float) -> JetMassSample:
        """Return the sample for unsorted jet masses, where the events `mixed` stand for `expected` events."""
        observed_sample, mixed_sample = (
            -np.sort(-masses[:: 1 + len(masses) // _MAX_SAMPLE_SIZE].astype(float), axis=1).round(1)
            for masses in (observed, mixed)
        )
        observed_weight = len(observed) / max(len(observed_sample), 1)
        return cls(observed_sample, observed_weight, mixed_sample, expected / max(len(mixed_sample), 1))

    def subtract_background(self) -> tuple[Array, Array]:
        """Return the masses of both samples, with weights that are negative for the mixed events."""
        counts = len(self.observed), len(self.mixed)
        weights = np.repeat([self.observed_weight, -self.mixed_weight], counts)
        return np.concatenate([self.observed, self.mixed.reshape(-1, 2)]), weights


def find_peak_window(hunt: BumpHunt, slices: MassSlices) -> int | None:
    """Return the index of the narrow window that holds the excess of `hunt`; None if it has no peak."""
    windows = np.flatnonzero(np.diff(slices.windows[:-1])[:, 0] <= _MAX_PEAK_SLICES)
    bins = slices.boundaries[slices.windows[windows]]
    observed, expected = (
        np.diff(np.cumulative_sum(values, include_initial=True)[bins])[:, 0]
        for values in (hunt.spectrum.observed, hunt.spectrum.expected)
    )
    total, total_expected = hunt.spectrum.observed.sum(), hunt.spectrum.expected.sum()
    excess = max(total - total_expected, 0)
    weighted = _MAX_SMOOTH_ODDS * expected
    smooth = expected + excess * weighted / (weighted + total_expected - expected)
    p_values = stats.binom.sf(observed - 1, total, np.minimum(smooth / (total_expected + excess), 1))
    p_values[observed - expected < _MIN_PEAK_FRACTION * excess] = 1
    best = np.lexsort((expected - observed, p_values))[0]
    return int(windows[best]) if p_values[best] < _MAX_PEAK_P else None


def locate_peak(hunt: BumpHunt, window: Interval) -> float:
    """Return the median mass of the excess of `hunt` in `window`, which may be too few events for a fit."""
    spectrum = hunt.spectrum
    low, high = np.searchsorted(spectrum.edges, window)
    excess = np.maximum(spectrum.observed - spectrum.expected, 1e-9)[low:high]
    cumulative = np.cumulative_sum(excess, include_initial=True)
    return float(np.interp(cumulative[-1] / 2, cumulative, spectrum.edges[low : high + 1]))


def locate_jet_masses(sample: JetMassSample) -> tuple[float, float]:
    """Return the medians of the heavy and the light jet's mass, around the mode of the excess in `sample`."""
    masses, weights = sample.subtract_background()
    positions = np.log1p(np.maximum(masses, 0))
    candidates = positions[: min(len(sample.observed), _MAX_MODE_CANDIDATES)]
    distances = spatial.distance.cdist(candidates, positions, "chebyshev")
    mode = np.argmax((distances < _MODE_RADIUS) @ weights)
    near = sample.observed[distances[mode, : len(sample.observed)] < 2 * _MODE_RADIUS]
    heavy, light = np.median(near, axis=0).tolist()
    return heavy, light


def find_known_process(sample: JetMassSample, model: PairModel) -> str:
    """Return the known process whose jet masses a sizeable part of the excess in `sample` has, or else ""."""
    masses, weights = sample.subtract_background()
    excesses = Counter[str]()
    for (heavy, light), weight in zip(masses.tolist(), weights.tolist(), strict=True):
        excesses[model.name_known_process(heavy, light)] += weight
    del excesses[""]
    is_known = excesses and excesses.total() >= _MIN_KNOWN_FRACTION * weights.sum()
    return excesses.most_common(1)[0][0] if is_known else ""
