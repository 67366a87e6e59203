"""The first page of a hunt's report: what was found, its spectrum, and each excess and method."""

from collections.abc import Iterator, Sequence
from functools import partial

from matplotlib.axes import Axes

from hepad.objects.regions import INCLUSIVE_REGION
from hepad.report.document import Block, Heading, Paragraph, Plot, Table
from hepad.report.double_tags import build_jet_mass_plot, build_known_processes_section, explain_background
from hepad.report.eras import build_eras_section
from hepad.report.figures import create_figure, shorten_label
from hepad.report.formatting import (
    MASS_NAMES,
    append_unit,
    format_exclusions,
    format_expected,
    format_headline,
    format_mass,
    format_number,
    format_p_value,
    format_significance,
    format_source,
    format_window,
)
from hepad.report.overview import build_appearances_section, build_overview_section
from hepad.report.panels import draw_panel_rows
from hepad.report.peak_origins import build_peak_origins_section
from hepad.report.provenance import build_left_out_methods_section
from hepad.report.selection_spectra import plot_leading_spectrum, plot_selection
from hepad.report.spectra import SIGNIFICANCE_NOTE
from hepad.search.hunt import Hunt
from hepad.search.selections import ScanSelection
from hepad.search.verdict import Finding, count_quantities

_FINDING_HEADER = ("Verdict", "Global", "Local", "Window", "Observed", "Background")
_METHOD_DESCRIPTIONS = {
    "inclusive": "tests the spectrum with no cut",
    "gan_ae": "cuts on the anomaly score of an adversarial autoencoder",
    "pae": "cuts on the anomaly score of a probabilistic autoencoder",
    "scan": "tests a selection for each of many signal hypotheses",
    "cwola": "cuts on a classifier of each mass region against its side bands",
    "cathode": "cuts on a classifier of each mass region against an interpolated background",
}


def build_verdict_section(hunt: Hunt) -> Iterator[Block]:
    """Yield the title and the summary of `hunt`."""
    finding, excesses = hunt.finding, hunt.excesses
    yield Heading(_format_title(finding, len(excesses)), 1, finding.verdict != "none")
    yield Paragraph(hunt.label, "note")
    for check in finding.test.failures:
        yield Paragraph(f"No claim can be made: {check}.", "warning")
    yield Paragraph(" ".join(_explain_finding(finding, len(excesses))))
    yield Paragraph(" ".join(_explain_significance(finding)))
    yield from build_peak_origins_section(hunt)
    yield from build_known_processes_section(hunt)
    yield from (jet_mass_plot := list(build_jet_mass_plot(finding.test)))
    height = 3.9 if len(excesses) > 1 else 4.6
    figure, (axes,) = create_figure(panel_height=2.9 if jet_mass_plot else height)
    spectrum_plot = Plot(figure, _format_caption(finding, plot_leading_spectrum(axes, hunt)))
    if count_quantities(hunt.results) > 1:
        yield from (*build_overview_section(hunt), *_build_excess_section(hunt), spectrum_plot)
    else:
        yield from (spectrum_plot, *_build_excess_section(hunt))
    yield from build_eras_section(finding)
    for test in finding.test.further:
        if test.failures:
            window = append_unit(format_window(test.hunt.bump.window), finding.variable)
            yield Paragraph(f"No claim is made for the deviation at {window}: {test.failures[0]}.", "note")
    yield from _build_methods_section(hunt)
    for note in hunt.notes:
        yield Paragraph(f"Note: {note}.")
    if len(excesses) > 1:
        yield Heading("Each excess, magnified", 3)
        plotters = [partial(_plot_excess, excess=excess) for excess in excesses]
        yield from draw_panel_rows(
            plotters, "Each excess, with its fitted mass, global significance and method."
        )


