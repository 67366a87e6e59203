"""Testing each era's selections and windows in the other eras, each with its own background."""

import math
import re
from collections import defaultdict
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace

import numpy as np
from scipy import special

from hepad.analysis.channel import Channel
from hepad.core.errors import Unsupported
from hepad.core.types import Array, Interval
from hepad.search.boxes.selection import BoxSelection
from hepad.search.combination.era_excess import EraExcess
from hepad.search.frozen_spectrum import FrozenFrame
from hepad.search.independence.prediction import make_bump_hunt
from hepad.search.independence.selection import DoubleTagSelection
from hepad.search.results import ChannelResult, SelectionResult
from hepad.search.selections import ClassifierSelection, ScanSelection, SelectionContext
from hepad.stats.fixed_window import compute_fixed_window_log_p, predict_window
from hepad.stats.spectrum import Spectrum, select_spectrum_model

_MIN_EXPECTED = 1e-3  # events; it keeps the weight of an era above 0
_MAX_P = 1 - 1e-9
_RANGE_SUFFIX = re.compile(r", \S+ to \S+$")  # of a cut's description; each era has its own ranges


def add_era_excesses(
    results: Sequence[ChannelResult], channels: Sequence[Channel], context: SelectionContext
) -> list[ChannelResult]:
    """Return `results`, those of `channels`, with each test's counts in its own and every other era."""
    searches = [
        _EraSearch(result, channel, context) for result, channel in zip(results, channels, strict=True)
    ]
    groups = defaultdict(list)
    for search in searches:
        groups[search.key].append(search)

    def add_excesses(test: SelectionResult, source: _EraSearch) -> SelectionResult:
        bump = test.hunt.bump
        expected = bump.expected
        if test.hunt.background:
            inside = _select_window(test.hunt.spectrum, bump.window)
            expected = test.hunt.background.integrate_bins(inside)[0]
        eras = [EraExcess(source.result.era, bump.observed, max(expected, _MIN_EXPECTED), bump.local.z)]
        for search in groups[source.key]:
            if search is not source:
                with suppress(Unsupported):
                    eras.append(search.measure_excess(test))
        further = tuple(add_excesses(other, source) for other in test.further)
        return replace(test, eras=tuple(eras), further=further)

    return [
        replace(search.result, tests=tuple(add_excesses(test, search) for test in search.result.tests))
        for search in searches
    ]


@dataclass
class _EraSearch:
    """One method's result in one channel of one era."""

    result: ChannelResult
    channel: Channel
    context: SelectionContext
    _frames: dict[int, FrozenFrame] = field(default_factory=dict)  # by the index of the test

    @property
    def key(self) -> tuple[str, str]:
        """What the same channel has in common in all eras."""
        return self.channel.region.name.removesuffix(self.result.era), self.channel.variable.column

    def measure_excess(self, test: SelectionResult) -> EraExcess:
        """Return the count for the selection and the window of another era's `test`.

        Raises `Unsupported` if this era has no valid background there.
        """
        if isinstance(test.definition, DoubleTagSelection):
            return self._measure_double_tag(test, test.definition)
        spectrum = self._find_spectrum(test)
        inside = _select_window(spectrum, test.hunt.bump.window)
        if not inside.any() or inside.sum() == spectrum.included.sum():
            raise Unsupported("the window has no bin, or no side band")
        indices = np.flatnonzero(inside)
        window = Interval(*spectrum.edges[[indices[0], indices[-1] + 1]])
        count = int(spectrum.observed[inside].sum())
        log_tails = [compute_fixed_window_log_p(spectrum, inside, least) for least in (count, count + 1)]
        expected = predict_window(spectrum, window).integrate_bins(inside)[0]
        return self._make_excess(count, expected, log_tails)

    def _measure_double_tag(self, test: SelectionResult, definition: DoubleTagSelection) -> EraExcess:
        if test.hunt.global_p.log_p == 0:
            raise Unsupported("the first era has no excess to confirm")
        search, indices = definition.make_search(self.channel, self.context)
        bump = make_bump_hunt(search, indices).bump
        log_tails = [bump.local.log_p, search.compute_local_p(indices, bump.observed + 1).log_p]
        return self._make_excess(bump.observed, bump.expected, log_tails)

    def _make_excess(self, count: int, expected: float, log_tails: Sequence[float]) -> EraExcess:
        """Return the excess with the mid p-value of `log_tails`, those from `count` and from one more."""
        mid_log_p = min(special.logsumexp(log_tails) - math.log(2), math.log(_MAX_P))
        return EraExcess(
            self.result.era, count, max(expected, _MIN_EXPECTED), -float(special.ndtri_exp(mid_log_p))
        )

    def _find_spectrum(self, test: SelectionResult) -> Spectrum:
        """Return this era's spectrum for the selection of `test`."""
        definition, centre = test.definition, test.hunt.bump.window.centre
        for index, counterpart in enumerate(self.result.tests):
            spectrum = counterpart.hunt.spectrum
            if (
                counterpart.failures
                or counterpart.double_tag
                or not spectrum.edges[0] < centre < spectrum.edges[-1]
            ):
                continue
            if isinstance(definition, BoxSelection):
                box = definition.recalibrate(self.channel)
                return select_spectrum_model(
                    box.fit_spectrum(self.channel, spectrum.edges, test.hunt.bump.window)
                )
            if isinstance(definition, ScanSelection | ClassifierSelection):
                assert isinstance(counterpart.definition, ScanSelection | ClassifierSelection)
                frame = counterpart.definition.frame
                if frame.user_features != definition.frame.user_features:
                    continue
                if index not in self._frames:
                    self._frames[index] = FrozenFrame(self.channel, frame, self.context.settings.seed)
                is_passing = replace(definition, frame=frame).compute_mask(self.channel, self.context)
                return self._frames[index].fit_selection(is_passing, test.hunt.bump.window)
            if _RANGE_SUFFIX.sub("", counterpart.selection) == _RANGE_SUFFIX.sub("", test.selection):
                return spectrum
        raise Unsupported("the window is outside the searched range")


def _select_window(spectrum: Spectrum, window: Interval) -> Array:
    """Return whether each bin of `spectrum` is fitted and has its centre in `window`."""
    return window.contains((spectrum.edges[1:] + spectrum.edges[:-1]) / 2) & spectrum.included
