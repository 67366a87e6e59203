"""The Standard Model processes that give two heavy jets, which real collisions always hold."""

from hepad.core.types import Interval

# In GeV. Radiation adds up to about 30 GeV to an ungroomed jet.
_TOP_MASSES = Interval(150, 215)
_BOSON_MASSES = Interval(70, 115)


def name_known_pair(heavy_mass: float, light_mass: float) -> str:
    """Return the process that gives jets of `heavy_mass` and `light_mass`; empty if there is none.

    A top quark whose b quark leaves the jet has the W's mass, or one between that and its own.
    """
    if _TOP_MASSES.low <= heavy_mass < _TOP_MASSES.high and _BOSON_MASSES.low <= light_mass:
        return "top quark pairs"
    if _BOSON_MASSES.low <= light_mass and heavy_mass < _BOSON_MASSES.high:
        return "W or Z boson pairs"
    return ""
