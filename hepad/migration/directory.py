"""The output directory of `hepad hunt`, as release 0.1.0 left it."""

import json
from pathlib import Path
from typing import Any

from hepad.migration import JsonObject
from hepad.migration.outputs import read_json_object
from hepad.migration.records import migrate_record

_DEFAULT_TRIGGER = {"trigger_pt": 1200.0, "trigger_eta": 2.5}
_HUNT_SETTINGS = ("seed", "methods", "folds", "search", "models", "channels")
_DATASET_SETTINGS = (
    *("mass", "features", "select", "resolution", "scores", "masks"),
    *("input", "jets", "reference", "frozen"),
)


def migrate_config(config: JsonObject) -> JsonObject:
    """Return the content `config` of `work/hunt.json`, with the meaning that its keys have now."""
    jets = config["datasets"]["hunt"]["jets"]
    # A config without a version holds the default trigger, which was not applied to tables.
    if "format_version" not in config and jets.items() >= _DEFAULT_TRIGGER.items():
        jets |= dict.fromkeys(_DEFAULT_TRIGGER)
    return config


def is_work_directory(directory: Path) -> bool:
    """Return whether `directory` holds the workflow config of `hepad hunt`."""
    datasets = read_json_object(directory / "config.json").get("datasets")
    return isinstance(datasets, dict) and list(datasets) == ["hunt"]


def assemble_hunt(directory: Path) -> JsonObject | None:
    """Return the record of the hunt in `directory`, from its summary, settings and method results.

    Returns None unless all method results are there, in format version 1.
    """
    cache = directory / "work" / "results" / "work" / "hunt"
    summary = _read_json(directory / "result.json")
    config = _read_json(directory / "work" / "hunt.json")
    dataset = config["datasets"]["hunt"]
    names = dict.fromkeys([*config["methods"], *summary.get("methods", ()), *summary.get("left_out", ())])
    results = [_read_json(cache / f"{name}.result.json") for name in names]
    if not summary or any(result.pop("format_version", None) != 1 for result in results):
        return None
    settings = {key: config[key] for key in _HUNT_SETTINGS}
    settings["models"] = {name: model for name, model in config["models"].items() if name in names}
    # The versions of other packages were stored only by an unblinding.
    blind = _read_json(cache / "blind.json")
    hunt = {
        "title": summary["title"],
        "simulated": summary["simulated"],
        "files": dataset["files"],
        "cut_flow": summary["cut_flow"],
        "settings": settings | {key: dataset[key] for key in _DATASET_SETTINGS if key in dataset},
        "versions": blind["hunt"]["versions"] if blind else {"hepad": "0.1.0"},
        "results": results,
        "notes": summary.get("notes", []),
        "ignored_columns": summary.get("ignored_columns", []),
        "mapping": _read_column_mapping(cache / "events" / "0.parquet"),
    }
    return migrate_record(hunt)


def _read_json(path: Path) -> JsonObject:
    return json.loads(path.read_text()) if path.exists() else {}


def _read_column_mapping(feature_table: Path) -> list[Any]:
    import pyarrow.parquet as pq

    if not feature_table.exists():
        return []
    origin = json.loads(pq.read_schema(feature_table).metadata[b"hepad_origin"])
    return list(origin.get("mapping", {}).items())
