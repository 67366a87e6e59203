"""The event-level columns with a fixed role: the truth label, event weights and identifiers."""

import re
from dataclasses import dataclass

import numpy as np

from hepad.core.errors import InputError
from hepad.core.types import Array
from hepad.data.known_formats import find_known_format
from hepad.data.location import format_names
from hepad.data.names import find_column, is_identifier_name, is_weight_name, match_glob
from hepad.data.origin import Origin
from hepad.data.settings import ColumnRequest, InputSettings
from hepad.data.store import ColumnChunk, ColumnStore
from hepad.data.tables import is_jet_column

_COLLECTION_PREFIX = re.compile(r"(.+[._:])(pt|eta|px)", re.IGNORECASE)


@dataclass(frozen=True)
class ColumnRoles:
    """Stored column names by role."""

    label: str | None
    weights: list[str]
    identifiers: dict[str, str]  # the stored name for each column of the feature table
    position: str | None  # `event`, in a feature table that hepad wrote

    @property
    def names(self) -> list[str]:
        """Every column that has a role."""
        return [*filter(None, [self.label, self.position]), *self.weights, *self.identifiers.values()]


def find_roles(
    store: ColumnStore, settings: InputSettings, request: ColumnRequest, origin: Origin | None
) -> ColumnRoles:
    """Return the roles of the columns of `store`. `origin` is set if it is a feature table from hepad."""
    label_names = settings.label.lower(), f"{settings.label.lower()}s"
    label = next((name for name in store.kinds if name.lower() in label_names), None)
    if origin:
        return ColumnRoles(label, [], {name: name for name in origin.identifiers}, "event")
    identifiers = [name for name in _find_identifiers(store, settings) if name != label]
    event_name = "input_event" if "event_number" in store.kinds else "event_number"
    return ColumnRoles(
        label,
        _find_weights(store, settings, request),
        {event_name if name == "event" else name: name for name in identifiers},
        None,
    )


def read_identifier(chunk: ColumnChunk, name: str) -> Array:
    """Return the column `name` of `chunk` as int64, or as uint64 if it is stored that way."""
    values = chunk.get_values(name)
    if values.dtype.kind == "f":
        rule = "but an identifier must be an integer; list the valid ones in the setting `identifiers`"
        chunk.location.require(_is_integer(values), name, values, rule)
    return values.astype(np.uint64 if (values.dtype.kind, values.itemsize) == ("u", 8) else np.int64)


def _is_integer(values: Array) -> Array:
    return (values == np.rint(values)) & (np.abs(values) <= 2.0**53)


def _find_identifiers(store: ColumnStore, settings: InputSettings) -> list[str]:
    numeric = store.list_columns("number")
    if settings.identifiers is not None:
        return [_require_column(store, name, numeric, "identifiers") for name in settings.identifiers]
    names = [name for name in numeric if is_identifier_name(name)]
    if not names:
        return []
    # A `lumi` of fractional values is a luminosity, not a block number.
    head = store.read_head(names)
    return [
        name
        for name in names
        if head.get_values(name).dtype.kind != "f" or _is_integer(head.get_values(name)).all()
    ]


def _require_column(store: ColumnStore, name: str, candidates: list[str], setting: str) -> str:
    if (stored := find_column(store.path, name, candidates)) is None:
        raise InputError(
            f"{store.path}: no column or branch {name} for the setting `{setting}`; "
            f"found {format_names(candidates)}"
        )
    return stored


def _find_weights(store: ColumnStore, settings: InputSettings, request: ColumnRequest) -> list[str]:
    if request.weights and settings.simulation_weight is not None:
        return [_require_column(store, settings.simulation_weight, list(store.kinds), "simulation_weight")]
    if settings.event_weight is not None:
        return [_require_column(store, settings.event_weight, list(store.kinds), "event_weight")]
    lists = store.list_columns("list")
    prefixes = tuple(match[1] for name in lists if (match := _COLLECTION_PREFIX.fullmatch(name)))
    excluded = {name for branches in settings.branches for name in branches.named.values()}
    excluded |= {*settings.jet_branches.values(), *(f"n{name}" for name in lists)}
    excluded |= {name for name in lists if name.startswith(prefixes)}  # one for each particle or jet
    excluded |= {name for pattern in settings.not_weights for name in match_glob(pattern, store.kinds)}
    if "w" in map(str.lower, request.patterns):  # too short to be certain of, against the user's choice
        excluded |= {"w", "W"}
    candidates = [name for name in store.list_columns("number", "list") if name not in excluded]
    names = [name for name in candidates if is_weight_name(name) and not is_jet_column(name)]
    if known := find_known_format(store.kinds):
        return known.select_weight(candidates) + [name for name in names if not known.defines(name)]
    return names
