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
        """Return whether the excess of `second` comes from the same particle as that of `first`."""
        roles = {first.variable.role, second.variable.role}
        if roles == {"main"}:
            return self.contains(first, second)
        lows, highs = zip(first.test.hunt.bump.window, second.test.hunt.bump.window, strict=True)
        has_peaks = None not in (first.test.peak_mass, second.test.peak_mass)
        has_same_mass = has_peaks and "daughter" not in roles and max(lows) < min(highs)
        return has_same_mass or self.contains(first, second) or self.contains(second, first)

    def contains(self, first: Finding, second: Finding) -> bool:
        """Return whether the excess of `second` consists of events in the window of `first`.

        The sidebands of `second` give the fraction of its background that is in that window by chance.
        """
        if first.variable.role != "main":
            return self._is_final_state_of(first, second)
        shared_excess = self._count_shared_excess(self._find_rows(first).window, second)
        first_excess = first.test.hunt.bump.observed - _get_background(first)
        second_excess = second.test.hunt.bump.observed - _get_background(second)
        is_explained = shared_excess >= _MIN_EXPLAINED_FRACTION * second_excess
        return bool(is_explained and second_excess >= _MIN_EXCESS_RATIO * first_excess)

    def _is_final_state_of(self, first: Finding, second: Finding) -> bool:
        """Return whether the excess of `second` is in the window of `first`, before its selection."""
        channel = select_channel(self._dataset, *self._analysis.find_channel(first.channel))
        low, high = first.test.hunt.bump.window
        margin = (high - low) / 2  # for the peak's tails
        first_rows = channel.rows[Interval(low - margin, high + margin).contains(channel.mass)]
        second_excess = second.test.hunt.bump.observed - _get_background(second)
        return self._count_shared_excess(first_rows, second) >= _MIN_EXPLAINED_FRACTION * second_excess

    def _count_shared_excess(self, table_rows: Array, finding: Finding) -> float:
        """Return how many events of the excess of `finding` are among `table_rows`."""
        rows = self._find_rows(finding)
        shared_count = np.isin(rows.window, table_rows, kind="table").sum()
        chance_count = np.isin(rows.sidebands, table_rows, kind="table").sum()
        return float(shared_count - chance_count / max(len(rows.sidebands), 1) * _get_background(finding))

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
