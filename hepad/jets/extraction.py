"""Streaming inputs into a feature table, with any truth labels split off into a separate file."""

import logging
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
from tqdm import tqdm

from hepad.core.errors import InputError
from hepad.core.files import save_arrays, write_atomically
from hepad.core.parallel import limit_blas_threads, map_in_threads
from hepad.core.types import Array
from hepad.data.events import Particles
from hepad.data.formats.opening import EventInput, is_simulated
from hepad.data.labels import get_labels_path, is_labels_file, write_labels
from hepad.data.origin import Origin
from hepad.data.reading import (
    Chunk,
    InputSummary,
    count_events,
    inspect_input,
    read_chunks,
    require_same_weight,
)
from hepad.data.settings import WEIGHT_COLUMN, ColumnRequest, InputSettings
from hepad.jets.embedding import NETWORK_COLUMNS
from hepad.jets.rows import check_jet_settings, compute_rows, list_selection_columns
from hepad.jets.settings import JetSettings

logger = logging.getLogger(__name__)

MAX_IGNORED_COLUMNS = 50  # listed in an Origin
_ROW_GROUP_BYTES = 1 << 26  # reading a column has a cost for each row group


@dataclass(frozen=True)
class Source:
    """Inputs, how to read them, and which of `parts` equal parts of their events to take."""

    inputs: Sequence[EventInput]
    reading: InputSettings
    jets: JetSettings
    part: int = 0
    parts: int = 1
    request: ColumnRequest = field(default_factory=ColumnRequest)


class _Plan(NamedTuple):
    """The validated inputs of a Source, and the columns that they have in common."""

    summaries: list[InputSummary]
    identifiers: list[str]
    preview: pa.Table  # of the first input; it has the feature table's schema


class _Sizes(NamedTuple):
    """For each input, its rows and the `event` numbers that it spans: a feature table keeps its numbering."""

    row_counts: list[int]
    spans: list[int]


def preview_features(source: Source) -> pd.DataFrame:
    """Return the feature table of the first events of `source`, after validating every input's columns."""
    return _make_plan(source).preview.to_pandas(use_threads=False)


def extract_features(source: Source, path: Path, threads: int = 1, simulated: bool = False) -> int:
    """Write to `path` a row for each event of `source` that passes the trigger, and return their number.

    Labels go to `get_labels_path(path)`. `simulated` marks the table even if no input is marked.
    """
    plan, labels_path = _make_plan(source), get_labels_path(path)
    has_labels = any(summary.head.labels is not None for summary in plan.summaries)
    _check_outputs(source, path, has_labels)
    sizes = _count_rows(source, plan)
    schema = plan.preview.schema.with_metadata(_make_origin(source, plan, sizes, simulated).encode_metadata())
    row_count, label_tables = 0, []
    pending: list[pa.Table] = []
    options = {"compression": "none", "use_dictionary": False, "write_statistics": False}
    with (
        write_atomically(path) as temporary_path,
        pq.ParquetWriter(temporary_path, schema, **options) as writer,
    ):
        for table, labels, _ in _compute_tables(source, plan, sizes, threads):
            if sum(map(pa.Table.get_total_buffer_size, pending)) >= _ROW_GROUP_BYTES:
                writer.write_table(pa.concat_tables(pending))
                pending.clear()
            pending.append(table)
            row_count += len(table)
            label_tables += [] if labels is None else [labels]
        writer.write_table(pa.concat_tables(pending))
        if label_tables:
            write_labels(label_tables, labels_path)
        elif is_labels_file(labels_path):  # of the table that is being replaced
            labels_path.unlink()
    return row_count


