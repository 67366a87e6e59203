"""The binned model of a peak in the search mass and in the masses inside the events.

Events are counted in bins of the search mass and in cells of the jet masses, or of a jet pair's fraction of
the trijet mass. The background is the trigger's turn-on, times a polynomial in the mass and a free factor
for each cell, times a low-order correlation. So side bands alone determine it, and the fit needs no cut on
substructure, whose efficiency only a simulation could give.
"""

from dataclasses import dataclass

import numpy as np
from numpy.polynomial.legendre import legvander

from hepad.core.types import Array
from hepad.multijet.covariates import JetCovariates
from hepad.multijet.resolution import PAIR_FRACTION_RESOLUTION, from_resolution_units, to_resolution_units
from hepad.search.smooth_model.density import estimate_untruncated_spectrum
from hepad.stats.peaks import compute_peak_fractions

_HALF_RANGE = 6  # of the cells, in resolutions
_CORE_WIDTH = 0.75  # of a typical simulated peak, in resolutions


@dataclass(frozen=True)
class CellGrid:
    """The inner axes of the fit, in units of their resolution: two jet masses, a pair fraction, or none."""

    values: Array  # (event, axis)
    centres: Array  # where the peak starts on each axis
    edges: list[Array]

    @property
    def offsets(self) -> Array:
        """(cell, axis): each cell's distance from `centres`."""
        grids = np.meshgrid(*((edges[1:] + edges[:-1]) / 2 for edges in self.edges), indexing="ij")
        return np.column_stack([grid.ravel() for grid in grids]) - self.centres if grids else np.zeros((1, 0))

    def to_physical_units(self, positions: Array) -> Array:
        """Return `positions` on an axis as jet masses in GeV, or as pair fractions."""
        if len(self.edges) == 2:
            return from_resolution_units(positions)
        return PAIR_FRACTION_RESOLUTION * positions

    def compute_signal_fractions(self, shifts: Array, log_widths: Array) -> Array:
        """Return each cell's fraction of a peak at `centres + shifts`, widened by `exp(log_widths)`."""
        peaks = list(zip(self.centres + shifts, _CORE_WIDTH * np.exp(log_widths), strict=True))
        if len(peaks) < 2:
            return compute_peak_fractions(self.edges[0], *peaks[0]) if peaks else np.ones(1)
        rows, columns = self.edges
        # The jets are sorted by mass, and either daughter may give the heavier one.
        both_orders = sum(
            np.outer(compute_peak_fractions(rows, *first), compute_peak_fractions(columns, *second))
            for first, second in (peaks, peaks[::-1])
        )
        return np.ravel(both_orders * (1 + np.sign(rows[:-1, None] - columns[:-1])) / 2)


def make_cell_grid(covariates: JetCovariates, inner: tuple[float, ...], step: float) -> CellGrid:
    """Return cells of `step` resolutions around `inner`: two jet masses, a pair fraction, or nothing."""
    if len(inner) == 1:
        nearest = np.abs(covariates.pair_fraction - inner[0]).argmin(axis=1, keepdims=True)
        values = np.take_along_axis(covariates.pair_fraction, nearest, axis=1) / PAIR_FRACTION_RESOLUTION
        centres = np.array(inner) / PAIR_FRACTION_RESOLUTION
    else:
        values = to_resolution_units(covariates.jet_mass[:, : len(inner)])
        centres = to_resolution_units(np.array(inner))
    limits = np.rint((centres[:, None] + [-_HALF_RANGE, _HALF_RANGE]) / step).clip(min=0)
    return CellGrid(values, centres, [step * np.arange(low, high + 1) for low, high in limits])


def compute_background_template(
    counts: Array, threshold_counts: Array, is_unmasked: Array, in_peak: Array
) -> Array:
    """Return the counts if every event drew its mass from one power law, above its threshold mass.

    `counts` and `threshold_counts` are (mass bin, cell) histograms of the events' masses and threshold
    masses. The template is negligible in each mass bin where `is_unmasked` is false. The bins where
    `in_peak` is true do not affect the power.
    """
    totals = counts.sum(axis=1)
    bins = np.arange(len(counts))
    log_spectrum = np.log(estimate_untruncated_spectrum(totals, threshold_counts.sum(axis=1)))
    line = np.polyfit(bins, log_spectrum, 1, w=np.sqrt(totals + 0.1) * (is_unmasked & ~in_peak))
    spectrum = np.exp(np.polyval(line, bins)) * np.where(is_unmasked, 1, 1e-12)
    survival = spectrum[::-1].cumsum()[::-1]
    template = spectrum[:, None] * np.cumsum(threshold_counts / survival[:, None], axis=0)
    return template + 1e-3 * is_unmasked[:, None]


def make_background_design(bin_count: int, offsets: Array, extra_terms: int) -> tuple[Array, int]:
    """Return the terms of ln(background / template), and how many of the last ones are not a power law.

    `offsets` are those of a `CellGrid`. `extra_terms` raises the degree of each polynomial.
    """
    along_mass = legvander(np.linspace(-1, 1, bin_count), 3 + extra_terms)
    cells = np.ones((len(offsets), 1))
    power_law = [np.tile(np.eye(len(cells)), (bin_count, 1)), np.kron(along_mass[:, 1:2], cells)]
    across_cells = [legvander(axis / _HALF_RANGE, 2 + extra_terms)[:, 1:] for axis in offsets.T]
    correlations = [np.kron(along_mass[:, 1:-1], polynomials) for polynomials in across_cells]
    higher_order = np.hstack([np.kron(along_mass[:, 2:], cells), *correlations])
    return np.hstack([*power_law, higher_order]), higher_order.shape[1]