def _build_excess_section(hunt: Hunt) -> Iterator[Block]:
    if not hunt.excesses:
        return
    yield Heading("Every excess from 3\N{GREEK SMALL LETTER SIGMA} global", 3)
    rows = [
        (
            _format_peak_mass(excess),
            *_format_cells(excess),
            format_source(hunt, excess.method, excess.channel),
        )
        for excess in hunt.excesses
    ]
    yield Table(("Fitted mass", *_FINDING_HEADER, "Found by"), rows)
    yield from build_appearances_section(hunt)


def _format_peak_mass(finding: Finding) -> str:
    mass = finding.test.peak_mass
    if mass is None:
        return "" if finding.test.has_peak else "no peak"
    return format_mass(mass, finding.test.hunt.bump.window, finding.variable)


def _format_title(finding: Finding, excess_count: int) -> str:
    if finding.is_claim and finding.test.is_spread:
        significance = format_significance(finding.global_p)
        subject = f"an excess with no peak in {finding.variable.column}"
        return f"{finding.verdict.capitalize()}: {subject}, {significance} global"
    if not finding.is_claim or finding.test.peak_mass is None:
        return format_headline(finding)
    peaks = "a peak" if excess_count < 2 else f"{excess_count} peaks, the strongest"
    position = f"{finding.variable.column} = {_format_peak_mass(finding)}"
    significance = format_significance(finding.global_p)
    return f"{finding.verdict.capitalize()}: {peaks} at {position}, {significance} global"


def _explain_finding(finding: Finding, excess_count: int) -> Iterator[str]:
    """Yield the sentences that say what `finding` is."""
    test, variable = finding.test, finding.variable
    bump, spectrum = test.hunt.bump, f"The {variable.column} spectrum of {_format_event_counts(finding)}"
    window = append_unit(format_window(bump.window), variable)
    if finding.is_claim:
        count = f" It is the strongest of {excess_count} that the search found." if excess_count > 1 else ""
        if test.hunt.is_tail:
            yield f"{spectrum} has an excess with no peak, which grows towards high mass.{count}"
            yield "It rests on the given background's shape, whose systematic errors are not modelled."
        elif test.is_spread:
            yield f"{spectrum} has an excess with no significant peak, so no mass is given for it.{count}"
            yield "A detector effect that shows only inside the two jets would look the same."
        else:
            background = "the background" if test.double_tag else "a smooth background"
            yield f"{spectrum} has a peak above {background}.{count}"
    else:
        if finding.verdict == "none":
            yield "The data are compatible with a smooth background."
        yield f"{spectrum} has the leading excess."
    source = "the side bands predict" if test.hunt.background else "the background model gives"
    source = "independent jets give" if test.double_tag else source
    yield f"The window {window} holds {bump.observed:,} events, where {source} {format_expected(test.hunt)}."
    if test.double_tag:
        yield explain_background(test.double_tag)
    if artefacts := format_exclusions(test, variable):
        yield f"The spectrum also has these artefacts, which are no claim: {artefacts}."
    masses = [
        f"{MASS_NAMES.get(name, name)} is {append_unit(format_number(value, 3), variable)}"
        for name, value in test.masses.items()
        if name != "mass"
    ]
    if masses and finding.is_claim:
        yield f"In the window, the median {' and the median '.join(masses)}, with no detector correction."


def _explain_significance(finding: Finding) -> Iterator[str]:
    """Yield the sentences that lead from the local significance of `finding` to the global one."""
    test, global_p = finding.test, finding.global_p
    yield f"The local significance is {format_significance(test.hunt.bump.local)}."
    if finding.verdict == "invalid":
        return
    survey = test.survey or test.double_tag
    scan = f" (this scan alone has {survey.test_count:,} tests)" if survey else ""
    parts = "eras or channels" if test.eras else "channels"
    combination = f", and with the {parts} combined" if finding.combined else ""
    yield (
        f"Corrected for the look-elsewhere effect of every window, selection, channel and method{scan}"
        f"{combination}, it is {format_significance(global_p)} ({format_p_value(global_p)})."
    )
    if not finding.is_claim and 0.01 <= global_p.p <= 0.99:
        yield f"Background alone gives an excess at least this significant in {global_p.p:.0%} of such hunts."
    if global_p.is_bound and global_p.z > 0:
        yield "That is a conservative bound, since pseudo-experiments do not reach so small a p-value."


