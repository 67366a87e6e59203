"""Inputs of any size for timing. They are of no use for physics."""

from functools import cache

import h5py
import hdf5plugin
import numpy as np
import pandas as pd

import hepad

_BLOCK_EVENTS = 500
_MAX_SOURCE_EVENTS = 50_000
_ROW_WIDTH = 2100  # 700 particles of pT, eta and phi
# The spectrum of the leading jet, and the jets' spread in eta, are about those of QCD after the trigger.
_MIN_PT, _PT_POWER, _ETA_WIDTH = 1201.0, 7.0, 0.8


def write_events(source, path, count, seed=0):
    """Write `count` events to `path`, and return it.

    Each joins the leading jet's hemisphere of one event of the simulated file `source` to the opposite one
    of a second event, with a new pT scale and new jet rapidities. So the reuse of an event makes no excess.
    """
    hemispheres = _load_hemispheres(source)
    rng = np.random.default_rng(seed)
    with h5py.File(path, "w") as file:
        events = _create_rows(file, count)
        for start in range(0, count, _BLOCK_EVENTS):
            size = min(_BLOCK_EVENTS, count - start)
            block = np.stack([side[rng.integers(len(side), size=size)] for side in hemispheres], axis=1)
            pt_scale = 1 + rng.pareto(_PT_POWER, (size, 1, 1)) % 2.5
            # Harder jets are more central, which keeps the mass below the collision energy.
            jet_eta = rng.normal(0, _ETA_WIDTH, (size, 2, 1)).clip(-2.3, 2.3) / pt_scale
            block[..., 0] *= _MIN_PT * pt_scale
            block[..., 1] += jet_eta
            block[..., 2] = (block[..., 2] + rng.uniform(0, 2 * np.pi, (size, 1, 1))) % (2 * np.pi) - np.pi
            block *= block[..., :1] > 0
            events[start : start + size] = block.reshape(size, -1).astype("f8")
    return path


def write_table(path, row_count, seed=0):
    """Write `row_count` rows of a falling mass `m` and six features `x*` to the Parquet file `path`."""
    rng = np.random.default_rng(seed)
    mass = 100 + rng.exponential(60, row_count)
    features = {f"x{index}": rng.normal(0.1 * index * np.log(mass)) for index in range(6)}
    pd.DataFrame({"m": mass, **features}).astype("f4").to_parquet(path)
    return path


def copy_events(source, path, count):
    """Write the first `count` events of the simulated file `source` to `path`, and return their number."""
    rows = _read_rows(source, count)
    with h5py.File(path, "w") as file:
        _create_rows(file, len(rows))[:] = rows
    return len(rows)


@cache
def _load_hemispheres(source):
    """Return the particles nearer in phi to the first jet of each event of `source`, and the other ones.

    Their pT is a fraction of the first jet's, their phi is relative to it, and their eta to their own jet.
    """
    jets = hepad.features(source, jets={"embedding": False})
    jets = jets[(jets["event"] < _MAX_SOURCE_EVENTS) & (jets["jet2_pt"] > 0)]
    particles = _read_rows(source, _MAX_SOURCE_EVENTS)[jets["event"]].reshape(len(jets), -1, 3).astype("f4")
    first, second = (np.cos(particles[..., 2] - jets[[f"jet{n}_phi"]].to_numpy("f4")) for n in (1, 2))
    particles[..., 0] /= jets[["jet1_pt"]].to_numpy("f4")
    particles[..., 2] -= jets[["jet1_phi"]].to_numpy("f4")
    hemispheres = []
    for number, is_member in ((1, first > second), (2, first <= second)):
        side = particles * is_member[..., None]
        side[..., 1] -= jets[[f"jet{number}_eta"]].to_numpy("f4")
        hardest = np.argsort(-side[..., :1], axis=1)[:, : _ROW_WIDTH // 6]
        hemispheres.append(np.take_along_axis(side, hardest, axis=1))
    return hemispheres


def _read_rows(source, count):
    with h5py.File(source) as file:
        return file["df/block0_values"].astype("f4")[:count, :_ROW_WIDTH]


def _create_rows(file, count):
    """Return a new dataset of `count` rows in `file`, with the LHC Olympics' precision and compression."""
    compression = hdf5plugin.Blosc("blosclz", 5)
    return file.create_dataset(
        "events", (count, _ROW_WIDTH), "f8", chunks=(min(count, 50), _ROW_WIDTH), **compression
    )


def make_falling_spectrum(bins, sigmas=0.0):
    """Return (edges, observed, expected) in `bins` bins, with a bump of about `sigmas` sigma local."""
    edges = np.geomspace(2700, 6000, bins + 1)
    expected = 1e6 / bins * (edges[1:] / 2700) ** -8
    bump = np.abs(np.arange(bins) - bins // 2 + 0.5) < 2
    return edges, np.random.default_rng(0).poisson(expected + sigmas * bump * np.sqrt(expected / 4)), expected
