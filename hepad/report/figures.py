"""The style of the reports' figures, and grids of panels that span the width of a page."""

import re
from contextlib import AbstractContextManager
from importlib.resources import files
from pathlib import Path
from typing import Any

import matplotlib
import matplotlib.style
import mplhep
import noto_cjk_sans_jp_regular
from cycler import cycler
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.font_manager import fontManager
from matplotlib.gridspec import GridSpec

# Petroff's sequence (arXiv:2107.02270), which is legible with colour-vision deficiency.
COLOURS = ("#3f90da", "#ffa90e", "#bd1f01", "#94a4a2", "#832db6", "#a96b59", "#e76300", "#717581")
BLUE, ORANGE, RED, GREY, PURPLE = COLOURS[:5]
BAND_COLOURS = {"95% expected": "#85d1fb", "68% expected": "#ffdf7f"}  # of a limit, the outer band first
MARKERS = "os^Dv<>P"
LINE_STYLES = ("-", "--", "-.", ":")

TEXT_WIDTH = 7.0  # inches, as are all lengths here
# The fonts come with Python packages, so a report looks the same on every machine.
FONTS = ("TeX Gyre Heros", "DejaVu Sans", "Noto Sans CJK JP")  # the last also has Chinese and Korean
_CJK_FONT_PATH = Path(str(noto_cjk_sans_jp_regular.FONT_PATH))
FONT_DIRECTORIES = (
    Path(str(files("mplhep_data"))),
    Path(matplotlib.get_data_path(), "fonts", "ttf"),
    _CJK_FONT_PATH.parent,
)
fontManager.addfont(_CJK_FONT_PATH)
_CONTROL_CHARACTER = re.compile(r"[\x00-\x09\x0b-\x1f\x7f-\x9f\ufffe\uffff]")  # all but the newline

_MARGINS = {"left": 0.58, "right": 0.12, "bottom": 0.42, "top": 0.22}  # around each panel
_STYLE: list[Any] = [
    "default",
    mplhep.style.ROOT,
    {
        "font.family": list(FONTS),
        "font.size": 8.5,
        "axes.labelsize": 8.5,
        "axes.labelpad": 2.5,
        "axes.titlesize": 8.5,
        "axes.titlelocation": "left",
        "axes.titlepad": 4,
        "axes.titley": 1.0,
        "axes.linewidth": 0.7,
        "axes.formatter.limits": (-7, 9),
        "axes.formatter.useoffset": False,
        "axes.prop_cycle": cycler(color=COLOURS),
        "legend.fontsize": 7.5,
        "legend.borderpad": 0.5,
        "legend.labelspacing": 0.3,
        "lines.linewidth": 1.2,
        "lines.markersize": 3.5,
        "savefig.bbox": "standard",
        "savefig.transparent": True,
        "svg.fonttype": "none",  # the text can be searched, and is smaller than its outlines
        "svg.hashsalt": "hepad",
        **{f"{axis}tick.labelsize": 8 for axis in "xy"},
        **{f"{axis}tick.minor.visible": False for axis in "xy"},  # they would take half the drawing time
        **{f"{axis}tick.major.size": 4 for axis in "xy"},
        **{f"{axis}tick.major.pad": 3 for axis in "xy"},
        **{f"{axis}tick.minor.size": 2 for axis in "xy"},
    },
]


def use_report_style() -> AbstractContextManager[None]:
    """Return a context in which matplotlib has the reports' style."""
    return matplotlib.style.context(_STYLE)


def create_figure(
    panel_count: int = 1, column_count: int | None = None, panel_height: float = 2.6, **margins: float
) -> tuple[Figure, list[Axes]]:
    """Return a figure as wide as the text, and its `panel_count` axes, row by row.

    The default of `column_count` is one row. `panel_height` is in inches and includes the margins `left`,
    `right`, `bottom` and `top` of each panel, which `margins` can change. A figure is never split between
    pages, so many panels are best drawn as one figure for each row.
    """
    column_count, margins = column_count or panel_count, _MARGINS | margins
    row_count = -(-panel_count // column_count)
    height = row_count * panel_height
    horizontal, vertical = margins["left"] + margins["right"], margins["bottom"] + margins["top"]
    figure = Figure(figsize=(TEXT_WIDTH, height))
    grid = figure.add_gridspec(
        row_count,
        column_count,
        left=margins["left"] / TEXT_WIDTH,
        right=1 - margins["right"] / TEXT_WIDTH,
        bottom=margins["bottom"] / height,
        top=1 - margins["top"] / height,
        wspace=horizontal / (TEXT_WIDTH / column_count - horizontal),
        hspace=vertical / (panel_height - vertical),
    )
    return figure, [figure.add_subplot(grid[index]) for index in range(panel_count)]


def add_lower_panel(axes: Axes, fraction: float) -> Axes:
    """Return new axes that take the lowest `fraction` of the height of `axes`, with the same x axis."""
    box = axes.get_position()
    cell = axes.get_subplotspec() or GridSpec(1, 1, axes.get_figure(root=True), *box.extents)[0]
    grid = cell.subgridspec(2, 1, height_ratios=(1 - fraction, fraction), hspace=0.05)
    axes.set_subplotspec(grid[0])
    axes.tick_params(which="both", labelbottom=False)
    return axes.figure.add_subplot(grid[1], sharex=axes)


def escape_math(text: str) -> str:
    """Return `text` such that matplotlib shows it literally, rather than reading `$...$` as TeX."""
    return escape_control_characters(text).replace("$", r"\$")


def escape_control_characters(text: str) -> str:
    """Return `text` with each character that has no glyph, or that SVG forbids, as its Python escape."""
    return _CONTROL_CHARACTER.sub(lambda match: repr(match[0])[1:-1], text)


def shorten_label(text: str, max_length: int = 34) -> str:
    """Return `text` as `escape_math` does, without its middle if it has more than `max_length` characters."""
    half = (max_length - 1) // 2
    return escape_math(text if len(text) <= max_length else f"{text[:half]}…{text[-half:]}")
