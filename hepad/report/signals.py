"""The report of the benchmark of signals."""

import math
from collections.abc import Iterator, Sequence
from itertools import cycle

import numpy as np
from matplotlib.figure import Figure

from hepad.report.document import Block, Heading, Paragraph, Plot, Table
from hepad.report.figures import COLOURS, MARKERS, create_figure, escape_math, shorten_label
from hepad.studies.signals import SignalBenchmark


def build_signals_report(benchmarks: Sequence[SignalBenchmark]) -> Iterator[Block]:
    """Yield the events that each method needs of each signal in `benchmarks`, and its gain."""
    methods = list(benchmarks[0].yields)
    yield Heading("Signal events for 5 sigma global", 1)
    yield Paragraph(
        f"Each signal is added to {benchmarks[0].background_events:,} background events, and each method "
        "hunts it alone. A number is the median over the injections, each extrapolated to 5 sigma. The "
        "gain over the inclusive search is in brackets. Signals are simulated."
    )
    rows = [(entry.signal, *(_format_yield(entry, method) for method in methods)) for entry in benchmarks]
    yield Table(("Signal", *methods), rows)
    yield Plot(plot_yields(benchmarks), "Fewer events are better. An arrow marks a method that needs more.")


def _format_yield(benchmark: SignalBenchmark, method: str) -> str:
    entry, gain = benchmark.yields[method], benchmark.compute_gain(method)
    if entry.median is None:
        return f"not found with {entry.max_events:,}"
    return f"{entry.median:,.0f}" + (f" ({gain:.1f})" if gain and method != "inclusive" else "")


def plot_yields(benchmarks: Sequence[SignalBenchmark]) -> Figure:
    """Return a row for each of `benchmarks`, with the events that each method needs, the fewest first."""

    def get_best_yield(benchmark: SignalBenchmark) -> float:
        return min(entry.median or math.inf for entry in benchmark.yields.values())

    benchmarks = sorted(benchmarks, key=get_best_yield)
    figure, (axes,) = create_figure(panel_height=0.8 + 0.17 * len(benchmarks), left=1.4, top=0.3)
    positions = np.arange(len(benchmarks))
    for method, marker, colour in zip(benchmarks[0].yields, cycle(MARKERS), cycle(COLOURS)):
        yields = [benchmark.yields[method] for benchmark in benchmarks]
        medians = [entry.median or np.nan for entry in yields]
        bounds = [np.nan if entry.median else entry.max_events for entry in yields]
        axes.plot(medians, positions, marker, color=colour, markersize=5, label=escape_math(method))
        axes.plot(bounds, positions, ">", color=colour, markersize=5, fillstyle="none")
    axes.set_yticks(positions, [shorten_label(entry.signal.replace("_", " "), 24) for entry in benchmarks])
    axes.grid(axis="y", linestyle=":", linewidth=0.5)
    axes.set(ylim=(len(benchmarks) - 0.5, -0.5), xscale="log")
    axes.xaxis.set_major_formatter("{x:,.0f}")
    axes.set_xlabel(f"Signal events for 5 sigma global, among {benchmarks[0].background_events:,}")
    axes.legend(loc="lower left", bbox_to_anchor=(0, 1), ncols=5, borderaxespad=0)
    return figure
