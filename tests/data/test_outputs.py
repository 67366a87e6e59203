"""Writing a feature table changes no file but the table and the labels that hepad wrote."""

import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from data.samples import make_source, make_table

from hepad.core.errors import InputError
from hepad.data.labels import read_labels
from hepad.jets.extraction import extract_features

LABELLED = make_table()
UNLABELLED = LABELLED.drop(columns="label")


def read_directory(directory):
    return {path.name: path.read_bytes() for path in directory.iterdir()}


@pytest.mark.parametrize("content", ["table", "text", "empty"])
def test_a_users_labels_file_is_neither_overwritten_nor_deleted(tmp_path, content):
    path = tmp_path / "box.labels.parquet"
    table_bytes = pd.DataFrame({"event": [0], "label": [1]}).to_parquet()
    path.write_bytes({"table": table_bytes, "text": b"notes", "empty": b""}[content])
    before = read_directory(tmp_path)
    with pytest.raises(InputError, match="which hepad did not write"):
        extract_features(make_source(LABELLED), tmp_path / "box.parquet")
    assert read_directory(tmp_path) == before
    extract_features(make_source(UNLABELLED), tmp_path / "box.parquet")
    assert path.read_bytes() == before[path.name]


def test_labels_of_the_release_or_an_earlier_run_are_replaced(tmp_path):
    path = tmp_path / "box.labels.parquet"
    pq.write_table(pa.table({"event": [0], "label": [1]}, metadata={"format_version": "1"}), path)
    extract_features(make_source(LABELLED), tmp_path / "box.parquet")
    assert read_labels([path], 12).tolist() == LABELLED.label.tolist()
    extract_features(make_source(UNLABELLED), tmp_path / "box.parquet")
    assert list(read_directory(tmp_path)) == ["box.parquet"]


@pytest.mark.parametrize(
    ("input_name", "output_name"),
    [("box.parquet", "box.parquet"), ("box.labels.parquet", "box.parquet"), ("box.parquet", "link.parquet")],
)
def test_an_input_is_never_overwritten(tmp_path, input_name, output_name):
    LABELLED.to_parquet(tmp_path / input_name)
    (tmp_path / "link.parquet").symlink_to(tmp_path / input_name)
    before = read_directory(tmp_path)
    with pytest.raises(InputError, match="would overwrite an input"):
        extract_features(make_source(tmp_path / input_name), tmp_path / output_name)
    assert read_directory(tmp_path) == before
