"""The variable whose spectrum is searched."""

from dataclasses import dataclass
from typing import Literal

import numpy as np

from hepad.core.types import Array, Interval


@dataclass(frozen=True)
class Variable:
    """A positive column of the feature table, and what is known of its spectrum before the search."""

    column: str
    unit: str = ""  # empty if unknown
    symbol: str = ""  # TeX for the axes, from a region's definition; never a user's text
    resolution: float | None = None  # sigma over mass
    masks: tuple[Interval, ...] = ()  # intervals that no fit, test or plot may use
    # The collision energy of the dijet function, where that function describes the spectrum.
    collision_energy: float | None = None
    # The fraction of events below the default search range, where a trigger shapes the spectrum.
    turn_on_fraction: float = 0.01
    # The most bins that one background model covers. A longer range is searched in overlapping segments.
    max_segment_bins: int | None = 60
    # What it measures, in an analysis of several masses. Windows are compared only within one quantity.
    # The dijet and the trijet mass measure one resonance's mass, so they share the default.
    quantity: str = ""
    # For a mass of objects, an upper bound on the position of the maximum that their pT thresholds give.
    threshold_mass: float | None = None
    allows_cuts: bool = True  # false if it is computed from an input of the anomaly scores
    # Beside a final state's main mass, an "extended" one adds objects that the main one leaves out, and a
    # "daughter" one is that of a single object. Neither makes a hunt one of several masses.
    role: Literal["main", "extended", "daughter"] = "main"

    def compute_usable_mask(self, values: Array) -> Array:
        """Return whether each of `values` is finite, positive and outside the masks."""
        is_usable = np.isfinite(values) & (values > 0)
        for interval in self.masks:
            is_usable &= ~interval.contains(values)
        return is_usable
