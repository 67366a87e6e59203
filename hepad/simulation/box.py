"""A simulated black box: shuffled events in the challenge's HDF5 layout, and their masterkey."""

import hashlib
from collections.abc import Sequence
from concurrent.futures import ProcessPoolExecutor
from contextlib import suppress
from itertools import repeat
from multiprocessing import get_context
from pathlib import Path

import h5py
import hdf5plugin
import numpy as np
from tqdm import tqdm

from hepad.core.checksums import compute_sha256
from hepad.core.errors import InputError
from hepad.core.files import write_atomically
from hepad.core.types import Array
from hepad.simulation.generator import PARTICLES_PER_ROW, generate_events
from hepad.simulation.processes import Process

_MASTERKEY_HASH = "hepad_masterkey_sha256"  # an attribute of the event file
_BLOCK_EVENTS = 1000  # events a job, each with a separate seed, so that the core count changes nothing


def simulate_box(
    processes: Sequence[Process], path: Path, masterkey: Path, seed: int, cores: int, labelled: bool = False
) -> None:
    """Write the shuffled events of `processes` to the HDF5 file `path`, and their labels to `masterkey`.

    The result depends on `seed`, and not on the number of `cores`. If `labelled`, the events also have their
    labels in a last column, as the R&D set does. Raises InputError, before simulating, if a card is missing
    or `masterkey` is an existing file that hepad did not write.
    """
    if str(path).casefold() == str(masterkey).casefold():  # some file systems ignore case
        raise InputError(f"{path}: the masterkey would overwrite the events; end the name in .h5")
    for card in filter(None, (process.card for process in processes)):
        if not card.is_file():
            raise InputError(f"{card}: no such Pythia command file")
    rng = np.random.default_rng(seed)
    process_indices = rng.permutation(
        np.repeat(np.arange(len(processes)), [process.events for process in processes])
    )
    labels = np.array([process.label for process in processes])[process_indices]
    masterkey_content = "".join(f"{label}.0\n" for label in labels.tolist()).encode()
    masterkey_hash = hashlib.sha256(masterkey_content).hexdigest()
    _check_masterkey_is_replaceable(masterkey, masterkey_hash, path)
    blocks = np.split(process_indices, range(_BLOCK_EVENTS, len(process_indices), _BLOCK_EVENTS))
    with (
        write_atomically(path) as temporary_path,
        write_atomically(masterkey) as temporary_masterkey,
        h5py.File(temporary_path, "w") as file,
        ProcessPoolExecutor(cores, get_context("spawn")) as pool,
        tqdm(total=len(process_indices), desc="simulating", unit=" events", disable=None) as progress,
    ):
        file.attrs["hepad_simulated"] = True
        file.attrs[_MASTERKEY_HASH] = masterkey_hash
        values = _create_pandas_frame(file, len(process_indices), 3 * PARTICLES_PER_ROW + labelled)
        for index, rows in enumerate(
            pool.map(_simulate_block, repeat(processes), blocks, rng.spawn(len(blocks)))
        ):
            block_slice = slice(index * _BLOCK_EVENTS, index * _BLOCK_EVENTS + len(rows))
            values[block_slice] = np.column_stack([rows, labels[block_slice]]) if labelled else rows
            progress.update(len(rows))
        temporary_masterkey.write_bytes(masterkey_content)


def _check_masterkey_is_replaceable(masterkey: Path, new_hash: str, events_path: Path) -> None:
    """Raise InputError unless `masterkey` is absent, will not change, or was written with `events_path`."""
    if not masterkey.exists(follow_symlinks=False):
        return
    known_hashes = {new_hash}
    with suppress(OSError), h5py.File(events_path) as file:
        known_hashes.add(file.attrs.get(_MASTERKEY_HASH))
    if not masterkey.is_file() or compute_sha256(masterkey) not in known_hashes:
        raise InputError(
            f"{masterkey}: this file would be overwritten, and is not recorded as the masterkey of "
            f"{events_path.name}; move it, or choose another output"
        )


def _simulate_block(processes: Sequence[Process], process_indices: Array, rng: np.random.Generator) -> Array:
    rows = np.empty((len(process_indices), PARTICLES_PER_ROW, 3))
    for process_index, count in zip(*np.unique(process_indices, return_counts=True), strict=True):
        rows[process_indices == process_index] = generate_events(processes[process_index], int(count), rng)
    return rows.reshape(len(process_indices), -1)


def _create_pandas_frame(file: h5py.File, event_count: int, column_count: int) -> h5py.Dataset:
    """Lay out pandas' "fixed" format, which pandas itself cannot write incrementally."""
    frame = file.create_group("df")
    texts = {"pandas_type": "frame", "pandas_version": "0.15.2", "encoding": "UTF-8"}
    for axis, length in (("axis0", column_count), ("axis1", event_count), ("block0_items", column_count)):
        frame.create_dataset(axis, data=np.arange(length)).attrs["kind"] = _encode_attribute("integer")
        texts[f"{axis}_variety"] = "regular"
    frame.attrs.update({key: _encode_attribute(text) for key, text in texts.items()}, ndim=2, nblocks=1)
    chunks = (min(event_count, 50), column_count)
    values = frame.create_dataset(
        "block0_values", (event_count, column_count), "f8", chunks=chunks, **hdf5plugin.Blosc("blosclz", 5)
    )
    values.attrs["transposed"] = np.uint8(1)
    return values


def _encode_attribute(value: str) -> Array:
    """An attribute that PyTables reads as `str`: fixed in length, and marked as UTF-8."""
    return np.array(value.encode(), h5py.string_dtype("utf-8", len(value)))
