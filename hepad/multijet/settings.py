"""The settings of the dijet and trijet channels."""

from typing import Literal

from pydantic import Field

from hepad.core.settings import Settings


class ChannelSettings(Settings):
    """How events are divided between the channels."""

    names: tuple[Literal["dijet", "trijet"], ...] = Field(("dijet", "trijet"), min_length=1)
    """The channels to search. A table of two jets has only the first."""
    third_jet: float = Field(0.2, gt=0, lt=1)
    """An event is a trijet when its third jet has more than this fraction of the first one's pT."""
