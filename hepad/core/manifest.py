"""The record of a command's files in a directory, so that it replaces no input and no file of the user."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from hepad.core.checksums import compute_sha256
from hepad.core.errors import InputError
from hepad.core.files import copy_atomically, load_record, save_record
from hepad.migration.outputs import find_released_outputs


@dataclass(frozen=True)
class _Checksums:
    by_name: dict[str, list[str]]  # the old and the new sum of a file while it is being replaced


@dataclass(frozen=True)
class OutputManifest:
    """The SHA-256 sums of the files that `command` wrote to `directory`, stored in a hidden file there.

    File names are relative to `directory`.
    """

    directory: Path
    command: str
    inputs: Sequence[Path] = ()

    def list_files(self) -> list[str]:
        """Return the files that are as the command left them."""
        return list(self._verify_checksums())

    def require_writable(self, names: Iterable[str]) -> None:
        """Raise `InputError` unless each of the files `names` is absent or is one of `list_files`."""
        recorded = self._verify_checksums()
        for name in names:
            path = self.directory / name
            for parent in path.parents:
                if parent.exists(follow_symlinks=False) and not parent.is_dir():
                    raise InputError(f"{parent}: the output must be a directory")
            if self._is_input(name) or (path.exists(follow_symlinks=False) and name not in recorded):
                raise make_overwrite_error(path, self.command)

    def is_up_to_date(self, sources: Mapping[str, Path]) -> bool:
        """Return whether `copy_files` would change no file."""
        recorded = self._verify_checksums()
        return all(recorded.get(name) == compute_sha256(source) for name, source in sources.items())

    def copy_files(self, sources: Mapping[str, Path]) -> None:
        """Copy each of `sources` to the file that its key names. An interrupted copy can be repeated."""
        self.require_writable(sources)
        old = self._verify_checksums()
        new = old | {name: compute_sha256(source) for name, source in sources.items()}
        self._save_checksums(old, new)
        for name, source in sources.items():
            if new[name] != old.get(name):
                copy_atomically(source, self.directory / name)
        self._save_checksums(new)

    def remove_files(self, names: Iterable[str]) -> None:
        """Delete those of the files `names` that are among `list_files`, and are not inputs."""
        recorded = self._verify_checksums()
        self._save_checksums(recorded)  # a release's files may be identified by one that is deleted
        for name in recorded.keys() & set(names):
            if not self._is_input(name):
                (self.directory / name).unlink()

    @property
    def _path(self) -> Path:
        return self.directory / f".hepad-{self.command}.json"

    def _is_input(self, name: str) -> bool:
        return (self.directory / name).resolve() in {path.resolve() for path in self.inputs}

    def _verify_checksums(self) -> dict[str, str]:
        """Return the sum of each regular file below the directory that has a recorded sum."""
        if self._path.exists():
            recorded = load_record(_Checksums, self._path).by_name
        else:
            recorded = find_released_outputs(self.directory, self.command)
        verified = {}
        for name, checksums in recorded.items():
            path = self.directory / name
            is_inside = not path.is_symlink() and path.resolve().is_relative_to(self.directory.resolve())
            if is_inside and path.is_file() and (checksum := compute_sha256(path)) in checksums:
                verified[name] = checksum
        return verified

    def _save_checksums(self, *states: Mapping[str, str]) -> None:
        by_name = {name: [state[name] for state in states if name in state] for name in states[-1]}
        save_record(_Checksums(by_name), self._path)


def make_overwrite_error(path: Path, command: str) -> InputError:
    """Return the error that stops `hepad command` from replacing `path`."""
    return InputError(
        f"{path}: hepad would overwrite this, which is an input, was not written by `hepad {command}`, or "
        "has changed since; move it, or choose another output directory"
    )
