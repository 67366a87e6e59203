"""Conversion of a chunk of any input into rows of the feature table."""

import re

import numpy as np
import pandas as pd

from hepad.core.errors import InputError
from hepad.core.types import Array
from hepad.data.events import Particles
from hepad.data.names import find_column, is_glob, make_missing_column_error, match_glob
from hepad.data.reading import Chunk, InputSummary
from hepad.data.settings import ERA_COLUMN, WEIGHT_COLUMN, ColumnRequest
from hepad.data.tables import FOURTH_JET_COLUMNS, MAX_JETS
from hepad.jets.embedding import NETWORK_COLUMNS
from hepad.jets.kinematics import add_derived_columns
from hepad.jets.settings import DEFAULT_RADIUS, JetSettings
from hepad.jets.trigger import compute_trigger_mask

_JET_COLUMN = re.compile(r"jet(?P<jet>\d+)_(?P<field>\w+)", re.IGNORECASE)
_STANDARD_FIELD = re.compile(
    r"pt|eta|phi|mass|energy|nconst|ptd|nsub\w+|(tau|ring|embedding)\d+|signal_score|ungroomed_mass"
)


def check_jet_settings(summary: InputSummary, settings: JetSettings) -> None:
    """Raise if one of the `settings` cannot take effect on the input that `summary` describes."""
    events = summary.head.events
    if isinstance(events, Particles):
        return
    stored_radius = summary.origin and summary.origin.radius
    # The stored config of a released hunt has the default radius, whatever its input.
    if settings.radius not in (None, DEFAULT_RADIUS, stored_radius) and (
        stored_radius or "jet1_mass" not in events
    ):
        cause = (
            f"its jets have a radius of {stored_radius:g}"
            if stored_radius
            else "no jets are read from this input"
        )
        raise InputError(
            f"{summary.path}: --radius {settings.radius:g} (`radius`) cannot take effect: {cause}"
        )
    for key, suffixes in (("trigger_pt", ["pt"]), ("trigger_eta", ["pt", "eta"])):
        names = [f"jet1_{suffix}" for suffix in suffixes]
        if getattr(settings, key) is not None and not all(name in events for name in names):
            option = "--trigger-pt (`trigger_pt`)" if key == "trigger_pt" else "`trigger_eta`"
            raise InputError(
                f"{summary.path}: {option} cannot take effect: no jet momenta are read from this input; "
                "cut on a column with --select"
            )


def get_radius(summary: InputSummary, settings: JetSettings) -> float | None:
    """Return the radius of the jets of the input that `summary` describes, or None if it is unknown."""
    if summary.layout.has_particles:
        return settings.clustering_radius
    stored_radius = summary.origin.radius if summary.origin else None
    return stored_radius or settings.radius or summary.layout.known_radius


def compute_rows(
    chunk: Chunk, positions: Array, summary: InputSummary, settings: JetSettings, request: ColumnRequest
) -> dict[str, Array]:
    """Return the feature table's columns for the events of `chunk` that pass the trigger.

    `positions` become `event`. `summary` describes the input, which may lack a requested derived feature.
    """
    if request.find_content and isinstance(chunk.events, pd.DataFrame):
        features = {name: values.to_numpy() for name, values in chunk.events.items()}
        is_triggered = np.ones(len(positions), bool)
    else:
        jets, is_triggered = _compute_jets(chunk.events, settings)
        features = {name: values.to_numpy() for name, values in add_derived_columns(jets).items()}
        features = _select_jet_fields(features, summary, request)
    columns = {"event": positions} | chunk.identifiers | features
    columns |= {name: values for name, values in chunk.requested.items() if name not in columns}
    columns |= {} if chunk.weights is None else {WEIGHT_COLUMN: chunk.weights}
    if not settings.embedding:  # a feature table may have one
        columns = {name: values for name, values in columns.items() if name not in NETWORK_COLUMNS}
    for pattern in request.list_required(chunk.requested):
        if pattern in columns or (is_glob(pattern) and match_glob(pattern, [*features, *chunk.requested])):
            continue
        if (name := find_column(summary.path, pattern, features)) is None:
            available = dict.fromkeys([*summary.layout.request.available, *features])
            raise make_missing_column_error(summary.path, pattern, available)
        columns[pattern] = features[name]
    for formula in request.formulas:
        if formula.applies_to(chunk.requested):
            columns[formula.name] = formula.compute_values(columns.__getitem__)
    if era := request.era:
        if era.selection:
            is_triggered = is_triggered & era.selection.compute_values(columns.__getitem__)
        for name in era.selection_columns:
            is_feature = name in features and _get_field(name).lower() not in summary.layout.selection_fields
            if not is_feature and name not in chunk.identifiers:
                del columns[name]
        columns[ERA_COLUMN] = columns.pop(ERA_COLUMN, np.full(len(positions), era.name))
    return columns if is_triggered.all() else {name: values[is_triggered] for name, values in columns.items()}


def list_selection_columns(summary: InputSummary, request: ColumnRequest) -> list[str]:
    """Return the jet columns of the input `summary` that are read only for the selection in `request`."""
    stored = summary.origin.selection_columns if summary.origin else []
    fields = summary.layout.selection_fields
    return [
        name for name in request.selection_columns if name in stored or _get_field(name).lower() in fields
    ]


def _get_field(name: str) -> str:
    """Return `field` of a column `name` of the form `jetN_field`, or else an empty string."""
    match = _JET_COLUMN.fullmatch(name)
    return match["field"] if match else ""


def _select_jet_fields(
    features: dict[str, Array], summary: InputSummary, request: ColumnRequest
) -> dict[str, Array]:
    """Return `features` with the input's own jet fields spelt as in `request`, and without unneeded ones."""
    requested_fields = filter(None, map(_get_field, reversed(request.patterns)))
    spellings = {
        field.lower(): field for field in requested_fields if not _STANDARD_FIELD.fullmatch(field.lower())
    }
    selected_names = {name.lower() for name in request.selection_columns}
    selected = {}
    for name, values in features.items():
        field = _get_field(name)
        if field not in summary.layout.selection_fields or name in selected_names:
            selected[name.removesuffix(field) + spellings.get(field, field)] = values
    return selected


def _compute_jets(events: Particles | pd.DataFrame, settings: JetSettings) -> tuple[pd.DataFrame, Array]:
    """Return the features of the leading jets of `events`, and which events pass the trigger."""
    if isinstance(events, Particles):
        from hepad.jets.features import compute_jet_features, passes_trigger  # imports Numba

        jets = compute_jet_features(events, settings)
        return jets, passes_trigger(jets, settings, events)
    is_triggered = np.ones(len(events), bool)
    if settings.has_explicit_trigger:
        is_triggered = compute_trigger_mask(events, *settings.get_trigger(has_particles=False))
    has_fourth_jet = settings.leading == MAX_JETS and all(name in events for name in FOURTH_JET_COLUMNS)
    kept = FOURTH_JET_COLUMNS if has_fourth_jet else ()
    extra = [
        name for name in events if (match := _JET_COLUMN.match(name)) and int(match["jet"]) > settings.leading
    ]
    return events.drop(columns=[name for name in extra if name not in kept]), is_triggered
