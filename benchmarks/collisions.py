"""Hunts in CMS Open Data: histograms, jets and objects."""

import json
import os
import subprocess
import sys
from dataclasses import replace
from statistics import mean

import pandas as pd

from benchmarks.samples import MIN_EVENTS, RELEASE
from benchmarks.timing import ROOT, Measurement, measure_command

_SPECTRUM_COUNT = 100
_JET_COUNT = 200_000
_JET_OPTIONS = ["--mass", "msd", "--resolution", "0.08"]
_JET_OPTIONS += [f"--feature={name}" for name in ("tau21", "tau32", "nconst", "btag", "xqq", "xbb")]
_SEPARATE_HUNT_COUNT = 3  # their mean time stands for each spectrum's


def time_collisions(data_directory, release, directory):
    """Yield measurements on the files in `data_directory`, against the checkout `release`."""
    yield _time_spectra(data_directory / "cms_spectra_double_muon.root", release)
    yield _time_jets(data_directory / "cms_jets_2016.parquet", release, directory)
    yield _time_objects(data_directory / "cms_objects_2011.root", directory)


def _time_spectra(path, release):
    script = ROOT / "benchmarks" / "search_histograms.py"
    command = sys.executable, "-P", script, path, str(_SPECTRUM_COUNT)  # else coverage.py shadows a library
    seconds, peer_seconds = (
        float(subprocess.check_output(command, env=os.environ | {"PYTHONPATH": str(checkout)}))
        for checkout in (ROOT, release)
    )
    title = f"`hepad.bumphunt`, {_SPECTRUM_COUNT} CMS spectra"
    return Measurement(title, seconds, RELEASE, peer_seconds, max_ratio=1 / 5)


def _time_jets(path, release, directory):
    jets = pd.read_parquet(path)
    for count in (MIN_EVENTS, _JET_COUNT):  # the first compiles the kernels
        table = directory / f"{count}.parquet"
        jets.head(count).to_parquet(table)
        row, baseline = (
            measure_command(
                "", "hunt", table, "-o", directory / f"{name}{count}", *_JET_OPTIONS, checkout=checkout
            )
            for name, checkout in (("current", ROOT), ("released", release))
        )
    title = f"`hepad hunt`, {_JET_COUNT:,} CMS jets, six features"
    return replace(row, title=title).compare_with(baseline, RELEASE, 1 / 2)


def _time_objects(path, directory):
    command = "hunt", path, "--objects", "-o"
    row = measure_command("`hepad hunt --objects`, CMS events", *command, directory / "objects")
    summary = json.loads((directory / "objects" / "result.json").read_text())
    names = sorted({entry["variable"] for entry in summary["spectra"]})
    sample = names[:: len(names) // _SEPARATE_HUNT_COUNT][:_SEPARATE_HUNT_COUNT]
    seconds = mean(measure_command("", *command, directory / name, "--mass", name).seconds for name in sample)
    count = summary["spectrum_count"]
    return row.compare_with(Measurement("", count * seconds), f"{count} separate hunts", 1 / 5)
