import subprocess
import sys

import awkward as ak
import h5py
import numpy as np
import pytest
from data.samples import (
    POLAR,
    RAW_FORMATS,
    extract_table,
    get_rejection,
    make_events,
    make_padded_rows,
    make_table,
    read_events,
    write_arrays,
    write_hepmc,
    write_pandas,
    write_tree,
)
from hypothesis import given
from hypothesis import strategies as st

from hepad.core.errors import InputError
from hepad.data.events import MAX_PARTICLES
from hepad.data.settings import InputSettings

EVENTS = make_events([4, 6, 3, 5])
BRANCHES = {name: EVENTS[name] for name in POLAR}


@pytest.mark.parametrize("name", RAW_FORMATS)
@pytest.mark.parametrize("fraction", [0, 0.1, 0.6, 0.95])
def test_truncated_files(tmp_path, capfd, name, fraction):
    path, (write, options) = tmp_path / name, RAW_FORMATS[name]
    write(path, EVENTS)
    path.write_bytes(path.read_bytes()[: int(fraction * path.stat().st_size)])
    assert any(
        cause in get_rejection(path, **options)
        for cause in ("truncated", "empty", "column count", "no events")
    )
    assert capfd.readouterr() == ("", "")


@given(
    event=st.integers(0, 3),
    particle=st.integers(0, 2),
    defect=st.sampled_from(
        [("pT", -1), ("pT", np.nan), ("pT", np.inf), ("eta", np.nan), ("eta", 999), ("phi", 90)]
    ),
)
def test_a_bad_value_is_located(tmp_path_factory, event, particle, defect):
    path, rows, (name, value) = tmp_path_factory.mktemp("bad") / "x.npy", make_padded_rows(EVENTS), defect
    rows[event, 3 * particle + ("pT", "eta", "phi").index(name)] = value
    np.save(path, rows)
    assert get_rejection(path).startswith(f"event {event}: a particle's {name} is {value:g},")


@pytest.mark.parametrize(
    ("rows", "options", "message"),
    [
        (make_padded_rows(EVENTS)[:, :-1], {}, "26 unnamed columns may be features"),
        (make_padded_rows(EVENTS)[:, :4], {}, "event 0: the label (or last column)"),
        (np.ones((4, 5, 4)), {}, "wrong shape"),
        (make_padded_rows(EVENTS)[:0], {}, "no events"),
        (np.ones((1, 3 * MAX_PARTICLES + 3)), {}, "event 0: the particle count"),
        (np.array([[1.0], [1.0, 2.0]], object), {}, "pickled"),
        (make_padded_rows(EVENTS) * np.tile([1e3, 1, 1], 9), {}, "set `unit: MeV`"),
        (make_padded_rows(EVENTS) * np.tile([1e-3, 1, 1], 9), {}, "in TeV"),
        (make_padded_rows(EVENTS), {"unit": "MeV"}, "set `unit: GeV`"),
    ],
)
def test_bad_arrays(tmp_path, rows, options, message):
    np.save(tmp_path / "x.npy", rows)
    assert message in get_rejection(tmp_path / "x.npy", **options)


def test_the_unit_check_can_be_disabled(tmp_path):
    np.save(tmp_path / "x.npy", [[1.0, 0, 0]])
    assert read_events(tmp_path / "x.npy", check_unit=False)[0].events.pt.tolist() == [1]


@pytest.mark.parametrize(
    ("changes", "options", "message"),
    [
        ({}, {"tree": "Delphes"}, "no tree named Delphes; found Events"),
        ({}, {"branches": POLAR | {"mass": "m"}}, "no branch m"),
        ({}, {"event_weight": "w"}, "no column or branch w"),
        ({"eta": EVENTS.eta[:, :4]}, {}, "event 1: the length of eta is 4"),
        ({"phi": np.ones(4)}, {}, "phi does not hold a list"),
        ({"m": -EVENTS.pt}, {"branches": POLAR | {"mass": "m"}}, "event 0: a particle's mass"),
        ({"genWeight": np.array([1.0, 1, -1, 1])}, {}, "event 2: the event weight is -1"),
        ({"w": np.array([3.0, 3, 2, 2])}, {"event_weight": "w", "start": 2}, "but the first is 3"),
    ],
)
def test_bad_trees(tmp_path, changes, options, message):
    write_tree(tmp_path / "x.root", BRANCHES | changes)
    assert message in get_rejection(tmp_path / "x.root", **{"branches": POLAR} | options)


def test_a_particle_with_a_null_eta_is_rejected(tmp_path):
    ak.to_parquet(ak.Array(BRANCHES | {"eta": ak.mask(EVENTS.eta, EVENTS.pt < 0)}), tmp_path / "x.parquet")
    assert "event 0: a particle's eta is nan" in get_rejection(tmp_path / "x.parquet", branches=POLAR)


