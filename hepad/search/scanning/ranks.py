"""The normal ranks of a channel's columns, for a scan's calibration. Ties are resolved at random."""

from collections.abc import Sequence

import numpy as np

from hepad.analysis.channel import Channel
from hepad.analysis.dither import draw_row_uniforms
from hepad.analysis.scan_model import Calibration
from hepad.core.types import Array
from hepad.scoring.quantiles import apply_rank_knots, fit_rank_knots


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
