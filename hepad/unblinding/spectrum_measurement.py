"""The measurement of an excess in a table without jets: the mass and the yield of its peak."""

from collections.abc import Iterator, Sequence

import numpy as np

from hepad.analysis.channel import Channel
from hepad.core.types import Array, Interval
from hepad.measurement.record import Answer, Measurement
from hepad.measurement.variations import FitOptions, compute_variations, select_parity
from hepad.search.event_list import compute_selection_mask
from hepad.search.results import SelectionResult
from hepad.stats.estimates import Estimate, format_estimate
from hepad.stats.spectrum import select_bins
from hepad.unblinding.spectrum_fit import PeakShape, SpectrumPeak, fit_spectrum_peak

_WIDTHS_PER_WINDOW = 4.0
_HALF_RANGE, _BIN_WIDTH = 10.0, 0.5  # of the fit, in widths of the peak
_MAX_HALF_RANGE = 0.7  # in ln(mass)
_TAIL_WIDTHS = 4.0  # how far a neighbouring peak reaches
_MIN_SIGNIFICANCE = 2.0  # of the yield in the uncut spectrum


def measure_spectrum_peak(
    channel: Channel,
    test: SelectionResult,
    other_windows: Sequence[Interval],
    *,
    with_variations: bool = True,
) -> tuple[Measurement, list[str]]:
    """Return the measurement of the excess of `test` in `channel`, and notes on it.

    The mass comes from the selected events. The yield comes from a fit of the same shape to all events, since
    the selection's efficiency is unknown. The `other_windows`, of further excesses, are left out.
    """
    window = test.hunt.bump.window
    is_selected = compute_selection_mask(test, channel)
    limits = Interval(*test.hunt.spectrum.edges[[0, -1]].tolist())
    artefacts = [exclusion.interval for exclusion in test.exclusions if exclusion.interval != limits]
    masks = (*channel.variable.masks, *(interval for interval in artefacts if interval.low < interval.high))

    def fit_events(mass: Array, shape: PeakShape, options: FitOptions) -> SpectrumPeak:
        edges = _make_edges(shape, limits, options.bin_scale)
        neighbours = (_include_tails(other, shape) for other in other_windows)
        counts = np.histogram(mass, edges)[0]
        is_unmasked = ~select_bins(edges, (*masks, *neighbours))
        return fit_spectrum_peak(edges, counts, is_unmasked, shape, options.extra_terms)

    initial = PeakShape(test.peak_mass or window.centre, (window.high - window.low) / _WIDTHS_PER_WINDOW)
    first_fit = fit_events(channel.mass[is_selected], initial, FitOptions())
    shape = PeakShape(first_fit.mass.value, first_fit.width)

    def fit_peaks(options: FitOptions, parity: int | None) -> list[SpectrumPeak]:
        events = select_parity(channel.rows, parity)
        mass = channel.mass[events]
        selected = fit_events(mass[is_selected[events]], shape, options)
        return [selected] if test.rows is None else [selected, fit_events(mass, selected.shape, options)]

    def fit_answer(options: FitOptions, parity: int | None) -> Answer:
        return _combine_peaks(fit_peaks(options, parity))

    peaks = fit_peaks(FitOptions(), None)
    notes = []
    if len(peaks) > 1 and peaks[1].events.value < _MIN_SIGNIFICANCE * peaks[1].events.error:
        notes.append(
            f"The peak is not significant without the selection, so the yield is imprecise. The selection "
            f"alone holds {peaks[0].events.value:,.0f} signal events, which is a lower bound."
        )
    measurement = Measurement(
        channel=channel.name,
        kind="spectrum",
        answer=_combine_peaks(peaks),
        fitted=peaks[0].events,
        is_calibrated=True,
        projections=tuple(peak.projection for peak in peaks),
        variations=compute_variations(fit_answer) if with_variations else {},
        examples=channel.rows[:0],
        explanation=tuple(_explain_answers(peaks)),
    )
    return measurement, notes


def _explain_answers(peaks: Sequence[SpectrumPeak]) -> Iterator[str]:
    if len(peaks) > 1:
        fitted = format_estimate(peaks[0].events)
        yield f"The fit finds {fitted} signal events in the leading selection, which give the mass."
        yield "The yield comes from a fit of the same shape to all events."
    yield "The mass is the fitted peak's. Nothing is corrected for the detector's response or efficiency."


def _combine_peaks(peaks: Sequence[SpectrumPeak]) -> Answer:
    """Return the mass of the selected peak, and the yield of the uncut one, which cannot be smaller."""
    selected = peaks[0]
    uncut = peaks[-1]
    events = Estimate(max(selected.events.value, uncut.events.value), uncut.events.error)
    return {"mass": selected.mass, "signal_events": events}


def _include_tails(window: Interval, shape: PeakShape) -> Interval:
    """Return a neighbouring peak's `window` with its tails, which end at most halfway to `shape`."""
    half_width = min(_TAIL_WIDTHS * shape.width, abs(window.centre - shape.mass) / 2)
    return Interval(min(window.low, window.centre - half_width), max(window.high, window.centre + half_width))


def _make_edges(shape: PeakShape, limits: Interval, bin_scale: float) -> Array:
    relative_width = min(shape.width / shape.mass, _MAX_HALF_RANGE / _HALF_RANGE)
    factor = np.exp(_HALF_RANGE * relative_width)
    low = max(shape.mass / factor, limits.low)
    high = min(shape.mass * factor, limits.high)
    bin_count = round(np.log(high / low) / (_BIN_WIDTH * bin_scale * relative_width))
    return np.geomspace(low, high, max(bin_count, 1) + 1)
