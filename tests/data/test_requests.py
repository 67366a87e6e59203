"""Generic tables, requested columns, tables without momenta, and identifiers."""

import subprocess
import sys
from pathlib import Path

import awkward as ak
import numpy as np
import pandas as pd
import pytest
from data.samples import extract_table, get_rejection, make_source, make_table, write_pandas, write_tree
from toy import make_toy_particles, make_toy_table, to_padded_rows

import hepad
from hepad.analysis.expression import parse_expression
from hepad.config import DatasetSettings
from hepad.core.errors import InputError
from hepad.data.labels import get_labels_path, read_labels
from hepad.data.origin import read_origin
from hepad.data.text_codes import encode_text
from hepad.jets.extraction import (
    extract_features,
    extract_features_in_memory,
    extract_images_in_memory,
    preview_features,
)
from hepad.loading import make_source as make_dataset_source

LARGE_ID = 2**60 + 1  # not representable in float64
DIMUONS = pd.DataFrame(
    {
        "Run": [7, 7, 8, 8],
        "Event": LARGE_ID + np.arange(4),
        "M": [3.1, np.nan, 91.2, np.inf],
        "pt1": [4.5, 6.5, 45.5, 1.5],
        "pt2": [3.5, 2.5, np.nan, 1.0],
        "Q1": [1, -1, 1, 1],
        "is_signal": [0, 1, 0, 1],
        "weight": 2.0,
        "label": [0, 1, 0, 1],
    }
)
MASSES = pd.DataFrame(
    {
        "event": [17, 40, 99],
        "mjj": [3000.0, np.nan, -1.0],
        "mj1": [100.0, np.nan, 80.0],
        "mj2": [300.0, 60.0, 70.0],
        "tau1j1": [0.5, 0.4, 0.2],
        "tau2j1": [0.25, 0.1, 0.1],
        "tau1j2": 0.5,
        "tau2j2": 0.1,
    }
)
TABLE_WRITERS = {
    "x.parquet": lambda path, table: table.to_parquet(path),
    "x.csv": lambda path, table: table.to_csv(path),
    "x.csv.zst": lambda path, table: write_zstd(path, table.to_csv(index=False)),
    "fixed.h5": write_pandas,
    "table.h5": lambda path, table: write_pandas(path, table, format="table"),
    "x.npy": lambda path, table: np.save(path, table.to_records(index=False)),
    "x.npz": lambda path, table: np.savez(path, **table),
    "x.root": lambda path, table: write_tree(path, {name: table[name].to_numpy() for name in table}),
    "DataFrame": lambda path, table: table,
    "awkward": lambda path, table: ak.Array({name: table[name].to_numpy() for name in table}),
}


def write_zstd(path, text):
    from compression import zstd

    path.write_bytes(zstd.compress(text.encode()))


def write_input(directory, name, table):
    result = TABLE_WRITERS[name](directory / name, table)
    return directory / name if "." in name else result


@pytest.mark.parametrize("name", TABLE_WRITERS)
def test_a_generic_table_has_the_requested_columns_and_exact_identifiers(tmp_path, name):
    source = make_source(write_input(tmp_path, name, DIMUONS), mass="m", requested=("PT*", "q1"))
    table, origin = extract_features_in_memory(source)
    expected = DIMUONS[["Run", "Event"]].assign(
        m=[3.1, np.nan, 91.2, np.nan], pt1=DIMUONS.pt1, pt2=DIMUONS.pt2, q1=DIMUONS.Q1 * 1.0
    )
    expected.insert(0, "event", np.arange(4))
    pd.testing.assert_frame_equal(table, expected, check_exact=True)
    pd.testing.assert_frame_equal(preview_features(source), expected[:0], check_exact=True)
    assert (origin.identifiers, origin.ignored_columns, origin.read) == (["Run", "Event"], ["is_signal"], 4)


def test_a_glob_never_matches_labels_weights_identifiers_or_truth():
    assert list(extract_table(DIMUONS, mass="M", requested=("*",))) == [
        "event",
        "Run",
        "Event",
        "M",
        "pt1",
        "pt2",
        "Q1",
    ]


@pytest.mark.parametrize("name", ["x.parquet", "x.csv", "fixed.h5", "DataFrame"])
@pytest.mark.parametrize(
    ("mass", "requested", "message"),
    [
        ("mass", (), "no column mass; the numeric columns are Run, Event, M, pt1"),
        ("M", ("pt3",), "no column pt3; the numeric columns are"),
        ("M", ("eta*",), "no column matches eta*; the numeric columns are"),
        ("M", ("type",), "the column type is not numeric; the numeric columns are"),
        ("M", ("LABEL",), "LABEL is the truth label"),
        ("M", ("event",), "request the input's column as Event"),
        (None, (), "--mass"),
    ],
)
def test_a_bad_request_is_rejected(tmp_path, name, mass, requested, message):
    events = write_input(tmp_path, name, DIMUONS.assign(type="global"))
    assert message in get_rejection(events, extract_table, mass=mass, requested=requested)


