import subprocess
import sys

import awkward as ak
import h5py
import numpy as np
import pandas as pd
import pytest
import uproot
from data.samples import (
    POLAR,
    RAW_FORMATS,
    assert_same_particles,
    make_events,
    make_padded_rows,
    read_events,
    write_arrays,
    write_pandas,
    write_tree,
)
from hypothesis import given, settings
from hypothesis import strategies as st

from hepad.data.formats.opening import is_simulated
from hepad.data.reading import count_events
from hepad.data.settings import InputSettings

EVENTS = make_events([3, 9, 0, 1, 7, 0])
LABELS = np.array([0, 1, 0, 2, 0, 1])


@pytest.mark.parametrize("name", RAW_FORMATS)
@settings(max_examples=5)
@given(counts=st.lists(st.integers(0, 9), max_size=8), start=st.integers(0, 6), length=st.integers(0, 12))
def test_every_format_gives_the_same_events_in_any_slice(tmp_path_factory, name, counts, start, length):
    events, path = make_events([5, *counts, 0], seed=start), tmp_path_factory.mktemp("a 'b' $c") / name
    write, options = RAW_FORMATS[name]
    write(path, events)
    assert count_events(path, InputSettings(**options)) == len(events)
    assert_same_particles(read_events(path, **options), events)
    assert_same_particles(read_events(path, start, start + length, **options), events[start : start + length])


@pytest.mark.parametrize("name", ["fixed.h5", "packed.npz", "flat.csv", "lists.parquet", "pfnano.root"])
def test_a_long_file_comes_in_chunks(tmp_path, name):
    events, (write, options) = make_events([2, 1] * 1100), RAW_FORMATS[name]
    if name == "lists.parquet":
        ak.to_parquet(ak.Array({key: events[key] for key in POLAR}), tmp_path / name)
        options = {"branches": POLAR}
    else:
        write(tmp_path / name, events)
    chunks = read_events(tmp_path / name, 50, **options)
    assert max(len(chunk.events) for chunk in chunks) <= 2000
    assert_same_particles(chunks, events[50:])


LABELLED = {
    "last_column.h5": lambda path: write_pandas(path, np.column_stack([make_padded_rows(EVENTS), LABELS])),
    "integer_block.h5": lambda path: write_pandas(
        path, pd.DataFrame(make_padded_rows(EVENTS)).join(pd.Series(LABELS, name=27))
    ),
    "mixed_names.h5": lambda path: write_pandas(
        path, pd.DataFrame(make_padded_rows(EVENTS, 700)).assign(label=LABELS)
    ),
    "beside.h5": lambda path: write_arrays(path, events=make_padded_rows(EVENTS), labels=LABELS),
    "beside.npz": lambda path: np.savez(path, events=make_padded_rows(EVENTS), label=LABELS[:, None]),
    "branch.root": lambda path: write_tree(
        path,
        {f"PFCands_{name}": EVENTS[name] for name in POLAR}
        | {"PFCands_puppiWeight": EVENTS.pt**0, "label": LABELS},
    ),
}


@pytest.mark.parametrize("name", LABELLED)
def test_labels_are_split_off(tmp_path, name):
    LABELLED[name](tmp_path / name)
    (chunk,) = read_events(tmp_path / name)
    assert_same_particles([chunk], EVENTS)
    assert chunk.labels.tolist() == LABELS.tolist()


def test_padding_may_lie_anywhere(tmp_path):
    np.save(tmp_path / "x.npy", make_padded_rows(EVENTS[:, ::-1]).reshape(-1, 9, 3)[:, ::-1])
    (chunk,) = read_events(tmp_path / "x.npy")
    assert_same_particles([chunk], EVENTS)
    assert chunk.labels is None


