"""Opening a ROOT file, for its trees or its histograms."""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path

import uproot

from hepad.data.access import UnreadableFileError
from hepad.data.paths import XROOTD_OPTIONS, RemotePath


@contextmanager
def open_root(path: Path) -> Iterator[uproot.ReadOnlyDirectory]:
    """Open the ROOT file at `path`, and raise if it is truncated."""
    with ExitStack() as stack:
        # Given a local name, uproot would take parts of it for a protocol, a pattern or an object.
        if isinstance(path, RemotePath):
            file = stack.enter_context(uproot.open({str(path): None}, array_cache=None, **XROOTD_OPTIONS))
        else:
            file = stack.enter_context(uproot.open(stack.enter_context(path.open("rb")), array_cache=None))
        size = path.stat().st_size
        if size < file.file.fEND:
            raise UnreadableFileError(f"{path}: truncated: {size:,} of {file.file.fEND:,} bytes")
        yield file


def list_objects(file: uproot.ReadOnlyDirectory, *classes: str) -> list[str]:
    """Return the names, without cycle numbers, of the objects in `file` that have one of the `classes`."""
    return list(dict.fromkeys(file.keys(filter_classname=list(classes), cycle=False)))
