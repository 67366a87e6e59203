"""The one event type that every reader of raw data produces."""

from dataclasses import dataclass

import numpy as np

from hepad.core.types import Array

MAX_PARTICLES = 16_384  # per event; pile-up at the HL-LHC brings about 10,000
MAX_MOMENTUM = 1e9  # GeV; far beyond any collider, even if given in MeV
MAX_ETA = 100.0
MAX_PHI = 6.29  # 2 pi, with a margin for rounding


@dataclass(frozen=True)
class Particles:
    """A chunk of events. Event i has the rows `offsets[i]:offsets[i + 1]` of the flat float64 arrays.

    Momenta are in GeV, every value is finite, and every pT is positive.
    """

    offsets: Array
    pt: Array
    eta: Array
    phi: Array
    mass: Array

    def __len__(self) -> int:
        return len(self.offsets) - 1


def convert_to_polar(px: Array, py: Array, pz: Array) -> tuple[Array, Array, Array]:
    """Return (pT, eta, phi) of the momenta (`px`, `py`, `pz`), with eta = 0 where pT is 0."""
    pt = np.hypot(px, py)
    return pt, np.arcsinh(np.divide(pz, pt, out=np.zeros_like(pt), where=pt != 0)), np.arctan2(py, px)
