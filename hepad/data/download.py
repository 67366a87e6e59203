"""Resumable, checksummed downloads."""

import hashlib
import logging
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from http import HTTPStatus
from pathlib import Path

import requests
import urllib3
from filelock import FileLock
from requests.adapters import HTTPAdapter
from tqdm import tqdm

from hepad import __version__
from hepad.core.errors import InputError
from hepad.data.catalogue import REMOTE_FILES, RemoteFile

logger = logging.getLogger(__name__)

# Zenodo rejects the default User-Agent of requests. Byte ranges must refer to the unencoded file.
_HEADERS = {"User-Agent": f"hepad/{__version__}", "Accept-Encoding": "identity"}
_MAX_RETRY_AFTER_SECONDS = 600
_TIMEOUT_SECONDS = 30
_CHUNK_BYTES = 1 << 20


class _Retry(urllib3.Retry):
    """Raises InputError where a server asks for a delay above `_MAX_RETRY_AFTER_SECONDS`."""

    def parse_retry_after(self, retry_after: str) -> float:
        seconds = super().parse_retry_after(retry_after)
        if seconds > _MAX_RETRY_AFTER_SECONDS:
            raise InputError(
                f"the download server answers Retry-After: {retry_after[:40]}, above the limit of "
                f"{_MAX_RETRY_AFTER_SECONDS} s; run again later to resume, or set `source` to a mirror"
            )
        return seconds


_RETRY = _Retry(
    total=8,
    connect=4,
    other=4,  # such as a connection that is closed during the TLS handshake
    backoff_factor=1,
    backoff_max=60,
    status_forcelist=(408, 429, 500, 502, 503, 504),
    raise_on_status=False,
)


def fetch_catalogue_file(name: str, directory: Path, source: str, checksums: Mapping[str, str]) -> Path:
    """Return the path of the catalogue file `name` in `directory`, after downloading it if it is missing.

    `source` is the base URL of Zenodo or a mirror. The expected md5 is the entry for `name` in `checksums`,
    else the catalogue's, else the one that the Zenodo record lists.
    """
    path = directory / name
    if path.is_file():
        return path
    if name not in REMOTE_FILES:
        raise InputError(f"{path}: no such file, and the catalogue has none of that name to download")
    remote, source = REMOTE_FILES[name], source.rstrip("/")
    url = f"{source}/records/{remote.record}/files/{name}?download=1"
    with _translate_http_errors(url, path):
        md5 = checksums.get(name) or remote.md5 or _fetch_published_md5(source, remote)
    return download_file(url, path, md5)


def download_file(url: str, path: Path, md5: str) -> Path:
    """Download `url` to `path` unless that file exists, and return `path`.

    The bytes go to a hidden partial file, from which a later call resumes. It is renamed to `path` only if
    its checksum equals `md5`. Raises InputError if it does not, or once the retries are exhausted.
    """
    if path.is_file():
        return path
    path.parent.mkdir(parents=True, exist_ok=True)
    partial_path = path.with_name(f".{path.name}.partial")
    with FileLock(path.with_name(f".{path.name}.lock")), _translate_http_errors(url, path):
        if not path.is_file():  # a concurrent run may have held the lock
            _download_and_verify(url, partial_path, md5.lower().removeprefix("md5:"))
            partial_path.replace(path)
    return path


def _download_and_verify(url: str, partial_path: Path, expected_md5: str) -> None:
    md5, was_resumed = _complete_transfer(url, partial_path, expected_md5)
    if md5 != expected_md5 and was_resumed:  # the partial file was corrupt, or of another file
        logger.warning("%s: the resumed download has the wrong md5; restarting from byte 0", url)
        partial_path.unlink()
        md5, _ = _complete_transfer(url, partial_path, expected_md5)
    if md5 != expected_md5:
        partial_path.unlink()
        raise InputError(f"{url}: wrong checksum: md5 {md5}, not {expected_md5}; the download was discarded")


