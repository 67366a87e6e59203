"""The binned events of each segment of a channel's search range."""

from collections.abc import Iterator
from typing import Any

from hepad.analysis.channel import Channel
from hepad.core.errors import Unsupported
from hepad.search.binning import BinnedEvents, bin_events, split_search_range
from hepad.search.scanning.ranking import get_scan_model
from hepad.search.selections import CovariateFrame
from hepad.search.settings import SearchSettings
from hepad.search.smooth_model.smooth import MIN_EVENTS


def bin_segments(channel: Channel, settings: SearchSettings) -> Iterator[tuple[BinnedEvents, CovariateFrame]]:
    """Yield the binned events of `channel` for each segment of the search range that has enough of them."""
    model = get_scan_model(channel)
    channel.require_events(MIN_EVENTS)
    calibration, segments = model.calibrate(channel), split_search_range(channel, settings)
    covariates: Any = model.compute_covariates(channel, calibration)
    binned_segments = [bin_events(channel, covariates, edges, settings) for edges in segments]
    del covariates  # the segments hold copies
    min_count = MIN_EVENTS // 4 if len(segments) > 1 else 1
    usable = [binned for binned in binned_segments if len(binned.bins) >= min_count and len(binned.windows)]
    if not usable:
        raise Unsupported(f"too few events or unmasked bins in the {channel.name} channel's search range")
    for binned in usable:
        yield binned, CovariateFrame(channel.region.user_features, calibration, binned.grid)
