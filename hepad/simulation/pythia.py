"""Running Pythia."""

from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import awkward as ak
import numpy as np

from hepad.core.errors import InputError
from hepad.core.types import Array
from hepad.data.events import convert_to_polar
from hepad.simulation.commands import build_pythia_commands, get_first_daughter_id
from hepad.simulation.detector import FinalState
from hepad.simulation.processes import Process

_COMMON_COMMANDS = ("Beams:eCM = 13000", "PartonLevel:MPI = off", "Check:event = off", "Print:quiet = on")
_PHOTON = 22
_LES_HOUCHES_FRAME = 4  # this and higher values of Beams:frameType read events from outside


class Batch(NamedTuple):
    """Some generated events."""

    final_state: FinalState
    daughter_phi: Array  # of each event: the azimuth of its first daughter, or NaN if the two jets are alike


def generate_batches(
    process: Process, size: int, rng: np.random.Generator, tune: Sequence[str] = ()
) -> Iterator[Batch]:
    """Yield batches of up to `size` events of `process` without end, seeded by `rng`.

    `tune` holds further Pythia commands.
    """
    pythia, daughter_id = _start_pythia(process, tune, rng), get_first_daughter_id(process)
    while True:
        events = pythia.nextBatch(size)
        record = events.prt
        if not len(record):
            raise InputError(f"Pythia failed in {size} consecutive events of {process.card or process.kind}")
        # In an unweighted run too, the rare event above Pythia's maximum cross section has a larger weight.
        if process.card and np.median(ak.to_numpy(events.info.weights[:, 0])) != 1:
            raise InputError(
                f"{process.card}: its events are weighted, but hepad writes unweighted ones; "
                "remove the command that biases them, such as PhaseSpace:bias2Selection"
            )
        event = np.repeat(np.arange(len(record)), ak.num(record))
        status, pdg_id, px, py, pz = (
            ak.to_numpy(ak.flatten(field))
            for field in (record.status, record.id, record.p["px"], record.p["py"], record.p["pz"])
        )
        final = np.flatnonzero((status > 0) & (px != 0))  # a particle at rest has no direction
        ids, id_indices = np.unique(pdg_id[final], return_inverse=True)
        is_visible, is_charged = (
            np.array([query(value) for value in ids.tolist()], bool)[id_indices]
            for query in (pythia.particleData.isVisible, pythia.particleData.chargeType)
        )
        visible, is_daughter = final[is_visible], np.abs(pdg_id) == daughter_id
        polar = convert_to_polar(px[visible], py[visible], pz[visible])
        daughter_phi = np.full(len(record), np.nan)
        daughter_phi[event[is_daughter]] = np.arctan2(py[is_daughter], px[is_daughter])  # of its last copy
        yield Batch(
            FinalState(
                len(record), event[visible], *polar, is_charged[is_visible], pdg_id[visible] == _PHOTON
            ),
            daughter_phi,
        )


def _start_pythia(process: Process, tune: Sequence[str], rng: np.random.Generator) -> Any:
    try:
        from pythia8mc import Pythia
    except ImportError:
        raise InputError("simulating needs Pythia: install hepad with its `simulate` extra") from None

    pythia, name = Pythia("", False), process.card or process.kind
    # The seed comes last: that of a card would repeat the same events in every block.
    seed = ["Random:setSeed = on", f"Random:seed = {rng.integers(1, 900_000_000)}"]
    for line in (*_COMMON_COMMANDS, *build_pythia_commands(process), *tune, *seed):
        if not pythia.readString(line):
            raise InputError(f"{name}: Pythia rejects the command {line.strip()!r}")
    if pythia.settings.mode("Beams:frameType") >= _LES_HOUCHES_FRAME:
        raise InputError(f"{name}: a card cannot read Les Houches events, which every block would repeat")
    if not pythia.init():
        raise InputError(f"{name}: Pythia cannot initialise this process")
    return pythia
