"""The unblinding report, with the answers first and then what supports them, and the summary of several."""

from collections.abc import Iterator, Sequence
from itertools import batched

import numpy as np
from matplotlib.axes import Axes

from hepad.analysis.variable import Variable
from hepad.core.types import Interval
from hepad.report.document import Block, Heading, Paragraph, Plot, Table
from hepad.report.excess import build_displays_section, build_fit_plot, build_substructure_section
from hepad.report.figures import BAND_COLOURS, create_figure
from hepad.report.formatting import (
    MASS_NAMES,
    append_unit,
    format_headline,
    format_p_value,
    format_significance,
    format_window,
)
from hepad.report.provenance import build_provenance_section
from hepad.report.spectra import format_axis_label, plot_spectrum
from hepad.report.ticks import set_log_count_axis
from hepad.report.truth import build_truth_section
from hepad.stats.estimates import Estimate, format_estimate
from hepad.unblinding.openings import UnblindingLogEntry, list_changes
from hepad.unblinding.peak_limits import PeakLimits
from hepad.unblinding.record import BlindResult
from hepad.unblinding.robustness import Rerun
from hepad.unblinding.truth import Comparison, Truth

_ANSWER_NAMES = {key: name.capitalize() for key, name in MASS_NAMES.items()} | {
    "signal_events": "Signal events"
}
_MAX_LATER_OPENINGS = 8  # that are listed after the first
_SHORT_CHECKSUM = 12  # characters


def build_unblinding_report(
    blind: BlindResult, reruns: Sequence[Rerun], truth: Truth | None, openings: Sequence[UnblindingLogEntry]
) -> Iterator[Block]:
    """Yield the report of `blind`, with its robustness `reruns`, the `truth` if known, and the `openings`."""
    yield from _build_answers_section(blind, truth, openings)
    if (measurement := blind.findings.measurement) and measurement.projections:
        yield build_fit_plot(measurement, blind.hunt.finding.variable)
        if measurement.looks:
            yield from build_substructure_section(measurement)
        if blind.displays:
            yield from build_displays_section(blind.displays, blind.hunt.settings["jets"]["radius"])
    else:
        yield from _build_limits_section(blind)
    yield from _build_robustness_section(blind, reruns)
    if truth:
        yield from build_truth_section(blind.hunt, truth)
    yield from _build_checksums_section(blind, openings)
    yield from build_provenance_section(blind.hunt)


def build_summary_report(entries: Sequence[tuple[BlindResult, bool]]) -> Iterator[Block]:
    """Yield tables of `entries`: each a record, and whether its analysis changed after its key was read."""
    yield Heading("Summary of the hunts", 1)
    yield Paragraph(
        "Each global significance is corrected for the look-elsewhere effect within that data set."
    )
    rows = []
    for blind, has_changed in entries:
        finding = blind.hunt.finding
        window = append_unit(format_window(finding.test.hunt.bump.window), finding.variable)
        verdict, significance = (
            finding.verdict + ", NOT BLIND" * has_changed,
            format_significance(finding.global_p),
        )
        rows.append(
            (
                blind.hunt.label,
                verdict,
                significance,
                *((finding.method, window) if finding.is_claim else ("", "")),
            )
        )
    claims = [index for index, (blind, _) in enumerate(entries) if blind.hunt.finding.is_claim]
    yield Table(("Data set", "Verdict", "Global", "Method", "Window"), rows, claims)

    answers = [
        (blind, blind.findings.measurement.answer) for blind, _ in entries if blind.findings.measurement
    ]
    if answers:
        names = [name for name in _ANSWER_NAMES if any(name in answer for _, answer in answers)]
        yield Heading("The answers")
        yield Paragraph("Masses are in GeV for jets, and otherwise in the unit of the input.")
        yield Table(
            ("Data set", *(_ANSWER_NAMES[name] for name in names)),
            [
                (blind.hunt.label, *(_format_answer(answer.get(n)) for n in names))
                for blind, answer in answers
            ],
        )
    for blind, _ in entries:
        if blind.findings.notes:
            yield Paragraph(f"{blind.hunt.label}: {' '.join(blind.findings.notes)}", "note")
    yield Heading("The leading spectra")
    for hunts in batched((blind.hunt for blind, _ in entries), 2, strict=False):
        figure, panels = create_figure(len(hunts), min(len(entries), 2), panel_height=2.6)
        for axes, hunt in zip(panels, hunts, strict=True):
            plot_spectrum(axes, hunt.finding.test.hunt, format_axis_label(hunt.finding.variable))
        captions = (
            f"{hunt.label}, by {hunt.finding.method} ({hunt.finding.test.selection})" for hunt in hunts
        )
        yield Plot(figure, f"{'; '.join(captions)}.")


