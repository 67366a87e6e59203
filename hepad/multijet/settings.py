"""The settings of the channels of jets."""

from typing import Literal, get_args

from pydantic import Field

from hepad.core.settings import Settings
from hepad.jets.settings import THIRD_JET_FRACTION

ChannelName = Literal["dijet", "trijet", "four_jets", "three_bosons", "jet_pairs", "invisible"]


class ChannelSettings(Settings):
    """How events are divided between the channels."""

    names: tuple[ChannelName, ...] = Field(get_args(ChannelName), min_length=1)
    """The channels to search. A table has only those whose columns it holds."""
    third_jet: float = Field(THIRD_JET_FRACTION, gt=0, lt=1)
    """An event is a trijet when its third jet has more than this fraction of the first one's pT."""

    @property
    def is_default(self) -> bool:
        """Whether the dijet and trijet channels are as by default, as in the stored config of any release."""
        return {"dijet", "trijet"} <= set(self.names) and self.third_jet == THIRD_JET_FRACTION