def test_hepmc_weights(tmp_path):
    write_hepmc(tmp_path / "x.hepmc", EVENTS, weights=[1, 1, 1, 0.5])
    assert get_rejection(tmp_path / "x.hepmc").startswith("event 3: the event weight is 0.5")


def test_a_damaged_hepmc_event(tmp_path):
    write_hepmc(path := tmp_path / "x.hepmc", EVENTS)
    lines = path.read_text().splitlines(keepends=True)
    path.write_text("".join(lines[:-5] + lines[-4:]))
    assert get_rejection(path).startswith("event 3: damaged")


def test_files_that_differ_in_weight(tmp_path):
    paths = [tmp_path / f"{name}.parquet" for name in "abc"]
    for path, weight in zip(paths, (2.0, 2.0, 3.0), strict=True):
        make_table().assign(weight=weight).to_parquet(path)
    assert len(extract_table(paths[:2])) == 24
    with pytest.raises(InputError, match=r"c\.parquet: the event weight is 3, but 2 in"):
        extract_table(paths)


def test_a_missing_hdf5_filter(tmp_path):
    with h5py.File(tmp_path / "x.h5", "w") as file:
        events = file.create_dataset(
            "events", (4, 9), "f8", chunks=(4, 9), compression=400, allow_unknown_filter=True
        )
        events.id.write_direct_chunk((0, 0), b"packed")
    assert "/events: compressed with HDF5 filter 400, which is not installed" in get_rejection(
        tmp_path / "x.h5"
    )


def test_empty_and_ambiguous_hdf5(tmp_path):
    write_pandas(tmp_path / "none.h5", make_table()[:0])
    assert "no events" in get_rejection(tmp_path / "none.h5")
    write_arrays(tmp_path / "two.h5", a=make_padded_rows(EVENTS), b=make_padded_rows(EVENTS))
    assert "more than one array of events (a, b)" in get_rejection(tmp_path / "two.h5")


def test_paths_that_are_not_event_files(tmp_path):
    assert get_rejection(tmp_path / "x.h5") == "no such file"
    assert get_rejection(tmp_path) == "a directory, not a file"
    with (tmp_path / "x.dat").open("wb") as file:
        np.save(file, make_padded_rows(EVENTS))
    assert "unknown extension" in get_rejection(tmp_path / "x.dat")
    assert read_events(tmp_path / "x.dat", format="numpy")


def test_a_mapping_needs_one_whole_coordinate_system():
    with pytest.raises(InputError, match="give pt, eta, phi"):
        InputSettings.validate_config({"branches": {"pt": "a", "eta": "b", "pz": "c"}})
    with pytest.raises(InputError, match="ptt: unknown key"):
        InputSettings.validate_config({"branches": [POLAR, POLAR | {"ptt": "a"}]})


@pytest.mark.parametrize(
    ("name", "message"),
    [
        ("root/nanoaod_no_particles.root", "event 5: the event weight"),
        ("root/no_events.root", "no events"),
        ("root/no_trees.root", "no tree"),
        ("pybumphunter_example.root", "more than one tree"),
        ("atlas_dijet_37fb.csv", "no particles and no jets"),
        ("cifar10_subset.tar.gz", "unknown extension"),
    ],
)
def test_files_that_users_bring_by_mistake(shared, name, message):
    assert get_rejection(shared / name).startswith(message)


MEMORY_LIMITED_SCRIPT = """
import resource, sys
from pathlib import Path
import hepad.data.formats.csv, hepad.data.formats.hdf5
from hepad.data.reading import InputError, InputSettings, read_chunks
in_use = int(Path("/proc/self/statm").read_text().split()[0]) * resource.getpagesize()
resource.setrlimit(resource.RLIMIT_AS, (in_use + 2**29,) * 2)
for name in sys.argv[1:]:
    try:
        list(read_chunks(Path(name), InputSettings()))
    except InputError as error:
        print(error)
"""


@pytest.mark.skipif(sys.platform != "linux", reason="caps the address space")
def test_huge_files_are_rejected_in_little_memory_and_time(tmp_path):
    for name, shape in (("wide.h5", (10, 3 * 10**9)), ("long.h5", (10**9, 2100))):
        with h5py.File(tmp_path / name, "w") as file:
            file.create_dataset("events", shape, "f8", chunks=(10, 2100), fillvalue=np.nan)
    with (tmp_path / "line.csv").open("wb") as file:
        file.truncate(2**31)
    command = [
        sys.executable,
        "-c",
        MEMORY_LIMITED_SCRIPT,
        *(tmp_path / name for name in ("wide.h5", "long.h5", "line.csv")),
    ]
    wide, long, line = subprocess.check_output(command, text=True, timeout=60).splitlines()
    assert "above the limit" in wide
    assert "event 0: a particle's pT is nan" in long
    assert "line 1: longer than the limit" in line
