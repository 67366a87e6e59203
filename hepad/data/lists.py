"""Collections of particles or jets, stored as a list column for each quantity."""

import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass

import numpy as np
import pandas as pd

from hepad.core.errors import InputError
from hepad.core.types import Array
from hepad.data.events import Particles
from hepad.data.location import format_names
from hepad.data.names import match_glob
from hepad.data.settings import GEV_PER_MEV, Branches, ColumnRequest, InputSettings
from hepad.data.store import ColumnChunk, ColumnStore, ListColumn
from hepad.data.tables import (
    MAX_JETS,
    is_truth_feature,
    name_jet_features,
    normalise_feature,
    normalise_taus,
    validate_jet,
)

_DELPHES = (
    Branches(pt="EFlowTrack.PT", eta="EFlowTrack.Eta", phi="EFlowTrack.Phi", mass="EFlowTrack.Mass"),
    Branches(pt="EFlowPhoton.ET", eta="EFlowPhoton.Eta", phi="EFlowPhoton.Phi"),
    Branches(pt="EFlowNeutralHadron.ET", eta="EFlowNeutralHadron.Eta", phi="EFlowNeutralHadron.Phi"),
)
_PARTICLE_PREFIXES = ("PFCands_", "PFCands.", "PFCand_", "PFCand.", "particles.", "particles_")
_XAOD_JET_PREFIXES = ("AnalysisLargeRJetsAuxDyn.", "AnalysisLargeRJetsAuxDyn:")  # always in MeV
_JET_PREFIXES = ("FatJet_", "FatJet.", *_XAOD_JET_PREFIXES, "jets.", "jets_")
_JET_RADII = {"FatJet_": 0.8} | dict.fromkeys(_XAOD_JET_PREFIXES, 1.0)  # NanoAOD's and PHYSLITE's
# Other fields of a standard jet collection include indices, flags and generator-level information.
_STANDARD_JET_FEATURES = ("tau1", "tau2", "tau3", "tau4", "nconst")
_JET_BRANCH = re.compile(r"jets?(ak\d+|auxdyn)?[._:]?p[tx]$", re.IGNORECASE)
_MIN_JET_MASS = 5.0  # GeV; above any stable particle's
_MIN_JET_MASS_OVER_PT = 0.01  # above the rounding error of E^2 - p^2
_MAX_JET_COUNT = 15  # typical of an event; it has several times as many particles


@dataclass(frozen=True)
class ParticleLists:
    """Particle collections, which are merged event by event."""

    collections: tuple[Branches, ...]
    to_gev: float

    @property
    def names(self) -> list[str]:
        """The columns to read."""
        return [name for branches in self.collections for name in branches.named.values()]

    def convert_chunk(self, chunk: ColumnChunk) -> Particles:
        """Return the particles of `chunk`, in GeV."""
        from hepad.data.particles import ParticleCollection, merge_collections  # imports Numba

        collections = [
            ParticleCollection(*read_lists(chunk, branches.named)) for branches in self.collections
        ]
        return merge_collections(collections, chunk.location, self.to_gev)


