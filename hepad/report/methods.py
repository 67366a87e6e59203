"""Each method's evidence in each channel: the spectrum of every cut, the toys, and its score."""

from collections.abc import Iterator, Sequence
from functools import partial
from itertools import cycle

import numpy as np
from matplotlib.axes import Axes
from matplotlib.ticker import MaxNLocator

from hepad.analysis.variable import Variable
from hepad.core.types import Interval
from hepad.report.document import Block, Heading, Paragraph, Plot, Table
from hepad.report.figures import BLUE, COLOURS, RED, create_figure, escape_math, shorten_label
from hepad.report.formatting import (
    append_unit,
    format_exclusions,
    format_expected,
    format_significance,
    format_source,
    format_window,
)
from hepad.report.panels import PanelPlotter, draw_panel_rows
from hepad.report.selection_spectra import format_panel_label, plot_selection
from hepad.report.spectra import plot_statistic, plot_tomography
from hepad.report.ticks import set_log_count_axis
from hepad.search.hunt import Hunt
from hepad.search.results import ChannelResult, ScoreSummary, SelectionResult

_MAX_DRIFT_FEATURES = 15


def build_methods_section(hunt: Hunt) -> Iterator[Block]:
    """Yield a section for each method and channel of `hunt`."""
    yield Heading("Every selection's spectrum")
    yield Paragraph(
        "A global significance here is corrected for the trials within one search. JS is the Jensen-Shannon "
        "distance of a spectrum from the uncut one. A spectrum shows the data (points), the background (line "
        "and band), the best window (orange), masks (grey) and fitted artefacts (hatched); isolated events "
        "at its ends are not drawn. The toys' test statistic and the tomography, which draws each window at "
        "its local p-value, are those of the best selection that is no double tag.",
        "note",
    )
    for result in hunt.completed_results:
        for channel in result.channels:
            yield from _build_channel_section(format_source(hunt, result.method, channel.channel), channel)


def _build_channel_section(name: str, result: ChannelResult) -> Iterator[Block]:
    yield Heading(name, 3)
    yield _tabulate_tests(result)
    yield from _list_notes(result.tests, result.variable)
    if not result.is_notable:
        return
    with_toys = [test for test in result.iterate_results() if not test.double_tag]
    best = min(with_toys, key=lambda test: test.validated_p_value.log_p).hunt
    plotters: list[PanelPlotter] = [
        *(partial(_plot_test, test=test, variable=result.variable) for test in result.tests),
        partial(plot_statistic, toys=best.toy_statistics, statistic=-best.bump.local.log_p),
        partial(plot_tomography, hunt=best, mass_label=format_panel_label(result.variable)),
    ]
    if scores := result.scores:
        plotters += [partial(_plot_scores, scores=scores), partial(_plot_sculpting, scores=scores)]
        if any(scores.histories):
            plotters.append(partial(_plot_losses, scores=scores))
    for plot in draw_panel_rows(plotters, "", height=1.7):
        for axes in plot.figure.axes:  # a row may be on a later page than the heading
            axes.set_title(axes.get_title("left") or shorten_label(name, 28), size=7.5)
        yield plot
    if scores and scores.drift:
        columns = sorted(scores.drift, key=scores.drift.__getitem__)[-_MAX_DRIFT_FEATURES:]
        figure, (axes,) = create_figure(panel_height=0.6 + 0.15 * len(columns), left=2, right=1, top=0.05)
        axes.barh(np.arange(len(columns)), [scores.drift[column] for column in columns], color=BLUE)
        axes.set_yticks(np.arange(len(columns)), list(map(shorten_label, columns)))
        axes.tick_params(axis="y", length=0)
        axes.set_xlabel("Kolmogorov distance from the training data")
        yield Plot(figure, "The inputs of the frozen model that drift most.")


def _tabulate_tests(result: ChannelResult) -> Table:
    tests, variable = result.tests, result.variable
    header = ["Selection", "Global", "Local", "Window", "Observed", "Background", "Checks"]
    rows = [
        [
            test.selection,
            format_significance(test.hunt.global_p),
            format_significance(test.hunt.bump.local),
            append_unit(format_window(test.hunt.bump.window), variable),
            f"{test.hunt.bump.observed:,}",
            format_expected(test.hunt),
            "fail" if test.failures else "pass",
        ]
        for test in tests
    ]
    if any(test.sculpting is not None for test in tests):
        header.append("JS")
        for row, test in zip(rows, tests, strict=True):
            row.append("" if test.sculpting is None else f"{test.sculpting:.3f}")
    return Table(header, rows, [index for index, test in enumerate(tests) if test.failures])


def _list_notes(tests: Sequence[SelectionResult], variable: Variable) -> Iterator[Paragraph]:
    for test in tests:
        if exclusions := format_exclusions(test, variable):
            yield Paragraph(f"Artefacts of the spectrum with {test.selection}: {exclusions}.", "note")
    constant_cuts = [
        f"{format_significance(cut.bump.local)} local, {format_significance(cut.global_p)} global and "
        f"JS {cut.sculpting:.3f} ({test.selection})"
        for test in tests
        if (cut := test.classic)
    ]
    if constant_cuts:
        yield Paragraph(
            "The constant-cut procedure (arXiv:2305.15179), which can give false excesses and is no part of "
            f"the verdict, gives {'; '.join(constant_cuts)}.",
            "note",
        )


def _plot_test(axes: Axes, test: SelectionResult, variable: Variable) -> None:
    plot_selection(axes, test, variable)
    if test.double_tag:
        axes.set_title("double tag")
    elif not test.survey:  # a scan's description is too long for a title
        axes.set_title(shorten_label(test.selection))


def _plot_scores(axes: Axes, scores: ScoreSummary) -> None:
    axes.stairs(scores.distribution.counts, scores.distribution.edges, fill=True, color=BLUE)
    set_log_count_axis(axes, Interval(0.5, 2 * scores.distribution.counts.max() + 2))
    axes.set(xlabel="Anomaly score", ylabel="Events / bin")


def _plot_sculpting(axes: Axes, scores: ScoreSummary) -> None:
    axes.plot(scores.percentiles, scores.sculpting_constant, "s--", color=RED, label="Constant cut")
    axes.plot(scores.percentiles, scores.sculpting_flat, "o-", color=BLUE, label="Flat cut")
    axes.margins(y=0.4)
    axes.set(xlabel="Percentile of the cut", ylabel="JS distance", ylim=(0, None))
    axes.legend(loc="upper left")


def _plot_losses(axes: Axes, scores: ScoreSummary) -> None:
    """Draw each loss in one colour, with a line for each fold."""
    names = dict.fromkeys(name for history in scores.histories for name in history)
    for name, colour in zip(names, cycle(COLOURS)):
        for fold, losses in enumerate(history.get(name, []) for history in scores.histories):
            label = None if fold else escape_math(name)
            axes.plot(np.arange(len(losses)) + 1, losses, ".-", color=colour, linewidth=0.8, label=label)
    low, high = axes.get_ylim()
    axes.xaxis.set_major_locator(MaxNLocator(4, integer=True))
    axes.set(xlabel="Epoch", ylabel="Loss of each fold", ylim=(low, high + 0.25 * len(names) * (high - low)))
    axes.legend(loc="upper right", labelspacing=0.1)