def _complete_transfer(url: str, partial_path: Path, expected_md5: str) -> tuple[str, bool]:
    """Complete `partial_path` from `url`. Return its md5, and whether it keeps bytes of an earlier request.

    The session retries a request up to its response headers; this loop continues an incomplete body.
    """
    retry, max_size = _RETRY, 0
    with _create_session() as session:
        while True:
            offset = partial_path.stat().st_size if partial_path.exists() else 0
            headers = {"Range": f"bytes={offset}-"} if offset else {}
            with session.get(url, headers=headers, stream=True, timeout=_TIMEOUT_SECONDS) as response:
                if offset and response.status_code == HTTPStatus.RANGE_NOT_SATISFIABLE:
                    return _compute_md5(partial_path), True  # complete or too long: the checksum decides
                response.raise_for_status()
                if response.status_code != HTTPStatus.PARTIAL_CONTENT:
                    offset = 0  # the server ignored the range
                try:
                    _write_body(response, partial_path, offset)
                    return _require_complete(response, partial_path, expected_md5), offset > 0
                except urllib3.exceptions.HTTPError as error:
                    size = partial_path.stat().st_size
                    # Only consecutive attempts without progress count against the limit.
                    retry = (_RETRY if size > max_size else retry).increment("GET", url, error=error)
                    max_size = max(max_size, size)
                    logger.warning("%s: the transfer was interrupted at byte %d; resuming", url, size)
            retry.sleep()


def _require_complete(response: requests.Response, partial_path: Path, expected_md5: str) -> str:
    """Return the md5 of `partial_path`, or raise ProtocolError if the file may continue after `response`.

    Where the response states no size, only `expected_md5` tells the file's end from a closed connection.
    """
    if response.status_code == HTTPStatus.PARTIAL_CONTENT:
        stated_size = response.headers.get("Content-Range", "").rpartition("/")[2]
    else:
        stated_size = response.headers.get("Content-Length", "")
    size = partial_path.stat().st_size
    if stated_size.isdecimal() and size < int(stated_size):
        raise urllib3.exceptions.ProtocolError(f"{size} of {stated_size} bytes")
    md5 = _compute_md5(partial_path)
    if not stated_size.isdecimal() and md5 != expected_md5:
        raise urllib3.exceptions.ProtocolError(f"{size} bytes of an unknown size")
    return md5


def _write_body(response: requests.Response, path: Path, offset: int) -> None:
    remaining = response.raw.length_remaining
    total = None if remaining is None else offset + remaining
    with (
        path.open("ab" if offset else "wb") as file,
        tqdm(total=total, initial=offset, desc="downloading", unit="B", unit_scale=True, disable=None) as bar,
    ):
        # Unlike `read`, `read1` buffers nothing that an interruption would discard.
        while chunk := response.raw.read1(_CHUNK_BYTES):
            bar.update(file.write(chunk))


def _fetch_published_md5(source: str, remote: RemoteFile) -> str:
    url = f"{source}/api/records/{remote.record}"
    with _create_session() as session:
        response = session.get(url, timeout=_TIMEOUT_SECONDS)
    response.raise_for_status()
    for file in response.json().get("files", []):
        if file.get("key") == remote.name and "checksum" in file:
            return file["checksum"]
    raise InputError(f"{url}: the record gives no checksum for {remote.name}; add its md5 to `checksums`")


def _create_session() -> requests.Session:
    session = requests.Session()
    session.headers.update(_HEADERS)
    for scheme in ("http://", "https://"):
        session.mount(scheme, HTTPAdapter(max_retries=_RETRY))
    return session


def _compute_md5(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, lambda: hashlib.md5(usedforsecurity=False)).hexdigest()


@contextmanager
def _translate_http_errors(url: str, path: Path) -> Iterator[None]:
    try:
        yield
    except (requests.RequestException, urllib3.exceptions.HTTPError) as error:
        response = getattr(error, "response", None)
        cause = type(error).__name__ if response is None else f"HTTP {response.status_code}"
        raise InputError(
            f"{path.name}: the download failed ({cause}); "
            f"run again to resume it, or get {url} and save it as {path.absolute()}"
        ) from error
