import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from data.samples import get_rejection, make_table, read_events, write_arrays, write_pandas, write_tree
from hypothesis import given, settings
from hypothesis import strategies as st
from toy import make_toy_table

from hepad.data.formats.opening import is_simulated
from hepad.data.reading import count_events
from hepad.data.settings import InputSettings

TABLE = make_table()


def get_columns(table):
    return {name: values.to_numpy() for name, values in table.items()}


WRITERS = {
    "fixed.h5": lambda path, table: write_pandas(path, table.assign(process="qcd")),
    "booleans.h5": lambda path, table: write_pandas(path, table.astype({"label": bool})),
    "table.h5": lambda path, table: write_pandas(
        path, table.astype({"label": bool}).assign(process="qcd"), format="table", data_columns=["mj1"]
    ),
    "columns.h5": lambda path, table: write_arrays(path, **get_columns(table)),
    "records.npy": lambda path, table: np.save(path, table.to_records()),
    "table.parquet": lambda path, table: table.assign(process="qcd").to_parquet(path, row_group_size=5),
    "table.root": lambda path, table: write_tree(path, get_columns(table)),
    "clean.csv": lambda path, table: table.to_csv(path, index=False),
    "groups.h5": lambda path, table: write_arrays(
        path, **{f"{name[-2:]}/{name}": values for name, values in get_columns(table).items()}
    ),
    "weights_key.h5": lambda path, table: write_pandas(path, table, key="no_weights"),
    "multiline.csv": lambda path, table: table.assign(note='a "b"\nc', size='5"').to_csv(path),
    "trailing.csv": lambda path, table: path.write_text(table.to_csv(index=False).replace(",1\n", ",1,,\n")),
    "commented.csv": lambda path, table: path.write_text(
        "# " + table.to_csv(index=False).replace("\n", "\n# a, b\n")
    ),
    "indexed.csv": lambda path, table: table.assign(process="a, b").to_csv(path),
    "german.csv": lambda path, table: table.to_csv(
        path, sep=";", decimal=",", encoding="utf-8-sig", index=False
    ),
    "upper.tsv": lambda path, table: table.rename(columns=str.upper).to_csv(
        path, sep="\t", encoding="utf-16"
    ),
    "titled.csv": lambda path, table: path.write_text(
        "Jets, 13 TeV\n\n" + table.to_csv(index=False, lineterminator="\r\n") + ",,,\n\n"
    ),
    "aligned.txt": lambda path, table: path.write_text(
        table.to_string(index=False, float_format="{:.17g}".format)
    ),
}


def read_table(path, table, **options):
    table.to_parquet(path / "x.parquet")
    return read_events(path / "x.parquet", **options)[0].events


@pytest.mark.parametrize("name", WRITERS)
@settings(max_examples=3)
@given(seed=st.integers(0, 99), start=st.integers(0, 11))
def test_every_format_gives_the_same_table(tmp_path_factory, name, seed, start):
    directory, table = tmp_path_factory.mktemp("table"), make_table(seed=seed)
    WRITERS[name](directory / name, table)
    chunks = read_events(directory / name, start)
    actual = pd.concat([chunk.events for chunk in chunks], ignore_index=True)
    pd.testing.assert_frame_equal(actual, read_table(directory, table[start:]), check_exact=True)
    assert np.concatenate([chunk.labels for chunk in chunks]).tolist() == table.label[start:].tolist()
    assert count_events(directory / name, InputSettings()) == len(table)


@given(seed=st.integers(0, 999))
def test_jets_are_sorted_by_pt_and_keep_their_features(tmp_path_factory, seed):
    table = make_table(seed=seed)
    actual = read_table(tmp_path_factory.mktemp("order"), table)
    first_leads = np.hypot(table.pxj1, table.pyj1) > np.hypot(table.pxj2, table.pyj2)
    for jet, is_first in (("jet1", first_leads), ("jet2", ~first_leads)):
        pt, eta, phi, mass, tau1 = (actual[f"{jet}_{name}"] for name in ("pt", "eta", "phi", "mass", "tau1"))
        rebuilt = {
            "px": pt * np.cos(phi),
            "py": pt * np.sin(phi),
            "pz": pt * np.sinh(eta),
            "m": mass,
            "tau1": tau1,
        }
        for name, values in rebuilt.items():
            np.testing.assert_allclose(values, np.where(is_first, table[f"{name}j1"], table[f"{name}j2"]))


