"""Many selections at once, each the first n events of some ranking, and their expected counts by window."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from scipy import special

from hepad.core.kernel import kernel
from hepad.core.types import Array

# Up to 12,207 events, where a 1% flaw of the model starts to matter.
SIZES = np.rint(8 * 2.5 ** np.arange(9)).astype(int)
_MAX_FRACTION = 0.95  # a window that expects more of a selection than this has no usable side band


@dataclass(frozen=True)
class Rankings:
    """Many rankings of events, end to end in one array."""

    events: Array
    offsets: Array

    @classmethod
    def join(cls, parts: Sequence[Array]) -> Rankings:
        """Return the rankings `parts`, each an array of event indices, in one array."""
        return cls(np.concatenate(parts).astype(np.uint32, copy=False), np.cumsum([0, *map(len, parts)]))

    def __getitem__(self, index: int) -> Array:
        return self.events[self.offsets[index] : self.offsets[index + 1]]


class Selections(NamedTuple):
    events: Array  # the rankings, end to end
    start: Array  # of each selection, in `events`; those of one ranking are adjacent, and grow
    stop: Array
    ranking: Array
    windows: Array  # (window, [first bin, one past the last])
    fraction: Array  # (selection, window): the expected fraction of its events; 0 where it is not tested
    log_weight: Array  # of each selection: its trials weight, relative to the mean

    def get_members(self, selection: int) -> Array:
        """Return the indices of the events in the selection whose index is `selection`."""
        return self.events[self.start[selection] : self.stop[selection]]


def list_selection_sizes(lengths: Array) -> tuple[Array, Array]:
    """Return the ranking index and the event count of each selection, for rankings of these `lengths`."""
    rankings, steps = np.nonzero(lengths[:, None] > np.r_[0, SIZES[:-1]])
    return rankings, np.minimum(SIZES[steps], lengths[rankings])


def make_selections(
    rankings: Rankings, probabilities: Array, windows: Array, evidence: Array | None = None
) -> Selections:
    """Return each size of each of `rankings` in all `windows`, given `probabilities` as (event, bin).

    Half of the total trials weight is divided equally, and half by the log Bayes factors `evidence`.
    """
    ranking, sizes = list_selection_sizes(np.diff(rankings.offsets))
    events, start = rankings.events, rankings.offsets[ranking]
    stop = start + sizes
    fraction = _compute_fractions(events, start, stop, probabilities, windows)
    fraction[fraction >= _MAX_FRACTION] = 0
    posterior = np.ones(len(start)) if evidence is None else special.softmax(evidence) * len(start)
    return Selections(events, start, stop, ranking, windows, fraction, np.log((1 + posterior) / 2))


def restrict_selections(selections: Selections, is_kept: Array, probabilities: Array) -> Selections:
    """Return `selections` with only the events where `is_kept` holds, under other `probabilities`."""
    events, start, stop = _filter_events(selections, is_kept)
    fraction = np.nan_to_num(_compute_fractions(events, start, stop, probabilities, selections.windows))
    fraction[(fraction >= _MAX_FRACTION) | (selections.fraction == 0)] = 0
    return selections._replace(events=events, start=start, stop=stop, fraction=fraction)


@kernel
def _compute_fractions(
    events: Array, start: Array, stop: Array, probabilities: Array, windows: Array
) -> Array:
    fraction, expected = np.empty((len(start), len(windows)), np.float32), np.zeros(probabilities.shape[1])
    for s in range(len(start)):
        continues = s > 0 and start[s] == start[s - 1]
        if not continues:
            expected[:] = 0
        for event in events[stop[s - 1] if continues else start[s] : stop[s]]:
            for i in range(len(expected)):
                expected[i] += probabilities[event, i]
        for w in range(len(windows)):
            fraction[s, w] = expected[windows[w, 0] : windows[w, 1]].sum() / (stop[s] - start[s])
    return fraction


@kernel
def _filter_events(selections: Selections, is_kept: Array) -> tuple[Array, Array, Array]:
    events, start, stop = np.empty_like(selections.events), selections.start.copy(), selections.stop.copy()
    count = 0
    for s in range(len(start)):
        continues = s > 0 and selections.start[s] == selections.start[s - 1]
        start[s] = start[s - 1] if continues else count
        first = selections.stop[s - 1] if continues else selections.start[s]
        for event in selections.events[first : selections.stop[s]]:
            if is_kept[event]:
                events[count] = event
                count += 1
        stop[s] = count
    return events[:count], start, stop
