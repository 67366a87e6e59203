"""Opening a ROOT file, for its trees or its histograms."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import uproot

from hepad.core.errors import InputError


@contextmanager
def open_root(path: Path) -> Iterator[uproot.ReadOnlyDirectory]:
    """Open the ROOT file at `path`, and raise if it is truncated."""
    # Given a name, uproot would take parts of it for a protocol, a pattern or an object.
    with path.open("rb") as stream, uproot.open(stream, array_cache=None) as file:
        size, expected_size = path.stat().st_size, file.file.fEND
        if size < expected_size:
            raise InputError(f"{path}: truncated: {size:,} of {expected_size:,} bytes")
        yield file


def list_objects(file: uproot.ReadOnlyDirectory, *classes: str) -> list[str]:
    """Return the names, without cycle numbers, of the objects in `file` that have one of the `classes`."""
    return list(dict.fromkeys(file.keys(filter_classname=list(classes), cycle=False)))
