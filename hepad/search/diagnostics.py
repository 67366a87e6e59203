"""Histograms of the events in a hunt's leading excess, and of the side bands that they are compared with."""

import re
from dataclasses import dataclass

import numpy as np
from scipy import stats

from hepad.analysis.channel import Channel, select_channel
from hepad.analysis.dataset import Dataset
from hepad.analysis.definitions import Analysis
from hepad.core.types import Array, Interval
from hepad.search.event_list import compute_selection_mask
from hepad.search.hunt import Hunt

_MIN_SIDEBAND_EVENTS = 10
_MAX_SAMPLE_SIZE = 20_000  # of each sample, in the histograms of features and directions
_MAX_FEATURE_BINS = 30
_TAIL_FRACTION = 0.005  # of each sample, at each end of a feature's axis
_DIRECTION_BINS = 12  # in eta, and in phi
_MAX_POINTS = 500
_MAX_RUN_GROUPS = 30
_MIN_EXPECTED_PER_GROUP = 5  # selected events, for the chi-square test of the rate
_RUN_COLUMN = re.compile(r"(.*\.)?run[^.]*", re.IGNORECASE)


@dataclass(frozen=True)
class FeatureComparison:
    """One feature's counts in both samples. The first and the last bin include the tails."""

    column: str
    edges: Array
    selected: Array
    sidebands: Array
    distance: float  # Kolmogorov


@dataclass(frozen=True)
class DirectionMap:
    """The counts of both samples in cells of one object's eta and phi."""

    columns: tuple[str, str]
    eta_edges: Array
    phi_edges: Array
    selected: Array  # (eta, phi)
    sidebands: Array
    points: Array  # (event, [eta, phi]), of at most 500 selected events


@dataclass(frozen=True)
class RunRates:
    """The counts of both samples in groups of consecutive runs."""

    column: str
    runs: Array  # (group, [first, last])
    selected: Array
    sidebands: Array
    p_value: float  # of a chi-square test that their ratio is constant


@dataclass(frozen=True)
class Diagnostics:
    """The events in the leading selection and window, against those next to the window."""

    selected_count: int
    sideband_count: int
    sidebands: tuple[Interval, Interval]
    features: tuple[FeatureComparison, ...]  # the largest distance first
    directions: tuple[DirectionMap, ...]
    runs: RunRates | None
    has_selected_sidebands: bool = False  # otherwise they hold every event of the channel


def compute_diagnostics(hunt: Hunt, dataset: Dataset, analysis: Analysis) -> Diagnostics | None:
    """Return the histograms of the leading excess of `hunt`, which searched `dataset` with `analysis`.

    In ln(mass), each side band is as wide as the window, and half that width away to avoid the peak's tails.
    It leaves out the windows of other excesses, and has the same selection unless that leaves too few
    events. The result is None if either sample is empty.
    """
    finding = hunt.finding
    channel = select_channel(dataset, *analysis.find_channel(finding.channel))
    window = finding.test.hunt.bump.window
    ratio = window.high / window.low
    below = Interval(window.low / ratio**1.5, window.low / ratio**0.5)
    above = Interval(window.high * ratio**0.5, window.high * ratio**1.5)
    is_sideband = below.contains(channel.mass) | above.contains(channel.mass)
    for excess in hunt.excesses:
        if excess.variable.quantity == finding.variable.quantity:
            is_sideband &= ~excess.test.hunt.bump.window.contains(channel.mass)
    is_selected = compute_selection_mask(finding.test, channel)
    selected = channel.events.take(is_selected & window.contains(channel.mass))
    has_selected_sidebands = bool(np.count_nonzero(is_sideband & is_selected) >= _MIN_SIDEBAND_EVENTS)
    sidebands = channel.events.take(is_sideband & is_selected if has_selected_sidebands else is_sideband)
    if not len(selected) or not len(sidebands):
        return None
    samples = _subsample_events(selected), _subsample_events(sidebands)
    features = filter(None, (_compare_feature(name, *samples) for name in _list_features(hunt, channel)))
    directions = filter(None, (_map_directions(pair, *samples) for pair in channel.region.direction_columns))
    run_column = next(filter(_RUN_COLUMN.fullmatch, dataset.provenance.identifiers), None)
    return Diagnostics(
        selected_count=len(selected),
        sideband_count=len(sidebands),
        sidebands=(below, above),
        features=tuple(sorted(features, key=lambda feature: -feature.distance)),
        directions=tuple(directions),
        runs=_count_by_run(run_column, selected, sidebands) if run_column else None,
        has_selected_sidebands=has_selected_sidebands,
    )


