"""Access to an input file that may fail: the errors that name it, the retries, and its fingerprint."""

import errno
import logging
import stat
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import tenacity

from hepad.core.checksums import compute_fingerprint
from hepad.core.errors import InputError
from hepad.data.paths import RemotePath

logger = logging.getLogger(__name__)

MAX_ATTEMPTS = 4

_NETWORK_ERRNOS = (errno.EIO, errno.ESTALE, errno.ETIMEDOUT)  # of a mounted network file system


class UnreadableFileError(InputError):
    """An input file is missing or damaged, or its server failed. The other inputs may still be readable."""


class TransientReadError(UnreadableFileError):
    """Reading a file over a network failed, so another attempt may succeed."""


@contextmanager
def report_read_errors(path: Path, format_name: str) -> Iterator[None]:
    """Raise UnreadableFileError if `path` is missing or empty, or if the library for `format_name` fails."""
    try:
        _require_content(path)
        yield
    except InputError, ImportError:
        raise
    except Exception as error:  # the decoders have no common exception class for corrupt input
        raise _convert_error(path, format_name, error) from error


def _require_content(path: Path) -> None:
    if not isinstance(path, RemotePath) and not path.exists():
        raise UnreadableFileError(f"{path}: no such file")
    status = path.stat()
    if stat.S_ISDIR(status.st_mode):
        raise UnreadableFileError(f"{path}: a directory, not a file")
    if status.st_size == 0:
        raise UnreadableFileError(f"{path}: the file is empty")


def _convert_error(path: Path, format_name: str, error: Exception) -> UnreadableFileError:
    cause = error.__cause__ or error  # uproot's own message only repeats the path
    detail = " ".join(str(cause).split())[:160] or type(error).__name__
    is_remote = isinstance(path, RemotePath)
    if isinstance(error, OSError) and (is_remote or error.errno in _NETWORK_ERRNOS):
        return TransientReadError(f"{path}: cannot be read ({detail})")
    if isinstance(error, PermissionError):
        return UnreadableFileError(f"{path}: no permission to read it")
    error_type = TransientReadError if is_remote else UnreadableFileError
    return error_type(f"{path}: truncated, damaged or not readable as {format_name} ({detail})")


def _log_retry(state: tenacity.RetryCallState) -> None:
    error = state.outcome and state.outcome.exception()
    logger.warning("%s; attempt %d of %d failed", error, state.attempt_number, MAX_ATTEMPTS)


# A decorator for a function that reads one file from its start. It waits 1, 2 and 4 s between the attempts.
retry_reading = tenacity.retry(
    retry=tenacity.retry_if_exception_type(TransientReadError),
    stop=tenacity.stop_after_attempt(MAX_ATTEMPTS),
    wait=tenacity.wait_exponential(),
    before_sleep=_log_retry,
    reraise=True,
)


@retry_reading
def fetch_fingerprint(path: Path) -> str:
    """Return a string that changes if the input file `path` does. A remote file's content is not read."""
    with report_read_errors(path, "a file"):
        if not isinstance(path, RemotePath):
            return compute_fingerprint(path)
        status = path.stat()
        return f"{status.st_size} {status.st_mtime}"