def _format_answer(estimate: Estimate | None) -> str:
    return format_estimate(estimate) if estimate else ""


def _format_label(text: str, variable: Variable) -> str:
    return f"{text} [{variable.unit}]" if variable.unit else text


def _format_quantity(name: str, variable: Variable) -> str:
    return _format_label(_ANSWER_NAMES[name], variable) if name in MASS_NAMES else _ANSWER_NAMES[name]


def _build_answers_section(
    blind: BlindResult, truth: Truth | None, openings: Sequence[UnblindingLogEntry]
) -> Iterator[Block]:
    finding, measurement = blind.hunt.finding, blind.findings.measurement
    yield Heading(format_headline(finding), 1, finding.verdict != "none")
    if changes := list_changes(openings, blind.seal):
        warning = f"NOT BLIND: the {' and '.join(changes)} changed after the key was first read"
        yield Paragraph(f"{warning}, on {openings[0].time[:10]}.", "warning")
    yield Paragraph(blind.hunt.label, "note")
    sentences = []
    if finding.verdict == "invalid":
        sentences.append(f"{finding.method} fails a check: {finding.test.failures[0]}.")
    else:
        sentences.append(
            f"With the look-elsewhere effect, the leading excess has {format_p_value(finding.global_p)}."
        )
    if measurement:
        sentences += measurement.explanation
    if not truth:
        sentences.append("There is no masterkey, so this is the blind part alone.")
    yield Paragraph(" ".join(sentences))
    answer, comparisons = measurement.answer if measurement else {}, truth.comparisons if truth else {}
    rows = [
        (
            _format_quantity(name, finding.variable),
            _format_answer(answer.get(name)) or "none",
            *(_format_comparison(comparisons.get(name)) if truth else ()),
        )
        for name in _ANSWER_NAMES
        if name in answer or name in comparisons or (answer and name == "signal_events")
    ]
    if rows:
        yield Table(("Quantity", "Answer", *(("Truth", "Pull") if truth else ())), rows)
    if measurement and not measurement.is_calibrated:
        yield Paragraph(
            "Outside the validated range, so some errors are enlarged or a value is missing:", "warning"
        )
    for note in (*blind.findings.notes, *blind.hunt.notes):
        yield Paragraph(f"Note: {note}", "note")


def _format_comparison(comparison: Comparison | None) -> tuple[str, str]:
    if comparison is None:
        return "not given", ""
    return f"{comparison.truth:,.10g}", "" if comparison.pull is None else f"{comparison.pull:+.1f}"


def _build_limits_section(blind: BlindResult) -> Iterator[Block]:
    finding, records = blind.hunt.finding, [record for record in blind.findings.limits if record.limits]
    if records:
        channels = [channel for result in blind.hunt.results for channel in result.channels]
        variables = {channel.channel: channel.variable for channel in channels}
        figure, panels = create_figure(len(records), panel_height=3.0)
        for axes, record in zip(panels, records, strict=True):
            _plot_limits(axes, record, variables.get(record.channel), blind.events_per_fb)
        yield Plot(
            figure,
            f"95% CLs limits on a Gaussian peak of {100 * records[0].resolution:.2g}% width, with no cut. "
            "For a simulated signal, `hepad limits` gives limits through the anomaly selection.",
        )
    figure, (axes,) = create_figure(panel_height=3.0)
    plot_spectrum(axes, finding.test.hunt, format_axis_label(finding.variable))
    yield Plot(
        figure, f"The spectrum of the leading selection, by {finding.method} ({finding.test.selection})."
    )


