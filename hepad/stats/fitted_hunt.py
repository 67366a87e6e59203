"""BumpHunter on a fitted background: the test of each excess, with the trials of the whole spectrum."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
from scipy import special

from hepad.core.types import Array, Interval
from hepad.stats.bumphunter import Bump, BumpHunt, Tomography, histogram_statistics
from hepad.stats.fitting.excesses import evaluate_window, group_peaks, list_tail_spans, select_window
from hepad.stats.fitting.structure import Candidate, StructureSearch
from hepad.stats.fitting.terms import Term
from hepad.stats.fitting.window_scan import WindowScan
from hepad.stats.settings import BumpSettings
from hepad.stats.significance import convert_z_to_p
from hepad.stats.spectrum import make_spectrum

_ROUTE = "the likelihood ratio of the window's count, and toys of the linearised fit"


def hunt_excesses(
    search: StructureSearch, best: Candidate, spans: Array, settings: BumpSettings, seed: int
) -> list[BumpHunt]:
    """Return the test of each excess in the model `best`, or else of the best of the windows `spans`."""
    model = best.model
    spectrum = make_spectrum(model, search.counts.astype(np.int64), best.solution)
    if any(term.kind == "tail" for term in model.terms):
        spans = np.concatenate([spans, list_tail_spans(model)])
    # The toys are drawn from the background alone, which the peaks would bend in a fit to the data.
    background = (
        model.remove_terms(model.peaks).fit_counts(spectrum.expected) if model.peaks else best.solution
    )
    scan = WindowScan(background, spans, seed)
    z = search.peak_sign * scan.compute_significances(best.solution.residual)
    null_statistics = scan.draw_statistics(settings.get_toy_count())

    def hunt_window(peaks: Sequence[Term], inside: Array) -> BumpHunt:
        test = evaluate_window(search, best, peaks, inside)
        low, high = np.flatnonzero(inside)[[0, -1]]
        window = Interval(float(model.edges[low]), float(model.edges[high + 1]))
        local = convert_z_to_p(test.z)
        bump = Bump((window,), int(search.counts @ inside), test.background.integrate_bins(inside)[0], local)
        return BumpHunt(
            spectrum,
            bump,
            scan.compute_global_p(local, null_statistics, settings),
            histogram_statistics(null_statistics),
            Tomography(*np.zeros((3, 0))),
            test.background,
            _ROUTE,
            peaks=tuple(peaks),
        )

    windows = [(peaks, select_window(search, best, peaks, spans)) for peaks in group_peaks(best)]
    hunts = [hunt_window(peaks, inside) for peaks, inside in windows if inside is not None]
    if not hunts:
        low, high = spans[z.argmax()]
        bins = np.arange(model.bin_count)
        hunts = [hunt_window((), (bins >= low) & (bins < high))]
    for hunt in hunts:
        z = np.maximum(z, _spread_significance(hunt, scan)) if hunt.peaks else z
    lows, highs = model.edges[spans[z > 0]].T
    tomography = Tomography(lows, highs, special.log_ndtr(-z[z > 0]), len(spans))
    return [replace(hunt, tomography=tomography) for hunt in hunts]


def _spread_significance(hunt: BumpHunt, scan: WindowScan) -> Array:
    """The local significance of the peaks of `hunt` in each window: its own, scaled by S / sqrt(B)."""
    expected = hunt.spectrum.expected
    link = sum(peak.amplitude * peak.compute_shape(len(expected)) for peak in hunt.peaks)
    signal = scan.sum_windows(expected * np.abs(np.expm1(link)))
    ratios = signal / np.sqrt(scan.sum_windows(expected) + 1)
    return np.where(
        ratios > 0.01 * ratios.max(), hunt.bump.local.z * ratios / (ratios.max() + 1e-300), -np.inf
    )
