"""The generic scan. A fast rating finds the best boxes, and the spectrum's full likelihood tests them."""

import math
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace

import numpy as np

from hepad.analysis.channel import Channel
from hepad.core.errors import Unsupported
from hepad.core.types import Array, Interval
from hepad.search.binning import split_selection_range
from hepad.search.boxes.beam_search import BeamSearch, RatedBox
from hepad.search.boxes.description import describe_box
from hepad.search.boxes.efficiency import make_box_model
from hepad.search.boxes.priors import compute_log_prior
from hepad.search.boxes.rating import SpectrumRater
from hepad.search.boxes.selection import BoxSelection, make_cell_table
from hepad.search.decorrelation.shift_error import add_shift_errors, estimate_shift_errors
from hepad.search.decorrelation.uncut_reference import fit_uncut_spectrum
from hepad.search.execution import ChannelJob
from hepad.search.results import ChannelResult, ScanSurvey, SelectionResult
from hepad.search.scanning.ranking import draw_tie_breakers
from hepad.search.scanning.ranks import fit_column_ranks
from hepad.stats.bumphunter import Tomography
from hepad.stats.fitting.prediction import predict_bins
from hepad.stats.fitting.solver import FitError
from hepad.stats.fitting.structure import StructureSearch
from hepad.stats.result import SpectrumSearch, SpectrumTest
from hepad.stats.search import search_spectrum
from hepad.stats.settings import BumpSettings
from hepad.stats.significance import PValue, apply_sidak_correction, compute_count_significance
from hepad.stats.spectrum import Spectrum, fit_spectrum, select_bins

MIN_EVENTS = 2000

_BUMP_SETTINGS = BumpSettings(precision=0.08)
_LEADERS_PER_BEAM = 2
_MIN_FITTED_BOXES = 8
_MIN_CLAIM_SCORE = 10.0  # q0 + 2 ln(prior); with the trials of the windows, 3 sigma global needs more
_MAX_TESTED_BOXES = 10
_MAX_BOXES_PER_WINDOW = 3
_RANKING_FRACTION = 0.1  # of the events


@dataclass(frozen=True)
class _FittedBox:
    """A box whose window is tested against a smooth background, but against no artefact."""

    rated: RatedBox
    spectrum: Spectrum
    score: float  # as that of `rated`


@dataclass(frozen=True)
class _Excess:
    """One excess of the `search` in a box's spectrum, with a p-value that is corrected for all boxes."""

    rated: RatedBox
    search: SpectrumSearch
    test: SpectrumTest
    score: float  # as that of `rated`

    @property
    def window(self) -> Interval:
        return self.test.hunt.bump.window


def search_boxes(job: ChannelJob) -> ChannelResult:
    """Scan the boxes of the features of `job.channel`, in each segment of its search range."""
    channel = job.channel
    columns = [*channel.region.features, *channel.region.user_features]
    channel.require_events(MIN_EVENTS)
    if not columns:
        raise Unsupported(channel.describe_missing_features())
    segments = split_selection_range(channel, job.settings.search)
    results = []
    for edges in segments:
        members = channel.take(Interval(edges[0], edges[-1]).contains(channel.mass))
        if len(members) >= MIN_EVENTS // 4:
            with suppress(Unsupported):
                results.append(_SegmentScan(members, columns, edges, job.settings.seed).find_excesses())
    if not results:
        raise Unsupported(f"too few events or unmasked bins in the {channel.name} channel's search range")
    ranking = min(results, key=lambda result: result[0].validated_p_value.log_p)[1]
    return ChannelResult(channel.name, tuple(test for test, _ in results), ranking, features=tuple(columns))


