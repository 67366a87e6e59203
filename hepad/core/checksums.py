"""Checksums of files and of hepad's code."""

import hashlib
from functools import cache
from pathlib import Path

_SAMPLE_BYTES = 1 << 20


def compute_sha256(path: Path) -> str:
    """Return the SHA-256 sum of the file at `path`."""
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def compute_fingerprint(path: Path) -> str:
    """Return a hash of the size, modification time and both ends of the file at `path`."""
    status = path.stat()
    digest = hashlib.sha256(f"{status.st_size} {status.st_mtime_ns}".encode())
    with path.open("rb") as file:
        for offset in (0, max(status.st_size - _SAMPLE_BYTES, 0)):
            file.seek(offset)
            digest.update(file.read(_SAMPLE_BYTES))
    return digest.hexdigest()


@cache
def compute_code_hash() -> str:
    """Return a hash of hepad's source, and of the files that it ships from simulation."""
    package = Path(__file__).parents[1]
    paths = sorted(path for suffix in ("py", "safetensors", "csv") for path in package.rglob(f"*.{suffix}"))
    return hashlib.sha256("".join(map(compute_sha256, paths)).encode()).hexdigest()
