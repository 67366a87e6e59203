"""Scales and ticks for masses, counts and significances. Few ticks are made, since they are slow to draw."""

import numpy as np
from matplotlib.axes import Axes
from matplotlib.ticker import MaxNLocator, NullLocator

from hepad.core.types import Array, Interval

_MAX_LINEAR_SIGNIFICANCE = 20.0
_INCHES_PER_TICK = 0.5
_MAX_DECIMAL_COUNT = 10_000  # a count axis that reaches this is labelled in powers of ten


def set_mass_axis(axes: Axes, limits: Interval) -> None:
    """Make the x axis of `axes` span `limits`, logarithmically if they are a decade or more apart."""
    if not 0 < 10 * limits.low <= limits.high:
        axes.xaxis.set_major_locator(MaxNLocator(_count_ticks(axes, "x"), steps=[1, 2, 5, 10]))
        axes.xaxis.set_major_formatter("{x:.7g}")  # an offset would be drawn over the label
    else:
        axes.set_xscale("log")
        ticks = list_log_ticks(limits, _count_ticks(axes, "x"))
        axes.set_xticks(ticks, [f"{tick:g}" for tick in ticks])
        axes.xaxis.set_minor_locator(NullLocator())
    axes.set_xlim(limits)


def set_log_count_axis(axes: Axes, limits: Interval) -> None:
    """Make the y axis of `axes` logarithmic between `limits`."""
    axes.set_yscale("log")
    ticks = list_log_ticks(limits, _count_ticks(axes, "y"), with_multiples=limits.high < _MAX_DECIMAL_COUNT)
    if limits.high < _MAX_DECIMAL_COUNT:
        axes.set_yticks(ticks, [f"{tick:g}" for tick in ticks])
    else:
        axes.set_yticks(ticks, [f"$10^{{{np.log10(tick):.0f}}}$" for tick in ticks])
    axes.yaxis.set_minor_locator(NullLocator())
    axes.set_ylim(limits)


def set_significance_axis(axes: Axes, limits: Interval) -> Array:
    """Make the y axis of `axes` span the significances `limits`, compressing large ones. Returns ticks."""
    tick_count = _count_ticks(axes, "y")
    if (largest := max(-limits.low, limits.high)) <= _MAX_LINEAR_SIGNIFICANCE:
        locator = MaxNLocator(tick_count + 1, steps=[1, 2, 3, 5, 10], integer=True)
        ticks = np.asarray(locator.tick_values(*limits))
    else:
        axes.set_yscale("function", functions=(lambda z: np.arcsinh(z / 3), lambda y: 3 * np.sinh(y)))
        positive = list_log_ticks(
            Interval(1 if tick_count > 4 else 5, largest), tick_count + 2 * (tick_count > 4)
        )
        ticks = np.r_[-positive[::-1], 0, positive]
    ticks = ticks[(ticks >= limits.low) & (ticks <= limits.high)]
    axes.set_yticks(ticks, [f"{tick + 0:g}".replace("-", "\N{MINUS SIGN}") for tick in ticks])
    axes.yaxis.set_minor_locator(NullLocator())
    axes.set_ylim(limits)
    return ticks


def _count_ticks(axes: Axes, direction: str) -> int:
    """Return the number of tick labels that fit along the axis `direction` of `axes`."""
    length = axes.bbox.width if direction == "x" else 1.5 * axes.bbox.height
    return int(np.clip(length / axes.figure.dpi / _INCHES_PER_TICK + 1, 2, 9))


def list_log_ticks(limits: Interval, max_count: int, with_multiples: bool = True) -> Array:
    """Return 1, 2 and 5 times each power of ten within `limits`, or as many of the powers as fit."""
    powers = 10.0 ** np.arange(np.floor(np.log10(limits.low)), np.ceil(np.log10(limits.high)) + 1)
    for multiples in ([1, 2, 5], [1, 3], [1]) if with_multiples else ([1],):
        ticks = np.outer(powers, multiples).ravel()
        ticks = ticks[(ticks >= limits.low) & (ticks <= limits.high)]
        if len(ticks) <= max_count:
            return ticks
    return ticks[:: -(-len(ticks) // max_count)]
