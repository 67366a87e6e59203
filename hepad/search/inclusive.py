"""`inclusive`: the spectrum of every event of a channel."""

import numpy as np

from hepad.analysis.channel import Channel
from hepad.core.types import Interval
from hepad.search.binning import MIN_UNCUT_EVENTS, make_uncut_edges
from hepad.search.execution import ChannelJob
from hepad.search.results import ChannelResult, SelectionResult
from hepad.search.settings import HuntBumpSettings, SearchSettings
from hepad.stats.search import search_spectrum
from hepad.stats.spectrum import Spectrum, make_smooth_spectrum, reference_sample, select_bins, sum_weights


def search_inclusive(job: ChannelJob) -> ChannelResult:
    """Test the uncut spectrum against a fitted background, or else the reference sample."""
    channel = job.channel
    bump = job.settings.search.bump
    is_jet_mass = channel.region.final_state.core_resolution is not None
    if not is_jet_mass and bump.width_max == HuntBumpSettings().width_max:
        bump = bump.model_copy(update={"width_max": None})  # nothing limits the width of a peak
    search = search_spectrum(
        make_uncut_spectrum(channel, job.settings.search),
        bump,
        resolution=None if is_jet_mass else channel.variable.resolution,
        masks=channel.variable.masks,
        seed=job.settings.seed,
        threads=job.threads,
    )
    return ChannelResult(channel.name, (SelectionResult.from_search("no cut", search),))


def make_uncut_spectrum(
    channel: Channel, settings: SearchSettings, covered: Interval | None = None
) -> Spectrum:
    """Return the spectrum of `channel`, with a model that has no terms yet. See `make_uncut_edges`."""
    channel.require_events(MIN_UNCUT_EVENTS)
    edges = make_uncut_edges(channel, settings, covered)
    observed = np.histogram(channel.mass, edges)[0]
    masked = select_bins(edges, channel.variable.masks)
    if channel.reference is not None:
        sums = sum_weights(edges, channel.reference.mass, channel.reference.events.read_weights())
        return reference_sample(edges, observed, *sums).mask_bins(masked)
    energy = settings.collision_energy or channel.variable.collision_energy
    return make_smooth_spectrum(edges, observed, energy, masked)
