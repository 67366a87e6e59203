"""The report of the sensitivity study."""

from collections.abc import Iterator, Sequence
from functools import partial
from itertools import cycle

import numpy as np
from matplotlib.axes import Axes
from scipy import stats

from hepad.report.document import Block, Heading, Paragraph, Table
from hepad.report.figures import BLUE, GREY, MARKERS, RED, escape_math
from hepad.report.formatting import MASS_NAMES
from hepad.report.panels import draw_panel_rows
from hepad.studies.hunts import COMBINED_HUNT, Trial
from hepad.studies.summaries import collect_pulls, collect_significances

_PULL_EDGES = np.linspace(-4, 4, 17)


def build_sensitivity_report(trials: Sequence[Trial]) -> Iterator[Block]:
    """Yield the significances of the injections `trials`, and the pulls of their answers."""
    significances = collect_significances(trials)
    yield Heading("Global significance against injected events", 1)
    yield Paragraph(
        f"Signal is added to {trials[0].events:,} background events. An excess at the wrong mass counts "
        "as 0. Beyond the reach of the toys, a significance is a lower bound."
    )
    plotters = [
        partial(_plot_significances, signal=signal, by_method=by_method)
        for signal, by_method in significances.items()
    ]
    caption = "Points are medians, and bars span all the injections."
    yield from draw_panel_rows(plotters, caption, min(len(plotters), 2), 2.7)
    yield Paragraph("The median global significance of each method:")
    yield Table(
        ("Signal", "Injected events", *next(iter(significances.values()))),
        [
            (signal, f"{count:,}", *(f"{np.median(z[count]):.1f}" for z in by_method.values()))
            for signal, by_method in significances.items()
            for count in by_method[COMBINED_HUNT]
        ],
    )
    if pulls := collect_pulls(trials):
        yield Heading("Pulls of the answers")
        yield from draw_panel_rows(
            [partial(_plot_pulls, name=name, pulls=values) for name, values in pulls.items()],
            "(Answer - truth) / error, in every injection that was a discovery, against a unit Gaussian.",
        )


def _plot_significances(axes: Axes, signal: str, by_method: dict[str, dict[int, list[float]]]) -> None:
    for (method, by_count), marker in zip(by_method.items(), cycle(MARKERS)):
        low, median, high = np.array([np.percentile(z, [0, 50, 100]) for z in by_count.values()]).T
        errors, colour = (median - low, high - median), "black" if method == COMBINED_HUNT else None
        axes.errorbar(list(by_count), median, errors, marker=marker, color=colour, label=escape_math(method))
    axes.axhline(5, color=GREY, linestyle=":")
    axes.set(xlabel="Injected events", ylabel="Global Z", title=escape_math(signal))
    axes.set(xlim=(0, 1.1 * max(by_method[COMBINED_HUNT])), ylim=(-0.3, None))
    axes.legend(loc="upper left")


def _plot_pulls(axes: Axes, name: str, pulls: Sequence[float]) -> None:
    counts = np.histogram(np.clip(pulls, -3.9, 3.9), _PULL_EDGES)[0]
    axes.stairs(counts, _PULL_EDGES, fill=True, color=BLUE)
    axes.plot(_PULL_EDGES, len(pulls) * stats.norm.pdf(_PULL_EDGES) * np.diff(_PULL_EDGES)[0], color=RED)
    title = f"Mean {np.mean(pulls):+.2f}, width {np.std(pulls):.2f}"
    axes.set(xlabel=f"Pull of the {MASS_NAMES.get(name, 'signal events')}", ylabel="Injections", title=title)
