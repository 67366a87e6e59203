"""The report of the performance study."""

from collections.abc import Iterator, Sequence
from functools import partial
from itertools import cycle

from matplotlib.axes import Axes

from hepad.report.document import Block, Heading, Paragraph, Plot, Table
from hepad.report.figures import LINE_STYLES, MARKERS, create_figure, shorten_label
from hepad.report.formatting import format_significance
from hepad.report.panels import PanelPlotter, draw_panel_rows
from hepad.report.selection_spectra import plot_selection
from hepad.report.truth import plot_curves
from hepad.studies.performance import CONFIGURED, CUT_PERCENTILE, Performance, Variant

_HEADER = ("Decorrelation", "AUC", "Max SIC")
_CUT_HEADER = ("JS, constant", "Local, constant", "JS, flat", "Global, flat")


def build_performance_report(studies: Sequence[Performance]) -> Iterator[Block]:
    """Yield the ROC curves of the scorers in `studies` for each signal, then a section for each scorer."""
    yield Heading("Performance of the scorers", 1)
    yield Paragraph(
        f"The models train on {studies[0].background:,} background events and {studies[0].injected:,} "
        "unlabelled signal events, and are evaluated on events that they did not train on. Weak supervision "
        "is evaluated within its signal region. Any cut that precedes a scorer in a hunt, such as that on "
        "delta-eta, applies here too, and counts in the efficiencies."
    )
    for kind in studies[0].variants[CONFIGURED].curves:
        curves = {
            study.method: curve for study in studies if (curve := study.variants[CONFIGURED].curves.get(kind))
        }
        figure, panels = create_figure(2, panel_height=2.9)
        plot_curves(*panels, curves=curves)
        yield Plot(figure, f"ROC and significance improvement for the {kind}, with cuts constant in mass.")
    for study in studies:
        yield from _build_scorer_section(study)


def _build_scorer_section(study: Performance) -> Iterator[Block]:
    configured = study.variants[CONFIGURED]
    yield Heading(study.method)
    plotters: list[PanelPlotter] = [partial(_plot_scores, variant=configured)]
    caption = "The scores of the model as configured."
    if configured.injection:
        yield Paragraph(
            f"The last four columns are for a cut at percentile {CUT_PERCENTILE}, with S/B = "
            f"{study.injected / study.background:.2%}. JS is the Jensen-Shannon distance from the uncut "
            "spectrum. The constant-cut procedure (arXiv:2305.15179) is not calibrated; the flat cut is.",
            "note",
        )
        plotters.append(partial(_plot_sculpting, variants=study.variants))
        plotters.append(partial(plot_selection, test=configured.injection, variable=study.variable))
        caption += " The sculpting of each variant. The spectrum after the flat cut, with its best window."
    header = (*_HEADER, *(_CUT_HEADER if configured.injection else ()))
    yield Table(header, [(name, *_format_variant(variant)) for name, variant in study.variants.items()])
    yield from draw_panel_rows(plotters, caption, max(len(plotters), 2), 2.3)


def _format_variant(variant: Variant) -> Iterator[str]:
    curve, test = next(iter(variant.curves.values())), variant.injection
    yield from (f"{curve.auc:.3f}", f"{curve.max_sic:.2f}")
    if test:
        cut = test.classic
        yield from (f"{cut.sculpting:.3f}", format_significance(cut.bump.local)) if cut else ("", "")
        yield from (f"{test.sculpting:.3f}", format_significance(test.validated_p_value))


def _plot_scores(axes: Axes, variant: Variant) -> None:
    for (name, counts), style in zip(variant.score_counts.items(), cycle(LINE_STYLES)):
        fractions = counts / max(counts.sum(), 1)
        axes.stairs(
            fractions, variant.score_edges, linestyle=style, linewidth=1.2, label=shorten_label(name, 23)
        )
    axes.set(
        xlabel="Score (normal rank)" if variant.injection else "Score", ylabel="Fraction of events / bin"
    )
    axes.margins(y=0.2 * len(variant.score_counts))
    axes.legend(loc="upper left")


def _plot_sculpting(axes: Axes, variants: dict[str, Variant]) -> None:
    for (name, variant), marker in zip(variants.items(), cycle(MARKERS)):
        if summary := variant.sculpting:
            axes.plot(summary.percentiles, summary.sculpting_constant, marker=marker, label=name)
    top = axes.get_ylim()[1] * (1 + 0.15 * len(variants))
    axes.set(xlabel="Percentile of a constant cut", ylabel="JS distance", ylim=(0, top))
    axes.legend(loc="upper left", labelspacing=0.1)
