"""The test of one window that was chosen in advance, which has no trials factor."""

import math
from dataclasses import replace

import numpy as np
from scipy import stats

from hepad.core.types import Array, Interval
from hepad.stats.fitting.excesses import compute_floor
from hepad.stats.fitting.model import BackgroundModel
from hepad.stats.fitting.prediction import BackgroundFit, predict_bins
from hepad.stats.fitting.revision import improve_structure
from hepad.stats.fitting.structure import StructureSearch
from hepad.stats.sampling.tails import compute_log_binomial_tail
from hepad.stats.sidebands import fit_sidebands
from hepad.stats.significance import compute_count_significance, convert_z_to_p
from hepad.stats.spectrum import Spectrum, fit_spectrum, select_bins


def refit_structure(spectrum: Spectrum, stored: Spectrum) -> Spectrum:
    """Return `spectrum`, whose model has no terms, with the model of `stored` refitted to its counts.

    The counts may need further terms, as a larger sample does.
    """
    search = StructureSearch(spectrum.counts)
    model = replace(spectrum.model, terms=stored.model.terms, flexibility=stored.model.flexibility)
    start = search.refit_structure(model)
    refined = search.refine_terms(start, range(len(start.model.terms)))
    return fit_spectrum(improve_structure(search, refined)[-1].model, spectrum.observed)


def predict_window(spectrum: Spectrum, window: Interval) -> BackgroundFit:
    """Return the background of `spectrum` that the bins outside `window` predict."""
    inside = select_bins(spectrum.edges, [window])
    if not spectrum.model.terms:
        return fit_sidebands(spectrum, [window])
    return predict_bins(_remove_peaks(spectrum.model, inside), spectrum.counts, inside)


def compute_fixed_window_log_p(spectrum: Spectrum, inside: Array, count: int) -> float:
    """Return ln P(at least `count` events in the bins of `spectrum` where `inside` is true), with no signal.

    The peaks of the model that lie in those bins are no part of the background.
    """
    model = spectrum.model
    if len(model.free_rows) == 1 and not (len(model.trials) or model.terms or model.flexibility):
        return _compute_binomial_log_p(spectrum, inside, count)
    model = _remove_peaks(model, inside)
    expected, error = predict_bins(model, spectrum.counts, inside).integrate_bins(inside)
    floor = float(compute_floor(model) @ inside)
    if count == 0:
        return 0.0
    # Half an event less turns the likelihood ratio into the tail of a discrete count.
    return convert_z_to_p(
        float(compute_count_significance(count - 0.5, expected + floor, math.hypot(error, floor)))
    ).log_p


def _remove_peaks(model: BackgroundModel, inside: Array) -> BackgroundModel:
    return model.remove_terms(
        peak
        for peak in model.peaks
        if inside[min(int(peak.position), len(inside) - 1)] or peak.kind == "tail"
    )


def _compute_binomial_log_p(spectrum: Spectrum, inside: Array, count: int) -> float:
    total = int(spectrum.observed.sum())
    fraction = float(np.clip(spectrum.expected[inside].sum() / spectrum.expected.sum(), 1e-12, 1 - 1e-12))
    if total * fraction < count <= total:
        return compute_log_binomial_tail(count, total, fraction)
    return float(stats.binom.logsf(count - 1, total, fraction))
