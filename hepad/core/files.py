"""Atomic writes, and versioned files with no pickle: records as JSON, arrays as safetensors."""

import base64
import json
import os
import shutil
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np
import safetensors.numpy
from pydantic import TypeAdapter

from hepad.core.errors import CorruptFileError, InputError
from hepad.core.types import Array

FORMAT_VERSION = 1  # of summaries, tables, models and logs
RECORD_VERSION = 2  # of the files of `save_record`


@contextmanager
def write_atomically(path: Path) -> Iterator[Path]:
    """Yield a temporary path, which replaces `path` only if the block succeeds."""
    path.parent.mkdir(parents=True, exist_ok=True)
    temporary_path = path.with_name(f".{os.getpid()}.{path.name}")
    try:
        yield temporary_path
        temporary_path.replace(path)
    finally:
        temporary_path.unlink(missing_ok=True)


def copy_atomically(source: Path, target: Path) -> None:
    """Replace the file `target` by a copy of `source`."""
    with write_atomically(target) as temporary_path:
        shutil.copy2(source, temporary_path)


@contextmanager
def report_corruption(path: Path, *error_types: type[Exception]) -> Iterator[None]:
    """Turn any of `error_types` that the block raises into a `CorruptFileError` that names `path`."""
    try:
        yield
    except InputError:
        raise
    except error_types as error:
        raise CorruptFileError(path, " ".join(str(error).split())[:100]) from None


def check_format(path: Path, version: object, expected: int = FORMAT_VERSION) -> None:
    """Raise `InputError` unless `version`, which the file at `path` states, is `expected`."""
    if str(version) != str(expected):
        raise InputError(f"{path}: format version {version}, but this hepad reads version {expected}")


def save_json(content: dict[str, Any], path: Path) -> None:
    """Write `content` and the format version to `path`."""
    _write_line(json.dumps(content | {"format_version": FORMAT_VERSION}, indent=1), path)


def _write_line(text: str, path: Path) -> None:
    with write_atomically(path) as temporary_path:
        temporary_path.write_text(text + "\n")


@cache
def _get_adapter(record_type: type) -> TypeAdapter[Any]:
    return TypeAdapter(record_type)


def to_dict(record: object) -> dict[str, Any]:
    """Return the dataclass `record`, with everything in it, as plain lists and dicts."""
    record_type: type = type(record)
    return _get_adapter(record_type).dump_python(record, mode="json")


def from_dict[Record](kind: type[Record], content: dict[str, Any]) -> Record:
    """Return the dataclass of type `kind` whose `to_dict` is `content`."""
    record_type: type = kind
    return _get_adapter(record_type).validate_python(content)


def save_record(record: object, path: Path) -> None:
    """Write the dataclass `record` to `path` as JSON."""
    _write_line(json.dumps(to_dict(record) | {"format_version": RECORD_VERSION}), path)


def load_record[Record](kind: type[Record], path: Path) -> Record:
    """Read the dataclass of type `kind` that `save_record` wrote to `path`."""
    with report_corruption(path, ValueError, KeyError, TypeError, AttributeError):
        content = json.loads(path.read_text())
        version = content.pop("format_version")
        if version == 1:
            from hepad.migration.records import migrate_record

            return from_dict(kind, migrate_record(content))
        check_format(path, version, RECORD_VERSION)
        return from_dict(kind, content)


def save_arrays(arrays: dict[str, Array], notes: dict[str, Any], path: Path) -> None:
    """Write `arrays` to the safetensors file `path`, with the JSON `notes` in its metadata."""
    metadata = {"notes": json.dumps(notes | {"format_version": FORMAT_VERSION})}
    with write_atomically(path) as temporary_path:
        temporary_path.write_bytes(_serialise_arrays(arrays, metadata))


def load_arrays(path: Path) -> tuple[dict[str, Array], dict[str, Any]]:
    """Return the arrays and the notes that `save_arrays` wrote to `path`."""
    with report_corruption(path, safetensors.SafetensorError, ValueError):
        with safetensors.safe_open(path, "numpy") as file:
            notes = json.loads((file.metadata() or {}).get("notes", "{}"))
        arrays = safetensors.numpy.load_file(path)
    check_format(path, notes.pop("format_version", None))
    return arrays, notes


def encode_arrays(arrays: dict[str, Array]) -> str:
    """Return `arrays` as compressed text, for a field of a record."""
    return base64.b64encode(zlib.compress(_serialise_arrays(arrays, None))).decode()


def decode_arrays(text: str) -> dict[str, Array]:
    """Return the arrays in `text`, which is from `encode_arrays`."""
    return safetensors.numpy.load(zlib.decompress(base64.b64decode(text)))


def select_by_prefix(prefix: str, arrays: dict[str, Array]) -> dict[str, Array]:
    """Return those of `arrays` whose names start with `prefix`, without it."""
    return {name.removeprefix(prefix): array for name, array in arrays.items() if name.startswith(prefix)}


def _serialise_arrays(arrays: dict[str, Array], metadata: dict[str, str] | None) -> bytes:
    contiguous = {name: np.require(array, requirements="C") for name, array in arrays.items()}
    return safetensors.numpy.save(contiguous, metadata)
