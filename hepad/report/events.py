"""The events of the leading excess against the side bands: their features, directions and runs."""

from collections.abc import Iterator
from functools import partial

import numpy as np
from matplotlib.axes import Axes
from matplotlib.ticker import MaxNLocator
from scipy import stats

from hepad.report.document import Block, Heading, Paragraph, Plot
from hepad.report.figures import BLUE, GREY, RED, create_figure, escape_math, shorten_label
from hepad.report.formatting import append_unit, format_window
from hepad.report.panels import draw_panel_rows
from hepad.report.spectra import plot_counts
from hepad.search.diagnostics import Diagnostics, DirectionMap, FeatureComparison, RunRates
from hepad.search.verdict import Finding

_MAX_FEATURES = 9
_MAX_DIRECTIONS = 6
_MAX_RUN_LABELS = 8
_ONE_SIGMA = 0.6827  # the coverage of an error bar


def build_selected_events_section(finding: Finding, diagnostics: Diagnostics) -> Iterator[Block]:
    """Yield the histograms `diagnostics` of the events in the selection and window of `finding`."""
    if diagnostics.features or diagnostics.directions or diagnostics.runs:
        yield from _build_histograms_section(finding, diagnostics)
    elif finding.is_claim:
        yield Heading("Detector effects")
    if finding.is_claim and not diagnostics.directions:
        yield Paragraph(
            "No eta and phi were read, so this report cannot rule out a fault in one region of the detector. "
            "They come from jet momenta, or from --feature columns such as eta1 and phi1."
        )
    if finding.is_claim and not diagnostics.runs:
        yield Paragraph(
            "The events have no run numbers, or too few runs to compare, so this report cannot rule out a "
            "fault in one period of data taking."
        )


def _build_histograms_section(finding: Finding, diagnostics: Diagnostics) -> Iterator[Block]:
    window, below, above = (
        append_unit(format_window(interval), finding.variable)
        for interval in (finding.test.hunt.bump.window, *diagnostics.sidebands)
    )
    selection = "with the same selection"
    if not diagnostics.has_selected_sidebands:
        selection = "with no selection, since too few there pass it. So the selection alone makes them differ"
    yield Heading("The selected events against the side bands")
    yield Paragraph(
        f"The {diagnostics.selected_count:,} events in the leading selection and window ({window}) are "
        f"compared with the side bands: the {diagnostics.sideband_count:,} events in {below} and "
        f"{above}, {selection}." + ("" if finding.is_claim else " No excess is claimed.")
    )
    if features := diagnostics.features[:_MAX_FEATURES]:
        plotters = [
            partial(_plot_feature, feature=feature, with_legend=feature is features[0])
            for feature in features
        ]
        subject = f"The {len(features)} of {len(diagnostics.features)} features that differ most"
        yield from draw_panel_rows(
            plotters,
            f"{subject if len(features) < len(diagnostics.features) else 'The features'}, in order of their "
            "Kolmogorov distance D. The side bands are scaled to the selected events, and the end bins "
            "include the tails.",
            column_count=2 if len(features) in (2, 4) else 3,
            height=1.75,
        )
    if directions := diagnostics.directions[:_MAX_DIRECTIONS]:
        yield from draw_panel_rows(
            [partial(_plot_directions, directions=entry) for entry in directions],
            f"The directions of {len(directions[0].points):,} selected events (points), over the density of "
            "the side bands. A detector fault would concentrate them in one cell. Each title gives the "
            "fraction of the selected events in their fullest cell, and that of the side bands there.",
            column_count=2 if len(directions) in (1, 2, 4) else 3,
            height=2.3,
        )
    if runs := diagnostics.runs:
        figure, (axes,) = create_figure(panel_height=1.9, top=0.08, right=0.25)
        _plot_run_rates(axes, runs)
        p_value = f"p = {runs.p_value:.2g}" if runs.p_value > 1e-300 else "p < 1e-300"
        yield Plot(
            figure,
            f"The selected events as a fraction of both samples, in {len(runs.runs)} groups of consecutive "
            f"runs, with binomial errors. A χ² test of a constant rate gives {p_value}. A detector fault, "
            "or a change of trigger, would make it vary.",
        )


def _plot_feature(axes: Axes, feature: FeatureComparison, with_legend: bool) -> None:
    scaled = feature.sidebands * feature.selected.sum() / feature.sidebands.sum()
    axes.stairs(scaled, feature.edges, fill=True, color=BLUE, alpha=0.4, label="Side bands")
    plot_counts(axes, feature.edges, feature.selected)
    top = max(scaled.max(), feature.selected.max() + np.sqrt(feature.selected.max()) + 1)
    axes.set(xlabel=shorten_label(feature.column), ylabel="Events / bin", title=f"D = {feature.distance:.2f}")
    axes.set(xlim=feature.edges[[0, -1]], ylim=(0, top * (1.45 if with_legend else 1.1)))
    if with_legend:
        handles = axes.get_legend_handles_labels()[0]
        axes.legend(
            handles,
            ["Side bands", "Selected"],
            loc="upper center",
            ncols=2,
            columnspacing=0.6,
            handlelength=1,
            handletextpad=0.3,
        )


def _plot_directions(axes: Axes, directions: DirectionMap) -> None:
    density = directions.sidebands / directions.sidebands.sum()
    edges = directions.eta_edges, directions.phi_edges
    axes.pcolormesh(*edges, density.T, cmap="Blues", vmin=0, vmax=1.5 * density.max())
    axes.plot(*directions.points.T, ".", color=RED, markersize=3 if len(directions.points) < 200 else 1.8)
    max_cell = directions.selected.argmax()
    fraction = directions.selected.flat[max_cell] / directions.selected.sum()
    eta, phi = map(escape_math, directions.columns)
    axes.set(xlabel=eta, ylabel=phi, title=f"Fullest cell: {fraction:.1%} ({density.flat[max_cell]:.1%})")


def _plot_run_rates(axes: Axes, runs: RunRates) -> None:
    selected, totals = runs.selected, runs.selected + runs.sidebands
    positions, fractions = np.arange(len(selected)), selected / totals
    intervals = [
        stats.binomtest(count, total).proportion_ci(_ONE_SIGMA)
        for count, total in zip(selected.tolist(), totals.tolist(), strict=True)
    ]
    axes.errorbar(positions, fractions, np.abs(np.transpose(intervals) - fractions), fmt="ko", linewidth=0.8)
    axes.axhline(selected.sum() / totals.sum(), color=GREY, linestyle="--")
    step = -(-len(positions) // _MAX_RUN_LABELS)
    axes.set_xticks(positions[::step], [str(first) for first in runs.runs[::step, 0]])
    axes.yaxis.set_major_locator(MaxNLocator(4))
    axes.margins(y=0.3)
    axes.set(xlabel=f"First {escape_math(runs.column)} of the group", ylabel="Selected fraction")
    axes.set_ylim(bottom=max(axes.get_ylim()[0], 0))