def _subsample_events(events: Dataset) -> Dataset:
    return events.take(slice(None, None, -(-len(events) // _MAX_SAMPLE_SIZE)))


def _list_features(hunt: Hunt, channel: Channel) -> list[str]:
    """Return the channel's features and the leading method's, other than those that reveal the mass."""
    region = channel.region
    results = (
        entry for result in hunt.results if result.method == hunt.finding.method for entry in result.channels
    )
    features = next(entry.features for entry in results if entry.channel == channel.name)
    used = [name for name in features if name in channel.events.table.names]
    unusable = {*region.kinematic_features, *region.embedding_features, *hunt.excluded_features}
    unusable |= {phi for _, phi in region.direction_columns if phi not in region.user_features}
    names = dict.fromkeys([*region.features, *region.user_features, *used])
    return [name for name in names if name not in unusable]


def _read_finite(events: Dataset, *columns: str) -> Array:
    values = events.read_columns(columns).to_numpy(np.float64)
    return values[np.isfinite(values).all(axis=1)]


def _compare_feature(column: str, selected: Dataset, sidebands: Dataset) -> FeatureComparison | None:
    samples = [_read_finite(events, column)[:, 0] for events in (selected, sidebands)]
    if not all(map(len, samples)) or not np.ptp(values := np.concatenate(samples)):
        return None
    limits = [np.quantile(sample, [_TAIL_FRACTION, 1 - _TAIL_FRACTION]) for sample in samples]
    low, high = (np.min(limits), np.max(limits)) if np.ptp(limits) else (values.min(), values.max())
    bin_count = int(np.clip(2 * np.sqrt(len(samples[0])), 10, _MAX_FEATURE_BINS))
    if (values == np.rint(values)).all():  # each bin takes the same number of integers
        step = np.ceil((high - low + 1) / bin_count)
        edges = (
            np.floor(low) - 0.5 + step * np.arange(np.ceil((np.ceil(high) - np.floor(low) + 1) / step) + 1)
        )
    else:
        edges = np.linspace(low, high, bin_count + 1)
    first, second = (np.histogram(sample.clip(edges[0], edges[-1]), edges)[0] for sample in samples)
    cumulative = [np.searchsorted(np.sort(sample), values, "right") / len(sample) for sample in samples]
    return FeatureComparison(column, edges, first, second, float(np.abs(np.subtract(*cumulative)).max()))


def _map_directions(columns: tuple[str, str], selected: Dataset, sidebands: Dataset) -> DirectionMap | None:
    samples = [_read_finite(events, *columns) for events in (selected, sidebands)]
    if 2 * len(samples[0]) < len(selected) or not len(samples[1]):  # most events lack this object
        return None
    eta_edges, phi_edges = (np.histogram_bin_edges(x, _DIRECTION_BINS) for x in np.concatenate(samples).T)
    first, second = (np.histogramdd(sample, (eta_edges, phi_edges))[0] for sample in samples)
    points = samples[0][:: -(-len(samples[0]) // _MAX_POINTS)]
    return DirectionMap(columns, eta_edges, phi_edges, first, second, points)


def _count_by_run(column: str, selected: Dataset, sidebands: Dataset) -> RunRates | None:
    """Group the runs so that each group expects several selected events. None if there is a single run."""
    numbers = np.concatenate([events.read_exact_column(column) for events in (selected, sidebands)])
    runs, run_indices, totals = np.unique(numbers, return_inverse=True, return_counts=True)
    if len(runs) < 2:
        return None
    min_count = min(len(selected), len(sidebands))
    group_count = int(np.clip(min_count // _MIN_EXPECTED_PER_GROUP, 2, _MAX_RUN_GROUPS))
    positions = (totals.cumsum() - totals / 2) / totals.sum()
    _, starts, groups = np.unique(
        (positions * group_count).astype(int), return_index=True, return_inverse=True
    )
    counts = [
        np.bincount(groups[indices], minlength=len(starts))
        for indices in np.split(run_indices, [len(selected)])
    ]
    limits = np.column_stack([runs[starts], runs[np.r_[starts[1:], 0] - 1]])
    return RunRates(column, limits, counts[0], counts[1], float(stats.chi2_contingency(counts).pvalue))
