"""Streams the events of one input, whatever its format."""

import sys
from collections.abc import Generator, Iterator, Sequence
from contextlib import closing, contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from hepad.core.errors import InputError
from hepad.core.types import Array
from hepad.data.access import retry_reading
from hepad.data.events import Particles
from hepad.data.formats.opening import EventInput, open_store
from hepad.data.layout import Layout, find_layout
from hepad.data.names import is_index_name
from hepad.data.origin import Origin, read_origin
from hepad.data.roles import read_identifier
from hepad.data.settings import ERA_COLUMN, ColumnRequest, InputSettings
from hepad.data.store import ColumnChunk, ColumnStore, TextColumn
from hepad.data.text_codes import encode_texts

_NO_REQUEST = ColumnRequest()
_PLAUSIBLE_SUM_PT = 10.0, 50_000.0  # GeV
_MAX_LABEL = 127


@dataclass(frozen=True)
class Chunk:
    """Consecutive events, and their event-level columns."""

    events: Particles | pd.DataFrame  # the DataFrame of a generic table has no columns
    labels: Array | None
    identifiers: dict[str, Array]
    requested: dict[str, Array]  # copies of the requested columns that the input has
    positions: Array | None  # `event`, in a feature table that hepad wrote
    weights: Array | None = None  # if the request asks for them


@dataclass(frozen=True)
class InputSummary:
    """What the columns and the first events say about an input."""

    path: Path | str
    layout: Layout
    origin: Origin | None
    head: Chunk  # the first rows of a table, or the first raw event
    weights: dict[str, float]  # of the first event, by column
    ignored_columns: list[str]


class OpenInput(NamedTuple):
    """An input that is being read."""

    summary: InputSummary
    row_count: int  # of the whole input
    chunks: Iterator[Chunk]


@contextmanager
def open_input(
    source: EventInput, settings: InputSettings, rows: range, request: ColumnRequest = _NO_REQUEST
) -> Iterator[OpenInput]:
    """Validate the columns and first events of `source`, and read its `rows` as the chunks are iterated."""
    # In a generator, so that an exception of the caller does not pass for damage to the file.
    with closing(_stream_input(source, settings, rows, request)) as stream:
        summary, row_count = next(stream)
        yield OpenInput(summary, row_count, stream)


def read_chunks(
    source: EventInput,
    settings: InputSettings,
    start: int = 0,
    stop: int | None = None,
    request: ColumnRequest = _NO_REQUEST,
) -> Iterator[Chunk]:
    """Yield the events `start:stop` of `source` in order, with the columns that `request` names."""
    with open_input(source, settings, range(start, sys.maxsize if stop is None else stop), request) as opened:
        yield from opened.chunks


@retry_reading
def count_events(source: EventInput, settings: InputSettings, request: ColumnRequest = _NO_REQUEST) -> int:
    """Return the number of events in `source`. CSV and HepMC files state none, and are read through."""
    with open_store(source, _get_effective_settings(source, settings)[0], request) as store:
        return store.count_events()


def _get_effective_settings(
    source: EventInput, settings: InputSettings
) -> tuple[InputSettings, Origin | None]:
    """Return `settings`, or the defaults for a feature table from hepad, on which they have taken effect."""
    origin = read_origin(source) if isinstance(source, Path) else None
    return InputSettings(check_unit=False) if origin else settings, origin


def _stream_input(
    source: EventInput, settings: InputSettings, rows: range, request: ColumnRequest
) -> Generator[Any]:
    """Yield the summary and the row count of `source` as a pair, and then the chunks of its `rows`."""
    settings, origin = _get_effective_settings(source, settings)
    with open_store(source, settings, request) as store:
        summary = _inspect_store(store, settings, request, origin)
        yield summary, store.count_events()
        layout = summary.layout
        for chunk in store.read_columns(layout.names, rows, layout.chunk_size) if rows else ():
            yield _convert_chunk(chunk, layout, summary.weights, request, settings.default_label)


def _inspect_store(
    store: ColumnStore, settings: InputSettings, request: ColumnRequest, origin: Origin | None
) -> InputSummary:
    layout = find_layout(store, settings, request, origin)
    columns = store.read_head(layout.names)
    names = layout.roles.weights
    names = _select_weight_columns(store.path, columns, names) if request.weights else names
    weights = {name: float(columns.get_values(name, 1.0)[0]) for name in names}
    head = _convert_chunk(columns, layout, weights, request, settings.default_label)
    if settings.check_unit and layout.content and not request.find_content:
        _require_plausible_unit(store.path, head.events, settings)
    if layout.has_particles:  # clustering one event is enough to know the feature table's columns
        first = next(store.read_columns(layout.names, range(1), 1))
        head = _convert_chunk(first, layout, weights, request, settings.default_label)
    used = {*layout.names, *settings.columns.values()}
    ignored = [name for name in store.kinds if name not in used and not is_index_name(name)]
    return InputSummary(store.path, layout, origin, head, weights, ignored)


