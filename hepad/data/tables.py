"""Jet tables: conversion from the LHC Olympics' or hepad's column names to validated jet features."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache
from pathlib import Path

import numpy as np
import pandas as pd

from hepad.core.errors import InputError
from hepad.core.types import Array
from hepad.data.events import MAX_ETA, MAX_MOMENTUM, MAX_PHI, convert_to_polar
from hepad.data.location import SourceLocation, format_names
from hepad.data.names import MAX_LISTED_COLUMNS, is_truth_name
from hepad.data.store import ColumnChunk

MAX_JETS = 3
GROOMED_MASS = "groomed mass"  # the key of the declared column, which no stored feature can have
UNGROOMED_MASS = "ungroomed_mass"  # the feature that holds the four-momentum's mass where `mass` is groomed
FOURTH_JET_FEATURES = ("pt", "eta", "phi", "mass", "nconst")
FOURTH_JET_COLUMNS = tuple(f"jet4_{feature}" for feature in FOURTH_JET_FEATURES)
ACTIVITY_COLUMNS = ("outside_nconst", "outside_pt")  # of the particles outside the two leading jets
MISSING_MOMENTUM_COLUMNS = ("missing_pt", "missing_phi")
# A jet table may lack any of these.
EVENT_COLUMNS = (*ACTIVITY_COLUMNS, *MISSING_MOMENTUM_COLUMNS, *FOURTH_JET_COLUMNS)

_HEPAD_NAME = re.compile(r"jet(?P<jet>[0-3])_(?P<feature>\w+)")
_OLYMPICS_NAME = re.compile(r"(?P<feature>\w+?)(?<!j\d)_?j(?P<jet>[0-3])")  # mj1j2 belongs to neither jet
_CARTESIAN = ("px", "py", "pz")
_POLAR = ("pt", "eta", "phi")
_IN_GEV = (*_CARTESIAN, "pt", "mass", "energy", "msoftdrop", GROOMED_MASS)
_ALIASES = {"m": "mass", "e": "energy", "nconstituents": "nconst"}
_MASS_ROUNDING = 1e-3  # relative to the jet's pT, in single precision

type JetColumns = dict[str, str]  # the stored name of each feature
type Jet = dict[str, Array]


@dataclass(frozen=True)
class JetTable:
    """The columns of a table of two or three jets."""

    jets: list[JetColumns]
    dijet_mass: str | None  # set if the momenta are incomplete
    jet_count: str | None
    to_gev: float
    event_columns: dict[str, str]  # the stored name of each of EVENT_COLUMNS that the table has
    has_unnormalised_taus: bool = False

    @property
    def tau1_names(self) -> list[str]:
        """The columns of tau1, of the jets whose pT is known."""
        return [jet["tau1"] for jet in self.jets if "tau1" in jet and ("pt" in jet or _has_momentum(jet))]

    @property
    def names(self) -> list[str]:
        """The columns to read."""
        jet_names = [name for jet in self.jets for name in jet.values()]
        return [*jet_names, *filter(None, [self.dijet_mass, self.jet_count]), *self.event_columns.values()]

    def convert_chunk(self, chunk: ColumnChunk) -> pd.DataFrame:
        """Return the jets of `chunk` under hepad's column names, in GeV and in descending pT."""
        table, mjj = {}, None
        if self.dijet_mass:
            mjj = chunk.get_floats(self.dijet_mass) * self.to_gev
            table["mjj"] = mjj = np.where(np.isfinite(mjj), mjj, np.nan)
        jets = []
        for columns in self.jets:
            values = {feature: chunk.get_floats(name) for feature, name in columns.items()}
            jet = validate_jet(values, columns, chunk.location, self.to_gev, mjj)
            jets.append(normalise_taus(jet, self.to_gev) if self.has_unnormalised_taus else jet)
        # A stored mjj belongs to the first two jets, so a third cannot take the position of either.
        if all("pt" in jet for jet in jets) and (mjj is None or len(jets) == 2):
            jets = _sort_by_pt(jets, chunk.location)
        table |= name_jet_features(jets)
        if self.jet_count:
            counts = chunk.get_floats(self.jet_count)
            table["n_jets"] = chunk.location.convert_to_integers(self.jet_count, counts, 2**53)
        for column, name in self.event_columns.items():
            stored = chunk.get_floats(name)
            chunk.location.require(np.isfinite(stored), name, stored, "but must be a finite number")
            table[column] = stored * self.to_gev if column.endswith(_IN_GEV) else stored
        return pd.DataFrame(table, copy=False)


