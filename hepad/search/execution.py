"""Running one method in every channel."""

import logging
from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from pkgutil import resolve_name

import numpy as np

from hepad.analysis.channel import (
    Channel,
    RegionEvents,
    are_disjoint,
    restrict_channel,
    select_region,
    split_region,
)
from hepad.analysis.dataset import Dataset
from hepad.analysis.definitions import Analysis, Region
from hepad.core.errors import Unsupported
from hepad.search.binning import MIN_EVENTS
from hepad.search.combination.era_tests import add_era_excesses
from hepad.search.decorrelation.sculpting import SculptingCheck
from hepad.search.frozen import FrozenModels, load_frozen
from hepad.search.known_peaks import separate_known_peaks
from hepad.search.leakage import screen_features, screen_region_features
from hepad.search.methods import Method
from hepad.search.results import ChannelResult, MethodResult, SelectionResult
from hepad.search.scores import RegionScores, Scores, get_preselection, list_input_columns, score_region
from hepad.search.selections import SelectionContext
from hepad.search.settings import HuntSettings
from hepad.search.threshold_maximum import remove_threshold_maxima
from hepad.stats.checks import Check

logger = logging.getLogger(__name__)


@dataclass(frozen=True)
class ChannelJob:
    """The argument of a method's `run` function, which returns a `ChannelResult` or raises `Unsupported`."""

    method: Method
    channel: Channel
    settings: HuntSettings
    threads: int = 1
    scores: Scores | None = None  # of a method that trains once
    preselection: str | None = None  # the expression that has already restricted `channel` for this method


def train_method(
    method: Method, dataset: Dataset, analysis: Analysis, settings: HuntSettings
) -> tuple[RegionScores, dict[str, FrozenModels]]:
    """Return the scores and the models, by region, of a `method` that trains once.

    If `dataset.frozen` names a directory, the models in it are applied instead of trained.
    """
    scores: RegionScores = {}
    models = {}
    for region in _list_regions(method, analysis):
        try:
            trained = _train_region(method, select_region(dataset, region), settings)
            scores[region.name], models[region.name] = trained
        except Unsupported as reason:
            scores[region.name] = str(reason)
    return scores, models


def run_method(
    method: Method,
    dataset: Dataset,
    analysis: Analysis,
    settings: HuntSettings,
    *,
    threads: int = 1,
    scores: RegionScores | None = None,
) -> MethodResult:
    """Run `method` in every channel that can support it. Given its `scores`, it trains nothing."""
    if method.trains_once and scores is None:
        scores = train_method(method, dataset, analysis, settings)[0]
    results = []
    left_out = {}
    rankings = {}
    era_channels = []
    for region in _list_regions(method, analysis):
        if method.uses_smooth_model and region.has_kinematic_features:
            left_out[region.name] = "its features depend on the masses, so it could absorb any signal"
            continue
        region_scores = scores[region.name] if scores else None
        if isinstance(region_scores, str):
            left_out[region.name] = region_scores
            continue
        members = select_region(dataset, region)
        preselection = get_preselection(members, region_scores.columns if region_scores else ())
        members = restrict_channel(members, preselection)
        if region_scores and len(region.variables) > 1:
            rankings[region.name] = members.rows[np.argsort(-region_scores.ranks)]
        for channel in split_region(members):
            channel_scores = region_scores.restrict(members, channel) if region_scores else None
            job = ChannelJob(method, channel, settings, threads, channel_scores, preselection)
            try:
                result = _search_channel(job)
            except Unsupported as reason:
                left_out[channel.name] = str(reason)
            else:
                results.append(replace(result, ranking=None) if region.name in rankings else result)
                era_channels += [channel] if region.era else []
    if era_channels:
        results = add_era_excesses(results, era_channels, SelectionContext(method, settings))
    left_out |= dict(analysis.unavailable_channels)
    for name, cause in left_out.items():
        logger.info("%s is left out of the %s channel: %s", method.name, name, cause)
    weights = tuple(analysis.find_channel(result.channel)[0].trials_weight for result in results)
    overlapping = _find_overlapping_quantities(results, dataset, analysis)
    return MethodResult(method.name, tuple(results), left_out, weights, overlapping, rankings)


def _list_regions(method: Method, analysis: Analysis) -> list[Region]:
    return [region for region in analysis.regions if region.allows_method(method.name)]


def _train_region(
    method: Method, members: RegionEvents, settings: HuntSettings
) -> tuple[Scores, FrozenModels]:
    directory = members.events.frozen
    frozen = load_frozen(method, members.name, directory) if directory else None
    columns = frozen.columns if frozen else list_input_columns(method, members, settings)
    members = restrict_channel(members, get_preselection(members, columns))
    if method.inputs == "features":
        members = screen_region_features(members)
    return score_region(method, members, settings, frozen)


def _search_channel(job: ChannelJob) -> ChannelResult:
    if job.method.inputs == "features" and job.scores is None:
        job = replace(job, channel=screen_features(job.channel))
    channel = job.channel
    if job.scores is not None:
        channel.require_events(MIN_EVENTS)  # its region has enough
        if not channel.variable.allows_cuts:
            raise Unsupported(f"{channel.variable.column} is computed from an input of the score")
    result: ChannelResult = resolve_name(f"hepad.search.{job.method.run}")(job)
    trials = (remove_threshold_maxima(trial, channel) for trial in _remove_sculpted_peaks(job, result))
    trials = (separate_known_peaks(trial, channel.region) for trial in trials)
    tests = tuple(_add_checks(trial, channel.events.checks) for trial in trials)
    excluded = result.excluded_features | channel.excluded_features
    return replace(
        result, tests=tests, variable=channel.variable, excluded_features=excluded, era=channel.region.era
    )


def _remove_sculpted_peaks(job: ChannelJob, result: ChannelResult) -> Iterable[SelectionResult]:
    """Return the tests of `result`, less any peak that a score or one of the user's features has sculpted."""
    user_columns = {*job.channel.region.user_features, job.method.score_column}
    columns = [name for name in result.features if name in user_columns]
    if not columns and job.scores is None:
        return result.tests
    check = SculptingCheck(job.channel, job.method.name, columns, job.scores.ranks if job.scores else None)
    return map(check.remove_sculpted_peaks, result.tests)


def _add_checks(test: SelectionResult, checks: tuple[Check, ...]) -> SelectionResult:
    further = tuple(_add_checks(other, checks) for other in test.further)
    return replace(test, checks=test.checks + checks, further=further)


def _find_overlapping_quantities(
    results: Sequence[ChannelResult], dataset: Dataset, analysis: Analysis
) -> tuple[str, ...]:
    """Return the quantities whose `results` come from regions that share an event of `dataset`."""
    regions = defaultdict(list)
    for result in results:
        regions[result.variable.quantity].append(analysis.find_channel(result.channel)[0])
    return tuple(name for name, group in regions.items() if group[1:] and not are_disjoint(dataset, group))
