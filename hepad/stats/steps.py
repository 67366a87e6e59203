"""A discontinuity in a falling spectrum, such as a prescaled trigger leaves in the leading jet's pT."""

import math
from dataclasses import dataclass

import numpy as np
from scipy import special

from hepad.core.types import Array
from hepad.stats.hypotheses import Hypotheses, convert_profile_to_link
from hepad.stats.spectrum import POISSON, Spectrum, compute_polynomials

_BIN_WIDTH = 0.005  # in ln(value); the other lengths are in these bins
_SMEARINGS = (0.2, 2.0, 4.0)
_FIT_HALF_WIDTH = 60  # of the fit, on each side
_BLOCK_BINS = 8
_MIN_EVENTS = 10  # on each side
_MIN_Z = 5.0
_MIN_RATIO, _MAX_RATIO = 1.5, 300.0
_CANDIDATE_COUNT = 60
_SLOW_SMEARING = 8.0  # of the lower side of a Jacobian peak


@dataclass(frozen=True)
class Step:
    position: float
    ratio: float  # the density just above `position` over that just below it
    z: float  # the local significance over a smooth spectrum


def find_step(values: Array) -> Step | None:
    """Return the most significant upward step in the spectrum of the positive `values`, or None.

    A step has a ratio of at least 1.5 and is smeared by at most about 2%. Neither the lower edge of the
    spectrum nor a Jacobian peak is one.
    """
    log_values = np.log(values[np.isfinite(values) & (values > 0)], dtype=float)
    if len(log_values) < 2 * _MIN_EVENTS:
        return None
    lowest = log_values.min()
    counts = np.bincount(((log_values - lowest) / _BIN_WIDTH).astype(np.int64))
    edges = np.exp(lowest + _BIN_WIDTH * np.arange(len(counts) + 1))
    fits = []
    for edge, start in _list_candidates(counts):
        low, high = max(start, edge - _FIT_HALF_WIDTH), min(len(counts), edge + _FIT_HALF_WIDTH)
        if min(counts[low:edge].sum(), counts[edge:high].sum()) >= _MIN_EVENTS:
            hypotheses = _make_hypotheses(edges[low : high + 1], counts[low:high])
            fits += [(*_fit_step(hypotheses, edge - low, s), edge - low, hypotheses) for s in _SMEARINGS]
    if not fits:
        return None
    gain, ratio, edge, hypotheses = max(fits, key=lambda fit: fit[0])
    if gain < _MIN_Z**2 or not _MIN_RATIO <= ratio <= _MAX_RATIO or _is_peak(hypotheses, edge, gain):
        return None
    return Step(float(hypotheses.spectrum.edges[edge]), ratio, math.sqrt(gain))


def _list_candidates(counts: Array) -> list[tuple[int, int]]:
    """The edges at which the counts rise most, each with the first bin of the falling spectrum below it."""
    cumulative = np.pad(np.r_[0, counts.cumsum()], _BLOCK_BINS, "edge")
    blocks = cumulative[_BLOCK_BINS:] - cumulative[:-_BLOCK_BINS]  # entry i ends at edge i
    below, above = blocks[:-_BLOCK_BINS], blocks[_BLOCK_BINS:]
    step_z = (above - below) / np.sqrt(above + below + 1)
    half_blocks = np.convolve(counts, np.ones(_BLOCK_BINS // 2), "valid")  # entry i starts at edge i
    candidates = []
    for edge in np.flatnonzero(step_z > 0).tolist():
        # The turn-on of the spectrum lies below its highest block. If that is the last one, it still rises.
        plateau = half_blocks[: max(edge - _BLOCK_BINS, 1)]
        top = int(plateau.argmax())
        if top < len(plateau) - 1 and 2 * _MAX_RATIO * plateau[top] > above[edge]:
            candidates.append((step_z[edge], edge, top + 1))
    return [(edge, start) for _, edge, start in sorted(candidates, reverse=True)[:_CANDIDATE_COUNT]]


def _make_hypotheses(edges: Array, counts: Array) -> Hypotheses:
    offset = np.full(len(counts), math.log(counts.mean()))
    basis = compute_polynomials(edges, 3 if counts.sum() < 1e5 else 4)
    return Hypotheses(Spectrum((edges,), counts, "polynomial", offset, basis, POISSON, 2), 1, _FIT_HALF_WIDTH)


def _fit_step(hypotheses: Hypotheses, edge: float, smearing: float) -> tuple[float, float]:
    """The gain and the ratio of a step at the index `edge`."""
    profile = special.ndtr((np.arange(len(hypotheses.spectrum.observed)) + 0.5 - edge) / smearing)
    fit = hypotheses.fit_shapes(profile)
    for _ in range(3):  # the density, not its logarithm, follows the profile
        fit = hypotheses.fit_shapes(convert_profile_to_link(profile, fit.amplitude))
    return (fit.gain if fit.amplitude > 0 else 0.0), math.exp(min(fit.amplitude, 20))


def _is_peak(hypotheses: Hypotheses, edge: int, step_gain: float) -> bool:
    """Whether a peak or a slow rise describes the counts better than the step at the index `edge`."""
    peak = hypotheses.find_peak((edge, edge + _FIT_HALF_WIDTH // 2))
    slow_gain = max(_fit_step(hypotheses, edge + shift, _SLOW_SMEARING)[0] for shift in (-4, 0, 4))
    return max(slow_gain, peak.gain if peak else 0.0) > step_gain
