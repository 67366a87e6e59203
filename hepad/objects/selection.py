"""From a chunk of an input to its selected objects of each kind, without overlaps."""

from collections.abc import Mapping

import awkward as ak
import numpy as np
import vector

from hepad.analysis.expression import Expression
from hepad.core.types import Array
from hepad.data.lists import read_lists
from hepad.data.store import ColumnChunk
from hepad.objects.branches import Collection
from hepad.objects.settings import CollectionSettings, Kind, ObjectSettings

MAX_OBJECTS = 500  # in one collection of an event

_MOMENTUM_FIELDS = ("pt", "px", "py", "pz", "mass", "e")
_ISOLATED_KINDS = ("muon", "electron", "photon")


def select_objects(
    chunk: ColumnChunk, collections: Mapping[Kind, Collection], settings: ObjectSettings, to_gev: float
) -> dict[Kind, ak.Array]:
    """Return the selected objects of each kind in descending pT, in GeV. The jets exclude the b jets."""
    selected: dict[Kind, ak.Array] = {}
    for kind, collection in collections.items():
        kind_settings = settings.get_collection(kind)
        objects = _read_collection(chunk, collection, kind_settings, to_gev)
        for other_kind, others in selected.items():
            if other_kind in _ISOLATED_KINDS:
                objects = _remove_overlaps(objects, others, kind_settings.overlap_radius)
        objects = objects[ak.argsort(objects.pt, ascending=False)]
        selected[kind] = objects[~objects.is_tagged]
        if collection.b_tag:
            selected["bjet"] = objects[objects.is_tagged]
    return selected


def _read_collection(
    chunk: ColumnChunk, collection: Collection, settings: CollectionSettings, to_gev: float
) -> ak.Array:
    """Return the objects of `collection` in `chunk` that pass its cuts and its identification."""
    counts, stored = read_lists(chunk, collection.branches)
    first_branch = next(iter(collection.branches.values()))
    rule = f"above the limit of {MAX_OBJECTS} objects"
    chunk.location.require(counts <= MAX_OBJECTS, f"the length of {first_branch}", counts, rule)
    event_indices = np.repeat(np.arange(len(counts)), counts)
    for name in stored.keys() & {*_MOMENTUM_FIELDS, "eta", "phi"}:
        sums = np.bincount(event_indices, stored[name], len(counts))
        chunk.location.require(np.isfinite(sums), collection.branches[name], sums, "but must be finite")
    fields = {
        name: values * to_gev if name in _MOMENTUM_FIELDS else values for name, values in stored.items()
    }
    momenta = _convert_momenta(fields)

    def compute_mask(expression: Expression | None, default: bool) -> Array:
        if expression is None:
            return np.full(counts.sum(), default)
        return expression.compute_mask(lambda name: fields[name.lower()])

    is_kept = (momenta["pt"] > settings.min_pt) & (np.abs(momenta["eta"]) < settings.max_eta)
    is_kept &= compute_mask(collection.identification, True)
    columns = momenta | {"is_tagged": compute_mask(collection.b_tag, False)}
    columns |= {"charge": fields["charge"]} if "charge" in fields else {}
    objects = vector.zip({name: values[is_kept] for name, values in columns.items()})
    return ak.unflatten(objects, np.bincount(event_indices[is_kept], minlength=len(counts)))


def _convert_momenta(fields: Mapping[str, Array]) -> dict[str, Array]:
    """Return pT, eta, phi and mass. An object with neither a mass nor an energy in `fields` is massless."""
    names = ("pt", "eta", "phi") if fields.keys() >= {"pt", "eta", "phi"} else ("px", "py", "pz")
    coordinates = {name: fields[name] for name in names}
    if "e" in fields and "mass" not in fields:
        coordinates["E"] = fields["e"]
    else:
        coordinates["mass"] = fields.get("mass", np.zeros_like(fields[names[0]]))
    momenta = vector.MomentumNumpy4D(coordinates)
    with np.errstate(all="ignore"):  # a padding object has no direction
        return {"pt": momenta.pt, "eta": momenta.eta, "phi": momenta.phi, "mass": np.fmax(momenta.mass, 0)}


def _remove_overlaps(objects: ak.Array, others: ak.Array, radius: float) -> ak.Array:
    """Return those of `objects` that are at least `radius` from each of the same event's `others`."""
    first, second = ak.unzip(ak.cartesian([objects, others], nested=True))
    return objects[ak.all(first.deltaR(second) >= radius, axis=2)]
