"""The feature rows of one input, for which it is opened once."""

import logging
import sys
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pyarrow as pa
from tqdm import tqdm

from hepad.core.errors import InputError
from hepad.core.parallel import map_in_threads
from hepad.core.types import Array
from hepad.data.access import retry_reading
from hepad.data.formats.opening import EventInput, is_simulated
from hepad.data.names import is_object_momentum
from hepad.data.origin import Origin
from hepad.data.reading import Chunk, InputSummary, count_events, open_input
from hepad.data.settings import ColumnRequest, InputSettings
from hepad.jets.rows import check_jet_settings, compute_rows, get_radius, list_selection_columns
from hepad.jets.settings import JetSettings

logger = logging.getLogger(__name__)

ALL_ROWS = range(sys.maxsize)


@dataclass(frozen=True)
class Source:
    """Inputs, how to read them, and which of `parts` equal parts of their events to take."""

    inputs: Sequence[EventInput]
    reading: InputSettings
    jets: JetSettings
    part: int = 0
    parts: int = 1
    request: ColumnRequest = field(default_factory=ColumnRequest)
    request_key: str = ""  # equal in every process for the same `request`, whose functions have no such name
    input_requests: Mapping[Path, ColumnRequest] = field(default_factory=dict)  # in place of `request`

    def restrict_to(self, events: EventInput) -> Source:
        """Return the source of the input `events` alone, with that input's request."""
        request = self.input_requests.get(events, self.request) if isinstance(events, Path) else self.request
        return replace(self, inputs=[events], request=request)


@dataclass(frozen=True)
class InputRecord:
    """What joining the rows of one input with those of others needs to know about it."""

    origin: Origin  # of a feature table of this input alone
    row_count: int  # in the input; `origin.read` is larger for a feature table that a trigger has reduced
    event_weight: float  # of the first event
    identifiers: dict[str, str]  # the stored name of each of `origin.identifiers`
    has_particles: bool
    has_labels: bool

    @property
    def name(self) -> str:
        """The input's name in messages."""
        return self.origin.files[0]


class Batch(NamedTuple):
    """The rows of some events that pass the trigger. The labels and weights are of all of those events."""

    features: pa.Table
    labels: pa.Table | None
    weight_sum: float = 0.0


class InputTable(NamedTuple):
    """The rows of one input, whose `event` numbers start from 0. `batches` can be iterated once."""

    record: InputRecord
    schema: pa.Schema
    batches: Iterable[Batch]


def split_rows(source: Source) -> list[range]:
    """Return, for each input of `source`, its rows that belong to the part `source.part`."""
    if not len(source.inputs):
        raise InputError("no input was given")
    if source.parts == 1:
        return [ALL_ROWS] * len(source.inputs)
    counts = [
        count_events(events, source.reading, source.restrict_to(events).request) for events in source.inputs
    ]
    total = sum(counts)
    start, stop = (total * part // source.parts for part in (source.part, source.part + 1))
    if start == stop:
        raise InputError(f"{total} events cannot be split into {source.parts} parts")
    offsets = np.cumsum([0, *counts]).tolist()
    return [
        range(count)[max(start - first, 0) : max(stop - first, 0)]
        for first, count in zip(offsets, counts, strict=False)
    ]


@contextmanager
def open_input_table(
    source: Source, events: EventInput, rows: range, threads: int = 1, *, shows_progress: bool = False
) -> Iterator[InputTable]:
    """Open `events`, an input of `source`, and compute the features of its `rows` as they are iterated."""
    source = source.restrict_to(events)
    with open_input(events, source.reading, rows, source.request) as (summary, row_count, chunks):
        _check_settings(summary, source)
        schema = _compute_schema(summary, source)
        numbered = _number_events(chunks, rows.start)
        total = len(range(row_count)[rows.start : rows.stop])
        disable = None if shows_progress else True  # None shows the bar on a terminal

        def compute_batch(job: tuple[Chunk, Array]) -> Batch:
            chunk, positions = job
            features = pa.table(compute_rows(chunk, positions, summary, source.jets, source.request))
            labels = None if chunk.labels is None else pa.table({"event": positions, "label": chunk.labels})
            weight_sum = len(positions) if chunk.weights is None else float(chunk.weights.sum())
            progress.update(len(positions))
            return Batch(cast_features(features, schema, str(summary.path)), labels, weight_sum)

        with tqdm(total=total, desc="reading", unit=" events", unit_scale=True, disable=disable) as progress:
            record = _make_record(summary, row_count, schema, source, is_simulated(events))
            yield InputTable(record, schema, map_in_threads(compute_batch, numbered, threads))


@retry_reading
def read_input_table(
    source: Source, events: EventInput, rows: range, threads: int = 1, *, shows_progress: bool = False
) -> InputTable:
    """Return the table of `open_input_table`, with all of its batches in memory."""
    with open_input_table(source, events, rows, threads, shows_progress=shows_progress) as table:
        return table._replace(batches=list(table.batches))


def cast_features(features: pa.Table, schema: pa.Schema, input_name: str) -> pa.Table:
    """Return the columns of `features`, from the input `input_name`, that `schema` has, in its types."""
    selected = features.select(schema.names)
    try:
        return selected if selected.schema.equals(schema) else selected.cast(schema)
    except pa.ArrowInvalid as error:
        raise InputError(f"{input_name}: identifiers mix signed and unsigned 64 bits: {error}") from None


def _compute_schema(summary: InputSummary, source: Source) -> pa.Schema:
    head = summary.head
    return pa.table(
        compute_rows(head, np.arange(len(head.events)), summary, source.jets, source.request)
    ).schema


def _check_settings(summary: InputSummary, source: Source) -> None:
    check_jet_settings(summary, source.jets)
    # Not an error, since the same settings read a reference sample, which may have no labels.
    if source.reading.label != InputSettings().label and not (summary.layout.roles.label or summary.origin):
        logger.warning("%s: no column %s for the setting `label`", summary.path, source.reading.label)


def _number_events(chunks: Iterable[Chunk], first_row: int) -> Iterator[tuple[Chunk, Array]]:
    """Yield each of `chunks` with its `event` numbers. A feature table keeps its numbering."""
    row = first_row
    for chunk in chunks:
        yield chunk, np.arange(row, row + len(chunk.events)) if chunk.positions is None else chunk.positions
        row += len(chunk.events)


def _make_record(
    summary: InputSummary, row_count: int, schema: pa.Schema, source: Source, simulated: bool
) -> InputRecord:
    layout = summary.layout
    stored = summary.origin or Origin([], row_count, simulated)
    ignored = [name for name in summary.ignored_columns if name not in schema.names]
    ignored.sort(key=is_object_momentum, reverse=True)  # so that they stay in a shortened list
    origin = Origin(
        files=[str(summary.path)],
        read=stored.read,
        simulated=simulated,
        identifiers=list(layout.roles.identifiers),
        ignored_columns=[*ignored, *stored.ignored_columns],
        radius=get_radius(summary, source.jets),
        mapping=layout.mapping,
        selection_columns=list_selection_columns(summary, source.request),
    )
    return InputRecord(
        origin,
        row_count,
        float(np.prod(list(summary.weights.values()))),
        layout.roles.identifiers,
        layout.has_particles,
        summary.head.labels is not None,
    )
