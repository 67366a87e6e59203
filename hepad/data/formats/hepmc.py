"""HepMC text files: each event's visible final-state particles, its number and its nominal weight."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import cached_property
from itertools import batched, islice
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pyhepmc

from hepad.core.errors import InputError
from hepad.core.types import Array
from hepad.data.compressed import open_decompressed
from hepad.data.location import SourceLocation
from hepad.data.settings import ColumnRequest, InputSettings
from hepad.data.store import ColumnChunk, ColumnStore, ListColumn

_FINAL_STATE = 1
_INVISIBLE = (12, 14, 16, 1000022, 1000039)  # neutrinos, the lightest neutralino and the gravitino
_QUANTITIES = ("px", "py", "pz", "e")


class _Event(NamedTuple):
    momenta: Array  # (quantity, particle), in GeV
    number: int
    weight: float


class HepmcStore(ColumnStore):
    """The events of `path`, with momenta divided by `to_gev`, so that the file's stated unit holds."""

    def __init__(self, path: Path, to_gev: float) -> None:
        self.path, self._path, self._to_gev = path, path, to_gev
        self.kinds = {f"particles.{quantity}": "list" for quantity in _QUANTITIES}
        self.kinds |= {"event": "number", "weight": "number"}

    @cached_property
    def _event_count(self) -> int:
        event_count, is_listing_open = 0, None
        with open_decompressed(self._path) as file:
            for line in file:
                event_count += line.startswith(b"E ")
                if line.startswith(b"HepMC::"):
                    is_listing_open = b"END_EVENT_LISTING" not in line
        if is_listing_open is None:
            raise InputError(f"{self.path}: not a HepMC file: no line starts with HepMC::")
        if is_listing_open:
            raise InputError(
                f"{self.path}: truncated: the listing ends within or after event {event_count - 1}"
            )
        return event_count

    def count_events(self) -> int:
        return self._event_count

    def read_columns(self, names: Sequence[str], rows: range, chunk_size: int) -> Iterator[ColumnChunk]:
        pyhepmc.Setup.print_errors = pyhepmc.Setup.print_warnings = False
        with open_decompressed(self._path) as stream, pyhepmc.open(stream) as file:
            events = map(_extract_event, islice(file, rows.start, rows.stop))
            batches = batched(events, chunk_size, strict=False)
            # The parser stops at a corrupt event as it does at the end, so the count is the reference.
            for span in self.split_rows(rows, chunk_size):
                location, batch = SourceLocation(self.path, span), next(batches, ())
                if len(batch) < len(span):
                    raise location.make_error(
                        len(batch), "damaged: this event, or one before it, does not parse"
                    )
                yield self._make_chunk(batch, location)

    def _make_chunk(self, events: Sequence[_Event], location: SourceLocation) -> ColumnChunk:
        counts = np.array([event.momenta.shape[1] for event in events])
        momenta = np.hstack([event.momenta for event in events]) / self._to_gev
        columns: dict[str, Array | ListColumn] = {
            f"particles.{quantity}": ListColumn(counts, values, np.zeros(len(values), bool))
            for quantity, values in zip(_QUANTITIES, momenta, strict=True)
        }
        columns["event"] = np.array([event.number for event in events])
        columns["weight"] = np.array([event.weight for event in events])
        return ColumnChunk(location, columns)


@contextmanager
def open_file(path: Path, settings: InputSettings, request: ColumnRequest) -> Iterator[ColumnStore]:
    """Open the HepMC file at `path`."""
    yield HepmcStore(path, settings.to_gev)


def _extract_event(event: pyhepmc.GenEvent) -> _Event:
    event.set_units(pyhepmc.Units.GEV, pyhepmc.Units.MM)
    particles = event.numpy.particles
    is_visible = (particles.status == _FINAL_STATE) & ~np.isin(np.abs(particles.pid), _INVISIBLE)
    momenta = np.stack([getattr(particles, quantity)[is_visible] for quantity in _QUANTITIES])
    return _Event(momenta, event.event_number, event.weights[0] if len(event.weights) else 1.0)