class _SegmentScan:
    """The scan of `columns` of the events `members`, all of which lie within `edges`."""

    def __init__(self, members: Channel, columns: Sequence[str], edges: Array, seed: int) -> None:
        self._members = members
        self._columns = columns
        self._edges = edges
        self._seed = seed
        self._is_masked = select_bins(edges, members.variable.masks)
        self._calibration = fit_column_ranks(members, columns)
        self._table = make_cell_table(members, dict(enumerate(columns)), self._calibration, edges)
        self._uncut = fit_uncut_spectrum(edges, np.histogram(members.mass, edges)[0], self._is_masked)

    def find_excesses(self) -> tuple[SelectionResult, Array]:
        """Return the leading excess with each further one from 3 sigma, and the rows nearest to its box."""
        rater = SpectrumRater(self._uncut)
        if not len(rater.spans):
            raise Unsupported("the masks leave no window")
        beam_search = BeamSearch(self._table, rater)
        fitted = sorted(
            self._fit_boxes(beam_search.find_leaders(_LEADERS_PER_BEAM)), key=lambda box: -box.score
        )
        excesses = self._test_boxes(fitted)
        leading, *further = map(self._make_result, _select_separate(excesses))
        survey = ScanSurvey(
            beam_search.test_count, (), _join_tomographies(excesses), np.zeros((0, 2)), np.zeros(0)
        )
        distances = self._table.compute_distances(_select_separate(excesses)[0].rated.box)
        rows = self._members.rows
        nearest = np.flatnonzero(distances <= max(np.quantile(distances, _RANKING_FRACTION), 0))
        ranking = rows[nearest[np.argsort(distances[nearest] + draw_tie_breakers(rows[nearest]))]]
        return replace(leading, further=tuple(further), survey=survey), ranking

    def _fit_boxes(self, leaders: Sequence[RatedBox]) -> Iterator[_FittedBox]:
        """Yield the fit of the best of `leaders`, and of every other that could be a claim."""
        for index, rated in enumerate(leaders):
            if index >= _MIN_FITTED_BOXES and rated.score < 0:
                return
            counts = self._table.count_by_distance(rated.box)
            is_window = select_bins(self._edges, [Interval(*self._edges[list(rated.span)])])
            with suppress(FitError):
                model = make_box_model(self._edges, counts, self._is_masked, is_window)
                spectrum = fit_spectrum(model, counts[0])
                sidebands = StructureSearch(spectrum.counts * ~is_window).tune_model(
                    model.mask_bins(is_window)
                )
                flexible = replace(model, flexibility=sidebands.model.flexibility)
                background = predict_bins(flexible, spectrum.counts, is_window, start=sidebands.solution.link)
                expected, error = background.integrate_bins(is_window)
                error = math.hypot(
                    error, expected * estimate_shift_errors(self._uncut, np.array([rated.span]))[0]
                )
                z = compute_count_significance(spectrum.counts @ is_window, expected, error)
                yield _FittedBox(rated, spectrum, max(float(z), 0) ** 2 + 2 * self._compute_log_prior(rated))

    def _test_boxes(self, fitted: Sequence[_FittedBox]) -> list[_Excess]:
        """Return the excesses of the best of `fitted`, and of each other that could be a better claim."""
        excesses: list[_Excess] = []
        tested: list[Interval] = []
        for entry in fitted:
            if excesses and (entry.score < _MIN_CLAIM_SCORE or len(tested) == _MAX_TESTED_BOXES):
                break
            window = Interval(*self._edges[list(entry.rated.span)].tolist())
            rivals = [excess for excess in excesses if excess.window.contains(np.array(window.centre))]
            attempt_count = sum(bool(other.contains(np.array(window.centre))) for other in tested)
            if attempt_count >= _MAX_BOXES_PER_WINDOW or any(_is_better(rival, entry) for rival in rivals):
                continue
            tested.append(window)
            with suppress(FitError):
                excesses += self._test_box(entry)
        if not excesses:
            raise Unsupported("no box could be fitted")
        return excesses

    def _test_box(self, fitted: _FittedBox) -> list[_Excess]:
        variable = self._members.variable
        search = search_spectrum(
            fitted.spectrum,
            _BUMP_SETTINGS,
            resolution=variable.resolution,
            masks=variable.masks,
            seed=self._seed,
        )
        search = add_shift_errors(search)
        log_prior = self._compute_log_prior(fitted.rated)
        excesses = []
        for test in search.tests:
            corrected = apply_sidak_correction(
                [test.hunt.global_p, PValue(0.0)], [1, math.expm1(-log_prior)]
            )[1]
            hunt = replace(test.hunt, global_p=replace(corrected, is_bound=True))
            mass = test.mass if corrected.verdict != "none" else None
            score = hunt.bump.local.z**2 + 2 * log_prior
            excesses.append(_Excess(fitted.rated, search, replace(test, hunt=hunt, mass=mass), score))
        return excesses

    def _compute_log_prior(self, rated: RatedBox) -> float:
        return compute_log_prior(rated.box, len(self._columns))

    def _make_result(self, excess: _Excess) -> SelectionResult:
        box, test = excess.rated.box, excess.test
        selection = BoxSelection.from_box(box, self._columns, self._calibration, self._edges)
        selected = self._members.take(self._table.compute_distances(box) <= 0)
        in_window = selected.take(excess.window.contains(selected.mass))
        return SelectionResult(
            describe_box(selection, in_window, test.mass or excess.window.centre),
            test.hunt,
            test.checks,
            selected.rows,
            masses={"mass": float(np.median(in_window.mass))} if len(in_window) else {},
            definition=selection,
            peak_mass=test.mass,
            exclusions=excess.search.exclusions,
        )


def _is_better(excess: _Excess, fitted: _FittedBox) -> bool:
    """Return whether `excess` is valid, and within a tenth of what the full test of `fitted` could give."""
    return excess.test.verdict != "invalid" and excess.score >= 0.9 * fitted.score


def _select_separate(excesses: Sequence[_Excess]) -> list[_Excess]:
    """Return the leading one of `excesses`, and each claim whose window is apart from every better one's."""
    leading, *others = sorted(
        excesses, key=lambda excess: (excess.test.verdict not in ("discovery", "evidence"), -excess.score)
    )
    separate = [leading]
    for excess in others:
        is_apart = all(_are_apart(excess.window, other.window) for other in separate)
        if is_apart and excess.test.hunt.global_p.verdict != "none":
            separate.append(excess)
    return separate


def _are_apart(first: Interval, second: Interval) -> bool:
    """Return whether the gap between two windows is at least half the width of the narrower."""
    gap = max(first.low, second.low) - min(first.high, second.high)
    return gap >= min(first.high - first.low, second.high - second.low) / 2


def _join_tomographies(excesses: Sequence[_Excess]) -> Tomography:
    parts = [excess.test.hunt.tomography for excess in excesses]
    low, high, log_p = (
        np.concatenate([getattr(part, name) for part in parts]) for name in ("low", "high", "log_p")
    )
    return Tomography(low, high, log_p)
