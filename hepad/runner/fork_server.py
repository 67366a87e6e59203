"""A process that imports the libraries once, and forks for each local job of a workflow.

Importing them takes seconds, which is longer than most jobs on a small data set. Each job still has a process
of its own, so that its memory is freed and its crash stops no other job.
"""

import gc
import json
import os
import signal
import socket
import socketserver
import subprocess
import sys
import threading
import traceback
from collections.abc import Callable, Iterator
from contextlib import chdir, contextmanager, suppress
from importlib import import_module
from tempfile import TemporaryDirectory

from hepad.core.cache import ensure_writable_cache
from hepad.runner.fork_client import SERVER_VARIABLE, SOCKET_NAME, STANDARD_STREAMS

Command = Callable[[list[str]], int]  # from arguments to an exit status

# None of these may start a thread or initialise CUDA, which do not survive a fork. So this leaves out the
# modules that import hepad.scoring.training, which selects the device.
_PRELOADED_MODULES = (
    "torch",
    "nflows.flows",
    "hepad.loading",
    "hepad.jets.clustering",
    "hepad.steps.hunt",
    "hepad.report.bumphunt",
    "matplotlib.backends.backend_svg",
)
_SINGLE_THREADED = dict.fromkeys(("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS"), "1")


@contextmanager
def provide_fork_server() -> Iterator[None]:
    """Start a server for the `hepad step` commands below this process, unless the environment names one.

    It returns at once. Jobs wait in the socket's queue until the server has imported the libraries.
    """
    if SERVER_VARIABLE in os.environ:
        yield
        return
    ensure_writable_cache()
    with TemporaryDirectory(prefix="hepad-") as directory:  # mode 700, so that only this user can connect
        with socket.socket(socket.AF_UNIX) as listener:
            with chdir(directory):
                listener.bind(SOCKET_NAME)
            listener.listen(socket.SOMAXCONN)
            command = [sys.executable, "-m", "hepad", "fork-server", str(os.getpid())]
            server = subprocess.Popen(command, stdin=listener.fileno(), env=os.environ | _SINGLE_THREADED)
        os.environ[SERVER_VARIABLE] = directory
        try:
            yield
        finally:
            del os.environ[SERVER_VARIABLE]
            server.kill()
            server.wait()


def serve_commands(run_command: Command, parent_pid: int) -> None:
    """Call `run_command` in a fork for each client of the socket on stdin, until `parent_pid` has exited."""
    signal.signal(signal.SIGINT, signal.SIG_DFL)
    _preload_libraries()
    with _ForkServer(run_command) as server:
        while os.getppid() == parent_pid:
            server.handle_request()


def _preload_libraries() -> None:
    from numba.core.registry import cpu_target
    from tqdm import tqdm

    gc.disable()  # imports create no garbage, and collecting would take a fifth of their time
    for name in _PRELOADED_MODULES:
        import_module(name)
    cpu_target.target_context.refresh()  # else each fork imports Numba's implementations at its first kernel
    tqdm.set_lock(threading.RLock())  # its default is a semaphore, which a fork would leak
    gc.freeze()
    gc.enable()


class _ForkServer(socketserver.ForkingUnixStreamServer):
    max_children = sys.maxsize  # Snakemake limits the number of jobs
    timeout = 1  # seconds between checks for the parent
    block_on_close = False

    def __init__(self, run_command: Command) -> None:
        super().__init__("", socketserver.BaseRequestHandler, bind_and_activate=False)
        self.socket.close()
        self.socket = socket.socket(fileno=os.dup(0))
        self._run_command = run_command

    def finish_request(self, connection: socket.socket, _address: object) -> None:  # type: ignore[override]
        """In the fork, take on the client's context, run its command, and send it the exit status."""
        self.socket.close()
        for descriptor, stream in zip(socket.recv_fds(connection, 1, 3)[1], STANDARD_STREAMS, strict=True):
            os.dup2(descriptor, stream)
        request = json.loads(connection.makefile().readline())
        os.chdir(request["directory"])
        os.environ.clear()
        os.environ.update(request["environment"])
        _set_thread_count(int(os.environ.get("OMP_NUM_THREADS", 1)))
        signal.signal(signal.SIGINT, signal.default_int_handler)
        threading.Thread(target=_interrupt_on_disconnect, args=[connection], daemon=True).start()
        try:
            status = self._run_command(request["arguments"])
        except Exception:
            traceback.print_exc()
            status = 1
        sys.stdout.flush()
        with suppress(ConnectionError):
            connection.sendall(bytes([status]))


def _set_thread_count(thread_count: int) -> None:
    """The libraries read their thread counts from the environment only when they are imported."""
    import torch
    from threadpoolctl import threadpool_limits

    threadpool_limits(thread_count)
    torch.set_num_threads(thread_count)


def _interrupt_on_disconnect(connection: socket.socket) -> None:
    """Snakemake cancels a job by killing the client, which closes `connection`."""
    with suppress(OSError):
        connection.recv(1)
    os.kill(os.getpid(), signal.SIGINT)
