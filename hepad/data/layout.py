"""What an input holds (particles, jets or a generic table), and which of its columns are read."""

import sys
from dataclasses import dataclass, replace

import numpy as np

from hepad.core.errors import InputError
from hepad.data.lists import (
    JetLists,
    ParticleLists,
    find_mapped_lists,
    find_other_lists,
    find_standard_particles,
)
from hepad.data.location import format_names
from hepad.data.names import format_objects_hint, make_missing_column_error
from hepad.data.origin import Origin
from hepad.data.padded import PaddedParticles, find_padded_particles
from hepad.data.request import ResolvedRequest, resolve_request
from hepad.data.roles import ColumnRoles, find_roles
from hepad.data.settings import ColumnRequest, InputSettings
from hepad.data.store import ColumnStore, ComputedContent
from hepad.data.tables import JetTable, find_jet_table, is_jet_column, mark_groomed_mass

_RAW_CHUNK_SIZE = 2000  # events
_TABLE_CHUNK_SIZE = 50_000
_CHUNK_VALUES = 4_000_000  # 32 MB; the allocator reuses a block up to this size, and maps a larger one anew
_MAX_NORMALISED_TAU = 2.0

type Content = PaddedParticles | ParticleLists | JetTable | JetLists | ComputedContent


@dataclass(frozen=True)
class Layout:
    """The meaning of an input's columns. A generic table has no `content`."""

    content: Content | None
    roles: ColumnRoles
    request: ResolvedRequest

    @property
    def names(self) -> list[str]:
        """The columns to read, starting with those of `content`."""
        content_names = self.content.names if self.content else []
        return list(dict.fromkeys([*content_names, *self.roles.names, *self.request.columns.values()]))

    @property
    def mapping(self) -> dict[str, str]:
        """The input's column or branch for each quantity that is hunted."""
        content, mapping = self.content, dict[str, str]()
        if isinstance(content, PaddedParticles):
            mapping["particles (pT, eta, phi)"] = f"columns {content.names[0]} to {content.names[-1]}"
        elif isinstance(content, ParticleLists):
            for number, branches in enumerate(content.collections, 1):
                mapping |= {f"particles {number}: {key}": name for key, name in branches.named.items()}
        elif isinstance(content, JetLists):
            mapping |= {f"jet {key}": name for key, name in content.branches.items()}
        elif isinstance(content, ComputedContent):
            mapping |= content.mapping
        elif content:
            for number, jet in enumerate(content.jets, 1):
                mapping |= {f"jet{number}_{key}": name for key, name in jet.items()}
            mapping |= {"mjj": content.dijet_mass} if content.dijet_mass else {}
        if isinstance(content, JetTable | JetLists) and content.has_unnormalised_taus:
            mapping["jet taus"] = "the input's, divided by the jet's pT"
        if self.roles.weights:
            mapping["event weight"] = ", ".join(self.roles.weights)
        return mapping | self.request.columns

    @property
    def selection_fields(self) -> tuple[str, ...]:
        """The jet features that are read only for the selection."""
        return self.content.selection_fields if isinstance(self.content, JetLists) else ()

    @property
    def known_radius(self) -> float | None:
        """The radius of jets that are already clustered, if their format fixes it."""
        return self.content.radius if isinstance(self.content, JetLists) else None

    @property
    def has_particles(self) -> bool:
        """Whether the events are raw, so that jets have to be clustered."""
        return isinstance(self.content, PaddedParticles | ParticleLists)

    @property
    def chunk_size(self) -> int:
        """The number of events to read at a time."""
        return min(
            _RAW_CHUNK_SIZE if self.has_particles else _TABLE_CHUNK_SIZE, _CHUNK_VALUES // len(self.names)
        )


