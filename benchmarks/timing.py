"""Timing functions, and the rows of the results table."""

import math
import os
import shlex
import subprocess
import sys
import time
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from statistics import harmonic_mean

import psutil

ROOT = Path(__file__).parents[1]
TABLE_HEADER = "| Work | hepad | Against | Ratio | Must | Met | Peak memory |\n" + "|---" * 7 + "|"
_MEMORY_INTERVAL = 0.5  # seconds between samples


@dataclass(frozen=True)
class Measurement:
    """One row of the table: hepad's time and, optionally, a peer's time, a target and the peak memory."""

    title: str
    seconds: float
    peer: str = ""
    peer_seconds: float | None = None
    peak_gb: float | None = None
    max_ratio: float | None = None  # the target for `seconds` over `peer_seconds`
    peer_peak_gb: float | None = None

    def compare_with(self, baseline, name, max_ratio=None):
        """Return this row with the measurement `baseline`, called `name`, as its peer."""
        return replace(
            self, peer=name, peer_seconds=baseline.seconds, peer_peak_gb=baseline.peak_gb, max_ratio=max_ratio
        )

    def __str__(self):
        peer = ratio = target = is_met = ""
        if self.peer_seconds:
            peer = f"{self.peer}: {_format_seconds(self.peer_seconds)}"
            peer += f", {self.peer_peak_gb:.1f} GB" if self.peer_peak_gb else ""
            ratio = _format_ratio(self.seconds / self.peer_seconds)
        if self.max_ratio:
            target = _format_ratio(self.max_ratio)
            is_met = "yes" if self.seconds <= self.max_ratio * self.peer_seconds else "**no**"
        memory = f"{self.peak_gb:.1f} GB" if self.peak_gb else ""
        cells = self.title, _format_seconds(self.seconds), peer, ratio, target, is_met, memory
        return f"| {' | '.join(cells)} |"


def _format_ratio(ratio):
    return f"{ratio:.3g}x its time" if ratio >= 1 else f"{1 / ratio:.3g}x faster"


def _format_seconds(seconds):
    unit, scale = ("s", 1) if seconds >= 0.1 else ("ms", 1e3) if seconds >= 1e-3 else ("µs", 1e6)
    return f"{float(f'{seconds * scale:.3g}'):g} {unit}"


def measure_interleaved(*functions, rounds=5):
    """Return the minimum wall time in seconds of each of `functions`, over `rounds` rounds.

    The functions alternate, so that load on the machine slows them equally.
    """
    best = [math.inf] * len(functions)
    for _ in range(rounds):
        for index, function in enumerate(functions):
            start = time.perf_counter()
            function()
            best[index] = min(best[index], time.perf_counter() - start)
    return best


def measure_best_time(function, repeats):
    """Return the minimum wall time of `repeats` calls of `function`, the first of which may compile."""
    return measure_interleaved(function, rounds=repeats)[0]


def measure_thread_scaling(name, function, count, rounds=7):
    """Yield the measurement `name`: the time for each of `count` items on two threads and on one.

    `function` takes `threads`. A shared host's cores can differ twofold in speed, so the baseline is one
    thread's mean rate on the same two cores, in the median of `rounds` rounds. This needs CPU affinity, so on
    macOS nothing is yielded.
    """
    if not hasattr(os, "sched_setaffinity"):
        return
    allowed, pairs = os.sched_getaffinity(0), []
    first, second = sorted(allowed)[:2]

    def measure_on_cores(*cores):
        os.sched_setaffinity(0, cores)
        return measure_best_time(partial(function, threads=len(cores)), 1) / count

    for _ in range(rounds):
        before, both, after = (
            measure_on_cores(first),
            measure_on_cores(first, second),
            measure_on_cores(second),
        )
        pairs.append((both, harmonic_mean([before, after])))
    os.sched_setaffinity(0, allowed)
    two, one = sorted(pairs, key=lambda pair: pair[1] / pair[0])[rounds // 2]
    yield Measurement(name, two, "one thread", one)


def measure_command(title, *arguments, repeats=1, checkout=ROOT, variables=None, entry=("-m", "hepad")):
    """Return the measurement `title` of `hepad arguments`, the best of `repeats` runs.

    It runs the code in `checkout`, with the further environment `variables`, through Python's arguments
    `entry`. The time includes imports, and the peak memory includes child processes.
    """
    command, peak_bytes = [sys.executable, *entry, *map(str, arguments)], 0
    # An installed package has its bytecode.
    environment = (
        os.environ | {"PYTHONPATH": str(checkout), "PYTHONDONTWRITEBYTECODE": ""} | (variables or {})
    )

    def run_process():
        nonlocal peak_bytes
        with subprocess.Popen(
            command,
            cwd=checkout,
            env=environment,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            text=True,
        ) as process:
            while process.returncode is None:
                try:
                    output = process.communicate(timeout=_MEMORY_INTERVAL)[0]
                except subprocess.TimeoutExpired:
                    peak_bytes = max(peak_bytes, _measure_memory(process.pid))
        if process.returncode:
            raise RuntimeError(f"{shlex.join(command)} exited with status {process.returncode}:\n{output}")

    seconds = measure_best_time(run_process, repeats)
    return Measurement(title, seconds, peak_gb=peak_bytes / 1e9 if seconds > 3 else None)


def _measure_memory(pid):
    """Return the bytes that the process `pid` and its descendants hold, with shared pages counted once."""
    with suppress(psutil.Error):  # a process has just exited
        root = psutil.Process(pid)
        usages = [process.memory_full_info() for process in (root, *root.children(recursive=True))]
        return sum(getattr(usage, "pss", usage.uss) for usage in usages)  # only Linux gives the PSS
    return 0
