"""Conversion of a file's particle arrays to validated `Particles`."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from hepad.core.kernel import inline_kernel, kernel
from hepad.core.types import Array
from hepad.data.events import MAX_ETA, MAX_MOMENTUM, MAX_PARTICLES, MAX_PHI, Particles, convert_to_polar
from hepad.data.location import SourceLocation

# E^2 - p^2 cancels, so a momentum p stored to five digits gives a light particle a mass down to -p / 100.
_MASS_ROUNDING = 0.01


class ParticleCollection(NamedTuple):
    """Each event's particle count, and a flat float64 array for each quantity of a `Branches`."""

    counts: Array
    values: dict[str, Array]


def convert_padded_rows(rows: Array, width: int, location: SourceLocation, to_gev: float) -> Particles:
    """Return the particles in `rows`, with momenta multiplied by `to_gev`.

    Each row starts with (pT, eta, phi) of `width` massless particles, with pT = 0 for padding.
    """
    offsets, (pt, eta, phi) = _remove_padding(rows, width)
    return _validate_particles(Particles(offsets, pt, eta, phi, np.zeros(len(pt))), location, to_gev)


def merge_collections(
    collections: Sequence[ParticleCollection], location: SourceLocation, to_gev: float
) -> Particles:
    """Merge `collections` event by event, with momenta multiplied by `to_gev`.

    Particles whose pT or weight is 0 are dropped.
    """
    event_count = len(collections[0].counts)
    event = np.concatenate([np.repeat(np.arange(event_count), counts) for counts, _ in collections])
    with np.errstate(all="ignore"):  # what is not finite is rejected below
        vectors = np.hstack([_compute_weighted_vectors(values) for _, values in collections])
    nonzero_indices = np.flatnonzero(vectors[0] != 0)
    nonzero_indices = nonzero_indices[np.argsort(event[nonzero_indices], kind="stable")]
    offsets = np.searchsorted(event[nonzero_indices], np.arange(event_count + 1))
    return _validate_particles(Particles(offsets, *vectors.take(nonzero_indices, axis=1)), location, to_gev)


def _compute_weighted_vectors(values: dict[str, Array]) -> Array:
    pt, eta, phi, mass = _compute_polar_vectors(values)
    weight = values.get("weight", 1.0)
    return np.stack([pt * weight, eta, phi, mass * weight])


def _compute_polar_vectors(values: dict[str, Array]) -> tuple[Array, Array, Array, Array]:
    if "pt" in values:
        return values["pt"], values["eta"], values["phi"], values.get("mass", np.zeros_like(values["pt"]))
    pt, eta, phi = convert_to_polar(values["px"], values["py"], values["pz"])
    momentum = np.hypot(pt, values["pz"])
    energy = values.get("e", momentum)
    return pt, eta, phi, np.sign(energy - momentum) * np.sqrt(np.abs(energy**2 - momentum**2))


def _validate_particles(particles: Particles, location: SourceLocation, to_gev: float) -> Particles:
    """Convert to GeV and clip masses that rounding made negative, in place. Reject unphysical values."""
    counts = np.diff(particles.offsets)
    location.require(
        counts <= MAX_PARTICLES, "the particle count", counts, f"above the limit of {MAX_PARTICLES}"
    )
    columns = particles.pt, particles.eta, particles.phi, particles.mass
    index, column = _scale_and_check(*columns, to_gev)
    if index >= 0:
        name, rule = (
            ("pT", f"from 0 to {MAX_MOMENTUM:g} GeV"),
            ("eta", f"within +-{MAX_ETA:g}"),
            ("phi", "in radians, within +-2 pi"),
            ("mass", f"from 0 to {MAX_MOMENTUM:g} GeV"),
        )[column]
        event = int(np.searchsorted(particles.offsets, index, side="right")) - 1
        raise location.make_error(
            event, f"a particle's {name} is {columns[column][index]:g}, but must be {rule}"
        )
    return particles


@kernel
def _remove_padding(rows: Array, width: int) -> tuple[Array, tuple[Array, Array, Array]]:
    offsets = np.zeros(len(rows) + 1, np.int64)
    size = len(rows) * width
    pt, eta, phi = np.empty(size), np.empty(size), np.empty(size)
    n = 0
    for event, row in enumerate(rows):
        for slot in range(0, 3 * width, 3):
            if row[slot] != 0:
                pt[n], eta[n], phi[n] = row[slot], row[slot + 1], row[slot + 2]
                n += 1
        offsets[event + 1] = n
    return offsets, (pt[:n], eta[:n], phi[:n])


@inline_kernel
def _is_rounding_error(pt: float, eta: float, mass: float) -> bool:
    return -mass <= _MASS_ROUNDING * (1 + pt * math.cosh(eta))


@kernel
def _scale_and_check(pt: Array, eta: Array, phi: Array, mass: Array, to_gev: float) -> tuple[int, int]:
    """Return the particle and the column of the first invalid or NaN value, or (-1, -1)."""
    for i in range(len(pt)):
        pt[i] *= to_gev
        mass[i] *= to_gev
        if not 0 < pt[i] <= MAX_MOMENTUM:
            return i, 0
        if not abs(eta[i]) <= MAX_ETA:
            return i, 1
        if not abs(phi[i]) <= MAX_PHI:
            return i, 2
        if mass[i] < 0 and _is_rounding_error(pt[i], eta[i], mass[i]):
            mass[i] = 0
        if not 0 <= mass[i] <= MAX_MOMENTUM:
            return i, 3
    return -1, -1
