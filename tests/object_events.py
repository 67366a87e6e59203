"""Toy events with muons, jets and missing momentum, as awkward arrays."""

import awkward as ak
import numpy as np
import vector


def make_collection(counts, min_pt, pt_scale, rng):
    size = counts.sum()
    fields = {"pt": min_pt + rng.exponential(pt_scale, size), "eta": rng.uniform(-2.4, 2.4, size)}
    fields |= {"phi": rng.uniform(-np.pi, np.pi, size), "mass": np.zeros(size)}
    return ak.unflatten(ak.zip(fields | {"charge": rng.choice([-1, 1], size)}), counts)


def make_background(count, seed=0):
    """Independent objects above their thresholds, so that every mass has a broad maximum and no peak."""
    rng = np.random.default_rng(seed)
    muons = make_collection(rng.integers(1, 3, count), 20, 25, rng)
    jets = make_collection(rng.integers(0, 4, count), 30, 40, rng)
    met = ak.zip({"pt": rng.rayleigh(25, count), "phi": rng.uniform(-np.pi, np.pi, count)})
    return ak.Array({"Muon": muons, "Jet": jets, "MET": met})


def make_muon_jet_signal(count, mass, seed=0, resolution=0.08):
    """Isotropic decays at rest to a muon and a jet, whose pT is smeared by `resolution`."""
    rng = np.random.default_rng(seed)
    theta = np.arccos(rng.uniform(-0.95, 0.95, count))
    muon = vector.array({"pt": mass / 2 * np.sin(theta), "theta": theta, "phi": rng.uniform(-3, 3, count)})
    events = {}
    for name, momentum in (("Muon", muon), ("Jet", -muon * rng.normal(1, resolution, count))):
        fields = {"pt": momentum.pt, "eta": momentum.eta, "phi": momentum.phi, "mass": np.zeros(count)}
        events[name] = ak.unflatten(ak.zip(fields | {"charge": rng.choice([-1, 1], count)}), 1)
    met = ak.zip({"pt": rng.rayleigh(25, count), "phi": rng.uniform(-np.pi, np.pi, count)})
    return ak.Array(events | {"MET": met})
