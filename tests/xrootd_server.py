"""An XRootD server on loopback, from the program `xrootd` of conda-forge or of Debian's xrootd-server."""

import os
import shutil
import socket
import subprocess
import tempfile
import time
from contextlib import contextmanager
from pathlib import Path

import pytest

_START_TIMEOUT_SECONDS = 30


@contextmanager
def serve_directory():
    """Yield a new directory, and the URL under which a server exports it. Skips the test without a server."""
    program = os.environ.get("XROOTD_SERVER") or shutil.which("xrootd")
    if not program:
        pytest.skip("needs the XRootD server: put `xrootd` on PATH, or its path in XROOTD_SERVER")
    # The server refuses to run as root, so another user must be able to enter the directory.
    user = {"user": "nobody"} if os.geteuid() == 0 else {}
    with tempfile.TemporaryDirectory() as name, socket.create_server(("127.0.0.1", 0)) as listener:
        root = Path(name)
        root.chmod(0o777)
        (directory := root / "store").mkdir()
        port = listener.getsockname()[1]
        listener.close()
        # The program has no option for the address to listen on, so it is told to accept only loopback.
        directives = ["xrd.allow host localhost", f"all.export {directory} r/o"]
        directives += [f"all.adminpath {root}", f"all.pidpath {root}"]
        (root / "config").write_text("\n".join([*directives, ""]))
        command = [program, "-p", str(port), "-c", root / "config", "-l", root / "log", "-I", "v4"]
        with subprocess.Popen(command, cwd=root, stderr=subprocess.DEVNULL, **user) as process:
            try:
                _wait_until_listening(port)
                yield directory, f"root://127.0.0.1:{port}/{directory}"
            finally:
                process.kill()


def _wait_until_listening(port):
    deadline = time.monotonic() + _START_TIMEOUT_SECONDS
    while time.monotonic() < deadline:
        with socket.socket() as client:
            if client.connect_ex(("127.0.0.1", port)) == 0:
                return
        time.sleep(0.05)
    raise TimeoutError(f"xrootd does not listen on port {port} after {_START_TIMEOUT_SECONDS} s")
