"""The scan's selection that is most sensitive to a signal, found from that signal and the covariates.

The data's masses enter only through the spectrum of all events together, so nothing here can tell which
selection has an excess or a deficit.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import groupby

import numpy as np

from hepad.analysis.scan_model import Covariates, Hypothesis
from hepad.core.types import Array
from hepad.review.segments import Segment
from hepad.review.signals import SignalSample, compute_quantiles
from hepad.search.binning import BinnedEvents
from hepad.search.scanning.ranking import draw_tie_breakers, get_scan_model, rank_events
from hepad.search.selections import ScanSelection
from hepad.search.smooth_model.density import estimate_untruncated_spectrum
from hepad.stats.rankings import SIZES
from hepad.stats.upper_limits.likelihood import estimate_counting_limit

_SIZES = np.rint(np.geomspace(SIZES[1], SIZES[-1], 22)).astype(int)
_WINDOW_QUANTILES = [0.15, 0.9]  # of the signal's mass, whose lower tail is the longer
_MIN_COVERED_EVENTS = 5
_SHORTLIST_LENGTH = 60  # hypotheses of each family
_SHORTLIST_SAMPLE_SIZE = 20_000
# With less background than this, a selection must be twice as sensitive to be chosen. Otherwise the choice
# would follow the fluctuations of a few events.
_MIN_BACKGROUND = 10.0
_LOW_BACKGROUND_FACTOR = 0.5
_MAX_WINDOW_FRACTION = 0.95


@dataclass(frozen=True)
class ScanChoice:
    """A selection in one segment."""

    segment: Segment
    selection: ScanSelection
    members: Array  # indices into the segment's binned events
    sensitivity: float  # about the inverse of the expected limit on the signal's input events


def bin_signal(segment: Segment, sample: SignalSample) -> tuple[BinnedEvents, Array, Array] | None:
    """Return the events of `sample` that `segment` covers, their weights and their table rows; or None."""
    channel, weights = sample.select_channel(segment.channel)
    if len(channel) < _MIN_COVERED_EVENTS:
        return None
    binned = segment.frame.bin_events(channel)
    weights, rows = weights[binned.indices], channel.rows[binned.indices]
    return (binned, weights, rows) if len(rows) >= _MIN_COVERED_EVENTS and weights.sum() > 0 else None


def choose_scan_selection(segment: Segment, sample: SignalSample, shape_error: float) -> ScanChoice | None:
    """Return the hypothesis and size that are most sensitive to `sample`; None if none selects it.

    `shape_error` is the relative uncertainty of the background's shape.
    """
    if (covered := bin_signal(segment, sample)) is None:
        return None
    (signal, weights, signal_rows), binned = covered, segment.binned
    low, high = compute_quantiles(signal.bins, weights, _WINDOW_QUANTILES)
    weights = weights * ((signal.bins >= low) & (signal.bins <= high))
    probabilities = _estimate_window_probabilities(binned, low, high + 1)
    # The common spectrum follows the signal in all events together, which adds to any selection's background.
    leakage = weights.sum() / max(probabilities.sum(), 1e-9)

    model, rows = get_scan_model(segment.channel), segment.channel.rows[binned.indices]
    hypotheses = _shortlist_hypotheses(segment, signal.covariates, weights)
    data_ties, signal_ties, best = draw_tie_breakers(rows), draw_tie_breakers(signal_rows), None
    rankings = rank_events(model, binned.covariates, hypotheses, rows)
    ratios = model.compute_log_ratios(signal.covariates, hypotheses)
    for ranking, (indices, values) in zip(rankings, ratios, strict=True):
        if len(ranking.indices) < _SIZES[0]:
            continue
        sizes = np.unique(np.minimum(_SIZES, len(ranking.indices)))
        last = ranking.indices[sizes - 1]
        (last_ratios,) = model.compute_log_ratios(binned.covariates.take(last), [ranking.hypothesis])
        thresholds = last_ratios.values + data_ties[last]
        background = np.cumsum(probabilities[ranking.indices])[sizes - 1]
        efficiency = (values + signal_ties[indices] >= thresholds[:, None]) @ weights[indices]
        efficiency -= leakage * background
        variance = background / (1 - np.minimum(background / sizes, _MAX_WINDOW_FRACTION))
        sensitivity = efficiency / estimate_counting_limit(variance + (shape_error * background) ** 2)
        sensitivity[background < _MIN_BACKGROUND] *= _LOW_BACKGROUND_FACTOR
        index = sensitivity.argmax()
        if sensitivity[index] > (best.sensitivity if best else 0):
            selection = ScanSelection(segment.frame, ranking.hypothesis, float(thresholds[index]))
            best = ScanChoice(segment, selection, ranking.indices[: sizes[index]], float(sensitivity[index]))
    return best


def _estimate_window_probabilities(binned: BinnedEvents, low: int, high: int) -> Array:
    """Return each event's probability of the bins `low:high`, given only its threshold mass."""
    bin_count = len(binned.edges) - 1
    counts, thresholds = (
        np.bincount(bins, minlength=bin_count) for bins in (binned.bins, binned.threshold_bins)
    )
    spectrum = estimate_untruncated_spectrum(counts, thresholds) * binned.grid.is_unmasked
    above = np.r_[spectrum[::-1].cumsum()[::-1], 0]
    inside = above[np.clip(np.arange(bin_count), low, high)] - above[high]
    return (inside / np.maximum(above[:-1], 1e-300))[binned.threshold_bins]


def _shortlist_hypotheses(segment: Segment, signal: Covariates, weights: Array) -> Sequence[Hypothesis]:
    """Return, of each family, the hypotheses whose candidate events are richest in `signal`."""
    model, covariates = get_scan_model(segment.channel), segment.binned.covariates
    hypotheses, event_count = model.list_hypotheses(segment.channel, covariates), len(segment.binned.bins)
    # The table may be sorted by mass, so the sample is drawn at random.
    sample = covariates.take(np.random.default_rng(0).permutation(event_count)[:_SHORTLIST_SAMPLE_SIZE])
    pairs = zip(*(model.compute_log_ratios(events, hypotheses) for events in (signal, sample)), strict=True)
    merits = np.array(
        [weights[first.indices].sum() / np.sqrt(len(second.indices) + 3) for first, second in pairs]
    )
    ordered = sorted(range(len(hypotheses)), key=lambda index: (hypotheses[index].family, -merits[index]))
    families = groupby(ordered, lambda index: hypotheses[index].family)
    kept = sorted(index for _, indices in families for index in list(indices)[:_SHORTLIST_LENGTH])
    return [hypotheses[index] for index in kept if merits[index] > 0]
