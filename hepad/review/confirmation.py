"""The leading selection and window of a hunt, frozen, and tested once on independent events."""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np

from hepad.analysis.channel import Channel, restrict_channel, select_channel
from hepad.analysis.dataset import Dataset
from hepad.analysis.preselection import apply_cut
from hepad.analysis.trigger_steps import exclude_trigger_steps
from hepad.core.errors import InputError, Unsupported
from hepad.core.types import Interval
from hepad.review.context import HuntContext
from hepad.review.overlap import find_overlap
from hepad.review.spectra import fit_cut_spectrum
from hepad.search.binning import MIN_EVENTS, MIN_UNCUT_EVENTS
from hepad.search.boxes.selection import BoxSelection
from hepad.search.frozen_spectrum import FrozenFrame
from hepad.search.hunt import format_label
from hepad.search.independence.prediction import make_bump_hunt
from hepad.search.independence.selection import DoubleTagSelection
from hepad.search.selections import ScoreSelection
from hepad.search.verdict import Finding
from hepad.stats.bumphunter import Bump, BumpHunt, Histogram, Tomography, summarise_bump
from hepad.stats.checks import Check, check_goodness, measure_sideband_goodness
from hepad.stats.fixed_window import compute_fixed_window_log_p, predict_window, refit_structure
from hepad.stats.goodness import measure_goodness
from hepad.stats.significance import PValue, Verdict
from hepad.stats.spectrum import Spectrum, make_smooth_spectrum, select_bins

_MIN_RANGE_FRACTION = 0.1  # of the new events in the searched range, relative to the first sample
_ROUTE = "the tail of the window's count, with no trials factor"


@dataclass(frozen=True)
class Confirmation:
    """One test, whose p-value needs no correction for trials."""

    finding: Finding  # of the first sample
    first_label: str
    title: str
    simulated: bool
    files: tuple[str, ...]
    cut_flow: dict[str, int]
    overlap_count: int  # events that were in the first sample, and are left out
    notes: tuple[str, ...]
    hunt: BumpHunt  # of the one window, with the fit to its side bands
    next_p: float  # the p-value of one more event in the window
    checks: tuple[Check, ...]

    @property
    def label(self) -> str:
        return format_label(self.title, self.simulated)

    @property
    def verdict(self) -> Verdict:
        return self.hunt.global_p.verdict if all(check.passed for check in self.checks) else "invalid"

    def summary(self) -> dict[str, Any]:
        """Return the content of `result.json`."""
        finding, p_value = self.finding, self.hunt.global_p
        return {
            "verdict": self.verdict,
            "reason": "; ".join(str(check) for check in self.checks if not check.passed) or None,
            "method": finding.method,
            "channel": finding.channel,
            "selection": finding.test.selection,
            **summarise_bump(self.hunt, p_value),
            "mid_p": (p_value.p + self.next_p) / 2,
            "trials": 1,
            "checks": [check.summarise_check() for check in self.checks],
            "overlap": self.overlap_count,
            "notes": list(self.notes),
            "first_sample": {key: finding.summary()[key] for key in ("verdict", "global_z", "local_z")},
            "cut_flow": self.cut_flow,
            "title": self.title,
            "simulated": self.simulated,
        }


def confirm_finding(hunted: HuntContext, events: Dataset) -> Confirmation:
    """Test the leading selection and window of `hunted` on those of `events` that it did not hold."""
    hunted = hunted.restrict_to_leading()
    finding, files = hunted.hunt.finding, ", ".join(events.provenance.files)
    events = hunted.preselect_for_finding(events)
    _require_same_range(hunted, events)
    overlap = find_overlap(hunted.dataset, events, hunted.analysis)
    if overlap.is_repeated.all():
        raise InputError(
            f"{files}: all {len(events):,} events were in the first sample; give independent ones"
        )
    events = apply_cut(events, "not in the first sample", ~overlap.is_repeated)
    events = exclude_trigger_steps(events, hunted.analysis)[0]
    channel = select_channel(events, *hunted.analysis.find_channel(finding.channel))
    try:
        if isinstance(definition := finding.test.definition, DoubleTagSelection):
            hunt, next_log_p = _test_double_tag(hunted, channel, definition)
        else:
            hunt, next_log_p = _test_window(hunted, _fit_selection(hunted, channel))
    except Unsupported as reason:
        shared = (
            f" ({overlap.is_repeated.sum():,} events were in the first sample)"
            * overlap.is_repeated.any().item()
        )
        raise InputError(f"{files}: {reason}{shared}") from None
    return Confirmation(
        finding=finding,
        first_label=hunted.hunt.label,
        title=events.provenance.title,
        simulated=events.provenance.simulated,
        files=events.provenance.files,
        cut_flow=events.cut_flow,
        overlap_count=int(overlap.is_repeated.sum()),
        notes=(overlap.note, *events.notes),
        hunt=hunt,
        next_p=math.exp(next_log_p),
        checks=(check_goodness(hunt.goodness), *events.checks) if hunt.goodness else events.checks,
    )


