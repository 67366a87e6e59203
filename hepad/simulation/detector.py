"""A simple particle-flow detector, by default with CMS-like granularity and resolutions.

Charged particles become tracks. The rest, and charged ones whose track is lost, fall into
calorimeter towers. All output particles are massless, as in the LHC Olympics.
"""

from typing import NamedTuple

import numpy as np

from hepad.core.types import Array
from hepad.data.events import Particles

_TRACKER_ETA, _CALORIMETER_ETA = 2.5, 5.0
_MIN_TRACK_PT = 0.3
_DIFFUSE_MEAN_PT = 0.8  # GeV


class FinalState(NamedTuple):
    """The visible final-state particles of `event_count` events."""

    event_count: int
    event: Array  # each particle's event index
    pt: Array
    eta: Array
    phi: Array
    is_charged: Array
    is_photon: Array


class Calorimeter(NamedTuple):
    cells_in_phi: int  # cells are square in (eta, phi)
    stochastic: float  # sigma / E = stochastic / sqrt(E) (+) constant
    constant: float
    min_energy: float


class Detector(NamedTuple):
    """The parameters of a detector."""

    track_efficiency: float = 0.95  # above 1 GeV
    soft_track_efficiency: float = 0.7
    track_resolution: float = 0.06  # of ln(pT), at low pT
    max_track_resolution: float = 0.2  # at high pT, the calorimeter bounds it
    electromagnetic: Calorimeter = Calorimeter(360, 0.11, 0.01, 0.5)
    hadronic: Calorimeter = Calorimeter(72, 1.5, 0.05, 2.0)
    diffuse_tracks: float = 0.0  # the mean number an event, from the underlying event or pile-up


def simulate_detector(particles: FinalState, detector: Detector, rng: np.random.Generator) -> Particles:
    """Return the reconstruction of `particles` in `detector`, in falling pT, smeared with `rng`."""
    pt, eta = particles.pt, particles.eta
    truth, is_accepted = np.stack([particles.event, pt, eta, particles.phi]), np.abs(eta) < _CALORIMETER_ETA
    efficiency = np.where(pt > 1, detector.track_efficiency, detector.soft_track_efficiency)
    is_tracked = particles.is_charged & (np.abs(eta) < _TRACKER_ETA) & (pt > _MIN_TRACK_PT)
    is_tracked &= rng.random(len(pt)) < efficiency

    tracks = truth[:, is_tracked]
    resolution = np.hypot(detector.track_resolution, 1.3e-3 * tracks[1])
    tracks[1] *= rng.lognormal(0, np.minimum(resolution, detector.max_track_resolution))
    photons = _build_towers(truth[:, is_accepted & particles.is_photon], detector.electromagnetic, rng)
    hadrons = _build_towers(
        truth[:, is_accepted & ~particles.is_photon & ~is_tracked], detector.hadronic, rng
    )
    diffuse = _draw_diffuse_tracks(particles.event_count, detector.diffuse_tracks, rng)
    reconstructed = np.hstack([tracks, photons, hadrons, diffuse])
    reconstructed = reconstructed[:, np.lexsort((-reconstructed[1], reconstructed[0]))].copy(order="C")
    offsets = np.searchsorted(reconstructed[0], np.arange(particles.event_count + 1))
    return Particles(
        offsets, reconstructed[1], reconstructed[2], reconstructed[3], np.zeros_like(reconstructed[1])
    )


def _draw_diffuse_tracks(event_count: int, mean_count: float, rng: np.random.Generator) -> Array:
    event = np.repeat(np.arange(event_count), rng.poisson(mean_count * rng.exponential(1, event_count)))
    pt = _MIN_TRACK_PT + rng.exponential(_DIFFUSE_MEAN_PT, len(event))
    return np.stack([event, pt, *(rng.uniform(-edge, edge, len(event)) for edge in (_TRACKER_ETA, np.pi))])


def _build_towers(particles: Array, calorimeter: Calorimeter, rng: np.random.Generator) -> Array:
    event, pt, eta, phi = particles
    size = 2 * np.pi / calorimeter.cells_in_phi
    row, column = (eta + _CALORIMETER_ETA) // size, (phi + np.pi) // size
    _, first, tower = np.unique((event * 1024 + row) * 1024 + column, return_index=True, return_inverse=True)
    deposit = np.bincount(tower, pt * np.cosh(eta))
    variance = np.log1p(calorimeter.stochastic**2 / deposit + calorimeter.constant**2)
    energy = deposit * rng.lognormal(-variance / 2, np.sqrt(variance))
    # A tower lies anywhere in its cell, so that jet shapes show no grid.
    eta = (row[first] + rng.random(len(first))) * size - _CALORIMETER_ETA
    phi = (column[first] + rng.random(len(first))) * size - np.pi
    return np.stack([event[first], energy / np.cosh(eta), eta, phi])[:, energy > calorimeter.min_energy]
