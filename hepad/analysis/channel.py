"""The events of one channel."""

from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np

from hepad.analysis.dataset import Dataset
from hepad.analysis.definitions import Analysis, ChannelDefinition
from hepad.analysis.dither import undo_rounding
from hepad.analysis.expression import join_conditions, parse_expression
from hepad.analysis.variable import Variable
from hepad.core.errors import Unsupported
from hepad.core.types import Array


@dataclass(frozen=True)
class Channel:
    """A channel definition, and the events that it selects."""

    definition: ChannelDefinition
    events: Dataset
    excluded_features: dict[str, str] = field(default_factory=dict)  # the reason for each

    @property
    def name(self) -> str:
        return self.definition.name

    @property
    def variable(self) -> Variable:
        return self.definition.variable

    @property
    def rows(self) -> Array:
        """The events' indices in the feature table."""
        return self.events.rows

    @cached_property
    def mass(self) -> Array:
        """The search variable of each event."""
        return undo_rounding(self.events.read_column(self.variable.column).astype(np.float64), self.rows)

    @cached_property
    def reference(self) -> Channel | None:
        """The same channel of the background sample, if there is one."""
        sample = self.events.reference
        return None if sample is None else select_channel(sample, self.definition)

    def __len__(self) -> int:
        return len(self.events)

    def take(self, indices: Array) -> Channel:
        """Return the channel of the events at `indices`, which may be a boolean mask."""
        return replace(self, events=self.events.take(indices))

    def describe_missing_features(self) -> str:
        """Return why a method that needs features has none in this channel."""
        reasons = [f"{name} {reason}" for name, reason in self.excluded_features.items()]
        return f"no usable feature: {'; '.join(reasons) or 'name some with --feature'}"

    def require_events(self, min_count: int) -> None:
        """Raise `Unsupported` if the channel has fewer than `min_count` events."""
        if len(self) < min_count:
            raise Unsupported(
                f"too few events: {len(self)} in the {self.name} channel, and the method needs {min_count}"
            )


def compute_membership(dataset: Dataset, definition: ChannelDefinition) -> Array:
    """Return whether each event of `dataset` passes the selection of `definition`."""
    if (selection := definition.full_selection) is None:
        return np.ones(len(dataset), bool)
    return parse_expression(selection).compute_mask(dataset.read_column)


def select_channel(dataset: Dataset, definition: ChannelDefinition) -> Channel:
    """Return the channel of those events of `dataset` that `definition` selects."""
    return Channel(definition, dataset.take(compute_membership(dataset, definition)))


def restrict_channel(channel: Channel, selection: str | None) -> Channel:
    """Return the part of `channel`, and of its reference sample, that passes the expression `selection`."""
    if selection is None:
        return channel
    definition = replace(
        channel.definition, selection=join_conditions(channel.definition.selection, selection)
    )
    return replace(select_channel(channel.events, definition), excluded_features=channel.excluded_features)


def split_channels(dataset: Dataset, analysis: Analysis) -> list[Channel]:
    """Return each channel of `analysis`, with its events from `dataset`."""
    return [select_channel(dataset, definition) for definition in analysis.channels]
