"""Errors that the command line shows as one line, and their form between the workflow's processes."""

from dataclasses import dataclass
from pathlib import Path
from typing import Literal


class InputError(ValueError):
    """A file, setting or argument that cannot be used. The message names the location and the cause."""


class Unsupported(InputError):
    """A method cannot run on these events. A hunt leaves the method out and records the reason."""


class CorruptFileError(InputError):
    """A file that hepad stored, at `path`, cannot be read back."""

    def __init__(self, path: Path, cause: str) -> None:
        super().__init__(f"{path}: damaged, or not written by hepad ({cause}); delete it to have it rebuilt")
        self.path = path


@dataclass(frozen=True)
class ErrorRecord:
    """The failure of one workflow step."""

    kind: Literal["input", "damaged", "system", "internal"]
    message: str
    path: Path | None = None  # of the damaged file

    @classmethod
    def from_exception(cls, error: Exception, log: Path) -> ErrorRecord:
        """Return the record of `error`, whose traceback is in `log`."""
        match error:
            case CorruptFileError():
                return cls("damaged", str(error), error.path.absolute())
            case InputError():
                return cls("input", str(error))
            case OSError():
                return cls("system", str(error))
        return cls("internal", f"{type(error).__name__}: {error}; see {log.absolute()}")

    def to_exception(self) -> Exception:
        """Return the exception that reports this failure to the user."""
        return (InputError if self.kind in ("input", "damaged") else OSError)(self.message)
