"""Opening a file that may be compressed."""

from collections.abc import Iterator
from compression import bz2, gzip, lzma, zstd
from contextlib import contextmanager, nullcontext
from pathlib import Path
from typing import IO, Any

_CODECS: dict[str, Any] = {".gz": gzip, ".bz2": bz2, ".xz": lzma, ".zst": zstd, ".zstd": zstd}
COMPRESSION_SUFFIXES = tuple(_CODECS)


@contextmanager
def open_decompressed(path: Path) -> Iterator[IO[bytes]]:
    """Yield a stream of the bytes of `path`, decompressed as its suffix indicates."""
    codec = _CODECS.get(path.suffix.lower())
    with (
        path.open("rb") as stream,
        codec.open(stream, "rb") if codec else nullcontext(stream) as decompressed,
    ):
        yield decompressed
