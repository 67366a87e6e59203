"""Whole commands, on every core, with imports, plotting and Snakemake's own time."""

import json
from dataclasses import replace

import numpy as np

import hepad
from benchmarks.inputs import copy_events, make_falling_spectrum, write_events, write_table
from benchmarks.samples import MIN_EVENTS, RELEASE
from benchmarks.timing import ROOT, Measurement, measure_best_time, measure_command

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


def time_analysis(samples, directory, event_count):
    """Yield measurements of each command on `event_count` raw events, against the release's."""
    release = samples.release
    files = _write_box(samples, directory / "box", event_count)
    hepad.hunt(_write_box(samples, directory / "warm", MIN_EVENTS))
    in_memory = Measurement("", measure_best_time(lambda: hepad.hunt(files), 1))
    rows = _measure_analysis(files, samples.signals, directory / "current", ROOT)
    baselines = _measure_analysis(files, samples.signals, directory / "released", release)
    hunt = replace(rows[0], title=f"`hepad hunt`, {event_count:,} raw events")
    yield hunt.compare_with(in_memory, "a warm `hepad.hunt`")
    for row, baseline in zip(rows, baselines, strict=True):
        yield row.compare_with(baseline, RELEASE, 1)
    empty_caches = {name: str(directory / name) for name in ("NUMBA_CACHE_DIR", "MPLCONFIGDIR")}
    command = "hunt", *files, "-o", directory / "first"
    first = measure_command("The first `hepad hunt` after an install", *command, variables=empty_caches)
    yield first.compare_with(hunt, "the second", 2.5)


def time_large_hunt(samples, directory, event_count, is_enlarged):
    """Yield measurements of features and of the hunt in `event_count` raw events, against the release.

    If `is_enlarged`, the hunt is repeated on ten times the events.
    """
    release = samples.release
    path = write_events(samples.background, directory / "tenth.h5", event_count // 10)
    title = f"`hepad features`, {event_count // 10:,} raw events"
    features, baseline = (
        measure_command(title, "features", path, "-o", directory / name, checkout=checkout, repeats=2)
        for name, checkout in (("features.parquet", ROOT), ("released.parquet", release))
    )
    yield features.compare_with(baseline, RELEASE, 1)
    paths = [
        write_events(samples.background, directory / f"part{seed}.h5", event_count, seed)
        for seed in range(10 if is_enlarged else 1)
    ]
    hunt = _measure_hunt(f"`hepad hunt`, {event_count:,} raw events", paths[:1], directory / "hunt")
    baseline = _measure_hunt("", paths[:1], directory / "released", checkout=release)
    yield hunt.compare_with(baseline, RELEASE, 1)
    if is_enlarged:
        title = f"`hepad hunt`, {10 * event_count:,} raw events"
        yield _compare_with_tenth(_measure_hunt(title, paths, directory / "enlarged"), hunt)


def time_large_table(directory, row_count):
    """Yield the measurement of the default hunt in a table of `row_count` rows, against one of a tenth."""
    rows = []
    for count in (MIN_EVENTS, row_count // 10, row_count):  # the first compiles the kernels
        path = write_table(directory / f"{count}.parquet", count)
        options = "-o", directory / str(count), "--mass", "m", "--feature", "x*"
        rows.append(measure_command(f"`hepad hunt`, {count:,} rows, six features", "hunt", path, *options))
    yield _compare_with_tenth(rows[2], rows[1])


def _write_box(samples, directory, event_count):
    """Return the new files in `directory` of `event_count` events with a signal; it also gets a masterkey."""
    directory.mkdir()
    files = [directory / "background.h5", directory / "signal.h5"]
    signal_count = copy_events(samples.signals[0], files[1], _SIGNAL_EVENTS)
    write_events(samples.background, files[0], event_count - signal_count, seed=1)
    np.savetxt(directory / "masterkey", np.repeat([0, 1], [event_count - signal_count, signal_count]), "%.1f")
    return files


def _measure_analysis(files, signals, directory, checkout):
    """Return the measurement of the default hunt in `files`, and then those of the other commands."""
    output = directory / "hunt"
    commands = {
        "`hepad unblind`": ("unblind", output, "--masterkey", files[0].with_name("masterkey")),
        f"`hepad limits`, {len(signals)} signals": ("limits", output, "--signal", *signals),
        "`hepad validate`": ("validate", *files, "-o", directory / "validation"),
    }
    hunt = _measure_hunt("The same", files, output, checkout)
    return [hunt, *(measure_command(title, *words, checkout=checkout) for title, words in commands.items())]


def _measure_hunt(title, files, output, checkout=ROOT):
    measurement = measure_command(title, "hunt", *files, "-o", output, checkout=checkout)
    cut_flow = json.loads((output / "result.json").read_text())["cut_flow"]
    if cut_flow["not duplicates"] < _MIN_HUNTED_FRACTION * cut_flow["in the input"]:
        raise RuntimeError(f"{output}: the preselection rejected part of the input: {cut_flow}")
    return measurement


def _compare_with_tenth(row, small):
    """Return `row` with ten times the time of `small`, which had a tenth of the events, as its peer."""
    return row.compare_with(Measurement("", 10 * small.seconds), "ten runs on a tenth", 1)
