"""What the groups of benchmarks share: the simulated samples, and a checkout of the release."""

import io
import subprocess
import tarfile
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from benchmarks.inputs import write_events
from benchmarks.timing import ROOT, measure_command
from hepad.core.parallel import get_core_count

RELEASE = "release 0.1.0"
MIN_EVENTS = 3000  # for every default method to run
_RELEASED_COMMIT = "0277667"
_BACKGROUND_EVENTS = 10_000
_SIGNAL_EVENTS = 400
_SIGNAL_PROCESSES = (
    "xy:{}:3823:732,378",
    "xy:{}:3500:500,100",
    "xy:{}:3500:500,100:3,3",
    "xy:{}:3200:200,200",
    "xy:{}:4000:400,80",
    "xy:{}:4200:600,200:2,3",
    "xy:{}:4500:900,300",
    "xy:{}:4800:400,400:3,3",
    "xy:{}:5000:700,150",
    "kk_dijet:{}:4200",
)


@dataclass
class Samples:
    """The files that were given, or else files that are simulated in `directory` on first use."""

    directory: Path
    given_background: Path | None
    given_signals: list[Path]

    @cached_property
    def background(self):
        """The file of QCD events."""
        return self.given_background or self._simulate("qcd", f"qcd:{_BACKGROUND_EVENTS}", get_core_count())

    @cached_property
    def signals(self):
        """The file of each signal."""
        if self.given_signals:
            return self.given_signals
        with ThreadPoolExecutor(get_core_count()) as pool:
            futures = [
                pool.submit(self._simulate, f"signal{index}", process.format(_SIGNAL_EVENTS), 1)
                for index, process in enumerate(_SIGNAL_PROCESSES)
            ]
        return [future.result() for future in futures]

    @cached_property
    def release(self):
        """A checkout of the release. A first hunt has compiled its kernels, and those of this checkout."""
        directory = self.directory / "release"
        archive = subprocess.check_output(["git", "archive", _RELEASED_COMMIT], cwd=ROOT)
        with tarfile.open(fileobj=io.BytesIO(archive)) as tar:
            tar.extractall(directory)
        events = write_events(self.background, self.directory / "warm.h5", MIN_EVENTS)
        with ThreadPoolExecutor() as pool:
            futures = [
                pool.submit(
                    measure_command, "", "hunt", events, "-o", self.directory / name, checkout=checkout
                )
                for name, checkout in (("warm_release", directory), ("warm", ROOT))
            ]
        for future in futures:
            future.result()
        return directory

    def _simulate(self, name, process, core_count):
        path = self.directory / f"{name}.h5"
        measure_command("", "simulate", process, "-o", path, "--cores", core_count)
        return path
