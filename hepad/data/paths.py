"""The path of an input file, which may be an XRootD URL."""

import os
import stat
from contextlib import AbstractContextManager, nullcontext
from pathlib import Path
from typing import IO, TYPE_CHECKING, Any, Self

from hepad.core.errors import InputError

if TYPE_CHECKING:
    from fsspec import AbstractFileSystem

XROOTD_OPTIONS = {
    "timeout": 120,  # seconds, for each request
    "locate_all_sources": False,  # a redirector chooses the replica
    "use_listings_cache": False,
}

_XROOTD_PREFIX = "root://"


class RemotePath(Path):
    """A file on an XRootD server. It has the methods of `Path` that reading an input needs."""

    def __init__(self, url: str) -> None:
        super().__init__(url.partition("?")[0])  # for `name` and `suffix`
        self._url = url

    def __str__(self) -> str:
        return self._url

    def __reduce__(self) -> tuple[type[Self], tuple[str]]:
        return type(self), (self._url,)

    def with_segments(self, *segments: str | os.PathLike[str]) -> Any:
        return Path(*segments)

    def resolve(self, strict: bool = False) -> Self:
        return self

    def stat(self, *, follow_symlinks: bool = True) -> os.stat_result:
        """Return the file's type, size and modification time. Raises OSError with the server's message."""
        file_system, name = self._locate()
        info = file_system.info(name)
        mode = stat.S_IFDIR if info["type"] == "directory" else stat.S_IFREG
        return os.stat_result((mode, 0, 0, 1, 0, 0, info["size"], 0, info["mtime"], 0))

    def open(self, mode: str = "rb", *arguments: Any, **keywords: Any) -> IO[Any]:  # type: ignore[override]
        file_system, name = self._locate()
        return file_system.open(name, mode)

    def list_matches(self) -> list[Path]:
        """Return the files on the server that this URL matches as a glob."""
        file_system, pattern = self._locate()
        try:
            names = file_system.glob(pattern, on_error="raise")
        except OSError as error:
            raise InputError(f"{self}: cannot list the files: {' '.join(str(error).split())}") from error
        return [RemotePath(file_system.unstrip_protocol(name)) for name in sorted(names)]

    def _locate(self) -> tuple[AbstractFileSystem, str]:
        """Return the file system of the server, and the path on it."""
        from fsspec.core import url_to_fs

        return url_to_fs(self._url, **XROOTD_OPTIONS)


def parse_path(name: str | os.PathLike[str]) -> Path:
    """Return the local or remote path `name`."""
    text = os.fspath(name)
    return RemotePath(text) if text.startswith(_XROOTD_PREFIX) else Path(text)


def open_for_library(path: Path) -> AbstractContextManager[Path | IO[bytes]]:
    """Return a context with a stream of a remote `path`, or a local one itself, which Arrow and HDF5 open."""
    return path.open("rb") if isinstance(path, RemotePath) else nullcontext(path)
