"""The rounding of a column, to decimals or to significant digits, as its values show it."""

from typing import NamedTuple

import numpy as np

from hepad.core.types import Array

_FLOAT_ERROR = 1e-6  # relative: a few roundings to single precision
_MAX_DIGITS = 5  # significant; a finer rounding is within `_FLOAT_ERROR` times 5
_MAX_SAMPLE_SIZE = 5000
_MIN_STEP = 1e-30


class Precision(NamedTuple):
    """Values are multiples of `step`, and have `digits` significant digits if that is not None."""

    step: float
    digits: int | None

    def combine(self, other: Precision) -> Precision:
        """Return the coarser of the two roundings of each kind."""
        return Precision(
            max(self.step, other.step), min(filter(None, (self.digits, other.digits)), default=None)
        )

    def round_values(self, values: Array) -> Array:
        """Return `values` with this rounding, in single precision."""
        if self.digits:
            values = _round_digits(values, self.digits)
        return (np.rint(values / self.step) * self.step + 0.0).astype(np.float32)  # the sum turns -0 into 0

    def scale_values(self, values: Array) -> Array:
        """Return a rising function of `values` that this rounding changes by less than 1."""
        relative_error = 5 * 10.0 ** -(self.digits or _MAX_DIGITS + 1) + _FLOAT_ERROR
        return np.arcsinh(values * relative_error / (0.55 * self.step)) / (1.1 * relative_error)


def find_precision(values: Array) -> Precision:
    """Return the coarsest rounding that leaves the finite `values` unchanged."""
    values = values[values != 0]
    values = values[:: 1 + len(values) // _MAX_SAMPLE_SIZE]
    if not len(values):
        return Precision(_MIN_STEP, None)

    def is_unchanged(rounded: Array) -> bool:
        return np.allclose(rounded, values, rtol=_FLOAT_ERROR / 5, atol=0)

    top_decade = int(np.floor(np.log10(np.abs(values).max())))
    steps = 10.0 ** np.arange(min(top_decade, 0), top_decade - 15, -1)
    step = next((step for step in steps if is_unchanged(np.rint(values / step) * step)), _MIN_STEP)
    # Fewer digits than `step` implies for the largest value show a rounding to significant digits.
    counts = range(1, min(_MAX_DIGITS, top_decade - round(np.log10(step))) + 1)
    digits = next((count for count in counts if is_unchanged(_round_digits(values, count))), None)
    return Precision(float(step), digits)


def _round_digits(values: Array, digits: int) -> Array:
    steps = 10.0 ** (np.floor(np.log10(np.abs(values) + _MIN_STEP)) + 1 - digits)
    return np.rint(values / steps) * steps
