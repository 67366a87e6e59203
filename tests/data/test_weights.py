"""Event weights are noticed under any usual name, wherever they are stored."""

import warnings

import awkward as ak
import h5py
import numpy as np
import pandas as pd
import pytest
import uproot
from data.samples import (
    POLAR,
    extract_table,
    get_rejection,
    make_events,
    make_padded_rows,
    make_table,
    read_events,
    write_arrays,
    write_pandas,
    write_tree,
)

EVENTS = make_events([4, 6, 3, 5])
BRANCHES = {name: EVENTS[name] for name in POLAR}


@pytest.mark.parametrize(
    "name",
    [
        "evtWeight",
        "mcWeight",
        "wgt",
        "prescale",
        "Generator_weight",
        "HLT_prescale",
        "totalWeight",
        "evt_wt",
        "w",
    ],
)
def test_a_usual_name_is_a_weight(name):
    table = make_table().assign(**{name: np.repeat([10.0, 1.0], 6)})
    assert get_rejection(table).startswith("event 6: the event weight is 1, but the first is 10")
    assert name in get_rejection(table, extract_table, mass="mj1")
    assert (
        len(extract_table(table, not_weights=[name])) == len(extract_table(table.assign(**{name: 3.0}))) == 12
    )


@pytest.mark.parametrize(
    "name", ["weighted_eta", "mW", "mass_W", "W_pt", "PSWeight", "btagWeight_CSVV2", "sumOfWeights"]
)
def test_another_name_is_not_a_weight(name):
    assert len(extract_table(make_table().assign(**{name: np.arange(12.0)}))) == 12


def write_sibling_array(path, weights):
    write_pandas(path, make_padded_rows(EVENTS))
    with h5py.File(path, "a") as file:
        file["weights"] = weights


def write_second_frame(path, weights, kind=pd.DataFrame, **options):
    write_pandas(path, make_padded_rows(EVENTS))
    with warnings.catch_warnings(action="ignore"):  # PyTables warns that it pickles
        kind(weights).to_hdf(path, key="weights", **options)


def write_friend_tree(path, weights):
    with uproot.recreate(path) as file:
        file.mktree("Events", BRANCHES)
        file.mktree("Friends", {"mcWeight": weights})


def stack_variations(weights):
    return np.column_stack([weights, np.arange(4.0)])


WRITERS = {
    "group.h5": lambda path, weights: write_arrays(
        path, **{"events": make_padded_rows(EVENTS), "meta/weight": weights}
    ),
    "parent.h5": lambda path, weights: write_arrays(
        path, **{"data/events": make_padded_rows(EVENTS), "weight": weights}
    ),
    "variations.h5": lambda path, weights: write_arrays(
        path, x=make_padded_rows(EVENTS), weights=stack_variations(weights)
    ),
    "records.h5": lambda path, weights: write_arrays(
        path, x=make_padded_rows(EVENTS), info=np.rec.fromarrays([weights], names="mcWeight")
    ),
    "beside_frame.h5": write_sibling_array,
    "frame.h5": write_second_frame,
    "series.h5": lambda path, weights: write_second_frame(path, weights, pd.Series),
    "table.h5": lambda path, weights: write_second_frame(path, weights, pd.Series, format="table"),
    "variations.npz": lambda path, weights: np.savez(
        path, x=make_padded_rows(EVENTS), weights=stack_variations(weights)
    ),
    "physlite.root": lambda path, weights: write_tree(
        path, BRANCHES | {"EventInfoAuxDyn.mcEventWeights": ak.from_regular(stack_variations(weights))}
    ),
    "fixed_size.root": lambda path, weights: write_tree(
        path, BRANCHES | {"weights": stack_variations(weights)}
    ),
    "friend.root": write_friend_tree,
    "nested.parquet": lambda path, weights: ak.to_parquet(
        ak.Array(BRANCHES | {"info": ak.zip({"weight": weights})}), path
    ),
    "list_in_table.parquet": lambda path, weights: (
        make_table(4).assign(weights=stack_variations(weights).tolist()).to_parquet(path)
    ),
}


@pytest.mark.parametrize("name", WRITERS)
def test_weights_are_found_wherever_they_are_stored(tmp_path, name):
    path, settings = tmp_path / name, {"tree": "x"} if name == "records.h5" else {}
    WRITERS[name](path, np.array([2.0, 2.0, 3.0, 2.0]))
    assert get_rejection(path, **settings).startswith("event 2: the event weight is 3")
    path.unlink()
    WRITERS[name](path, np.full(4, 2.0))
    assert len(read_events(path, **settings)[0].events) == 4


def test_the_weights_of_another_sample_in_the_file_are_ignored(tmp_path):
    weights = np.arange(4.0)
    write_arrays(
        tmp_path / "x.h5",
        **{"data/x": make_padded_rows(EVENTS), "mc/x": make_padded_rows(EVENTS), "mc/weight": weights},
    )
    with uproot.recreate(tmp_path / "x.root") as file:
        file.mktree("data", BRANCHES)
        file.mktree("mc", BRANCHES | {"weight": weights})
    assert len(read_events(tmp_path / "x.h5", tree="data/x")[0].events) == 4
    assert len(read_events(tmp_path / "x.root", tree="data")[0].events) == 4
