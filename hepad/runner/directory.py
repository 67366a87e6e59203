"""The output directory of `hepad hunt`: its layout, its lock and its cache."""

import fcntl
import json
import logging
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from math import isclose
from pathlib import Path
from typing import TYPE_CHECKING, Any

from hepad.config import DatasetSettings, HuntConfig
from hepad.core.checksums import compute_fingerprint
from hepad.core.errors import InputError
from hepad.core.files import (
    FORMAT_VERSION,
    check_format,
    from_dict,
    load_record,
    report_corruption,
    save_json,
    save_record,
)
from hepad.core.manifest import make_overwrite_error
from hepad.migration.directory import assemble_hunt, is_work_directory, migrate_config
from hepad.migration.outputs import read_json_object

if TYPE_CHECKING:
    from hepad.search.hunt import Hunt

logger = logging.getLogger(__name__)

DATASET = "hunt"  # the data set's name in the workflow
HUNT_FILES = ("result.json", "bumphunt.pdf", "events.parquet")
UNBLINDING_FILES = ("unblinding.json", "unblinding.pdf", "histograms.root", "workspace.json", "hepdata.zip")
OPENINGS_LOG = "openings.jsonl"


@dataclass(frozen=True)
class OutputDirectory:
    """The published files are in `path`, and the workflow runs in `path/work`."""

    path: Path

    @property
    def work(self) -> Path:
        return self.path / "work"

    @property
    def record_path(self) -> Path:
        """The stored `Hunt`."""
        return self.work / "results" / "work" / DATASET / "record.json"

    def get_target(self, name: str) -> Path:
        """Return the workflow's file that is published as `name`."""
        return self.work / "results" / f"{DATASET}_{name}"

    def get_feature_table(self, sample: str) -> Path:
        """Return the feature table of `sample`: "events" or "reference"."""
        return self.record_path.parent / sample / "0.parquet"

    def save_settings(self, config: dict[str, Any]) -> None:
        """Record the workflow `config` of a hunt that has finished."""
        save_json(config, self.work / "hunt.json")

    def discard_settings(self) -> None:
        """Mark the directory as holding no finished hunt."""
        (self.work / "hunt.json").unlink(missing_ok=True)

    def load_config(self) -> dict[str, Any]:
        """Return the workflow config of the finished hunt, or raise `InputError` if there is none."""
        path = self.work / "hunt.json"
        if not path.is_file():
            raise InputError(f"{self.path}: no finished hunt here; run `hepad hunt` first")
        with report_corruption(path, ValueError, KeyError, TypeError, AttributeError):
            config = migrate_config(json.loads(path.read_text()))
            check_format(path, config.pop("format_version", FORMAT_VERSION))
        return config

    def load_settings(self) -> tuple[HuntConfig, DatasetSettings]:
        """Return the settings of the finished hunt."""
        config = self.load_config()
        dataset = config.pop("datasets")[DATASET]
        return HuntConfig.validate_config(config), DatasetSettings.validate_config(dataset)

    def load_hunt(self) -> Hunt:
        """Return the record from which `result.json` was made, or raise `InputError` if it is lost."""
        from hepad.search.hunt import Hunt

        hunt = load_record(Hunt, self.record_path) if self.record_path.exists() else self._migrate_hunt()
        published = read_json_object(self.path / "result.json").get("log_global_p")
        if hunt is None or (published is not None and not isclose(published, hunt.finding.global_p.log_p)):
            raise InputError(
                f"{self.work}: the records from which result.json was made are lost; run `hepad hunt` again"
            )
        return hunt

    def upgrade_record(self) -> None:
        """Store the record of a hunt of release 0.1.0, which stored only the result of each method."""
        if not self.record_path.exists() and (hunt := self._migrate_hunt()):
            save_record(hunt, self.record_path)

    def require_work_directory(self, command: str, inputs: Sequence[Path]) -> None:
        """Raise `InputError` if `work` is the user's, or if the workflow could replace one of `inputs`."""
        work = self.work
        is_marked = (work / ".hepad").exists() or is_work_directory(work)
        if work.exists() and not (work.is_dir() and (is_marked or not any(work.iterdir()))):
            raise make_overwrite_error(work, command)
        for path in map(Path.resolve, inputs):
            if path.is_relative_to(work.resolve() / "results"):
                raise make_overwrite_error(path, command)

    @contextmanager
    def lock(self) -> Iterator[int]:
        """Yield a locked descriptor. Unlike Snakemake's lock, it ends with the last process that holds it."""
        self.work.mkdir(parents=True, exist_ok=True)
        (self.work / ".hepad").touch()
        with (self.work / "lock").open("w") as file:
            try:
                fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
            except BlockingIOError:
                raise OSError(f"{self.path}: another run is using this directory") from None
            yield file.fileno()

    def record_cache(self) -> None:
        """Record the workflow's files as they are, so that the next run notices damage to them."""
        results = self.work / "results"
        paths = (
            path
            for path in results.rglob("*")
            if path.is_file() and not path.is_relative_to(results / "logs")
        )
        fingerprints = {
            str(path.relative_to(results)): compute_fingerprint(path)
            for path in paths
            if OPENINGS_LOG not in path.name
        }
        save_json({"fingerprints": fingerprints}, self.work / "cache.json")

    def _migrate_hunt(self) -> Hunt | None:
        from hepad.search.hunt import Hunt

        with report_corruption(self.record_path.parent, ValueError, KeyError, TypeError, AttributeError):
            content = assemble_hunt(self.path)
            return from_dict(Hunt, content) if content else None

    def remove_modified_cache(self, keep_hunt: bool = False) -> None:
        """Delete the workflow's files that have changed since `record_cache`, as all have in a copy.

        `keep_hunt` exempts the record of the hunt and the tables that it refers to.
        """
        kept = [self.record_path, *self.record_path.parent.glob("*/*.parquet")] if keep_hunt else []
        record = self.work / "cache.json"
        fingerprints = read_json_object(record).get("fingerprints", {})
        results = self.work / "results"
        for path in results.rglob("*"):
            recorded = fingerprints.get(str(path.relative_to(results)))
            if recorded and path not in kept and path.is_file() and compute_fingerprint(path) != recorded:
                logger.info("%s has changed since the last run, and is rebuilt", path)
                path.unlink()
        record.unlink(missing_ok=True)  # this run may change any of them
