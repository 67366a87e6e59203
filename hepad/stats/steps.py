"""A discontinuity in a falling spectrum, such as a prescaled trigger leaves in the leading jet's pT."""

import math
from dataclasses import dataclass, replace

import numpy as np

from hepad.core.types import Array
from hepad.stats.fitting.model import POISSON, compute_polynomials
from hepad.stats.fitting.terms import Term
from hepad.stats.sampling.glm import maximise_likelihood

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
            fitter = _TemplateFitter(edges[low : high + 1], counts[low:high])
            fits += [(*fitter.fit_term(Term("step", edge - low, s)), edge, low, fitter) for s in _SMEARINGS]
    if not fits:
        return None
    q0, ratio, edge, low, fitter = max(fits, key=lambda fit: fit[0])
    if q0 < _MIN_Z**2 or not _MIN_RATIO <= ratio <= _MAX_RATIO or _fit_alternatives(fitter, edge - low) > q0:
        return None
    return Step(float(edges[edge]), ratio, math.sqrt(q0))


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


class _TemplateFitter:
    """Fits of one term on a background whose logarithm is a polynomial."""

    def __init__(self, edges: Array, counts: Array) -> None:
        self._counts = counts.astype(float)
        self._basis = compute_polynomials(edges, 3 if counts.sum() < 1e5 else 4)
        self._offset = np.full(len(counts), math.log(counts.mean()))
        self._null = self._fit_rows(self._basis)[0]

    def fit_term(self, term: Term) -> tuple[float, float]:
        """Return twice the log-likelihood ratio of a rise by `term`, and the factor of that rise."""
        for _ in range(4):  # the shape depends on the amplitude
            value, coefficients = self._fit_rows(
                np.vstack([term.compute_shape(len(self._counts)), self._basis])
            )
            term = replace(term, amplitude=float(coefficients[0]))
        return 2 * (value - self._null) if term.amplitude > 0 else 0.0, math.exp(min(term.amplitude, 20))

    def _fit_rows(self, rows: Array) -> tuple[float, Array]:
        return maximise_likelihood(self._offset, rows, POISSON, rows @ self._counts, np.zeros(len(rows)))[:2]


def _fit_alternatives(fitter: _TemplateFitter, edge: int) -> float:
    """The highest likelihood ratio of a peak or a slow rise, in place of a step at the index `edge`."""
    terms = [Term("step", edge + shift, _SLOW_SMEARING) for shift in (-4, 0, 4)]
    terms += [
        Term("peak", position, width)
        for width in np.geomspace(1, _FIT_HALF_WIDTH / 4, 9)
        for position in np.arange(edge, edge + _FIT_HALF_WIDTH / 2, width / 2)
    ]
    return max(fitter.fit_term(term)[0] for term in terms)
