"""Limits against one mass, and maps of them against two."""

import numpy as np
from matplotlib.axes import Axes
from matplotlib.colors import LogNorm
from matplotlib.figure import Figure
from matplotlib.ticker import LogLocator, NullFormatter, StrMethodFormatter

from hepad.core.types import Array
from hepad.report.figures import BAND_COLOURS, PURPLE, RED, create_figure
from hepad.report.formatting import format_number
from hepad.review.exclusion import LimitSet

_MIN_MASS_STEP = 1.03  # the ratio of neighbouring masses above which signals are joined by lines
_MAX_ANNOTATED_CELLS = 100


def draw_limit_curve(points: LimitSet) -> Figure:
    """Return the limits of `points`, which are in rising order of their generated masses, as lines."""
    figure, (axes,) = create_figure(panel_height=4.2, left=0.65)
    _plot_lines(axes, points, points.masses)
    _plot_markers(axes, points, points.masses, "-")
    axes.set(xlim=points.masses[[0, -1]], xlabel=_append_unit("Generated mass", points))
    return figure


def draw_signal_limits(points: LimitSet, numbers: list[int], x_label: str) -> Figure:
    """Return the limits of `points`, which are in rising order of mass and are labelled with `numbers`.

    Signals of distinct masses are drawn as lines, and any others as separate boxes.
    """
    figure, (axes,) = create_figure(panel_height=3.3, left=0.65)
    masses = points.masses
    span = max(np.ptp(masses), 0.2 * masses[0])
    if len(masses) > 3 and np.all(masses[1:] > _MIN_MASS_STEP * masses[:-1]):
        _plot_lines(axes, points, masses)
        _plot_markers(axes, points, masses, "-")
    else:
        width = span / max(25, 2 * len(masses))
        for index in range(1, len(masses)):  # boxes at nearly the same mass lie side by side
            masses[index] = max(masses[index], masses[index - 1] + 1.15 * width)
        _plot_boxes(axes, points, masses, width)
        _plot_markers(axes, points, masses, "")
    lows = np.fmin(points.expected[:, 0], points.observed)
    for number, position, low in zip(numbers, masses, lows, strict=True):
        axes.annotate(str(number), (position, low), (0, -10), textcoords="offset points", ha="center")
    centre = (masses[0] + masses[-1]) / 2
    half_range = 0.6 * max(span, np.ptp(masses))
    axes.set(xlim=(centre - half_range, centre + half_range), xlabel=x_label)
    return figure


def draw_limit_map(points: LimitSet) -> Figure:
    """Return the observed and the expected limits of `points`, in a cell for each pair of daughter masses."""
    panels = {"Observed": points.observed} if points.has_observed else {}
    panels["Median expected"] = points.expected[:, 2]
    figure, all_axes = create_figure(len(panels), panel_height=3.3, left=0.65)
    pairs = np.array([entry.settings.daughter_masses for entry in points.signals])
    (x_masses, columns), (y_masses, rows) = (np.unique(masses, return_inverse=True) for masses in pairs.T)
    norm = LogNorm(np.min(list(panels.values())) / 1.05, np.max(list(panels.values())) * 1.05)
    for axes, (title, limits) in zip(all_axes, panels.items(), strict=True):
        cells = np.full((len(y_masses), len(x_masses)), np.nan)
        cells[rows, columns] = limits
        mesh = axes.pcolormesh(range(len(x_masses)), range(len(y_masses)), cells, norm=norm, cmap="viridis")
        for column, row, limit, theory in zip(columns, rows, limits, points.theory, strict=True):
            if cells.size <= _MAX_ANNOTATED_CELLS:
                colour = "black" if norm(limit) > 0.55 else "white"
                axes.text(
                    column, row, format_number(limit, 2), color=colour, ha="center", va="center", size=7
                )
            if limit < theory:
                axes.bar(column, 0.86, 0.86, row - 0.43, fill=False, edgecolor=RED, linewidth=1.3)
        axes.set_xticks(
            range(len(x_masses)), [f"{mass:g}" for mass in x_masses], rotation=90 * (len(x_masses) > 6)
        )
        axes.set_yticks(range(len(y_masses)), [f"{mass:g}" for mass in y_masses])
        axes.tick_params(length=0)
        axes.set(
            title=f"{title} limit [{'fb' if points.luminosity else 'events'}]",
            xlim=(-0.5, len(x_masses) - 0.5),
            ylim=(-0.5, len(y_masses) - 0.5),
            xlabel=_append_unit("Mass of the first daughter", points),
            ylabel=_append_unit("Mass of the second daughter", points),
        )
        if cells.size > _MAX_ANNOTATED_CELLS:
            figure.colorbar(mesh, ax=axes)
    return figure


def _append_unit(label: str, points: LimitSet) -> str:
    unit = points.signals[0].leading.variable.unit
    return f"{label} [{unit}]" if unit else label


def _plot_lines(axes: Axes, points: LimitSet, masses: Array) -> None:
    bands = points.expected
    for index, (label, colour) in enumerate(BAND_COLOURS.items()):
        axes.fill_between(
            masses, bands[:, index], bands[:, -1 - index], color=colour, linewidth=0, label=label
        )
    axes.plot(masses, bands[:, 2], "k--", label="Median expected")


def _plot_boxes(axes: Axes, points: LimitSet, masses: Array, width: float) -> None:
    bands = points.expected
    for index, (label, colour) in enumerate(BAND_COLOURS.items()):
        axes.bar(
            masses, bands[:, -1 - index] - bands[:, index], width, bands[:, index], color=colour, label=label
        )
    axes.hlines(bands[:, 2], masses - width / 2, masses + width / 2, "k", "--", label="Median expected")


def _plot_markers(axes: Axes, points: LimitSet, masses: Array, line_style: str) -> None:
    """Add the observed, the inclusive and the theory's values, the legend and the y axis."""
    if points.has_observed:
        axes.plot(masses, points.observed, f"ko{line_style}", markersize=4.5, label="Observed", clip_on=False)
    if np.any(np.isfinite(points.inclusive) & (points.inclusive != points.expected[:, 2])):
        style = "s:" if line_style else "s"
        axes.plot(masses, points.inclusive, style, color=PURPLE, markersize=3, label="Inclusive, expected")
    if points.has_theory:
        is_known = np.isfinite(points.theory)
        axes.plot(masses[is_known], points.theory[is_known], line_style or "D", color=RED, label="Theory")
    values = np.r_[points.expected.ravel(), points.observed, points.inclusive, points.theory]
    bottom, top = np.nanmin(values), np.nanmax(values)
    ratio = max(top / bottom, 10)
    axes.set(
        yscale="log",
        ylim=(bottom / ratio**0.12, top * ratio**0.3),
        ylabel="95% CL limit on the " + ("cross section [fb]" if points.luminosity else "signal events"),
    )
    axes.yaxis.set_major_locator(LogLocator(subs=(1, 2, 5) if top < 300 * bottom else (1,)))
    axes.yaxis.set_major_formatter(StrMethodFormatter("{x:g}"))
    axes.yaxis.set_minor_formatter(NullFormatter())
    axes.legend(loc="upper center", ncols=3)