def extract_features_in_memory(
    source: Source, threads: int = 1, simulated: bool = False
) -> tuple[pd.DataFrame, Origin]:
    """Return the rows and the origin that `extract_features` writes for `source`.

    Event weights are scaled to a mean of 1 over all input events, before the trigger.
    """
    plan = _make_plan(source)
    sizes = _count_rows(source, plan)
    tables, _, weight_sums = zip(*_compute_tables(source, plan, sizes, threads), strict=True)
    frame = pa.concat_tables(tables).to_pandas(use_threads=False)
    origin = _make_origin(source, plan, sizes, simulated)
    if source.request.weights:
        # The events that an earlier trigger left out of a feature table were unweighted.
        total = sum(weight_sums) + origin.read - sum(sizes.row_counts)
        if not total > 0:
            raise InputError(f"{', '.join(origin.files)}: the event weights sum to {total:g}, not above 0")
        frame[WEIGHT_COLUMN] *= origin.read / total
    return frame, origin


def extract_images(source: Source, path: Path, threads: int = 1) -> None:
    """Write to `path` the array of `extract_images_in_memory`, or no array if there is none."""
    images = extract_images_in_memory(source, threads)
    save_arrays({} if images is None else {"images": images}, {}, path)


def extract_images_in_memory(source: Source, threads: int = 1) -> Array | None:
    """Return a jet image for each feature row of `source`, or None unless every input has particles."""
    plan = _make_plan(source)
    if not all(summary.layout.has_particles for summary in plan.summaries):
        return None
    from hepad.jets.images import compute_jet_images  # imports Numba

    chunks = _stream_chunks(source, plan, _count_rows(source, plan))
    events = (chunk.events for chunk, _, _ in chunks if isinstance(chunk.events, Particles))
    return np.concatenate(
        list(map_in_threads(lambda part: compute_jet_images(part, source.jets), events, threads))
    )


def _make_plan(source: Source) -> _Plan:
    if not len(source.inputs):
        raise InputError("no input was given")
    summaries = [inspect_input(events, source.reading, source.request) for events in source.inputs]
    if not source.request.weights:
        require_same_weight(summaries)
    heads = []
    for summary in summaries:
        check_jet_settings(summary, source.jets)
        # Not an error, since the same settings read a reference sample, which may have no labels.
        if source.reading.label != InputSettings().label and not (
            summary.layout.roles.label or summary.origin
        ):
            logger.warning("%s: no column %s for the setting `label`", summary.path, source.reading.label)
        chunk = summary.head
        positions = np.arange(len(chunk.events)) if chunk.positions is None else chunk.positions
        heads.append(compute_rows(chunk, positions, summary, source.jets, source.request))
    # An identifier, or a column of the jet network, that some input lacks is dropped.
    all_identifiers = dict.fromkeys(name for summary in summaries for name in summary.head.identifiers)
    dropped = {name for name in all_identifiers if not all(name in head for head in heads)}
    for summary, head in zip(summaries, heads, strict=True):
        if missing := {name for other in heads for name in NETWORK_COLUMNS & other.keys()} - head.keys():
            logger.warning("%s has no jet embedding, so that of the other inputs is left out", summary.path)
            dropped |= missing
    for summary, head in zip(summaries, heads, strict=True):
        if difference := (head.keys() ^ heads[0].keys()) - dropped:
            raise InputError(
                f"{summary.path}: its features differ from those of {summaries[0].path}: {min(difference)}"
            )
    preview = pa.table({name: values for name, values in heads[0].items() if name not in dropped})
    return _Plan(summaries, [name for name in all_identifiers if name not in dropped], preview)


def _check_outputs(source: Source, path: Path, has_labels: bool) -> None:
    labels_path = get_labels_path(path)
    input_paths = [events for events in source.inputs if isinstance(events, Path)]
    for output_path in (path, labels_path):
        if output_path.exists() and any(map(output_path.samefile, input_paths)):
            raise InputError(f"{output_path}: the output would overwrite an input")
    if path.is_dir():
        raise InputError(f"{path}: the output is a directory; name a .parquet file")
    if has_labels and labels_path.exists(follow_symlinks=False) and not is_labels_file(labels_path):
        raise InputError(
            f"{labels_path}: the labels would overwrite this file, which hepad did not write; "
            "move it or choose another output name"
        )


def _count_rows(source: Source, plan: _Plan) -> _Sizes:
    counts = [count_events(events, source.reading, source.request) for events in source.inputs]
    origins = (summary.origin for summary in plan.summaries)
    return _Sizes(
        counts, [origin.read if origin else count for origin, count in zip(origins, counts, strict=True)]
    )


