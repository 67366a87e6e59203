"""The report of the image benchmark."""

import base64
import io
from collections.abc import Iterator, Sequence
from functools import partial
from pathlib import Path

import numpy as np
from matplotlib.axes import Axes
from PIL import Image, ImageOps

from hepad.embeddings.catalogue import NoveltyMethod
from hepad.embeddings.complexity import NEIGHBOURS, SAMPLES
from hepad.embeddings.protocols import compute_mean_and_margin
from hepad.embeddings.published import get_published_aucs
from hepad.embeddings.results import Evaluation, Example, Trial
from hepad.embeddings.settings import CIFAR10
from hepad.report.document import Block, Heading, Paragraph, Plot, Table, write_pdf
from hepad.report.figures import BLUE, GREY, RED, create_figure
from hepad.report.panels import draw_panel_rows

Ranking = dict[str, list[Trial]]  # the trials of one protocol by row, best row first

_PROTOCOLS = {
    "simo": ("SIMO", "one class is the inlier and all others are outliers"),
    "miso": ("MISO", "one class is the outlier and all others are inliers"),
    "in125": ("IN-125 protocol", "one class is the outlier and randomly drawn classes are inliers"),
}
_FAMILIES = {True: "Pretrained", False: "Generative"}
_COLOUR_COUNT = 8  # further curves in a panel are dashed
_BOX_COUNT = 4
_GALLERY_PROBLEMS = 10


def write_novelty_report(name: str, evaluations: Sequence[Evaluation], path: Path) -> None:
    """Write the benchmark's PDF for the image set `name` to `path`, from one evaluation for each network."""
    first = evaluations[0]
    sizes = (
        f"{first.classes} classes, {first.training_images:,} training and {first.test_images:,} test images"
    )
    write_pdf(_build_benchmark_section(name, evaluations), path, label=f"{name}: {sizes}")


def _build_benchmark_section(name: str, evaluations: Sequence[Evaluation]) -> Iterator[Block]:
    trials = [trial for evaluation in evaluations for trial in evaluation.trials]
    tables = {protocol: table for protocol in _PROTOCOLS if (table := _rank_methods(trials, protocol))}
    yield from _build_aucs_section(
        name, tables, max(evaluation.training_steps or 0 for evaluation in evaluations)
    )
    for protocol, table in tables.items():
        yield from _build_roc_curves_section(protocol, table)
    if measured := [trial for trial in trials if trial.complexity]:
        yield from _build_complexity_section(measured)
    for table in tables.values():
        if gallery_trials := [row for row in table.values() if row[0].most_novel]:
            yield from _build_gallery_section(gallery_trials[0][:_GALLERY_PROBLEMS])


def _rank_methods(trials: Sequence[Trial], protocol: str) -> Ranking:
    table: Ranking = {}
    for trial in trials:
        if trial.problem.protocol == protocol:
            table.setdefault(trial.row, []).append(trial)
    return dict(sorted(table.items(), key=lambda item: -_compute_mean_auc(item[1])[0]))


def _compute_mean_auc(trials: Sequence[Trial]) -> tuple[float, float]:
    return compute_mean_and_margin([trial.roc.auc for trial in trials])


def _select_family(table: Ranking, is_pretrained: bool) -> list[str]:
    return [row for row in table if NoveltyMethod.parse(row).is_pretrained == is_pretrained]


def _format_auc(auc_and_margin: tuple[float, float] | None) -> str:
    return "{:.3f} ± {:.3f}".format(*auc_and_margin) if auc_and_margin else ""


def _build_aucs_section(name: str, tables: dict[str, Ranking], training_steps: int) -> Iterator[Block]:
    yield Heading(f"Novelty detection on {name}: mean AUC", 1)
    columns = {}
    for protocol, table in tables.items():
        title = _PROTOCOLS[protocol][0]
        columns[title] = {row: _compute_mean_auc(trials) for row, trials in table.items()}
        if paper := get_published_aucs(name, protocol):
            columns[f"{title}, paper"] = paper
    yield Paragraph(_format_limitations(name, len(columns) > len(tables), training_steps))
    ranking = next(iter(tables.values()))
    for is_pretrained, family in _FAMILIES.items():
        if rows := _select_family(ranking, is_pretrained):
            cells = [[row, *(_format_auc(column.get(row)) for column in columns.values())] for row in rows]
            yield Table([family, *columns], cells)


def _format_limitations(name: str, has_paper: bool, training_steps: int) -> str:
    overlap = "CIFAR-10's classes overlap" if name == CIFAR10 else "These classes may overlap"
    sentences = [
        "A row is scorer/embedding, and its margin is the 95% confidence interval of the mean over problems.",
        "Pretrained and generative methods are ranked apart, since only the first use external data.",
        f"{overlap} the pretraining data, so the outliers are not new to a pretrained network.",
        f"The generative models trained for {training_steps:,} batches a problem." if training_steps else "",
        "The paper is Burlina, Joshi and Wang, CVPR 2019." if has_paper else "",
    ]
    return " ".join(filter(None, sentences))


