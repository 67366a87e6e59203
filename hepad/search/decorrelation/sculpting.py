"""The comparison of each selection's peaks with the uncut spectrum: a peak must add events."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace

import numpy as np

from hepad.analysis.channel import Channel
from hepad.core.types import Array, Interval
from hepad.search.boxes.cuts import CELL_COUNT, assign_cells, sum_cuts
from hepad.search.boxes.selection import BoxSelection
from hepad.search.decorrelation.sculpting_record import SculptingTest
from hepad.search.decorrelation.trends import build_design, fit_mass_limits, fit_trend, remove_trend
from hepad.search.decorrelation.uncut_reference import MIN_COMPARED_Z, SidebandEstimator, fit_uncut_spectrum
from hepad.search.results import NO_EXCESS, SelectionResult
from hepad.search.scanning.ranks import RankTransform, fit_column_ranks
from hepad.stats.fitting.solver import FitError
from hepad.stats.result import Exclusion
from hepad.stats.spectrum import Spectrum, select_bins

_MAX_EFFICIENCY = 0.55  # of a cut whose rejected events are tested
_SELECTION_MARGIN = 1.5  # standard deviations of an excess; the best of many cuts has an upward fluctuation


@dataclass
class SculptingCheck:
    """Tests the peaks that one method finds in `channel`.

    The method takes the user's `columns`. If it has a score, `score_ranks` are the events' normal ranks.
    """

    channel: Channel
    method: str
    columns: Sequence[str]
    score_ranks: Array | None = None
    _cells: dict[str, Array] = field(default_factory=dict)  # by source

    def remove_sculpted_peaks(self, trial: SelectionResult) -> SelectionResult:
        """Return `trial` without its sculpted peaks. If it has no other excess, its p-value is 1."""
        tests = [self._test_peak(replace(test, further=())) for test in (trial, *trial.further)]
        sculpted = tuple(t.sculpting_test for t in tests if t.sculpting_test and t.sculpting_test.is_sculpted)
        retained = [test for test in tests if not _is_sculpted(test)]
        if not retained:
            retained = [replace(tests[0], hunt=replace(trial.hunt, global_p=NO_EXCESS), peak_mass=None)]
        exclusions = tuple(Exclusion(peak.window, f"sculpting by {peak.source}") for peak in sculpted)
        leading, *further = (replace(test, exclusions=test.exclusions + exclusions) for test in retained)
        return replace(
            leading,
            further=tuple(further),
            survey=trial.survey,
            trials_weight=trial.trials_weight,
            known=trial.known,
            sculpted_peaks=sculpted,
        )

    def _test_peak(self, test: SelectionResult) -> SelectionResult:
        hunt = test.hunt
        if test.rows is None or not test.has_peak or hunt.global_p.z < MIN_COMPARED_Z:
            return test
        is_window = select_bins(hunt.spectrum.edges, [hunt.bump.window])
        if is_window[0] or is_window[-1]:
            return test
        with suppress(FitError):
            edges = hunt.spectrum.edges
            is_masked = select_bins(edges, self.channel.variable.masks)
            uncut = fit_uncut_spectrum(edges, np.histogram(self.channel.mass, edges)[0], is_masked)
            return replace(test, sculpting_test=self._measure_dip(test, uncut, is_window))
        return test

    def _measure_dip(self, test: SelectionResult, uncut: Spectrum, is_window: Array) -> SculptingTest:
        """Return the test of that cut, on the selection or on one of its inputs, that has the most power.

        The power follows from the passing events, and the outcome from the failing ones, so the choice of the
        cut is no trial.
        """
        edges = uncut.edges
        columns = test.definition.columns if isinstance(test.definition, BoxSelection) else self.columns
        selection_source = " and ".join(columns) if self.score_ranks is None and columns else self.method
        assert test.rows is not None
        is_selected = np.isin(self.channel.rows, test.rows, kind="table")
        spectra = [np.histogram(self.channel.mass[is_selected], edges)[0][None]]
        sources = [selection_source]
        is_inside = Interval(edges[0], edges[-1]).contains(self.channel.mass)
        bins = edges.searchsorted(self.channel.mass[is_inside], "right") - 1
        for source in [*columns, *([] if self.score_ranks is None else [self.method])]:
            indices = self._assign_cells(source)[is_inside].astype(np.intp) * len(is_window) + bins
            counts = sum_cuts(
                np.bincount(indices, minlength=CELL_COUNT * len(is_window)).reshape(CELL_COUNT, -1)
            )
            spectra.append(counts[counts.sum(axis=1) <= _MAX_EFFICIENCY * len(bins)])
            sources += [source] * len(spectra[-1])
        passing = np.concatenate(spectra) * uncut.included
        estimator = SidebandEstimator(uncut, is_window)
        passed = estimator.estimate_excesses(passing)
        failed = estimator.estimate_excesses(uncut.counts - passing)
        best = int(np.argmax((passed.values - _SELECTION_MARGIN * passed.errors) / failed.errors))
        values = passed.values[best], -failed.values[best], failed.errors[best]
        return SculptingTest(test.hunt.bump.window, sources[best], *map(float, values))

    def _assign_cells(self, source: str) -> Array:
        """Return the cells of the decorrelated ranks of `source`: one of `columns`, or else the score."""
        if source in self._cells:
            return self._cells[source]
        if source in self.columns:
            calibration = fit_column_ranks(self.channel, [source], [source])
            ranks = RankTransform(self.channel, calibration).compute_ranks(source, 0)
        else:
            assert self.score_ranks is not None
            ranks = _flatten_ranks(self.score_ranks, self.channel.mass)
        return self._cells.setdefault(source, assign_cells(ranks))


def _flatten_ranks(ranks: Array, mass: Array) -> Array:
    design = build_design(mass, fit_mass_limits(mass), [])
    if (trend := fit_trend(ranks, design)) is None:
        return ranks
    residuals = remove_trend(ranks, design, trend)
    return residuals / residuals.std()


def _is_sculpted(test: SelectionResult) -> bool:
    return test.sculpting_test is not None and test.sculpting_test.is_sculpted
