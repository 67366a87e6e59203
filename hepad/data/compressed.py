"""Opening a file that may be compressed."""

from compression import bz2, gzip, lzma, zstd
from pathlib import Path
from typing import IO, Any

_CODECS: dict[str, Any] = {".gz": gzip, ".bz2": bz2, ".xz": lzma, ".zst": zstd, ".zstd": zstd}
COMPRESSION_SUFFIXES = tuple(_CODECS)


def open_decompressed(path: Path) -> IO[bytes]:
    """Return a stream of the bytes of `path`, decompressed as its suffix indicates."""
    codec = _CODECS.get(path.suffix.lower())
    return codec.open(path, "rb") if codec else path.open("rb")
