"""BumpHunter on a background whose shape is given, and which the data leave unchanged."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from hepad.stats.bumphunter import BumpHunt, hunt_bump
from hepad.stats.fitting.excesses import group_peaks
from hepad.stats.fitting.prediction import predict_bins
from hepad.stats.fitting.structure import Candidate
from hepad.stats.settings import BumpSettings
from hepad.stats.spectrum import Spectrum, select_bins


def hunt_exactly(
    spectrum: Spectrum, best: Candidate, settings: BumpSettings, seed: int, threads: int
) -> Iterator[BumpHunt]:
    """Yield the test of each excess in the model `best` of `spectrum`, without the bins of the others."""
    bin_count = best.model.bin_count
    groups = group_peaks(best) or [()]
    covered = np.zeros((len(groups), bin_count), bool)
    for row, peaks in zip(covered, groups, strict=True):
        for peak in peaks:
            row[slice(*replace(peak, width=1.5 * peak.width).get_bins(bin_count))] = True
    for row in covered:
        hunt = hunt_bump(spectrum.mask_bins(covered.any(axis=0) & ~row), settings, seed=seed, threads=threads)
        if hunt.global_p.log_p < hunt.bump.local.log_p:  # no claim may gain from toys that are refitted
            hunt = replace(hunt, global_p=replace(hunt.bump.local, is_bound=True))
        inside = select_bins(spectrum.edges, [hunt.bump.window]) | covered.any(axis=0)
        yield replace(
            hunt, background=predict_bins(best.model.remove_terms(best.model.peaks), spectrum.counts, inside)
        )
