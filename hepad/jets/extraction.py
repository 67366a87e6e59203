"""Streaming inputs into a feature table, with any truth labels split off into a separate file."""

from collections.abc import Iterator
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
from tqdm import tqdm

from hepad.core.errors import InputError
from hepad.core.files import save_arrays
from hepad.core.parallel import limit_blas_threads, map_in_threads
from hepad.core.types import Array
from hepad.data.access import UnreadableFileError, retry_reading
from hepad.data.events import Particles
from hepad.data.formats.opening import EventInput
from hepad.data.labels import get_labels_path, is_labels_file
from hepad.data.location import join_names
from hepad.data.origin import Origin
from hepad.data.reading import open_input
from hepad.data.settings import WEIGHT_COLUMN
from hepad.jets.input_tables import InputTable, Source, open_input_table, read_input_table, split_rows
from hepad.jets.joining import join_tables
from hepad.jets.table_files import InputCache, write_batches

MAX_UNREADABLE_FILES = 5  # after which the server is likely down, and the other files are not tried

_MIN_INPUTS_PER_THREAD = 4  # for each thread to take whole inputs; fewer would leave threads idle


def preview_features(source: Source) -> pd.DataFrame:
    """Return the feature table of `source` without rows, after validating every input's first events."""
    tables = [read_input_table(source, events, range(0)) for events in source.inputs]
    return join_tables(tables, source).schema.empty_table().to_pandas(use_threads=False)


def extract_features(
    source: Source, path: Path, threads: int = 1, simulated: bool = False, cache_directory: Path | None = None
) -> int:
    """Write to `path` a row for each event of `source` that passes the trigger, and return their number.

    Labels go to `get_labels_path(path)`. `simulated` marks the table even if no input is marked. Of several
    files, only those are read whose rows are not yet in `cache_directory`. By default that is a hidden
    directory beside `path`, which remains only after a failure.
    """
    _check_output(source, path)
    cache = InputCache(cache_directory or path.with_name(f".{path.name}.inputs"), source)
    with limit_blas_threads():  # each thread runs the jet network on its chunk
        if len(source.inputs) == 1:
            row_count = _stream_single_input(source, path, threads, simulated)
        else:
            row_count = _write_table(
                join_tables(_read_tables(source, threads, cache), source, simulated), path
            )
    if cache_directory:
        cache.remove_unused()
    else:
        cache.remove_all()
    return row_count


def extract_features_in_memory(
    source: Source, threads: int = 1, simulated: bool = False
) -> tuple[pd.DataFrame, Origin]:
    """Return the rows and the origin that `extract_features` writes for `source`.

    Event weights are scaled to a mean of 1 over all input events, before the trigger.
    """
    with limit_blas_threads():
        record, _, batches = join_tables(_read_tables(source, threads, None), source, simulated)
    tables, _, weight_sums = zip(*batches, strict=True)
    frame = pa.concat_tables(tables).to_pandas(use_threads=False)
    origin = record.origin
    if source.request.weights:
        # The events that an earlier trigger left out of a feature table were unweighted.
        total = sum(weight_sums) + origin.read - record.row_count
        if not total > 0:
            raise InputError(f"{join_names(origin.files)}: the event weights sum to {total:g}, not above 0")
        frame[WEIGHT_COLUMN] *= origin.read / total
    return frame, origin


def extract_images(source: Source, path: Path, threads: int = 1) -> None:
    """Write to `path` the array of `extract_images_in_memory`, or no array if there is none."""
    images = extract_images_in_memory(source, threads)
    save_arrays({} if images is None else {"images": images}, {}, path)


def extract_images_in_memory(source: Source, threads: int = 1) -> Array | None:
    """Return a jet image for each feature row of `source`, or None unless every input has particles."""
    images = []
    for events, rows in zip(source.inputs, split_rows(source), strict=True):
        if (input_images := _compute_images(source, events, rows, threads)) is None:
            return None
        images += input_images
    return np.concatenate(images)


@retry_reading
def _compute_images(source: Source, events: EventInput, rows: range, threads: int) -> list[Array] | None:
    request = source.restrict_to(events).request
    with open_input(events, source.reading, rows, request) as (summary, _, chunks):
        if not summary.layout.has_particles:
            return None
        if request.era and request.era.selection:
            raise InputError("a method on jet images cannot take eras that have both `files` and `select`")
        from hepad.jets.images import compute_jet_images  # imports Numba

        particles = (chunk.events for chunk in chunks if isinstance(chunk.events, Particles))
        return list(map_in_threads(lambda part: compute_jet_images(part, source.jets), particles, threads))


@retry_reading
def _stream_single_input(source: Source, path: Path, threads: int, simulated: bool) -> int:
    (rows,) = split_rows(source)
    with open_input_table(source, source.inputs[0], rows, threads, shows_progress=True) as table:
        return _write_table(join_tables([table], source, simulated), path)


def _read_tables(source: Source, threads: int, cache: InputCache | None) -> list[InputTable]:
    """Return the table of each input of `source`: on disk if it is a file and there is a `cache`.

    An unreadable file is reported once the others are in the `cache`, or at once without one.
    """
    tables = []
    errors = []
    for result in _attempt_inputs(source, threads, cache):
        if isinstance(result, InputTable):
            tables.append(result)
            continue
        errors.append(result)
        if cache is None:
            raise result
        if len(errors) == MAX_UNREADABLE_FILES:
            break
    if errors:
        raise UnreadableFileError(
            f"{'; '.join(map(str, errors))}. {len(tables)} of the {len(source.inputs)} files were read, "
            "and a rerun reads only the others"
        )
    return tables


def _attempt_inputs(
    source: Source, threads: int, cache: InputCache | None
) -> Iterator[InputTable | UnreadableFileError]:
    has_many_inputs = len(source.inputs) >= _MIN_INPUTS_PER_THREAD * threads
    input_threads = threads if has_many_inputs else 1

    def attempt_input(job: tuple[EventInput, range]) -> InputTable | UnreadableFileError:
        events, rows = job
        chunk_threads = threads // input_threads
        try:
            if cache and isinstance(events, Path):
                return cache.load_table(events, rows, chunk_threads, shows_progress=not has_many_inputs)
            return read_input_table(source, events, rows, chunk_threads, shows_progress=not has_many_inputs)
        except UnreadableFileError as error:
            return error

    results = map_in_threads(
        attempt_input, zip(source.inputs, split_rows(source), strict=True), input_threads
    )
    disable = None if has_many_inputs else True  # None shows the bar on a terminal
    yield from tqdm(results, total=len(source.inputs), desc="reading", unit=" files", disable=disable)


def _check_output(source: Source, path: Path) -> None:
    input_paths = [events for events in source.inputs if isinstance(events, Path) and events.exists()]
    for output_path in (path, get_labels_path(path)):
        if output_path.exists() and any(map(output_path.samefile, input_paths)):
            raise InputError(f"{output_path}: the output would overwrite an input")
    if path.is_dir():
        raise InputError(f"{path}: the output is a directory; name a .parquet file")


def _write_table(table: InputTable, path: Path) -> int:
    labels_path = get_labels_path(path)
    if (
        table.record.has_labels
        and labels_path.exists(follow_symlinks=False)
        and not is_labels_file(labels_path)
    ):
        raise InputError(
            f"{labels_path}: the labels would overwrite this file, which hepad did not write; "
            "move it or choose another output name"
        )
    return write_batches(
        table.batches, table.schema.with_metadata(table.record.origin.encode_metadata()), path
    )
