"""Toy raw events of each further final state. The background has the signal's decay, with smooth masses."""

import numpy as np
import vector

from hepad.data.events import Particles
from hepad.jets.features import compute_jet_features, passes_trigger
from hepad.jets.kinematics import add_derived_columns
from hepad.jets.settings import JetSettings

MASS = 4400.0
INNER_MASSES = {"four_jets": (1500.0, 1000.0), "three_bosons": (2000.0, 150.0), "jet_pairs": (330.0, 330.0)}
_RESOLUTION = 0.025


def make_cascade_features(final_state, background_count, signal_count=0, seed=0):
    """The feature table of the triggered events among these, with the signal last."""
    rng = np.random.default_rng(seed)
    is_signal = np.arange(background_count + signal_count) >= background_count

    def draw_masses(signal_mass, background_masses):
        return np.where(
            is_signal, rng.normal(signal_mass, _RESOLUTION * signal_mass, size), background_masses
        )

    size = len(is_signal)
    mass = 2400 + rng.exponential(900, size)
    mass = mass if final_state == "jet_pairs" else draw_masses(MASS, mass)
    zeros = np.zeros(size)
    parent = vector.array({"px": zeros, "py": zeros, "pz": zeros, "E": mass})
    jet_masses = rng.lognormal(np.log(140), 0.55, (3, size)).clip(max=380)
    first, second = INNER_MASSES.get(final_state, (100.0, 100.0))
    if final_state == "four_jets":
        states = [draw_masses(inner, mass * rng.uniform(0.15, 0.45, size)) for inner in (first, second)]
        pairs = [_decay(state, *jet_masses[:2] / 3, rng) for state in _decay(parent, *states, rng)]
        jets = [*pairs[0], *pairs[1]]
    elif final_state == "three_bosons":
        bosons = [draw_masses(second, masses) for masses in jet_masses]
        state, boson = _decay(parent, draw_masses(first, mass * rng.uniform(0.35, 0.8, size)), bosons[0], rng)
        jets = [boson, *_decay(state, *bosons[1:], rng)]
    elif final_state == "jet_pairs":
        jet_masses = rng.lognormal(np.log(160), 0.55, size).clip(max=900) * rng.normal(1, 0.08, (2, size))
        jets = _decay(parent, *(draw_masses(first, masses) for masses in jet_masses), rng)
    else:
        visible, partial = _decay(parent, *jet_masses[:2], rng)
        jets = [visible, partial * (1 - np.where(is_signal, 0.5, rng.exponential(0.12, size).clip(max=0.9)))]
    prongs = [prong for jet in jets for prong in _decay(jet, zeros, zeros, rng)]
    fields = {
        name: np.column_stack([getattr(prong, name) for prong in prongs]) for name in ("pt", "eta", "phi")
    }
    particles = Particles(
        np.arange(size + 1) * len(prongs), *map(np.ravel, fields.values()), np.zeros(size * len(prongs))
    )
    features = add_derived_columns(compute_jet_features(particles, JetSettings()))
    return features[passes_trigger(features, JetSettings())].reset_index(drop=True)


def _decay(parent, first_mass, second_mass, rng):
    """The two products of `parent`, which are more central than in an isotropic decay."""
    mass = parent.mass
    energies = [(mass**2 + sign * (first_mass**2 - second_mass**2)) / (2 * mass) for sign in (1, -1)]
    momentum = np.sqrt(np.maximum(energies[0] ** 2 - first_mass**2, 1e-6))
    cosine, phi = rng.uniform(-0.8, 0.8, len(mass)), rng.uniform(-np.pi, np.pi, len(mass))
    transverse = momentum * np.sqrt(1 - cosine**2)
    components = {"px": transverse * np.cos(phi), "py": transverse * np.sin(phi), "pz": momentum * cosine}
    return [
        vector.array({name: sign * values for name, values in components.items()} | {"E": energy}).boost(
            parent
        )
        for sign, energy in zip((1, -1), energies, strict=True)
    ]
