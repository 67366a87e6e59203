"""Globs, lists and URLs, and the retries and the cache that reading many files needs."""

import pickle
from collections import Counter
from pathlib import Path
from typing import ClassVar

import fsspec
import numpy as np
import pandas as pd
import pytest
import uproot
from commands import invoke_hepad, read_json
from data.samples import extract_table, make_events, make_table, write_pandas, write_rntuple, write_tree
from fsspec.implementations.local import LocalFileSystem
from toy import make_toy_table
from xrootd_server import serve_directory

import hepad
from hepad.config import DatasetSettings
from hepad.core.errors import InputError
from hepad.data.file_lists import expand_paths
from hepad.data.labels import read_labels
from hepad.data.paths import parse_path
from hepad.data.spectra import read_spectrum
from hepad.jets.extraction import extract_features
from hepad.loading import make_source
from hepad.signal_loading import extract_signals

MOCK_SERVER = "root://127.0.0.1/"
FILE_COUNT = 8


class MockFileSystem(LocalFileSystem):
    """Serves local files as MOCK_SERVER's. It counts the opens, and fails the next `failures[name]`."""

    protocol = "root"
    cachable = False
    opens: ClassVar = Counter()
    failures: ClassVar = Counter()
    byte_count = 0

    @classmethod
    def _strip_protocol(cls, path):
        return path.removeprefix(MOCK_SERVER)

    def unstrip_protocol(self, name):
        return MOCK_SERVER + name

    def cat_file(self, *arguments, **keywords):
        content = super().cat_file(*arguments, **keywords)
        MockFileSystem.byte_count += len(content)
        return content

    def _open(self, path, *arguments, **keywords):
        self.opens[Path(path).name] += 1
        if self.failures[Path(path).name]:
            self.failures[Path(path).name] -= 1
            raise OSError("[ERROR] Socket timeout")
        return super()._open(path, *arguments, **keywords)


@pytest.fixture
def server():
    MockFileSystem.opens.clear()
    MockFileSystem.failures.clear()
    MockFileSystem.byte_count = 0
    original = fsspec.get_filesystem_class("root")
    fsspec.register_implementation("root", MockFileSystem, clobber=True)
    yield MockFileSystem
    fsspec.register_implementation("root", original, clobber=True)


@pytest.fixture
def delays(monkeypatch):
    """The seconds of each sleep between attempts, which is skipped."""
    delays = []
    monkeypatch.setattr("time.sleep", delays.append)
    return delays


def write_nanoaod_files(directory):
    paths = [directory / f"nano_{index}.root" for index in range(FILE_COUNT)]
    for index, path in enumerate(paths):
        jets = make_events([2, 3, 2], seed=index)
        branches = {f"FatJet_{name}": jets[name] for name in jets.fields} | {"FatJet_mass": jets.pt / 10}
        write_tree(path, branches | {"event": 10 * index + np.arange(3), "label": np.arange(3) == index})
    return paths