def find_layout(
    store: ColumnStore, settings: InputSettings, request: ColumnRequest, origin: Origin | None
) -> Layout:
    """Return the layout of `store`, which is a generic table if it has `request.mass` and all other columns.

    `origin` is set if the input is a feature table from hepad.
    """
    roles = find_roles(store, settings, request, origin)
    resolved = resolve_request(store, request, roles)
    if request.find_content:
        if settings.groomed_mass:
            raise InputError(f"{store.path}: `groomed_mass` does not apply to `objects`")
        return Layout(request.find_content(store, settings, origin is not None), roles, resolved)
    if request.mass and not resolved.unmatched and not settings.groomed_mass:
        if settings.unit != "GeV":
            raise InputError(f"{store.path}: a column named by --mass is not converted; remove `unit`")
        return Layout(None, roles, resolved)
    try:
        content = _find_content(store, settings, request, roles, origin)
    except InputError:
        # With --mass, a named table that is no jet table is a generic one that lacks a requested column.
        is_mapped = settings.branches or settings.jet_branches or "0" in store.kinds
        if request.mass and resolved.unmatched and not is_mapped:
            raise make_missing_column_error(store.path, resolved.unmatched[0], resolved.available) from None
        raise
    if isinstance(content, PaddedParticles):
        roles, particle_columns = (
            replace(roles, label=roles.label or content.label),
            {*content.names, content.label},
        )
        available = [name for name in resolved.available if name not in particle_columns]
        columns = {key: name for key, name in resolved.columns.items() if name not in particle_columns}
        resolved = replace(resolved, columns=columns, available=available)
    if settings.groomed_mass:
        content = _apply_groomed_mass(store, content, settings.groomed_mass)
    if isinstance(content, JetTable | JetLists) and not origin:
        content = replace(content, has_unnormalised_taus=_has_unnormalised_taus(store, content.tau1_names))
    return Layout(content, roles, resolved)


def _apply_groomed_mass(store: ColumnStore, content: Content, feature: str) -> Content:
    """Return `content`, of `store`, with the jets' `feature` as their groomed mass. It must hold jets."""
    if isinstance(content, JetTable):
        return replace(content, jets=[mark_groomed_mass(store.path, jet, feature) for jet in content.jets])
    if isinstance(content, JetLists):
        selected = {field: content.branches[field] for field in content.selection_fields}
        return replace(content, branches=mark_groomed_mass(store.path, content.branches, feature) | selected)
    raise InputError(
        f"{store.path}: `groomed_mass` cannot take effect: no clustered jets are read from this input"
    )


def _has_unnormalised_taus(store: ColumnStore, tau1_names: list[str]) -> bool:
    """Return whether the first jets in `store` have a median tau1 that cannot have been divided by pT."""
    for chunk in store.read_columns(tau1_names, range(sys.maxsize), _RAW_CHUNK_SIZE) if tau1_names else ():
        values = np.concatenate([chunk.get_flat_values(name) for name in tau1_names])
        if (values > 0).any():
            return bool(np.median(values[values > 0]) > _MAX_NORMALISED_TAU)
    return False


def _find_content(
    store: ColumnStore,
    settings: InputSettings,
    request: ColumnRequest,
    roles: ColumnRoles,
    origin: Origin | None,
) -> Content:
    if settings.branches or settings.jet_branches:
        return find_mapped_lists(store, settings)
    if not any(map(is_jet_column, settings.columns)) and (
        particles := find_standard_particles(store, settings)
    ):
        return particles
    reserved = {*roles.names, *(origin.selection_columns if origin else ())}
    names = [name for name, kind in store.kinds.items() if kind != "list" and name not in reserved]
    has_jet_columns = any(map(is_jet_column, names))
    try:
        if has_jet_columns:
            return find_jet_table(store.path, names, settings.to_gev)
    except InputError:  # a few columns may be named like a jet's beside a complete collection
        if lists := find_other_lists(store, settings, request):
            return lists
        raise
    content = find_other_lists(store, settings, request) or find_padded_particles(
        store, roles, settings.to_gev
    )
    if content is None:
        hint = "map jet columns with the setting `columns`"
        if store.list_columns("list"):
            hint = "map particles with the setting `branches`, or jets with `jet_branches`"
        hint += format_objects_hint(store.list_columns("list"))
        raise InputError(
            f"{store.path}: no particles and no jets among the columns {format_names(store.kinds)}; "
            f"use --mass to hunt in a column of this table, or {hint}"
        )
    return content
