"""`hepad limits`, `hepad validate` and `hepad confirm` in Python. Files are written only if asked for."""

import json
import math
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from os import PathLike
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import TYPE_CHECKING, Any

from hepad.analysis.settings import EraSettings
from hepad.api import Events, hunt, load_result, parse_keywords
from hepad.config import DatasetSettings
from hepad.core.checksums import compute_sha256
from hepad.core.errors import InputError
from hepad.core.files import save_json
from hepad.core.manifest import OutputManifest
from hepad.core.parallel import get_core_count
from hepad.data.location import join_names
from hepad.loading import extract_dataset, list_inputs
from hepad.outputs import (
    CONFIRMATION_FILES,
    VALIDATION_FILES,
    Destination,
    list_limit_files,
    write_confirmation_outputs,
    write_limit_outputs,
    write_validation_outputs,
)
from hepad.result import HuntResult
from hepad.signal_loading import extract_signals, get_luminosity

if TYPE_CHECKING:
    from hepad.review.confirmation import Confirmation
    from hepad.review.limits import Limits
    from hepad.review.validation import Validation

Directory = str | PathLike[str]
LIMIT_KEYS = ("luminosity", "uncertainties", "input", "eras")  # the settings that may differ from the hunt's


def limits(
    result: HuntResult | Directory,
    signals: Any = None,
    *,
    output: Directory | None = None,
    threads: int | None = None,
    **settings: Any,
) -> Limits:
    """Return 95% CLs limits on each of `signals` in the data of `result`, a hunt or its directory.

    `signals` are files, or a mapping of names to events or to a signal's settings; by default, the hunt's
    setting `signals`. `settings` may be `luminosity`, `uncertainties`, `eras` for their luminosities, and
    `input` for the signals. Given the directory `output`, the report and the exports are written there.
    """
    from hepad.review.limits import compute_limits

    if unknown := set(settings) - set(LIMIT_KEYS):
        raise InputError(
            f"{min(unknown)}: the limits take only {', '.join(LIMIT_KEYS)}; the hunt set the rest"
        )
    result = _get_result(result)
    dataset = _update_settings(
        result.dataset_settings, settings | ({} if signals is None else {"signals": signals})
    )
    samples = extract_signals(dataset, threads or get_core_count())
    if not samples:
        raise InputError("no signal was given; name a sample with --signal")
    names = list_limit_files(samples)
    inputs: list[str | Path] = [
        *result.files,
        *dataset.reference,
        *(name for sample in samples.values() for name in sample.files),
    ]
    manifest = _open_manifest(output, "limits", names, inputs)
    record = compute_limits(result.hunted, samples, dataset.uncertainties, get_luminosity(dataset))
    if manifest:
        with _stage_outputs(manifest, names) as destination:
            write_limit_outputs(record, destination)
    return record


def validate(
    files: Events,
    signals: Any = None,
    *,
    output: Directory | None = None,
    threads: int | None = None,
    **settings: Any,
) -> Validation:
    """Return the blind validation of a hunt in `files`, with the expected sensitivity to `signals`.

    `settings` are those of `hepad.hunt`; see `limits` for `signals`. Given the directory `output`,
    `validation.pdf` and `validation.json` are written there. The hunt's result is stored nowhere.
    """
    from hepad.review.validation import validate_hunt

    keywords = dict(settings)
    references = list_inputs(keywords.pop("reference", None))
    dataset = parse_keywords(keywords | {"signals": signals}, references)[1]
    inputs = list_inputs(files) or list(dataset.files)
    samples = extract_signals(dataset, threads or get_core_count())
    paths = [path for path in (*inputs, *references) if isinstance(path, Path)]
    paths += [Path(name) for sample in samples.values() for name in sample.files]
    manifest = _open_manifest(output, "validate", VALIDATION_FILES, paths)
    result = hunt(inputs, threads=threads, reference=references, **keywords)
    record = validate_hunt(result.hunted, samples, dataset.uncertainties, get_luminosity(dataset))
    if manifest:
        with _stage_outputs(manifest, VALIDATION_FILES) as destination:
            write_validation_outputs(record, destination)
    return record


def confirm(
    result: HuntResult | Directory,
    files: Events,
    *,
    output: Directory | None = None,
    threads: int | None = None,
) -> Confirmation:
    """Test the leading selection and window of `result`, a hunt or its directory, once on `files`.

    Events that were in the first sample are left out. Given the directory `output`, `result.json` and
    `bumphunt.pdf` are written there.
    """
    from hepad.review.confirmation import confirm_finding

    result = _get_result(result)
    inputs = list_inputs(files)
    paths: list[str | Path] = [*result.files, *(path for path in inputs if isinstance(path, Path))]
    manifest = _open_manifest(output, "confirm", CONFIRMATION_FILES, paths)
    needs_images = result.hunted.methods[result.finding.method].needs_images
    era = result.hunted.leading_era or None
    events = extract_dataset(
        inputs, result.dataset_settings, threads or get_core_count(), needs_images, era=era
    )
    title = join_names([Path(name).name for name in events.provenance.files])
    record = confirm_finding(
        result.hunted, replace(events, provenance=replace(events.provenance, title=title))
    )
    if manifest:
        with _stage_outputs(manifest, CONFIRMATION_FILES) as destination:
            write_confirmation_outputs(record, destination)
    return record


def _update_settings(hunted: DatasetSettings, values: dict[str, Any]) -> DatasetSettings:
    """Return the settings `hunted` with `values`. Of an era, only the luminosity may change."""
    given = DatasetSettings.validate_config(values)
    updates = {key: getattr(given, key) for key in values}
    if "eras" in values:
        if (hunted.eras and given.eras.keys() != hunted.eras.keys()) or not (hunted.era or hunted.eras):
            raise InputError(f"config: eras: the hunt has other eras than {', '.join(given.eras)}")
        updates["eras"] = {
            name: hunted.eras.get(name, EraSettings()).model_copy(update={"luminosity": era.luminosity})
            for name, era in given.eras.items()
        }
    updated = hunted.model_copy(update=updates)
    luminosity = get_luminosity(updated)
    if given.luminosity and not math.isclose(given.luminosity, luminosity.total or 0, rel_tol=0.005):
        raise InputError(f"luminosity: the eras' sum to {luminosity.total:g}; change those, under `eras`")
    return updated


def _get_result(result: HuntResult | Directory) -> HuntResult:
    return result if isinstance(result, HuntResult) else load_result(result)


def _open_manifest(
    output: Directory | None, command: str, names: Sequence[str], inputs: Iterable[str | Path]
) -> OutputManifest | None:
    """Return the manifest of `output`, if that is given, after checking that `names` are writable."""
    if output is None:
        return None
    manifest = OutputManifest(Path(output), command, list(map(Path, inputs)))
    manifest.require_writable(names)
    return manifest


@contextmanager
def _stage_outputs(manifest: OutputManifest, names: Sequence[str]) -> Iterator[Destination]:
    """Yield a temporary destination, whose files then replace those of an earlier run.

    The first of `names` is the summary, which gains the command and the other files' SHA-256 sums.
    """
    with TemporaryDirectory() as directory_name:
        staging = Path(directory_name)
        yield Destination(staging)
        sources = {name: staging / name for name in names if (staging / name).exists()}
        summary_name = names[0]
        checksums = {name: compute_sha256(path) for name, path in sources.items() if name != summary_name}
        summary = json.loads(sources[summary_name].read_text())
        save_json(summary | {"command": manifest.command, "sha256": checksums}, sources[summary_name])
        manifest.copy_files(sources)
    manifest.remove_files(set(manifest.list_files()) - sources.keys())