def _build_roc_curves_section(protocol: str, table: Ranking) -> Iterator[Block]:
    title, description = _PROTOCOLS[protocol]
    yield Heading(f"ROC curves, {title}")
    yield Paragraph(
        f"In each problem {description}. A curve is the mean over problems, and the legend gives its AUC."
    )
    families = {family: rows for flag, family in _FAMILIES.items() if (rows := _select_family(table, flag))}
    figure, panels = create_figure(len(families), panel_height=3.4)
    for axes, (family, rows) in zip(panels, families.items(), strict=True):
        for index, row in enumerate(rows):
            curves = [trial.roc for trial in table[row]]
            grid = np.linspace(max(curve.background_efficiency[0] for curve in curves), 1, 200)
            efficiency = np.mean(
                [np.interp(grid, roc.background_efficiency, roc.signal_efficiency) for roc in curves], axis=0
            )
            style = "-" if index < _COLOUR_COUNT else "--"
            axes.plot(
                grid, efficiency, linestyle=style, label=f"{row}  {_compute_mean_auc(table[row])[0]:.3f}"
            )
        axes.plot([0, 1], [0, 1], color="black", linestyle=":", linewidth=0.8)
        axes.set(
            title=family, xlim=(0, 1), ylim=(0, 1.01), xlabel="Inliers flagged", ylabel="Outliers flagged"
        )
        axes.legend(loc="lower right")
    yield Plot(figure)


def _build_complexity_section(trials: Sequence[Trial]) -> Iterator[Block]:
    yield Heading("AUC against the complexity of the problem")
    yield Paragraph(
        f"BERCA is the error of a vote among {NEIGHBOURS} labelled neighbours: higher is harder. "
        "KLCA is the KL divergence of inliers from outliers: higher is easier. "
        f"Both take up to {SAMPLES} images, in the panel's embedding. "
        "A box holds every scorer on a subset of the problems, and is labelled with their median complexity."
    )
    by_embedding: dict[str, list[Trial]] = {}
    for trial in trials:
        by_embedding.setdefault(str(NoveltyMethod.parse(trial.row).embedding), []).append(trial)
    for measure, label, format_spec in (("berca", "BERCA", ".3f"), ("klca", "KLCA [nats]", ".1f")):
        plotters = [
            partial(_plot_complexity, trials=group, measure=measure, label=label, format_spec=format_spec)
            for group in by_embedding.values()
        ]
        yield from draw_panel_rows(plotters, f"AUC against {measure.upper()}, in each embedding.")


def _plot_complexity(axes: Axes, trials: Sequence[Trial], measure: str, label: str, format_spec: str) -> None:
    values = np.array([getattr(trial.complexity, measure) for trial in trials])
    _draw_boxes(axes, values, np.array([trial.roc.auc for trial in trials]), format_spec)
    axes.set(title=str(NoveltyMethod.parse(trials[0].row).embedding), xlabel=label, ylabel="AUC")


def _draw_boxes(axes: Axes, values: np.ndarray, aucs: np.ndarray, format_spec: str) -> None:
    distinct = np.unique(values)
    groups = [np.isin(values, group) for group in np.array_split(distinct, min(_BOX_COUNT, len(distinct)))]
    labels = [format(np.median(values[group]), format_spec) for group in groups]
    axes.boxplot([aucs[group] for group in groups], tick_labels=labels, medianprops={"color": RED})
    axes.axhline(0.5, color=GREY, linestyle=":")
    axes.set_ylim(0, 1.03)
    axes.tick_params(axis="x", which="minor", bottom=False, top=False)
    axes.tick_params(axis="x", labelsize=8)


def _build_gallery_section(trials: Sequence[Trial]) -> Iterator[Block]:
    protocol = trials[0].problem.protocol
    yield Heading(f"The least and most novel test images, {_PROTOCOLS[protocol][0]}, by {trials[0].row}")
    yield Paragraph(
        f"A row is one problem, named for its {'inlier' if protocol == 'simo' else 'outlier'} class. "
        "Scores rise to the right. Inliers have a blue frame, and outliers a red one."
    )
    figure, panels = create_figure(2 * len(trials), 2, 0.6, left=0.0, right=0.1, bottom=0.0, top=0.17)
    for trial, least_novel_axes, most_novel_axes in zip(trials, panels[::2], panels[1::2], strict=True):
        _draw_strip(least_novel_axes, trial.least_novel, trial.problem.outliers)
        _draw_strip(most_novel_axes, trial.most_novel, trial.problem.outliers)
        title = f"{trial.problem.name[:30]}, AUC {trial.roc.auc:.3f}: least novel"
        least_novel_axes.set_title(title, parse_math=False, pad=2)
        most_novel_axes.set_title("most novel", pad=2)
    yield Plot(figure)


def _draw_strip(axes: Axes, examples: Sequence[Example], outliers: Sequence[str]) -> None:
    tiles = []
    for example in examples:
        thumbnail = Image.open(io.BytesIO(base64.b64decode(example.thumbnail)), formats=["JPEG"])
        framed = ImageOps.expand(thumbnail, 4, RED if example.label in outliers else BLUE)
        tiles.append(ImageOps.expand(framed, 2, "white"))
    axes.imshow(np.hstack([np.asarray(tile) for tile in tiles]), interpolation="none")
    axes.set_axis_off()
