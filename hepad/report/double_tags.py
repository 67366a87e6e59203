"""The text and the figure of an excess of double tags."""

from collections.abc import Iterator

import numpy as np
from matplotlib.axes import Axes

from hepad.core.types import Array, Interval
from hepad.report.document import Block, Paragraph, Plot
from hepad.report.figures import BLUE, create_figure
from hepad.report.formatting import append_unit, format_expected, format_number, format_significance
from hepad.report.spectra import add_spectrum_legend, plot_counts
from hepad.search.hunt import Hunt
from hepad.search.independence.shape import JetMassSample
from hepad.search.results import DoubleTagSummary, SelectionResult

_BIN_COUNT = 24
_AXIS_QUANTILES = [0.02, 0.98]
_AXIS_MARGIN = 0.3  # relative


def explain_background(summary: DoubleTagSummary) -> str:
    """Return the sentences that say how the background of a double tag with this `summary` was predicted."""
    count = summary.activity_class_count
    activity = f", in {count} classes of the activity outside the jets" if count > 1 else ""
    return (
        f"The background follows from the events in which either jet is tagged{activity}. Control regions "
        f"show how far the jets are from independent, and multiply it by {summary.non_closure:.2f}, with an "
        f"error of {summary.non_closure_error:.0%}."
    )


def build_jet_mass_plot(test: SelectionResult) -> Iterator[Block]:
    """Yield the plot of the two jet masses in the window of `test`, if it is an excess of double tags."""
    if test.double_tag is None or (sample := test.double_tag.jet_masses) is None:
        return
    figure, (plane, *projections) = create_figure(3, panel_height=2.3, top=0.3)
    edges = [_make_edges(masses) for masses in sample.observed.T]
    mixed = sample.mixed.reshape(-1, 2)
    plane.hist2d(
        mixed[:, 0], mixed[:, 1], bins=edges, cmap="Blues", cmin=1, vmin=0, alpha=0.6, rasterized=True
    )
    plane.plot(*sample.observed.T, "k.", markersize=float(np.clip(25 / len(sample.observed) ** 0.5, 1, 4)))
    plane.set(xlabel="Heavy jet mass [GeV]", ylabel="Light jet mass [GeV]")
    plane.set(xlim=edges[0][[0, -1]], ylim=edges[1][[0, -1]])
    for jet, (axes, name) in enumerate(zip(projections, ("Heavy", "Light"), strict=True)):
        _plot_projection(axes, sample, jet, edges[jet])
        axes.set(xlabel=f"{name} jet mass [GeV]", ylabel="Events / bin")
    for axes in (plane, *projections):
        axes.locator_params(nbins=4)
    add_spectrum_legend(projections[1], loc="lower right", bbox_to_anchor=(1, 1), ncols=2, borderaxespad=0)
    subsample = f" One event in {sample.observed_weight:.0f} is drawn." if sample.observed_weight > 1 else ""
    yield Plot(
        figure,
        "The two jet masses of the selected events in the window (points), and of the background (blue), for "
        f"which jets of different events are paired.{subsample}",
    )


def build_known_processes_section(hunt: Hunt) -> Iterator[Block]:
    """Yield a paragraph for each Standard Model process that explains an excess of `hunt`."""
    for finding in hunt.known_excesses:
        test = finding.test
        heavy, light = (format_number(test.masses[f"{name}_jet_mass"], 3) for name in ("heavy", "light"))
        yield Paragraph(
            f"An excess is compatible with {test.known_process}, which the Standard Model predicts, so it is "
            f"no claim. Its jets have {heavy} and {append_unit(light, finding.variable)}, and "
            f"{finding.method} counts {test.hunt.bump.observed:,} events on a background of "
            f"{format_expected(test.hunt)} ({format_significance(test.hunt.bump.local)} local). The search "
            "went on without them; a peak in their mass would be a claim of the side-band tests."
        )


def _make_edges(masses: Array) -> Array:
    low, high = np.quantile(masses, _AXIS_QUANTILES)
    return np.linspace((1 - _AXIS_MARGIN) * low, (1 + _AXIS_MARGIN) * high + 1, _BIN_COUNT + 1)


def _plot_projection(axes: Axes, sample: JetMassSample, jet: int, edges: Array) -> None:
    counts = np.histogram(sample.observed[:, jet], edges)[0]
    mixed_counts = np.histogram(sample.mixed.reshape(-1, 2)[:, jet], edges)[0]
    background = mixed_counts * sample.mixed_weight / sample.observed_weight
    axes.stairs(background, edges, fill=True, color=BLUE, alpha=0.6, label="Background")
    plot_counts(axes, edges, counts)
    axes.set(xlim=Interval(*edges[[0, -1]]), ylim=(0, None))
