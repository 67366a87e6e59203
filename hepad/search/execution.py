"""Running one method in every channel."""

import logging
from collections.abc import Callable
from dataclasses import dataclass, replace
from pkgutil import resolve_name

from hepad.analysis.channel import Channel, restrict_channel, split_channels
from hepad.analysis.dataset import Dataset
from hepad.analysis.definitions import Analysis
from hepad.core.errors import Unsupported
from hepad.search.frozen import FrozenModels, load_frozen
from hepad.search.leakage import screen_features
from hepad.search.methods import Method
from hepad.search.results import ChannelResult, MethodResult, SelectionResult
from hepad.search.scores import ChannelScores, Scores, get_preselection, list_input_columns, score_channel
from hepad.search.settings import HuntSettings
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
) -> tuple[ChannelScores, dict[str, FrozenModels]]:
    """Return the scores and the models, by channel, of a `method` that trains once.

    If `dataset.frozen` names a directory, the models in it are applied instead of trained.
    """

    def train_channel(channel: Channel) -> tuple[Scores, FrozenModels]:
        frozen = load_frozen(method, channel.name, dataset.frozen) if dataset.frozen else None
        columns = frozen.columns if frozen else list_input_columns(method, channel, settings)
        channel = restrict_channel(channel, get_preselection(channel, columns))
        return score_channel(method, _screen_method_inputs(method, channel), settings, frozen)

    trained, left_out = _map_channels(train_channel, dataset, analysis)
    scores: ChannelScores = {name: pair[0] for name, pair in trained.items()}
    return scores | left_out, {name: pair[1] for name, pair in trained.items()}


def run_method(
    method: Method,
    dataset: Dataset,
    analysis: Analysis,
    settings: HuntSettings,
    *,
    threads: int = 1,
    scores: ChannelScores | None = None,
) -> MethodResult:
    """Run `method` in every channel that can support it. Given its `scores`, it trains nothing."""
    if method.trains_once and scores is None:
        scores = train_method(method, dataset, analysis, settings)[0]

    def search_channel(channel: Channel) -> ChannelResult:
        if isinstance(channel_scores := scores[channel.name] if scores else None, str):
            raise Unsupported(channel_scores)
        preselection = get_preselection(channel, channel_scores.columns if channel_scores else ())
        channel = restrict_channel(channel, preselection)
        channel = channel if channel_scores else _screen_method_inputs(method, channel)
        job = ChannelJob(method, channel, settings, threads, channel_scores, preselection)
        result: ChannelResult = resolve_name(f"hepad.search.{method.run}")(job)
        tests = tuple(_add_checks(test, dataset.checks) for test in result.tests)
        excluded = result.excluded_features | channel.excluded_features
        return replace(result, tests=tests, variable=channel.variable, excluded_features=excluded)

    results, left_out = _map_channels(search_channel, dataset, analysis)
    for name, reason in left_out.items():
        logger.info("%s is left out of the %s channel: %s", method.name, name, reason)
    weights = tuple(channel.trials_weight for channel in analysis.channels if channel.name in results)
    return MethodResult(method.name, tuple(results.values()), left_out, weights)


def _add_checks(test: SelectionResult, checks: tuple[Check, ...]) -> SelectionResult:
    further = tuple(_add_checks(other, checks) for other in test.further)
    return replace(test, checks=test.checks + checks, further=further)


def _screen_method_inputs(method: Method, channel: Channel) -> Channel:
    return screen_features(channel) if method.inputs == "features" else channel


def _map_channels[Result](
    function: Callable[[Channel], Result], dataset: Dataset, analysis: Analysis
) -> tuple[dict[str, Result], dict[str, str]]:
    """Return the result of `function` for each channel, and the reason for each channel that has none."""
    results, left_out = {}, {}
    for channel in split_channels(dataset, analysis):
        try:
            results[channel.name] = function(channel)
        except Unsupported as reason:
            left_out[channel.name] = str(reason)
    return results, left_out | dict(analysis.unavailable_channels)
