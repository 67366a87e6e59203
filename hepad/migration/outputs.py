"""How release 0.1.0, which kept no manifest, marked the files that it wrote."""

import filecmp
import hashlib
import json
from contextlib import suppress
from pathlib import Path

from hepad.migration import JsonObject

_HUNT_FILES = ("result.json", "bumphunt.pdf", "events.parquet")
_UNBLINDING_FILES = ("unblinding.json", "unblinding.pdf", "histograms.root", "workspace.json", "hepdata.zip")
_REVIEW_SUMMARIES = {"limits": "limits.json", "validate": "validation.json", "confirm": "result.json"}


def find_released_outputs(directory: Path, command: str) -> dict[str, list[str]]:
    """Return the SHA-256 sums of the files that `command` left in `directory`, by relative path."""
    if command == "hunt":
        return _compute_checksums(directory, _list_hunt_files(directory))
    if command in _REVIEW_SUMMARIES:
        name = _REVIEW_SUMMARIES[command]
        summary = read_json_object(directory / name)
        if summary.get("command") != command or not isinstance(summary.get("sha256"), dict):
            return {}
        listed = {other: [checksum] for other, checksum in summary["sha256"].items()}
        return listed | _compute_checksums(directory, [name])
    return _find_unblinding_files(directory, prefix=command.removesuffix("unblind"))


def read_json_object(path: Path) -> JsonObject:
    """Return the object in the JSON file at `path`; an empty one if the file is missing or holds none."""
    try:
        content = json.loads(path.read_text())
    except OSError, ValueError:
        return {}
    return content if isinstance(content, dict) else {}


def _list_hunt_files(directory: Path) -> list[str]:
    summary, report, event_list = _HUNT_FILES
    names = [f"models/{path.name}" for path in directory.glob("models/*.safetensors") if _is_model(path)]
    if _is_workflow_summary(read_json_object(directory / summary)):
        names += [summary, report]
    elif _is_copy_of_target(directory, report):
        names.append(report)
    return [*names, event_list] if _is_event_list(directory / event_list) else names


def _find_unblinding_files(directory: Path, prefix: str) -> dict[str, list[str]]:
    names = [prefix + name for name in _UNBLINDING_FILES]
    summary = read_json_object(directory / names[0])
    if not _is_workflow_summary(summary):
        return _compute_checksums(directory, [name for name in names if _is_copy_of_target(directory, name)])
    listed = {prefix + name: [checksum] for name, checksum in summary.get("file_checksums", {}).items()}
    return _compute_checksums(directory, names) | listed


def _is_workflow_summary(summary: JsonObject) -> bool:
    return "command" not in summary and summary.keys() >= {"format_version", "cut_flow"}


def _is_copy_of_target(directory: Path, name: str) -> bool:
    with suppress(OSError):
        return filecmp.cmp(directory / name, directory / "work" / "results" / f"hunt_{name}")
    return False


def _is_model(path: Path) -> bool:
    import safetensors

    with suppress(OSError, safetensors.SafetensorError), safetensors.safe_open(path, "numpy") as file:
        return '"format_version": 1' in (file.metadata() or {}).get("notes", "")
    return False


def _is_event_list(path: Path) -> bool:
    import pyarrow as pa
    import pyarrow.parquet as pq

    with suppress(OSError, pa.ArrowException):
        return b"hepad_event_list" in (pq.read_schema(path).metadata or {})
    return False


def _compute_checksums(directory: Path, names: list[str]) -> dict[str, list[str]]:
    paths = {name: directory / name for name in names}
    return {
        name: [hashlib.sha256(path.read_bytes()).hexdigest()]
        for name, path in paths.items()
        if path.is_file()
    }
