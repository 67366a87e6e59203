"""A cache directory for users without a writable home, as in containers and on batch workers."""

import logging
import os
import stat
import tempfile
from pathlib import Path

from platformdirs import user_cache_path

logger = logging.getLogger(__name__)


def ensure_writable_cache() -> None:
    """Redirect the user's cache directory to a private temporary one, if it is not writable.

    This sets the environment variables that Numba, Matplotlib, Snakemake and the Hugging Face client read,
    so child processes inherit the directory.
    """
    if _is_writable(user_cache_path()):
        return
    directory = _create_private_directory()
    logger.info("%s is not writable; caching in %s", user_cache_path(), directory)
    os.environ["XDG_CACHE_HOME"] = str(directory)
    os.environ.setdefault("NUMBA_CACHE_DIR", str(directory / "numba"))
    os.environ.setdefault("MPLCONFIGDIR", str(directory / "matplotlib"))


def _is_writable(directory: Path) -> bool:
    try:
        directory.mkdir(parents=True, exist_ok=True)
        tempfile.TemporaryFile(dir=directory).close()
    except OSError:
        return False
    return True


def _create_private_directory() -> Path:
    """Return a temporary directory of a fixed name, so that later runs reuse compiled kernels.

    Numba unpickles its cache, so a directory of that name that others could write to is never used.
    """
    directory = Path(tempfile.gettempdir()) / f"hepad-cache-{os.getuid()}"
    if not directory.exists(follow_symlinks=False):
        directory.mkdir(mode=0o700, exist_ok=True)
    status = directory.lstat()
    if status.st_uid == os.getuid() and stat.S_ISDIR(status.st_mode) and not status.st_mode & 0o077:
        return directory
    return Path(tempfile.mkdtemp(prefix="hepad-cache-"))
