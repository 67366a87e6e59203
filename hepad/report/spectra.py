"""Figures of one BumpHunter result. Each draws on the axes that it is given."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from mplhep.error_estimation import poisson_interval

from hepad.analysis.variable import Variable
from hepad.core.types import Array, Interval
from hepad.report.figures import BLUE, GREY, ORANGE, RED, add_lower_panel, escape_math
from hepad.report.ticks import set_log_count_axis, set_mass_axis, set_significance_axis
from hepad.stats.bumphunter import BumpHunt, Histogram, Injection
from hepad.stats.goodness import compute_pulls
from hepad.stats.permutation import INDEPENDENT_JETS

PULL_PANEL_FRACTION = 0.24
SIGNIFICANCE_NOTE = (  # for a spectrum that is drawn with its side-band fit
    "The quoted significances allow the background to follow an excess, so they can be lower than these "
    "counts suggest."
)
_DIJET_LABEL = "$m_{jj}$ [GeV]"
_MAX_LINEAR_COUNT = 30  # in the fullest bin
_MIN_LINEAR_FRACTION = 0.2  # of the fullest bin, in the emptiest
_MIN_LOG_COUNT = 0.3
_MAX_LINEAR_TOMOGRAPHY_Z = 30  # a linear axis would hide every window but the best
_TOP_MARGIN = 0.3  # for the legend, as a fraction of the data's extent


def format_axis_label(variable: Variable) -> str:
    """Return the axis label of `variable`, in which a column's name is never read as TeX."""
    name = f"${variable.symbol}$" if variable.symbol else escape_math(variable.column)
    return f"{name} [{variable.unit}]" if variable.unit else name


def plot_spectrum(axes: Axes, hunt: BumpHunt, mass_label: str = _DIJET_LABEL) -> None:
    """Draw the data, the background and the best window of `hunt` on `axes`, with each bin's significance.

    The significances take the lowest quarter of `axes`, whose x axis is labelled `mass_label`.
    """
    lower = add_lower_panel(axes, PULL_PANEL_FRACTION)
    bins, windows = find_filled_bins(hunt), [hunt.bump.window]
    plot_data_and_background(axes, hunt, bins, windows)
    plot_pulls(lower, hunt, bins, windows)
    lower.set_xlabel(mass_label)
    is_peak_right = hunt.spectrum.edges[hunt.spectrum.observed.argmax()] > np.mean(axes.get_xlim())
    add_spectrum_legend(axes, loc="upper left" if is_peak_right else "upper right", fontsize="small")


def find_filled_bins(hunt: BumpHunt, windows: Sequence[Interval] = ()) -> slice:
    """Return the bins of `hunt` without the empty ones and the isolated events at either end.

    They include the best window and `windows`, each with as many bins again on both sides.
    """
    edges, is_filled = hunt.spectrum.edges, hunt.spectrum.observed > 0
    is_plotted = is_filled & (np.convolve(is_filled, np.ones(7))[3:-3] >= 3)
    narrow_windows = _drop_whole_range(hunt, (hunt.bump.window, *windows))
    for window in narrow_windows if is_plotted.any() else (hunt.bump.window, *windows):
        low, high = np.searchsorted(edges, window)
        is_plotted[max(2 * low - high, 0) : 2 * high - low] = True
    indices = np.flatnonzero(is_plotted)
    return slice(int(indices[0]), int(indices[-1]) + 1)


def plot_data_and_background(axes: Axes, hunt: BumpHunt, bins: slice, windows: Sequence[Interval]) -> None:
    """Draw the `bins` of `hunt` on `axes`, with the background's uncertainty band, and shade `windows`."""
    edges, observed, expected, error = _read_bins(hunt, bins)
    is_fitted = hunt.background is not None and hunt.spectrum.background != INDEPENDENT_JETS
    label = "Side-band fit" if is_fitted else "Background"
    axes.stairs(expected, edges, baseline=None, color=BLUE, linewidth=1.1, label=label, zorder=4)
    if error.any():
        band: dict[str, Any] = {"color": BLUE, "alpha": 0.3, "linewidth": 0, "label": "Uncertainty"}
        axes.stairs(expected + error, edges, baseline=np.maximum(expected - error, 1e-9), fill=True, **band)
    plot_counts(axes, edges, observed)
    _shade_windows(axes, _drop_whole_range(hunt, windows))
    top = np.nanmax([*(observed + np.sqrt(observed) + 1), *expected])
    bottom = observed[observed > 0].min(initial=top)
    if top <= _MAX_LINEAR_COUNT or bottom >= _MIN_LINEAR_FRACTION * top:
        axes.set_ylim(0, top * (1 + _TOP_MARGIN))
    else:
        bottom = max(_MIN_LOG_COUNT, np.nanmin([bottom, *expected]) / 2)
        set_log_count_axis(axes, Interval(bottom, top * (top / bottom) ** _TOP_MARGIN))
    set_mass_axis(axes, Interval(edges[0], edges[-1]))
    axes.set_ylabel("Events / bin")


def plot_pulls(axes: Axes, hunt: BumpHunt, bins: slice, windows: Sequence[Interval]) -> None:
    """Draw the significance of each of the `bins` of `hunt` on `axes`, and shade `windows`."""
    edges, observed, expected, error = _read_bins(hunt, bins)
    is_predicted = np.isfinite(expected)
    z = np.zeros(len(observed))
    z[is_predicted] = compute_pulls(*(x[is_predicted] for x in (observed, expected, expected + error**2)))
    axes.stairs(z, edges, fill=True, color=GREY, zorder=2)
    _shade_windows(axes, _drop_whole_range(hunt, windows))
    set_significance_axis(axes, Interval(min(-3.5, 1.2 * z.min()), max(3.5, 1.25 * z.max())))
    axes.set_ylabel("Bin Z")


