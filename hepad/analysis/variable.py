"""The variable whose spectrum is searched."""

from dataclasses import dataclass

from hepad.core.types import Interval


@dataclass(frozen=True)
class Variable:
    """A positive column of the feature table, and what is known of its spectrum before the search."""

    column: str
    unit: str = ""  # empty if unknown
    symbol: str = ""  # TeX for the axes, from a channel definition; never a user's text
    resolution: float | None = None  # sigma over mass
    masks: tuple[Interval, ...] = ()  # intervals that no fit, test or plot may use
    # The collision energy of the dijet function, where that function describes the spectrum.
    collision_energy: float | None = None
    # The fraction of events below the default search range, where a trigger shapes the spectrum.
    turn_on_fraction: float = 0.01
    # The most bins that one background model covers. A longer range is searched in overlapping segments.
    max_segment_bins: int | None = 60
