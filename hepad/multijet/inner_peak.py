"""The position of a peak in the masses inside the events of an excess, with its background subtracted."""

from itertools import permutations

import numpy as np

from hepad.core.types import Array
from hepad.stats.estimates import Estimate

INNER_MASS_ERROR = 0.03  # relative: an allowance for the detector's response and for radiation

_KERNEL_WIDTH = 0.045  # in ln(mass); about the resolution
_CORE_DISTANCE = 2.0  # in kernel widths
_MIN_CORE_FRACTION = 0.5  # of the excess, for each of the masses, if a peak is narrow
_MAX_STARTS = 100  # events, among whose masses the search for the peak starts
_STEP_COUNT = 50


def locate_inner_peak(candidates: Array, weights: Array) -> list[Estimate]:
    """Return the masses at the mode of `candidates`, in falling order; none if there is no narrow peak.

    `candidates` are masses as (event, assignment, particle), with the particles in any order. `weights` are 1
    for the events of the excess, and negative for the side bands that cancel their background. The mode is
    that of a kernel density, found by mean shift.
    """
    particle_count = candidates.shape[2]
    # Sorting the particles instead would split two equal masses by their resolution.
    orders = list(permutations(range(particle_count)))
    masses = candidates[weights != 0][:, :, orders].reshape(np.count_nonzero(weights), -1, particle_count)
    positions = np.log(masses.clip(min=1)) / _KERNEL_WIDTH
    weights = weights[weights != 0]

    def compute_kernel(centre: Array) -> Array:
        return weights[:, None] * np.exp(-((positions - centre) ** 2).sum(axis=2) / 2)

    starts = positions[weights > 0][:_MAX_STARTS, :: len(orders)].reshape(-1, particle_count)
    centre = max(starts, key=lambda start: compute_kernel(start).sum())
    for _ in range(_STEP_COUNT):
        kernel = compute_kernel(centre)
        centre = centre + np.einsum("ea,eap->p", kernel, positions - centre) / max(kernel.sum(), 1)
    offsets = positions - centre
    in_core = np.abs(offsets).max(axis=2).min(axis=1) < _CORE_DISTANCE
    if weights @ in_core <= _MIN_CORE_FRACTION**particle_count * abs(weights.sum()):
        return []
    # The sandwich error of an M-estimator, in kernel widths.
    kernel = compute_kernel(centre)
    gradients = np.einsum("ea,eap->ep", kernel, offsets)
    curvature = np.einsum("ea,eap->p", kernel, 1 - offsets**2).clip(min=1)
    errors = np.sqrt((gradients**2).sum(axis=0) + 1) / curvature
    peak = np.exp(_KERNEL_WIDTH * centre)
    return sorted(
        map(Estimate, peak.tolist(), (peak * _KERNEL_WIDTH * errors).tolist(), strict=True), reverse=True
    )
