"""The local terms of a fit: signals and artefacts, each with a shape and a prior.

A term adds `amplitude * shape` to ln(expected), or to the log-odds of a binomial count. No real peak or
artefact has exactly that shape, so each bin in the term's envelope may also have an independent Gaussian
error, proportional to the amplitude. That error frees the bins of a strong term, and costs a weak one little.

Positions and widths are in bins; bin i spans i to i + 1.
"""

import math
from dataclasses import dataclass
from typing import Literal, NamedTuple, get_args

import numpy as np
from scipy import special

from hepad.core.types import Array

Kind = Literal[
    "peak",
    "tail",
    "step",
    "kink",
    "gap",
    "turn-on",
    "turn-off",
    "ramp",
    "overflow",
    "underflow",
    "normalisation",
    "peak and dip",
]
SIGNALS: tuple[Kind, ...] = ("peak", "tail")
# A peak beside a dip may be a signal, so it is no alternative to one. It can only replace a step.
ARTEFACTS: tuple[Kind, ...] = tuple(kind for kind in get_args(Kind) if kind not in (*SIGNALS, "peak and dip"))


class Prior(NamedTuple):
    """-2 ln(prior) of a term is `cost + 2 ln(bins) * position_count + (amplitude / scale)^2`."""

    cost: float
    position_count: int
    scale: float
    sign: int  # of the amplitude; 0 if it may have either
    description: str


class Widths(NamedTuple):
    narrowest: float  # in bins
    widest: float  # as a fraction of the spectrum
    ratio: float  # of successive widths in the catalogue of proposals


PRIORS: dict[Kind, Prior] = {
    "peak": Prior(8, 1, 10, 1, "a peak"),
    "tail": Prior(8, 1, 50, 1, "an excess that grows towards high mass"),
    "step": Prior(11.5, 1, 1.7, 0, "a step: the normalisation changes"),
    "kink": Prior(12, 1, 6, 0, "a kink or shoulder: the slope changes"),
    "gap": Prior(12, 2, 10, -1, "a blinded or missing interval: these bins lie below the background"),
    "turn-on": Prior(10, 0, 3, 1, "a turn-on: the first bins lie below the background"),
    "turn-off": Prior(10, 1, 3, 1, "a turn-off: the acceptance ends, or the mass has an end point"),
    "ramp": Prior(12, 1, 2, -1, "a turn-on: the efficiency rises linearly to a plateau"),
    "overflow": Prior(9, 0, 10, 1, "an overflow: the last bin lies above the background"),
    "underflow": Prior(11, 0, 10, 1, "an underflow: the first bin lies above the background"),
    "normalisation": Prior(11, 0, 2, 0, "a normalisation: the data are a multiple of the given background"),
    "peak and dip": Prior(12, 1, 2, 0, "an unexplained structure: a peak beside a dip, as from interference"),
}
WIDTHS: dict[Kind, Widths] = {
    "peak": Widths(0.5, 1 / 10, 1.5),
    "tail": Widths(1, 1 / 6, 3),
    "step": Widths(0.15, 1 / 8, 3),
    "kink": Widths(0.3, 1 / 12, 4),
    "gap": Widths(1, 1 / 3, 1.5),
    "turn-on": Widths(0.3, 1 / 4, 2),
    "turn-off": Widths(0.3, 1 / 12, 2),
    "ramp": Widths(0.15, 1 / 50, 8),
    "peak and dip": Widths(1, 1 / 30, 3),
}
SHAPE_ERRORS = (0.0, 0.02, 0.06, 0.2)  # of a bin in the envelope, as a fraction of the amplitude
# Below these, an amplitude's prior is uniform, and no longer uniform in its logarithm.
_SLIGHT_AMPLITUDES: dict[Kind, float] = {"step": 0.1, "kink": 0.5, "gap": 0.3}
_COMMON_WIDTH, _MAX_WIDTH_COST = 0.11, 25.0  # sigma over mass of a peak; a wider one costs more
_COMMON_RARITY = 6.0  # all events over those above a step up; beyond this, the prior falls as its inverse
_DROP_COST = 2.0  # of a step down
_DEPLETION_COST = 4.0  # of a gap whose amplitude is above `_MAX_EMPTY_AMPLITUDE`
_MAX_EMPTY_AMPLITUDE = -3.0
_MAX_TAIL_FRACTION = 0.5  # of the events, above the start of a tail
_MIN_COVERAGE = 0.05  # of a bin that is reported as affected
_MAX_AMPLITUDE = 25.0  # keeps exponentials finite


