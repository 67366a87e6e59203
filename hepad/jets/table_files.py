"""Feature tables on disk: the result, and a cache of each input's rows from which a failed run resumes."""

import hashlib
import json
import re
from collections.abc import Collection, Iterable, Iterator
from dataclasses import asdict, dataclass
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq

from hepad.core.checksums import compute_code_hash
from hepad.core.files import report_corruption, write_atomically
from hepad.data.access import fetch_fingerprint, retry_reading
from hepad.data.labels import get_labels_path, is_labels_file, write_labels
from hepad.data.origin import Origin
from hepad.jets.input_tables import Batch, InputRecord, InputTable, Source, open_input_table

_ROW_GROUP_BYTES = 1 << 26  # reading a column has a cost for each row group
_WRITER_OPTIONS = {"compression": "none", "use_dictionary": False, "write_statistics": False}
_RECORD_KEY = b"hepad_input"
_CACHED_NAME = re.compile(r"(?P<key>[0-9a-f]{64})(\.labels)?\.parquet")


def write_batches(batches: Iterable[Batch], schema: pa.Schema, path: Path) -> int:
    """Write `batches` to `path`, and any labels to `get_labels_path(path)`. Return the number of rows."""
    row_count = 0
    label_tables = []
    pending = [schema.empty_table()]
    with (
        write_atomically(path) as temporary_path,
        pq.ParquetWriter(temporary_path, schema, **_WRITER_OPTIONS) as writer,
    ):
        pending_bytes = 0
        for features, labels, _ in batches:
            if pending_bytes >= _ROW_GROUP_BYTES:
                writer.write_table(pa.concat_tables(pending))
                pending.clear()
                pending_bytes = 0
            pending.append(features)
            pending_bytes += features.get_total_buffer_size()
            row_count += len(features)
            label_tables += [] if labels is None else [labels]
        writer.write_table(pa.concat_tables(pending))
        labels_path = get_labels_path(path)
        if label_tables:
            write_labels(label_tables, labels_path)
        elif is_labels_file(labels_path):  # of the table that is being replaced
            labels_path.unlink()
    return row_count


@dataclass
class InputCache:
    """The tables of the input files of `source` in `directory`, each named by all that determines it."""

    directory: Path
    source: Source

    def __post_init__(self) -> None:
        self._used_keys: set[str] = set()

    def load_table(self, input_path: Path, rows: range, threads: int, *, shows_progress: bool) -> InputTable:
        """Return the table of the `rows` of `input_path`, which is read only if the cache lacks them."""
        source = self.source.restrict_to(input_path)
        settings = [source.reading, source.jets, source.request_key or source.request, source.request.weights]
        era = source.request.era and source.request.era.name
        identity = [input_path, era, fetch_fingerprint(input_path), rows, *settings, compute_code_hash()]
        key = hashlib.sha256(ascii(list(map(str, identity))).encode()).hexdigest()
        self._used_keys.add(key)
        path = self.directory / f"{key}.parquet"
        if not path.is_file():
            self._store_table(path, input_path, rows, threads, shows_progress)
        with report_corruption(path, pa.ArrowInvalid, KeyError):
            schema = pq.read_schema(path)
            fields = json.loads(schema.metadata[_RECORD_KEY])
        record = InputRecord(**fields | {"origin": Origin(**fields["origin"])})
        return InputTable(record, schema.remove_metadata(), _read_batches(path))

    def remove_unused(self) -> None:
        """Delete the cached tables that `load_table` has not returned."""
        self._remove_tables(kept_keys=self._used_keys)

    def remove_all(self) -> None:
        """Delete every cached table, and the directory if it holds nothing else."""
        self._remove_tables(kept_keys=())
        if self.directory.is_dir() and not any(self.directory.iterdir()):
            self.directory.rmdir()

    @retry_reading
    def _store_table(
        self, path: Path, input_path: Path, rows: range, threads: int, shows_progress: bool
    ) -> None:
        with open_input_table(self.source, input_path, rows, threads, shows_progress=shows_progress) as table:
            metadata = {_RECORD_KEY: json.dumps(asdict(table.record))}
            write_batches(table.batches, table.schema.with_metadata(metadata), path)

    def _remove_tables(self, kept_keys: Collection[str]) -> None:
        for path in self.directory.glob("*.parquet"):
            if (match := _CACHED_NAME.fullmatch(path.name)) and match["key"] not in kept_keys:
                path.unlink()


def _read_batches(path: Path) -> Iterator[Batch]:
    """Yield the row groups of the cached table `path`. The first has all of its labels."""
    labels_path = get_labels_path(path)
    labels = pq.read_table(labels_path).replace_schema_metadata() if labels_path.exists() else None
    with pq.ParquetFile(path) as file:
        for group in range(file.num_row_groups):
            features = file.read_row_group(group, use_threads=False).replace_schema_metadata()
            yield Batch(features, labels if group == 0 else None)
