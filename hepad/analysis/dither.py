"""Reproducible random numbers for each table row, which resolve ties and rounded values.

A table may be sorted by mass, so a tie that is resolved by row order would sculpt the spectrum.
"""

import zlib

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from hepad.core.types import Array

_SAMPLE_SIZE = 200_000
_NEIGHBOUR_COUNT = 8
_NEGLIGIBLE_STEP = 1e-5  # relative to the median value


def draw_row_uniforms(rows: Array, stream: str) -> Array:
    """Return a number in [0, 1) for each of `rows`, which depends only on that row and the name `stream`."""
    return np.random.default_rng(zlib.crc32(stream.encode())).random(int(rows.max(initial=0)) + 1)[rows]


def undo_rounding(values: Array, rows: Array) -> Array:
    """Distribute each of the rounded `values` uniformly over its rounding interval; return others unchanged.

    Bins that hold unequal numbers of lattice points would otherwise show peaks. The step may change along
    the spectrum, as it does at each decade for a fixed number of significant digits.
    """
    sample = values[:: 1 + len(values) // _SAMPLE_SIZE]
    if not 1 < len(np.unique(sample)) < len(sample) / 2:
        return values
    distinct, indices = np.unique(values, return_inverse=True)
    gaps = np.diff(distinct)
    if np.median(gaps) < _NEGLIGIBLE_STEP * np.median(sample):
        return values
    gaps = np.pad(gaps, _NEIGHBOUR_COUNT, "reflect" if len(gaps) > 1 else "edge")
    # Where events are sparse a gap spans several steps, so the smallest gaps on either side limit it.
    minima = sliding_window_view(gaps, _NEIGHBOUR_COUNT).min(axis=1)
    smaller, larger = np.sort([minima[:-_NEIGHBOUR_COUNT], minima[_NEIGHBOUR_COUNT:]], axis=0)
    max_steps = np.minimum(larger, np.minimum(10 * smaller, distinct))
    below, above = (
        np.minimum(gaps[_NEIGHBOUR_COUNT - 1 + side :][: len(distinct)], max_steps) / 2 for side in (0, 1)
    )
    return values - below[indices] + (below + above)[indices] * draw_row_uniforms(rows, "rounding")
