"""`inclusive`: the spectrum of every event of a channel."""

from typing import Any

import numpy as np

from hepad.analysis.channel import Channel
from hepad.core.types import Array, Interval
from hepad.search.binning import MIN_EVENTS, make_log_edges, make_search_edges
from hepad.search.execution import ChannelJob
from hepad.search.results import ChannelResult, SelectionResult
from hepad.search.settings import HuntBumpSettings, SearchSettings
from hepad.stats.binning import make_resolution_edges
from hepad.stats.result import SpectrumSearch
from hepad.stats.search import search_counts, search_spectrum
from hepad.stats.spectrum import Spectrum, fit_dijet_function, reference_sample, sum_weights

_FUNCTION_TURN_ON_FRACTION = 0.5  # the dijet function has no term for the trigger, so it starts further up
_UPPER_SIDEBAND_BINS = 5  # added above an excess at the end of the default range


def search_inclusive(job: ChannelJob) -> ChannelResult:
    """Test the uncut spectrum against a fitted background, or else the reference sample."""
    channel, settings = job.channel, job.settings.search
    channel.require_events(MIN_EVENTS)
    variable = channel.variable
    if channel.reference is not None:
        edges = make_search_edges(channel, settings)
    elif variable.collision_energy:
        edges = make_search_edges(channel, settings, _FUNCTION_TURN_ON_FRACTION)
    elif variable.resolution:
        edges = make_resolution_edges(
            channel.mass, variable.resolution, settings.range and Interval(*settings.range)
        )
    else:
        edges = make_search_edges(channel, settings)
    search = _search_edges(job, edges)
    if settings.range is None and edges[-1] < channel.mass.max() and _has_excess_at_end(search, edges):
        growth = edges[-1] / edges[-2]
        extension = make_log_edges(edges[-1], edges[-1] * growth**_UPPER_SIDEBAND_BINS, growth - 1)
        search = _search_edges(job, np.r_[edges, extension[1:]])
    return ChannelResult(channel.name, (SelectionResult.from_search("no cut", search),))


def _search_edges(job: ChannelJob, edges: Array) -> SpectrumSearch:
    channel, settings, variable = job.channel, job.settings.search, job.channel.variable
    observed = np.histogram(channel.mass, edges)[0]
    options: dict[str, Any] = {"masks": variable.masks, "seed": job.settings.seed, "threads": job.threads}
    if channel.reference is not None:
        sums = sum_weights(edges, channel.reference.mass, channel.reference.events.read_weights())
        spectrum = reference_sample(edges, observed, *sums)
        return search_spectrum(spectrum, settings.bump, **options)
    energy = settings.collision_energy or variable.collision_energy
    bump = settings.bump
    if (
        variable.resolution
        and not channel.region.final_state.core_resolution
        and bump.width_max == HuntBumpSettings().width_max
    ):
        bump = bump.model_copy(update={"width_max": None})  # the resolution sets the widths
    return search_counts(edges, observed, bump, energy=energy, resolution=variable.resolution, **options)


def _has_excess_at_end(search: SpectrumSearch, edges: Array) -> bool:
    """Return whether `search` found something in the last bins.

    The default range ends at the last few events, so it cuts through a peak that lies beyond the background.
    """
    intervals = [test.hunt.bump.window for test in search.tests if test.hunt.global_p.verdict != "none"]
    intervals += [exclusion.interval for exclusion in search.exclusions]
    return any(high >= edges[-1 - _UPPER_SIDEBAND_BINS] for _, high in intervals)


def fit_inclusive_spectrum(channel: Channel, settings: SearchSettings) -> Spectrum:
    """Return the uncut spectrum of `channel`, which has a collision energy, with the dijet function."""
    channel.require_events(MIN_EVENTS)
    edges = make_search_edges(channel, settings, _FUNCTION_TURN_ON_FRACTION)
    energy = settings.collision_energy or channel.variable.collision_energy
    assert energy is not None
    return fit_dijet_function(edges, np.histogram(channel.mass, edges)[0], energy)
