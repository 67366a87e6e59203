"""What `hepad hunt` and `hepad unblind` do in an output directory."""

from dataclasses import replace
from pathlib import Path
from typing import Any

from hepad.config import Config, DatasetSettings, HuntConfig
from hepad.core.errors import InputError
from hepad.preflight import check_columns, check_options
from hepad.runner.directory import (
    DATASET,
    HUNT_FILES,
    OPENINGS_LOG,
    UNBLINDING_FILES,
    OutputDirectory,
    copy_if_changed,
)
from hepad.runner.publication import Publication
from hepad.runner.workflow import Progress, make_targets
from hepad.search.methods import resolve_methods


def hunt_in_directory(
    config: HuntConfig, dataset: DatasetSettings, directory: Path, cores: int, progress: Progress
) -> None:
    """Write the report, the summary, the event list and the models to `directory`, reusing earlier work."""
    _require_files([*dataset.files, *dataset.reference])
    methods = resolve_methods(config.methods, dataset.scores).values()
    check_options(methods, has_frozen=bool(dataset.frozen), has_reference=bool(dataset.reference))
    check_columns(config, dataset)
    output, names = OutputDirectory(directory), list(HUNT_FILES)
    if not (dataset.frozen and dataset.frozen.resolve() == (directory / "models").resolve()):
        names += [f"models/{method.name}.safetensors" for method in methods if method.trains_once]
    inputs = [*dataset.files, *dataset.reference, *dataset.list_frozen_models()]
    inputs += filter(None, [dataset.masterkey])
    output.plan_publication("hunt", names, inputs).require_writable()
    output.require_work_directory("hunt", inputs)
    # The limits and the unblinding of an earlier hunt are kept, but must not pass for this one's.
    limits = Publication(directory, "limits", "limits.json", (), ())
    unblinding = output.plan_publication("unblind", UNBLINDING_FILES, inputs)
    outdated = replace(unblinding, prefix="outdated_", originals={})
    if unblinding.is_published(unblinding.summary_name):
        outdated.require_writable()
    workflow_config = _make_workflow_config(config, dataset)
    with output.lock() as lock:
        output.remove_modified_cache()
        output.discard_settings()  # a run that fails leaves a cache that belongs to neither hunt
        make_targets(output, lock, workflow_config, names, cores, progress)
        output.save_settings(workflow_config)
        if limits.is_older_than(directory / HUNT_FILES[0]):
            limits.archive_files()
        if unblinding.is_older_than(directory / HUNT_FILES[0]):
            for name in UNBLINDING_FILES:
                if unblinding.get_path(name).exists():
                    unblinding.get_path(name).replace(outdated.get_path(name))


def unblind_directory(
    directory: Path, masterkey: Path | None, use_labels: bool, cores: int, progress: Progress
) -> None:
    """Add the unblinding report and the exports to the `directory` of a finished hunt.

    The truth comes from `masterkey`, or with `use_labels` from the input's labels. The hunt's files stay
    as they are, whichever version of hepad made them.
    """
    from hepad.unblinding.openings import read_openings

    output = OutputDirectory(directory)
    config, dataset = output.load_config(), output.load_settings()[1]
    inputs = [*dataset.files, *dataset.reference, *filter(None, [masterkey])]
    _require_files(inputs)
    config["datasets"][DATASET] |= {"masterkey": str(masterkey.resolve())} if masterkey else {}
    config["datasets"][DATASET] |= {"labelled": True} if use_labels else {}
    output.plan_publication("unblind", UNBLINDING_FILES, inputs).require_writable()
    output.require_work_directory("unblind", inputs)
    read_openings(directory / OPENINGS_LOG)  # rejects a user's file of this name
    with output.lock() as lock:
        output.upgrade_record()
        output.remove_modified_cache(keep_hunt=True)
        log = output.get_target(OPENINGS_LOG)
        if (directory / OPENINGS_LOG).exists() and not log.exists():  # the work directory was cleared
            copy_if_changed(directory / OPENINGS_LOG, log)
        try:
            make_targets(output, lock, config, UNBLINDING_FILES, cores, progress, keep_hunt=True)
        finally:
            if log.exists():
                output.publish(OPENINGS_LOG)


def _require_files(paths: list[Path]) -> None:
    for path in paths:
        if not path.is_file():
            raise InputError(f"{path}: no such file")


def _make_workflow_config(config: HuntConfig, dataset: DatasetSettings) -> dict[str, Any]:
    """Return the config of a workflow with this one data set, whose paths are absolute."""
    entry = dataset.model_dump(mode="json")
    entry["title"] = dataset.title or ", ".join(path.name for path in dataset.files[:3])
    for key in ("files", "reference", "signals"):
        entry[key] = [str(path.resolve()) for path in getattr(dataset, key)]
    entry |= {key: str(getattr(dataset, key).resolve()) for key in ("frozen", "masterkey") if entry[key]}
    workflow_config = config.model_dump(mode="json") | {"datasets": {DATASET: entry}}
    Config.validate_config(workflow_config)
    return workflow_config
