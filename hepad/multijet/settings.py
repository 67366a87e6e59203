"""The settings of the dijet and trijet channels."""

from typing import Literal

from pydantic import Field

from hepad.core.settings import Settings
from hepad.jets.settings import THIRD_JET_FRACTION


class ChannelSettings(Settings):
    """How events are divided between the channels."""

    names: tuple[Literal["dijet", "trijet"], ...] = Field(("dijet", "trijet"), min_length=1)
    """The channels to search. A table of two jets has only the first."""
    third_jet: float = Field(THIRD_JET_FRACTION, gt=0, lt=1)
    """An event is a trijet when its third jet has more than this fraction of the first one's pT."""
