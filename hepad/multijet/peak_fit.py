"""The signal-plus-background fit of a dijet or trijet excess, with the model of `peak_model`."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Literal

import numpy as np

from hepad.core.errors import Unsupported
from hepad.core.types import Array, Interval
from hepad.measurement.variations import FitOptions
from hepad.multijet.covariates import MAX_SEPARATION, JetCovariates
from hepad.multijet.peak_model import (
    CellGrid,
    compute_background_template,
    make_background_design,
    make_cell_grid,
)
from hepad.multijet.shapes import SHAPES
from hepad.stats.estimates import Estimate, Projection, compute_weighted_mean
from hepad.stats.peaks import PeakFit, compute_peak_fractions, fit_peak
from hepad.stats.spectrum import select_bins

PeakKind = Literal["daughters", "pair", "plain"]

_MASS_RESOLUTION, _SKEW = 0.035, 1.4  # of ln(mass), on the peak's high side
_HALF_RANGE, _BIN_WIDTH = 0.26, 0.02  # of the fit, in ln(mass)
_TAIL = 3 * _MASS_RESOLUTION  # the distance in ln(mass) from which the background dominates
_CORE = 2.0  # resolutions from the peak, within which projections are made
_SHIFT_PRIOR, _WIDTH_PRIOR = 2.0, 0.25  # in resolutions, and in ln(width)
_MAX_SHIFT, _MAX_WIDENING = 1.5, 0.5  # likewise
# Of a typical simulated peak, in resolutions. A weak signal cannot correct it, and too wide a peak would
# overstate the yield.
_CORE_WIDTH = 0.5
_MIN_RESOLVED_DELTA_LOG_L = 3.0  # in ln L, for two daughter masses to count as different
_MIN_SIGNIFICANCE = 2.0  # of the yield over its error, for a peak inside the events
_MIN_EVENTS = 20
# The largest fitted yield of two daughters in `response.csv`, and the background events beneath them.
_CALIBRATED_YIELD, _CALIBRATED_BACKGROUND = 560, 250_000
_MIN_OPEN_BINS = 10
_TIGHT_SEPARATION = 1.7  # in rapidity
_CONSTRAINT_YIELD = 30  # the excess times its purity that halves the background's higher-order priors


@dataclass(frozen=True)
class InitialPeak:
    """Where a fit starts. `inner` is the heavy and the light jet's mass, a pair's fraction, or nothing."""

    mass: float
    inner: tuple[float, ...] = ()
    is_fixed: bool = False  # the mass is known from another decay

    @property
    def kind(self) -> PeakKind:
        """The kind of peak, from the number of `inner` masses."""
        return ("plain", "pair", "daughters")[len(self.inner)]


@dataclass(frozen=True)
class JetPeak:
    """A fitted peak at detector level, before the response correction."""

    kind: PeakKind
    events: Estimate
    mass: Estimate
    inner: tuple[Estimate, ...]
    projections: tuple[Projection, ...]  # the mass, then the inner axes
    symmetry: Estimate  # the mean of the jet shape of that name, which depends on the daughters' polarisation
    weights: Array  # by event: 1 near the peak, and negative in the side bands, to cancel the background

    @property
    def is_significant(self) -> bool:
        """Whether the fitted yield exceeds `_MIN_SIGNIFICANCE` times its error."""
        return self.events.value > _MIN_SIGNIFICANCE * self.events.error


def fit_jet_peak(
    mass: Array,
    covariates: JetCovariates,
    initial: InitialPeak,
    options: FitOptions,
    masks: Sequence[Interval] = (),
) -> JetPeak:
    """Return the peak near `initial`, among events with this search `mass` and these `covariates`.

    Mass bins that overlap one of `masks` are left out. Raises `Unsupported` for too few events or bins.
    """
    cells = make_cell_grid(covariates, initial.inner, options.bin_scale)
    log_mass = np.log(mass / initial.mass)
    max_separation = _TIGHT_SEPARATION if options.is_tightened else MAX_SEPARATION
    is_fitted = covariates.rapidity_separation < max_separation
    for positions, limits in zip(cells.values.T, cells.edges, strict=True):
        is_fitted &= (positions >= limits[0]) & (positions < limits[-1])
    if np.count_nonzero(is_fitted & (np.abs(log_mass) < _HALF_RANGE)) < _MIN_EVENTS:
        raise Unsupported(f"fewer than {_MIN_EVENTS} central events around the excess")
    edges = _make_mass_edges(log_mass[is_fitted], options.bin_scale)
    is_unmasked = ~select_bins(initial.mass * np.exp(edges), masks)
    if is_unmasked.sum() < _MIN_OPEN_BINS:
        raise Unsupported(f"the masks leave fewer than {_MIN_OPEN_BINS} bins around the excess")
    threshold = np.full(len(mass), edges[0])  # without momenta, the polynomials describe the turn-on
    if covariates.threshold_mass is not None:
        threshold = edges[np.searchsorted(edges[:-1], np.log(covariates.threshold_mass / initial.mass))]
    is_fitted &= (
        (log_mass >= threshold) & (log_mass < edges[-1]) & is_unmasked[np.digitize(log_mass, edges[1:-1])]
    )
    histogram, threshold_histogram = (
        np.histogramdd(np.column_stack([values, cells.values])[is_fitted], [edges, *cells.edges])[0]
        for values in (log_mass, threshold)
    )
    counts = histogram.reshape(len(is_unmasked), -1)
    in_peak = np.abs(edges[1:] + edges[:-1]) / 2 < _CORE * _MASS_RESOLUTION
    threshold_counts = threshold_histogram.reshape(counts.shape)
    template = compute_background_template(counts, threshold_counts, is_unmasked, in_peak)
    fit_counts = partial(_fit_counts, edges=edges, is_unmasked=is_unmasked, options=options, initial=initial)
    fit, cells, mapping = fit_counts(counts, template, cells)
    values = fit.values
    yield_error = fit.errors[0]
    errors = np.abs(mapping) @ fit.errors[1:]
    if initial.kind == "daughters" and (signal_scale := _CALIBRATED_YIELD / max(values[0], 1)) < 1:
        # The tails that a fit counts as signal grow with the purity. The response correction holds at the
        # purity of its simulation, so the values come from the same excess, diluted to that purity.
        background = fit.background.reshape(counts.shape)
        background_scale = np.clip(_CALIBRATED_BACKGROUND / len(mass), 1, signal_scale**-2)
        diluted = signal_scale * (counts - background) + background_scale * background
        diluted_fit, cells, mapping = fit_counts(diluted, background_scale * background, cells)
        values = np.r_[diluted_fit.values[0] / signal_scale, diluted_fit.values[1:]]
        yield_error = np.hypot(yield_error, (values[0] - fit.values[0]) / 2)

    shifts = _limit_parameters(mapping @ values[1:])
    peak_mass = float(initial.mass * np.exp(shifts[0] * _MASS_RESOLUTION))
    inner = cells.centres + shifts[2::2]
    low, value, high = (cells.to_physical_units(inner + step * errors[2::2]) for step in (-0.5, 0, 0.5))

    axes = [edges / _MASS_RESOLUTION, *cells.edges]
    centres = [shifts[0] - 0.5, *inner]  # the mass peak is skewed to the low side
    cores = [np.abs((e[1:] + e[:-1]) / 2 - centre) < _CORE for e, centre in zip(axes, centres, strict=True)]
    histograms = [histogram, fit.background.reshape(histogram.shape), fit.signal.reshape(histogram.shape)]
    projections = tuple(
        Projection(physical_edges, *(_project_core(values, cores, axis) for values in histograms))
        for axis, physical_edges in enumerate(
            [initial.mass * np.exp(edges), *map(cells.to_physical_units, cells.edges)]
        )
    )
    coordinates = zip(axes, [log_mass / _MASS_RESOLUTION, *cells.values.T], cores, strict=True)
    in_core = [core[np.digitize(values, limits[1:-1])] & is_fitted for limits, values, core in coordinates]
    weights = _compute_subtraction_weights(in_core, is_fitted, projections[0].background[cores[0]].sum())
    symmetry = covariates.shapes[:, :2, SHAPES.index("symmetry")].clip(0, 1.2).mean(axis=1)
    return JetPeak(
        kind=initial.kind,
        events=Estimate(float(values[0]), float(yield_error)),
        mass=Estimate(peak_mass, peak_mass * float(errors[0]) * _MASS_RESOLUTION),
        inner=tuple(sorted(map(Estimate, value.tolist(), (high - low).tolist(), strict=True), reverse=True)),
        projections=projections,
        symmetry=compute_weighted_mean(symmetry, weights),
        weights=weights,
    )


def _make_mass_edges(log_mass: Array, bin_scale: float) -> Array:
    """Return the edges in ln(mass / initial mass), from above the lowest events, where the trigger cuts."""
    lowest = np.quantile(log_mass, 0.05)
    sidebands = log_mass[np.abs(log_mass) > _TAIL]
    if sidebands.size:  # in a large signal, the first quantile lies within the peak
        lowest = min(lowest, np.quantile(sidebands, 0.1))
    return np.arange(_HALF_RANGE, np.clip(lowest, -_HALF_RANGE, -_TAIL), -_BIN_WIDTH * bin_scale)[::-1]


def _fit_counts(
    counts: Array,
    template: Array,
    cells: CellGrid,
    edges: Array,
    is_unmasked: Array,
    options: FitOptions,
    initial: InitialPeak,
) -> tuple[PeakFit, CellGrid, Array]:
    """Return the fit, its cells, and the matrix from its parameters to each axis's (shift, ln width)."""
    design, higher_order_count = make_background_design(len(counts), cells.offsets, options.extra_terms)
    if initial.kind == "daughters":
        # With nearly empty side bands, an exponential of these terms can imitate the peak, and gains in ln L
        # with its size and purity. Scaling the terms down tightens their priors to match.
        in_core = np.abs(edges[1:] + edges[:-1]) / 2 < _MASS_RESOLUTION
        excess = max(np.sum((counts - template)[in_core]), 0)
        design[:, -higher_order_count:] /= 1 + excess**2 / max(counts[in_core].sum(), 1) / _CONSTRAINT_YIELD

    def fit_mapping(cells: CellGrid, mapping: Array) -> PeakFit:
        def compute_shape(parameters: Array) -> Array:
            values = _limit_parameters(mapping @ parameters)
            width = _CORE_WIDTH * np.exp(values[1])
            along_mass = (
                compute_peak_fractions(edges / _MASS_RESOLUTION, values[0], width, _SKEW) * is_unmasked
            )
            return np.outer(along_mass, cells.compute_signal_fractions(values[2::2], values[3::2])).ravel()

        priors = np.tile([_SHIFT_PRIOR, _WIDTH_PRIOR], mapping.shape[1] // 2)
        priors[0] *= 0.2 if initial.is_fixed else 1
        return fit_peak(counts.ravel(), template.ravel(), design, compute_shape, priors, higher_order_count)

    identity = np.eye(2 + 2 * len(cells.centres))
    fit = fit_mapping(cells, identity)
    positions = cells.centres + _limit_parameters(fit.values[1:])[2::2]
    if len(positions) == 2 and np.ptp(positions) < 3:
        equal_cells = replace(cells, centres=np.full(2, positions.mean()))
        tied = np.eye(4)[[0, 1, 2, 3, 2, 3]]
        if (equal_fit := fit_mapping(equal_cells, tied)).cost < fit.cost + _MIN_RESOLVED_DELTA_LOG_L:
            return equal_fit, equal_cells, tied
    return fit, cells, identity


def _limit_parameters(parameters: Array) -> Array:
    """Bound each (shift, ln width): among many events, a slight mismodelling outweighs any prior."""
    limits = np.tile([_MAX_SHIFT, _MAX_WIDENING], len(parameters) // 2)
    return limits * np.tanh(parameters / limits)


def _project_core(histogram: Array, cores: list[Array], axis: int) -> Array:
    selected = histogram[np.ix_(*(core | (index == axis) for index, core in enumerate(cores)))]
    return selected.sum(axis=tuple(index for index in range(histogram.ndim) if index != axis))


def _compute_subtraction_weights(in_core: list[Array], is_fitted: Array, background: float) -> Array:
    """Return 1 at the peak, and in its mass side bands the negative weight that cancels `background`."""
    in_cells = np.all([is_fitted, *in_core[1:]], axis=0)
    in_sidebands = in_cells & ~in_core[0]
    return (in_cells & in_core[0]) - in_sidebands * background / max(int(in_sidebands.sum()), 1)
