"""From a scan model's likelihood ratios to rankings of the events."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import repeat
from typing import Any

import numpy as np

from hepad.analysis.channel import Channel
from hepad.analysis.dither import draw_row_uniforms
from hepad.analysis.scan_model import Covariates, Hypothesis, LogRatios, ScanModel
from hepad.core.types import Array
from hepad.search.scanning.generic_model import GenericModel
from hepad.stats.rankings import SIZES

_MAX_SIZE_WITHOUT_THRESHOLD = int(SIZES[-3])
_SUBSAMPLE_STEP = 16
_BLOCK_EVENTS = 1_000_000  # bounds the memory of the candidates
_TIE_BREAK_SCALE = 1e-9  # below the precision of a float32 score


@dataclass(frozen=True)
class Ranking:
    """The events that are most signal-like under one hypothesis, in falling order."""

    hypothesis: Hypothesis
    indices: Array
    negative_log_ratios: Array  # only for a hypothesis on a grid, whose cluster evidence needs them


def get_scan_model(channel: Channel) -> ScanModel[Any]:
    """Return the scan model of the definition of `channel`, or else the generic one."""
    return channel.region.scan_model or GenericModel()


def get_max_selection_size(covariates: Covariates) -> int:
    """Return the most events that a selection on these `covariates` may have.

    Without threshold masses the smooth model errs by up to 10% at a turn-on, which more would resolve.
    """
    return _MAX_SIZE_WITHOUT_THRESHOLD if covariates.threshold_mass is None else int(SIZES[-1])


def draw_tie_breakers(rows: Array) -> Array:
    """Return a tiny number for each of the table's `rows` that, added to a score, orders ties at random."""
    return _TIE_BREAK_SCALE * draw_row_uniforms(rows, "scores")


def rank_events(
    model: ScanModel[Any], covariates: Covariates, hypotheses: Sequence[Hypothesis], rows: Array
) -> Iterator[Ranking]:
    """Yield the ranking under each of `hypotheses`, of events with these `covariates` and table `rows`."""
    tie_breakers, max_size = draw_tie_breakers(rows), get_max_selection_size(covariates)
    lengths = [min(hypothesis.max_events or max_size, max_size) for hypothesis in hypotheses]
    highest: Iterable[LogRatios] = ()
    for start in range(0, max(len(rows), 1), _BLOCK_EVENTS):
        earlier = list(highest)
        ratios = model.compute_log_ratios(covariates.take(slice(start, start + _BLOCK_EVENTS)), hypotheses)
        if start:
            ratios = map(_join_candidates, earlier, ratios, repeat(start))
        highest = map(_select_highest, ratios, lengths, repeat(tie_breakers))
    for hypothesis, (indices, values) in zip(hypotheses, highest, strict=True):
        yield Ranking(hypothesis, indices, -values[slice(None if hypothesis.grid_index else 0)])


def _join_candidates(earlier: LogRatios, later: LogRatios, offset: int) -> LogRatios:
    """Return `earlier`, then `later`, whose indices count from `offset`."""
    return LogRatios(
        np.concatenate([earlier.indices, later.indices + offset]),
        np.concatenate([earlier.values, later.values]),
    )


def _select_highest(candidates: LogRatios, length: int, tie_breakers: Array) -> LogRatios:
    """Return up to `length` of `candidates`, in falling order."""
    indices, values = _preselect_highest(candidates, length)
    keys = -(values + tie_breakers[indices])
    order = np.argpartition(keys, length - 1)[:length] if len(keys) > length else np.arange(len(keys))
    order = order[np.isfinite(keys[order])]
    order = order[np.argsort(keys[order])]
    return LogRatios(indices[order].astype(np.uint32), values[order])


def _preselect_highest(candidates: LogRatios, length: int) -> LogRatios:
    """Return a subset of `candidates` that holds the `length` highest, cheaply, by a cut from a subsample."""
    if len(candidates.values) < 4 * length:
        return candidates
    subsample = candidates.values[::_SUBSAMPLE_STEP]
    rank = len(subsample) - 1 - 3 * length // (2 * _SUBSAMPLE_STEP)
    passing = np.flatnonzero(candidates.values >= np.partition(subsample, rank)[rank])
    return (
        LogRatios(candidates.indices[passing], candidates.values[passing])
        if len(passing) >= length
        else candidates
    )
