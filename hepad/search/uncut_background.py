"""The background of a channel's uncut spectrum, for the limits that follow a hunt."""

from dataclasses import replace

import numpy as np

from hepad.analysis.channel import Channel
from hepad.core.types import Array, Interval
from hepad.search.hunt import Hunt
from hepad.search.inclusive import make_uncut_spectrum
from hepad.search.settings import SearchSettings
from hepad.stats.spectrum import Spectrum, select_spectrum_model
from hepad.stats.upper_limits.likelihood import BinnedLikelihood


def load_uncut_spectrum(
    hunt: Hunt, channel: Channel, settings: SearchSettings, covered: Interval | None = None
) -> Spectrum:
    """Return the spectrum that `inclusive` stored for `channel` in `hunt`.

    If there is none whose range has the masses `covered`, the model is chosen as `inclusive` chooses it.
    So it is for a record of format version 1, which holds no peaks and no artefacts.
    """
    for result in hunt.results:
        for entry in result.channels if result.method == "inclusive" else ():
            stored = entry.tests[0].hunt
            edges = stored.spectrum.edges
            is_covered = covered is None or (edges[0] <= covered.low and covered.high <= edges[-1])
            if entry.channel == channel.name and stored.route and is_covered:
                return stored.spectrum
    return select_spectrum_model(make_uncut_spectrum(channel, settings, covered))


def subdivide_bins(
    likelihood: BinnedLikelihood, mass: Array, peak: Interval, max_width: float
) -> BinnedLikelihood:
    """Return `likelihood` of the events with this `mass`, with the bins in `peak` split to `max_width`.

    The background's density is interpolated within each bin, and keeps its sum.
    """
    edges = likelihood.edges
    widths = np.diff(edges)
    is_split = (edges[1:] > peak.low) & (edges[:-1] < peak.high) & likelihood.included
    part_counts = np.where(is_split, np.ceil(widths / max_width), 1).astype(int)
    parents = np.repeat(np.arange(len(widths)), part_counts)
    positions: Array = np.cumulative_sum(1 / part_counts[parents], include_initial=True)
    fine_edges = np.interp(positions, np.arange(len(edges)), edges)
    centres, fine_centres = ((values[1:] + values[:-1]) / 2 for values in (edges, fine_edges))
    included = likelihood.included
    log_density = np.log(likelihood.expected[included] / widths[included])
    density = np.exp(np.interp(fine_centres, centres[included], log_density))
    expected = likelihood.expected[parents] * density / np.bincount(parents, density)[parents]
    observed = np.where(
        part_counts[parents] > 1, np.histogram(mass, fine_edges)[0], likelihood.observed[parents]
    )
    rows = {name: getattr(likelihood, name)[:, parents] for name in ("free", "constrained")}
    return replace(likelihood, edges=fine_edges, observed=observed, expected=expected, **rows)