def _plot_limits(
    axes: Axes, record: PeakLimits, variable: Variable | None, events_per_fb: float | None
) -> None:
    masses = np.array([limit.mass for limit in record.limits])
    values = np.array([[limit.observed, *limit.expected] for limit in record.limits]) / (events_per_fb or 1)
    steps = np.diff(np.log(masses))
    gaps = 1 + np.flatnonzero(steps > 1.5 * steps.min(initial=np.inf))  # no line crosses a mask
    masses, (observed, *expected) = np.insert(masses, gaps, np.nan), np.insert(values, gaps, np.nan, axis=0).T
    for step, (label, colour) in enumerate(BAND_COLOURS.items()):
        axes.fill_between(masses, expected[step], expected[-1 - step], color=colour, linewidth=0, label=label)
    axes.plot(masses, expected[2], "k--", label="Median expected")
    axes.plot(masses, observed, "ko-", label="Observed")
    quantity = "cross section [fb]" if events_per_fb else "events in the peak"
    axes.set(
        xscale="log" if masses[-1] > 10 * masses[0] else "linear",
        xlabel=format_axis_label(variable) if variable else f"{record.channel} mass",
        ylabel=f"Upper limit on the {quantity}",
    )
    lowest, highest = values.min(), values.max()
    set_log_count_axis(axes, Interval(lowest / 1.5, highest * (highest / lowest) ** 0.4))
    axes.legend(loc="upper right", ncols=2)


def _build_robustness_section(blind: BlindResult, reruns: Sequence[Rerun]) -> Iterator[Block]:
    method, variable = blind.hunt.finding.method, blind.hunt.finding.variable
    yield Heading("Robustness")
    yield Paragraph(
        f"The leading method, {method}, run again. Its significance is corrected for this method alone."
    )
    nominal = blind.hunt.method_findings[method]
    bump = nominal.test.hunt.bump
    reported = Rerun("as reported", method, nominal.verdict, nominal.global_p, bump.local, bump.window)
    rows = [
        (
            rerun.variation,
            rerun.verdict or "cannot run",
            *(format_significance(p) if p else "" for p in (rerun.global_p, rerun.local_p)),
            format_window(rerun.window) if rerun.window else "",
        )
        for rerun in (reported, *reruns)
    ]
    yield Table(("Hunt", "Verdict", "Global", "Local", _format_label("Window", variable)), rows)
    for rerun in reruns:
        if rerun.reason:
            yield Paragraph(f"With {rerun.variation}: {rerun.reason}.", "note")
    if (measurement := blind.findings.measurement) and measurement.variations:
        text = "The fit, repeated. Each half of the events should hold half of the signal."
        if any("cut" in name for name in measurement.variations):
            text += " The efficiency is always that of the reported cuts, so a tighter cut lowers the yield."
        yield Paragraph(text)
        fits = {"as reported": measurement.answer} | measurement.variations
        names = [name for name in _ANSWER_NAMES if all(name in answer for answer in fits.values())]
        yield Table(
            ("Fit", *(_format_quantity(name, variable) for name in names)),
            [(fit, *(format_estimate(answer[name]) for name in names)) for fit, answer in fits.items()],
        )


def _build_checksums_section(blind: BlindResult, openings: Sequence[UnblindingLogEntry]) -> Iterator[Block]:
    yield Heading("Checksums, and each opening of the key")
    yield Paragraph(
        "The answers were frozen with these sums by a step that has no access to the masterkey."
        + " No key has been read." * (not openings)
    )
    yield Table(("Frozen", "SHA-256"), list(blind.seal.by_part.items()))
    rows = [
        (
            number,
            entry.time,
            *(value[:_SHORT_CHECKSUM] for value in (entry.key, *entry.seal.by_part.values())),
        )
        for number, entry in enumerate(openings, 1)
    ]
    if rows:
        header = ("Opening", "Time", "Key", "Data", "Config", "Code")
        yield Table(header, rows[:1] + rows[1:][-_MAX_LATER_OPENINGS:])
    if any(entry.seal.scheme != blind.seal.scheme for entry in openings):
        yield Paragraph(
            "Another release of hepad logged some openings. It computed the sums of the data and the config "
            "differently, so those cannot be compared with the present ones.",
            "note",
        )
