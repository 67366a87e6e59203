"""Whole hunts in memory: on parts of a background sample, and on one with signal injected."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace

import numpy as np

from hepad.analysis.channel import split_channels
from hepad.analysis.dataset import Dataset
from hepad.analysis.definitions import Analysis
from hepad.analysis.preselection import apply_preselection
from hepad.analysis.table import JoinedTable
from hepad.core.errors import InputError
from hepad.core.types import Interval
from hepad.search.execution import run_method
from hepad.search.hunt import Hunt, run_hunt
from hepad.search.methods import Method, resolve_methods
from hepad.search.settings import HuntSettings
from hepad.search.verdict import combine_channels
from hepad.stats.estimates import Estimate
from hepad.stats.significance import PValue, Verdict

COMBINED_HUNT = "whole hunt"


@dataclass(frozen=True)
class Outcome:
    """The leading test of one method, or of the whole hunt."""

    verdict: Verdict
    global_p: PValue
    window: Interval
    channel: str = ""


@dataclass(frozen=True)
class Trial:
    """One hunt of a study."""

    outcomes: dict[str, Outcome]  # of each method that could run, and of COMBINED_HUNT
    events: int
    signal: str = ""
    injected: int = 0
    peaks: dict[str, float] = field(default_factory=dict)  # the injected events' median mass, by channel
    answer: dict[str, Estimate] = field(default_factory=dict)
    truth: dict[str, float] = field(default_factory=dict)

    def get_significance(self, method: str) -> float:
        """Return the global significance of `method`; 0 if it is invalid, or not at the signal's mass."""
        outcome = self.outcomes.get(method)
        if outcome is None or outcome.verdict == "invalid":
            return 0.0
        peak = self.peaks.get(outcome.channel, 0.0)
        return outcome.global_p.z if 0.95 * outcome.window.low < peak < 1.05 * outcome.window.high else 0.0

    def compute_pulls(self) -> dict[str, float]:
        """Return (answer - truth) / error, for each answer whose truth is known."""
        answers = {name: self.answer[name] for name in self.truth if name in self.answer}
        return {name: (answer.value - self.truth[name]) / answer.error for name, answer in answers.items()}


@dataclass(frozen=True)
class Trials:
    """The hunts of one job."""

    trials: list[Trial]


def run_null_hunt(
    dataset: Dataset,
    analysis: Analysis,
    part: int,
    parts: int,
    settings: HuntSettings,
    extra_methods: Sequence[str],
) -> Trial:
    """Hunt in one of `parts` disjoint parts of `dataset`. `extra_methods` run outside the verdict."""
    events = dataset.take(slice(part, None, parts))
    return Trial(_run_methods(events, analysis, _offset_seed(settings, part), extra_methods)[1], len(events))


def run_injected_hunt(
    background: Dataset,
    signal: Dataset,
    analysis: Analysis,
    count: int,
    repeat: int,
    settings: HuntSettings,
    extra_methods: Sequence[str],
    methods: Mapping[str, Method] | None = None,
) -> Trial:
    """Hunt in `background` plus `count` random events of `signal`, which have yet to be preselected.

    `methods` replaces those that `settings` and `analysis` name.
    """
    from hepad.unblinding.answers import compute_answer

    settings = _offset_seed(settings, repeat)
    mixed, peaks = _inject_signal(background, signal, analysis, count, settings, extra_methods)
    hunt, outcomes = _run_methods(mixed, analysis, settings, extra_methods, methods)
    answer = compute_answer(hunt, mixed, analysis)
    return Trial(outcomes, len(background), injected=count, peaks=peaks, answer=answer)


def measure_method_significance(
    method: str,
    background: Dataset,
    signal: Dataset,
    analysis: Analysis,
    count: int,
    repeat: int,
    settings: HuntSettings,
) -> float:
    """Return the global significance of `method` alone, with `count` events of `signal` injected."""
    settings = _offset_seed(settings, repeat).model_copy(update={"methods": (method,)})
    mixed, peaks = _inject_signal(background, signal, analysis, count, settings)
    trial = Trial(_run_methods(mixed, analysis, settings, ())[1], len(background), peaks=peaks)
    return trial.get_significance(method)


def _inject_signal(
    background: Dataset,
    signal: Dataset,
    analysis: Analysis,
    count: int,
    settings: HuntSettings,
    extra_methods: Sequence[str] = (),
) -> tuple[Dataset, dict[str, float]]:
    """Return `background` with `count` random events of `signal`, and their median mass by channel.

    If none of them passes the preselection, the mass is that of all the signal events that do.
    """
    if any(method.needs_images for method in resolve_methods([*settings.methods, *extra_methods]).values()):
        raise InputError("config: methods: this study injects features, so it takes no image method")
    if count > len(signal):
        raise InputError(f"cannot inject {count:,} signal events: there are {len(signal):,}")
    drawn = signal.take(np.random.RandomState(settings.seed).choice(len(signal), count, replace=False))
    preselected = apply_preselection(signal, analysis)
    injected = drawn.take(np.isin(drawn.rows, preselected.rows))
    rows = np.r_[background.rows, background.table.row_count + injected.rows]
    mixed = replace(background, table=JoinedTable(background.table, injected.table), rows=rows)
    channels = split_channels(injected or preselected, analysis)
    return mixed, {channel.name: float(np.median(channel.mass)) for channel in channels if len(channel)}


def _offset_seed(settings: HuntSettings, offset: int) -> HuntSettings:
    return settings.model_copy(update={"seed": settings.seed + offset})


def _run_methods(
    dataset: Dataset,
    analysis: Analysis,
    settings: HuntSettings,
    extra_methods: Sequence[str],
    methods: Mapping[str, Method] | None = None,
) -> tuple[Hunt, dict[str, Outcome]]:
    hunt = run_hunt(dataset, analysis, settings, methods=methods)
    others = resolve_methods(name for name in extra_methods if name not in settings.methods).values()
    results = [*hunt.results, *(run_method(method, dataset, analysis, settings) for method in others)]
    findings = {result.method: combine_channels(result) for result in results if result.channels}
    return hunt, {
        name: Outcome(finding.verdict, finding.global_p, finding.test.hunt.bump.window, finding.channel)
        for name, finding in (findings | {COMBINED_HUNT: hunt.finding}).items()
    }
