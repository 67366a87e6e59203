"""Input errors that name the file, the position in it and the cause."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from hepad.core.errors import InputError
from hepad.core.types import Array


@dataclass(frozen=True)
class SourceLocation:
    """The position of some rows in an input. Events count from 0, lines of text from 1."""

    path: Path | str
    numbers: Sequence[int]
    noun: str = "event"

    def make_error(self, row: int, cause: str) -> InputError:
        """Return an error whose message is the path, the position of `row` and `cause`."""
        return InputError(f"{self.path}: {self.noun} {self.numbers[row]}: {cause}")

    def require(self, valid: Array, name: str, values: Array, rule: str) -> None:
        """Raise for the first row that is not `valid`, quoting `name`, its entry in `values` and `rule`."""
        if not valid.all():
            row = int(np.argmin(valid))
            raise self.make_error(row, f"{name} is {values[row]:.10g}, {rule}")

    def convert_to_integers(self, name: str, values: Array, maximum: int) -> Array:
        """Return `values`, the column `name`, as int64. Each must be an integer from 0 to `maximum`."""
        valid = (values >= 0) & (values <= maximum) & (values == np.rint(values))
        self.require(valid, name, values, f"but must be a whole number from 0 to {maximum:,}")
        return values.astype(np.int64)


def format_names(names: Iterable[str], max_count: int = 8) -> str:
    """Join the first `max_count` of `names` into one line for a message."""
    shortened = [" ".join(name.split())[:60] for name in names]
    return ", ".join(shortened[:max_count]) + (", ..." if len(shortened) > max_count else "") or "none"


def join_names(names: Sequence[str], max_count: int = 3) -> str:
    """Join the first `max_count` of `names` unchanged, and state how many others there are."""
    omitted = f" and {len(names) - max_count} more" if len(names) > max_count else ""
    return ", ".join(names[:max_count]) + omitted


def select_object(path: Path, noun: str, available: Sequence[str], requested: str | None) -> str:
    """Return the name among `available` that is `requested` by the `tree` setting, or else the only one.

    `noun` is the kind of object in `path`, for the error message.
    """
    if requested is not None and requested.strip("/") not in available:
        raise InputError(f"{path}: no {noun} named {requested}; found {format_names(available)}")
    if requested is None and not available:
        raise InputError(f"{path}: no {noun} in the file")
    if requested is None and len(available) > 1:
        raise InputError(
            f"{path}: more than one {noun} ({format_names(available)}); name one with the setting `tree`"
        )
    return requested.strip("/") if requested else available[0]