def _read_eras(chunk: ColumnChunk, name: str) -> Array:
    """Return the column `name` of `chunk` as text. A missing number is an empty text."""
    if isinstance(column := chunk.columns[name], TextColumn):
        return np.strings.strip(np.array(column.texts, str))
    values, indices = np.unique(chunk.get_values(name), return_inverse=True)
    return np.array([str(value).removesuffix(".0") if np.isfinite(value) else "" for value in values], str)[
        indices
    ]


def _convert_chunk(
    chunk: ColumnChunk,
    layout: Layout,
    first_weights: dict[str, float],
    request: ColumnRequest,
    default_label: int | None,
) -> Chunk:
    roles, labels, weights = layout.roles, None, _read_weights(chunk, first_weights, request)
    events = layout.content.convert_chunk(chunk) if layout.content else pd.DataFrame(index=range(len(chunk)))
    if roles.label:
        values = chunk.get_floats(roles.label)
        labels = chunk.location.convert_to_integers("the label (or last column)", values, _MAX_LABEL)
    elif default_label is not None:
        labels = np.full(len(chunk), default_label)
    requested = {}
    for name, stored in layout.request.columns.items():
        if isinstance(column := chunk.columns[stored], TextColumn):
            requested[name] = encode_texts(column.texts)
        elif stored in roles.identifiers.values() or name in request.text_columns:
            requested[name] = read_identifier(chunk, stored)
        elif stored != roles.position:
            values = chunk.get_floats(stored)
            requested[name] = np.where(np.isfinite(values), values, np.nan)
        if name == request.era_column:
            requested[ERA_COLUMN] = _read_eras(chunk, stored)
    return Chunk(
        events,
        None if labels is None else labels.astype(np.int8),
        {name: read_identifier(chunk, stored) for name, stored in roles.identifiers.items()},
        requested,
        read_identifier(chunk, roles.position) if roles.position else None,
        weights,
    )


def is_same_weight(weights: Array | float, expected: float) -> Array:
    """Return whether each of `weights` equals `expected`, up to single precision."""
    return np.isclose(weights, expected, rtol=1e-6, atol=0)


def _select_weight_columns(path: Path | str, head: ColumnChunk, names: Sequence[str]) -> list[str]:
    """Return those of `names` that are no copy of another. Raises `InputError` if several of them vary."""
    distinct = {head.get_values(name, 1.0).astype(np.float32).tobytes(): name for name in reversed(names)}
    varying = sorted(name for name in distinct.values() if np.ptp(head.get_values(name, 1.0).astype(float)))
    if len(varying) > 1:
        raise InputError(
            f"{path}: both {varying[0]} and {varying[1]} vary as event weights do; "
            "name the column with the total weight in the setting `input.simulation_weight`"
        )
    return list(distinct.values())


def _read_weights(
    chunk: ColumnChunk, first_weights: dict[str, float], request: ColumnRequest
) -> Array | None:
    """Return the product of the columns `first_weights` if `request` allows it to vary, else None."""
    if not request.weights:
        _require_constant_weights(chunk, first_weights)
        return None
    weights = np.ones(len(chunk))
    for name in first_weights:
        weights *= chunk.get_values(name, 1.0)
    chunk.location.require(np.isfinite(weights), "the event weight", weights, "but must be finite")
    return weights


def _require_constant_weights(chunk: ColumnChunk, first_weights: dict[str, float]) -> None:
    for name, first in first_weights.items():
        weights = chunk.get_values(name, 1.0).astype(np.float64)
        hint = f"a hunt needs unweighted events (if {name} is not a weight, list it under `not_weights`)"
        chunk.location.require(weights > 0, "the event weight", weights, f"but {hint}")
        rule = f"but the first is {first:.10g}; {hint}"
        chunk.location.require(is_same_weight(weights, first), "the event weight", weights, rule)


def _require_plausible_unit(
    path: Path | str, events: Particles | pd.DataFrame, settings: InputSettings
) -> None:
    if isinstance(events, Particles):
        quantity, values = "sum of pT", np.diff(np.append(0, np.cumsum(events.pt))[events.offsets])
    elif "mjj" in events:
        quantity, values = "mjj", events["mjj"].to_numpy()
    else:
        quantity, values = "sum of pT", (events["jet1_pt"] + events["jet2_pt"]).to_numpy()
    if not (values > 0).any():
        return
    median = np.median(values[values > 0])
    low, high = _PLAUSIBLE_SUM_PT
    if not low <= median <= high:
        likely_unit = "GeV" if settings.unit == "MeV" else "MeV" if median > high else "TeV"
        hint = "convert it to GeV" if likely_unit == "TeV" else f"set `unit: {likely_unit}`"
        raise InputError(
            f"{path}: likely wrong units: the first events' median {quantity} is {median:.4g} GeV; "
            f"if the input is in {likely_unit}, {hint} (or set `check_unit: false`)"
        )
