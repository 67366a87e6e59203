"""`hepad limits`, `hepad validate` and `hepad confirm` in Python. Files are written only if asked for."""

from collections.abc import Iterable
from dataclasses import replace
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING, Any

from hepad.api import Events, hunt, load_result, parse_keywords
from hepad.config import DatasetSettings
from hepad.core.errors import InputError
from hepad.core.parallel import get_core_count
from hepad.loading import extract_dataset, extract_signals, list_inputs
from hepad.report.document import write_pdf
from hepad.result import HuntResult
from hepad.runner.publication import Publication

if TYPE_CHECKING:
    from hepad.review.confirmation import Confirmation
    from hepad.review.limits import Limits
    from hepad.review.validation import Validation

Directory = str | PathLike[str]
LIMIT_KEYS = ("luminosity", "uncertainties", "input")  # the settings that may differ from the hunt's
_LIMIT_EXPORTS = ("limits.root", "limits_hepdata.zip")
_WORKSPACES = "limits_workspaces"


def limits(
    result: HuntResult | Directory,
    signals: Any = None,
    *,
    output: Directory | None = None,
    threads: int | None = None,
    **settings: Any,
) -> Limits:
    """Return 95% CLs limits on each of `signals` in the data of `result`, a hunt or its directory.

    `signals` are files, or a mapping of names to events; by default, the hunt's setting `signals`.
    `settings` may be `luminosity`, `uncertainties`, and `input` for the signals. Given the directory
    `output`, the report and the exports are written there.
    """
    from hepad.report.limits import build_limits_report
    from hepad.review.exports import write_limit_exports
    from hepad.review.limits import compute_limits

    if unknown := set(settings) - set(LIMIT_KEYS):
        raise InputError(
            f"{min(unknown)}: the limits take only {', '.join(LIMIT_KEYS)}; the hunt set the rest"
        )
    given = DatasetSettings.validate_config(settings)
    result = _get_result(result)
    dataset = result.dataset_settings.model_copy(update={key: getattr(given, key) for key in settings})
    samples = extract_signals(
        dataset.signals if signals is None else signals, dataset, threads or get_core_count()
    )
    if not samples:
        raise InputError("no signal was given; name a sample with --signal")
    names = ["limits.pdf", *_LIMIT_EXPORTS, *(f"{_WORKSPACES}/{name}.json" for name in samples)]
    inputs: list[str | Path] = [
        *result.files,
        *dataset.reference,
        *(name for s in samples.values() for name in s.provenance.files),
    ]
    publication = _plan_publication(output, "limits", "limits.json", names, inputs)
    record = compute_limits(result.hunted, samples, dataset.uncertainties, dataset.luminosity)
    if publication:
        with publication.write_files(record.summary()) as staging:
            write_pdf(build_limits_report(record), staging / "limits.pdf", result.label)
            histograms, hepdata = (staging / name for name in _LIMIT_EXPORTS)
            write_limit_exports(record, histograms, hepdata, staging / _WORKSPACES)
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
    from hepad.report.validation import build_validation_report
    from hepad.review.validation import validate_hunt

    keywords = dict(settings)
    inputs, references = list_inputs(files), list_inputs(keywords.pop("reference", None))
    dataset = parse_keywords(keywords, references)[1]
    samples = extract_signals(
        dataset.signals if signals is None else signals, dataset, threads or get_core_count()
    )
    paths = [path for path in (*inputs, *references) if isinstance(path, Path)]
    paths += [Path(name) for sample in samples.values() for name in sample.provenance.files]
    publication = _plan_publication(output, "validate", "validation.json", ["validation.pdf"], paths)
    result = hunt(inputs, threads=threads, reference=references, **keywords)
    record = validate_hunt(result.hunted, samples, dataset.uncertainties, dataset.luminosity)
    if publication:
        with publication.write_files(record.summary()) as staging:
            write_pdf(build_validation_report(record), staging / "validation.pdf", result.label)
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
    from hepad.report.confirmation import build_confirmation_report
    from hepad.review.confirmation import confirm_finding

    result, inputs = _get_result(result), list_inputs(files)
    paths: list[str | Path] = [*result.files, *(path for path in inputs if isinstance(path, Path))]
    publication = _plan_publication(output, "confirm", "result.json", ["bumphunt.pdf"], paths)
    needs_images = result.hunted.methods[result.finding.method].needs_images
    events = extract_dataset(inputs, result.dataset_settings, threads or get_core_count(), needs_images)
    title = ", ".join(Path(name).name for name in events.provenance.files[:3])
    record = confirm_finding(
        result.hunted, replace(events, provenance=replace(events.provenance, title=title))
    )
    if publication:
        with publication.write_files(record.summary()) as staging:
            write_pdf(build_confirmation_report(record), staging / "bumphunt.pdf", record.label)
    return record


def _get_result(result: HuntResult | Directory) -> HuntResult:
    return result if isinstance(result, HuntResult) else load_result(result)


def _plan_publication(
    output: Directory | None, command: str, summary_name: str, names: list[str], inputs: Iterable[str | Path]
) -> Publication | None:
    """Return the publication in `output`, if that is given, after checking that it harms no file."""
    if output is None:
        return None
    publication = Publication(Path(output), command, summary_name, names, list(map(Path, inputs)))
    publication.require_writable()
    return publication
