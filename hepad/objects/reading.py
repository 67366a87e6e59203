"""An input's collections as the content of its events, which the extraction turns into a feature table."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd
import vector

from hepad.core.errors import InputError
from hepad.data.location import format_names
from hepad.data.settings import InputSettings
from hepad.data.store import ColumnChunk, ColumnStore, ComputedContent
from hepad.objects.branches import Collection, find_collection, find_missing_momentum
from hepad.objects.columns import compute_object_columns
from hepad.objects.selection import select_objects
from hepad.objects.settings import KINDS, Kind, ObjectSettings

_PLAUSIBLE_PT = 0.5, 3000.0  # GeV, of the median object


@dataclass(frozen=True)
class ObjectLists(ComputedContent):
    """The collections of an input, and its missing momentum."""

    collections: dict[Kind, Collection]
    met_branches: dict[str, str]
    settings: ObjectSettings
    to_gev: float

    @property
    def names(self) -> list[str]:
        branches = [name for collection in self.collections.values() for name in collection.branches.values()]
        return list(dict.fromkeys([*branches, *self.met_branches.values()]))

    @property
    def mapping(self) -> dict[str, str]:
        mapping = {}
        for kind, collection in self.collections.items():
            mapping[f"{kind}s"] = ", ".join(collection.branches.values())
            mapping |= {f"{kind} ID": collection.identification.text} if collection.identification else {}
            mapping |= {"b tag": collection.b_tag.text} if collection.b_tag else {}
        return mapping | (
            {"missing momentum": ", ".join(self.met_branches.values())} if self.met_branches else {}
        )

    def convert_chunk(self, chunk: ColumnChunk) -> pd.DataFrame:
        objects = select_objects(chunk, self.collections, self.settings, self.to_gev)
        coordinates = {
            name: chunk.get_floats(branch) * (1 if name == "phi" else self.to_gev)
            for name, branch in self.met_branches.items()
        }
        met = vector.MomentumNumpy2D(coordinates) if coordinates else None
        return pd.DataFrame(compute_object_columns(objects, met, self.settings), copy=False)


@dataclass(frozen=True)
class ObjectTable(ComputedContent):
    """A feature table that hepad has made of objects."""

    columns: Sequence[str]

    @property
    def names(self) -> list[str]:
        return list(self.columns)

    @property
    def mapping(self) -> dict[str, str]:
        return {}

    def convert_chunk(self, chunk: ColumnChunk) -> pd.DataFrame:
        return pd.DataFrame({name: chunk.get_values(name) for name in self.columns}, copy=False)


def find_objects(
    store: ColumnStore, reading: InputSettings, is_feature_table: bool, settings: ObjectSettings
) -> ComputedContent:
    """Return the objects of `store`. Raises `InputError` if it has none, or they are in another unit."""
    lists = store.list_columns("list")
    if is_feature_table and "ht" in store.kinds:
        return ObjectTable([name for name in store.kinds if name != "event"])
    found = {
        kind: find_collection(store, kind, settings.get_collection(kind), settings.b_tag)
        for kind in KINDS
        if kind != "bjet"
    }
    collections: dict[Kind, Collection] = {
        kind: collection for kind, collection in found.items() if collection
    }
    if not collections:
        raise InputError(
            f"{store.path}: --objects finds no collection, such as Muon_pt, Muon_eta and Muon_phi, among "
            f"{format_names(lists or store.kinds)}; name one with a setting such as `objects.muons.prefix`"
        )
    if reading.check_unit:
        _require_plausible_unit(store, list(collections.values()), reading)
    return ObjectLists(
        collections, find_missing_momentum(store, settings.met_prefix), settings, reading.to_gev
    )


def _require_plausible_unit(
    store: ColumnStore, collections: list[Collection], reading: InputSettings
) -> None:
    names = list(dict.fromkeys(next(iter(collection.branches.values())) for collection in collections))
    head = store.read_head(names)
    momenta = np.abs(np.concatenate([head.get_flat_values(name) for name in names]))
    momenta = momenta[momenta > 0] * reading.to_gev
    low, high = _PLAUSIBLE_PT
    if len(momenta) and not low <= (median := np.median(momenta)) <= high:
        raise InputError(
            f"{store.path}: likely wrong units: the first objects' median momentum is {median:.4g} GeV; "
            f"set `input.unit: {'MeV' if median > high else 'GeV'}` (or `input.check_unit: false`)"
        )
