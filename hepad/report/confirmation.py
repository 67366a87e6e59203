"""The report of one frozen test on independent events."""

from collections.abc import Iterator

from hepad.report.checks import SIGMA_EXPLANATION
from hepad.report.document import Block, Heading, Paragraph, Plot, Table
from hepad.report.figures import create_figure
from hepad.report.formatting import (
    append_unit,
    format_expected,
    format_p_value,
    format_significance,
    format_window,
)
from hepad.report.spectra import SIGNIFICANCE_NOTE, format_axis_label, plot_spectrum
from hepad.review.confirmation import Confirmation

_HEADLINES = {
    "discovery": "The excess is confirmed",
    "evidence": "Evidence in the independent events",
    "none": "The excess is not confirmed",
    "invalid": "Invalid, since the background model fails its checks",
}


def build_confirmation_report(confirmation: Confirmation) -> Iterator[Block]:
    """Yield the content of the `bumphunt.pdf` of `hepad confirm`."""
    finding, bump, summary = confirmation.finding, confirmation.hunt.bump, confirmation.summary()
    verdict, window = confirmation.verdict, append_unit(format_window(bump.window), finding.variable)
    yield Heading(
        f"{_HEADLINES[verdict]}: {format_significance(bump.local)} at {window}", 1, verdict != "none"
    )
    yield Paragraph(confirmation.label, "note")
    source = "independent jets give" if finding.test.double_tag else "the side bands predict"
    yield Paragraph(
        f"The window holds {bump.observed:,} selected events, where {source} "
        f"{format_expected(confirmation.hunt)}: {format_p_value(bump.local)}. "
        "The selection and the window were frozen before these events were read. This is one test, so no "
        "look-elsewhere effect applies, and the background is fitted to these events alone."
    )
    yield Paragraph(
        f"In the first sample ({confirmation.first_label}), this was the leading test, with "
        f"{format_significance(finding.global_p)} global and "
        f"{format_significance(finding.test.hunt.bump.local)} local. Its selection is that of "
        f"{finding.method} in the {finding.channel} channel: {finding.test.selection}."
    )
    for note in confirmation.notes:
        yield Paragraph(note, "warning" if confirmation.overlap_count else "note")
    if summary["reason"]:
        yield Paragraph(f"The {summary['reason']}.", "warning")
    figure, (axes,) = create_figure(panel_height=3.9)
    plot_spectrum(axes, confirmation.hunt, format_axis_label(finding.variable))
    yield Plot(
        figure,
        "The independent events that pass the frozen selection, and each bin's significance. The best window "
        f"is the first sample's. {'' if finding.test.double_tag else SIGNIFICANCE_NOTE}",
    )
    yield Paragraph(SIGMA_EXPLANATION, "note")
    if confirmation.checks:
        yield Table(
            ("Check", "Value", "Limit"),
            [(check.name, f"{check.value:.2f}", f"{check.limit:.2f}") for check in confirmation.checks],
            [index for index, check in enumerate(confirmation.checks) if not check.passed],
        )
    yield Table(
        ("Events that are", "Number"), [(step, f"{n:,}") for step, n in confirmation.cut_flow.items()]
    )
    yield Paragraph(f"Input: {', '.join(confirmation.files)}", "note")
