"""Limits on a user's signals, each through the selection that is most sensitive to it."""

import logging
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from tqdm.auto import tqdm

from hepad.analysis.dataset import Dataset
from hepad.analysis.variable import Variable
from hepad.core.errors import InputError, Unsupported
from hepad.core.types import Array
from hepad.review.candidates import Candidate, list_score_candidates, make_inclusive_candidate
from hepad.review.context import HuntContext
from hepad.review.injection import make_scan_candidate
from hepad.review.scan_choice import choose_scan_selection
from hepad.review.segments import Segment, list_segments
from hepad.review.settings import UncertaintySettings
from hepad.review.signals import SignalSample, locate_peak, split_signal
from hepad.review.spectra import check_fit
from hepad.search.hunt import Hunt
from hepad.search.ranking import get_scan_model
from hepad.stats.checks import Check
from hepad.stats.likelihood import BinnedLikelihood, SignalModel
from hepad.stats.limits import UpperLimit, compute_limit
from hepad.stats.workspace import Workspace, build_workspace

logger = logging.getLogger(__name__)


@dataclass(frozen=True)
class SignalLimit:
    """95% CLs limits on the events of one signal in the input, before any selection."""

    name: str
    mass: float  # the median of the reconstructed one
    variable: Variable
    method: str
    channel: str
    selection: str  # in words
    efficiency: float  # the fraction of the input that is selected, within the fitted bins
    background: BinnedLikelihood
    background_name: str
    signal: SignalModel
    check: Check
    limit: UpperLimit
    inclusive_expected: float | None = None  # None if the uncut spectrum gives no limit

    @property
    def absorbed_fraction(self) -> float:
        """The fraction of the selected signal that the background model follows."""
        return max(1 - float(self.signal.counts.sum()) / self.efficiency, 0.0)

    @property
    def rate_errors(self) -> dict[str, float]:
        """The relative change of the selected signal at one standard deviation of each nuisance parameter."""
        total = self.signal.counts.sum()
        return self.signal.rates | {
            name: float(max(abs(varied.sum() / total - 1) for varied in variations))
            for name, variations in self.signal.shapes.items()
        }

    def build_workspace(self) -> Workspace:
        """Return the pyhf workspace of the selected spectrum."""
        return build_workspace(self.background, self.signal, self.name)

    def summarise_limit(self, luminosity: float | None) -> dict[str, Any]:
        """Return the signal's entry in `limits.json`; without the observed limit if it is blind."""

        def list_limits(scale: float) -> dict[str, Any]:
            observed, inclusive = self.limit.observed, self.inclusive_expected
            return ({} if observed is None else {"observed": scale * observed}) | {
                "expected": scale * float(self.limit.expected[2]),
                "expected_band": (scale * self.limit.expected).tolist(),
                "inclusive_expected": inclusive and scale * inclusive,
            }

        return list_limits(1.0) | {
            "cross_section_fb": list_limits(1 / luminosity) if luminosity else None,
            "mass": self.mass,
            "method": self.method,
            "channel": self.channel,
            "selection": self.selection,
            "background": self.background_name,
            "efficiency": self.efficiency,
            "absorbed_fraction": self.absorbed_fraction,
            "rate_errors": self.rate_errors,
            "calculator": self.limit.calculator,
            "checks": [self.check.summarise_check()],
        }


@dataclass(frozen=True)
class Limits:
    """The limits of one data set."""

    hunt: Hunt
    signals: tuple[SignalLimit, ...]
    left_out: dict[str, str]  # the reason, for each signal that has no limit
    signal_files: dict[str, tuple[str, ...]]
    luminosity: float | None  # in 1/fb
    uncertainties: UncertaintySettings

    def summary(self) -> dict[str, Any]:
        """Return the content of `limits.json`."""
        signals = {entry.name: entry.summarise_limit(self.luminosity) for entry in self.signals}
        for entry in self.signals:
            signals[entry.name]["workspace_events"] = entry.build_workspace().unit_events
        return {
            "signals": signals,
            "left_out": self.left_out,
            "luminosity": self.luminosity,
            "uncertainties": self.uncertainties.model_dump(),
            "title": self.hunt.title,
            "simulated": self.hunt.simulated,
        }


def compute_limits(
    hunted: HuntContext,
    signals: Mapping[str, Dataset],
    uncertainties: UncertaintySettings,
    luminosity: float | None = None,
    *,
    segments: Sequence[Segment] | None = None,
    blind: bool = False,
) -> Limits:
    """Return the limits on each of `signals`, by name; with `blind`, only the expected ones.

    Raises `InputError` if no signal has a limit. `segments` saves fitting the smooth models again.
    """
    hunted = hunted if blind else hunted.restrict_to_claim()
    scale = uncertainties.get_energy_scale(hunted.analysis.final_state.energy_scale_error)
    uncertainties = uncertainties.model_copy(update={"energy_scale": scale})
    samples = {
        name: split_signal(events, hunted.analysis, hunted.settings.seed) for name, events in signals.items()
    }
    segments = list_segments(hunted) if segments is None else segments
    columns = {
        name for entry in segments for name in get_scan_model(entry.channel).list_columns(entry.channel)
    }
    for events in signals.values():
        hunted.require_columns(events, columns)
    calculator = _Calculator(hunted, segments, list(list_score_candidates(hunted)), uncertainties, blind)
    limits, left_out = [], {}
    for name, parts in tqdm(samples.items(), unit=" signals", leave=False, disable=None):
        try:
            limits.append(calculator.compute_signal_limit(name, *parts))
        except Unsupported as reason:
            logger.info("the signal %s has no limit: %s", name, reason)
            left_out[name] = str(reason)
    if not limits:
        raise InputError("no limit on the signal {}: {}".format(*next(iter(left_out.items()))))
    files = {name: events.provenance.files for name, events in signals.items()}
    return Limits(hunted.hunt, tuple(limits), left_out, files, luminosity, uncertainties)


