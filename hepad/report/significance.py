"""Where the significance lies: along the mass, in the plane of the jet masses, and among a scan's tests."""

import math
from collections.abc import Iterator, Sequence
from functools import partial
from itertools import cycle

import numpy as np
from matplotlib.axes import Axes
from scipy import special

from hepad.analysis.variable import Variable
from hepad.core.types import Array, Interval
from hepad.report.document import Block, Heading, Paragraph, Plot, Table
from hepad.report.figures import COLOURS, GREY, LINE_STYLES, RED, create_figure, shorten_label
from hepad.report.formatting import (
    append_unit,
    format_number,
    format_probability,
    format_significance,
    format_source,
    format_window,
)
from hepad.report.panels import draw_panel_rows
from hepad.report.selection_spectra import shade_exclusions
from hepad.report.spectra import format_axis_label
from hepad.report.ticks import list_log_ticks, set_mass_axis, set_significance_axis
from hepad.search.hunt import Hunt
from hepad.search.results import ChannelResult, RunnerUp, ScanSurvey
from hepad.stats.bumphunter import Tomography
from hepad.stats.significance import PValue
from hepad.stats.spectrum import select_bins

_RUNNER_UP_COUNT = 5
_METHOD_COLOURS = (*COLOURS[:3], "black", *COLOURS[4:])  # grey is the grid's


def build_significance_section(hunt: Hunt) -> Iterator[Block]:
    """Yield the local p-values of each method of `hunt`, the number of trials, and each scan's runners-up."""
    yield Heading("Local p-values and trials")
    by_channel: dict[str, dict[str, ChannelResult]] = {}
    for result in hunt.completed_results:
        for channel in (channel for channel in result.channels if channel.is_notable):
            by_channel.setdefault(channel.channel, {})[result.method] = channel
    colours = dict(zip((result.method for result in hunt.completed_results), cycle(_METHOD_COLOURS)))
    plotters = [
        partial(_plot_local_p_values, results=results, colours=colours, with_title=len(by_channel) > 1)
        for results in by_channel.values()
    ]
    caption = (
        "The lowest local p-value among each method's selections, in the windows centred at each mass. A "
        "method with more tests reaches lower values by chance; the global p-value corrects for that."
    )
    if any(
        test.double_tag
        for results in by_channel.values()
        for entry in results.values()
        for test in entry.tests
    ):
        caption += " Of the double tags, only a significant peak is drawn."
    yield from draw_panel_rows(plotters, caption, 1, 2.5, left=0.8, right=1.45)
    has_scan = any(entry.best.survey for results in by_channel.values() for entry in results.values())
    yield Paragraph(
        "Each search is one cut, fold or mass segment, or all double tags. The significances are those of "
        "the best search, before the correction for the others. The trials factor is the number of "
        "independent tests that would turn its local p-value into its global one."
        + " A scan weights its tests, so its leading test need not have the lowest local p-value."
        * has_scan,
        "note",
    )
    yield _tabulate_trials(hunt)
    for result in hunt.completed_results:
        for channel in (channel for channel in result.channels if channel.is_notable):
            yield from _build_survey_section(format_source(hunt, result.method, channel.channel), channel)


