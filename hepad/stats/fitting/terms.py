"""The local terms of a fit: peaks and artefacts, each with a shape and a prior.

A term adds `amplitude * shape` to ln(expected), or to the log-odds of a binomial count. No real peak or
artefact has exactly that shape, so each bin in the term's envelope also has an independent Gaussian error,
proportional to the amplitude. That error is negligible for a weak term, and frees the bins of a strong one.

Positions and widths are in bins; bin i spans i to i + 1.
"""

import math
from dataclasses import dataclass
from typing import Literal, NamedTuple

import numpy as np
from scipy import special

from hepad.core.types import Array

Kind = Literal[
    "peak", "step", "kink", "gap", "turn-on", "overflow", "underflow", "normalisation", "peak and dip"
]

SHAPE_ERRORS = (0.0, 0.02, 0.06, 0.2)  # of a bin in the envelope, as a fraction of the amplitude
_MAX_AMPLITUDE = 25.0
_COMMON_RARITY = 20.0  # all events over those above a step up; the prior falls as its inverse beyond this
_DROP_COST = 2.0  # of a step down
_DEPLETION_COST, _MAX_EMPTY_AMPLITUDE = 4.0, -3.0  # of a gap that is not nearly empty


class Prior(NamedTuple):
    """-2 ln(prior) of a term is `cost + 2 ln(bins) * position_count + (amplitude / scale)^2`."""

    cost: float
    position_count: int
    scale: float
    sign: int  # of the amplitude; 0 if it may have either
    description: str


PRIORS: dict[Kind, Prior] = {
    "peak": Prior(8, 1, 10, 1, "a peak"),
    "step": Prior(13, 1, 2, 0, "a step: the normalisation changes"),
    "kink": Prior(15, 1, 20, 0, "a kink or shoulder: the slope changes"),
    "peak and dip": Prior(13, 1, 2, 0, "an unexplained structure: a peak beside a dip, as from interference"),
    "gap": Prior(12, 2, 10, -1, "a blinded or missing interval: these bins lie below the background"),
    "turn-on": Prior(10, 0, 3, 1, "a turn-on: the first bins lie below the background"),
    "overflow": Prior(9, 0, 10, 1, "an overflow: the last bin lies above the background"),
    "underflow": Prior(11, 0, 10, 1, "an underflow: the first bin lies above the background"),
    "normalisation": Prior(11, 0, 2, 0, "a normalisation: the data are a multiple of the given background"),
}


@dataclass(frozen=True)
class Term:
    """One peak or artefact."""

    kind: Kind
    position: float  # the centre
    width: float  # a standard deviation; for a gap, an overflow or an underflow, the full width
    amplitude: float = 0.0  # as last fitted
    shape_error: float = SHAPE_ERRORS[-1]

    def compute_shape(self, bin_count: int) -> Array:
        """Return the term's contribution to each of `bin_count` bins, at an amplitude of 1."""
        shape = compute_shapes(self.kind, self.position, self.width, bin_count)
        if self.kind == "turn-on":
            return np.maximum(shape, -_MAX_AMPLITUDE / max(self.amplitude, 1e-3))
        if self.kind not in ("peak", "step", "gap") or abs(self.amplitude) < 1e-6:
            return shape
        # The density follows these shapes, and not its logarithm.
        amplitude = min(max(self.amplitude, -_MAX_AMPLITUDE), _MAX_AMPLITUDE)
        return np.log1p(math.expm1(amplitude) * shape) / amplitude

    def compute_cost(self, mean: Array) -> float:
        """Return -2 ln(prior) of the term, without that of its amplitude, given the fitted counts `mean`."""
        cost = compute_cost(self.kind, len(mean))
        if self.kind == "turn-on" and self.position > 0:  # its amplitude is near 1, and its position low
            cost += 4 * math.log1p(self.position) + 2 * math.log(max(self.amplitude, 1e-9)) ** 2
        if self.kind == "step":  # a prescale raises the spectrum, and ends where the rate is still high
            rarity = (mean.sum() + 1) / (mean[int(self.position) :].sum() + 1)
            cost += 2 * math.log1p(rarity / _COMMON_RARITY) if self.amplitude > 0 else _DROP_COST
        if self.kind == "gap" and self.amplitude > _MAX_EMPTY_AMPLITUDE:  # blinding leaves no event
            cost += _DEPLETION_COST
        return cost

    def compute_bin_errors(self, bin_count: int) -> Array:
        """Return the standard deviation by which each of `bin_count` bins may depart from the shape."""
        offset = np.arange(bin_count) + 0.5 - self.position
        match self.kind:
            case "peak":  # Student's t, for the tails from radiation and the natural width
                tails = (1 + (offset / (1.5 * self.width)) ** 2 / 3) ** -2
                envelope = np.maximum(tails, self.compute_shape(bin_count))
            case "step" | "peak and dip":
                envelope = np.exp(-0.5 * (offset / (2 * self.width + 0.3)) ** 2)
            case "kink":
                envelope = np.exp(-0.5 * (offset / (1.5 * self.width)) ** 2) * self.width / bin_count
            case "normalisation":
                envelope = np.zeros(bin_count)
            case _:
                envelope = np.abs(self.compute_shape(bin_count))
        return self.shape_error * abs(self.amplitude) * envelope

    def get_bins(self, bin_count: int) -> tuple[int, int]:
        """Return the first bin and one past the last in which the term changes the spectrum's shape."""
        if self.kind == "normalisation":
            return 0, bin_count
        half_range = self.width / 2 if self.kind in ("gap", "overflow", "underflow") else 2 * self.width
        low = 0 if self.kind == "turn-on" else math.floor(self.position - half_range + 1e-6)
        high = math.ceil(self.position + half_range - 1e-6)
        return min(max(low, 0), bin_count - 1), min(max(high, 1), bin_count)


def compute_cost(kind: Kind, bin_count: int) -> float:
    """Return -2 ln(prior) of a term of `kind` among `bin_count` bins, without that of its amplitude."""
    prior = PRIORS[kind]
    return prior.cost + 2 * prior.position_count * math.log(bin_count)


def compute_shapes(kind: Kind, position: Array | float, width: Array | float, bin_count: int) -> Array:
    """Return the shape of `kind` in `bin_count` bins. `position` and `width` may be column vectors."""
    offset = np.arange(bin_count) + 0.5 - position
    z = offset / width
    match kind:
        case "peak":
            return np.exp(-0.5 * z**2)
        case "step":
            return special.ndtr(z)
        case "peak and dip":  # the real part of a Breit-Wigner amplitude
            return -2 * z / (1 + z**2)
        case "kink":  # the integral of a step
            return (
                offset * special.ndtr(z) + width * np.exp(-0.5 * z**2) / math.sqrt(2 * math.pi)
            ) / bin_count
        case "turn-on":  # -1 in the first bin, unless the efficiency there is below 1 / e
            log_efficiency = special.log_ndtr(z)
            return log_efficiency / np.clip(-log_efficiency[..., :1], 1e-300, 1)
        case "normalisation":
            return np.ones_like(z)
        case _:  # the fraction of each bin that the interval covers
            return np.clip(width / 2 + 0.5 - np.abs(offset), 0, np.minimum(width, 1))