@dataclass(frozen=True)
class _Calculator:
    hunted: HuntContext
    segments: Sequence[Segment]
    score_candidates: Sequence[Candidate]
    uncertainties: UncertaintySettings
    blind: bool

    def compute_signal_limit(self, name: str, choice: SignalSample, measured: SignalSample) -> SignalLimit:
        """Choose a selection with the events `choice`, and take its efficiency from those of `measured`."""
        inclusive, reasons = [], []
        for channel in self.hunted.channels.values():
            try:
                inclusive.append(make_inclusive_candidate(channel, choice, self.hunted.settings.search))
            except Unsupported as reason:
                reasons.append(str(reason))
        candidates = [*inclusive, *self.score_candidates, *self._list_scan_candidates(choice)]
        estimates = np.full(len(candidates), np.inf)
        for index, candidate in enumerate(candidates):
            with suppress(Unsupported):  # the signal lacks a column of a trained model
                estimates[index] = candidate.estimate_limit(choice)
        if not np.isfinite(estimates).any():
            raise Unsupported(reasons[0] if reasons else "none of its events is in the search range")
        best = self._compute_candidate_limit(name, candidates[estimates.argmin()], measured, self.blind)
        if estimates.argmin() < len(inclusive):
            return replace(best, inclusive_expected=float(best.limit.expected[2]))
        if inclusive:
            with suppress(Unsupported):
                uncut = self._compute_candidate_limit(
                    name, inclusive[estimates[: len(inclusive)].argmin()], measured, True
                )
                return replace(best, inclusive_expected=float(uncut.limit.expected[2]))
        return best

    def _list_scan_candidates(self, sample: SignalSample) -> list[Candidate]:
        """Return the best selection of any segment, if there is one."""
        error = self.uncertainties.background_shape
        choices = filter(None, (choose_scan_selection(segment, sample, error) for segment in self.segments))
        best = max(choices, key=lambda choice: choice.sensitivity, default=None)
        return [make_scan_candidate(best, sample, self.hunted.settings, error)] if best else []

    def _compute_candidate_limit(
        self, name: str, candidate: Candidate, sample: SignalSample, blind: bool
    ) -> SignalLimit:
        counts, (_, weights, is_passing) = candidate.count_signal(sample), candidate.select_events(sample)
        if not counts.any():
            raise Unsupported("too few of its events are selected to measure an efficiency")
        channel, channel_weights = sample.select_channel(candidate.channel)
        mass, width = locate_peak(channel.mass, channel_weights)
        efficiency = float(weights[is_passing].sum())
        # The binomial error of a weighted efficiency; the events outside the spectrum are among the failures.
        squares = np.sum((sample.events.read_weights() / sample.input_count) ** 2)
        squares *= sample.input_count / len(sample.events)
        variance = max(1 - 2 * efficiency, -1) * np.sum(weights[is_passing] ** 2) + efficiency**2 * squares
        rates = {
            "luminosity": self.uncertainties.luminosity,
            "tagging": self.uncertainties.tagging if candidate.compute_mask else 0.0,
            "signal_statistics": float(np.sqrt(max(variance, 0))) / efficiency,
        }
        shapes = self._vary_energy(candidate, sample, counts, width)
        signal = SignalModel(counts, shapes, {key: error for key, error in rates.items() if error > 1e-6})
        return SignalLimit(
            name=name,
            mass=mass,
            variable=candidate.channel.variable,
            method=candidate.method,
            channel=candidate.channel.name,
            selection=candidate.description,
            efficiency=efficiency,
            background=candidate.background,
            background_name=candidate.background_name,
            signal=signal,
            check=check_fit(candidate.background, counts),
            limit=compute_limit(candidate.background, signal, blind=blind),
        )

    def _vary_energy(
        self, candidate: Candidate, sample: SignalSample, counts: Array, width: float
    ) -> dict[str, tuple[Array, Array]]:
        """Return the signal's counts after each shift and smearing, with the selection applied again."""
        shapes, seed = {}, self.hunted.settings.seed
        if scale := self.uncertainties.energy_scale:
            down, up = (candidate.count_signal(sample.scale_energy(shift)) for shift in (-scale, scale))
            shapes["energy_scale"] = down, up
        if error := self.uncertainties.energy_resolution:
            smearing = width * np.sqrt((1 + error) ** 2 - 1)
            # Mirrored noise cancels most of its own fluctuation. A sample cannot be made narrower.
            smeared = (sample.scale_energy(0, sign * smearing, seed) for sign in (-1, 1))
            wider = np.mean([candidate.count_signal(varied) for varied in smeared], axis=0)
            shapes["energy_resolution"] = np.maximum(2 * counts - wider, 0), wider
        return shapes
