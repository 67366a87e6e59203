"""The sections that use the masterkey, and the curves that the performance study has in common with them."""

from collections.abc import Iterator
from itertools import batched, cycle

from matplotlib.axes import Axes

from hepad.report.document import Block, Heading, Paragraph, Plot, Table
from hepad.report.figures import COLOURS, LINE_STYLES, PURPLE, RED, create_figure, escape_math
from hepad.report.spectra import format_axis_label, plot_spectrum
from hepad.scoring.metrics import Roc
from hepad.search.hunt import Hunt
from hepad.unblinding.truth import Truth

_KIND_COLOURS = (RED, PURPLE, *COLOURS[5:])  # none that a spectrum uses


def build_truth_section(hunt: Hunt, truth: Truth) -> Iterator[Block]:
    """Yield the performance of each method of `hunt`, and its spectrum with the true signal."""
    yield Heading("Each method against the masterkey")
    if not truth.kinds:
        yield Paragraph("The masterkey holds no signal event.")
        return
    yield Paragraph(
        "; ".join(f"{count:,} events are signal of kind {kind}" for kind, count in truth.kinds.items())
        + ". Efficiency and purity are of the best selection in its best window. The area under the ROC "
        "curve (AUC) and the significance improvement (SIC, the signal's efficiency over the root of the "
        "background's) are of the method's ranking within the channel. A scan ranks only the events near its "
        "best hypothesis, so its curves beyond those are the ones of a random choice."
    )
    rows = [
        (entry.method, entry.channel, entry.kind, f"{entry.efficiency:.1%}", f"{entry.purity:.1%}")
        + ((f"{entry.roc.auc:.3f}", f"{entry.roc.max_sic:.1f}") if entry.roc else ("", ""))
        for entry in truth.performances
    ]
    yield Table(("Method", "Channel", "Kind", "Efficiency", "Purity", "AUC", "Max SIC"), rows)
    for kind in truth.kinds:
        entries = [entry for entry in truth.performances if entry.kind == kind]
        if curves := {f"{entry.method}, {entry.channel}": entry.roc for entry in entries if entry.roc}:
            figure, panels = create_figure(2, panel_height=2.6)
            plot_curves(*panels, curves=curves)
            yield Plot(figure, f"The ROC curves and the significance improvement, for signal of kind {kind}.")
    yield from _build_spectra_section(hunt, truth)


def plot_curves(roc: Axes, sic: Axes, *, curves: dict[str, Roc]) -> None:
    """Draw the ROC curve of each of `curves` on `roc`, and its significance improvement on `sic`."""
    for (name, curve), style in zip(curves.items(), cycle(LINE_STYLES)):
        label = escape_math(name)
        roc.plot(
            curve.background_efficiency, curve.signal_efficiency, style, label=f"{label}: AUC {curve.auc:.3f}"
        )
        sic.plot(curve.background_efficiency, curve.sic, style, label=f"{label}: {curve.max_sic:.2f}")
    roc.set(xlabel="Background efficiency", ylabel="Signal efficiency", xlim=(0, 1), ylim=(0, 1))
    sic.set(xlabel="Background efficiency", ylabel="Significance improvement (SIC)", xscale="log")
    sic.set_ylim(0, 1.35 * max(curve.max_sic for curve in curves.values()))
    roc.legend(loc="lower right")
    sic.legend(loc="upper right")


def _build_spectra_section(hunt: Hunt, truth: Truth) -> Iterator[Block]:
    results = [(result.method, channel) for result in hunt.completed_results for channel in result.channels]
    for row in batched(results, 2, strict=False):
        figure, panels = create_figure(len(row), min(len(results), 2), panel_height=2.7)
        for axes, (method, result) in zip(panels, row, strict=True):
            entries = [e for e in truth.performances if (e.method, e.channel) == (method, result.channel)]
            for entry, colour, style in zip(entries, cycle(_KIND_COLOURS), cycle(LINE_STYLES)):
                label = f"True signal, kind {entry.kind}"
                axes.stairs(
                    entry.signal, result.best.hunt.spectrum.edges, color=colour, ls=style, label=label
                )
            plot_spectrum(axes, result.best.hunt, format_axis_label(result.variable))
        selections = " and ".join(
            f"{method}, {result.channel} ({result.best.selection})" for method, result in row
        )
        yield Plot(figure, f"The true signal in the best spectrum of {selections}.")
