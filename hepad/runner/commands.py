"""What `hepad hunt` and `hepad unblind` do in an output directory."""

import json
from pathlib import Path
from tempfile import mkdtemp
from typing import Any

from hepad.config import Config, DatasetSettings, HuntConfig
from hepad.core.errors import InputError
from hepad.core.files import copy_atomically
from hepad.core.manifest import OutputManifest
from hepad.data.location import join_names
from hepad.data.paths import RemotePath
from hepad.preflight import check_columns, check_options
from hepad.runner.directory import (
    DATASET,
    HUNT_FILES,
    OPENINGS_LOG,
    UNBLINDING_FILES,
    OutputDirectory,
)
from hepad.runner.workflow import Progress, make_targets
from hepad.search.methods import resolve_methods


def hunt_in_directory(
    config: HuntConfig, dataset: DatasetSettings, directory: Path, cores: int, progress: Progress
) -> None:
    """Write the report, the summary, the event list and the models to `directory`, reusing earlier work."""
    if not dataset.files:
        raise InputError("no input was given; name the FILES, or each era's in the config")
    _require_files([*dataset.files, *dataset.reference])
    methods = resolve_methods(config.methods, dataset.scores).values()
    check_options(methods, has_frozen=bool(dataset.frozen), has_reference=bool(dataset.reference))
    check_columns(config, dataset)
    output = OutputDirectory(directory)
    names = list(HUNT_FILES)
    if not (dataset.frozen and dataset.frozen.resolve() == (directory / "models").resolve()):
        names += [f"models/{method.name}.safetensors" for method in methods if method.trains_once]
    inputs = [*dataset.files, *dataset.reference, *dataset.list_frozen_models()]
    inputs += filter(None, [dataset.masterkey])
    manifest = OutputManifest(directory, "hunt", inputs)
    manifest.require_writable(names)
    output.require_work_directory("hunt", inputs)
    OutputManifest(directory, "outdated_unblind", inputs).require_writable(_list_outdated_copies(directory))
    workflow_config = _make_workflow_config(config, dataset)
    with output.lock() as lock:
        output.remove_modified_cache()
        output.discard_settings()  # a run that fails leaves a cache that belongs to neither hunt
        targets = make_targets(output, lock, workflow_config, names, cores, progress)
        if not manifest.is_up_to_date(targets):
            _archive_outdated_files(directory, inputs)
        manifest.copy_files(targets)
        output.save_settings(workflow_config)


def unblind_directory(
    directory: Path, masterkey: Path | None, use_labels: bool, cores: int, progress: Progress
) -> None:
    """Add the unblinding report and the exports to the `directory` of a finished hunt.

    The truth comes from `masterkey`, or with `use_labels` from the input's labels. The hunt's files stay
    as they are, whichever version of hepad made them.
    """
    from hepad.unblinding.openings import read_openings

    output = OutputDirectory(directory)
    config = output.load_config()
    dataset = output.load_settings()[1]
    inputs = [*dataset.files, *dataset.reference, *filter(None, [masterkey])]
    _require_files(inputs)
    config["datasets"][DATASET] |= {"masterkey": str(masterkey.resolve())} if masterkey else {}
    config["datasets"][DATASET] |= {"labelled": True} if use_labels else {}
    manifest = OutputManifest(directory, "unblind", inputs)
    manifest.require_writable(UNBLINDING_FILES)
    output.require_work_directory("unblind", inputs)
    published_log = directory / OPENINGS_LOG
    read_openings(published_log)  # rejects a user's file of this name
    with output.lock() as lock:
        output.upgrade_record()
        output.remove_modified_cache(keep_hunt=True)
        log = output.get_target(OPENINGS_LOG)
        if published_log.exists() and not log.exists():  # the work directory was cleared
            copy_atomically(published_log, log)
        try:
            targets = make_targets(output, lock, config, UNBLINDING_FILES, cores, progress, keep_hunt=True)
        finally:
            if log.exists():
                copy_atomically(log, published_log)
        manifest.copy_files(targets)


def _list_outdated_copies(directory: Path) -> dict[str, Path]:
    """Return the files of the unblinding in `directory`, by the names that they get after a new hunt."""
    names = OutputManifest(directory, "unblind").list_files()
    return {f"outdated_{name}": directory / name for name in names}


def _archive_outdated_files(directory: Path, inputs: list[Path]) -> None:
    """Rename the unblinding and the limits in `directory`, so that they do not pass for a new hunt's."""
    if copies := _list_outdated_copies(directory):
        OutputManifest(directory, "outdated_unblind", inputs).copy_files(copies)
        OutputManifest(directory, "unblind", inputs).remove_files(UNBLINDING_FILES)
    limits = OutputManifest(directory, "limits", inputs)
    if names := limits.list_files():
        archive = Path(mkdtemp(prefix="outdated_limits_", dir=directory))
        for name in names:
            copy_atomically(directory / name, archive / name)
        limits.remove_files(names)


def _require_files(paths: list[Path]) -> None:
    for path in paths:
        if not isinstance(path, RemotePath) and not path.is_file():  # reading retries a remote file
            raise InputError(f"{path}: no such file")


def _make_workflow_config(config: HuntConfig, dataset: DatasetSettings) -> dict[str, Any]:
    """Return the config of a workflow with this one data set, whose paths are absolute."""
    entry = dataset.model_dump(mode="json")
    with_paths = dataset.model_dump(include={"files", "reference", "eras", "signals", "frozen", "masterkey"})
    entry |= json.loads(json.dumps(with_paths, default=lambda path: str(path.resolve())))
    entry["title"] = dataset.title or join_names([path.name for path in dataset.files])
    workflow_config = config.model_dump(mode="json") | {"datasets": {DATASET: entry}}
    Config.validate_config(workflow_config)
    return workflow_config
