"""From a config and feature tables to the `Dataset` and the `Analysis` that a hunt takes."""

import logging
import re
from collections import Counter
from collections.abc import Collection, Iterable, Iterator, Sequence
from dataclasses import replace
from fnmatch import fnmatchcase
from functools import partial
from os import PathLike
from pathlib import Path
from typing import Any, cast

import numpy as np

from hepad.analysis.dataset import Dataset, Provenance
from hepad.analysis.definitions import Analysis, Region, pair_direction_columns
from hepad.analysis.eras import EraTable, split_eras
from hepad.analysis.expression import join_conditions, parse_expression
from hepad.analysis.preselection import apply_preselection
from hepad.analysis.settings import MAX_FEATURES
from hepad.analysis.table import ColumnTable, FrameTable, ParquetTable
from hepad.analysis.trigger_steps import exclude_trigger_steps
from hepad.analysis.variable import Variable
from hepad.config import DatasetSettings, HuntConfig
from hepad.core.checksums import compute_sha256
from hepad.core.errors import CorruptFileError, InputError
from hepad.core.files import load_arrays
from hepad.core.types import Array, Interval
from hepad.data.file_lists import expand_paths
from hepad.data.formats.opening import EventInput
from hepad.data.origin import Origin, read_origin
from hepad.data.settings import ERA_COLUMN, ColumnRequest, EraRequest, Formula
from hepad.jets.embedding import NETWORK_COLUMNS, has_embedding, matches_network
from hepad.jets.extraction import extract_features_in_memory, extract_images_in_memory
from hepad.jets.input_tables import Source
from hepad.jets.network import WEIGHTS
from hepad.multijet.channels import define_multijet_analysis
from hepad.objects.regions import add_final_states, add_threshold_masses, define_object_analysis
from hepad.search.frozen import read_network_checksums

logger = logging.getLogger(__name__)

GENERIC_REGION = "table"
_MAX_IDENTITY_FEATURES = 6
_JET_FEATURE = re.compile(r"jet[123]_(?!(pt|eta|phi|mass|signal_score)$).+")


def list_inputs(events: Any) -> list[EventInput]:
    """Return `events` as a list of paths and in-memory tables. It may be one of those, a list, or None.

    Globs and `@LIST` are expanded.
    """
    inputs = events if isinstance(events, list | tuple | Iterator) else [] if events is None else [events]
    groups = (expand_paths([entry]) if isinstance(entry, str | PathLike) else [entry] for entry in inputs)
    return [entry for group in groups for entry in group]


def make_source(
    inputs: Sequence[EventInput],
    settings: DatasetSettings,
    part: int = 0,
    parts: int = 1,
    *,
    weights: bool = False,
    era: str | None = None,
) -> Source:
    """Return the source that reads `inputs` as the data set's `settings` say.

    `weights` is for a signal or reference sample, whose events may be weighted. `era` is that of all
    events, whatever the inputs say.
    """
    # Without features or identifiers, the events of a repeated input could not be told from others.
    keys = [entry.resolve() if isinstance(entry, Path) else id(entry) for entry in inputs]
    if (settings.mass or settings.objects) and (
        repeated := [key for key, count in Counter(keys).items() if count > 1]
    ):
        raise InputError(f"{repeated[0] if isinstance(repeated[0], Path) else 'a table'}: given twice")
    request = _make_request(settings, era, weights)
    input_requests = {}
    if settings.eras and not settings.era and era is None and not weights:
        requests = {name: _make_request(settings, name, weights) for name in settings.eras}
        eras = {path.resolve(): name for name, entry in settings.eras.items() for path in entry.files}
        if not all(key in eras for key in keys):
            raise InputError("config: eras: give the `files` of each era, or the column `era` (--era)")
        input_requests = {
            cast(Path, path): requests[eras[cast(Path, key)]] for path, key in zip(inputs, keys, strict=True)
        }
    jets, thresholds = settings.jets, [entry.trigger_pt for entry in settings.eras.values()]
    if thresholds and None not in thresholds and jets.trigger_pt is None:
        jets = jets.model_copy(update={"trigger_pt": min(cast(list[float], thresholds))})
    excluded: dict[str, Any] = {
        "files": True,
        "reference": True,
        "signals": True,
        "eras": {"__all__": {"files"}},
    }
    request_key = settings.model_dump_json(exclude=excluded)
    return Source(inputs, settings.input, jets, part, parts, request, request_key, input_requests)


