"""Runs that are killed. HEPAD_KILLS sets how many times the run is killed."""

import os
import signal
import subprocess
import sys
import time
from contextlib import suppress

import numpy as np
import pytest
from commands import TEST_CONFIG, invoke_hepad, run_tool
from toy import make_toy_particles, make_toy_table, to_padded_rows

from hepad.runner.fork_client import SERVER_VARIABLE

KILL_COUNT = int(os.environ.get("HEPAD_KILLS", 1))


@pytest.fixture(scope="module")
def uninterrupted(tmp_path_factory):
    """The command without its output directory, its result and how long it took."""
    directory = tmp_path_factory.mktemp("directory")
    np.save(directory / "raw.npy", to_padded_rows(make_toy_particles(make_toy_table(2500, 100))))
    command = "hunt", directory / "raw.npy", "--method", "gan_ae", "--method", "scan", "--config", TEST_CONFIG
    start = time.monotonic()
    run_tool("hepad", *command, "-o", directory / "out", "--cores", 4)
    return command, (directory / "out" / "result.json").read_text(), time.monotonic() - start


@pytest.mark.parametrize("time_fraction", np.random.default_rng(0).uniform(0.05, 0.95, KILL_COUNT).round(2))
def test_a_killed_run_resumes_to_the_same_result_on_other_cores(uninterrupted, time_fraction, tmp_path):
    command, result, seconds = uninterrupted
    arguments = [sys.executable, "-m", "hepad", *map(str, command), "-o", str(tmp_path / "out")]
    with subprocess.Popen(arguments, start_new_session=True) as process, suppress(ProcessLookupError):
        time.sleep(time_fraction * seconds)
        os.killpg(process.pid, signal.SIGKILL)
    invoke_hepad(*command, "-o", tmp_path / "out", "--cores", 2)
    assert (tmp_path / "out" / "result.json").read_text() == result


def test_a_run_that_could_not_write_resumes_to_the_same_result(uninterrupted, tmp_path):
    command, result, _ = uninterrupted
    arguments = [sys.executable, "-m", "hepad", *map(str, command), "-o", str(tmp_path / "out")]
    limited = subprocess.run(
        ["bash", "-c", f'unset {SERVER_VARIABLE}; ulimit -f 500; exec "$@"', "-", *arguments],
        capture_output=True,
        text=True,
    )
    assert limited.returncode
    assert "File too large" in limited.stderr
    assert not list((tmp_path / "out").rglob("*.parquet"))
    invoke_hepad(*command, "-o", tmp_path / "out")
    assert (tmp_path / "out" / "result.json").read_text() == result
