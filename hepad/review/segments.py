"""The events that a scan covers, with a smooth background model that is fitted when it is first needed."""

import logging
from dataclasses import dataclass
from functools import cached_property

from hepad.analysis.channel import Channel
from hepad.core.errors import Unsupported
from hepad.review.context import HuntContext
from hepad.search.binning import BinnedEvents
from hepad.search.leakage import screen_features
from hepad.search.scanning.ranking import get_scan_model
from hepad.search.scanning.segments import bin_segments
from hepad.search.selections import CovariateFrame
from hepad.search.smooth_model.smooth import SmoothModel

logger = logging.getLogger(__name__)


@dataclass(frozen=True)
class Segment:
    """One segment of the search range of one channel."""

    channel: Channel
    binned: BinnedEvents
    frame: CovariateFrame
    seed: int

    @cached_property
    def model(self) -> SmoothModel:
        """The smooth background model of `binned`."""
        return SmoothModel(self.binned, get_scan_model(self.channel).capacity, self.seed)


def list_segments(hunted: HuntContext) -> list[Segment]:
    """Return the segments of each channel that can support a scan, whether or not the hunt ran one."""
    segments = []
    channels = (channel for channel in hunted.channels.values() if not channel.region.has_kinematic_features)
    for channel in map(screen_features, channels):
        try:
            parts = bin_segments(channel, hunted.settings.search)
            segments += [Segment(channel, binned, frame, hunted.settings.seed) for binned, frame in parts]
        except Unsupported as reason:
            logger.info("the %s channel has no scan selection: %s", channel.name, reason)
    return segments
