"""A double tag as a stored selection, which applies to other events."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import TYPE_CHECKING, Literal

import numpy as np

from hepad.analysis.channel import Channel, restrict_channel
from hepad.analysis.expression import parse_expression
from hepad.analysis.pair_model import PairModel, Tagger
from hepad.analysis.scan_model import Calibration
from hepad.core.errors import Unsupported
from hepad.core.types import Array, Interval
from hepad.search.independence.double_tags import MIN_EVENTS, DoubleTagSearch, DoubleTagTest
from hepad.search.independence.jet_scores import compute_jet_scores
from hepad.search.independence.levels import CUTS, LevelCut, compute_levels, sum_levels, unpack_levels
from hepad.search.independence.strata import MassSlices
from hepad.search.scores import read_inputs

if TYPE_CHECKING:
    from hepad.search.selections import SelectionContext


@dataclass(frozen=True)
class DoubleTagSelection:
    """The events with one of two tags on each jet."""

    calibration: Calibration  # of the pair model
    thresholds: Array  # (rate, tag)
    tags: tuple[int, int]
    cut: LevelCut
    slices: MassSlices
    window: int
    vetoed_jet_masses: tuple[Interval, ...] = ()  # those of the more significant excesses
    preselection: str | None = None  # an expression
    kind: Literal["double_tag"] = "double_tag"

    def compute_mask(self, channel: Channel, context: SelectionContext) -> Array:
        """Return whether each event of `channel` is selected."""
        events = get_pair_model(channel).read_events(channel)
        levels = compute_levels(self._make_tagger(channel, context), self.thresholds, np.arange(len(channel)))
        sums = sum_levels(*(unpack_levels(levels[tag]) for tag in self.tags))
        is_selected = (events.kinematic_class >= 0) & (sums >= self.cut.get_min_sums(events.kinematic_class))
        is_selected &= self.slices.assign_slices(channel.mass) >= 0
        is_selected &= ~has_jet_in(events.jet_mass, self.vetoed_jet_masses)
        if self.preselection:
            is_selected &= parse_expression(self.preselection).compute_mask(channel.events.read_column)
        return is_selected

    def make_search(
        self, channel: Channel, context: SelectionContext
    ) -> tuple[DoubleTagSearch, DoubleTagTest]:
        """Return the double tags of the other events in `channel`, and this selection's test among them."""
        channel = restrict_channel(channel, self.preselection)
        channel.require_events(MIN_EVENTS)
        tagger, events = self._make_tagger(channel, context), get_pair_model(channel).read_events(channel)
        search = DoubleTagSearch(channel, events, tagger, self.thresholds, self.slices)
        if not search.window_weights[self.window]:
            raise Unsupported("a broad excess can be tested only with the activity outside the jets")
        if self.vetoed_jet_masses:
            search.veto_events(has_jet_in(search.events.jet_mass, self.vetoed_jet_masses))
        ((pair,),) = np.nonzero((tagger.pairs.first == self.tags[0]) & (tagger.pairs.second == self.tags[1]))
        return search, DoubleTagTest(int(pair), CUTS.index(self.cut), self.window)

    def _make_tagger(self, channel: Channel, context: SelectionContext) -> Tagger:
        model, jet_scores = get_pair_model(channel), None
        if context.method.trains_once:
            if context.models is None:
                raise Unsupported(f"the selection of {context.method.name} needs its trained models")
            frozen = context.models
            features = read_inputs(context.method, channel, frozen.columns, frozen.calibration, None)
            jet_scores = compute_jet_scores(features, frozen, model)
        return model.make_tagger(channel, self.calibration, jet_scores)


def get_pair_model(channel: Channel) -> PairModel:
    """Return the pair model of `channel`, or raise `Unsupported` if it has none."""
    if channel.region.pair_model is None:
        raise Unsupported(f"the {channel.name} channel has no pair of jets to tag")
    return channel.region.pair_model


def has_jet_in(jet_mass: Array, intervals: Iterable[Interval]) -> Array:
    """Return whether each event of `jet_mass`, as (event, jet), has a jet in one of `intervals`."""
    is_inside = np.zeros(len(jet_mass), bool)
    for interval in intervals:
        is_inside |= interval.contains(jet_mass).any(axis=1)
    return is_inside
