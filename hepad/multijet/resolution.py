"""The detector's resolution of jet masses and of a jet pair's fraction of the trijet mass."""

import numpy as np

from hepad.core.types import Array

PAIR_FRACTION_RESOLUTION = 0.025
_RELATIVE_TERM = 0.05
_RADIATION_TERM = 9.0  # GeV


def compute_jet_resolution(mass: Array | float) -> Array:
    """Return the resolution of an ungroomed jet's `mass`, in GeV."""
    return np.hypot(_RELATIVE_TERM * mass, _RADIATION_TERM)


def to_resolution_units(mass: Array) -> Array:
    """Return a jet `mass` on the scale where its resolution is 1 throughout."""
    return np.arcsinh(_RELATIVE_TERM * mass / _RADIATION_TERM) / _RELATIVE_TERM


def from_resolution_units(position: Array) -> Array:
    """Return the jet mass, in GeV, at a `position` on the scale of `to_resolution_units`."""
    return np.sinh(_RELATIVE_TERM * position) * _RADIATION_TERM / _RELATIVE_TERM