@pytest.mark.parametrize(
    "name", [name for name in TABLE_WRITERS if name not in ("fixed.h5", "x.npy", "x.npz")]
)
def test_a_selection_compares_a_text_column_with_a_string(tmp_path, name):
    kinds = np.array(["GG", "G or T", "GG", "2016"])
    columns = {"M": np.arange(4.0), "kind": kinds}
    if name in ("x.root", "awkward"):
        columns["kind"] = ak.Array(kinds.tolist())
        write_tree(tmp_path / "x.root", columns)
        events = tmp_path / name if name == "x.root" else ak.Array(columns)
    else:
        events = write_input(tmp_path, name, pd.DataFrame(columns))
    for select, expected in [
        ('kind == "GG"', [0, 2]),
        ("'G or T' != kind and kind != '2016'", [0, 2]),
        ("kind == 'gg'", []),
    ]:
        table = hepad.features(events, mass="M", select=select)
        assert (
            table.M[
                parse_expression(select).compute_mask(lambda name, table=table: table[name].to_numpy())
            ].tolist()
            == expected
        )


def test_a_text_column_is_compared_only_with_strings_and_survives_in_a_feature_table(tmp_path):
    np.savez(tmp_path / "x.npz", M=np.arange(3.0), kind=np.array([b"GG", b"GT", b"GG"]))
    settings = DatasetSettings(mass="M", select='kind == "GG"')
    extract_features(make_dataset_source([tmp_path / "x.npz"], settings), tmp_path / "x.parquet")
    table = hepad.features(tmp_path / "x.parquet", mass="M", select='kind == "GT"')
    assert (table.kind == encode_text("GT")).tolist() == [False, True, False]
    for select, cause in [
        ("M == 'GG'", "M is compared with a string, but holds no text"),
        ("kind > 1", "kind is not numeric"),
        ("kind < 'GG'", "a string can only be compared with a column, by == or !="),
    ]:
        with pytest.raises(InputError, match=cause):
            hepad.features(tmp_path / "x.npz", mass="M", select=select)


def test_a_grid_output_is_a_root_file(tmp_path):
    write_tree(path := tmp_path / "output.pool.root.1", {"mass": np.arange(3.0)}, "ntuple")
    assert extract_table(path, mass="mass").mass.tolist() == [0, 1, 2]


def test_a_table_of_a_few_objects_is_not_read_as_particles():
    table = DIMUONS.drop(columns="pt2").assign(eta1=0.1, phi1=0.2, pt2=3.0, eta2=-1.0, phi2=2.0)
    assert "use --mass" in get_rejection(table)
    assert "no column Q2" in get_rejection(table, extract_table, mass="M", requested=("Q2",))


def test_a_preview_checks_every_input(tmp_path):
    source = make_source([DIMUONS, DIMUONS.drop(columns="Q1")], mass="M", requested=("Q1",))
    with pytest.raises(ValueError, match="no column Q1"):
        preview_features(source)


def test_a_jet_table_gains_requested_and_derived_columns():
    table = make_table().assign(tagger=np.arange(12.0), other=1.0, tau2j1=0.1, tau2j2=0.2)
    actual = extract_table(
        table, mass="mjj", requested=("Tagger", "mj1", "Delta_Eta", "jet1_tau21", "jet?_mass")
    )
    expected = extract_table(table).assign(
        Tagger=table.tagger, mj1=table.mj1, Delta_Eta=lambda t: t.delta_eta
    )
    pd.testing.assert_frame_equal(actual, expected)
    assert "no column mjjj; the numeric columns are pxj1" in get_rejection(table, extract_table, mass="mjjj")


def test_raw_events_keep_identifiers_and_requested_columns_through_the_trigger(tmp_path):
    rows, numbers = to_padded_rows(make_toy_particles(make_toy_table(40))), LARGE_ID + np.arange(40)
    np.savez(tmp_path / "x.npz", events=rows, event=numbers, met=np.arange(40.0))
    source = make_source(tmp_path / "x.npz", requested=("met",), jets={"trigger_pt": 1400})
    table, origin = extract_features_in_memory(source)
    assert 0 < len(table) < 40
    assert (table.event_number - LARGE_ID).tolist() == table.event.tolist() == table.met.tolist()
    assert (origin.identifiers, origin.ignored_columns) == (["event_number"], [])
    assert len(extract_images_in_memory(source)) == len(table)
    assert extract_images_in_memory(make_source(MASSES)) is None


