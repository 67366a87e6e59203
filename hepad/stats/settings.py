"""The options of a BumpHunter scan."""

from typing import Literal, Self

from pydantic import Field, PositiveInt, model_validator

from hepad.core.settings import Settings

COLLISION_ENERGY = 13_000.0  # GeV
MAX_TOYS = 100_000_000


class BumpSettings(Settings):
    """Which windows are scanned, and how their significance is found."""

    mode: Literal["excess", "deficit"] = "excess"
    """What to look for."""
    width_min: PositiveInt = 2
    """The narrowest window, in bins."""
    width_max: PositiveInt | None = None
    """The widest window, in bins; by default half the spectrum, up to 50."""
    width_step: PositiveInt = 1
    """The step between widths."""
    scan_step: PositiveInt | Literal["half", "full"] = 1
    """The step between positions: in bins, or half or all of the window's width."""
    sidebands: bool = False
    """Scale a known background to the data outside each window."""
    sideband_error: bool = True
    """Count the side bands' statistical error in local p-values. pyBumpHunter does not."""
    sideband_width: int = Field(0, ge=0)
    """Bins at each end that no window may enter."""
    toys: int | None = Field(None, gt=0, le=MAX_TOYS)
    """A number of plain toys. By default, whatever gives the global p-value to `precision`."""
    precision: float = Field(0.02, ge=0.001, lt=1)
    """The relative Monte Carlo error that the global p-value may have."""

    def get_toy_count(self) -> int:
        """Return the number of plain toys to start with: `toys`, or enough to show their distribution."""
        return self.toys or max(200, round(1.2 / self.precision**2))

    @model_validator(mode="after")
    def _validate_widths(self) -> Self:
        if self.width_max is not None and self.width_max < self.width_min:
            raise ValueError("width_max is below width_min")
        return self
