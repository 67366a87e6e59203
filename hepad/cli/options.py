"""Options and checks that several commands share."""

import tempfile
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import click

from hepad.core.errors import InputError
from hepad.core.parallel import get_core_count

PATH = click.Path(path_type=Path)
INPUT = click.Path(readable=False)  # a string, since it may be a URL, a glob or @LIST
COUNT = click.IntRange(min=1)
CORE_COUNT: dict[str, Any] = {"type": COUNT, "default": get_core_count, "help": "By default, every core."}

output = click.option("-o", "--output", type=PATH, required=True, help="Where to write the result.")
seed = click.option("--seed", type=click.IntRange(0, 2**32 - 1), default=0, help="Seeds everything random.")
threads = click.option("--threads", **CORE_COUNT)
cores = click.option("--cores", **CORE_COUNT)


def require_distinct_output(output: Path, inputs: Iterable[Path]) -> None:
    """Raise `InputError` if the file `output` is one of `inputs`."""
    if output.exists() and any(path.exists() and path.samefile(output) for path in inputs):
        raise InputError(f"{output}: the output would overwrite an input")


def require_writable_output(output: Path) -> None:
    """Raise unless the file `output` can be written, so that a long command fails before its work."""
    if output.is_dir():
        raise InputError(f"{output}: the output is a directory; name a file")
    try:
        output.parent.mkdir(parents=True, exist_ok=True)
        tempfile.TemporaryFile(dir=output.parent).close()
    except OSError as error:
        raise InputError(f"{output}: cannot write the output: {error.strerror}") from None


def skip_numba_extensions() -> None:
    """Keep Numba from importing the packages that extend it, which no kernel uses.

    Numba has no public switch for this. The benchmarks measure the time that it saves.
    """
    from numba.core import entrypoints

    entrypoints._already_initialized = True
