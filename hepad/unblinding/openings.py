"""The log of each time that a masterkey was read."""

import json
from collections.abc import Sequence
from dataclasses import asdict, dataclass
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

from filelock import FileLock

from hepad.core.checksums import compute_sha256
from hepad.core.errors import InputError
from hepad.core.files import FORMAT_VERSION, check_format, write_atomically
from hepad.unblinding.checksums import AnalysisChecksums, combine_checksums


@dataclass(frozen=True)
class UnblindingLogEntry:
    """One line of the log. The field names are its JSON keys."""

    time: str
    key: str  # the masterkey's SHA-256 sum
    seal: AnalysisChecksums
    answer: dict[str, Any]


def read_openings(log: Path) -> list[UnblindingLogEntry]:
    """Return the entries of the file `log`, the earliest first; none if it does not exist."""
    openings = []
    for number, line in enumerate(log.read_bytes().splitlines() if log.exists() else [], 1):
        try:
            entry = json.loads(line)
            check_format(log, entry.pop("format_version", None))
            openings.append(UnblindingLogEntry(**entry | {"seal": AnalysisChecksums(**entry["seal"])}))
        except json.JSONDecodeError, UnicodeDecodeError, AttributeError, KeyError, TypeError:
            raise InputError(f"{log}: line {number}: not the record of an opening") from None
    return openings


def log_opening(
    log: Path, keys: Sequence[Path], checksums: AnalysisChecksums, answer: dict[str, Any]
) -> None:
    """Append to `log` that the files `keys` were read, after `answer` was frozen with `checksums`."""
    time = datetime.now(UTC).isoformat(timespec="seconds")
    opening = UnblindingLogEntry(time, combine_checksums(map(compute_sha256, keys)), checksums, answer)
    line = json.dumps(asdict(opening) | {"format_version": FORMAT_VERSION})
    with FileLock(log.with_name(f".{log.name}.lock")), write_atomically(log) as temporary_path:
        previous_lines = log.read_text().splitlines() if log.exists() else []
        temporary_path.write_text("\n".join([*previous_lines, line, ""]))


def list_changes(openings: Sequence[UnblindingLogEntry], checksums: AnalysisChecksums) -> list[str]:
    """Return the parts of `checksums` that have changed since the first of `openings`.

    The data and the config are compared with the first opening of the same scheme, if there is one.
    """
    if not openings:
        return []
    comparable = (opening.seal for opening in openings if opening.seal.scheme == checksums.scheme)
    first = next(comparable, checksums).by_part | {"code": openings[0].seal.code}
    return [part for part, value in checksums.by_part.items() if first[part] != value]
