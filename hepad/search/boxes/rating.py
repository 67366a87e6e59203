"""An approximate significance of very many spectra at once. It only ranks them for the full likelihood."""

from typing import NamedTuple

import numpy as np

from hepad.core.types import Array
from hepad.search.boxes.efficiency import compute_orthonormal_polynomials
from hepad.search.decorrelation.shift_error import estimate_shift_errors
from hepad.stats.spectrum import Spectrum

# The prior width of each polynomial in a selection's efficiency, relative to the efficiency. A ridge fit with
# them gives a selection the more freedom, the more events it has.
_PRIOR_WIDTHS = np.array([0.4, 0.15, 0.06, 0.025, 0.012, 0.006, 0.003])
_WINDOW_WIDTHS = (2, 3, 5, 8, 12)  # in bins
_MIN_EVENTS = 6  # in a selection
_MIN_BACKGROUND = 0.1  # events in a window
_BATCH_SIZE = 1024  # spectra; it fits the processor's cache


class Ratings(NamedTuple):
    """The best window of each of several spectra."""

    q0: Array  # the square of its local significance; 0 if there is no excess
    window_indices: Array


class SpectrumRater:
    """Rates selections of the events whose fitted spectrum is `spectrum`.

    Attributes:
        spans: The windows, as rows of (first bin, one past the last). Each has a side band on both sides.
    """

    def __init__(self, spectrum: Spectrum) -> None:
        edges, uncut, is_included = spectrum.edges, spectrum.counts, spectrum.included
        bin_count = len(uncut)
        spans = [
            (low, low + width)
            for width in _WINDOW_WIDTHS
            for low in range(2, bin_count - width, max(width // 3, 1))
            if 3 * width <= bin_count
            and is_included[low : low + width].all()
            and uncut[low : low + width].any()
        ]
        self.spans = np.array(spans, int).reshape(-1, 2)
        self._shift_variances = (estimate_shift_errors(spectrum, self.spans) ** 2).astype(np.float32)
        bins = np.arange(bin_count)[:, None]
        self._windows = ((bins >= self.spans[:, 0]) & (bins < self.spans[:, 1])).astype(np.float32)
        fractions = (uncut / uncut.sum()).astype(np.float32)
        polynomials = compute_orthonormal_polynomials(edges, uncut, len(_PRIOR_WIDTHS) + 1)[1:]
        self._polynomials = polynomials.T.astype(np.float32)
        self._window_fractions = fractions @ self._windows
        self._window_polynomials = (self._polynomials.T * fractions) @ self._windows
        self._event_count = float(uncut.sum())

    def rate_spectra(self, counts: Array) -> Ratings:
        """Return the ratings of `counts`, as (selection, bin)."""
        ratings = Ratings(np.zeros(len(counts), np.float32), np.zeros(len(counts), int))
        indices = np.flatnonzero(counts @ np.ones(counts.shape[1], np.float32) >= _MIN_EVENTS)
        for start in range(0, len(indices), _BATCH_SIZE):
            batch = indices[start : start + _BATCH_SIZE]
            q0 = self._compute_q0(counts[batch])
            ratings.window_indices[batch] = q0.argmax(axis=1)
            ratings.q0[batch] = q0[np.arange(len(batch)), ratings.window_indices[batch]]
        return ratings

    def _compute_q0(self, counts: Array) -> Array:
        """Return the Poisson deviance of each window's excess over the ridge fit, as (selection, window)."""
        sizes = counts.sum(axis=1, keepdims=True)
        signal_to_noise = sizes * (_PRIOR_WIDTHS**2).astype(np.float32)
        shrinkage = signal_to_noise / (1 + signal_to_noise)
        flat = sizes * self._window_fractions
        fitted = flat + (counts @ self._polynomials * shrinkage) @ self._window_polynomials
        excess = np.maximum(counts @ self._windows - fitted, 0)
        leverage = self._window_fractions + shrinkage @ self._window_polynomials**2 / self._window_fractions
        rejection = np.maximum(1 - sizes / self._event_count, 0.01)
        variance = np.maximum(fitted, flat / 3) * np.maximum(1 - leverage, 0.05) * rejection + _MIN_BACKGROUND
        variance += self._shift_variances * flat**2
        return 2 * ((variance + excess) * np.log1p(excess / variance) - excess)
