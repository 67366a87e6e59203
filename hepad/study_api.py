"""The comparison of methods on labelled events, in Python."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import chain
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np

from hepad.analysis.preselection import apply_preselection
from hepad.analysis.table import JoinedTable
from hepad.api import Events, parse_keywords
from hepad.core.errors import InputError
from hepad.core.parallel import get_core_count
from hepad.loading import extract_dataset, list_inputs, prepare_hunt
from hepad.search.hunt import format_label
from hepad.search.methods import resolve_methods
from hepad.studies.hunts import Trial, run_injected_hunt
from hepad.studies.performance import Performance, evaluate_scorer
from hepad.studies.summaries import collect_significances, summarise_performance

_SIGNAL = "signal"


@dataclass(frozen=True)
class MethodComparison:
    """The performance study of each scorer and score, and the hunts with an injected signal."""

    label: str
    performances: tuple[Performance, ...]
    trials: tuple[Trial, ...]

    def summary(self) -> dict[str, Any]:
        """Return `performance` by method and decorrelation, and `global_z` by method and injected events."""
        return {
            "performance": {study.method: summarise_performance(study) for study in self.performances},
            "global_z": collect_significances(self.trials).get(_SIGNAL, {}),
        }

    def write_report(self, path: str | PathLike[str]) -> None:
        """Write the pages of both studies to the PDF `path`."""
        from hepad.report.document import write_pdf
        from hepad.report.performance import build_performance_report
        from hepad.report.sensitivity import build_sensitivity_report

        performance = build_performance_report(self.performances) if self.performances else ()
        sensitivity = build_sensitivity_report(self.trials) if self.trials else ()
        write_pdf(chain(performance, sensitivity), Path(path), self.label)


def compare_methods(
    background: Events,
    signal: Events,
    *,
    signal_counts: Sequence[int] = (),
    injections: int = 3,
    signal_share: float = 0.002,
    threads: int | None = None,
    **settings: Any,
) -> MethodComparison:
    """Measure how well each method separates `signal` from `background`, and how much signal it needs.

    The scorers train with S/B = `signal_share`. For each of `signal_counts`, `injections` hunts run with
    that many signal events. `settings` are those of `hepad.hunt`, so `methods` and `scores` may be your own.
    """
    if not 0 <= signal_share < 1 or injections < 1 or min(signal_counts, default=1) < 1:
        raise InputError(
            "signal_share must be from 0 to below 1, and injections and signal_counts at least 1"
        )
    config, dataset_settings, choices = parse_keywords(settings, [])
    methods = resolve_methods(choices, dataset_settings.scores)
    if any(method.needs_images for method in methods.values()):
        raise InputError("methods: this study joins tables of features, so it takes no image method")
    scorers = [method for method in methods.values() if method.make_scorer or method.score_column]
    if not scorers and not signal_counts:
        raise InputError("nothing to compare: give a scorer in `methods`, a score, or `signal_counts`")
    events, signal_events = (
        extract_dataset(list_inputs(sample), dataset_settings, threads or get_core_count())
        for sample in (background, signal)
    )
    title = dataset_settings.title or Path(events.provenance.files[0]).name
    dataset, analysis = prepare_hunt(events, None, config, dataset_settings, title)
    table = JoinedTable(dataset.table, signal_events.table)
    signal_rows = dataset.table.row_count + apply_preselection(signal_events, analysis).rows
    labelled = replace(dataset, table=table, rows=np.r_[dataset.rows, signal_rows])
    kinds = np.where(np.arange(table.row_count) < dataset.table.row_count, "", _SIGNAL)
    performances = (
        evaluate_scorer(scorer, labelled, analysis, kinds, signal_share, config) for scorer in scorers
    )
    trials = (
        run_injected_hunt(dataset, signal_events, analysis, count, repeat, config, (), methods)
        for count in signal_counts
        for repeat in range(injections)
    )
    label = format_label(title, dataset.provenance.simulated)
    return MethodComparison(
        label, tuple(performances), tuple(replace(trial, signal=_SIGNAL) for trial in trials)
    )