def test_sliced_masked_and_none_holding_arrays(tmp_path):
    events = EVENTS[1:, 1:]
    masked = ak.mask(ak.mask(events, events.pt > 300), [True, True, True, False, True])
    ak.to_parquet(ak.Array({name: masked[name] for name in POLAR}), tmp_path / "x.parquet")
    expected = events[(events.pt > 300) & np.array([True, True, True, False, True])]
    assert_same_particles(read_events(tmp_path / "x.parquet", branches=POLAR), expected)


def test_a_weight_scales_the_whole_four_vector(tmp_path):
    branches = {"px": [[30.0]], "py": [[40.0]], "pz": [[0.0]], "e": [[130.0]], "weight": [[0.5]]}
    write_tree(tmp_path / "x.root", {name: ak.Array(values) for name, values in branches.items()})
    particles = read_events(tmp_path / "x.root", branches={name: name for name in branches}, recluster=True)[
        0
    ].events
    assert (particles.pt[0], particles.mass[0]) == pytest.approx((25, 60))


def test_tree_selects_one_of_several_objects(tmp_path):
    write_pandas(tmp_path / "x.h5", make_padded_rows(EVENTS[:2]), key="train")
    write_pandas(tmp_path / "x.h5", make_padded_rows(EVENTS[2:]), key="test")
    assert_same_particles(read_events(tmp_path / "x.h5", tree="/test"), EVENTS[2:])


def test_labels_come_from_the_group_of_the_events(tmp_path):
    arrays = {
        "a/x": make_padded_rows(EVENTS),
        "a/label": LABELS,
        "b/x": make_padded_rows(EVENTS),
        "b/label": 0 * LABELS,
    }
    write_arrays(tmp_path / "x.h5", **arrays)
    assert read_events(tmp_path / "x.h5", tree="a/x")[0].labels.tolist() == LABELS.tolist()


def test_simulation_is_marked(tmp_path):
    write_arrays(tmp_path / "x.h5", events=make_padded_rows(EVENTS))
    assert not is_simulated(tmp_path / "x.h5")
    with h5py.File(tmp_path / "x.h5", "a") as file:
        file.attrs["hepad_simulated"] = True
    assert is_simulated(tmp_path / "x.h5")


def test_format_libraries_are_imported_lazily():
    code = (
        "import sys, hepad.data.spectra, hepad.data.settings, hepad.data.catalogue, hepad.data.masterkey\n"
        "assert not {'pandas', 'numba'} & {*sys.modules}\n"
        "import hepad.data.reading\n"
        "assert not {'uproot', 'awkward', 'h5py', 'pyhepmc'} & {*sys.modules}"
    )
    subprocess.run([sys.executable, "-c", code], check=True)


def test_the_organisers_events(shared):
    (chunk,) = read_events(shared / "lhco_rnd_1000_events.h5")
    with h5py.File(shared / "lhco_rnd_1000_events.h5") as file:
        triplets = file["df/block0_values"][:, :2100].reshape(-1, 3)
    assert (len(chunk.events), chunk.labels.sum()) == (1000, 93)
    actual = np.column_stack([chunk.events.pt, chunk.events.eta, chunk.events.phi])
    np.testing.assert_array_equal(actual, triplets[triplets[:, 0] > 0])


def test_delphes_gives_all_three_collections(shared):
    (chunk,) = read_events(shared / "root" / "delphes.root")
    tree = uproot.open(shared / "root" / "delphes.root")["Delphes"]
    counts = sum(tree[f"EFlow{name}_size"].array() for name in ("Track", "Photon", "NeutralHadron"))
    assert np.diff(chunk.events.offsets).tolist() == counts.tolist()


def test_pfnano_is_weighted_by_puppi(shared):
    (chunk,) = read_events(shared / "root" / "pfnano.root")
    tree = uproot.open(shared / "root" / "pfnano.root")["Events"]
    pt = ak.flatten(tree["PFCands_pt"].array() * tree["PFCands_puppiWeight"].array())
    np.testing.assert_allclose(chunk.events.pt, ak.to_numpy(pt[pt > 0]), rtol=1e-6)
    assert chunk.events.mass.min() == 0
