"""Running Pythia and the detector until enough events pass the trigger."""

import numpy as np
import pandas as pd

from hepad.core.errors import InputError
from hepad.core.types import Array
from hepad.data.events import Particles
from hepad.jets.features import compute_jet_features, passes_trigger
from hepad.jets.kinematics import add_derived_columns
from hepad.jets.settings import JetSettings
from hepad.simulation.detector import Detector, simulate_detector
from hepad.simulation.processes import Process
from hepad.simulation.pythia import generate_batches

PARTICLES_PER_ROW = 700  # as in the LHC Olympics
_TRIGGER = JetSettings(leading=2, embedding=False)
_MAX_EVENTS_PER_TRIGGER = 2000


def generate_events(process: Process, count: int, rng: np.random.Generator) -> Array:
    """Return `count` triggered events of `process` as (event, particle, [pT, eta, phi]), seeded by `rng`.

    Particles are in falling pT, and zero-padded.
    """
    rows, triggered_count, generated_count = np.zeros((count, PARTICLES_PER_ROW, 3)), 0, 0
    batches = generate_batches(process, min(count + 5, 200), rng)
    while triggered_count < count:
        if generated_count > _MAX_EVENTS_PER_TRIGGER * (triggered_count + 1):
            raise InputError(
                f"{process.card or process.kind}: {triggered_count} of {generated_count} events "
                f"pass the trigger, a jet with pT > {_TRIGGER.get_trigger()[0]:g} GeV; "
                "raise the mass or PhaseSpace:pTHatMin"
            )
        particles = simulate_detector(next(batches).final_state, Detector(), rng)
        generated_count += len(particles)
        is_triggered = passes_trigger(compute_jet_features(particles, _TRIGGER), _TRIGGER)
        triggered = _to_padded_rows(particles)[is_triggered][: count - triggered_count]
        rows[triggered_count : triggered_count + len(triggered)] = triggered
        triggered_count += len(triggered)
    return rows


def generate_features(
    process: Process, rng: np.random.Generator, settings: JetSettings | None = None
) -> pd.DataFrame:
    """Return the feature table of `process.events` triggered events of `process`, seeded by `rng`."""
    rows = generate_events(process, process.events, rng)
    is_present = rows[..., 0] > 0
    pt, eta, phi = rows[is_present].T.copy()
    particles = Particles(np.r_[0, is_present.sum(axis=1).cumsum()], pt, eta, phi, np.zeros_like(pt))
    return add_derived_columns(compute_jet_features(particles, settings or JetSettings()))


def _to_padded_rows(particles: Particles) -> Array:
    event = np.repeat(np.arange(len(particles)), np.diff(particles.offsets))
    index = np.arange(len(event)) - particles.offsets[event]  # within the event
    is_kept = index < PARTICLES_PER_ROW
    momenta = np.stack([particles.pt, particles.eta, particles.phi], axis=1)
    rows = np.zeros((len(particles), PARTICLES_PER_ROW, 3))
    rows[event[is_kept], index[is_kept]] = momenta[is_kept]
    return rows.astype(np.float32).astype(np.float64)  # single precision, as Delphes gives; it compresses
