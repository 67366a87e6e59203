"""Toy events that take no time to make. They have the trigger's turn-on, and jet masses that rise with pT."""

import numpy as np
import pandas as pd

from hepad.analysis.channel import split_channels
from hepad.analysis.dataset import Dataset
from hepad.config import DatasetSettings, HuntConfig
from hepad.data.events import Particles
from hepad.jets.kinematics import add_derived_columns
from hepad.loading import prepare_hunt

MASS, HEAVY, LIGHT = 3800, 520, 210


def make_toy_table(background, signal=0, seed=0):
    """A feature table with a `label` column, shuffled."""
    rng = np.random.default_rng(seed)
    size = 12 * background
    chi = rng.uniform(1, 20, size) ** rng.uniform(0, 1, size)
    qcd = _make_events(2300 + rng.gamma(1.2, 560, size), chi, None, rng)[:background]
    chi = np.exp(2 * np.arctanh(rng.uniform(0, 0.75, 2 * signal)))
    peak = _make_events(rng.normal(MASS, 0.035 * MASS, 2 * signal), chi, (HEAVY, LIGHT), rng)[:signal]
    table = pd.concat([qcd.assign(label=0), peak.assign(label=1)]).sample(frac=1, random_state=seed)
    return table.reset_index(drop=True)


def make_toy_signal(count, mass, seed=0):
    """A table of the toy signal at another `mass`, without labels."""
    rng = np.random.default_rng(seed)
    chi = np.exp(2 * np.arctanh(rng.uniform(0, 0.75, 3 * count)))
    return _make_events(rng.normal(mass, 0.035 * mass, 3 * count), chi, (HEAVY, LIGHT), rng)[:count]


def make_toy_features(background, signal=0, seed=0):
    """The same events as `hepad features` gives them."""
    table = add_derived_columns(make_toy_table(background, signal, seed).drop(columns="label"))
    return table.assign(event=np.arange(len(table)))


def prepare_events(features, /, reference=None, **settings):
    """The data set and the analysis that a hunt makes of a feature table."""
    reference = None if reference is None else Dataset.from_frame(reference)
    return prepare_hunt(
        Dataset.from_frame(features), reference, HuntConfig(), DatasetSettings(**settings), "toy"
    )


def make_toy_dataset(background, signal=0, seed=0):
    """A data set of toy events, and its analysis."""
    return prepare_events(make_toy_features(background, signal, seed))


def make_channel(features, /, **settings):
    """The first channel of a feature table."""
    return next(split_channels(*prepare_events(features, **settings)))


def _make_events(mjj, chi, daughters, rng):
    size, half = len(mjj), np.log(chi) / 2
    transverse, boost, phi = mjj / 2 / np.cosh(half), rng.normal(0, 0.3, size), rng.uniform(-np.pi, 0, size)
    columns, swap, imbalance = {}, rng.integers(2, size=size), rng.uniform(0, 0.04, size)
    for jet, sign in ((1, 1), (2, -1)):
        if daughters:
            mass = np.array(daughters)[(swap + jet) % 2] * rng.normal(1, 0.05, size)
        else:
            mass = np.minimum(transverse * rng.lognormal(-2.2, 0.7, size), 0.6 * transverse)
        pt = np.sqrt(transverse**2 - mass**2) * (1 + sign * imbalance)
        tau1 = mass / pt * (rng.beta(12, 2, size) if daughters else rng.beta(4, 3, size))
        tau2 = tau1 * (rng.beta(2, 9, size) if daughters else rng.beta(4, 4, size))
        values = {"pt": pt, "eta": boost + sign * half, "phi": phi + np.pi * (jet - 1), "mass": mass}
        values |= {"tau1": tau1, "tau2": tau2, "tau3": tau2 * rng.beta(7, 3, size)}
        values["nconst"] = rng.poisson(45 if daughters else 35 + mass / 8, size) * 1.0
        columns |= {f"jet{jet}_{name}": value for name, value in values.items()}
    table = pd.DataFrame(columns)
    return table[table["jet1_pt"] > 1200]


def make_toy_particles(table, per_jet=25, seed=0):
    """Raw events with about the jets of a toy table: two hard prongs each, and soft particles around them."""
    rng, parts = np.random.default_rng(seed), []
    for jet in (1, 2):
        pt, eta, phi, mass = (
            table[f"jet{jet}_{name}"].to_numpy()[:, None] for name in ("pt", "eta", "phi", "mass")
        )
        shape = (len(table), per_jet)
        fraction = rng.dirichlet([80, 80] + [0.1] * (per_jet - 2), len(table)) + 1e-4
        offset = np.arctan(mass / pt) * (-1.0) ** np.arange(per_jet) + rng.normal(0, 0.05, shape) * (
            np.arange(per_jet) > 1
        )
        parts.append(
            [
                np.hypot(pt, mass) * fraction,
                eta + rng.normal(0, 0.01, shape),
                (phi + offset + np.pi) % (2 * np.pi) - np.pi,
            ]
        )
    pt, eta, phi = np.concatenate(parts, axis=2).reshape(3, -1)
    return Particles(np.arange(len(table) + 1) * 2 * per_jet, pt, eta, phi, np.zeros_like(pt))


def to_padded_rows(particles):
    """In the LHC Olympics' layout. Every event must have the same number of particles."""
    return np.stack([particles.pt, particles.eta, particles.phi], axis=1).reshape(len(particles), -1)


def make_trijet_table(background, signal=0, seed=0):
    """A labelled table of three-jet events. In the signal, jets 2 and 3 have half the mass."""
    rng = np.random.default_rng(seed)
    size = 40 * (background + signal)
    third_fraction = 0.2 + 0.75 * rng.beta(1, 3, size)
    opening_angle = rng.uniform(1.7, 2.9, size)
    third = third_fraction * np.exp(1j * opening_angle)
    transverse = np.stack([np.ones(size), -1 - third, third])
    eta = rng.normal(0, 0.55, (3, size))
    momentum = np.stack([transverse.real, transverse.imag, np.abs(transverse) * np.sinh(eta)])
    energy = np.linalg.norm(momentum, axis=0)
    squared_mass = energy.sum(axis=0) ** 2 - (momentum.sum(axis=1) ** 2).sum(axis=0)
    pair_fraction = np.sqrt(
        (energy[1:].sum(axis=0) ** 2 - (momentum[:, 1:].sum(axis=1) ** 2).sum(axis=0)) / squared_mass
    )
    is_signal = (np.arange(size) % 2 == 0) & (np.abs(pair_fraction - 0.5) < 0.02)
    mass = np.where(is_signal, rng.normal(MASS, 0.03 * MASS, size), 2300 + rng.gamma(1.2, 560, size))
    pt = np.abs(transverse) * mass / np.sqrt(squared_mass)
    columns = {"label": is_signal.astype(int)}
    for jet in range(3):
        values = {"pt": pt[jet], "eta": eta[jet], "phi": np.angle(transverse[jet])}
        values |= {"mass": pt[jet] * rng.lognormal(-2.6, 0.4, size), "tau1": rng.beta(2, 12, size)}
        values |= {"tau2": values["tau1"] * rng.beta(4, 4, size), "nconst": rng.poisson(45, size) * 1.0}
        columns |= {f"jet{jet + 1}_{name}": value for name, value in values.items()}
    table = pd.DataFrame(columns)[(pt[0] > 1200) & (pt[0] > pt[1]) & (pt[1] > pt[2])]
    parts = [table[table["label"] == label][:count] for label, count in enumerate((background, signal))]
    return pd.concat(parts).sample(frac=1, random_state=seed).reset_index(drop=True)
