"""Selection of the ColumnStore for an input. A format's library is imported only if an input needs it."""

import re
from collections.abc import Iterator
from contextlib import contextmanager
from importlib import import_module
from pathlib import Path
from typing import TYPE_CHECKING

import pandas as pd

from hepad.core.errors import InputError
from hepad.data.access import report_read_errors
from hepad.data.compressed import COMPRESSION_SUFFIXES
from hepad.data.location import format_names
from hepad.data.names import find_column
from hepad.data.settings import ColumnRequest, Format, InputSettings
from hepad.data.store import ColumnStore, RenamedStore
from hepad.data.tables import is_jet_column

if TYPE_CHECKING:
    import awkward as ak

type EventInput = Path | pd.DataFrame | ak.Array

# Each format is a module of this package with the context manager `open_file(path, settings, request)`.
EXTENSIONS: dict[Format, tuple[str, ...]] = {
    "hdf5": (".h5", ".hdf5", ".hdf"),
    "numpy": (".npy", ".npz"),
    "parquet": (".parquet", ".pq"),
    "csv": (".csv", ".tsv", ".txt"),
    "root": (".root",),
    "hepmc": (".hepmc", ".hepmc3"),
}
_GRID_SUFFIX = re.compile(r"(?<=\.root)\.\d+$")  # the attempt number of a grid job
_TEXT_FORMATS = ("csv", "hepmc")
_CONTAINER_FORMATS = ("hdf5", "numpy", "root")


@contextmanager
def open_store(source: EventInput, settings: InputSettings, request: ColumnRequest) -> Iterator[ColumnStore]:
    """Open `source`, with its columns renamed as `settings` say. `request` helps to find a CSV header."""
    if not isinstance(source, Path):
        store = _wrap_in_memory(source)
        if settings.format or settings.tree:
            raise InputError(f"{store.path}: the settings `format` and `tree` apply only to files")
        yield _rename_columns(store, settings)
        return
    file_format = settings.format or _find_format(source)
    with report_read_errors(source, file_format or "events"):
        if file_format is None:
            supported_suffixes = ", ".join(suffixes[0] for suffixes in EXTENSIONS.values())
            raise InputError(
                f"{source}: unknown extension; use one of {supported_suffixes}, or the setting `format`"
            )
        if settings.tree and file_format not in _CONTAINER_FORMATS:
            raise InputError(f"{source}: the setting `tree` does not apply to the format {file_format}")
        with import_module(f"hepad.data.formats.{file_format}").open_file(source, settings, request) as store:
            yield _rename_columns(store, settings)


def is_simulated(source: EventInput) -> bool:
    """Return whether `source` is a file from hepad's simulation, or a feature table of one."""
    if not isinstance(source, Path) or (file_format := _find_format(source)) not in ("hdf5", "parquet"):
        return False
    with report_read_errors(source, str(file_format)):
        return import_module(f"hepad.data.formats.{file_format}").is_simulated(source)


def _find_format(path: Path) -> Format | None:
    is_compressed = path.suffix.lower() in COMPRESSION_SUFFIXES
    name = _GRID_SUFFIX.sub("", (path.stem if is_compressed else path.name).lower())
    file_format = next((key for key, suffixes in EXTENSIONS.items() if name.endswith(suffixes)), None)
    return file_format if not is_compressed or file_format in _TEXT_FORMATS else None


def _wrap_in_memory(events: pd.DataFrame | ak.Array) -> ColumnStore:
    if isinstance(events, pd.DataFrame):
        from hepad.data.formats.dataframe import DataFrameStore

        return DataFrameStore(events)
    from hepad.data.formats.awkward import AwkwardStore

    return AwkwardStore(events)


def _rename_columns(store: ColumnStore, settings: InputSettings) -> ColumnStore:
    """Apply `column_names` and then `columns` to `store`, which must have events."""
    if store.is_empty():
        raise InputError(f"{store.path}: no events in the input")
    if names := settings.column_names:
        unnamed = [name for name in store.kinds if name.isdigit()]
        if len(unnamed) != len(names) or len(set(names)) != len(names):
            raise InputError(
                f"{store.path}: `column_names` has {len(set(names))} distinct names, "
                f"but the input has {len(unnamed)} unnamed columns"
            )
        others = {name: name for name in store.kinds if not name.isdigit()}
        store = RenamedStore(store, others | dict(zip(names, unnamed, strict=True)))
    if not settings.columns:
        return store
    mapped = {}
    for name, column in settings.columns.items():
        if (stored := find_column(store.path, column, store.kinds)) is None:
            raise InputError(f"{store.path}: columns: no column {column}; found {format_names(store.kinds)}")
        if store.kinds[stored] == "list" and is_jet_column(name):
            raise InputError(f"{store.path}: columns: {column} holds lists; map it under `jet_branches`")
        mapped[name] = stored
    # A mapped column keeps its stored name too, unless that would make it a second jet feature.
    retained_names = [name for name in store.kinds if not (name in mapped.values() and is_jet_column(name))]
    return RenamedStore(store, mapped | {name: name for name in retained_names if name not in mapped})