def plot_counts(axes: Axes, edges: Array, counts: Array) -> None:
    """Draw the non-zero `counts` in the bins `edges` on `axes`, with their 68% Poisson intervals."""
    centres, positive_counts = ((edges[1:] + edges[:-1]) / 2)[counts > 0], counts[counts > 0].astype(float)
    errors = (
        np.abs(poisson_interval(positive_counts, positive_counts) - positive_counts)
        if len(positive_counts)
        else None
    )
    size = float(np.clip(30 * axes.bbox.width / axes.figure.dpi / len(counts), 1.3, 3.2))
    axes.errorbar(
        centres,
        positive_counts,
        errors,
        fmt="ko",
        linewidth=size / 4,
        markersize=size,
        label="Data",
        zorder=3,
    )


def add_spectrum_legend(axes: Axes, **options: Any) -> None:
    """Add a legend to `axes`, with the data first and each label once. `options` are matplotlib's."""
    handles, labels = axes.get_legend_handles_labels()
    entries = dict(sorted(zip(labels, handles, strict=True), key=lambda entry: entry[0] != "Data"))
    axes.legend(entries.values(), entries, frameon=False, **options)


def plot_statistic(axes: Axes, toys: Histogram, statistic: float) -> None:
    """Draw the test statistic of the `toys` on `axes`, with a line at the data's value `statistic`."""
    axes.stairs(toys.counts, toys.edges, fill=True, color=BLUE, label=f"{toys.counts.sum():,} toys")
    x_max = 1.15 * max(toys.edges[-1], min(statistic, 3 * toys.edges[-1]))
    label = f"Data: {statistic:.1f}" + (" (off scale)" if statistic > x_max else "")
    axes.axvline(min(statistic, 0.98 * x_max), ymax=0.62, color=RED, linestyle="--", label=label)
    axes.set(xlabel="t = \N{MINUS SIGN}ln(lowest local p)", ylabel="Toys", xlim=(0, x_max))
    set_log_count_axis(axes, Interval(0.5, (2 * toys.counts.max() + 2) ** 1.7))
    axes.legend(loc="upper left")


def plot_tomography(axes: Axes, hunt: BumpHunt, mass_label: str = _DIJET_LABEL) -> None:
    """Draw each deviating window of `hunt` on `axes` at its local p-value, over the axis `mass_label`."""
    windows = hunt.tomography
    bounds = np.column_stack([windows.low, windows.high, np.full(len(windows.low), np.nan)])
    axes.plot(bounds.ravel(), np.repeat(windows.log_p / np.log(10), 3), color=BLUE, linewidth=0.7)
    axes.plot(hunt.bump.window, [hunt.bump.local.log_p / np.log(10)] * 2, color=RED, linewidth=2)
    set_mass_axis(axes, Interval(*hunt.spectrum.edges[[0, -1]]))
    axes.set(xlabel=mass_label, ylabel="log10(local p)")
    if hunt.bump.local.z > _MAX_LINEAR_TOMOGRAPHY_Z:
        axes.set_yscale("symlog", linthresh=10)
        axes.set_ylim(3 * hunt.bump.local.log_p / np.log(10), 0)


def plot_map(axes: Axes, hunt: BumpHunt) -> None:
    """Draw each bin's significance in the two-dimensional `hunt` on `axes`, and outline the best window."""
    spectrum = hunt.spectrum
    x, y = hunt.bump.ranges
    z = compute_pulls(spectrum.observed, spectrum.expected).reshape(spectrum.shape)
    mesh = axes.pcolormesh(*spectrum.axes, z.T, cmap="RdBu_r", vmin=-np.abs(z).max(), vmax=np.abs(z).max())
    axes.plot([x.low, x.high, x.high, x.low, x.low], [y.low, y.low, y.high, y.high, y.low], color="black")
    axes.figure.colorbar(mesh, ax=axes, label="Bin Z")


def plot_injection(axes: Axes, injection: Injection) -> None:
    """Draw the global significance against the number of events in `injection` on `axes`."""
    low, median, high = injection.z.T
    axes.fill_between(injection.events, low, high, color=BLUE, alpha=0.3, linewidth=0, label="68% of toys")
    axes.plot(injection.events, median, "o-", color=BLUE, label="Median")
    axes.set(xlabel="Injected events", ylabel="Global Z")
    axes.legend()


def _read_bins(hunt: BumpHunt, bins: slice) -> tuple[Array, Array, Array, Array]:
    """Return the edges, counts, background and its error in `bins`. A bin with no background holds NaN."""
    spectrum, fit = hunt.spectrum, hunt.background
    expected, error = (
        (fit.expected, fit.error) if fit else (spectrum.expected, np.zeros(len(spectrum.observed)))
    )
    expected = np.where(expected > 1e-12, expected, np.nan)
    return spectrum.edges[bins.start : bins.stop + 1], spectrum.observed[bins], expected[bins], error[bins]


def _drop_whole_range(hunt: BumpHunt, windows: Sequence[Interval]) -> list[Interval]:
    """Return those of `windows` that leave out a part of the spectrum of `hunt`."""
    edges = hunt.spectrum.edges
    return [window for window in windows if window.low > edges[0] or window.high < edges[-1]]


def _shade_windows(axes: Axes, windows: Sequence[Interval]) -> None:
    label = "Excesses" if len(windows) > 1 else "Best window"
    for window in windows:
        axes.axvspan(*window, color=ORANGE, alpha=0.25, linewidth=0, label=label, zorder=0)
