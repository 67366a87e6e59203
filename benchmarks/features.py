"""Reading and feature extraction against FastJet and pyarrow, on one thread unless a row says otherwise."""

from functools import partial

import h5py
import hdf5plugin
import numpy as np
import pyarrow as pa
import pyarrow.csv as arrow_csv

import hepad
from benchmarks import peers
from benchmarks.inputs import write_events
from benchmarks.timing import Measurement, measure_best_time, measure_interleaved, measure_thread_scaling
from hepad.data.reading import read_chunks
from hepad.data.settings import ColumnRequest, InputSettings

_PILEUP_EVENT_COUNTS = {1500: 1200, 6000: 300, 15_000: 100}  # by the number of pile-up particles in each


def write_pileup_events(source, path, count, pileup_count):
    """Write to `path` the first `count` events of `source`, each with `pileup_count` soft particles added.

    Their pT is 0.1 GeV plus an exponential with a mean of 0.5 GeV; they are uniform in phi and |eta| < 4.
    """
    rng, shape = np.random.default_rng(0), (count, pileup_count)
    pileup = 0.1 + rng.exponential(0.5, shape), rng.uniform(-4, 4, shape), rng.uniform(-np.pi, np.pi, shape)
    with h5py.File(source) as file, h5py.File(path, "w") as out:
        rows = np.hstack([np.dstack(pileup).reshape(count, -1), file["df/block0_values"][:count, :2100]])
        options = {"dtype": "f8", "chunks": (4, rows.shape[1]), **hdf5plugin.Blosc("blosclz", 5)}
        out.create_dataset("events", data=rows.astype(np.float32), **options)
    return path


def _compare_with_fastjet(title, path, count):
    def run_fastjet():
        for chunk in read_chunks(path, InputSettings()):
            peers.compute_fastjet_features(chunk.events, leading=3)

    run_hepad = partial(hepad.features, path, threads=1, jets={"embedding": False})
    seconds, peer_seconds = measure_interleaved(run_hepad, run_fastjet, rounds=2)
    return Measurement(title, seconds / count, "FastJet", peer_seconds / count)


def time_features(source, directory):
    """Yield measurements of feature extraction on events of `source`, written to `directory`."""
    count = 15_000
    path = write_events(source, directory / "events.h5", count)
    yield _compare_with_fastjet("Jets and features from a file, no embedding, an event", path, count)
    for pileup_count, event_count in _PILEUP_EVENT_COUNTS.items():
        pileup_path = write_pileup_events(source, directory / "pileup.h5", event_count, pileup_count)
        title = f"The same with {pileup_count:,} pile-up particles"
        yield _compare_with_fastjet(title, pileup_path, event_count)
    run_hepad = partial(hepad.features, path, jets={"embedding": True})
    seconds = measure_best_time(partial(run_hepad, threads=1), 2)
    yield Measurement("Jets, features and embedding from a file, an event", seconds / count)
    yield from measure_thread_scaling("The same on two threads", run_hepad, count, rounds=3)


def time_csv(_, directory):
    """Yield the measurement of parsing a table of 21 numeric columns, which is written to `directory`."""
    count, path = 500_000, directory / "table.csv"
    values = np.random.default_rng(0).lognormal(3, 1, (21, count)).astype(np.float32)
    arrow_csv.write_csv(pa.table(list(values), ["mass", *(f"x{index}" for index in range(20))]), path)
    request = ColumnRequest(mass="mass", columns=("x*",))

    def run_hepad():
        return list(read_chunks(path, InputSettings(), request=request))

    run_pyarrow = partial(arrow_csv.read_csv, path, arrow_csv.ReadOptions(use_threads=False))
    seconds, peer_seconds = measure_interleaved(run_hepad, run_pyarrow, rounds=3)
    yield Measurement(
        "Parsing a CSV table, a row of 21 numbers",
        seconds / count,
        "pyarrow",
        peer_seconds / count,
        max_ratio=2,
    )
