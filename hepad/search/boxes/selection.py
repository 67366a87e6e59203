"""A box as a stored selection, which applies to other events."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Literal

import numpy as np

from hepad.analysis.channel import Channel
from hepad.analysis.scan_model import Calibration
from hepad.core.types import Array, Interval
from hepad.search.boxes.cuts import Box, assign_cells
from hepad.search.boxes.efficiency import make_box_model
from hepad.search.boxes.histograms import CellTable
from hepad.search.scanning.ranks import RankTransform, fit_column_ranks, restrict_calibration
from hepad.stats.spectrum import Spectrum, fit_spectrum, select_bins


def make_cell_table(
    channel: Channel, columns: dict[int, str], calibration: Calibration, edges: Array
) -> CellTable:
    """Return the cells of `columns`, by feature index, and the bins in `edges` of `channel`."""
    transform = RankTransform(channel, calibration)
    cells = {index: assign_cells(transform.compute_ranks(name, index)) for index, name in columns.items()}
    return CellTable(cells, edges.searchsorted(channel.mass, "right") - 1, len(edges) - 1)


@dataclass(frozen=True)
class BoxSelection:
    """The events in a mass range that pass each of several cuts on decorrelated features."""

    mass_range: Interval
    box: Box
    columns: tuple[str, ...]  # of `box.features`
    calibration: Calibration
    kind: Literal["box"] = "box"

    @classmethod
    def from_box(
        cls, box: Box, features: Sequence[str], calibration: Calibration, edges: Array
    ) -> BoxSelection:
        """Return `box` in the range of `edges`, given the names and the `calibration` of all `features`."""
        columns = tuple(features[index] for index in box.features)
        return cls(
            Interval(*edges[[0, -1]].tolist()), box, columns, restrict_calibration(calibration, columns)
        )

    @property
    def columns_by_index(self) -> dict[int, str]:
        """`columns` by their feature indices."""
        return dict(zip(self.box.features, self.columns, strict=True))

    def recalibrate(self, channel: Channel) -> BoxSelection:
        """Return the same cuts on the ranks and trends of the events of `channel`."""
        members = channel.take(self.mass_range.contains(channel.mass))
        return replace(self, calibration=fit_column_ranks(members, self.columns))

    def compute_mask(self, channel: Channel, context: object = None) -> Array:
        """Return whether each event of `channel` is selected. No `context` is needed."""
        table = make_cell_table(channel, self.columns_by_index, self.calibration, np.array(self.mass_range))
        return (table.bins == 0) & (table.compute_distances(self.box) <= 0)

    def fit_spectrum(self, channel: Channel, edges: Array, window: Interval) -> Spectrum:
        """Return the selected spectrum of `channel` in `edges`, with no terms yet, for a test of `window`."""
        members = channel.take(Interval(edges[0], edges[-1]).contains(channel.mass))
        counts = make_cell_table(members, self.columns_by_index, self.calibration, edges).count_by_distance(
            self.box
        )
        is_masked = select_bins(edges, channel.variable.masks)
        return fit_spectrum(make_box_model(edges, counts, is_masked, select_bins(edges, [window])), counts[0])