def _make_request(settings: DatasetSettings, era: str | None, weights: bool) -> ColumnRequest:
    """Return the columns to read from an input whose events are all of `era`, if that is given."""
    selections = [entry.select for name, entry in settings.eras.items() if settings.era or name == era]
    combined = settings.model_copy(update={"select": join_conditions(settings.select, *selections)})
    request = replace(combined.column_request, weights=weights)
    if settings.era:
        request = replace(request, era=EraRequest(name=era) if era else EraRequest(settings.era))
    elif settings.eras:
        request = replace(request, era=EraRequest(name=era or ""))
        if text := join_conditions(*selections):
            selection = parse_expression(text)
            formula = Formula(ERA_COLUMN, selection.columns, selection.compute_mask)
            columns = tuple(
                name for name in selection.columns if name not in settings.column_request.patterns
            )
            request = replace(request, era=EraRequest(None, era or "", formula, columns))
    if settings.objects:
        from hepad.objects.reading import find_objects  # imports awkward and vector

        request = replace(request, find_content=partial(find_objects, settings=settings.objects))
    return request


def read_table_origin(tables: Sequence[Path]) -> Origin:
    """Return the origin of the feature table whose parts are `tables`."""
    if (origin := read_origin(tables[0])) is None:
        raise CorruptFileError(tables[0], "not a feature table")
    return origin


def open_dataset(tables: Sequence[Path], images: Sequence[Path] = ()) -> Dataset:
    """Return every event of the feature table whose parts are `tables`, with the parts of their `images`."""
    table, parts = (
        ParquetTable(tables),
        [arrays["images"] for arrays, _ in map(load_arrays, images) if arrays],
    )
    joined = np.concatenate(parts) if len(parts) > 1 else next(iter(parts), None)
    return _make_dataset(table, read_table_origin(tables), joined)


def extract_dataset(
    inputs: Sequence[EventInput],
    settings: DatasetSettings,
    threads: int,
    with_images: bool = False,
    *,
    weights: bool = False,
    era: str | None = None,
) -> Dataset:
    """Return every triggered event of `inputs`, held in memory. See `make_source` for the keywords."""
    source = make_source(inputs, settings, weights=weights, era=era)
    frame, origin = extract_features_in_memory(source, threads, settings.simulated)
    return _make_dataset(
        FrameTable(frame), origin, extract_images_in_memory(source, threads) if with_images else None
    )


def prepare_hunt(
    events: Dataset, reference: Dataset | None, config: HuntConfig, settings: DatasetSettings, title: str
) -> tuple[Dataset, Analysis]:
    """Return the preselected `events` with their `reference` sample, and the analysis that they allow."""
    _require_same_network(settings.list_frozen_models())
    # The scan takes a jet's feature even if the reference sample lacks it.
    shared = (reference or events).table.names
    columns = [name for name in events.table.names if name in shared or _JET_FEATURE.fullmatch(name)]
    columns = [name for name in columns if name not in events.provenance.selection_columns]
    analysis = define_analysis(columns, events.provenance.identifiers, config, settings)
    if reference and not (settings.mass or settings.objects):
        possible = define_multijet_analysis(events.table.names, config.channels).regions
        lost = {region.name for region in possible} - {region.name for region in analysis.regions}
        lost -= dict(analysis.unavailable_channels).keys()
        reasons = dict.fromkeys(lost, "the reference sample lacks its jets")
        analysis = replace(analysis, unavailable_channels=(*reasons.items(), *analysis.unavailable_channels))
    provenance = replace(events.provenance, title=title)
    dataset = replace(events, provenance=provenance, reference=reference, frozen=settings.frozen)
    dataset = apply_preselection(dataset, analysis)
    if settings.objects:
        analysis = add_threshold_masses(dataset, analysis, settings.objects)
    if settings.objects and not settings.mass:
        analysis = add_final_states(dataset, analysis, settings.objects)
    if settings.era or settings.eras:
        return split_eras(dataset, analysis, _list_era_selections(settings, events))
    return exclude_trigger_steps(dataset, analysis)


