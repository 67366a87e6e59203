"""From selected objects to the columns of the feature table: counts, leading objects and masses."""

import operator
from collections.abc import Mapping
from functools import reduce

import awkward as ak
import numpy as np
import vector

from hepad.core.types import Array
from hepad.objects.masses import STORED_OBJECT_COUNT, Combination, list_combinations
from hepad.objects.settings import Kind, ObjectSettings

_MAX_OBJECT_COUNT = 3  # of one kind in a mass
_MIN_TRANSVERSE_MASS = 20.0  # GeV; a lower one is within the resolution of the missing momentum
_COORDINATES = ("pt", "eta", "phi", "mass")

type LeadingObjects = Mapping[Kind, Mapping[str, Array]]  # by field, (event, index); NaN where absent


def compute_object_columns(
    objects: Mapping[Kind, ak.Array], met: vector.MomentumNumpy2D | None, settings: ObjectSettings
) -> dict[str, Array]:
    """Return the feature table's columns for events with these `objects` and the missing momentum `met`."""
    leading = {kind: _pad_leading(collection) for kind, collection in objects.items()}
    columns = {f"n_{kind}s": ak.to_numpy(ak.num(collection)) for kind, collection in objects.items()}
    # A large jet repeats the small jets within it.
    summed = [collection for kind, collection in objects.items() if kind != "fatjet"] or objects.values()
    columns |= _summarise_momenta(ak.concatenate([collection.pt for collection in summed], axis=1))
    if met is not None:
        columns |= {"met_pt": met.pt, "met_phi": met.phi}
    for kind, fields in leading.items():
        names = [name for name in fields if name != "mass" or kind.endswith("jet")]
        for index in range(STORED_OBJECT_COUNT):
            columns |= {f"{kind}{index + 1}_{name}": fields[name][:, index] for name in names}
    for combination in list_combinations(set(columns), settings):
        columns[combination.column] = _compute_mass(combination, leading, met)
    return {name: np.asarray(values, np.float32) for name, values in columns.items()}


def _summarise_momenta(pt: ak.Array) -> dict[str, Array]:
    """Return the columns that describe the transverse momenta `pt` of each event's objects of every kind."""
    ordered = ak.sort(pt, ascending=False)
    return {
        "n_objects": ak.to_numpy(ak.num(ordered)),
        "ht": ak.to_numpy(ak.sum(ordered, axis=1)),
        "ht_rest": ak.to_numpy(ak.sum(ordered[:, 2:], axis=1)),
    }


def _pad_leading(collection: ak.Array) -> dict[str, Array]:
    names = [*_COORDINATES, "charge"] if "charge" in collection.fields else _COORDINATES
    padded = {name: ak.pad_none(getattr(collection, name), _MAX_OBJECT_COUNT, clip=True) for name in names}
    return {name: ak.to_numpy(ak.fill_none(values, np.nan)) for name, values in padded.items()}


def _compute_mass(
    combination: Combination, leading: LeadingObjects, met: vector.MomentumNumpy2D | None
) -> Array:
    """Return the mass of `combination` in each event; NaN where its objects or their charges are missing."""
    members = [
        {name: values[:, index] for name, values in leading[kind].items()}
        for kind, index in combination.objects
    ]
    is_present = np.all([np.isfinite(member["pt"]) for member in members], axis=0)
    if combination.charges:
        is_opposite = members[0]["charge"] * members[1]["charge"] < 0
        is_present &= is_opposite == (combination.charges == "os")
    momenta = [
        vector.MomentumNumpy4D({name: member[name][is_present] for name in _COORDINATES})
        for member in members
    ]
    total = reduce(operator.add, momenta)
    mass = np.full(len(is_present), np.nan)
    if combination.is_transverse and met is not None:
        missing = vector.MomentumNumpy2D({"pt": met.pt[is_present], "phi": met.phi[is_present]})
        mass[is_present] = np.sqrt(2 * total.pt * missing.pt * (1 - np.cos(missing.deltaphi(total))))
        mass[mass < _MIN_TRANSVERSE_MASS] = np.nan
    else:
        mass[is_present] = total.mass
    return mass