def compute_local_significances(result: ChannelResult) -> tuple[Array, Array]:
    """Return bin edges, and the highest local Z of the windows of `result` that are centred in each bin.

    Bins that overlap a mask hold NaN, as do those before the first window's centre and after the last.
    """
    tests = [test for test in result.iterate_results() if not test.double_tag or test.peak_mass]
    tomographies = [test.survey.tomography if test.survey else test.hunt.tomography for test in tests]
    # A window that was tested by likelihood ratio has a lower p-value than its tomography shows.
    bumps = [(*test.hunt.bump.window, test.hunt.bump.local.log_p) for test in tests]
    tomographies.append(Tomography(*np.transpose(bumps)))
    low, high, log_p = (
        np.concatenate([getattr(tomography, name) for tomography in tomographies])
        for name in ("low", "high", "log_p")
    )
    # The side bands of different segments may have different edges, but their windows align.
    is_segmented = sum(not test.double_tag for test in result.tests) > 1
    edges = np.unique(np.r_[low, high]) if is_segmented else tests[0].hunt.spectrum.edges
    first, last = np.searchsorted(edges, low), np.searchsorted(edges, high).clip(max=len(edges) - 1) - 1
    z = np.zeros(len(edges) - 1)
    for centres in ((first + last) // 2, (first + last + 1) // 2):
        np.maximum.at(z, centres, -special.ndtri_exp(log_p))
    indices = np.arange(len(z))
    is_outside = (indices < (first + last).min() // 2) | (indices > ((first + last).max() + 1) // 2)
    return edges, np.where(is_outside | select_bins(edges, result.variable.masks), np.nan, z)


def _plot_local_p_values(
    axes: Axes, results: dict[str, ChannelResult], colours: dict[str, str], with_title: bool
) -> None:
    curves = {method: compute_local_significances(result) for method, result in results.items()}
    lines = []
    for (method, (edges, z)), style in zip(curves.items(), cycle(LINE_STYLES[:3]), strict=False):
        centres = (edges[1:] + edges[:-1]) / 2
        lines += axes.plot(centres, z, color=colours[method], linestyle=style)
    all_edges, all_z = (np.concatenate(arrays) for arrays in zip(*curves.values(), strict=True))
    set_mass_axis(axes, Interval(all_edges.min(), all_edges.max()))
    ticks = set_significance_axis(axes, Interval(0, max(5.3, 1.1 * np.nanmax(all_z))))
    axes.set_yticks(ticks, [format_probability(PValue(float(special.log_ndtr(-z)))) for z in ticks])
    axes.invert_yaxis()
    axes.grid(axis="y", color=GREY, linestyle=":", linewidth=0.5)
    for z in ticks:
        label = f"{z:g}\N{GREEK SMALL LETTER SIGMA}"
        axes.text(1.008, z, label, transform=axes.get_yaxis_transform(), va="center", size=8, color="0.3")
    first = next(iter(results.values()))
    shade_exclusions(axes, None, first.variable)
    axes.set(xlabel=format_axis_label(first.variable), ylabel="Local p-value")
    if with_title:
        axes.set_title(shorten_label(f"The {first.channel} channel", 90))
    labels = [shorten_label(method, 15) for method in results]
    axes.legend(lines, labels, loc="upper left", bbox_to_anchor=(1.07, 1.03), handlelength=1.6)


def _tabulate_trials(hunt: Hunt) -> Block:
    rows = []
    for result in hunt.completed_results:
        for channel in result.channels:
            best = channel.best.hunt
            test_count = sum(
                survey.test_count for test in channel.tests if (survey := test.survey or test.double_tag)
            )
            rows.append(
                (
                    format_source(hunt, result.method, channel.channel),
                    len(channel.tests),
                    f"{test_count:,}" if test_count else "\N{EN DASH}",
                    format_significance(best.bump.local),
                    format_significance(best.global_p),
                    _format_trials_factor(best.bump.local, best.global_p),
                )
            )
    return Table(("Method", "Searches", "Tests of a scan", "Local", "Global", "Trials factor"), rows)


def _format_trials_factor(local: PValue, corrected: PValue) -> str:
    """Return the number of independent tests that would turn the p-value `local` into `corrected`."""
    if max(local.p, corrected.p) > 0.99:
        return ""
    log_rates = [p.log_p if p.p < 1e-9 else math.log(-math.log1p(-p.p)) for p in (local, corrected)]
    factor = float(f"{math.exp(min(log_rates[1] - log_rates[0], 700)):.2g}")
    return ("≤ " if corrected.is_bound else "") + (f"{factor:,.0f}" if 10 <= factor < 1e12 else f"{factor:g}")


def _build_survey_section(name: str, result: ChannelResult) -> Iterator[Block]:
    surveys = [test.survey for test in result.tests if test.survey]
    if not surveys:
        return
    yield Heading(f"{name}: the other tests", 3)
    if len(surveys[0].grid_log_p) > 2:
        figure, (axes,) = create_figure(panel_height=3.1, left=1.6, right=1.4, top=0.08)
        _plot_jet_mass_map(axes, surveys[0], result.variable)
        yield Plot(
            figure,
            "The highest local significance at each pair of jet masses that the scan tried, in any window "
            "and for any substructure. The circle marks the highest. Neighbouring cells share events.",
        )
    runners_up = [entry for survey in surveys for entry in survey.runners_up]
    if runners_up:
        yield Paragraph(
            "The runners-up are the next tests, in the order of their weighted p-values, that share few "
            "events with a better one. None is a claim: among so many tests, high local significances "
            "arise by chance, and a strong signal also raises the tests next to it.",
            "note",
        )
        best = sorted(runners_up, key=lambda entry: entry.local.log_p)[:_RUNNER_UP_COUNT]
        yield _tabulate_runners_up(best, result.variable)


def _plot_jet_mass_map(axes: Axes, survey: ScanSurvey, variable: Variable) -> None:
    masses, indices = np.unique(survey.grid_positions, return_inverse=True)
    heavy, light = indices.reshape(-1, 2).T
    z = np.full((len(masses), len(masses)), np.nan)
    z[light, heavy] = np.maximum(-special.ndtri_exp(survey.grid_log_p), 0)
    z_max = max(6.0, np.nanmax(z))
    mesh = axes.pcolormesh(
        masses, masses, z, shading="nearest", cmap="viridis", vmin=0, vmax=z_max, edgecolors="face", lw=0.3
    )
    highest = survey.grid_positions[survey.grid_log_p.argmin()]
    axes.plot(*highest, "o", color=RED, fillstyle="none", markersize=13, clip_on=False)
    limits = Interval(*axes.get_xlim())
    ticks = list_log_ticks(limits, 9)
    axes.set(xscale="log", yscale="log", xlim=limits, ylim=limits)  # the grid's step grows with the mass
    for axis in (axes.xaxis, axes.yaxis):
        axis.set_ticks(ticks, [f"{tick:g}" for tick in ticks])
    axes.minorticks_off()
    axes.set(xlabel=f"Heavy jet mass [{variable.unit}]", ylabel=f"Light jet mass [{variable.unit}]")
    axes.figure.colorbar(mesh, cax=axes.inset_axes((1.03, 0, 0.04, 1)), label="Local Z")


def _tabulate_runners_up(runners_up: Sequence[RunnerUp], variable: Variable) -> Table:
    rows = [
        (
            entry.description,
            append_unit(format_window(entry.window), variable),
            f"{entry.observed:,}",
            format_number(entry.expected, 3),
            format_significance(entry.local),
        )
        for entry in runners_up
    ]
    return Table(("Selection", "Window", "Observed", "Expected", "Local"), rows)
