"""The search range of a channel, its bins, and the events that the smooth background model covers."""

import math
from dataclasses import dataclass, replace
from itertools import pairwise

import numpy as np

from hepad.analysis.channel import Channel
from hepad.analysis.scan_model import Covariates
from hepad.core.errors import Unsupported
from hepad.core.types import Array, Interval
from hepad.search.scanning.ranking import get_scan_model
from hepad.search.settings import SearchSettings
from hepad.stats.spectrum import select_bins

MIN_EVENTS = 300  # in a channel, for any method that selects events
MIN_UNCUT_EVENTS = 50
MAX_BINS = 2000
_EVENTS_ABOVE_RANGE = 5
_MIN_BINS = 8
_MIN_DEFAULT_BINS = 30  # of a variable with no known resolution, however narrow its range
_MIN_FITTED_BINS = 36  # of a segment of the generic scan
_MAX_FITTED_BINS = 100
_BINS_PER_SIGMA = 2  # of the uncut spectrum of a table
_JET_TURN_ON_FRACTION = 0.5  # of the events; the trigger shapes the uncut spectrum up to about its median
_LOW_OUTLIER_FRACTION = 1e-3
_HIGH_OUTLIER_COUNT = 3
_EMPTY_BINS = 6  # above the last event, as the side band of a peak there
_SEGMENT_OVERLAP = 5  # in bins, so that every window lies wholly in some segment
_SIDEBAND_BINS = 4  # on each side of the search range, where no threshold mass says how far they can go


def get_highest_mass(channel: Channel) -> float:
    """Return the mass above which `channel` has only a few events."""
    return float(np.quantile(channel.mass, 1 - _EVENTS_ABOVE_RANGE / len(channel)))


def make_log_edges(low: float, high: float, width: float) -> Array:
    """Return rounded edges from `low` to `high` that grow by about the fraction `width`."""
    bin_count = max(1, round(np.log(high / low) / np.log1p(width)))
    digits = max(4, 2 + math.ceil(-math.log10(width)))
    return np.array([float(f"{edge:.{digits}g}") for edge in np.geomspace(low, high, bin_count + 1)])