def _list_era_selections(settings: DatasetSettings, events: Dataset) -> dict[str, str | None]:
    """Return what each era of `settings` still requires of `events`. Reading applies a `select` of files."""
    selections = {}
    for name, era in settings.eras.items():
        trigger = None if era.trigger_pt is None else f"jet1_pt > {era.trigger_pt!r}"
        if trigger and "jet1_pt" not in events.table.names:
            raise InputError(f"config: eras.{name}.trigger_pt: no jet momenta are read; use `select`")
        selections[name] = join_conditions(era.select if settings.era else None, trigger)
    return selections


def define_analysis(
    columns: Collection[str], identifiers: Sequence[str], config: HuntConfig, settings: DatasetSettings
) -> Analysis:
    """Return what `config` and `settings` say to search in a feature table with `columns`."""
    mass_names = [mass.name for mass in settings.masses]
    candidates = [
        name for name in columns if name not in ("event", ERA_COLUMN, settings.era, *mass_names, *identifiers)
    ]
    features = _expand_globs(settings.features, columns, candidates)
    if unknown := [name for name in settings.scores if name not in columns]:
        raise InputError(f"no column {unknown[0]}; a score is one column, not a glob")
    if unknown := [name for name in settings.decorrelate if name not in columns]:
        raise InputError(f"no column {unknown[0]}; `decorrelate` takes columns, not globs")
    features = [name for name in features if name not in settings.decorrelate]
    if unknown := [name for name in mass_names if name not in columns]:
        raise InputError(f"no column {unknown[0]}; a mass is one column or expression, not a glob")
    if not (settings.mass or settings.objects):
        if "mjj" not in columns:
            raise InputError("the table has no dijet mass; name the column to search with --mass")
        analysis = define_multijet_analysis(columns, config.channels, features)
    elif not config.channels.is_default:
        raise InputError(
            "config: channels: the dijet and trijet channels do not apply to `mass` or `objects`"
        )
    elif settings.objects:
        analysis = define_object_analysis(columns, identifiers, settings.objects, features)
        if mass_names:
            (region,) = analysis.regions
            analysis = replace(
                analysis, regions=(replace(region, variables=_name_variables(mass_names, region.variables)),)
            )
    else:
        # A mass and one feature can agree by chance, and a feature may be a function of the mass.
        identity = [*identifiers, *features[:_MAX_IDENTITY_FEATURES]] if identifiers or features[1:] else []
        region = Region(
            GENERIC_REGION,
            _name_variables(mass_names),
            user_features=tuple(features),
            direction_columns=pair_direction_columns(candidates, columns),
        )
        analysis = Analysis((region,), identity_columns=(*identity, *mass_names[:1]) if identity else ())
    if (count := max(len(region.user_features) for region in analysis.regions)) > MAX_FEATURES:
        raise InputError(f"{count} features, above the limit of {MAX_FEATURES} besides hepad's own")
    regions = tuple(
        replace(region, decorrelation_columns=settings.decorrelate) for region in analysis.regions
    )
    return replace(
        _apply_mass_settings(replace(analysis, regions=regions), config, settings),
        selection=settings.select,
        score_columns=settings.scores,
    )


