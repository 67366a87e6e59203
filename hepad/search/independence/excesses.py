"""One trial of a method: the double tags of a channel, with each separate excess among them."""

from dataclasses import replace

import numpy as np

from hepad.analysis.channel import Channel
from hepad.analysis.scan_model import Calibration
from hepad.core.errors import Unsupported
from hepad.core.types import Interval
from hepad.search.execution import ChannelJob
from hepad.search.independence.double_tags import MIN_EVENTS, DoubleTagOutcome, DoubleTagSearch
from hepad.search.independence.levels import CUTS, fit_thresholds
from hepad.search.independence.prediction import make_bump_hunt, mix_jet_masses
from hepad.search.independence.selection import DoubleTagSelection, get_pair_model, has_jet_in
from hepad.search.independence.shape import (
    JetMassSample,
    find_known_process,
    find_peak_window,
    locate_jet_masses,
    locate_peak,
)
from hepad.search.independence.strata import make_mass_slices
from hepad.search.results import DoubleTagSummary, SelectionResult

_MAX_PASSES = 5
_TRIALS_WEIGHT = 0.5  # relative to all other trials of the method in the channel
# A peak is reported in its own window, not in a wider one, if it stays a clear discovery there.
_MIN_NARROW_Z = 6.0
_MIN_NARROW_Z_RATIO = 0.85
_VETO_RATIO = 1.25  # of a jet's mass to that of an excess, or its inverse


def add_double_tags(job: ChannelJob, trials: tuple[SelectionResult, ...]) -> tuple[SelectionResult, ...]:
    """Return the `trials` of `job`, followed by that of its double tags if its events can support one.

    The tags are the anomaly scores of `job`, if it has any, and otherwise those of the channel's pair model.
    """
    if job.scores is not None and not len(job.scores.jet_scores):
        return trials
    try:
        trial = _search_excesses(job)
    except Unsupported:
        return trials
    return *trials, replace(trial, trials_weight=_TRIALS_WEIGHT * len(trials))


def _search_excesses(job: ChannelJob) -> SelectionResult:
    """Return the leading test. After an excess, the search is repeated without jets of its masses."""
    search, calibration = _make_search(job)
    known: list[SelectionResult] = []
    results: list[SelectionResult] = []
    vetoed: tuple[Interval, ...] = ()
    while not results or len(known) + len(results) < _MAX_PASSES:
        result = _describe_best_test(job, search, calibration, vetoed)
        is_significant = result.hunt.global_p.verdict != "none"
        if result.known_process:
            known.append(result)
        elif not results or (is_significant and all(_are_separate(result, other) for other in results)):
            results.append(result)
        else:
            break
        if not (is_significant and result.masses):
            break
        # A known process with a light jet leaves that mass to other signals.
        names = ["heavy_jet_mass"] if result.known_process else ["heavy_jet_mass", "light_jet_mass"]
        masses = [result.masses[name] for name in names]
        vetoed += tuple(Interval(mass / _VETO_RATIO, mass * _VETO_RATIO) for mass in masses)
        search.veto_events(has_jet_in(search.events.jet_mass, vetoed))
    return replace(results[0], further=tuple(results[1:]), known=tuple(known))


def _make_search(job: ChannelJob) -> tuple[DoubleTagSearch, Calibration]:
    channel, model = job.channel, get_pair_model(job.channel)
    events = model.read_events(channel)
    is_used = events.kinematic_class >= 0
    channel.take(is_used).require_events(MIN_EVENTS)
    slices = make_mass_slices(channel, is_used, job.settings.search)
    jet_scores = None if job.scores is None else job.scores.jet_scores
    calibration = model.calibrate(channel, jet_scores)
    tagger = model.make_tagger(channel, calibration, jet_scores)
    thresholds = fit_thresholds(tagger, np.flatnonzero(is_used))
    return DoubleTagSearch(channel, events, tagger, thresholds, slices), calibration


def _describe_best_test(
    job: ChannelJob, search: DoubleTagSearch, calibration: Calibration, vetoed: tuple[Interval, ...]
) -> SelectionResult:
    """Return the result of the best test of `search`, which has already left out the jet masses `vetoed`."""
    best, best_in_window = search.find_best_tests()
    result = _make_result(job, search, best, calibration, vetoed)
    if best.global_p.verdict == "none":
        return result
    if (peak_window := find_peak_window(result.hunt, search.slices)) is not None:
        narrow = search.evaluate_test(best.test._replace(window=peak_window))
        is_sufficient = narrow.global_p.z >= max(_MIN_NARROW_Z, _MIN_NARROW_Z_RATIO * best.global_p.z)
        best = narrow if is_sufficient else best_in_window
        result = _make_result(job, search, best, calibration, vetoed)
        result = replace(result, peak_mass=locate_peak(result.hunt, search.slices.get_interval(peak_window)))
    return _add_jet_masses(job.channel, search, best, result, job.settings.seed)


def _make_result(
    job: ChannelJob,
    search: DoubleTagSearch,
    outcome: DoubleTagOutcome,
    calibration: Calibration,
    vetoed: tuple[Interval, ...],
) -> SelectionResult:
    test, tagger = outcome.test, search.tagger
    tags = int(tagger.pairs.first[test.pair]), int(tagger.pairs.second[test.pair])
    rows = job.channel.rows[search.indices[search.select_events(test)]]
    description = " + ".join(tagger.descriptions[tag] for tag in reversed(tags))
    factor, error = map(float, search.closure.measure_non_closure(*test))
    return SelectionResult(
        f"double tag: {description}, {len(rows)} events",
        make_bump_hunt(search, test, outcome.global_p),
        (),
        rows,
        definition=DoubleTagSelection(
            calibration,
            search.thresholds,
            tags,
            CUTS[test.cut],
            search.slices,
            test.window,
            vetoed,
            job.preselection,
        ),
        double_tag=DoubleTagSummary(
            description, search.test_count, factor, error, search.activity_class_count
        ),
    )


def _add_jet_masses(
    channel: Channel, search: DoubleTagSearch, outcome: DoubleTagOutcome, result: SelectionResult, seed: int
) -> SelectionResult:
    """Return the `result` of `outcome` with the jet masses of its excess, and any process that has them."""
    bump = result.hunt.bump
    is_inside = search.select_events(outcome.test) & bump.window.contains(search.mass)
    if not is_inside.any():
        return result
    mixed = mix_jet_masses(search, outcome.test, np.random.default_rng(seed))
    sample = JetMassSample.from_masses(search.events.jet_mass[is_inside], mixed, bump.expected)
    heavy, light = locate_jet_masses(sample)
    masses = {"heavy_jet_mass": heavy, "light_jet_mass": light}
    if result.peak_mass is not None:
        masses = {"mass": float(np.median(search.mass[is_inside]))} | masses
    model = get_pair_model(channel)
    has_known_jets = model.has_known_jets(channel.take(search.indices[is_inside]))
    assert result.double_tag is not None
    return replace(
        result,
        masses=masses,
        double_tag=replace(result.double_tag, jet_masses=sample),
        known_process=find_known_process(sample, model) if has_known_jets else "",
    )


def _are_separate(later: SelectionResult, earlier: SelectionResult) -> bool:
    """Return whether `later` is more than the events of `earlier` that the veto on its jet masses missed."""
    if later.peak_mass is None or earlier.peak_mass is None:
        return later.peak_mass is not None
    # A decay that leaves its jet lowers the mass, so a peak has a long lower tail.
    window = earlier.hunt.bump.window
    return not window.low / _VETO_RATIO < later.peak_mass < window.high
