"""The files that a user names: by path or URL, by a glob of either, or in a list of those."""

import glob
import os
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Annotated, Any

from pydantic import ValidatorFunctionWrapHandler, WrapValidator

from hepad.core.errors import InputError
from hepad.data.access import report_read_errors
from hepad.data.paths import RemotePath, parse_path
from hepad.data.text_lines import read_lines

MAX_FILES = 100_000
LIST_PREFIX = "@"


def expand_paths(names: Iterable[str | os.PathLike[str]]) -> list[Path]:
    """Return the files that `names` denote, in order. Each is a path, a URL, a glob, or `@LIST`.

    A local file of exactly that name comes first. A glob that matches nothing is kept, so that reading it
    reports a missing file.
    """
    paths = []
    for path in map(parse_path, names):
        is_list = str(path).startswith(LIST_PREFIX) and not path.exists()
        entries = _read_list(parse_path(str(path).removeprefix(LIST_PREFIX))) if is_list else [path]
        paths += [match for entry in entries for match in _expand_glob(entry) or [entry]]
    if len(paths) > MAX_FILES:
        raise InputError(f"{len(paths):,} input files, above the limit of {MAX_FILES:,}")
    return paths


def _expand_glob(path: Path) -> list[Path]:
    if isinstance(path, RemotePath):  # in a URL, a question mark starts the parameters
        return path.list_matches() if set(str(path).partition("?")[0]) & set("*[") else []
    if path.exists():
        return []
    return list(map(Path, sorted(glob.iglob(str(path), recursive=True))))  # noqa: PTH207 - it may be absolute


def _read_list(path: Path) -> list[Path]:
    """Return the entries of the text file `path`, one on each line that is neither empty nor a comment."""
    paths: list[Path] = []
    with report_read_errors(path, "a list of files"):
        for number, line in read_lines(path):
            if not line.replace("\t", "").isprintable() or len(paths) > MAX_FILES:
                cause = f"a list is a text file of at most {MAX_FILES:,} names, one on each line"
                raise InputError(f"{path}: line {number}: {cause}")
            if (name := line.strip()) and not name.startswith("#"):
                paths.append(parse_path(name))
    if not paths:
        raise InputError(f"{path}: the list names no file")
    return paths


def _validate_paths(names: Any, handler: ValidatorFunctionWrapHandler) -> tuple[Path, ...]:
    names = list(names) if isinstance(names, Iterator) else names
    listed = [names] if isinstance(names, str | os.PathLike) else names
    handler(listed)  # checks the types; its own paths would have lost the double slashes of a URL
    return tuple(expand_paths(listed))


# The type of a setting that names input files. One name needs no list.
Paths = Annotated[tuple[Path, ...], WrapValidator(_validate_paths)]
