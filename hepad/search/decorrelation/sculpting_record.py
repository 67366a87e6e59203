"""The stored outcome of the test of one peak for sculpting."""

from dataclasses import dataclass
from typing import Any

from hepad.core.types import Interval

_MIN_DIP_Z = 2.33  # a signal's rejected events have so deep a dip in at most 1% of hunts
_MIN_DECISIVE_Z = 3.0  # of the dip or the expected one; below it, the test would reject few sculpted peaks
_MIN_POWER_Z = 4.0  # of the expected dip, which is then seen in 95% of hunts


@dataclass(frozen=True)
class SculptingTest:
    """A signal adds events to a window. Sculpting moves them, and leaves a dip in the rejected events."""

    window: Interval
    source: str  # the feature or score whose cut gives the most powerful test
    excess: float  # in the events that pass that cut
    dip: float  # in those that fail it
    dip_error: float

    @property
    def dip_z(self) -> float:
        """The significance of the dip."""
        return self.dip / self.dip_error

    @property
    def expected_dip_z(self) -> float:
        """The significance that the dip has if the whole excess is sculpted."""
        return self.excess / self.dip_error

    @property
    def is_sculpted(self) -> bool:
        """Whether the dip is significant, and nearer to the excess than to 0."""
        lower_z, higher_z = sorted([self.dip_z, self.expected_dip_z])
        return lower_z > _MIN_DIP_Z and higher_z > _MIN_DECISIVE_Z and self.dip > self.excess / 2

    @property
    def has_power(self) -> bool:
        """Whether the uncut spectrum is precise enough to reveal a sculpted excess."""
        return self.is_sculpted or self.expected_dip_z >= _MIN_POWER_Z

    def summarise_test(self) -> dict[str, Any]:
        """Return the entries of `result.json`."""
        return {
            "window": list(self.window),
            "source": self.source,
            "excess": self.excess,
            "dip": self.dip,
            "dip_error": self.dip_error,
            "has_power": self.has_power,
            "is_sculpted": self.is_sculpted,
        }

    def __str__(self) -> str:
        return (
            f"the peak at {self.window.low:g} to {self.window.high:g} is sculpted by {self.source}, and is "
            f"no claim: a cut on it gains {self.excess:,.0f} events there, and the rejected events lack "
            f"{self.dip:,.0f} ± {self.dip_error:,.0f}"
        )
