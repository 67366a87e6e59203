"""The comparison of the frozen answers, and of each method's selection, with the masterkey."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from hepad.analysis.channel import Channel, split_channels
from hepad.analysis.dataset import Dataset
from hepad.analysis.definitions import Analysis
from hepad.core.types import Array
from hepad.scoring.metrics import Roc, compute_roc
from hepad.search.event_list import compute_selection_mask
from hepad.search.results import ChannelResult
from hepad.unblinding.record import BlindResult


@dataclass(frozen=True)
class Comparison:
    """The true value of one answer."""

    truth: float
    pull: float | None  # None if there is no answer


@dataclass(frozen=True)
class Performance:
    """The performance of one method's best selection in its best window, for one kind of signal."""

    method: str
    channel: str
    kind: int
    efficiency: float  # relative to all events of this kind in the input
    purity: float
    signal: Array  # this kind's counts in the selection's spectrum
    roc: Roc | None  # within the channel; None if the method ranks no events


@dataclass(frozen=True)
class Truth:
    """All that an unblinding computes from the masterkey."""

    kinds: dict[int, int]  # the number of events of each kind of signal
    comparisons: dict[str, Comparison]
    performances: tuple[Performance, ...]

    def summarise_comparison(self) -> dict[str, Any]:
        """Return the value of the key `truth` in `unblinding.json`."""
        methods = [
            {name: getattr(entry, name) for name in ("method", "channel", "kind", "efficiency", "purity")}
            | {name: getattr(entry.roc, name, None) for name in ("auc", "max_sic")}
            for entry in self.performances
        ]
        answers = {
            name: {"value": entry.truth, "pull": entry.pull} for name, entry in self.comparisons.items()
        }
        return answers | {"kinds": self.kinds, "methods": methods}


def compare_with_truth(
    blind: BlindResult, dataset: Dataset, analysis: Analysis, labels: Array, true_masses: dict[str, float]
) -> Truth:
    """Return how `blind` compares with `labels`, which are by position in the input, and `true_masses`."""
    kinds = {int(kind): int(np.sum(labels == kind)) for kind in np.unique(labels[labels > 0])}
    answer = blind.findings.measurement.answer if blind.findings.measurement else {}
    comparisons = {}
    for name, truth in (true_masses | {"signal_events": sum(kinds.values())}).items():
        estimate = answer.get(name)
        pull = (estimate.value - truth) / estimate.error if estimate and estimate.error else None
        comparisons[name] = Comparison(truth, pull)
    channels = {channel.name: channel for channel in split_channels(dataset, analysis)}
    performances = [
        _measure_performance(result.method, channel_result, channels[channel_result.channel], labels, kind)
        for result in blind.hunt.completed_results
        for channel_result in result.channels
        for kind in kinds
    ]
    return Truth(kinds, comparisons, tuple(performances))


def _measure_performance(
    method: str, result: ChannelResult, channel: Channel, labels: Array, kind: int
) -> Performance:
    test = result.best
    channel_labels = labels[channel.events.read_column("event")]
    is_signal = channel_labels == kind
    is_background = channel_labels == 0
    is_selected = compute_selection_mask(test, channel)
    in_window = is_selected & test.hunt.bump.window.contains(channel.mass)
    roc = None
    if result.ranking is not None and is_signal.any() and is_background.any():
        scores = np.zeros(channel.events.table.row_count)
        scores[result.ranking] = np.arange(len(result.ranking), 0, -1)
        is_compared = is_signal | is_background
        roc = compute_roc(scores[channel.rows][is_compared], is_signal[is_compared])
    signal = np.histogram(channel.mass[is_selected & is_signal], test.hunt.spectrum.edges)[0]
    signal_count = int(np.sum(in_window & is_signal))
    efficiency = signal_count / int(np.sum(labels == kind))
    purity = signal_count / max(int(in_window.sum()), 1)
    return Performance(method, channel.name, kind, efficiency, purity, signal, roc)
