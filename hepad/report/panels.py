"""Many small panels, as rows of figures between which a page can break."""

from collections.abc import Callable, Iterator, Sequence
from itertools import batched

from matplotlib.axes import Axes

from hepad.report.document import Plot
from hepad.report.figures import create_figure

type PanelPlotter = Callable[[Axes], object]


def draw_panel_rows(
    plotters: Sequence[PanelPlotter],
    caption: str,
    column_count: int = 3,
    height: float = 1.85,
    **margins: float,
) -> Iterator[Plot]:
    """Yield a plot for each row of `column_count` panels, each of which one of `plotters` draws.

    The last row has the `caption`. See `create_figure` for `height` and `margins`.
    """
    rows = list(batched(plotters, column_count, strict=False))
    for row in rows:
        figure, panels = create_figure(len(row), column_count, height, **margins)
        for plot_panel, axes in zip(row, panels, strict=True):
            plot_panel(axes)
        yield Plot(figure, caption if row is rows[-1] else "")