def test_a_table_without_momenta_needs_no_option_and_can_be_read_again(tmp_path):
    extract_features(make_source(MASSES), tmp_path / "first.parquet")
    table = pd.read_parquet(tmp_path / "first.parquet")
    jet_columns = {f"jet{jet}_{name}" for jet in (1, 2) for name in ("mass", "tau1", "tau2", "tau21")}
    assert set(table) == {"event", "event_number", "mjj"} | jet_columns
    np.testing.assert_array_equal(table.mjj, MASSES.mjj)
    assert table.loc[0, ["jet1_mass", "jet2_mass", "jet1_tau21"]].tolist() == [100, 300, 0.5]
    assert (table.event.tolist(), table.event_number.tolist()) == ([0, 1, 2], [17, 40, 99])
    pd.testing.assert_frame_equal(extract_table(tmp_path / "first.parquet"), table)


def test_a_feature_table_keeps_its_numbering(tmp_path):
    extract_features(make_source(make_table(), jets={"trigger_pt": 1300}), path := tmp_path / "x.parquet")
    positions = pd.read_parquet(path).event.tolist()
    assert 0 < len(positions) < 12
    assert extract_table([path, path]).event.tolist() == positions + [12 + position for position in positions]
    assert extract_table(path, mass="mjj").event.tolist() == positions


def test_a_released_feature_table_opens():
    path = Path(__file__).parents[1] / "regression" / "format_1" / "box.parquet"
    assert (read_origin(path).read, read_origin(path).identifiers) == (2410, [])
    pd.testing.assert_frame_equal(extract_table(path), pd.read_parquet(path))


def test_identifiers_can_be_named_and_are_dropped_unless_every_input_has_them():
    table = make_table().assign(spill=np.arange(12), run=1, lumi=0.37, evt=np.uint64(2**63 + 5))
    assert extract_table(table).evt.tolist() == [2**63 + 5] * 12
    assert extract_features_in_memory(make_source(table))[1].identifiers == ["run", "evt"]
    assert extract_features_in_memory(make_source(table, identifiers=["Spill"]))[1].identifiers == ["spill"]
    assert extract_features_in_memory(make_source([table, table.drop(columns="run")]))[1].identifiers == [
        "evt"
    ]
    assert "lumi is 0.37" in get_rejection(table, extract_table, identifiers=["lumi"])


def test_the_default_label_applies_to_an_input_without_labels(tmp_path):
    table, path = make_table(), tmp_path / "x.parquet"
    extract_features(make_source([table, table.drop(columns="label")], default_label=1), path)
    assert read_labels([get_labels_path(path)], 24).tolist() == [*table.label, *[1] * 12]


def test_a_dataframe_is_not_modified_and_its_index_can_identify_events():
    table = make_table().assign(run=3, event=np.arange(12) + 50).set_index(["run", "event"])
    scaled = table.assign(**table.filter(regex="^[pm]") * 1000)
    original = scaled.copy()
    actual = extract_table(scaled, unit="MeV")
    pd.testing.assert_frame_equal(scaled, original)
    assert actual.event_number.tolist() == list(range(50, 62))


def test_a_dataframe_may_have_any_pandas_types():
    numbers = {
        "M": np.array([1, 2], ">f8"),
        "nullable": pd.array([None, 3], "Int64"),
        "category": pd.Categorical([4, 5]),
        "objects": np.array([0.5, None], object),
    }
    others = {"mixed": [1, "a"], "period": pd.period_range("2020", periods=2), "bin": pd.cut([1, 2], 2)}
    table = extract_table(pd.DataFrame(numbers | others), mass="M", requested=("*",))
    np.testing.assert_array_equal(table, [[0, 1, np.nan, 4, 0.5], [1, 2, 3, 5, np.nan]])


def test_a_table_is_read_without_numba(tmp_path):
    make_table().to_parquet(tmp_path / "x.parquet")
    code = (
        "import sys, pathlib; from hepad.jets import extraction as e, input_tables as t\n"
        "e.preview_features(t.Source([pathlib.Path(sys.argv[1])], t.InputSettings(), t.JetSettings()))\n"
        "print({'numba', 'awkward', 'uproot', 'h5py', 'pyhepmc'} & {*sys.modules})"
    )
    assert (
        subprocess.check_output([sys.executable, "-c", code, tmp_path / "x.parquet"], text=True) == "set()\n"
    )


def test_the_real_black_box_sample(shared):
    table = extract_table(shared / "lhco_bb1_sample.parquet")
    assert list(table) == [
        "event",
        "event_number",
        "mjj",
        "jet1_mass",
        "jet1_nconst",
        "jet2_mass",
        "jet2_nconst",
    ]
    assert len(table) == 200_834
