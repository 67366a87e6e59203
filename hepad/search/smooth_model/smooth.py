"""The smooth background model: for each event, the probability of every mass bin given its covariates.

The background of a selection on the covariates is the sum of that probability over its events.
"""

from copy import copy
from dataclasses import replace

import numpy as np
from numpy.polynomial import Polynomial

from hepad.analysis.scan_model import ModelCapacity
from hepad.core.parallel import limit_blas_threads
from hepad.core.types import Array
from hepad.search.binning import BinnedEvents
from hepad.search.smooth_model.density import Density
from hepad.search.smooth_model.perceptron import Schedule, minimise_loss
from hepad.stats.fitting.proposals import find_runs

MIN_EVENTS = 2000
_EPOCHS, _REFIT_EPOCHS = 16, 4
_MIN_BATCH_SIZE, _MAX_STEPS_PER_EPOCH = 256, 600
_LEARNING_RATE = 6e-3
_INFERENCE_BATCH = 1024
_INTERPOLATION_BINS = 12


class SmoothModel:
    """The model of some binned events. It is fitted on construction."""

    def __init__(self, binned: BinnedEvents, capacity: ModelCapacity, seed: int) -> None:
        self._edges, self._seed = binned.edges, seed
        self._is_varying: Array | None = None  # of each input
        self._set_events(binned)
        self._density = Density.from_events(binned, self._inputs.shape[1], capacity)
        self._parameters = self._density.draw_parameters(np.random.default_rng([seed, 0]))
        self._fit_parameters(np.arange(len(self._bins)), _EPOCHS)

    def compute_probabilities(self, indices: Array | None = None) -> Array:
        """Return p as (event, bin), for the events at `indices` or for all."""
        indices = np.arange(len(self._bins)) if indices is None else indices
        probabilities = np.empty((len(indices), len(self._edges) - 1), np.float32)
        with limit_blas_threads():
            for start in range(0, len(indices), _INFERENCE_BATCH):
                rows = indices[start : start + _INFERENCE_BATCH]
                probabilities[start : start + len(rows)] = self._density.compute_probabilities(
                    self._parameters, self._inputs.take(rows, axis=0), self._thresholds[rows]
                )[0]
        return probabilities

    def refit(self, indices: Array, is_unmasked: Array | None = None) -> SmoothModel:
        """Return a copy after further training on the events at `indices`, which may repeat.

        Given `is_unmasked`, the copy is conditional on the bins where that holds.
        """
        refitted = copy(self)
        if is_unmasked is not None:
            refitted._density = replace(self._density, is_unmasked=self._density.is_unmasked & is_unmasked)
        refitted._fit_parameters(indices, _REFIT_EPOCHS)
        return refitted

    def refit_events(self, binned: BinnedEvents) -> SmoothModel:
        """Return the model of `binned`, which adds a few events to this one's, after further training."""
        extended = copy(self)
        extended._set_events(binned)
        return extended.refit(np.arange(len(binned.bins)))

    def interpolate(self, original: SmoothModel, counts: Array) -> SmoothModel:
        """Return a copy that predicts the bins which are open in `original`, but which `refit` closed.

        There the common spectrum is a parabola through the nearest open bins, weighted by their `counts`.
        """
        common = self._density.compute_common_spectrum(self._parameters)
        is_unmasked, was_unmasked = self._density.is_unmasked, original._density.is_unmasked
        log_widths, sidebands = (
            np.log(np.diff(np.log(self._edges))),
            np.flatnonzero(is_unmasked & (counts > 0)),
        )
        position, start = np.log(self._edges[1:] * self._edges[:-1]), self._density.start.copy()
        for low, high in find_runs(was_unmasked & ~is_unmasked) if len(sidebands) > 2 else ():
            near = sidebands[np.argsort(np.abs(sidebands - (low + high - 1) / 2))[:_INTERPOLATION_BINS]]
            degree = 2 if near.min() < low < near.max() else 1
            curve = Polynomial.fit(
                position[near], (common - log_widths)[near], degree, w=np.sqrt(counts[near])
            )
            start[low:high] += (curve(position) + log_widths - common)[low:high]
        interpolated = copy(self)
        interpolated._density = replace(self._density, start=start, is_unmasked=was_unmasked)
        return interpolated

    def _set_events(self, binned: BinnedEvents) -> None:
        inputs = binned.covariates.compute_model_inputs()
        if self._is_varying is None:
            self._is_varying = np.ptp(inputs, axis=0) > 1e-5  # false for a NaN column too
        self._inputs = _standardise_columns(inputs[:, self._is_varying])
        self._thresholds, self._bins = binned.threshold_bins, binned.bins

    def _fit_parameters(self, indices: Array, epochs: int) -> None:
        def compute_gradient(parameters: Array, rows: Array) -> Array:
            inputs = self._inputs.take(rows, axis=0)
            return self._density.compute_gradient(
                parameters, inputs, self._thresholds[rows], self._bins[rows]
            )

        batch_size = max(_MIN_BATCH_SIZE, len(indices) // _MAX_STEPS_PER_EPOCH)
        schedule, rng = Schedule(epochs, batch_size, _LEARNING_RATE), np.random.default_rng([self._seed, 1])
        self._parameters = minimise_loss(compute_gradient, self._parameters, indices, schedule, rng)


def _standardise_columns(varying: Array) -> Array:
    """Return the columns of `varying`, standardised, in row order; a column of zeros if there is none."""
    if not varying.size:
        return np.zeros((len(varying), 1), np.float32)
    standardised = np.subtract(varying, varying.mean(axis=0), dtype=np.float32, order="C")
    standardised /= varying.std(axis=0) + 1e-12
    return standardised.clip(-6, 6, out=standardised)
