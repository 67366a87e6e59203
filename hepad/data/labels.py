"""The file of truth labels beside a feature table, which a hunt never reads."""

from collections.abc import Sequence
from pathlib import Path

import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq

from hepad.core.files import FORMAT_VERSION, write_atomically
from hepad.core.types import Array


def get_labels_path(features_path: Path) -> Path:
    """Return the path of the labels of the feature table at `features_path`."""
    return features_path.with_suffix(".labels.parquet")


def is_labels_file(path: Path) -> bool:
    """Return whether `path` exists and has exactly the columns and metadata that `write_labels` writes."""
    try:
        schema = pq.read_schema(path)
    except OSError, pa.ArrowInvalid:
        return False
    return schema.names == ["event", "label"] and list(schema.metadata or {}) == [b"format_version"]


def write_labels(tables: Sequence[pa.Table], path: Path) -> None:
    """Write `tables`, with the columns `event` and `label`, to `path`."""
    table = pa.concat_tables(tables).replace_schema_metadata({"format_version": str(FORMAT_VERSION)})
    with write_atomically(path) as temporary_path:
        pq.write_table(table, temporary_path)


def read_labels(paths: Sequence[Path], event_count: int) -> Array | None:
    """Return the labels in the parts `paths` by input position; None unless all `event_count` have one."""
    tables = [pd.read_parquet(path) for path in paths if path.stat().st_size]
    if sum(map(len, tables)) < event_count:
        return None
    return pd.concat(tables)["label"].to_numpy()
