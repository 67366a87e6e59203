"""The figures of a measured excess: its fit, the substructure of its jets, and some of its events."""

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.patches import Circle
from matplotlib.ticker import MaxNLocator

from hepad.analysis.variable import Variable
from hepad.core.types import Array, Interval
from hepad.measurement.record import Display, Measurement
from hepad.report.document import Block, Heading, Paragraph, Plot, Table
from hepad.report.figures import BLUE, GREY, RED, add_lower_panel, create_figure
from hepad.report.spectra import add_spectrum_legend, format_axis_label, plot_counts
from hepad.report.ticks import set_log_count_axis
from hepad.stats.estimates import Projection

_SHAPE_LABELS = {"tau21": r"$\tau_{21}$", "tau32": r"$\tau_{32}$", "multiplicity": "multiplicity"}
_MIN_LOG_BACKGROUND, _MAX_LINEAR_RATIO = 10, 30  # beyond both, a linear axis would hide the background
_PRONG_NAMES = (
    "QCD-like",
    "quark-like",
    "two-pronged",
    "three-pronged",
    "four-pronged or more",
)


def build_fit_plot(measurement: Measurement, variable: Variable) -> Plot:
    """Return the plot of each projection of `measurement`, which searched `variable`."""
    count = len(measurement.projections)
    labels = measurement.axis_labels or (format_axis_label(variable),) * count
    if count == 1:
        caption = "The fit."
    elif measurement.axis_labels:
        caption = "The fit on each axis, for the events near the peak on the other axes."
    else:
        caption = "The fit to the selected events, and to all events."
    figure, panels = create_figure(count, panel_height=2.8)
    for axes, label, projection in zip(panels, labels, measurement.projections, strict=True):
        _plot_projection(axes, projection, label, max_ticks=10 // count + 1)
    add_spectrum_legend(panels[0], loc="lower left", bbox_to_anchor=(0, 1), ncols=3, borderaxespad=0)
    return Plot(figure, f"{caption} Below, the background is subtracted.")


def build_substructure_section(measurement: Measurement) -> Iterator[Block]:
    """Yield the background-subtracted distributions of the jet shapes of `measurement`."""
    yield Heading("The jets of the excess")
    text = (
        "Events near the peak, minus those of the mass side bands, scaled to the fitted background. The "
        "hunt's selection does not shape these distributions."
    )
    if measurement.prongs:
        heavy, light = (_PRONG_NAMES[count] for count in measurement.prongs)
        text += (
            f" The heavy jet is {heavy}, and the light one {light}; the prongs of a light, fast jet may be "
            "too close to count."
        )
    yield Paragraph(text)
    count = len(measurement.looks)
    figure, panels = create_figure(count, count if count <= 2 else -(-count // 2), panel_height=1.6)
    for axes, histogram in zip(panels, measurement.looks, strict=True):
        edges = histogram.edges
        background = histogram.background * histogram.excess.sum() / max(histogram.background.sum(), 1e-9)
        axes.stairs(background, edges, fill=True, color=GREY, alpha=0.6, label="Background, same area")
        centres = (edges[1:] + edges[:-1]) / 2
        axes.errorbar(centres, histogram.excess, histogram.error, fmt="o", color=RED, lw=1, label="Excess")
        axes.set(
            xlabel=f"{histogram.jet.capitalize()} jet {_SHAPE_LABELS[histogram.shape]}", ylabel="Events / bin"
        )
        axes.margins(y=0.05)
        axes.locator_params(axis="x", nbins=5)
    panels[0].legend(loc="lower left", bbox_to_anchor=(0, 1), ncols=2, borderaxespad=0)
    yield Plot(figure)


def build_displays_section(displays: Sequence[Display], radius: float) -> Iterator[Block]:
    """Yield a drawing of each of `displays`, or a table if it has no particles.

    `radius` is that of the jets of a display that records none.
    """
    yield Heading("The most signal-like events at the peak")
    text = "Events are numbered from 0 in the input, and some of these may be background."
    if not all(display.particles.size for display in displays):
        yield Paragraph(text)
        rows = [
            (
                display.event if number == 1 else "",
                number,
                f"{pt:.0f}",
                f"{eta:.2f}",
                f"{phi:.2f}",
                f"{mass:.0f}",
            )
            for display in displays
            for number, (pt, eta, phi, mass) in enumerate(display.jets, 1)
        ]
        yield Table(("Event", "Jet", "pT [GeV]", "eta", "phi", "Mass [GeV]"), rows)
        return
    yield Paragraph(f"{text} Circles are jets, and a particle's area is proportional to its pT.")
    line_count = 1 + max(len(display.jets) for display in displays)
    figure, panels = create_figure(len(displays), panel_height=2.6, top=0.14 * line_count + 0.1, left=0.45)
    for axes, display in zip(panels, displays, strict=True):
        _plot_display(axes, display, display.radius or radius)
    panels[0].set_ylabel(r"$\phi$, with jet 1 at $\pi/2$")
    yield Plot(figure)


def _plot_projection(axes: Axes, projection: Projection, label: str, max_ticks: int) -> None:
    edges, background = projection.edges, projection.background
    is_fitted = np.where(background + projection.signal > 1e-6, 1, np.nan)  # a masked bin has no model
    total, signal = is_fitted * (background + projection.signal), is_fitted * projection.signal
    lower = add_lower_panel(axes, 0.35)
    style: dict[str, Any] = {"baseline": None, "linewidth": 1.3}
    axes.stairs(is_fitted * background, edges, color=BLUE, linestyle="--", label="Background", **style)
    axes.stairs(total, edges, color=RED, label="With signal", **style)
    plot_counts(axes, edges, projection.observed)
    axes.set(ylabel="Events / bin", xlim=edges[[0, -1]], ylim=(0, 1.25 * projection.observed.max() + 1))
    axes.yaxis.set_major_locator(MaxNLocator(6, steps=[1, 2, 5, 10], prune="lower"))
    lowest, highest = np.nanmin(is_fitted * background), projection.observed.max()
    if lowest > _MIN_LOG_BACKGROUND and highest > _MAX_LINEAR_RATIO * lowest:
        set_log_count_axis(axes, Interval(lowest / 2, highest * (highest / lowest) ** 0.1))
    lower.stairs(signal, edges, color=RED, **style)
    excess, centres = is_fitted * (projection.observed - background), (edges[1:] + edges[:-1]) / 2
    lower.errorbar(centres, excess, np.sqrt(projection.observed), fmt="ko", ms=2.5, lw=0.8)
    lower.set(xlabel=label, ylabel="Excess")
    lower.xaxis.set_major_locator(MaxNLocator(max_ticks, steps=[1, 2, 2.5, 5, 10]))


def _plot_display(axes: Axes, display: Display, radius: float) -> None:
    def rotate_azimuth(phi: Array) -> Array:
        return (phi - display.jets[0, 2] + 1.5 * np.pi) % (2 * np.pi) - np.pi

    pt, eta, phi = display.particles
    axes.scatter(eta, rotate_azimuth(phi), 0.6 + pt / 5, color=BLUE, alpha=0.6, linewidths=0)
    lines = [f"Event {display.event}"]
    for number, (pt, eta, phi, mass) in enumerate(display.jets, 1):
        azimuth = float(rotate_azimuth(phi))
        axes.add_patch(Circle((eta, azimuth), radius, fill=False, color=RED))
        axes.annotate(str(number), (eta + 0.8 * radius, azimuth + 0.7 * radius), color=RED)
        lines.append(f"{number}: pT {pt:.0f}, m {mass:.0f} GeV")
    axes.set(xlim=(-2.5, 2.5), ylim=(-np.pi, np.pi), aspect="equal", xlabel=r"$\eta$")
    axes.set_title("\n".join(lines), size=7.5)