@cache  # a padded event has thousands of columns, which are classified whenever a file is opened
def is_jet_column(name: str) -> bool:
    """Return whether `name` has the form `jet1_<feature>` or `<feature>j1`."""
    return any(pattern.fullmatch(name.lower()) for pattern in (_HEPAD_NAME, _OLYMPICS_NAME))


def is_truth_feature(feature: str) -> bool:
    """Return whether the jet `feature` is named like truth information. A jet's `y` is its rapidity."""
    return feature != "y" and is_truth_name(feature)


def normalise_feature(feature: str) -> str:
    """Return hepad's name for the jet `feature`, such as `mass` for `M`."""
    return _ALIASES.get(feature.lower(), feature.lower())


def name_jet_features(jets: Sequence[Jet]) -> dict[str, Array]:
    """Return the features of `jets` under the names `jet1_<feature>`, `jet2_<feature>` and so on."""
    return {f"jet{n}_{feature}": values for n, jet in enumerate(jets, 1) for feature, values in jet.items()}


def find_jet_table(path: Path | str, names: Sequence[str], to_gev: float) -> JetTable:
    """Return the jet table among the columns `names` of the input `path`, or raise if it is incomplete."""
    hepad_jets, olympics_jets = (_group_by_jet(path, names, style) for style in (_HEPAD_NAME, _OLYMPICS_NAME))
    has_hepad_names = any("mass" in jet for jet in hepad_jets) or not any(olympics_jets)
    numbered, others = (hepad_jets, olympics_jets) if has_hepad_names else (olympics_jets, hepad_jets)
    first = 0 if numbered[0].keys() & {"pt", "px", "mass"} else 1
    for feature in sorted(others[first].keys() & others[first + 1].keys()):
        for jet, other in zip(numbered, others, strict=True):
            jet |= {feature: other[feature]} if jet and feature in other and feature not in jet else {}
    jets = numbered[first : first + MAX_JETS]
    jets = jets if jets[2] else jets[:2]
    lowercase = {name.lower(): name for name in names}
    dijet_mass = None if all(map(_has_momentum, jets[:2])) else lowercase.get("mjj")
    for number, jet in enumerate(jets, first):
        systems = (_POLAR, _CARTESIAN) if has_hepad_names else (_CARTESIAN, _POLAR)
        momentum = () if dijet_mass else max(systems, key=lambda system: len(jet.keys() & system))
        for feature in (*momentum, "mass"):
            if feature not in jet and not (feature == "mass" and "energy" in jet and momentum):
                olympics_name = f"{'m' if feature == 'mass' else feature}j{number}"
                raise InputError(
                    f"{path}: no column {f'jet{number}_{feature}' if has_hepad_names else olympics_name}; "
                    "a jet table needs each jet's mass, and its momentum or else mjj. Map other names "
                    "with the setting `columns`, or hunt in any column with --mass"
                )
    event_columns = {column: lowercase[column] for column in EVENT_COLUMNS if column in lowercase}
    if first == 0 or len(jets) < MAX_JETS:
        event_columns = {key: name for key, name in event_columns.items() if key not in FOURTH_JET_COLUMNS}
    return JetTable(jets, dijet_mass, lowercase.get("n_jets"), to_gev, event_columns)


def validate_jet(
    values: Jet, names: JetColumns, location: SourceLocation, to_gev: float, mjj: Array | None = None
) -> Jet:
    """Return one jet's features in GeV and polar coordinates, and 0 where the jet is absent.

    `values` are the stored features and `names` their columns. `mjj` is given if the momenta are incomplete;
    where it is not positive, the event cannot be hunted and its features may be missing.
    """
    jet = {}
    for feature, column in values.items():
        if mjj is not None:
            column = np.where((mjj > 0) | (np.isfinite(column) & (column >= 0)), column, 0.0)
        location.require(np.isfinite(column), names[feature], column, "but must be a finite number")
        jet[feature] = column * (to_gev if feature in _IN_GEV else 1.0)
    if _has_momentum(jet):
        if not jet.keys() >= {*_POLAR}:
            jet.update(zip(_POLAR, convert_to_polar(*(jet[feature] for feature in _CARTESIAN)), strict=True))
        jet = {feature: column for feature, column in jet.items() if feature not in _CARTESIAN}
    if "mass" not in jet:
        square = jet["energy"] ** 2 - (jet["pt"] * np.cosh(jet["eta"])) ** 2
        jet["mass"] = np.sign(square) * np.sqrt(np.abs(square))
    is_present = jet["pt"] != 0 if "pt" in jet else np.ones(len(jet["mass"]), bool)
    order = dict.fromkeys([*(feature for feature in (*_POLAR, "mass") if feature in jet), *jet])
    jet = {feature: np.where(is_present, jet[feature], 0.0) for feature in order}
    _require_physical(jet, names, location, jet["pt"] if mjj is None else np.fmax(mjj, 0))
    jet["mass"] = np.maximum(jet["mass"], 0.0)
    if GROOMED_MASS in jet:
        jet[UNGROOMED_MASS] = jet["mass"]
        jet["mass"] = np.maximum(jet.pop(GROOMED_MASS), 0.0)  # NanoAOD has -1 where grooming leaves nothing
    return jet