def test_only_jets_and_counters_pass(tmp_path):
    converted = read_table(tmp_path, TABLE.assign(mjj=1.0, mj1j2=1.0, process=3)).assign(n_jets=2)
    assert len(converted.columns) == 11
    extras = converted.assign(mjj=1.0, mj1j3=2.0, process=1, label=0)
    pd.testing.assert_frame_equal(read_table(tmp_path, extras), converted, check_exact=True)


def test_an_absent_jet_is_zero_and_rounding_is_clipped(tmp_path):
    table = TABLE.assign(pxj3=0.0, pyj3=0.0, pzj3=0.0, mj3=-1.0, tau1j3=-1.0, mj1=-2e-5, mj2=-2e-5)
    actual = read_table(tmp_path, table)
    assert actual.filter(regex="jet3|mass").shape == (12, 7)
    assert not actual.filter(regex="jet3|mass").to_numpy().any()


def test_mev_is_converted(tmp_path):
    scaled = TABLE.assign(**TABLE.filter(regex="^[pm]") * 1000)
    pd.testing.assert_frame_equal(read_table(tmp_path, scaled, unit="MeV"), read_table(tmp_path, TABLE))


def test_metadata_marks_simulation_and_the_format_version(tmp_path):
    path, table = tmp_path / "x.parquet", pa.table(TABLE)
    pq.write_table(table.replace_schema_metadata({"hepad_simulated": "false", "format_version": "1"}), path)
    assert read_events(path) and not is_simulated(path)
    pq.write_table(table.replace_schema_metadata({"hepad_simulated": "true", "format_version": "9"}), path)
    assert is_simulated(path)
    assert "format version 9" in get_rejection(path)


@pytest.mark.parametrize(
    ("table", "message"),
    [
        (TABLE.drop(columns="pzj2"), "no column pzj2"),
        (TABLE.assign(mj1=TABLE.mj1.mask(TABLE.index == 4)), "event 4: mj1 is nan"),
        (TABLE.assign(mj2=-30.0), "event 0: mj2 is -30"),
        (TABLE.assign(tau1j1="high"), "event 0: tau1j1 is 'high'"),
        (TABLE.assign(label=0.5), "event 0: the label"),
        (TABLE.assign(weight=[1.0] * 11 + [2.0]), "event 11: the event weight is 2"),
        (TABLE.assign(MJ1=1.0), "mj1 and MJ1 name the same feature"),
        (TABLE.drop(columns="tau1j2"), "only some have tau1"),
        (TABLE.assign(**TABLE.filter(regex="^[pm]") * 1000), "likely wrong units"),
        (TABLE[:0], "no events"),
        (pd.DataFrame({"low": [1], "high": [2], "observed": [3]}), "no particles and no jets"),
    ],
)
def test_bad_tables(tmp_path, table, message):
    table.to_parquet(tmp_path / "x.parquet")
    assert message in get_rejection(tmp_path / "x.parquet")


@pytest.mark.parametrize(
    ("last_line", "message"),
    [("1,2,3", "line 14: wrong column count"), ("#DIV/0!" + ",1" * 10, "line 14: pxj1 is '#DIV/0!'")],
)
def test_bad_lines(tmp_path, last_line, message):
    (tmp_path / "x.csv").write_text(TABLE.to_csv(index=False) + last_line)
    assert message in get_rejection(tmp_path / "x.csv")


def test_the_real_table(shared):
    chunks = read_events(shared / "lhco_rnd_features.parquet")
    events = pd.concat(chunk.events for chunk in chunks)
    assert (len(events), sum(int(chunk.labels.sum()) for chunk in chunks)) == (70_000, 6260)
    assert (events.dtypes == np.float64).all()
    assert events.filter(like="mass").min().tolist() == [0, 0]


def test_taus_in_gev_are_divided_by_pt(tmp_path):
    table = make_toy_table(20).drop(columns="label")
    in_gev = {name: table[name] * table[f"{name[:4]}_pt"] for name in table.filter(like="tau")}
    table.assign(**in_gev).to_parquet(tmp_path / "gev.parquet")
    pd.testing.assert_frame_equal(read_events(tmp_path / "gev.parquet")[0].events, table, check_like=True)
