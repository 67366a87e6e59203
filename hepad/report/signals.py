"""The report of the benchmark of signals."""

from collections.abc import Iterator, Sequence
from functools import partial
from itertools import cycle

import numpy as np
from matplotlib.axes import Axes

from hepad.report.document import Block, Heading, Paragraph, Table
from hepad.report.figures import MARKERS, escape_math
from hepad.report.panels import draw_panel_rows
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
    caption = "Fewer events are better. A method that never reached 3 sigma has no point."
    yield from draw_panel_rows(
        [partial(_plot_yields, benchmarks=benchmarks)], caption, 1, 1.2 + 0.2 * len(rows)
    )


def _format_yield(benchmark: SignalBenchmark, method: str) -> str:
    entry, gain = benchmark.yields[method], benchmark.compute_gain(method)
    if entry.median is None:
        return f"not found with {entry.max_events:,}"
    return f"{entry.median:,.0f}" + (f" ({gain:.1f})" if gain and method != "inclusive" else "")


def _plot_yields(axes: Axes, benchmarks: Sequence[SignalBenchmark]) -> None:
    positions = np.arange(len(benchmarks))
    for method, marker in zip(benchmarks[0].yields, cycle(MARKERS)):
        medians = [entry.yields[method].median or np.nan for entry in benchmarks]
        axes.plot(medians, positions, marker, label=escape_math(method))
    highest = max(entry.max_events for benchmark in benchmarks for entry in benchmark.yields.values())
    axes.set_yticks([])
    for position, entry in enumerate(benchmarks):  # inside the axes, since the margin is too narrow
        axes.text(1.2, position, escape_math(entry.signal), va="center")
    axes.set(xlim=(1, 3 * highest), ylim=(len(benchmarks) - 0.5, -1.8), xscale="log")
    axes.set_xlabel("Signal events for 5 sigma")
    axes.legend(loc="upper center", ncols=5)
