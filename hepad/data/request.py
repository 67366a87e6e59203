"""Resolution of a ColumnRequest against the columns of an input."""

from dataclasses import dataclass

from hepad.core.errors import InputError
from hepad.data.location import format_names
from hepad.data.names import (
    MAX_LISTED_COLUMNS,
    find_column,
    is_glob,
    is_index_name,
    is_truth_name,
    match_glob,
)
from hepad.data.roles import ColumnRoles
from hepad.data.settings import ColumnRequest
from hepad.data.store import ColumnStore


@dataclass(frozen=True)
class ResolvedRequest:
    """What an input provides of a request."""

    columns: dict[str, str]  # the stored name for each requested one
    unmatched: list[str]  # names and globs that only a derived feature can match
    available: list[str]  # the columns that may be requested


def resolve_request(store: ColumnStore, request: ColumnRequest, roles: ColumnRoles) -> ResolvedRequest:
    """Match `request` with the columns of `store`.

    A glob matches numeric columns that have none of the `roles` and are not named like truth information.
    """
    numeric = [name for name in store.list_columns("number") if name and name != roles.label]
    reserved = {*roles.names, "event"}
    features = [name for name in numeric if name not in reserved and not is_index_name(name)]
    stored_names = {name: name for name in store.kinds} | roles.identifiers
    columns: dict[str, str] = {}
    unmatched = []
    for pattern in request.list_required(store.kinds):
        if name := find_column(store.path, pattern, stored_names):
            _require_usable(store, pattern, stored_names[name], roles)
            _require_kind(store, pattern, stored_names[name], request, roles, numeric)
            matches = {pattern: stored_names[name]}
        else:
            names = match_glob(pattern, features) if is_glob(pattern) and pattern != request.mass else []
            matches = {name: name for name in names if not is_truth_name(name)}
        columns |= matches
        unmatched += [] if matches else [pattern]
    return ResolvedRequest(columns, unmatched, numeric)


def _require_kind(
    store: ColumnStore,
    pattern: str,
    name: str,
    request: ColumnRequest,
    roles: ColumnRoles,
    numeric: list[str],
) -> None:
    """Raise unless the column `name` holds text if `request` compares it with a string, and else numbers."""
    kind = store.kinds[name]
    if pattern in request.text_columns:
        if kind != "text" and not roles.position:  # a feature table holds the codes of texts
            raise InputError(
                f"{store.path}: the column {pattern} is compared with a string, but holds no text"
            )
    elif kind != "number" and (kind, pattern) != ("text", request.era_column):
        content = "holds a list for each event" if kind == "list" else "is not numeric"
        raise InputError(
            f"{store.path}: the column {pattern} {content}; "
            f"the numeric columns are {format_names(numeric, MAX_LISTED_COLUMNS)}"
        )


def _require_usable(store: ColumnStore, pattern: str, name: str, roles: ColumnRoles) -> None:
    if name == roles.label:
        raise InputError(f"{store.path}: {pattern} is the truth label, which a hunt may not use")
    if pattern == "event" and name != roles.position:
        alias = next((alias for alias, stored in roles.identifiers.items() if stored == name), name)
        raise InputError(
            f"{store.path}: `event` is hepad's row number; request the input's column as {alias}"
        )
