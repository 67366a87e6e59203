"""Inputs of any size for timing. They are of no use for physics."""

from functools import cache

import h5py
import hdf5plugin
import numpy as np

import hepad

_BLOCK_EVENTS = 500
_MAX_SOURCE_EVENTS = 50_000
_ROW_WIDTH = 2100  # 700 particles of pT, eta and phi
# The spectrum of the leading jet, and the jets' spread in eta, are about those of QCD after the trigger.
_MIN_PT, _PT_POWER, _ETA_WIDTH = 1201.0, 7.0, 0.8


def write_events(source, path, count, seed=0):
    """Write `count` events to `path`, and return it.

    They reuse the simulated file `source` cyclically. Each gets a new pT scale, and each of its two leading
    jets a new eta, drawn with `seed`. So the copies of an event are not duplicates, and make no bump.
    """
    particles, is_first_jet, jets = _load_source(source)
    rng = np.random.default_rng(seed)
    with h5py.File(path, "w") as file:
        events = _create_rows(file, count)
        for start in range(0, count, _BLOCK_EVENTS):
            rows = np.arange(start, min(start + _BLOCK_EVENTS, count)) % len(particles)
            block, (pt, *etas) = particles[rows], jets[:, rows, None]
            pt_scale = 1 + rng.pareto(_PT_POWER, pt.shape) % 2.5
            # Harder jets are more central, which keeps the mass below the collision energy.
            shifts = rng.normal(0, _ETA_WIDTH, (2, len(rows), 1)).clip(-2.3, 2.3) / pt_scale - etas
            block[..., 0] *= (_MIN_PT * pt_scale / pt).astype("f4")
            block[..., 1] += np.where(is_first_jet[rows], *shifts.astype("f4")) * (block[..., 0] > 0)
            events[start : start + len(rows)] = block.reshape(len(rows), -1).astype("f8")
    return path


def copy_events(source, path, count):
    """Write the first `count` events of the simulated file `source` to `path`, and return their number."""
    rows = _read_rows(source, count)
    with h5py.File(path, "w") as file:
        _create_rows(file, len(rows))[:] = rows
    return len(rows)


@cache
def _load_source(source):
    """Return three arrays for the triggered events of `source`.

    They are the particles, whether each is nearer in phi to the first jet than to the second, and the rows
    `jet1_pt`, `jet1_eta` and `jet2_eta`.
    """
    jets = hepad.features(source, jets={"embedding": False})
    jets = jets[(jets["event"] < _MAX_SOURCE_EVENTS) & (jets["jet2_pt"] > 0)]
    particles = _read_rows(source, _MAX_SOURCE_EVENTS)[jets["event"]].reshape(len(jets), -1, 3)
    first, second = (np.cos(particles[..., 2] - jets[[f"jet{n}_phi"]].to_numpy("f4")) for n in (1, 2))
    return particles, first > second, jets[["jet1_pt", "jet1_eta", "jet2_eta"]].to_numpy().T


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
