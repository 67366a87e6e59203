"""The selection in each era that is most sensitive to a signal, and the signal's model in it."""

from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass

import numpy as np

from hepad.core.errors import Unsupported
from hepad.review.candidates import Candidate, make_inclusive_candidate
from hepad.review.context import HuntContext
from hepad.review.injection import make_scan_candidate
from hepad.review.scan_choice import choose_scan_selection
from hepad.review.segments import Segment
from hepad.review.settings import UncertaintySettings
from hepad.review.signal_limit import SelectedSpectrum
from hepad.review.signals import EraSamples, SignalSample, locate_peak
from hepad.review.spectra import check_fit
from hepad.review.systematics import build_signal_model


@dataclass(frozen=True)
class SpectrumSelector:
    """The candidates of one hunt."""

    hunted: HuntContext
    segments: Sequence[Segment]
    score_candidates: Sequence[Candidate]
    uncertainties: UncertaintySettings

    def select_spectra(
        self, samples: Mapping[str, EraSamples]
    ) -> tuple[list[SelectedSpectrum], list[SelectedSpectrum]]:
        """Return the most sensitive spectrum of each era of `samples`, and its most sensitive uncut one.

        An era that selects none of the signal is left out. Raises `Unsupported` if all are.
        """
        best = []
        inclusive = []
        reasons = []
        for era, era_samples in samples.items():
            try:
                leading, uncut = self._choose_candidates(era, era_samples.choice)
                best.append(self._measure_signal(leading, era_samples))
            except Unsupported as reason:
                reasons.append(reason)
                continue
            if uncut is leading:
                inclusive.append(best[-1])
            elif uncut:
                with suppress(Unsupported):
                    inclusive.append(self._measure_signal(uncut, era_samples))
        if not best:
            raise reasons[0]
        return best, inclusive

    def _choose_candidates(self, era: str, sample: SignalSample) -> tuple[Candidate, Candidate | None]:
        """Return the candidate of `era` that is most sensitive to `sample`, and the best one with no cut."""
        inclusive = []
        reasons = []
        for channel in (channel for channel in self.hunted.channels.values() if channel.region.era == era):
            if not channel.region.allows_method("inclusive"):
                continue
            try:
                inclusive.append(make_inclusive_candidate(self.hunted, channel, sample))
            except Unsupported as reason:
                reasons.append(str(reason))
        scores = [
            entry.remove_signal_peaks(sample)
            for entry in self.score_candidates
            if entry.channel.region.era == era
        ]
        candidates = [*inclusive, *scores, *self._list_scan_candidates(era, sample)]
        estimates = np.full(len(candidates), np.inf)
        for index, candidate in enumerate(candidates):
            with suppress(Unsupported):  # the signal lacks a column of a trained model
                estimates[index] = candidate.estimate_limit(sample)
        if not np.isfinite(estimates).any():
            raise Unsupported(reasons[0] if reasons else "none of its events is in the search range")
        uncut = inclusive[estimates[: len(inclusive)].argmin()] if inclusive else None
        return candidates[estimates.argmin()], uncut

    def _list_scan_candidates(self, era: str, sample: SignalSample) -> list[Candidate]:
        """Return the best selection of any segment of `era`, if there is one."""
        error = self.uncertainties.background_shape
        segments = (segment for segment in self.segments if segment.channel.region.era == era)
        choices = filter(None, (choose_scan_selection(segment, sample, error) for segment in segments))
        best = max(choices, key=lambda choice: choice.sensitivity, default=None)
        return [make_scan_candidate(best, sample, self.hunted.settings, error)] if best else []

    def _measure_signal(self, candidate: Candidate, samples: EraSamples) -> SelectedSpectrum:
        sample = samples.measured
        if not candidate.count_signal(sample).any():
            raise Unsupported("too few of its events are selected to measure an efficiency")
        _, weights, is_passing = candidate.select_events(sample)
        channel, channel_weights = sample.select_channel(candidate.channel)
        mass, width = locate_peak(channel.mass, channel_weights)
        signal = build_signal_model(candidate, samples, self.uncertainties, width, self.hunted.settings.seed)
        return SelectedSpectrum(
            era=candidate.channel.region.era,
            mass=mass,
            variable=candidate.channel.variable,
            method=candidate.method,
            channel=candidate.channel.name,
            selection=candidate.description,
            efficiency=float(weights[is_passing].sum()),
            background=candidate.background,
            background_name=candidate.background_name,
            signal=signal,
            check=check_fit(candidate.background, signal.counts),
        )