@dataclass(frozen=True)
class JetLists:
    """A collection of jets that are already clustered."""

    branches: dict[str, str]  # the stored name of each feature
    to_gev: float
    selection_fields: tuple[str, ...] = ()  # those of `branches` that are read only for the selection
    radius: float | None = None  # if the format fixes it
    has_unnormalised_taus: bool = False

    @property
    def names(self) -> list[str]:
        """The columns to read."""
        return list(self.branches.values())

    @property
    def tau1_names(self) -> list[str]:
        """The column of tau1, if there is one."""
        return [self.branches["tau1"]] if "tau1" in self.branches else []

    def convert_chunk(self, chunk: ColumnChunk) -> pd.DataFrame:
        """Return the jets of `chunk` in descending pT. Those after the third have only pT and eta."""
        counts, values = read_lists(chunk, self.branches)
        pt = _get_pt(values)
        # An invalid pT is sorted first, so that it is reported.
        order = np.lexsort((-np.where(pt >= 0, pt, np.inf), np.repeat(np.arange(len(counts)), counts)))
        starts, jets = np.cumsum(counts) - counts, []
        for rank in range(max(MAX_JETS, counts.max())):
            is_present = counts > rank
            indices = order[starts[is_present] + rank]
            jet = {feature: np.zeros(len(counts)) for feature in values}
            for feature in values if rank < MAX_JETS else values.keys() & {"pt", "eta", "px", "py", "pz"}:
                jet[feature][is_present] = values[feature][indices]
            if rank >= MAX_JETS:
                jet["mass"] = np.zeros(len(counts))
            jet = validate_jet(jet, self.branches, chunk.location, self.to_gev)
            jet = normalise_taus(jet, self.to_gev) if self.has_unnormalised_taus else jet
            jets.append(jet if rank < MAX_JETS else {"pt": jet["pt"], "eta": jet["eta"]})
        return pd.DataFrame(name_jet_features(jets), copy=False)


def find_mapped_lists(store: ColumnStore, settings: InputSettings) -> ParticleLists | JetLists:
    """Return the collections of `store` that `settings.branches` or `settings.jet_branches` name."""
    if settings.jet_branches:
        _require_branches(store, settings.jet_branches.values())
        branches = {normalise_feature(feature): name for feature, name in settings.jet_branches.items()}
        return JetLists(branches, settings.to_gev)
    particles = ParticleLists(settings.branches, settings.to_gev)
    _require_branches(store, particles.names)
    for collection in () if settings.recluster else settings.branches:
        if _contains_jets(store, collection, settings.to_gev):
            raise InputError(
                f"{store.path}: {collection.pt or collection.px} holds jets, but `branches` is for "
                "particles; map them and their substructure under `jet_branches` (or set `recluster: true`)"
            )
    return particles


def find_standard_particles(store: ColumnStore, settings: InputSettings) -> ParticleLists | None:
    """Return the Delphes, PFNano or NanoAOD particles of `store`, or None if there are none to cluster."""
    # NanoAOD's PFCand holds only the constituents of some FatJets, without the jets' calibration.
    if _find_fields(store, "PFCand_") and _make_branches(_find_fields(store, "FatJet_")):
        return None
    if _DELPHES[0].pt in store.kinds:
        # Older Delphes versions store no track mass.
        collections = [c if c.mass in store.kinds else c.model_copy(update={"mass": None}) for c in _DELPHES]
        particles = ParticleLists(tuple(collections), settings.to_gev)
        _require_branches(store, particles.names)
        return particles
    for prefix in _PARTICLE_PREFIXES:
        if branches := _make_branches(_find_fields(store, prefix)):
            return ParticleLists((branches,), settings.to_gev)
    return None


def find_other_lists(
    store: ColumnStore, settings: InputSettings, request: ColumnRequest
) -> ParticleLists | JetLists | None:
    """Return the standard jet collection of `store`, or else the particles or jets with no prefix, or None.

    Jets have the standard features, and any field that `request` names as `jet1_<field>`.
    """
    for prefix in (*_JET_PREFIXES, ""):
        fields = _find_fields(store, prefix)
        if (branches := _make_branches(fields)) is None:
            continue
        if not prefix and "tau1" not in fields and not _contains_jets(store, branches, settings.to_gev):
            return ParticleLists((branches,), settings.to_gev)
        kinematics = {normalise_feature(key): name for key, name in branches.named.items() if key != "weight"}
        if not fields.keys() & {"mass", "energy"}:
            raise InputError(f"{store.path}: no branch {prefix}mass; jets need a mass or an energy")
        kinematics |= {"mass": fields["mass"]} if "mass" in fields else {"energy": fields["energy"]}
        standard_features = (*_STANDARD_JET_FEATURES, normalise_feature(settings.groomed_mass or ""))
        features = {
            feature: name
            for feature, name in fields.items()
            if feature in standard_features or _is_requested(feature, request.patterns)
        }
        feature_patterns = [name for name in request.patterns if name not in request.selection_columns]
        selection_fields = tuple(
            feature
            for feature in features
            if feature not in (*kinematics, *_STANDARD_JET_FEATURES)
            and not _is_requested(feature, feature_patterns)
        )
        to_gev = GEV_PER_MEV if prefix in _XAOD_JET_PREFIXES else settings.to_gev
        return JetLists(kinematics | features, to_gev, selection_fields, _JET_RADII.get(prefix))
    return None


