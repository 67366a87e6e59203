"""The selections that a limit can be taken through: none, or one of the hunt's cuts on a score."""

from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from hepad.analysis.channel import Channel, restrict_channel
from hepad.core.errors import Unsupported
from hepad.core.types import Array, Interval
from hepad.review.context import HuntContext
from hepad.review.signals import SignalSample, clip_negative_bins, locate_peak
from hepad.search.selections import ScoreSelection
from hepad.search.uncut_background import load_uncut_spectrum, subdivide_bins
from hepad.stats.spectrum import Spectrum
from hepad.stats.upper_limits.likelihood import BinnedLikelihood, estimate_limit

INCLUSIVE = "inclusive"
_MIN_WIDTH = 1e-4  # of a peak, over its mass
_CORE_WIDTHS = 2  # on each side of a peak, which the fitted range must hold


@dataclass(frozen=True)
class Candidate:
    """One selection, the data's spectrum in it, and how that spectrum responds to a signal."""

    method: str
    channel: Channel
    description: str
    background: BinnedLikelihood
    background_name: str
    compute_mask: Callable[[Channel], Array] | None = None  # None for the whole channel
    has_overflow: bool = False  # the last bin also takes every higher mass
    # The background that each rejected signal event adds to its bin, if the rejected events predict it.
    leakage: Array | float = 0.0
    recovered_fraction: float = 1.0  # of a selected signal, from an injection
    spectrum: Spectrum | None = (
        None  # that of `background`, if its peaks have not yet been matched to a signal
    )

    def remove_signal_peaks(self, sample: SignalSample) -> Candidate:
        """Return the candidate without those fitted peaks of its background that may be `sample`."""
        if self.spectrum is None or not self.spectrum.model.peaks:
            return self
        return replace(
            self, background=BinnedLikelihood.from_spectrum(self.spectrum, self.count_signal(sample))
        )

    def select_events(self, sample: SignalSample) -> tuple[Array, Array, Array]:
        """Return the bin and weight of each event of `sample` in a fitted bin, and whether it is selected."""
        channel, weights = sample.select_channel(self.channel)
        included = np.r_[self.background.included, False]  # the last entry stands for both ends
        bins = np.searchsorted(self.background.edges, channel.mass, "right") - 1
        bins = np.minimum(bins, len(included) - 2) if self.has_overflow else bins
        is_passing = np.ones(len(channel), bool)
        if self.compute_mask and len(channel):
            is_passing = self.compute_mask(channel)
        return bins[included[bins]], weights[included[bins]], is_passing[included[bins]]

    def count_signal(self, sample: SignalSample) -> Array:
        """Return what one event of the input of `sample` adds to each bin, above the fitted background."""
        bins, weights, is_passing = self.select_events(sample)
        uncut, selected = (
            np.bincount(bins, values, len(self.background.expected))
            for values in (weights, weights * is_passing)
        )
        return clip_negative_bins(self.recovered_fraction * (selected - self.leakage * (uncut - selected)))

    def estimate_limit(self, sample: SignalSample) -> float:
        """Return roughly the expected limit on the input events of `sample`; infinite without any signal."""
        counts = self.count_signal(sample)
        return estimate_limit(self.background, counts) if counts.any() else np.inf


def make_inclusive_candidate(hunted: HuntContext, channel: Channel, sample: SignalSample) -> Candidate:
    """Return the uncut spectrum of `channel` around the peak of `sample`."""
    signal, weights = sample.select_channel(channel)
    if not weights.sum() > 0:
        raise Unsupported(f"none of its events passes the preselection of the {channel.name} channel")
    mass, relative_width = locate_peak(signal.mass, weights)
    width = mass * max(relative_width, _MIN_WIDTH)
    core = Interval(mass - _CORE_WIDTHS * width, mass + _CORE_WIDTHS * width)
    spectrum = load_uncut_spectrum(hunted.hunt, channel, hunted.settings.search, core)
    low, high = spectrum.edges[[0, -1]]
    if not low < mass < high:
        raise Unsupported(f"its mass, {mass:.4g}, is outside the search range, {low:.4g} to {high:.4g}")
    background = BinnedLikelihood.from_spectrum(
        spectrum, np.histogram(signal.mass, spectrum.edges, weights=weights)[0]
    )
    background = subdivide_bins(background, channel.mass, core, width)
    return Candidate(INCLUSIVE, channel, "no cut", background, spectrum.background)


def list_score_candidates(hunted: HuntContext) -> Iterator[Candidate]:
    """Yield each of the hunt's cuts on a score, with its stored models and threshold.

    Those were fitted to the data with any signal in them, so the efficiency includes that effect.
    """
    for result in hunted.hunt.completed_results:
        for entry in result.channels if not hunted.methods[result.method].needs_images else ():
            context = None
            for test in entry.tests:
                if not isinstance(test.definition, ScoreSelection):
                    continue
                channel = restrict_channel(hunted.channels[entry.channel], test.definition.preselection)
                context = context or hunted.load_context(result.method, entry.channel)
                with suppress(Unsupported):
                    spectrum = test.hunt.spectrum
                    yield Candidate(
                        result.method,
                        channel,
                        test.selection,
                        BinnedLikelihood.from_spectrum(spectrum),
                        spectrum.background,
                        partial(test.definition.compute_mask, context=context),
                        leakage=0.0
                        if spectrum.model.has_fixed_shape
                        else spectrum.expected / np.maximum(spectrum.trials - spectrum.expected, 1),
                        spectrum=spectrum,
                    )