@dataclass(frozen=True)
class Term:
    """One signal or artefact."""

    kind: Kind
    position: float  # the centre
    width: float  # a standard deviation; for a gap, an overflow or an underflow, the full width
    amplitude: float = 0.0  # as last fitted
    shape_error: float = SHAPE_ERRORS[-1]

    @property
    def is_interior(self) -> bool:
        """Whether the term can lie anywhere, and not only at an end."""
        return PRIORS[self.kind].position_count > 0

    def compute_shape(self, bin_count: int) -> Array:
        """Return the term's contribution to each of `bin_count` bins, over its amplitude."""
        shape = compute_shapes(self.kind, self.position, self.width, bin_count)
        if self.kind in ("turn-on", "turn-off"):
            return np.maximum(shape, -_MAX_AMPLITUDE / max(self.amplitude, 1e-3))
        if self.kind not in ("peak", "step", "gap", "ramp") or abs(self.amplitude) < 1e-6:
            return shape
        # The density follows these shapes, and not its logarithm.
        amplitude = min(max(self.amplitude, -_MAX_AMPLITUDE), _MAX_AMPLITUDE)
        return np.log1p(math.expm1(amplitude) * shape) / amplitude

    def compute_bin_errors(self, shape: Array) -> Array:
        """Return the standard deviation by which each bin may depart from the term's `shape`."""
        if not self.shape_error or self.kind == "normalisation":
            return np.zeros(len(shape))
        offset = np.arange(len(shape)) + 0.5 - self.position
        match self.kind:
            case "peak":  # Student's t, for the tails from radiation and the natural width
                envelope = np.maximum((1 + (offset / (1.5 * self.width)) ** 2 / 3) ** -2, shape)
            case "step" | "peak and dip":
                envelope = np.exp(-0.5 * (offset / (2 * self.width + 0.3)) ** 2)
            case "kink":
                envelope = np.exp(-0.5 * (offset / (1.5 * self.width)) ** 2) * self.width / len(shape)
            case "turn-off":
                envelope = np.minimum(np.abs(shape), 1)
            case "ramp":
                envelope = np.abs(shape) / 4
            case _:
                envelope = np.abs(shape)
        return self.shape_error * abs(self.amplitude) * envelope

    def compute_cost(self, edges: Array, mean: Array) -> float:
        """Return -2 ln(prior) of the term in the bins `edges`, whose fit is `mean`, but for its `scale`."""
        cost = compute_cost(self.kind, len(mean))
        if self.kind in _SLIGHT_AMPLITUDES:
            cost += 2 * math.log1p(_SLIGHT_AMPLITUDES[self.kind] / max(abs(self.amplitude), 1e-9))
        match self.kind:
            case "peak" if edges[0] >= 0:  # a resonance is narrow
                index = min(int(self.position), len(mean) - 1)
                relative_width = (
                    self.width * 2 * (edges[index + 1] - edges[index]) / (edges[index + 1] + edges[index])
                )
                cost += min((relative_width / _COMMON_WIDTH) ** 4, _MAX_WIDTH_COST)
                return cost + self._compute_shoulder_cost(mean)
            case "turn-on" if self.position > 0:  # its amplitude is near 1, and its position low
                return cost + 4 * math.log1p(self.position) + 2 * math.log(max(self.amplitude, 1e-9)) ** 2
            case "turn-off":
                return cost + 2 * math.log(max(self.amplitude, 1e-9)) ** 2
            case "step" if self.amplitude > 0:  # a prescale ends where the rate is still high
                return cost + 2 * math.log1p(1 / self._compute_upper_fraction(mean) / _COMMON_RARITY)
            case "step":
                return cost + _DROP_COST
            case "gap" if self.amplitude > _MAX_EMPTY_AMPLITUDE:  # blinding leaves no event
                return cost + _DEPLETION_COST
            case "tail" if self._compute_upper_fraction(mean) > _MAX_TAIL_FRACTION:
                return math.inf
        return cost

    def get_bins(self, bin_count: int) -> tuple[int, int]:
        """Return the first bin and one past the last in which the term changes the spectrum's shape."""
        if self.kind == "normalisation":
            return 0, bin_count
        if self.kind == "turn-on":
            depth = -self.compute_shape(bin_count)
            return 0, int(np.count_nonzero(depth >= _MIN_COVERAGE * min(depth[0], 1)))
        half_range = self.width / 2 if self.kind in ("gap", "overflow", "underflow") else 2 * self.width
        low = 0 if self.kind == "ramp" else math.floor(self.position - half_range + _MIN_COVERAGE)
        high = (
            bin_count
            if self.kind in ("tail", "turn-off")
            else math.ceil(self.position + half_range - _MIN_COVERAGE)
        )
        return min(max(low, 0), bin_count - 1), min(max(high, 1), bin_count)

    def _compute_shoulder_cost(self, mean: Array) -> float:
        """Where `mean` rises through a peak, thresholds make such shoulders, and mostly wide ones."""
        upper_flank = mean[int(self.position) : int(self.position + 2 * self.width) + 2]
        return 4 * math.log1p(self.width**2) if (np.diff(upper_flank) > 0).all() else 0.0

    def _compute_upper_fraction(self, mean: Array) -> float:
        return float((mean[int(self.position) :].sum() + 1) / (mean.sum() + 1))