def _is_requested(feature: str, patterns: Iterable[str]) -> bool:
    names = [f"jet{number}_{feature}" for number in range(1, MAX_JETS + 1)]
    return not is_truth_feature(feature) and any(match_glob(pattern, names) for pattern in patterns)


def _find_fields(store: ColumnStore, prefix: str) -> dict[str, str]:
    """Return the list columns that start with `prefix`, by the normalised remainder of their names."""
    names = [name for name in store.list_columns("list") if name.lower().startswith(prefix.lower())]
    return {normalise_feature(name[len(prefix) :]): name for name in names}


def _make_branches(fields: Mapping[str, str]) -> Branches | None:
    """Return the four-momentum and PUPPI weight among `fields`, or None if the momentum is incomplete."""
    polar, cartesian = ("pt", "eta", "phi"), ("px", "py", "pz")
    has_cartesian = fields.keys() >= {*cartesian}
    if fields.keys() >= {*polar} and ("mass" in fields or not has_cartesian):
        values = {quantity: fields.get(quantity) for quantity in (*polar, "mass")}
    elif has_cartesian:
        values = {quantity: fields.get(quantity) for quantity in cartesian} | {"e": fields.get("energy")}
    else:
        return None
    return Branches(**values, weight=fields.get("puppiweight"))


def _require_branches(store: ColumnStore, names: Iterable[str]) -> None:
    for name in names:
        if name not in store.kinds:
            raise InputError(f"{store.path}: no branch {name}; found {format_names(store.kinds)}")


def _contains_jets(store: ColumnStore, branches: Branches, to_gev: float) -> bool:
    """Return whether the first events have few objects, which are heavy or are named as jets."""
    counts, values = read_lists(store.read_head(list(branches.named.values())), branches.named)
    if not counts.any() or np.median(counts[counts > 0]) > _MAX_JET_COUNT:
        return False
    if _JET_BRANCH.search(branches.pt or branches.px or ""):
        return True
    pt, mass = _get_pt(values), values.get("mass", 0.0)
    if "e" in values:
        mass = np.sqrt(np.fmax(values["e"] ** 2 - pt**2 - values["pz"] ** 2, 0))
    is_heavy = (mass * to_gev > _MIN_JET_MASS) & (mass > _MIN_JET_MASS_OVER_PT * pt)
    return bool(pt[is_heavy].sum() > pt.sum() / 2)


def _get_pt(values: Mapping[str, Array]) -> Array:
    return values["pt"] if "pt" in values else np.hypot(values["px"], values["py"])


def read_lists(chunk: ColumnChunk, names: Mapping[str, str]) -> tuple[Array, dict[str, Array]]:
    """Return the list lengths and each quantity's flat values, which are 0 where pT or px is null."""
    lists = {}
    for quantity, name in names.items():
        if not isinstance(column := chunk.columns[name], ListColumn):
            raise InputError(
                f"{chunk.location.path}: the branch {name} does not hold a list of numbers for each event"
            )
        lists[quantity] = column
    first = "pt" if "pt" in names else "px"
    counts, _, is_null = lists[first]
    for quantity, column in lists.items():
        name, rule = f"the length of {names[quantity]}", f"unlike that of {names[first]}"
        chunk.location.require(column.counts == counts, name, column.counts, rule)
    return counts, {quantity: np.where(is_null, 0.0, column.values) for quantity, column in lists.items()}