def _format_event_counts(finding: Finding) -> str:
    test = finding.test
    region_name = finding.channel.partition(".")[0]
    is_named = finding.variable.symbol and region_name != INCLUSIVE_REGION
    events = f"{region_name} events" if is_named else "events"
    if test.rows is None:
        return f"all {events}"
    if test.double_tag:
        return f"the {len(test.rows):,} {events} whose two jets have the tags “{test.double_tag.hypothesis}”"
    if isinstance(test.definition, ScanSelection):
        hypothesis = test.definition.hypothesis.description
        return f"the {len(test.rows):,} {events} that best match the signal hypothesis “{hypothesis}”"
    return f"the {len(test.rows):,} {events} that {finding.method} selects ({test.selection})"


def _format_caption(finding: Finding, plotted_bins: slice) -> str:
    test, variable = finding.test, finding.variable
    observed = test.hunt.spectrum.observed
    sentences = [
        f"The spectrum of the leading selection ({finding.method}: {test.selection}), and each bin's "
        "significance."
    ]
    if not test.double_tag:
        fitted_bins = "without" if test.hunt.background else "with"
        sentences.append(
            f"The background ({test.hunt.spectrum.background}) is fitted {fitted_bins} the window."
        )
    if test.hunt.goodness:
        sentences.append(f"The fit has {test.hunt.goodness}.")
    if test.hunt.background and not (test.hunt.background.model_error or test.double_tag):
        sentences.append(SIGNIFICANCE_NOTE)
    if hidden_count := int(observed.sum() - observed[plotted_bins].sum()):
        sentences.append(f"Isolated events outside the axis: {hidden_count:,}.")
    if variable.masks:
        sentences.append(f"Masked: {append_unit(', '.join(map(format_window, variable.masks)), variable)}.")
    return " ".join(sentences)


def _format_cells(finding: Finding) -> Sequence[str]:
    hunt = finding.test.hunt
    return (
        finding.verdict,
        "" if finding.verdict == "invalid" else format_significance(finding.global_p),
        format_significance(hunt.bump.local),
        append_unit(format_window(hunt.bump.window), finding.variable),
        f"{hunt.bump.observed:,}",
        format_expected(hunt),
    )


def _build_methods_section(hunt: Hunt) -> Iterator[Block]:
    findings = list(hunt.method_findings.values())
    if len(findings) > 1 or not findings[0].is_claim:
        yield Heading("Each method, corrected for its trials alone", 3)
        yield Table(
            ("Method", *_FINDING_HEADER),
            [
                (format_source(hunt, finding.method, finding.channel), *_format_cells(finding))
                for finding in findings
            ],
            [index for index, finding in enumerate(findings) if finding.verdict == "invalid"],
        )
        methods = [finding.method for finding in findings if finding.method in _METHOD_DESCRIPTIONS]
        if methods:
            yield Paragraph(
                "; ".join(f"{name} {_METHOD_DESCRIPTIONS[name]}" for name in methods) + ".", "note"
            )
    for finding in findings:
        if finding.test.failures and finding.test is not hunt.finding.test:
            yield Paragraph(f"{finding.method} is invalid: {finding.test.failures[0]}.", "note")
    yield from build_left_out_methods_section(hunt)


def _plot_excess(axes: Axes, excess: Finding) -> None:
    plot_selection(axes, excess.test, excess.variable, zoom=True)
    parts = _format_peak_mass(excess), format_significance(excess.global_p), excess.method
    axes.set_title(shorten_label(", ".join(filter(None, parts))), size=7.5)
