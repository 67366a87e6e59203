"""What the uncut spectrum says about a window in which a selection has an excess."""

from dataclasses import replace
from functools import lru_cache
from typing import NamedTuple

import numpy as np

from hepad.core.types import Array
from hepad.stats.fitting.structure import StructureSearch
from hepad.stats.spectrum import Spectrum, make_smooth_spectrum, select_spectrum_model

MIN_COMPARED_Z = 2.5  # global, in one spectrum or scan; a weaker excess needs no comparison
# A spectrum that needs a smooth correction at all may be rougher in the window than in its side bands.
_FLEXIBILITY_FACTOR = 10


def fit_uncut_spectrum(edges: Array, counts: Array, is_masked: Array) -> Spectrum:
    """Return the spectrum of all events, `counts`, with its best model. The last few are cached."""
    return _fit_uncut_spectrum(tuple(edges), tuple(counts * ~is_masked), tuple(is_masked))


@lru_cache(maxsize=4)
def _fit_uncut_spectrum(
    edges: tuple[float, ...], counts: tuple[int, ...], is_masked: tuple[bool, ...]
) -> Spectrum:
    return select_spectrum_model(
        make_smooth_spectrum(np.array(edges), np.array(counts, int), None, np.array(is_masked))
    )


class WindowExcesses(NamedTuple):
    """The events in a window less those that the side bands predict, for each of several spectra."""

    values: Array
    errors: Array


class SidebandEstimator:
    """The prediction of the bins where `is_window` holds from the others, in any subset of `uncut`.

    It is the fit of the model of `uncut` to the side bands, to first order in the counts. So the excesses of
    a selection and of its rejected events sum to that of all events, whatever their shapes.
    """

    def __init__(self, uncut: Spectrum, is_window: Array) -> None:
        bin_count = len(is_window)
        # A term that is centred in the window may be the excess itself.
        terms = [
            term for term in uncut.model.terms if is_window[int(np.clip(term.position, 0, bin_count - 1))]
        ]
        model = uncut.model.remove_terms(term for term in terms if term.is_interior).mask_bins(is_window)
        model = StructureSearch(uncut.counts * ~is_window).refit_structure(model).model
        model = replace(model, flexibility=_FLEXIBILITY_FACTOR * model.flexibility)
        solution = model.fit_counts(uncut.counts * ~is_window)
        self._is_window = is_window
        self._uncut = uncut.counts
        self._mean = solution.mean * uncut.included
        response = solution.shifts @ (self._mean * is_window)
        retained = solution.problem.weights / (1 + solution.variance * solution.problem.bin_variance)
        self._weights = is_window - response @ solution.shifts * retained
        self._count_variance = model.dispersion * self._weights**2 @ self._mean
        window_count = self._mean @ is_window
        self._excess = self._uncut @ is_window - window_count
        total_variance = model.dispersion * window_count + response @ response
        self._shape_variance = max(total_variance - self._count_variance, 0)
        if model.flexibility:  # neither a signal nor sculpting gives all events a deficit, so it is a misfit
            self._shape_variance += min(self._excess, 0) ** 2

    def estimate_excesses(self, counts: Array) -> WindowExcesses:
        """Return the excess of each of the spectra `counts`, as (subset, bin)."""
        efficiencies = counts @ ~self._is_window / max(self._uncut @ ~self._is_window, 1)
        values = counts @ self._weights + efficiencies * (self._excess - self._uncut @ self._weights)
        variances = efficiencies * self._count_variance + efficiencies**2 * self._shape_variance
        return WindowExcesses(values, np.sqrt(variances + 1))
