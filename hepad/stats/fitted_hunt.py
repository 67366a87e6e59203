"""BumpHunter on a fitted background: the test of each excess, with the trials of the whole spectrum."""

from collections.abc import Sequence

import numpy as np
from scipy import special

from hepad.core.types import Array, Interval
from hepad.stats.bumphunter import Bump, BumpHunt, Tomography, histogram_statistics
from hepad.stats.fitting.excesses import evaluate_window, group_peaks, list_tail_spans, select_window
from hepad.stats.fitting.prediction import compute_peak_link
from hepad.stats.fitting.solver import compute_mean
from hepad.stats.fitting.structure import Candidate, StructureSearch
from hepad.stats.fitting.terms import Term
from hepad.stats.fitting.window_scan import WindowScan
from hepad.stats.settings import BumpSettings
from hepad.stats.significance import convert_z_to_p
from hepad.stats.spectrum import Spectrum

_ROUTE = "the likelihood ratio of the window's count, and toys of the linearised fit"


def hunt_excesses(
    search: StructureSearch, best: Candidate, spans: Array, settings: BumpSettings, seed: int
) -> list[BumpHunt]:
    """Return the test of each excess in the model `best`, or else of the best of the windows `spans`."""
    model = best.model
    link = best.solution.link - compute_peak_link(model, best.solution, model.peaks)
    spectrum = Spectrum(
        model, search.counts.astype(np.int64), compute_mean(link, model.trials) * model.is_fitted
    )
    # The toys are drawn from the background alone, which a fit without the peaks would bend.
    background = (
        model.remove_terms(model.peaks).fit_counts(spectrum.expected, link) if model.peaks else best.solution
    )
    if any(term.kind == "tail" for term in model.terms):
        spans = np.concatenate([spans, list_tail_spans(model)])
    scan = WindowScan(background, spans, seed)
    z = search.peak_sign * scan.compute_significances(
        search.counts - spectrum.expected if model.peaks else None
    )
    limits = model.edges[spans[z > 0]]
    tomography = Tomography(limits[:, 0], limits[:, 1], special.log_ndtr(-z[z > 0]), len(spans))
    null_statistics = scan.draw_statistics(settings.get_toy_count())

    def hunt_window(peaks: Sequence[Term], inside: Array) -> BumpHunt:
        test = evaluate_window(search, best, peaks, inside)
        low, high = np.flatnonzero(inside)[[0, -1]]
        window = Interval(float(model.edges[low]), float(model.edges[high + 1]))
        local = convert_z_to_p(test.z)
        bump = Bump((window,), int(search.counts @ inside), test.background.integrate_bins(inside)[0], local)
        global_p = scan.compute_global_p(local, null_statistics, settings)
        toys = histogram_statistics(null_statistics)
        return BumpHunt(
            spectrum, bump, global_p, toys, tomography, test.background, _ROUTE, peaks=tuple(peaks)
        )

    windows = [(peaks, select_window(search, best, peaks, spans)) for peaks in group_peaks(best)]
    hunts = [hunt_window(peaks, inside) for peaks, inside in windows if inside is not None]
    if not hunts:
        low, high = spans[z.argmax()]
        bins = np.arange(model.bin_count)
        hunts = [hunt_window((), (bins >= low) & (bins < high))]
    return hunts
