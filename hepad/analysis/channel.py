"""The events of a region, and of a channel: the spectrum of one variable in one region."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Self

import numpy as np

from hepad.analysis.dataset import Dataset
from hepad.analysis.definitions import Analysis, Region
from hepad.analysis.dither import undo_rounding
from hepad.analysis.expression import join_conditions, parse_expression
from hepad.analysis.variable import Variable
from hepad.core.errors import Unsupported
from hepad.core.types import Array


@dataclass(frozen=True)
class RegionEvents:
    """A region, and the events that it selects."""

    region: Region
    events: Dataset
    excluded_features: dict[str, str] = field(default_factory=dict, kw_only=True)  # the reason for each

    @property
    def name(self) -> str:
        return self.region.name

    @property
    def variables(self) -> tuple[Variable, ...]:
        """Each event has a usable value of at least one of these."""
        return self.region.variables

    @property
    def rows(self) -> Array:
        """The events' indices in the feature table."""
        return self.events.rows

    @cached_property
    def mass(self) -> Array:
        """The geometric mean of each event's usable `variables`, from which a scorer is decorrelated."""
        if len(self.variables) == 1:
            values = self.events.read_column(self.variables[0].column)
            return undo_rounding(values.astype(np.float64), self.rows)
        log_sum = np.zeros(len(self))
        counts = np.zeros(len(self))
        for variable in self.variables:
            values = self.events.read_column(variable.column)
            is_usable = variable.compute_usable_mask(values)
            log_sum[is_usable] += np.log(values[is_usable])
            counts += is_usable
        return np.exp(log_sum / counts)

    @cached_property
    def reference(self) -> Self | None:
        """The same selection of the background sample, if there is one."""
        sample = self.events.reference
        return None if sample is None else self.select_from(sample)

    def __len__(self) -> int:
        return len(self.events)

    def take(self, indices: Array) -> Self:
        """Return the events at `indices`, which may be a boolean mask."""
        subset = replace(self, events=self.events.take(indices))
        vars(subset)["mass"] = self.mass[indices]  # the subset alone would dither a rounded mass differently
        return subset

    def select_from(self, dataset: Dataset) -> Self:
        """Return those events of another `dataset` that are in the region and have a usable variable."""
        members = dataset.take(compute_membership(dataset, self.region))
        return replace(self, events=members.take(compute_usable_mask(members, self.variables)))

    def describe_missing_features(self) -> str:
        """Return why a method that needs features has none for these events."""
        reasons = [f"{name} {reason}" for name, reason in self.excluded_features.items()]
        return f"no usable feature: {'; '.join(reasons) or 'name some with --feature'}"

    def require_events(self, min_count: int) -> None:
        """Raise `Unsupported` if there are fewer than `min_count` events."""
        if len(self) < min_count:
            raise Unsupported(
                f"too few events: {len(self)} in the {self.name} channel, and the method needs {min_count}"
            )


@dataclass(frozen=True)
class Channel(RegionEvents):
    """The events of a region that have a usable value of `variable`, which is their `mass`."""

    variable: Variable

    @property
    def name(self) -> str:
        return self.region.get_channel_name(self.variable)

    @property
    def variables(self) -> tuple[Variable, ...]:
        return (self.variable,)


def compute_membership(dataset: Dataset, region: Region) -> Array:
    """Return whether each event of `dataset` passes the selection of `region`."""
    if (selection := region.full_selection) is None:
        return np.ones(len(dataset), bool)
    return parse_expression(selection).compute_mask(dataset.read_column)


def compute_usable_mask(dataset: Dataset, variables: Iterable[Variable]) -> Array:
    """Return whether each event of `dataset` has a usable value of at least one of `variables`."""
    is_usable = np.zeros(len(dataset), bool)
    for variable in variables:
        is_usable |= variable.compute_usable_mask(dataset.read_column(variable.column))
    return is_usable


def are_disjoint(dataset: Dataset, regions: Iterable[Region]) -> bool:
    """Return whether no event of `dataset` is in more than one of `regions`."""
    is_assigned = np.zeros(len(dataset), bool)
    for region in regions:
        is_member = compute_membership(dataset, region)
        if (is_assigned & is_member).any():
            return False
        is_assigned |= is_member
    return True


def select_region(dataset: Dataset, region: Region) -> RegionEvents:
    """Return the events of `dataset` in `region`."""
    return RegionEvents(region, dataset).select_from(dataset)


def select_channel(dataset: Dataset, region: Region, variable: Variable) -> Channel:
    """Return the events of `dataset` in the channel of `variable` in `region`."""
    return Channel(region, dataset, variable).select_from(dataset)


def restrict_channel[Events: RegionEvents](channel: Events, selection: str | None) -> Events:
    """Return the part of `channel`, and of its reference sample, that passes the expression `selection`."""
    if selection is None:
        return channel
    region = replace(channel.region, selection=join_conditions(channel.region.selection, selection))
    return replace(channel, region=region).select_from(channel.events)


def split_region(members: RegionEvents) -> Iterator[Channel]:
    """Yield the channel of each variable of `members`, one at a time to bound the memory."""
    for variable in members.variables:
        events = members.events.take(compute_usable_mask(members.events, [variable]))
        yield Channel(members.region, events, variable, excluded_features=members.excluded_features)


def split_channels(dataset: Dataset, analysis: Analysis) -> Iterator[Channel]:
    """Yield each channel of `analysis`, with its events from `dataset`."""
    for region in analysis.regions:
        yield from split_region(select_region(dataset, region))


def list_region_columns(dataset: Dataset, region: Region) -> list[str]:
    """Return the columns of `dataset` that the variables and the scan model of `region` read."""
    columns = [variable.column for variable in region.variables]
    if region.scan_model:
        columns += region.scan_model.list_columns(Channel(region, dataset, region.variables[0]))
    return columns
