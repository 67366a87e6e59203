"""Whole commands, on every core, with imports, plotting and Snakemake's own time."""

import io
import json
import subprocess
import tarfile
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import numpy as np

import hepad
from benchmarks.inputs import copy_events, make_falling_spectrum, write_events
from benchmarks.timing import ROOT, Measurement, measure_best_time, measure_command

RELEASED_COMMIT = "4f4c91c"
MIN_EVENTS = 3000  # for every default method to run
_SIGNAL_EVENTS = 300
_MIN_HUNTED_FRACTION = 0.98  # of an input, after the trigger and the removal of duplicates
_WITH_NUMBA_EXTENSIONS = (
    "from hepad.cli import main, options; options.skip_numba_extensions = lambda: 0; main()"
)


def time_small_commands(source, directory):
    """Yield measurements on a spectrum, and on many small files of the events of `source`."""
    yield measure_command("`hepad --help`", "--help", repeats=3)
    edges, observed, _ = make_falling_spectrum(100)
    path, table = directory / "spectrum.csv", np.column_stack([edges[:-1], edges[1:], observed])
    np.savetxt(path, table, delimiter=",", header="low,high,observed", comments="")
    command = "bumphunt", path, "-o", directory / "bump.json"
    variables = {"NUMBA_CACHE_DIR": str(directory / "cache")}
    yield measure_command("`hepad bumphunt` on first use, compiling", *command, variables=variables)
    warm = measure_command("`hepad bumphunt`, 100 bins, fitted background", *command, variables=variables)
    baseline = measure_command("", *command, variables=variables, entry=("-c", _WITH_NUMBA_EXTENSIONS))
    yield warm.compare_with(baseline, "loading Numba's extensions")
    files = [write_events(source, directory / f"{index}.h5", 100, seed=index) for index in range(100)]
    title = "`hepad features`, 100 files of 100 events"
    yield measure_command(title, "features", *files, "-o", directory / "features.parquet")


def time_analysis(samples, directory, event_count, is_enlarged):
    """Yield measurements of each command on `event_count` raw events, against the default hunt's.

    If `is_enlarged`, they are repeated on ten times the events.
    """
    files = _write_box(samples, directory / "box", event_count)
    hepad.hunt(_write_box(samples, directory / "warm", MIN_EVENTS))
    in_memory = Measurement("", measure_best_time(lambda: hepad.hunt(files), 1))
    measurements = _measure_analysis(files, samples.signals)
    rows = [hunt := next(measurements)]
    title = f"{hunt.title}, {event_count:,} raw events"
    yield replace(hunt, title=title).compare_with(in_memory, "a warm `hepad.hunt`", 1.7)
    for row in measurements:
        rows.append(row)
        yield row.compare_with(hunt, "that hunt", row.max_ratio)
    if is_enlarged:
        files = _write_box(samples, directory / "enlarged", 10 * event_count)
        for row, small in zip(_measure_analysis(files, samples.signals), rows, strict=True):
            yield _compare_with_tenth(replace(row, title=f"{row.title}, {10 * event_count:,} events"), small)


def time_large_hunt(source, directory, event_count, is_enlarged):
    """Yield the measurement of the default hunt in `event_count` raw events, against the released commit.

    If `is_enlarged`, it is repeated on ten times the events.
    """
    released, warm = _extract_release(directory / "released"), directory / "warm.h5"
    write_events(source, warm, MIN_EVENTS)
    paths = [directory / f"part{seed}.h5" for seed in range(10 if is_enlarged else 1)]
    with ThreadPoolExecutor() as pool:  # each checkout compiles its kernels while the input is written
        futures = [
            pool.submit(measure_command, "", "hunt", warm, "-o", directory / name, checkout=checkout)
            for name, checkout in (("warm_released", released), ("warm", ROOT))
        ]
        for seed, path in enumerate(paths):
            write_events(source, path, event_count, seed)
    for future in futures:
        future.result()
    hunt = _measure_hunt(f"`hepad hunt`, {event_count:,} raw events", paths[:1], directory / "hunt")
    baseline = _measure_hunt("", paths[:1], directory / "hunt_released", checkout=released)
    yield hunt.compare_with(baseline, "release 0.1.0, with no jet network", 1)
    if is_enlarged:
        title = f"`hepad hunt`, {10 * event_count:,} raw events"
        yield _compare_with_tenth(_measure_hunt(title, paths, directory / "enlarged"), hunt)


def _write_box(samples, directory, event_count):
    """Return the new files in `directory` of `event_count` events with a signal; it also gets a masterkey."""
    directory.mkdir()
    files = [directory / "background.h5", directory / "signal.h5"]
    signal_count = copy_events(samples.signals[0], files[1], _SIGNAL_EVENTS)
    write_events(samples.background, files[0], event_count - signal_count, seed=1)
    np.savetxt(directory / "masterkey", np.repeat([0, 1], [event_count - signal_count, signal_count]), "%.1f")
    return files


def _measure_analysis(files, signals):
    """Yield the measurement of the default hunt in `files`, then those of the other commands."""
    directory = files[0].parent
    output = directory / "hunt"
    yield _measure_hunt("`hepad hunt`", files, output)
    commands = {
        "`hepad hunt` again, with nothing to do": (None, "hunt", *files, "-o", output),
        "`hepad unblind`": (1, "unblind", output, "--masterkey", directory / "masterkey"),
        f"`hepad limits`, {len(signals)} signals": (3, "limits", output, "--signal", *signals),
        "`hepad validate`": (3, "validate", *files, "-o", directory / "validation"),
        **{
            f"`hepad hunt --method {name}`": (3, "hunt", *files, "-o", directory / name, "--method", name)
            for name in ("cwola", "cathode")
        },
    }
    for title, (max_ratio, *arguments) in commands.items():
        yield replace(measure_command(title, *arguments), max_ratio=max_ratio)


def _measure_hunt(title, files, output, checkout=ROOT):
    measurement = measure_command(title, "hunt", *files, "-o", output, checkout=checkout)
    cut_flow = json.loads((output / "result.json").read_text())["cut_flow"]
    if cut_flow["not duplicates"] < _MIN_HUNTED_FRACTION * cut_flow["in the input"]:
        raise RuntimeError(f"{output}: the preselection rejected part of the input: {cut_flow}")
    return measurement


def _compare_with_tenth(row, small):
    """Return `row` with ten times the time of `small`, which had a tenth of the events, as its peer."""
    return row.compare_with(Measurement("", 10 * small.seconds), "ten runs on a tenth", 1)


def _extract_release(directory):
    archive = subprocess.check_output(["git", "archive", RELEASED_COMMIT], cwd=ROOT)
    with tarfile.open(fileobj=io.BytesIO(archive)) as tar:
        tar.extractall(directory)
    return directory