def _make_origin(source: Source, plan: _Plan, sizes: _Sizes, simulated: bool) -> Origin:
    ignored, radii = [], set()
    for summary in plan.summaries:
        identifiers = summary.layout.roles.identifiers
        ignored += [stored for name, stored in identifiers.items() if name not in plan.identifiers]
        ignored += [name for name in summary.ignored_columns if name not in plan.preview.column_names]
        ignored += summary.origin.ignored_columns if summary.origin else []
        stored_radius = summary.origin.radius if summary.origin else None
        radii.add(source.jets.radius if summary.layout.has_particles else stored_radius)
    return Origin(
        files=[str(summary.path) for summary in plan.summaries],
        read=sum(sizes.spans),
        simulated=simulated or any(map(is_simulated, source.inputs)),
        identifiers=plan.identifiers,
        ignored_columns=list(dict.fromkeys(ignored))[:MAX_IGNORED_COLUMNS],
        radius=radii.pop() if len(radii) == 1 else None,
        mapping=plan.summaries[0].layout.mapping,
        selection_columns=list_selection_columns(plan.summaries[0], source.request),
    )


def _compute_tables(
    source: Source, plan: _Plan, sizes: _Sizes, threads: int
) -> Iterator[tuple[pa.Table, pa.Table | None, float]]:
    """Yield the features of each chunk, in the schema of `plan`, its labels, and its sum of weights."""

    def compute_table(job: tuple[Chunk, Array, InputSummary]) -> tuple[pa.Table, pa.Table | None, float]:
        chunk, positions, summary = job
        columns = compute_rows(chunk, positions, summary, source.jets, source.request)
        labels = None if chunk.labels is None else pa.table({"event": positions, "label": chunk.labels})
        try:
            table = pa.table(columns).select(plan.preview.column_names).cast(plan.preview.schema)
        except pa.ArrowInvalid as error:
            raise InputError(
                f"{summary.path}: identifiers mix signed and unsigned 64 bits: {error}"
            ) from None
        return table, labels, len(positions) if chunk.weights is None else float(chunk.weights.sum())

    row_count = 0
    with limit_blas_threads():  # each thread runs the jet network on its chunk
        for table, labels, weight_sum in map_in_threads(
            compute_table, _stream_chunks(source, plan, sizes), threads
        ):
            row_count += len(table)
            yield table, labels, weight_sum
    if row_count == 0 and source.parts == 1:
        min_pt, max_eta = source.jets.get_trigger(has_particles=plan.summaries[0].layout.has_particles)
        raise InputError(
            f"{', '.join(str(summary.path) for summary in plan.summaries)}: none of the {sum(sizes.spans)} "
            f"events passes the trigger: a jet with pT > {min_pt:g} GeV (`trigger_pt`) "
            f"and |eta| < {max_eta:g}"
        )


def _stream_chunks(source: Source, plan: _Plan, sizes: _Sizes) -> Iterator[tuple[Chunk, Array, InputSummary]]:
    """Yield each chunk of the part `source.part`, its `event` numbers and the summary of its input."""
    counts = sizes.row_counts
    start, stop = (sum(counts) * part // source.parts for part in (source.part, source.part + 1))
    if start == stop:
        raise InputError(
            f"{plan.summaries[0].path}: {sum(counts)} events cannot be split into {source.parts} parts"
        )
    with tqdm(total=stop - start, desc="reading", unit=" events", unit_scale=True, disable=None) as progress:
        for index, events in enumerate(source.inputs):
            row, end = (min(max(edge - sum(counts[:index]), 0), counts[index]) for edge in (start, stop))
            for chunk in read_chunks(events, source.reading, row, end, source.request) if row < end else ():
                positions = (
                    np.arange(row, row + len(chunk.events)) if chunk.positions is None else chunk.positions
                )
                yield chunk, positions + sum(sizes.spans[:index]), plan.summaries[index]
                row += len(positions)
                progress.update(len(positions))
