"""The error of a selection's smooth efficiency near a turn-on or a step of the uncut spectrum."""

import math
from dataclasses import replace

import numpy as np

from hepad.core.types import Array
from hepad.search.decorrelation.uncut_reference import MIN_COMPARED_Z, fit_uncut_spectrum
from hepad.stats.fitting.prediction import compute_peak_link
from hepad.stats.result import SpectrumSearch, SpectrumTest
from hepad.stats.significance import compute_count_significance, convert_z_to_p
from hepad.stats.spectrum import Spectrum, select_bins


def estimate_shift_errors(uncut: Spectrum, spans: Array) -> Array:
    """Return the relative error of a smooth efficiency in each of `spans`: (first bin, one past the last).

    A selection has a turn-on or a step at another mass than `uncut` has it, and so its efficiency has a bump
    there. This is the size of that bump for a shift by half the window. It is near 0 in a smooth spectrum.
    """
    log_edges = np.log(uncut.edges)
    positions = (log_edges[1:] + log_edges[:-1]) / 2
    link = uncut.solution.link - compute_peak_link(uncut.model, uncut.solution, uncut.model.peaks)
    slopes = np.gradient(link - np.log(np.diff(log_edges)), positions)
    errors = []
    for low, high in spans:
        nearby = slice(max(2 * low - high, 0), 2 * high - low)
        bumps = slopes - np.polyval(np.polyfit(positions[nearby], slopes[nearby], 1), positions)
        errors.append(np.abs(bumps[low:high]).mean() * (log_edges[high] - log_edges[low]) / 2)
    return np.array(errors)


def add_shift_errors(search: SpectrumSearch) -> SpectrumSearch:
    """Return the `search` in a selection's passing fraction, with `estimate_shift_errors` in each window."""
    leading, *others = sorted(
        map(_add_shift_error, search.tests),
        key=lambda test: (test.verdict not in ("discovery", "evidence"), test.hunt.global_p.log_p),
    )
    further = (test for test in others if test.hunt.global_p.verdict != "none")
    return replace(search, tests=(leading, *further))


def _add_shift_error(test: SpectrumTest) -> SpectrumTest:
    """Return `test` with the larger error, and with the same trials factor."""
    hunt = test.hunt
    if hunt.background is None or hunt.global_p.z < MIN_COMPARED_Z:
        return test
    spectrum = hunt.spectrum
    uncut = fit_uncut_spectrum(spectrum.edges, spectrum.trials, ~spectrum.included)
    is_window = select_bins(spectrum.edges, [hunt.bump.window])
    (relative_error,) = estimate_shift_errors(uncut, spectrum.edges.searchsorted([hunt.bump.window]))
    error = relative_error * hunt.background.integrate_bins(is_window)[0]
    background = hunt.background.add_window_error(is_window, error)
    background = replace(background, model_error=math.hypot(error, hunt.background.model_error))
    z = compute_count_significance(hunt.bump.observed, *background.integrate_bins(is_window))
    local = convert_z_to_p(float(z))
    log_p = hunt.global_p.log_p + max(local.log_p - hunt.bump.local.log_p, 0)
    global_p = replace(hunt.global_p, log_p=min(log_p, 0.0))
    hunt = replace(hunt, bump=replace(hunt.bump, local=local), global_p=global_p, background=background)
    return replace(test, hunt=hunt, mass=None if global_p.verdict == "none" else test.mass)
