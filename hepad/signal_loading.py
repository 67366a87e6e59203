"""From the settings of simulated signals to their events."""

from typing import Any

from hepad.analysis.dataset import Dataset
from hepad.config import DatasetSettings
from hepad.core.errors import InputError
from hepad.loading import extract_dataset, list_inputs
from hepad.review.luminosity import Luminosity
from hepad.review.settings import SignalSettings
from hepad.review.signals import Signal, SignalEvents


def get_luminosity(settings: DatasetSettings) -> Luminosity:
    """Return the luminosity of the data set with `settings`, in total and by era."""
    by_era = {name: era.luminosity for name, era in settings.eras.items() if era.luminosity}
    return Luminosity(sum(by_era.values()) or settings.luminosity, by_era)


def extract_signals(settings: DatasetSettings, threads: int) -> dict[str, Signal]:
    """Return each of `settings.signals` with its nominal and varied events, by name."""
    for name, signal in settings.signals.items():
        _check_signal(name, signal, settings)
    return {name: _extract_signal(signal, settings, threads) for name, signal in settings.signals.items()}


def _check_signal(name: str, signal: SignalSettings, settings: DatasetSettings) -> None:
    if signal.cross_section and not get_luminosity(settings).total:
        raise InputError(f"config: signals.{name}.cross_section: it needs the `luminosity`")
    sources = settings.uncertainties.sources
    for source_name, source in sources.items():
        if source.needs_samples and source_name not in signal.variations:
            raise InputError(
                f"config: uncertainties.sources.{source_name}: give its `rate` or `weights`, or its samples "
                f"in `signals.{name}.variations`"
            )
        if not source.needs_samples and source_name in signal.variations:
            raise InputError(
                f"config: signals.{name}.variations.{source_name}: it has a `rate` or `weights` too"
            )
    if len({frozenset(sample) for sample in signal.list_samples()}) > 1:
        raise InputError(f"config: signals.{name}: `files` and each variation must name the same eras")
    if any(signal.files) and not (settings.era or settings.eras):
        raise InputError(f"config: signals.{name}: its files are given by era, but the hunt has no eras")


def _extract_signal(signal: SignalSettings, settings: DatasetSettings, threads: int) -> Signal:
    # Where each era has its files, the era's selection is part of reading, so it is repeated for each.
    is_read_by_era = settings.eras and not settings.era and "" in signal.files
    nominal_settings = _request_weight_columns(settings, are_read=True)
    varied_settings = _request_weight_columns(settings, are_read=False)

    def extract_sample(files: dict[str, Any], era: str, reading: DatasetSettings) -> Dataset:
        inputs = list_inputs(files[era if era in files else ""])
        return extract_dataset(inputs, reading, threads, weights=True, era=era or None)

    events = {}
    for era in settings.eras if is_read_by_era else signal.files:
        variations = {
            name: (
                extract_sample(pair.down, era, varied_settings),
                extract_sample(pair.up, era, varied_settings),
            )
            for name, pair in signal.variations.items()
        }
        events[era] = SignalEvents(extract_sample(signal.files, era, nominal_settings), variations)
    return Signal(signal, events)


def _request_weight_columns(settings: DatasetSettings, *, are_read: bool) -> DatasetSettings:
    """Return `settings` with no varied weight taken for the event weight, and as features if `are_read`."""
    columns = settings.uncertainties.weight_columns
    varied = [name for entry in columns for name in (entry.down, entry.up)]
    nominal = [entry.nominal for entry in columns if entry.nominal]
    reading = settings.input.model_copy(update={"not_weights": (*settings.input.not_weights, *varied)})
    features = (*settings.features, *varied, *nominal) if are_read else settings.features
    return settings.model_copy(update={"input": reading, "features": features})