def make_search_edges(channel: Channel, settings: SearchSettings) -> Array:
    """Return the bin edges of `settings.range`, or else from above the turn-on to the last few events."""
    lowest = float(np.quantile(channel.mass, channel.variable.turn_on_fraction))
    limits = Interval(*settings.range or (lowest, get_highest_mass(channel)))
    return _make_edges(channel, limits, _get_bin_width(channel, settings, limits), MIN_EVENTS // 3)


def make_uncut_edges(channel: Channel, settings: SearchSettings, covered: Interval | None = None) -> Array:
    """Return the bin edges of `settings.range`, or else for all events and the masses `covered`.

    They leave out the events below a jet trigger's plateau, and isolated ones: below half the 0.1% quantile,
    or above twice the third highest mass.
    """
    variable = channel.variable
    mass = channel.mass
    if channel.region.final_state.core_resolution:
        fraction = variable.turn_on_fraction if channel.reference is not None else _JET_TURN_ON_FRACTION
        lowest = float(np.quantile(mass, fraction))
        if covered and covered.low < lowest:
            lowest = float(np.quantile(mass, variable.turn_on_fraction))
    else:
        lowest = float(mass[mass >= np.quantile(mass, _LOW_OUTLIER_FRACTION, method="higher") / 2].min())
    limits = Interval(*settings.range or (lowest, get_highest_mass(channel)))
    width = _get_bin_width(channel, settings, limits)
    if not channel.region.final_state.core_resolution:
        width = max(width / _BINS_PER_SIGMA, math.log(limits.high / limits.low) / (0.75 * MAX_BINS))
    edges = _make_edges(channel, limits, width, MIN_UNCUT_EVENTS // 2)
    if settings.range:
        return edges
    highest = mass[mass <= 2 * np.partition(mass, -_HIGH_OUTLIER_COUNT)[-_HIGH_OUTLIER_COUNT]].max()
    highest = max(highest, covered.high if covered else 0) * (1 + width) ** _EMPTY_BINS
    energy = settings.collision_energy or variable.collision_energy
    highest = min(highest, energy) if energy and energy > edges[-1] * (1 + width) else highest
    tail_width = max(width, math.log(highest / edges[-1]) / (MAX_BINS + 1.5 - len(edges)))
    return np.r_[edges, make_log_edges(edges[-1], highest, tail_width)[1:]]


def _get_bin_width(channel: Channel, settings: SearchSettings, limits: Interval) -> float:
    if channel.variable.resolution or channel.region.final_state.core_resolution:
        return channel.variable.resolution or settings.bin_width
    return min(settings.bin_width, math.log(limits.high / limits.low) / _MIN_DEFAULT_BINS)


def _make_edges(channel: Channel, limits: Interval, width: float, min_event_count: int) -> Array:
    low, high = limits
    edges = make_log_edges(low, high, width) if high > low * (1 + 1e-5) else np.array([low, high])
    span = f"between {low:.4g} and {high:.4g} {channel.variable.unit}".strip()
    if len(edges) > MAX_BINS + 1:
        raise Unsupported(f"more than {MAX_BINS} bins {span}; give a narrower range")
    if len(edges) <= _MIN_BINS or np.histogram(channel.mass, edges)[0].sum() < min_event_count:
        raise Unsupported(f"too few bins or {channel.name} events {span}")
    return edges


def split_search_range(channel: Channel, settings: SearchSettings) -> list[Array]:
    """Return the bin edges of each overlapping segment of `channel` that has a separate background."""
    return _split_edges(make_search_edges(channel, settings), channel.variable.max_segment_bins)


def _split_edges(edges: Array, max_bins: int | None) -> list[Array]:
    count = math.ceil((len(edges) - 1) / max_bins) if max_bins else 1
    bounds = np.linspace(0, len(edges) - 1, count + 1).round().astype(int)
    return [edges[low : high + 1 + _SEGMENT_OVERLAP] for low, high in pairwise(bounds)]


def split_selection_range(channel: Channel, settings: SearchSettings) -> list[Array]:
    """Return the edges of each segment of the generic scan. Few bins are halved, to leave spare ones."""
    segments = _split_edges(make_search_edges(channel, settings), _MAX_FITTED_BINS)
    return [_halve_bins(edges) if len(edges) <= _MIN_FITTED_BINS else edges for edges in segments]


def _halve_bins(edges: Array) -> Array:
    width = math.sqrt(edges[1] / edges[0]) - 1
    return np.unique(np.r_[edges, [make_log_edges(low, high, width)[1] for low, high in pairwise(edges)]])


@dataclass(frozen=True)
class MassGrid:
    """The bins of the smooth background model."""

    edges: Array
    is_unmasked: Array  # of each bin: false where it is masked
    has_overflow: bool  # the last bin also takes every higher mass

    def assign_bins(self, mass: Array, covariates: Covariates) -> tuple[Array, Array, Array]:
        """Return each event's bin, its first bin above the threshold mass, and whether it is covered."""
        last = len(self.edges) - 2
        bins = np.searchsorted(self.edges, mass, "right") - 1
        threshold = covariates.threshold_mass
        threshold_bins = np.zeros_like(bins) if threshold is None else np.searchsorted(self.edges, threshold)
        is_covered = covariates.compute_acceptance() & (self.has_overflow | (bins <= last))
        bins = np.minimum(bins, last)
        return bins, threshold_bins, is_covered & (bins >= threshold_bins) & self.is_unmasked[bins]

    def bin_events(self, mass: Array, covariates: Covariates, windows: Array) -> BinnedEvents:
        """Return those of the events with this `mass` and these `covariates` that are covered."""
        bins, threshold_bins, is_covered = self.assign_bins(mass, covariates)
        indices = np.flatnonzero(is_covered)
        return BinnedEvents(
            indices, covariates.take(indices), bins[indices], threshold_bins[indices], self, windows
        )


@dataclass(frozen=True)
class BinnedEvents:
    """The accepted events of a channel that lie in an open bin wholly above their threshold mass."""

    indices: Array  # into the channel
    covariates: Covariates
    bins: Array
    threshold_bins: Array
    grid: MassGrid
    windows: Array  # (window, [first bin, one past the last]); the other bins serve only as side bands

    @property
    def edges(self) -> Array:
        return self.grid.edges

    def take(self, indices: Array) -> BinnedEvents:
        """Return the events at `indices`, which may be a boolean mask."""
        arrays = {name: getattr(self, name)[indices] for name in ("indices", "bins", "threshold_bins")}
        return replace(self, covariates=self.covariates.take(indices), **arrays)


def bin_events(
    channel: Channel, covariates: Covariates, searched: Array, settings: SearchSettings
) -> BinnedEvents:
    """Bin the events of `channel` in the edges `searched`, with side bands below and above them."""
    variable, step = channel.variable, float(np.diff(np.log(searched)).mean())
    has_threshold = covariates.threshold_mass is not None
    core_resolution = channel.region.final_state.core_resolution
    width = variable.resolution or settings.bin_width if core_resolution else math.expm1(step)
    sideband_ratio = math.exp(_SIDEBAND_BINS * step)
    if covariates.threshold_mass is None:
        lowest = max(searched[0] / sideband_ratio, channel.mass.min())
    else:
        lowest = np.quantile(covariates.threshold_mass, 0.02)
    lower_edges: Array | list[float] = (
        make_log_edges(lowest, searched[0], width)[:-1] if lowest < (1 - 0.8 * width) * searched[0] else []
    )
    highest = max(get_highest_mass(channel), searched[-1]) * (1 + width)
    has_overflow = has_threshold or highest <= searched[-1] * sideband_ratio
    upper_edges = make_log_edges(
        searched[-1], highest if has_overflow else searched[-1] * sideband_ratio, width
    )[1:]
    edges = np.r_[lower_edges, searched, upper_edges]
    grid = MassGrid(edges, ~select_bins(edges, variable.masks), bool(has_overflow))

    resolution = variable.resolution or core_resolution or step
    mean_step = np.diff(np.log(edges)).mean()
    widths = sorted(
        {max(1, round(count * resolution / mean_step)) for count in get_scan_model(channel).window_widths}
    )
    first, stop = len(lower_edges), len(lower_edges) + len(searched) - 1
    spans = [
        (low, low + count) for count in widths for low in range(first, stop - count + 1, max(1, count // 4))
    ]
    windows = np.array([span for span in spans if grid.is_unmasked[slice(*span)].all()]).reshape(-1, 2)

    return grid.bin_events(channel.mass, covariates, windows)
