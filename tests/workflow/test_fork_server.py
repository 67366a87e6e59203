"""Jobs that are forked from the server behave as processes of their own."""

import hashlib
import json
import os
import signal
import subprocess
import sys
import time
from contextlib import contextmanager, suppress

import psutil
import pytest
from commands import read_json, run_tool, start_fork_server
from http_server import Fault, get_url_path, serve_files

from hepad.data.catalogue import CATALOGUE
from hepad.runner.fork_client import SERVER_VARIABLE

FILE, CONTENT = CATALOGUE["bb1"].files[0], b"events"
TIMEOUT = 300  # seconds


def list_download_arguments(url, checksum):
    settings = {"config": {"source": url, "checksums": {FILE.name: checksum}}, "dataset": {}, "code": ""}
    files = {"input": {}, "output": {"file": FILE.name}, "wildcards": {}}
    options = "--settings", json.dumps(settings), "--files", json.dumps(files), "--log", "job.log"
    return "step", "data:download_file", *options


def wait_until(condition):
    deadline = time.monotonic() + TIMEOUT
    while not (value := condition()):
        assert time.monotonic() < deadline
        time.sleep(0.05)
    return value


def find_fork(directory):
    for process in psutil.Process().children(recursive=True):
        with suppress(psutil.NoSuchProcess):  # an earlier job's
            if "fork-server" in process.cmdline() and process.cwd() == str(directory):
                return process
    pytest.fail(f"no fork runs in {directory}")


@contextmanager
def start_blocked_job(directory):
    """Yield the client and the fork of a download that is waiting out a rate limit."""
    start_fork_server()
    with serve_files({get_url_path(FILE): CONTENT}) as server:
        server.faults.append(Fault(429, retry_after="60"))
        command = [sys.executable, "-m", "hepad", *list_download_arguments(server.url, "0")]
        with subprocess.Popen(command, cwd=directory, stderr=subprocess.PIPE, text=True) as client:
            wait_until(lambda: server.requests)
            yield client, find_fork(directory)


def test_a_job_has_the_directory_streams_and_exit_status_of_its_client(tmp_path):
    with serve_files({get_url_path(FILE): CONTENT}) as server:
        output = run_tool("hepad", *list_download_arguments(server.url, "0"), cwd=tmp_path, ok=False)
        assert "wrong checksum" in output
        assert "wrong checksum" in read_json(tmp_path / "job.error.json")["message"]
        run_tool(
            "hepad", *list_download_arguments(server.url, hashlib.md5(CONTENT).hexdigest()), cwd=tmp_path
        )
    assert (tmp_path / FILE.name).read_bytes() == CONTENT


def test_a_job_ends_with_its_client(tmp_path):
    with start_blocked_job(tmp_path) as (client, fork):
        client.kill()
        wait_until(lambda: not fork.is_running())
    assert not (tmp_path / "job.error.json").exists()  # it did not go on to the checksum


def test_a_killed_job_is_a_failure(tmp_path):
    with start_blocked_job(tmp_path) as (client, fork):
        fork.send_signal(signal.SIGKILL)
        assert "without an exit status" in client.communicate()[1]
        assert client.returncode == 1


@pytest.mark.parametrize("name", [".", "missing"])
def test_a_missing_server_is_a_failure(tmp_path, name):
    environment = os.environ | {SERVER_VARIABLE: str(tmp_path / name)}
    command = [sys.executable, "-m", "hepad", "step"]
    process = subprocess.run(command, env=environment, capture_output=True, text=True)
    assert process.returncode == 1
    assert "no fork server" in process.stderr
