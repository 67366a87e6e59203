"""The provenance of a feature table, which is stored in its Parquet metadata."""

import json
from dataclasses import asdict, dataclass, field
from pathlib import Path

import pyarrow.parquet as pq

from hepad.core.files import FORMAT_VERSION, check_format
from hepad.data.access import report_read_errors

_METADATA_KEY = b"hepad_origin"


@dataclass(frozen=True)
class Origin:
    """The inputs of a feature table, and what was read from them."""

    files: list[str]
    read: int  # events in the input, which `event` numbers from 0
    simulated: bool
    identifiers: list[str] = field(default_factory=list)  # the table's run, block and event number columns
    ignored_columns: list[str] = field(default_factory=list)  # input columns that were not read
    radius: float | None = None  # of the jets, if it is known
    mapping: dict[str, str] = field(default_factory=dict)  # the first input's column for each quantity
    selection_columns: list[str] = field(
        default_factory=list
    )  # named like jet features, but read only to select

    def encode_metadata(self) -> dict[bytes, str]:
        """Return the Parquet metadata that `read_origin` decodes."""
        metadata = {_METADATA_KEY: json.dumps(asdict(self)), b"format_version": str(FORMAT_VERSION)}
        return metadata | ({b"hepad_simulated": "true"} if self.simulated else {})


def read_origin(path: Path) -> Origin | None:
    """Return the origin of the feature table at `path`, or None if hepad did not write the file."""
    if path.suffix.lower() not in (".parquet", ".pq"):
        return None
    with report_read_errors(path, "parquet"), path.open("rb") as stream:
        metadata = pq.read_schema(stream).metadata or {}
    if _METADATA_KEY not in metadata:
        return None
    check_format(path, metadata[b"format_version"].decode())
    return Origin(**json.loads(metadata[_METADATA_KEY]))
