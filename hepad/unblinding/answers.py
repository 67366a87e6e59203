"""The blind part of an unblinding: the answers and what supports them, or else limits."""

from contextlib import suppress
from dataclasses import dataclass, field, replace

from hepad.analysis.channel import split_channels
from hepad.analysis.dataset import Dataset
from hepad.analysis.definitions import Analysis
from hepad.analysis.eras import select_era
from hepad.core.errors import Unsupported
from hepad.measurement.interface import MeasurableFinalState
from hepad.measurement.record import Answer, Measurement
from hepad.search.combination.restriction import restrict_hunt
from hepad.search.hunt import Hunt
from hepad.search.settings import SearchSettings
from hepad.unblinding.peak_limits import PeakLimits, compute_peak_limits
from hepad.unblinding.spectrum_measurement import measure_spectrum_peak


@dataclass(frozen=True)
class BlindMeasurements:
    """All that an unblinding computes without the truth."""

    measurement: Measurement | None = None
    limits: tuple[PeakLimits, ...] = ()  # where there is no measurement
    notes: list[str] = field(default_factory=list)  # why something is missing, or outside its validated range


def compute_blind_measurements(
    hunt: Hunt, dataset: Dataset, analysis: Analysis, settings: SearchSettings, radius: float | None = None
) -> BlindMeasurements:
    """Return the measurement of the leading excess of `hunt`, or limits if it has none.

    `dataset`, `analysis` and `settings` are those of the hunt, and `radius` is that of its jets.
    """
    notes = list[str]()
    records = []
    if hunt.finding.is_claim:
        try:
            measurement, notes = _measure_excess(hunt, dataset, analysis, radius, with_variations=True)
        except Unsupported as reason:
            notes.append(f"The excess cannot be measured: {reason}.")
        else:
            if (count := len(hunt.excesses)) > 1:
                notes.append(f"The answers are for the most significant of the hunt's {count} excesses.")
            return BlindMeasurements(measurement, (), notes)
    for channel in split_channels(dataset, analysis.select_main_regions()):
        try:
            record, failure_count = compute_peak_limits(hunt, channel, settings)
        except Unsupported as reason:
            notes.append(f"No limits in the {channel.name} channel: {reason}.")
            continue
        records.append(record)
        if failure_count:
            notes.append(
                f"In the {channel.name} channel, {failure_count} of {failure_count + len(record.limits)} "
                "masses have no limit, because no smooth background could be fitted there."
            )
    return BlindMeasurements(None, tuple(records), notes)


def compute_answer(hunt: Hunt, dataset: Dataset, analysis: Analysis) -> Answer:
    """Return the answers alone; none if `hunt` has no excess that can be measured."""
    if hunt.finding.is_claim:
        with suppress(Unsupported):
            return _measure_excess(hunt, dataset, analysis, None, with_variations=False)[0].answer
    return {}


def _measure_excess(
    hunt: Hunt, dataset: Dataset, analysis: Analysis, radius: float | None, *, with_variations: bool
) -> tuple[Measurement, list[str]]:
    if hunt.finding.test.hunt.is_tail:
        raise Unsupported("it has no peak")
    if not (era := analysis.find_channel(hunt.finding.channel)[0].era):
        return _measure_in_regions(hunt, dataset, analysis, radius, with_variations=with_variations)
    regions = tuple(region for region in analysis.regions if region.era == era)
    names = [region.get_channel_name(variable) for region in regions for variable in region.variables]
    measurement, notes = _measure_in_regions(
        restrict_hunt(hunt, names),
        select_era(dataset, era),
        replace(analysis, regions=regions),
        radius,
        with_variations=with_variations,
    )
    return measurement, [*notes, f"The answers, and so the number of events, are for the era {era} alone."]


def _measure_in_regions(
    hunt: Hunt, dataset: Dataset, analysis: Analysis, radius: float | None, *, with_variations: bool
) -> tuple[Measurement, list[str]]:
    if isinstance(final_state := analysis.final_state, MeasurableFinalState):
        return final_state.measure_excess(hunt, dataset, analysis, radius, with_variations=with_variations)
    leading = hunt.finding
    (channel,) = (channel for channel in split_channels(dataset, analysis) if channel.name == leading.channel)
    low, high = leading.test.hunt.bump.window
    windows = [excess.test.hunt.bump.window for excess in hunt.excesses]
    others = [window for window in windows if window.low >= high or window.high <= low]
    return measure_spectrum_peak(channel, leading.test, others, with_variations=with_variations)