def _test_window(hunted: HuntContext, spectrum: Spectrum) -> tuple[BumpHunt, float]:
    """Return the test of the leading window of `hunted` in `spectrum`, and ln(p) of one more event."""
    finding = hunted.hunt.finding
    window = finding.test.hunt.bump.window
    inside = select_bins(spectrum.edges, [window]) & spectrum.included
    observed = int(spectrum.observed[inside].sum())
    local = PValue(compute_fixed_window_log_p(spectrum, inside, observed))
    bump = Bump((window,), observed, float(spectrum.expected[inside].sum()), local)
    no_toys = Histogram(np.zeros(1), np.zeros(0))
    tomography = Tomography(*np.array([[window.low], [window.high], [bump.local.log_p]]))
    # A first sample with several excesses has them in the second too.
    others = [
        other.test.hunt.bump.window
        for other in hunted.hunt.excesses
        if other.test is not finding.test and not other.test.is_spread
    ]
    if spectrum.model.peaks:
        goodness = measure_goodness(spectrum.solution, spectrum.counts)
    else:
        goodness = measure_sideband_goodness(spectrum, bump, others)
    background = predict_window(spectrum, window)
    hunt = BumpHunt(spectrum, bump, bump.local, no_toys, tomography, background, _ROUTE, goodness)
    return hunt, compute_fixed_window_log_p(spectrum, inside, observed + 1)


def _test_double_tag(
    hunted: HuntContext, channel: Channel, definition: DoubleTagSelection
) -> tuple[BumpHunt, float]:
    """Return the test of the leading `definition` of `hunted` in `channel`, and ln(p) of one more event."""
    finding = hunted.hunt.finding
    search, test = definition.make_search(channel, hunted.load_context(finding.method, finding.channel))
    hunt = make_bump_hunt(search, test)
    return hunt, search.compute_local_p(test, hunt.bump.observed + 1).log_p


def _require_same_range(hunted: HuntContext, events: Dataset) -> None:
    """Raise `InputError` if next to none of `events` is in the searched range, as with another unit."""
    finding = hunted.hunt.finding
    column = finding.variable.column
    searched = Interval(*finding.test.hunt.spectrum.edges[[0, -1]])
    first, second = (sample.read_column(column) for sample in (hunted.dataset, events))
    is_inside = searched.contains(second)
    if is_inside.mean() <= _MIN_RANGE_FRACTION * searched.contains(first).mean():
        count = (
            f"only {is_inside.sum():,} of the {len(second):,} events are"
            if is_inside.any()
            else "no event is"
        )
        raise InputError(
            f"{', '.join(events.provenance.files)}: {count} in the range of the search, {searched.low:.4g} "
            f"to {searched.high:.4g}; the median of {column} is {np.nanmedian(second):.4g}, and was "
            f"{np.nanmedian(first):.4g} in the first sample, so check its unit"
        )


def _fit_selection(hunted: HuntContext, channel: Channel) -> Spectrum:
    """Return the frozen selection's spectrum in `channel`, with a background from those events alone."""
    finding = hunted.hunt.finding
    definition, first = finding.test.definition, finding.test.hunt.spectrum
    channel.require_events(MIN_EVENTS if definition else MIN_UNCUT_EVENTS)
    if definition is None:
        observed = np.histogram(channel.mass, first.edges)[0]
        masked = select_bins(first.edges, channel.variable.masks)
        spectrum = make_smooth_spectrum(first.edges, observed, hunted.hunt.collision_energy, masked)
        return refit_structure(spectrum, first)
    if isinstance(definition, BoxSelection):
        return refit_structure(
            definition.fit_spectrum(channel, first.edges, finding.test.hunt.bump.window), first
        )
    if isinstance(definition, ScoreSelection):
        channel = restrict_channel(channel, definition.preselection)
    is_passing = definition.compute_mask(channel, hunted.load_context(finding.method, finding.channel))
    if isinstance(definition, ScoreSelection):
        return refit_structure(fit_cut_spectrum(channel, is_passing, first.edges), first)
    assert not isinstance(definition, DoubleTagSelection)
    frame = FrozenFrame(channel, definition.frame, hunted.settings.seed)
    return frame.fit_selection(is_passing, finding.test.hunt.bump.window)