def test_globs_and_lists_expand_in_order(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for name in ("b.root", "a.root", "run/2/c.root", "x[1].root", "@literal"):
        Path(name).parent.mkdir(parents=True, exist_ok=True)
        Path(name).touch()
    Path("list.txt").write_text(
        f"# 2018\r\n\r\n {MOCK_SERVER}/store/d.root \r\nrun/**/*.root\r\n", "utf-8-sig"
    )
    paths = expand_paths(["?.root", "@list.txt", "x[1].root", "@literal", "absent*.root"])
    expected = ["a.root", "b.root", f"{MOCK_SERVER}/store/d.root", "run/2/c.root", "x[1].root", "@literal"]
    assert list(map(str, paths)) == [*expected, "absent*.root"]
    with pytest.raises(InputError, match=r"absent\*\.root: no such file"):
        hepad.features("absent*.root")


@pytest.mark.parametrize(
    ("content", "cause"),
    [(None, "no such file"), (b"# none\n", "names no file"), (b"root\0\0", "a list is a text file")],
)
def test_an_unusable_list_is_rejected(tmp_path, content, cause):
    if content:
        (tmp_path / "list").write_bytes(content)
    with pytest.raises(InputError, match=cause):
        hepad.features(f"@{tmp_path}/list")


def test_a_url_survives_the_config():
    url = f"{MOCK_SERVER}/store/a.root?xrd.wantprot=unix"
    settings = DatasetSettings(files=url, reference=[url])
    assert settings.model_dump(mode="json")["files"] == [url]
    (path,) = DatasetSettings.validate_config(settings.model_dump()).reference
    assert (str(path.resolve()), path.name) == (url, "a.root")
    assert pickle.loads(pickle.dumps(path)) == parse_path(url)


def test_a_glob_of_signals_names_each_file(tmp_path, server):
    write_nanoaod_files(tmp_path)
    signals = extract_signals(DatasetSettings(signals=f"{MOCK_SERVER}{tmp_path}/nano_[01].root"), threads=1)
    assert list(signals) == ["nano_0", "nano_1"]


@pytest.mark.parametrize("write", [write_tree, write_rntuple])
def test_only_the_needed_branches_are_transferred(tmp_path, server, write):
    rng = np.random.default_rng(0)
    write(path := tmp_path / "x.root", {f"x{index}": rng.random(10_000) for index in range(20)})
    assert len(hepad.features(f"{MOCK_SERVER}{path}", mass="x7")) == 10_000
    assert 0 < server.byte_count < path.stat().st_size / 4


@pytest.mark.parametrize("threads", [1, 2])
def test_a_file_that_fails_once_is_retried(tmp_path, server, delays, threads):
    paths = write_nanoaod_files(tmp_path)
    server.failures["nano_3.root"] = 1
    table = hepad.features(f"{MOCK_SERVER}{tmp_path}/*.root", threads=threads)
    pd.testing.assert_frame_equal(table, extract_table(paths))
    assert delays == [1]


def test_an_unreadable_file_is_named_and_a_rerun_reads_only_that(tmp_path, server, delays):
    paths = write_nanoaod_files(tmp_path)
    (tmp_path / "list").write_text("\n".join(f"{MOCK_SERVER}{path}" for path in paths))
    arguments = "features", f"@{tmp_path}/list", "-o", tmp_path / "out" / "table.parquet"
    server.failures["nano_3.root"] = 100
    message = invoke_hepad(*arguments, ok=False)
    assert f"{MOCK_SERVER}{paths[3]}: cannot be read ([ERROR] Socket timeout). 7 of the 8 files" in message
    assert delays == [1, 2, 4]
    assert not (tmp_path / "out" / "table.parquet").exists()
    server.failures.clear()
    server.opens.clear()
    invoke_hepad(*arguments)
    assert list(server.opens) == ["nano_3.root"]
    pd.testing.assert_frame_equal(pd.read_parquet(tmp_path / "out" / "table.parquet"), extract_table(paths))
    assert np.flatnonzero(read_labels([tmp_path / "out" / "table.labels.parquet"], 24)).tolist() == [0, 4, 8]
    assert len(list((tmp_path / "out").iterdir())) == 2


def test_reading_stops_once_several_files_are_unreadable(tmp_path, server, delays):
    paths = write_nanoaod_files(tmp_path)
    server.failures.update(dict.fromkeys((path.name for path in paths), 100))
    invoke_hepad(
        "features", f"{MOCK_SERVER}{tmp_path}/*.root", "-o", tmp_path / "x.parquet", "--threads", 1, ok=False
    )
    assert len(server.opens) == 5


def test_the_cache_notices_another_file_or_setting(tmp_path):
    paths = write_nanoaod_files(tmp_path)[:2]

    def extract_cached(**settings):
        source = make_source(paths, DatasetSettings(**settings))
        extract_features(source, tmp_path / "table.parquet", cache_directory=tmp_path / "cache")
        pd.testing.assert_frame_equal(
            pd.read_parquet(tmp_path / "table.parquet"), hepad.features(paths, **settings)
        )
        return {path: path.stat().st_mtime_ns for path in (tmp_path / "cache").iterdir()}

    first = extract_cached(mass="m=2 * mjj")
    assert extract_cached(mass="m=2 * mjj") == first
    (tmp_path / "nano_5.root").replace(paths[1])
    assert len(extract_cached(mass="m=2 * mjj").items() & first.items()) == 2  # a table and its labels
    assert len(extract_cached(mass="m=3 * mjj")) == 4


def test_every_format_is_read_from_an_xrootd_server():
    with serve_directory() as (directory, url):
        table = make_table()
        table.to_parquet(directory / "x.parquet")
        table.to_csv(directory / "x.csv.gz")
        np.savez(directory / "x.npz", **table)
        write_pandas(directory / "x.h5", table)
        write_tree(directory / "x.root", {name: table[name].to_numpy() for name in table})
        pd.testing.assert_frame_equal(hepad.features(f"{url}/x.*"), extract_table([table] * 5))
        with uproot.recreate(directory / "spectrum.root") as file:
            file["mjj"] = np.array([9.0, 4.0]), np.arange(3.0)
        assert read_spectrum(f"{url}/spectrum.root:mjj").observed.tolist() == [9, 4]


def test_a_hunt_reads_a_list_of_urls_and_names_a_missing_one(tmp_path):
    with serve_directory() as (directory, url):
        table = make_toy_table(6000).drop(columns="label")
        for index in range(3):
            part = table[2000 * index : 2000 * (index + 1)]
            write_tree(directory / f"{index}.root", {name: part[name].to_numpy() for name in part})
        (tmp_path / "list").write_text("".join(f"{url}/{index}.root\n" for index in range(3)))
        arguments = "hunt", f"@{tmp_path}/list", "-o", tmp_path / "out", "--method", "inclusive"
        (directory / "2.root").rename(directory / "absent")
        assert f"{url}/2.root: cannot be read" in invoke_hepad(*arguments, ok=False)
        cached = {path: path.stat().st_mtime_ns for path in tmp_path.glob("out/**/*.inputs/*")}
        (directory / "absent").rename(directory / "2.root")
        invoke_hepad(*arguments)
    assert [path.stat().st_mtime_ns for path in cached] == list(cached.values()) != []
    assert read_json(tmp_path / "out" / "result.json")["cut_flow"]["in the input"] == 6000
