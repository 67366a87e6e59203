"""The strata of events, within each of which the background's two jets are independent."""

from dataclasses import dataclass

import numpy as np

from hepad.analysis.channel import Channel
from hepad.core.errors import Unsupported
from hepad.core.types import Array, Interval
from hepad.scoring.preparation import subsample_indices
from hepad.search.binning import make_log_edges, make_search_edges
from hepad.search.independence.levels import unpack_levels
from hepad.search.settings import SearchSettings
from hepad.stats.spectrum import select_bins

_SLICE_WIDTH = 0.05  # in ln(mass)
_MIN_LAST_SLICE_EVENTS = 100
_WINDOW_STEPS = {2: 1, 3: 1, 5: 2, 8: 4}  # by the width; both are in slices
_MAX_NARROW_SLICES = 3
_LOWEST_QUANTILE = 0.01
_MAX_TREE_EVENTS = 30_000
_MAX_TREE_TAGS = 48
_MAX_ACTIVITY_CLASSES = 16
_MIN_CLASS_EVENTS = 50
_MIN_EXPLAINED_VARIANCE = 0.001  # by one split of the activity, as a fraction of that of the tags


@dataclass(frozen=True)
class MassSlices:
    """The bins of a spectrum, their grouping into slices that are strata, and the tested windows."""

    edges: Array
    boundaries: Array  # of the slices, as indices into `edges`
    windows: Array  # (window, [first slice, one past the last]); the last window has every slice

    @property
    def slice_count(self) -> int:
        return len(self.boundaries) - 1

    @property
    def is_narrow(self) -> Array:
        """Whether each window is about as wide as a narrow resonance."""
        return np.r_[np.diff(self.windows[:-1])[:, 0] <= _MAX_NARROW_SLICES, False]

    def compute_distances(self) -> Array:
        """Return (window, slice): the number of slices from the window; 0 inside it."""
        indices = np.arange(self.slice_count)
        return np.maximum(self.windows[:, :1] - indices, indices + 1 - self.windows[:, 1:]).clip(min=0)

    def get_interval(self, window: int) -> Interval:
        """Return the masses of the window whose index is `window`."""
        return Interval(*self.edges[self.boundaries[self.windows[window]]].tolist())

    def assign_slices(self, mass: Array) -> Array:
        """Return the index of the slice of each of `mass`; -1 outside the edges."""
        slices = np.searchsorted(self.edges[self.boundaries], mass, "right") - 1
        return np.where(slices < self.slice_count, slices, -1)


def make_mass_slices(channel: Channel, is_used: Array, settings: SearchSettings) -> MassSlices:
    """Return the slices for the events of `channel` where `is_used` holds.

    The windows lie in the search range. Unless the user gave that, the slices also cover the turn-on.
    """
    edges, mass = make_search_edges(channel, settings), channel.mass[is_used]
    width = float(np.diff(np.log(edges)).mean())
    step = max(1, round(_SLICE_WIDTH / width))
    first = 0
    if settings.range is None:
        lowest = min(float(np.quantile(mass, _LOWEST_QUANTILE)), edges[0] / (1 + width))
        lower_edges = make_log_edges(lowest, edges[0], width)[:-1]
        edges = np.r_[lower_edges, edges, make_log_edges(edges[-1], edges[-1] * (1 + 4 * width), width)[1:]]
        first = len(lower_edges)
    counts_above = np.histogram(mass, edges)[0][::-1].cumsum()[::-1]
    starts = np.arange(first % step, len(counts_above), step)
    boundaries = np.unique(np.r_[0, starts[counts_above[starts] >= _MIN_LAST_SLICE_EVENTS], len(edges) - 1])
    is_masked = select_bins(edges[boundaries], channel.variable.masks)
    windows = [
        (low, low + size)
        for size, stride in _WINDOW_STEPS.items()
        for low in range(int(np.searchsorted(boundaries, first)), len(boundaries) - size, stride)
        if not is_masked[low : low + size].any()
    ]
    if not windows:
        raise Unsupported(f"too few events in the {channel.name} channel's search range")
    return MassSlices(edges, boundaries, np.array([*windows, (0, len(boundaries) - 1)]))


def classify_activity(activity: Array, levels: Array) -> Array:
    """Return a class from 0 for each event, within which the tags' rates hardly depend on its `activity`.

    A regression tree finds the classes from the packed `levels`, as (tag, event). It is fitted to the sum
    over both jets, and so learns nothing of double tags. Every further class costs a little sensitivity.
    """
    if not activity.shape[1]:
        return np.zeros(len(activity), np.int64)
    from sklearn.tree import DecisionTreeRegressor  # slow to import

    sample = subsample_indices(len(activity), _MAX_TREE_EVENTS, np.random.default_rng(0))
    tags = np.unique(np.linspace(0, len(levels) - 1, _MAX_TREE_TAGS).astype(int))
    targets = unpack_levels(levels[np.ix_(tags, sample)]).sum(axis=0).T
    tree = DecisionTreeRegressor(
        max_leaf_nodes=_MAX_ACTIVITY_CLASSES,
        min_samples_leaf=_MIN_CLASS_EVENTS,
        min_impurity_decrease=_MIN_EXPLAINED_VARIANCE * targets.var(axis=0).mean(),
        random_state=0,
    )
    return np.unique(tree.fit(activity[sample], targets).apply(activity), return_inverse=True)[1]
