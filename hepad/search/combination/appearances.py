"""Whether excesses in different quantities are one particle, judged by the events that they share."""

from typing import NamedTuple

import numpy as np

from hepad.analysis.channel import select_channel
from hepad.analysis.dataset import Dataset
from hepad.analysis.definitions import Analysis
from hepad.core.types import Array, Interval
from hepad.search.verdict import Finding
from hepad.stats.bumphunter import summarise_bump

_MIN_EXPLAINED_FRACTION = 0.5  # of the second excess, that the first one's events must make up
# A much smaller excess among a particle's events is another particle that decays to it, as in X to Z + jet.
_MIN_EXCESS_RATIO = 0.1


class _Rows(NamedTuple):
    """The selected events in the window of a finding, and within one width of it."""

    window: Array
    sidebands: Array


class EventMatcher:
    """Compares the events in the windows of findings, which come from `analysis` of `dataset`."""

    def __init__(self, dataset: Dataset, analysis: Analysis) -> None:
        self._dataset = dataset
        self._analysis = analysis
        self._rows_by_test: dict[int, _Rows] = {}

    def explains(self, first: Finding, second: Finding) -> bool:
        """Return whether the excess of `second` consists of events in the window of `first`.

        The sidebands of `second` give the fraction of its background that is in that window by chance.
        """
        first_rows = self._find_rows(first).window
        rows = self._find_rows(second)
        shared_count = np.isin(rows.window, first_rows, kind="table").sum()
        chance_fraction = np.isin(rows.sidebands, first_rows, kind="table").sum() / max(
            len(rows.sidebands), 1
        )
        shared_excess = shared_count - chance_fraction * _get_background(second)
        first_excess = first.test.hunt.bump.observed - _get_background(first)
        second_excess = second.test.hunt.bump.observed - _get_background(second)
        is_explained = shared_excess >= _MIN_EXPLAINED_FRACTION * second_excess
        return bool(is_explained and second_excess >= _MIN_EXCESS_RATIO * first_excess)

    def _find_rows(self, finding: Finding) -> _Rows:
        test = finding.test
        if id(test) not in self._rows_by_test:
            channel = select_channel(self._dataset, *self._analysis.find_channel(finding.channel))
            if test.rows is not None:
                channel = channel.take(np.isin(channel.rows, test.rows, kind="table"))
            low, high = window = test.hunt.bump.window
            is_inside = window.contains(channel.mass)
            is_near = Interval(2 * low - high, 2 * high - low).contains(channel.mass)
            self._rows_by_test[id(test)] = _Rows(channel.rows[is_inside], channel.rows[is_near & ~is_inside])
        return self._rows_by_test[id(test)]


def _get_background(finding: Finding) -> float:
    return summarise_bump(finding.test.hunt, finding.global_p)["expected"]
