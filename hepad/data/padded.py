"""Particles in zero-padded rows of (pT, eta, phi), as the LHC Olympics stores them."""

import re
from dataclasses import dataclass

import numpy as np

from hepad.core.errors import InputError
from hepad.data.events import MAX_ETA, MAX_PHI, Particles
from hepad.data.names import is_index_name
from hepad.data.roles import ColumnRoles
from hepad.data.store import ColumnChunk, ColumnStore

_PARTICLE_COLUMN = re.compile(r"(pt|eta|phi)?_?\d+", re.IGNORECASE)
_MAX_FEATURE_COUNT = 64  # a wider array is not suspected of holding features
_MAX_OBJECT_COUNT = 6
_MIN_EVENT_COUNT = 20  # for the absence of negative pseudorapidities to be significant


@dataclass(frozen=True)
class PaddedParticles:
    """The columns of massless particles, and a trailing column of labels if there is one."""

    names: list[str]
    label: str | None
    to_gev: float

    def convert_chunk(self, chunk: ColumnChunk) -> Particles:
        """Return the particles of `chunk`, in GeV."""
        from hepad.data.particles import convert_padded_rows  # imports Numba

        rows = chunk.stack_columns(self.names)
        return convert_padded_rows(rows, len(self.names) // 3, chunk.location, self.to_gev)


def is_particle_column(name: str) -> bool:
    """Return whether `name` is a number, or has the form `pt_0`, `eta_0` or `phi_0`."""
    return name.isdecimal() or _PARTICLE_COLUMN.fullmatch(name) is not None


def find_padded_particles(store: ColumnStore, roles: ColumnRoles, to_gev: float) -> PaddedParticles | None:
    """Return the particle columns of `store` that have none of the `roles`, or None if there are none."""
    reserved = set(roles.names)
    names = [name for name in store.kinds if is_particle_column(name) and name not in reserved]
    others = [
        name
        for name in store.list_columns("number")
        if not is_particle_column(name) and not is_index_name(name)
    ]
    # A few named objects beside other quantities, as in pt1, eta1, phi1, pt2, eta2, phi2, M, are a table.
    is_table = len(names) <= 3 * _MAX_OBJECT_COUNT and not reserved.issuperset(others) and "0" not in names
    if not names or is_table:
        return None
    has_label = roles.label is None and len(names) % 3 == 1 and names[-1].isdigit()
    if all(map(str.isdigit, names)) and len(names) <= _MAX_FEATURE_COUNT:
        _reject_feature_array(store, names, has_label)
    label = names.pop() if has_label else None
    if len(names) % 3 or not names:
        raise InputError(
            f"{store.path}: wrong column count {len(store.kinds)}: expected (pT, eta, phi) for each "
            "particle, then an optional label; for a table of features, name the search variable with --mass"
        )
    for index, name in enumerate(names):
        if not name.isdigit() and not name.lower().startswith(("pt", "eta", "phi")[index % 3]):
            raise InputError(
                f"{store.path}: column {name} is out of order: expected (pT, eta, phi) for each particle; "
                "for a table of features, name the search variable with --mass"
            )
    return PaddedParticles(names, label, to_gev)


def _reject_feature_array(store: ColumnStore, names: list[str], has_label: bool) -> None:
    """Raise if the unnamed columns `names` cannot be (pT, eta, phi) triplets in most of the first events."""
    width, cause = len(names) - has_label, "the column count is not a multiple of 3"
    if width and width % 3 == 0:
        rows = store.read_head(names).stack_columns(names)
        pt, eta, phi = (rows[:, offset:width:3] for offset in range(3))
        is_invalid = (pt < 0) | ((pt != 0) & ((np.abs(eta) > MAX_ETA) | (np.abs(phi) > MAX_PHI)))
        is_one_sided = len(rows) >= _MIN_EVENT_COUNT and (eta >= 0).all() and (phi >= 0).all() and eta.any()
        if is_invalid.any(axis=1).mean() <= 0.5 and not is_one_sided:
            return
        cause = "no angle is negative" if is_one_sided else "the values are out of range"
    raise InputError(
        f"{store.path}: {len(names)} unnamed columns may be features: they are not (pT, eta, phi) of "
        f"particles, since {cause}; name them in order with the setting `column_names`"
    )
