"""The spectrum of one selection of a hunt, with its excesses, masks and excluded intervals."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np
from matplotlib.axes import Axes

from hepad.analysis.variable import Variable
from hepad.core.types import Interval
from hepad.report.figures import GREY, RED, add_lower_panel, shorten_label
from hepad.report.formatting import format_mass, list_artefacts
from hepad.report.spectra import (
    PULL_PANEL_FRACTION,
    add_spectrum_legend,
    find_filled_bins,
    format_axis_label,
    plot_data_and_background,
    plot_pulls,
)
from hepad.search.hunt import Hunt
from hepad.search.results import SelectionResult
from hepad.stats.bumphunter import BumpHunt
from hepad.stats.spectrum import Spectrum, select_bins

_LABEL_SPACING = 0.022  # between the labels of neighbouring peaks, as a fraction of the axis
_LABEL_OFFSET = 0.05  # above a peak, as a fraction of the axis
_MAX_LABEL_BASE = 0.7  # of a vertical label, as a fraction of the axis
_MAX_PANEL_LABEL_LENGTH = 26
_ZOOM_MARGIN = 6  # the fewest bins on each side of a magnified window


def plot_leading_spectrum(axes: Axes, hunt: Hunt) -> slice:
    """Draw the leading selection of `hunt` on `axes`, and mark each of its excesses with the fitted mass.

    Each bin's significance is drawn below. Returns the bins that are shown.
    """
    finding = hunt.finding
    test, variable = finding.test, finding.variable
    source = finding.method, finding.channel, test.selection
    peaks = [e.test for e in hunt.excesses if (e.method, e.channel, e.test.selection) == source]
    windows = [peak.hunt.bump.window for peak in peaks or [test]]
    result, bins = _remove_masked_bins(test.hunt, variable), find_filled_bins(test.hunt, windows)
    lower = add_lower_panel(axes, PULL_PANEL_FRACTION)
    plot_data_and_background(axes, result, bins, windows)
    plot_pulls(lower, result, bins, windows)
    for panel in (axes, lower):
        shade_exclusions(panel, test, variable)
    lower.set_xlabel(format_axis_label(variable))
    _label_peaks(axes, result, peaks, variable)
    add_spectrum_legend(axes, loc="lower right", bbox_to_anchor=(1, 1), ncols=6, borderaxespad=0)
    return bins


def plot_selection(axes: Axes, test: SelectionResult, variable: Variable, *, zoom: bool = False) -> None:
    """Draw the spectrum of `test` in `variable` on `axes`; with `zoom`, only near its window."""
    further = [] if zoom else [entry for entry in test.further if entry.selection == test.selection]
    windows = [entry.hunt.bump.window for entry in (test, *further)]
    bins = find_filled_bins(test.hunt, windows)
    if zoom:
        low, high = np.searchsorted(test.hunt.spectrum.edges, windows[0]).tolist()
        margin = max(_ZOOM_MARGIN, 3 * (high - low) // 2)
        bins = slice(max(low - margin, bins.start), min(high + margin, bins.stop))
    plot_data_and_background(axes, _remove_masked_bins(test.hunt, variable), bins, windows)
    shade_exclusions(axes, test, variable)
    axes.set_xlabel(format_panel_label(variable))


def format_panel_label(variable: Variable) -> str:
    """Return the axis label of `variable` for a small panel, in which a long name is shortened."""
    is_long = not variable.symbol and len(variable.column) > _MAX_PANEL_LABEL_LENGTH
    return shorten_label(variable.column, _MAX_PANEL_LABEL_LENGTH) if is_long else format_axis_label(variable)


def shade_exclusions(axes: Axes, test: SelectionResult | None, variable: Variable) -> None:
    """Shade the masks of `variable`, and hatch the artefacts of `test`, within the x axis."""
    limits = Interval(*axes.get_xlim())
    for mask in variable.masks:
        if mask.low < limits.high and mask.high > limits.low:
            axes.axvspan(*mask, color="0.85", linewidth=0, label="Masked", zorder=0.5)
    for artefact in list_artefacts(test) if test else ():
        if artefact.interval.low > limits.low or artefact.interval.high < limits.high:
            style: dict[str, Any] = {
                "fill": False,
                "color": GREY,
                "hatch": "//////",
                "lw": 0.4,
                "zorder": 0.5,
            }
            axes.axvspan(*artefact.interval, label="Artefact", **style)
    axes.set_xlim(limits)


def _remove_masked_bins(hunt: BumpHunt, variable: Variable) -> BumpHunt:
    """Return `hunt` with no data and no background in the bins that overlap a mask of `variable`."""
    is_masked, spectrum = select_bins(hunt.spectrum.edges, variable.masks), hunt.spectrum
    if not is_masked.any():
        return hunt
    background = hunt.background and replace(hunt.background, expected=hunt.background.expected * ~is_masked)
    return replace(
        hunt,
        spectrum=Spectrum(
            spectrum.model.mask_bins(is_masked),
            spectrum.observed * ~is_masked,
            spectrum.expected * ~is_masked,
        ),
        background=background,
    )


def _label_peaks(axes: Axes, hunt: BumpHunt, peaks: Sequence[SelectionResult], variable: Variable) -> None:
    """Write the fitted mass above each of `peaks`. Several labels are vertical, and moved apart."""
    to_axes, previous_x = axes.transData + axes.transAxes.inverted(), -1.0
    for mass, window in sorted((peak.peak_mass, peak.hunt.bump.window) for peak in peaks if peak.peak_mass):
        count = hunt.spectrum.observed[select_bins(hunt.spectrum.edges, [window])].max()
        x, y = to_axes.transform((mass, count + np.sqrt(count) + 1))
        if len(peaks) > 2 and y > _MAX_LABEL_BASE:  # beside the peak, since above it would reach the legend
            previous_x = max(previous_x, x)
            y = _MAX_LABEL_BASE
        previous_x = max(x, previous_x + _LABEL_SPACING)
        axes.plot(
            [x, previous_x], [y + 0.01, y + _LABEL_OFFSET - 0.01], color=RED, lw=0.6, transform=axes.transAxes
        )
        axes.text(
            previous_x,
            y + _LABEL_OFFSET,
            format_mass(mass, window, variable),
            transform=axes.transAxes,
            color=RED,
            rotation=90 if len(peaks) > 2 else 0,
            ha="center",
            va="bottom",
        )
