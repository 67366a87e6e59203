"""Limits on a user's signals, from a joint fit of each era's most sensitive spectrum."""

import logging
from collections import defaultdict
from collections.abc import Collection, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

from tqdm.auto import tqdm

from hepad.core.errors import InputError, Unsupported
from hepad.review.candidates import list_score_candidates
from hepad.review.context import HuntContext
from hepad.review.exclusion import LimitCurve, list_curves
from hepad.review.luminosity import Luminosity, estimate_era_fractions
from hepad.review.segments import Segment, list_segments
from hepad.review.settings import TOTAL_EFFECT, UncertaintySettings
from hepad.review.signal_limit import SelectedSpectrum, SignalLimit
from hepad.review.signals import EraSamples, Signal
from hepad.review.spectrum_choice import SpectrumSelector
from hepad.search.hunt import Hunt
from hepad.search.scanning.ranking import get_scan_model
from hepad.stats.upper_limits.limits import LimitCalculator

logger = logging.getLogger(__name__)


@dataclass(frozen=True)
class Limits:
    """The limits of one data set."""

    hunt: Hunt
    signals: tuple[SignalLimit, ...]
    left_out: dict[str, str]  # the reason, for each signal that has no limit
    signal_files: dict[str, tuple[str, ...]]
    luminosity: float | None  # in 1/fb
    uncertainties: UncertaintySettings
    era_fractions: dict[str, float]  # of the luminosity; empty without eras
    are_fractions_estimated: bool  # from the data, since the eras have no luminosities

    @property
    def curves(self) -> list[LimitCurve]:
        """The limits against the generated mass."""
        return list_curves(self.signals, self.luminosity)

    @property
    def effect_names(self) -> list[str]:
        """The uncertainties that act on any signal, and last the name of their total."""
        names = dict.fromkeys(name for entry in self.signals for name in entry.effects)
        return sorted(names, key=lambda name: name == TOTAL_EFFECT)

    def summary(self) -> dict[str, Any]:
        """Return the content of `limits.json`."""
        signals = {entry.name: entry.summarise_limit(self.luminosity) for entry in self.signals}
        for entry in self.signals:
            signals[entry.name]["workspace_events"] = entry.build_workspace().unit_events
        return {
            "signals": signals,
            "exclusions": [curve.summarise_exclusion() for curve in self.curves if curve.has_theory],
            "left_out": self.left_out,
            "luminosity": self.luminosity,
            "era_fractions": self.era_fractions,
            "uncertainties": self.uncertainties.model_dump(),
            "title": self.hunt.title,
            "simulated": self.hunt.simulated,
        }


def compute_limits(
    hunted: HuntContext,
    signals: Mapping[str, Signal],
    uncertainties: UncertaintySettings,
    luminosity: Luminosity,
    *,
    segments: Sequence[Segment] | None = None,
    blind: bool = False,
) -> Limits:
    """Return the limits on each of `signals`, by name; with `blind`, only the expected ones.

    Raises `InputError` if no signal has a limit. `segments` saves fitting the smooth models again.
    """
    hunted = hunted if blind else hunted.restrict_to_claim()
    hunted = hunted.restrict_to_samples(
        events for signal in signals.values() for events in signal.iterate_datasets()
    )
    analysis, seed = hunted.analysis, hunted.settings.seed
    scale = uncertainties.get_energy_scale(analysis.final_state.energy_scale_error)
    uncertainties = uncertainties.model_copy(update={"energy_scale": scale})
    _require_known_eras(analysis.eras, signals, uncertainties, luminosity)
    fractions = luminosity.era_fractions or estimate_era_fractions(hunted.dataset, analysis)
    samples = {
        name: {era: signal.split_era(era, fractions[era], analysis, seed) for era in analysis.eras}
        for name, signal in signals.items()
    }
    segments = list_segments(hunted) if segments is None else segments
    segments = [segment for segment in segments if segment.channel.name in hunted.channels]
    columns = {
        name for entry in segments for name in get_scan_model(entry.channel).list_columns(entry.channel)
    }
    for signal in signals.values():
        for events in signal.iterate_datasets():
            hunted.require_columns(events, columns)
    selector = SpectrumSelector(hunted, segments, list(list_score_candidates(hunted)), uncertainties)
    limits = []
    left_out = {}
    for name, by_era in tqdm(samples.items(), unit=" signals", leave=False, disable=None):
        try:
            limits.append(_compute_signal_limit(name, signals[name], by_era, selector, blind))
        except Unsupported as reason:
            logger.info("the signal %s has no limit: %s", name, reason)
            left_out[name] = str(reason)
    if not limits:
        raise InputError("no limit on the signal {}: {}".format(*next(iter(left_out.items()))))
    return Limits(
        hunt=hunted.hunt,
        signals=tuple(limits),
        left_out=left_out,
        signal_files={name: signal.files for name, signal in signals.items()},
        luminosity=luminosity.total,
        uncertainties=uncertainties,
        era_fractions={era: fraction for era, fraction in fractions.items() if era},
        are_fractions_estimated=len(fractions) > 1 and not luminosity.by_era,
    )


def _require_known_eras(
    eras: list[str], signals: Mapping[str, Signal], uncertainties: UncertaintySettings, luminosity: Luminosity
) -> None:
    """Raise `InputError` if a setting that is given by era does not name exactly the hunt's `eras`."""
    named = {f"signals.{name}": list(filter(None, signal.events)) for name, signal in signals.items()}
    named["eras"] = list(luminosity.by_era)
    for name, source in uncertainties.sources.items():
        if isinstance(source.rate, dict):
            named[f"uncertainties.sources.{name}.rate"] = list(source.rate)
    for key, names in named.items():
        if names and set(names) != set(eras):
            known = f"has the eras {', '.join(eras)}" if any(eras) else "has no eras"
            raise InputError(f"config: {key}: names the eras {', '.join(names)}, but the hunt {known}")


def _compute_signal_limit(
    name: str, signal: Signal, samples: Mapping[str, EraSamples], selector: SpectrumSelector, blind: bool
) -> SignalLimit:
    spectra, inclusive = selector.select_spectra(samples)
    limit = LimitCalculator([entry.model for entry in spectra], blind=blind).compute_limit()
    inclusive_expected = None
    if list(map(id, inclusive)) == list(map(id, spectra)):
        inclusive_expected = float(limit.expected[2])
    elif inclusive:
        with suppress(Unsupported):
            calculator = LimitCalculator([entry.model for entry in inclusive], blind=True)
            inclusive_expected = calculator.compute_expected_limit()
    effects = _compute_effects(spectra, selector.uncertainties)
    return SignalLimit(name, signal.settings, tuple(spectra), limit, inclusive_expected, effects)


def _compute_effects(spectra: Sequence[SelectedSpectrum], settings: UncertaintySettings) -> dict[str, float]:
    """Return the relative rise of the expected limit by each uncertainty, if added last, and by all."""

    def compute_limit_without(names: Collection[str]) -> float:
        models = [entry.model._replace(signal=entry.signal.remove_uncertainties(names)) for entry in spectra]
        return LimitCalculator(models, blind=True).compute_expected_limit()

    parameters = defaultdict(set)
    for spectrum in spectra:
        sources = {settings.get_parameter_name(name, spectrum.era): name for name in settings.sources}
        for parameter in (*spectrum.signal.rates, *spectrum.signal.shapes):
            parameters[sources.get(parameter, parameter)].add(parameter)
    parameters[TOTAL_EFFECT] = set().union(*parameters.values())
    limit = compute_limit_without(())
    return {name: limit / compute_limit_without(names) - 1 for name, names in parameters.items()}
