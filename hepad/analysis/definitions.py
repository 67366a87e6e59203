"""An analysis: the channels that are searched, and what identifies and selects their events."""

import re
from collections.abc import Collection, Iterable
from dataclasses import dataclass
from typing import Any

from hepad.analysis.expression import join_conditions
from hepad.analysis.scan_model import ScanModel
from hepad.analysis.variable import Variable

_ETA = re.compile(r"(?<![A-Za-z])(eta|ETA)|Eta")
_PHI_NAMES = {"eta": "phi", "Eta": "Phi", "ETA": "PHI"}


@dataclass(frozen=True)
class ChannelDefinition:
    """One spectrum to search. The channels of an analysis must share no event."""

    name: str
    variable: Variable
    selection: str | None = None  # an expression of the table's columns
    features: tuple[str, ...] = ()  # columns that are known to leave the mass undetermined
    user_features: tuple[str, ...] = ()  # further columns, which a hunt screens for a dependence on mass
    kinematic_features: tuple[str, ...] = ()  # only for the scorers whose settings ask for them
    embedding_features: tuple[str, ...] = ()  # of a pretrained network; they share one scale
    score_selection: str | None = None  # an expression; it precedes each scorer that takes the embedding
    trials_weight: float = 1.0
    scan_model: ScanModel[Any] | None = None  # None for the generic model, which knows no physics
    has_images: bool = False  # whether the data set's images describe this channel's events
    direction_columns: tuple[tuple[str, str], ...] = ()  # (eta, phi) of each object, for the report
    tagger_selection: str | None = None  # a further expression, of scores that only some tables have

    @property
    def full_selection(self) -> str | None:
        """The expression that the channel's events pass: `selection` and `tagger_selection`."""
        return join_conditions(self.selection, self.tagger_selection)


@dataclass(frozen=True)
class Analysis:
    """What a hunt searches."""

    channels: tuple[ChannelDefinition, ...]
    selection: str | None = None  # the user's expression, which applies to all channels
    score_columns: tuple[str, ...] = ()  # each adds a method
    # Events that agree in all of these columns are duplicates, if chance cannot explain the agreement.
    identity_columns: tuple[str, ...] = ()
    trigger_columns: tuple[str, ...] = ()  # a step in the spectrum of one of these makes a bump in the mass
    unavailable_channels: tuple[tuple[str, str], ...] = ()  # (name, reason) of those the table cannot fill


def pair_direction_columns(names: Iterable[str], columns: Collection[str]) -> tuple[tuple[str, str], ...]:
    """Return each of `names` that is a pseudorapidity, such as `eta1`, with its azimuth among `columns`."""
    pairs = ((name, _ETA.sub(lambda match: _PHI_NAMES[match[0]], name)) for name in names)
    return tuple((eta, phi) for eta, phi in pairs if phi != eta and phi in columns)