def mark_groomed_mass(path: Path | str, columns: JetColumns, feature: str) -> JetColumns:
    """Return `columns`, those of one jet of the input `path`, with `feature` under the key GROOMED_MASS."""
    key = normalise_feature(feature)
    if key not in columns or key in (*_POLAR, *_CARTESIAN, "energy"):
        raise InputError(
            f"{path}: `groomed_mass` is {feature}, which is no mass of every jet; "
            f"the jets' features are {format_names(columns, MAX_LISTED_COLUMNS)}"
        )
    retained = {name: column for name, column in columns.items() if name != key or key == "mass"}
    return retained | {GROOMED_MASS: columns[key]}


def normalise_taus(jet: Jet, to_gev: float) -> Jet:
    """Return the validated `jet` with its taus, in the input's unit, divided by its pT if it has one."""
    if "pt" not in jet:
        return jet
    scale = to_gev / np.where(jet["pt"] > 0, jet["pt"], 1)
    return jet | {name: column * scale for name, column in jet.items() if re.fullmatch(r"tau\d", name)}


def _group_by_jet(path: Path | str, names: Sequence[str], style: re.Pattern[str]) -> list[JetColumns]:
    """Return the columns that are named in this `style`, for the jet numbers 0 to 3."""
    jets: list[JetColumns] = [{} for _ in range(MAX_JETS + 1)]
    for name in names:
        if (match := style.fullmatch(name.lower())) and not is_truth_feature(match["feature"]):
            jet, feature = jets[int(match["jet"])], normalise_feature(match["feature"])
            if feature in jet:
                raise InputError(f"{path}: the columns {jet[feature]} and {name} name the same feature")
            jet[feature] = name
    return jets


def _has_momentum(jet: Jet | JetColumns) -> bool:
    return jet.keys() >= {*_POLAR} or jet.keys() >= {*_CARTESIAN}


def _require_physical(jet: Jet, names: JetColumns, location: SourceLocation, momentum_scale: Array) -> None:
    in_gev = f"from 0 to {MAX_MOMENTUM:g} GeV"
    for feature, low, high, rule in (
        ("pt", 0, MAX_MOMENTUM, in_gev),
        ("eta", -MAX_ETA, MAX_ETA, f"within +-{MAX_ETA:g}"),
        ("phi", -MAX_PHI, MAX_PHI, "in radians, within +-2 pi"),
        ("mass", -_MASS_ROUNDING * momentum_scale, MAX_MOMENTUM, in_gev),
    ):
        if feature in jet:
            values, name = jet[feature], names.get(feature, f"a jet's {feature}")
            location.require((values >= low) & (values <= high), name, values, f"but must be {rule}")


def _sort_by_pt(jets: list[Jet], location: SourceLocation) -> list[Jet]:
    pt = np.stack([jet["pt"] for jet in jets])
    if (pt[:-1] >= pt[1:]).all():
        return jets
    order = np.argsort(-pt, axis=0, kind="stable")
    return [
        {feature: _gather_feature(jets, feature, jet_indices, location) for feature in jet}
        for jet, jet_indices in zip(jets, order, strict=True)
    ]


def _gather_feature(jets: list[Jet], feature: str, jet_indices: Array, location: SourceLocation) -> Array:
    """Return `feature` of jet `jet_indices[i]` for each event i."""
    values = np.choose(jet_indices, [jet.get(feature, np.nan) for jet in jets])
    if np.isnan(values).any():
        cause = f"the jets are not in descending pT, and cannot be swapped because only some have {feature}"
        raise location.make_error(int(np.argmax(np.isnan(values))), cause)
    return values
