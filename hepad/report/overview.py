"""The overview of a hunt in many spectra: a map of significance, and the distribution of their p-values."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from os.path import commonprefix

import numpy as np
from matplotlib.axes import Axes
from scipy import stats

from hepad.core.types import Array, Interval
from hepad.report.document import Block, Heading, Paragraph, Plot, Table
from hepad.report.figures import BLUE, GREY, RED, create_figure, shorten_label
from hepad.report.formatting import append_unit, format_significance, format_window
from hepad.report.significance import compute_local_significances
from hepad.report.ticks import set_log_count_axis, set_mass_axis
from hepad.search.combination.coverage import list_channel_findings, list_untested_spectra
from hepad.search.hunt import Hunt
from hepad.search.results import ChannelResult
from hepad.search.threshold_maximum import THRESHOLD_MAXIMUM
from hepad.stats.spectrum import select_bins

_LABELLED_ROW_COUNT = 30
_MAX_LABEL_LENGTH = 48
_ROW_HEIGHT = 0.11  # inches
_OTHER_ROWS_SPAN = 6  # all further variables together take the height of this many rows
_MAX_OTHER_ROWS = 120  # about their height in pixels; further variables share a row
_MAP_COLUMN_COUNT = 600
_MAX_MAP_Z = 6.0
_MIN_PLOTTED_P = 1e-4
_LEADING_CHANNEL_COUNT = 3
_MAX_LISTED_FAILURES = 20
_MAX_LISTED_NAMES = 60


def build_overview_section(hunt: Hunt) -> Iterator[Block]:
    """Yield the map of local significance by variable and mass, and the distribution of p-values."""
    curves = _collect_curves([channel for result in hunt.results for channel in result.channels])
    row_count = min(len(curves), _LABELLED_ROW_COUNT + _OTHER_ROWS_SPAN)
    label_width = 0.3 + 0.052 * min(max(map(len, curves)), _MAX_LABEL_LENGTH)
    figure, (axes,) = create_figure(
        panel_height=0.55 + _ROW_HEIGHT * max(row_count, 8), left=label_width, right=0.7, top=0.08
    )
    _plot_map(axes, curves, hunt)
    yield Plot(
        figure,
        "The highest local significance of the windows centred at each mass, in any region and selection. "
        "The most significant variable is first. Red circles mark the excesses. White is not searched, or is "
        "the maximum that pT thresholds give.",
    )
    findings = [finding for finding in list_channel_findings(hunt.results) if not finding.test.failures]
    if findings:
        figure, (axes,) = create_figure(panel_height=2.0, left=label_width, right=0.7, top=0.08)
        _plot_p_values(axes, np.array([finding.global_p.p for finding in findings]))
        yield Plot(
            figure,
            f"The p-values of the {len(findings):,} searches that pass their checks, one for each spectrum "
            "and method, each corrected for its own trials. Independent spectra of background lie within the "
            "band 95% of the time; those that share events scatter more. Conservative p-values lie below it.",
        )


def build_appearances_section(hunt: Hunt) -> Iterator[Block]:
    """Yield the other spectra in which each excess of `hunt` appears."""
    for excess in hunt.excesses:
        if excess.appearances:
            window = append_unit(format_window(excess.test.hunt.bump.window), excess.variable)
            others = "; ".join(
                f"{entry.channel} at {format_window(entry.test.hunt.bump.window)} "
                f"({format_significance(entry.global_p)})"
                for entry in excess.appearances
            )
            yield Paragraph(f"The excess in {excess.channel} at {window} also appears in: {others}.", "note")


def build_untested_section(hunt: Hunt) -> Iterator[Block]:
    """Yield the spectra of `hunt` whose checks fail, and those that no method could run on."""
    untested = list_untested_spectra(hunt.results)
    failures = [entry for entry in untested if entry.has_failed_check]
    skipped = [entry for entry in untested if not entry.has_failed_check]
    if untested:
        yield Heading("Spectra that could not be tested", 3)
    if failures:
        yield Paragraph(
            f"Searches whose background fails a check: {len(failures):,}. Each counts as a trial and claims "
            "nothing, so it may hide a signal. The JSON result lists them all."
        )
        rows = [(entry.channel, entry.method, entry.reason) for entry in failures[:_MAX_LISTED_FAILURES]]
        yield Table(("Spectrum", "Method", "Failed check"), rows)
    if skipped:
        names = ", ".join(entry.channel for entry in skipped[:_MAX_LISTED_NAMES])
        omitted = ", and others" if len(skipped) > _MAX_LISTED_NAMES else ""
        yield Paragraph(
            f"Spectra that no method could run on: {len(skipped):,} ({names}{omitted}). The JSON result has "
            f"each one's reason, such as “{skipped[0].reason}”.",
            "note",
        )


def list_leading_channels(hunt: Hunt) -> list[str]:
    """Return a channel for each of the few leading quantities, starting with those of the excesses."""
    ranked = sorted(list_channel_findings(hunt.results), key=lambda finding: finding.global_p.log_p)
    by_quantity: dict[str, str] = {}
    for finding in (hunt.finding, *hunt.excesses, *ranked):
        by_quantity.setdefault(finding.variable.quantity, finding.channel)
    return list(by_quantity.values())[:_LEADING_CHANNEL_COUNT]


def _collect_curves(channels: Sequence[ChannelResult]) -> dict[str, list[tuple[Array, Array]]]:
    """Return the bin edges and local significances of `channels` by variable, the most significant first."""
    curves = defaultdict(list)
    for channel in sorted(channels, key=lambda channel: channel.best.validated_p_value.log_p):
        edges, z = compute_local_significances(channel)
        exclusions = (exclusion for test in channel.tests for exclusion in test.exclusions)
        z[
            select_bins(edges, [entry.interval for entry in exclusions if entry.reason == THRESHOLD_MAXIMUM])
        ] = np.nan
        curves[channel.variable.column].append((edges, z))
    return curves


def _plot_map(axes: Axes, curves: dict[str, list[tuple[Array, Array]]], hunt: Hunt) -> None:
    all_edges = np.concatenate([edges for entries in curves.values() for edges, _ in entries])
    set_mass_axis(axes, limits := Interval(all_edges.min(), all_edges.max()))
    make_grid = np.geomspace if axes.get_xscale() == "log" else np.linspace
    grid = make_grid(*limits, _MAP_COLUMN_COUNT + 1)
    values = np.array(
        [np.fmax.reduce([_resample_curve(*curve, grid) for curve in row]) for row in curves.values()]
    )
    names = list(curves)[:_LABELLED_ROW_COUNT]
    other_count = len(curves) - len(names)
    other_span = min(other_count, _OTHER_ROWS_SPAN)
    other_starts = np.linspace(len(names), len(curves), min(other_count, _MAX_OTHER_ROWS), endpoint=False)
    values = np.fmax.reduceat(values, np.r_[: len(names), other_starts].astype(int))
    other_edges = np.linspace(len(names), len(names) + other_span, len(other_starts) + 1)
    row_edges = np.r_[: len(names), other_edges]
    mesh = axes.pcolormesh(grid, row_edges, values, vmin=0, vmax=_MAX_MAP_Z, cmap="viridis", rasterized=True)
    axes.figure.set_dpi(200)  # of the rasterised mesh
    positions = list(np.arange(len(names)) + 0.5)
    labels = _abbreviate_names(names)
    if other_count:
        positions.append(len(names) + other_span / 2)
        labels.append(f"{other_count:,} more")
    axes.set_yticks(positions, labels, size=6.5)
    axes.tick_params(axis="y", length=0)
    axes.set_ylim(row_edges[-1], 0)
    for excess in hunt.excesses:
        if excess.variable.column in names:
            centre = np.mean(excess.test.hunt.bump.window)
            axes.plot(
                centre, names.index(excess.variable.column) + 0.5, "o", color=RED, fillstyle="none", ms=8
            )
    units = {channel.variable.unit for result in hunt.results for channel in result.channels}
    axes.set_xlabel("Mass [GeV]" if units == {"GeV"} else "Mass")
    axes.figure.colorbar(mesh, cax=axes.inset_axes((1.02, 0, 0.025, 1)), label="Local Z", extend="max")


def _abbreviate_names(names: list[str]) -> list[str]:
    """Return `names` as labels. Long ones first lose the start and the end that all of them share."""
    if len(names) > 1 and max(map(len, names)) > _MAX_LABEL_LENGTH:
        start = len(commonprefix(names))  # noqa: RUF071 - these are no paths
        end = len(commonprefix([name[start:][::-1] for name in names]))  # noqa: RUF071
        names = [f"…{name[start : len(name) - end]}…" for name in names]
    return [shorten_label(name, _MAX_LABEL_LENGTH) for name in names]


def _resample_curve(edges: Array, z: Array, grid: Array) -> Array:
    """Return the highest of `z` among the bins of `edges` that overlap each cell of `grid`; NaN outside."""
    centres = (grid[1:] + grid[:-1]) / 2
    values = np.r_[np.nan, z, np.nan][np.searchsorted(edges, centres)]
    cells = np.searchsorted(grid, (edges[1:] + edges[:-1]) / 2) - 1  # for bins that are narrower than a cell
    np.fmax.at(values, cells, z)
    return values


def _plot_p_values(axes: Axes, p_values: Array) -> None:
    count = len(p_values)
    lowest = min(_MIN_PLOTTED_P, 0.1 / count) if count > 100 else 0.01 / count
    thresholds = np.geomspace(1, lowest, 400)
    low, high = stats.binom.interval(0.95, count, thresholds)
    axes.fill_between(thresholds, low, high, color=GREY, alpha=0.35, linewidth=0, label="95% of backgrounds")
    axes.plot(thresholds, count * thresholds, color="black", linestyle="--", linewidth=0.9, label="Expected")
    observed = np.searchsorted(np.sort(p_values), thresholds, "right")
    axes.step(thresholds, observed, color=BLUE, where="post", label="Observed")
    axes.set(xscale="log", xlim=(1, lowest), xlabel="p-value", ylabel="Searches with p below it")
    set_log_count_axis(axes, Interval(0.5, 1.5 * count))
    axes.legend(loc="upper right", ncols=3)
