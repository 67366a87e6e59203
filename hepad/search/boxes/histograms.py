"""The mass spectra of boxes, from the cells of the events' features."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from hepad.core.types import Array
from hepad.search.boxes.cuts import CELL_COUNT, COMBINATION, CUT_CELLS, Box, sum_cuts

# In cells of the combination, at one width from an interval's centre. It suits a peak whose sigma is 0.45
# widths, in a signal that is shifted by two standard deviations along the combination.
_PEAK_CURVATURE = 7.5


@dataclass(frozen=True)
class CellTable:
    """Some events, with the cell of each feature and the bin of the mass."""

    cells: Mapping[int, Array]  # by feature index
    bins: Array
    bin_count: int

    def compute_cells(self, box: Box, feature: int) -> Array:
        """Return the cells of `feature` as `box` defines it."""
        if feature == COMBINATION:
            return self._compute_combination(box)
        if feature in box.unordered_pair:
            select = np.maximum if feature == box.unordered_pair[0] else np.minimum
            return select(*(self.cells[index] for index in box.unordered_pair))
        return self.cells[feature]

    def compute_distances(self, box: Box) -> Array:
        """Return by how many cells each event misses `box`; at most 0 inside it, and lowest at its core."""
        distances = np.full(len(self.bins), -CELL_COUNT, np.int8)
        for feature, cut in box.cuts[:1] if box.combination else box.cuts:
            cells = self.compute_cells(box, feature)
            low, high = CUT_CELLS[cut].tolist()
            if low > 0:
                np.maximum(distances, low - cells, out=distances)
            if high < CELL_COUNT:
                np.maximum(distances, cells - (high - 1), out=distances)
        return distances

    def select_box(self, box: Box, margin: int = 0) -> CellTable:
        """Return the events in `box`, or within `margin` cells of it."""
        if not box.cuts:
            return self
        members = np.flatnonzero(self.compute_distances(box) <= margin)
        cells = {feature: values.take(members) for feature, values in self.cells.items()}
        return CellTable(cells, self.bins.take(members), self.bin_count)

    def count_by_distance(self, box: Box) -> Array:
        """Return the events as (distance from `box`, bin), where row 0 is the box."""
        return self._count_cells(np.maximum(self.compute_distances(box), 0), CELL_COUNT)

    def count_cuts(self, box: Box, features: Sequence[int], cuts: Array) -> Array:
        """Return the spectra of `cuts` on each of `features` as `box` defines it, as (feature, cut, bin)."""
        counts = [self._count_cells(self.compute_cells(box, feature), CELL_COUNT) for feature in features]
        return sum_cuts(np.array(counts), cuts, axis=1)

    def count_pair(self, box: Box, pair: tuple[int, int], cuts: Array) -> Array:
        """Return the spectra of `cuts` on both of `pair` as `box` defines them, as (cut, cut, bin)."""
        first, second = (self.compute_cells(box, feature) for feature in pair)
        counts = self._count_cells(first.astype(np.int16) * CELL_COUNT + second, CELL_COUNT**2)
        return sum_cuts(sum_cuts(counts.reshape(CELL_COUNT, CELL_COUNT, -1), cuts), cuts, axis=1)

    def _compute_combination(self, box: Box) -> Array:
        values = np.full(len(self.bins), CELL_COUNT / 2, np.float32)
        scale = 1 / math.sqrt(len(box.combination))
        for feature, sign in box.combination:
            values += (self.cells[feature] - np.float32((CELL_COUNT - 1) / 2)) * np.float32(sign * scale)
        for feature, cut in box.remove_cut(COMBINATION).cuts:
            low, high = CUT_CELLS[cut].tolist()
            offsets = self.compute_cells(box, feature) - np.float32((low + high - 1) / 2)
            values -= offsets**2 * np.float32(_PEAK_CURVATURE / (high - low) ** 2)
        return values.clip(0, CELL_COUNT - 1).astype(np.int8)

    def _count_cells(self, cells: Array, cell_count: int) -> Array:
        indices = np.multiply(cells, self.bin_count, dtype=np.intp)
        indices += self.bins
        return np.bincount(indices, minlength=cell_count * self.bin_count).reshape(cell_count, -1)
