"""The checksums that freeze an analysis: of its events, its settings and hepad's code."""

import hashlib
import json
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from hepad.analysis.dataset import Dataset
from hepad.analysis.table import ColumnTable
from hepad.core.checksums import compute_code_hash, compute_sha256

_SCHEME = 2
_PATH_SETTINGS = ("reference", "frozen")  # their contents are covered instead


@dataclass(frozen=True)
class AnalysisChecksums:
    """SHA-256 sums. Those of the data and the config are comparable only within one `scheme`."""

    data: str
    config: str
    code: str
    scheme: int = 1  # that of release 0.1.0, whose records name none

    @property
    def by_part(self) -> dict[str, str]:
        """The checksums under the keys "data", "config" and "code"."""
        return {"data": self.data, "config": self.config, "code": self.code}


def compute_checksums(
    dataset: Dataset, settings: dict[str, Any], frozen_models: Sequence[Path]
) -> AnalysisChecksums:
    """Return the sums of the tables of `dataset`, of the hunt's `settings` and `frozen_models`, and the code.

    They cover contents and no paths, so moving or splitting a file changes none of them.
    """
    tables = [sample.table for sample in (dataset, dataset.reference) if sample is not None]
    values = {key: value for key, value in settings.items() if key not in _PATH_SETTINGS}
    models = [f"{path.name} {compute_sha256(path)}" for path in frozen_models]
    return AnalysisChecksums(
        data=combine_checksums(map(_compute_table_checksum, tables)),
        config=combine_checksums([json.dumps(values, sort_keys=True), *models]),
        code=compute_code_hash(),
        scheme=_SCHEME,
    )


def combine_checksums(parts: Iterable[str]) -> str:
    """Return one SHA-256 sum of all `parts`, in their order."""
    return hashlib.sha256("\n".join(parts).encode()).hexdigest()


def _compute_table_checksum(table: ColumnTable) -> str:
    """Return the sum of every column of `table`, holding one in memory at a time."""
    digest = hashlib.sha256()
    for name in sorted(table.names):
        values = table.read_column(name)
        digest.update(json.dumps([name, len(values)]).encode())
        digest.update(
            pd.util.hash_array(values.astype(np.float64) if values.dtype.kind == "f" else values).data
        )
    return digest.hexdigest()
