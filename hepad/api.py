"""hepad in Python, in memory. These functions run the same code as the commands of the same names."""

from collections.abc import Sequence
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING, Any

from hepad.core.parallel import get_core_count

if TYPE_CHECKING:
    import pandas as pd

    from hepad.config import DatasetSettings, HuntConfig
    from hepad.result import HuntResult
    from hepad.search.hunt import Hunt

# A path, a DataFrame or an awkward array, or a list of them.
Events = Any


def features(files: Events, *, threads: int | None = None, **settings: Any) -> pd.DataFrame:
    """Return a row for each event of `files` that passes the trigger.

    `settings` are those of a data set, such as `input` and `jets`.
    """
    from hepad.config import DatasetSettings, merge_settings
    from hepad.jets.extraction import extract_features_in_memory
    from hepad.loading import list_inputs, make_source

    source = make_source(list_inputs(files), DatasetSettings.validate_config(merge_settings(None, settings)))
    return extract_features_in_memory(source, threads or get_core_count())[0]


def hunt(files: Events, *, threads: int | None = None, **settings: Any) -> HuntResult:
    """Hunt in the raw events or tables `files`, and return the result. No file is written.

    `settings` are those of `hepad hunt --config`. `reference` takes what `files` takes, and `methods` takes
    names, Scorers and scikit-learn outlier detectors.
    """
    from hepad.loading import extract_dataset, list_inputs, prepare_hunt
    from hepad.preflight import check_options
    from hepad.result import HuntResult
    from hepad.review.context import HuntContext
    from hepad.search.hunt import HuntCache, run_hunt
    from hepad.search.methods import resolve_methods

    inputs = list_inputs(files)
    references = list_inputs(settings.pop("reference", None))
    config, dataset_settings, choices = parse_keywords(settings, references)
    inputs = inputs or list(dataset_settings.files)
    methods = resolve_methods(choices, dataset_settings.scores)
    threads = threads or get_core_count()
    check_options(methods.values(), has_frozen=bool(dataset_settings.frozen), has_reference=bool(references))
    with_images = any(method.needs_images for method in methods.values())
    events = extract_dataset(inputs, dataset_settings, threads, with_images)
    reference = extract_dataset(references, dataset_settings, threads, weights=True) if references else None
    title = dataset_settings.title or Path(events.provenance.files[0]).name
    dataset, analysis = prepare_hunt(events, reference, config, dataset_settings, title)
    cache = HuntCache()
    description = dataset_settings.describe_hunt(config) | {"methods": list(methods)}
    record = run_hunt(
        dataset, analysis, config, threads=threads, methods=methods, cache=cache, description=description
    )
    return HuntResult(HuntContext(record, dataset, analysis, config, methods, cache.models), dataset_settings)


def load_result(directory: str | PathLike[str]) -> HuntResult:
    """Return the result of the finished `hepad hunt` in `directory`."""
    from hepad.result import HuntResult
    from hepad.runner.directory import OutputDirectory
    from hepad.stored_hunt import StoredEvents

    output = OutputDirectory(Path(directory))
    config, settings = output.load_settings()
    reference = [output.get_feature_table("reference")] if settings.reference else []
    events = StoredEvents(config, settings, [output.get_feature_table("events")], reference)
    return HuntResult(events.load_context(output.load_hunt(), output.path / "models"), settings)


def write_report(result: Hunt, path: str | PathLike[str]) -> None:
    """Write the PDF of the hunt `result` to `path`. A record without its events has no event histograms."""
    from hepad.report.bumphunt import build_hunt_report
    from hepad.report.document import write_pdf
    from hepad.result import HuntResult

    diagnostics = result.diagnostics if isinstance(result, HuntResult) else None
    write_pdf(build_hunt_report(result, diagnostics), Path(path), result.label)


def parse_keywords(
    keywords: dict[str, Any], references: Sequence[Any]
) -> tuple[HuntConfig, DatasetSettings, list[Any]]:
    """Return the settings in `keywords`, and the chosen methods, which need not all be names."""
    from hepad.config import HuntConfig, parse_single_dataset

    # A keyword that is None takes its default.
    values = {key: value for key, value in keywords.items() if value is not None}
    choices = values.pop("methods", None) or values.pop("method", None) or HuntConfig().methods
    choices = list(choices) if isinstance(choices, list | tuple) else [choices]
    names = [choice for choice in choices if isinstance(choice, str)]
    values |= {"reference": [path for path in references if isinstance(path, Path)]}
    return *parse_single_dataset(None, values | ({"methods": names} if names else {})), choices