def _apply_mass_settings(analysis: Analysis, config: HuntConfig, settings: DatasetSettings) -> Analysis:
    """Return `analysis` with the resolution and masks of `settings`, less the regions that they rule out."""
    masks = tuple(Interval(*mask) for mask in settings.masks)

    def configure_variable(variable: Variable) -> Variable:
        resolution = None if variable.role == "daughter" else settings.resolution
        unit = variable.unit or settings.mass_unit or ""
        return replace(variable, unit=unit, resolution=resolution or variable.resolution, masks=masks)

    reasons = {}
    for region in analysis.regions[1:]:
        if masks and not region.is_main:
            reasons[region.name] = "it would show the masked events, or else the gap that they leave"
        elif config.search.range and region.variables[0].role == "daughter":
            reasons[region.name] = "the search range is that of a resonance's mass"
    return replace(
        analysis,
        regions=tuple(region for region in analysis.regions if region.name not in reasons),
        unavailable_channels=(*analysis.unavailable_channels, *reasons.items()),
    ).map_variables(configure_variable)


def _name_variables(names: Sequence[str], known: Iterable[Variable] = ()) -> tuple[Variable, ...]:
    """Return the variables of the columns `names`, keeping the definitions of those that are `known`."""
    by_column = {variable.column: variable for variable in known}
    variables = (by_column.get(name, Variable(name)) for name in names)
    return tuple(replace(variable, quantity=variable.column if names[1:] else "") for variable in variables)


def _require_same_network(model_paths: Iterable[Path]) -> None:
    """Raise `InputError` if a model in `model_paths` was trained on another jet network's columns."""
    for path in model_paths:
        if read_network_checksums(path, NETWORK_COLUMNS) - {compute_sha256(WEIGHTS)}:
            raise InputError(
                f"frozen: {path} was trained on the embedding of another version of the jet network; "
                "extract its features and train it again"
            )


def _expand_globs(patterns: Iterable[str], columns: Collection[str], candidates: Sequence[str]) -> list[str]:
    """Return each of `patterns` that is one of `columns`, and the `candidates` that the others match.

    A glob takes the jet network's columns only if it matches no other.
    """
    names = []
    for pattern in patterns:
        matches = [name for name in candidates if fnmatchcase(name.lower(), pattern.lower())]
        matches = [name for name in matches if name not in NETWORK_COLUMNS] or matches
        if pattern not in columns and not matches:
            raise InputError(f"no feature matches {pattern}")
        names += [pattern] if pattern in columns else matches
    return list(dict.fromkeys(names))


def _make_dataset(table: ColumnTable, origin: Origin, images: Array | None) -> Dataset:
    """Return every event of `table`, and hide the columns of a jet embedding that another network made."""
    if not table.row_count:  # with scattered parts, no single one could tell
        raise InputError(f"{', '.join(origin.files)}: none of the {origin.read} events passes the trigger")
    if has_embedding(table.names) and not matches_network(table.read_column, table.names):
        logger.warning(
            "%s: the jet embedding is left out: it is not from this hepad's network; "
            "extract the features again",
            ", ".join(origin.files),
        )
        table.names = [name for name in table.names if name not in NETWORK_COLUMNS]
    if ERA_COLUMN in table.names:
        table = EraTable(table)
    provenance = Provenance(
        eras=tuple(table.eras) if isinstance(table, EraTable) else (),
        files=tuple(origin.files),
        simulated=origin.simulated,
        identifiers=tuple(origin.identifiers),
        ignored_columns=tuple(origin.ignored_columns),
        mapping=tuple(origin.mapping.items()),
        selection_columns=tuple(origin.selection_columns),
    )
    cut_flow = {"in the input": origin.read, "triggered": table.row_count}
    return Dataset(table, np.arange(table.row_count), provenance, images=images, cut_flow=cut_flow)
