"""The pages that a committee reads before unblinding. They show no data spectrum, window or significance."""

from collections.abc import Iterator, Sequence
from itertools import batched, cycle, groupby

from matplotlib.ticker import LogLocator, NullFormatter

from hepad.report.checks import SIGMA_EXPLANATION
from hepad.report.document import Block, Heading, Paragraph, Plot, Table
from hepad.report.figures import (
    BLUE,
    COLOURS,
    GREY,
    LINE_STYLES,
    RED,
    create_figure,
    escape_math,
    shorten_label,
)
from hepad.report.formatting import format_number
from hepad.report.limits import (
    build_limit_values_section,
    build_selections_section,
)
from hepad.report.provenance import build_left_out_methods_section, build_provenance_section
from hepad.review.closure import NORMAL_QUANTILES, Closure
from hepad.review.cross_checks import TOY_COUNT, CrossCheck
from hepad.review.validation import SignificanceCurve, Validation
from hepad.stats.checks import Check

_PANELS_PER_ROW = 4


def build_validation_report(validation: Validation) -> Iterator[Block]:
    """Yield the content of `validation.pdf`."""
    hunt, failures, count = validation.hunt, validation.failures, len(validation.all_checks)
    title = f"{len(failures)} of {count} checks fail" if failures else f"All {count} checks pass"
    yield Heading(f"Validation: {title[0].lower()}{title[1:]}", 1, bool(failures))
    yield Paragraph(hunt.label, "note")
    yield Paragraph(
        "This report is blind: it has no spectrum, window, significance or observed limit of "
        "the data. A test that fails a check can claim nothing. The checks that only an excess undergoes are "
        "left to the hunt's report."
    )
    for name, check in failures:
        yield Paragraph(f"{name}: {check}.", "warning")
    notes = [f"{name} {reason}" for name, reason in hunt.excluded_features.items()]
    if notes := [*hunt.notes, *notes]:
        yield Paragraph(". ".join(notes) + ".", "note")
    yield from build_left_out_methods_section(hunt)
    if validation.checks:
        yield Heading("Checks of the background models")
        yield Paragraph(SIGMA_EXPLANATION)
        yield _tabulate_checks("Test", validation.checks)
    if validation.closures:
        yield from _build_closures_section(validation.closures)
    if validation.limits:
        yield Heading("Expected limits")
        yield Paragraph(
            "95% CLs limits on each simulated signal's events in the input, before any selection.",
        )
        yield from build_limit_values_section(validation.limits)
        yield from _build_significances_section(validation.curves)
        yield from build_selections_section(validation.limits)
    else:
        yield Paragraph("No signal sample was given (--signal), so there are no expected limits.", "note")
    yield from _build_cross_checks_section(validation.cross_checks)
    yield from build_provenance_section(hunt)


def _tabulate_checks(title: str, checks: Sequence[tuple[str, Check]]) -> Table:
    """A row for each test, and a column for each check, whose limit is in its header."""
    headers = list(dict.fromkeys((check.name, check.limit) for _, check in checks))
    rows: list[list[str]] = []
    failed_rows = []
    for name, group in groupby(checks, lambda pair: pair[0]):
        found = {(check.name, check.limit): check for _, check in group}
        failed_rows += [len(rows)] * (not all(check.passed for check in found.values()))
        rows.append(
            [name, *(f"{round(found[key].value, 2) + 0:.2f}" if key in found else "" for key in headers)]
        )
    return Table(
        [title, *(f"{name.capitalize()} (limit {limit:g})" for name, limit in headers)], rows, failed_rows
    )


def _build_closures_section(closures: Sequence[Closure]) -> Iterator[Block]:
    yield Heading("Closure in control regions")
    regions = dict.fromkeys(closure.regions for closure in closures)
    yield Paragraph(
        f"Each model predicts counts where little signal is expected. {' '.join(regions)} If a model is "
        "right, its pulls follow a standard normal distribution, and its points lie on the diagonal. "
        "Only the central 87% of the pulls are shown and judged, so that no excess appears.",
    )
    for row in batched(closures, _PANELS_PER_ROW, strict=False):
        figure, panels = create_figure(len(row), _PANELS_PER_ROW, panel_height=1.75, left=0.45)
        for axes, closure in zip(panels, row, strict=True):
            colour = BLUE if all(check.passed for check in closure.checks) else RED
            axes.axline((0, 0), slope=1, color=GREY, linewidth=0.8)
            axes.plot(NORMAL_QUANTILES, closure.quantiles, "o", color=colour)
            half_range = max(2.5, 1.1 * abs(closure.quantiles).max())
            axes.set(
                xlabel="Normal quantile", ylabel="Pull quantile", xlim=(-2, 2), ylim=(-half_range, half_range)
            )
            axes.set_title(escape_math(closure.name))
        yield Plot(figure)
    yield _tabulate_checks(
        "Model", [(closure.name, check) for closure in closures for check in closure.checks]
    )


def _build_significances_section(curves: dict[str, SignificanceCurve]) -> Iterator[Block]:
    yield Heading("Expected significance")
    yield Paragraph(
        "The median local significance when each signal is added to the fitted background of its selection "
        "(Asimov data). A hunt does not know the signal: after the scan's look-elsewhere effect, a global "
        "significance of 5 takes a local one of about 7.",
    )
    figure, (axes,) = create_figure(panel_height=2.9)
    for (name, curve), colour, style in zip(curves.items(), cycle(COLOURS[:7]), cycle(LINE_STYLES)):
        axes.plot(curve.events[1:], curve.significances[1:], style, color=colour, label=shorten_label(name))
    for level in (3, 5):
        axes.axhline(level, color=GREY, linewidth=0.6)
    axes.set(xscale="log", xlabel="Injected signal events, before any selection", ylabel="Expected local Z")
    axes.xaxis.set_major_locator(LogLocator(subs=(1, 2, 5)))
    axes.xaxis.set_major_formatter("{x:g}")
    axes.xaxis.set_minor_formatter(NullFormatter())
    axes.set_ylim(0, 8)
    axes.legend(
        axes.lines[: len(curves)], map(shorten_label, curves), loc="upper left", ncols=1 + len(curves) // 9
    )
    yield Plot(figure)
    yield Table(
        ("Signal", *(f"Events for {z}\N{GREEK SMALL LETTER SIGMA}" for z in (3, 5, 7))),
        [
            (name, *(format_number(c.interpolate_events(z), 3) for z in (3, 5, 7)))
            for name, c in curves.items()
        ],
    )


def _build_cross_checks_section(cross_checks: Sequence[CrossCheck]) -> Iterator[Block]:
    yield Heading("Cross-checks with pyBumpHunter")
    yield Paragraph(
        "hepad and pyBumpHunter scan one toy of each fitted background, taken as exact. Local p-values must "
        f"be equal, and global ones agree within the error of {TOY_COUNT} toys each. The last column is the "
        "squared distance correlation of the score's rank with the mass, which the flat cut has to undo.",
    )
    rows = [
        (
            check.method,
            check.channel,
            *(f"{p:.6g}" for p in check.local_p),
            *(f"{p:.3f}" for p in check.global_p),
            "" if check.distance_correlation is None else f"{check.distance_correlation:.4f}",
        )
        for check in cross_checks
    ]
    yield Table(
        ("Method", "Channel", "Toy's local p", "pyBumpHunter", "Toy's global p", "pyBumpHunter", "DisCo"),
        rows,
    )
