"""Normal ranks that can be stored and applied to other events. Ties are resolved at random."""

from collections.abc import Sequence

import numpy as np
from scipy import special

from hepad.analysis.channel import Channel
from hepad.analysis.dither import draw_row_uniforms
from hepad.analysis.scan_model import Calibration
from hepad.core.types import Array

_KNOT_RANKS = np.linspace(-4.75, 4.75, 381)  # reaches one event in a million
_LEVELS = special.ndtr(_KNOT_RANKS)
_LEVEL_EDGES = special.ndtr(np.linspace(-4.7625, 4.7625, 382))


def fill_missing(values: Array) -> Array:
    """Return a column of `values` in which a NaN is below every other value, and an infinity is at an end."""
    is_finite = np.isfinite(values)
    if is_finite.all():
        return values
    low, high = (values[is_finite].min(), values[is_finite].max()) if is_finite.any() else (0.0, 0.0)
    return np.nan_to_num(values, nan=low - 0.1 * (high - low or 1), posinf=high, neginf=low)


def fit_rank_knots(values: Array) -> Array:
    """Return the quantiles of `values` that `apply_rank_knots` takes."""
    ordered = np.sort(fill_missing(values))
    return ordered[(_LEVELS * len(ordered)).astype(int)].astype(np.float64)


def apply_rank_knots(values: Array, knots: Array, uniforms: Array) -> Array:
    """Return `values` on the standard normal scale of the sample that gave `knots`.

    A value that many events share is distributed over its range of ranks by `uniforms`, one for each value.
    """
    values = np.nan_to_num(values.astype(np.float64), nan=-np.inf).clip(knots[0], knots[-1])
    first = knots.searchsorted(values)
    below = np.maximum(first - 1, 0)
    is_knot = knots[first] == values
    gaps = np.where(is_knot, 1, knots[first] - knots[below])
    ranks = _KNOT_RANKS[below] + (values - knots[below]) / gaps * (_KNOT_RANKS[1] - _KNOT_RANKS[0])
    tied = first[is_knot]
    low, high = _LEVEL_EDGES[tied], _LEVEL_EDGES[knots.searchsorted(knots, "right")[tied]]
    ranks[is_knot] = special.ndtri(low + uniforms[is_knot] * (high - low))
    return ranks


def fit_column_ranks(channel: Channel, columns: Sequence[str]) -> Calibration:
    """Return the knots of each of `columns` among the events of `channel`."""
    return {f"knots/{name}": fit_rank_knots(channel.events.read_column(name)) for name in columns}


def compute_column_ranks(channel: Channel, columns: Sequence[str], calibration: Calibration) -> Array:
    """Return the ranks of `columns` as (event, column), given the result of `fit_column_ranks`."""
    ranks = np.empty((len(channel), len(columns)), np.float32)
    for index, name in enumerate(columns):
        values, uniforms = channel.events.read_column(name), draw_row_uniforms(channel.rows, f"ties {index}")
        ranks[:, index] = apply_rank_knots(values, calibration[f"knots/{name}"], uniforms)
    return ranks
