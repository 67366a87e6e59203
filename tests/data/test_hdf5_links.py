"""Data behind HDF5 links and virtual datasets are read completely, or reported as missing."""

import h5py
import numpy as np
import pytest
from data.samples import (
    assert_same_particles,
    get_rejection,
    make_events,
    make_padded_rows,
    read_events,
    write_arrays,
    write_pandas,
)

EVENTS = make_events([4, 6, 3, 5])
ROWS = make_padded_rows(EVENTS)


def write_links(path, **links):
    with h5py.File(path, "a") as file:
        file.update(links)


def write_virtual(directory, part_count=2):
    layout = h5py.VirtualLayout(ROWS.shape, ROWS.dtype)
    for part in range(part_count):
        rows = slice(2 * part, 2 * part + 2)
        write_arrays(directory / f"part{part}.h5", events=ROWS[rows])
        layout[rows] = h5py.VirtualSource(f"part{part}.h5", "events", ROWS[rows].shape)
    with h5py.File(directory / "x.h5", "w") as file:
        file.create_virtual_dataset("events", layout)
    return directory / "x.h5"


@pytest.mark.parametrize("target", ["/events", "/"])
def test_an_external_link_is_followed(tmp_path, target):
    write_arrays(tmp_path / "target.h5", events=ROWS)
    write_links(tmp_path / "x.h5", linked=h5py.ExternalLink("target.h5", target))
    assert_same_particles(read_events(tmp_path / "x.h5"), EVENTS)
    (tmp_path / "target.h5").unlink()
    assert get_rejection(tmp_path / "x.h5") == f"linked is a link to target.h5:{target}, which is missing"


def test_a_linked_frame_is_read(tmp_path):
    write_pandas(tmp_path / "target.h5", ROWS)
    write_links(tmp_path / "x.h5", linked=h5py.ExternalLink("target.h5", "/df"))
    assert_same_particles(read_events(tmp_path / "x.h5"), EVENTS)


def test_linked_weights_are_checked(tmp_path):
    write_arrays(tmp_path / "target.h5", weight=np.arange(1.0, 5))
    write_links(tmp_path / "x.h5", events=ROWS, weight=h5py.ExternalLink("target.h5", "/weight"))
    assert get_rejection(tmp_path / "x.h5").startswith("event 1: the event weight is 2")


def test_weights_are_checked_under_an_alias_and_beside_a_linked_array(tmp_path):
    write_links(tmp_path / "alias.h5", events=ROWS, a=np.arange(1.0, 5), weight=h5py.SoftLink("/a"))
    write_links(tmp_path / "link.h5", events=h5py.ExternalLink("alias.h5", "/events"))
    for name in ("alias.h5", "link.h5"):
        assert get_rejection(tmp_path / name).startswith("event 1: the event weight is 2")


@pytest.mark.parametrize("tree", [None, "latest", "v2/events"])
def test_a_soft_link_and_its_target_are_one_array(tmp_path, tree):
    path = tmp_path / "x.h5"
    write_arrays(path, **{"v2/events": ROWS, "v2/label": [0, 1, 0, 1]})
    write_links(path, latest=h5py.SoftLink("/v2/events"), **{"v2/parent": h5py.SoftLink("/")})
    (chunk,) = read_events(path, tree=tree)
    assert_same_particles([chunk], EVENTS)
    assert chunk.labels.tolist() == [0, 1, 0, 1]


def test_a_virtual_dataset_is_read_only_with_all_its_sources(tmp_path):
    assert_same_particles(read_events(path := write_virtual(tmp_path)), EVENTS)
    write_arrays(tmp_path / "part1.h5", events=ROWS[:1])
    assert "part1.h5:events has the shape (1, 27)" in get_rejection(path)
    write_arrays(tmp_path / "part1.h5", other=ROWS[:2])
    assert "part1.h5:events is missing" in get_rejection(path)
    (tmp_path / "part1.h5").unlink()
    assert "part1.h5:events is missing" in get_rejection(path)


def test_a_virtual_dataset_with_unmapped_rows_is_rejected(tmp_path):
    assert "only 54 of its 108 values have a source" in get_rejection(write_virtual(tmp_path, 1))