def get_sign(kind: Kind, peak_sign: int) -> int:
    """Return the sign that the amplitude of `kind` must have, or 0, in a search for peaks of `peak_sign`."""
    return peak_sign if kind == "peak" else PRIORS[kind].sign


def get_width_range(kind: Kind, bin_count: int) -> tuple[float, float]:
    """Return the narrowest and the widest term of `kind`, in a spectrum of `bin_count` bins."""
    widths = WIDTHS[kind]
    return widths.narrowest, max(widths.widest * bin_count, widths.narrowest)


def compute_position_range(kind: Kind, width: float, bin_count: int) -> tuple[float, float]:
    """Return the lowest and the highest position of a term of `kind` and `width` among `bin_count` bins."""
    match kind:
        case "peak":  # it falls on both sides, and the first bins are the least predictable
            return 1.5 + 2.5 * width, bin_count - max(1.5, 2.5 * width)
        case "ramp":
            return 1.5, bin_count / 2
        case "turn-on":
            return -4 * width, bin_count / 2
        case "turn-off":
            return bin_count / 2, bin_count
        case "kink" | "tail":  # nearer to an end, it is a turn-on, an underflow or an overflow
            return 2.5, bin_count - 2.5
    return 1, bin_count - 1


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
            return np.exp(-0.5 * np.minimum(z**2, 200))
        case "step":
            return special.ndtr(z)
        case "peak and dip":  # the real part of a Breit-Wigner amplitude
            return -2 * z / (1 + z**2)
        case "kink" | "tail":  # the integral of a step
            density = np.exp(-0.5 * np.minimum(z**2, 200)) / math.sqrt(2 * math.pi)
            return (offset * special.ndtr(z) + width * density) / bin_count
        case "ramp":  # from 1 at the lower edge to 0 at the position
            below = compute_shapes("kink", position, width, bin_count) * bin_count - offset
            return np.clip(below / position, 0, 1)
        case "turn-on":  # -1 in the first bin, unless the efficiency there is below 1 / e
            log_efficiency = special.log_ndtr(z)
            return log_efficiency / np.clip(-log_efficiency[..., :1], 1e-300, 1)
        case "turn-off":
            return special.log_ndtr(-z)
        case "normalisation":
            return np.ones_like(z)
        case _:  # the fraction of each bin that the interval covers
            return np.clip(width / 2 + 0.5 - np.abs(offset), 0, np.minimum(width, 1))
