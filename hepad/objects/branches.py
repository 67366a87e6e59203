"""Finding each collection's branches in NanoAOD, Delphes, ATLAS ntuples or awkward arrays."""

import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass

from hepad.analysis.expression import Expression, join_conditions, parse_expression
from hepad.core.errors import InputError
from hepad.data.location import format_names
from hepad.data.names import find_column, is_truth_name
from hepad.data.store import ColumnStore
from hepad.objects.settings import CollectionSettings, Kind

_PREFIXES: dict[Kind, str] = {
    "muon": r"muons?|mu|AnalysisMuonsAuxDyn",
    "electron": r"electrons?|el|ele|AnalysisElectronsAuxDyn",
    "photon": r"photons?|ph|AnalysisPhotonsAuxDyn",
    "jet": r"jets?|AnalysisJetsAuxDyn",
    "fatjet": r"fatjets?|ljets?|largeRjets?|AnalysisLargeRJetsAuxDyn",
}
_LEPTON_PREFIX = "lep_"  # ATLAS's open data hold both flavours in one collection
_LEPTON_TYPES = {"muon": "abs(type) == 13", "electron": "abs(type) == 11"}
_MET_PREFIXES = ("met_", "met.", "missinget.", "puppimet_")  # in the order of preference
_MET_MAGNITUDES = ("pt", "et", "met")
_FIELD_SYNONYMS = {"m": "mass", "energy": "e"}
_COORDINATES = (("pt", "eta", "phi"), ("px", "py", "pz"))
# Each of these is required where the collection has its field.
_IDENTIFICATION: dict[Kind, tuple[str, ...]] = {
    "muon": ("mediumId > 0", "pfRelIso04_all < 0.25"),
    "electron": ("cutBased >= 2",),
    "photon": ("cutBased >= 1", "electronVeto > 0", "isTightID > 0"),
    "jet": ("jetId >= 2", "ID > 0"),
    "fatjet": ("jetId >= 2",),
}
# The first of these whose field the jets have is the b tag.
_B_TAGS = (
    "btagDeepFlavB > 0.3",
    "btagPNetB > 0.25",
    "btagDeepB > 0.5",
    "btagCSVV2 > 0.85",
    "MV2c10 > 0.82",
    "btag_quantile >= 3",
    "btag > 0.5",
)


@dataclass(frozen=True)
class Collection:
    """The branches of one kind of object, and the conditions on them."""

    branches: dict[str, str]  # the stored name of each field that is read, by its name in lower case
    identification: Expression | None
    b_tag: Expression | None


def find_collection(
    store: ColumnStore, kind: Kind, settings: CollectionSettings, b_tag: str | None = None
) -> Collection | None:
    """Return the collection of `kind` in `store`, or None if it has none. `b_tag` replaces the default."""
    lists = store.list_columns("list")
    prefix = settings.prefix or _find_prefix(store, kind)
    if prefix is None:
        return None
    fields = _list_fields(lists, prefix)
    if (coordinates := _find_coordinates(fields)) is None:
        raise InputError(
            f"{store.path}: objects.{kind}s.prefix: no list branches of pt, eta and phi, or px, py and pz, "
            f"start with {prefix}; found {format_names(lists)}"
        )
    conditions = [settings.select] if settings.select else _list_applicable(_IDENTIFICATION[kind], fields)
    if prefix.lower() == _LEPTON_PREFIX and kind in _LEPTON_TYPES:
        conditions.append(_LEPTON_TYPES[kind])
    if kind == "jet":
        b_tag = b_tag or next(iter(_list_applicable(_B_TAGS, fields)), None)
    texts = join_conditions(*conditions), b_tag if kind == "jet" else None
    identification, tag = (parse_expression(text) if text else None for text in texts)
    selected = [name for expression in (identification, tag) if expression for name in expression.columns]
    for name in selected:
        if name.lower() not in fields:
            raise InputError(f"{store.path}: no branch {prefix}{name}; the fields are {format_names(fields)}")
        if is_truth_name(name):
            raise InputError(f"{store.path}: {prefix}{name} is truth information, which a hunt may not use")
    optional = ["mass" if "mass" in fields else "e"]
    if kind in _LEPTON_TYPES:
        optional.append("charge")
    names = [*coordinates, *(name for name in optional if name in fields), *map(str.lower, selected)]
    return Collection({name: fields[name] for name in names}, identification, tag)


def find_missing_momentum(store: ColumnStore, prefix: str | None) -> dict[str, str]:
    """Return the branches of `pt` and `phi`, or `px` and `py`, of the missing momentum; or none."""
    for candidate in [prefix] if prefix else _MET_PREFIXES:
        fields = _list_fields(store.kinds, candidate)
        bare_name = find_column(store.path, candidate[:-1], store.list_columns("number"))  # such as `met`
        magnitude = next((fields[name] for name in _MET_MAGNITUDES if name in fields), bare_name)
        if magnitude and "phi" in fields:
            return {"pt": magnitude, "phi": fields["phi"]}
        if fields.keys() >= {"px", "py"}:
            return {"px": fields["px"], "py": fields["py"]}
    if prefix:
        raise InputError(
            f"{store.path}: objects.met_prefix: no pt and phi, or px and py, start with {prefix}"
        )
    return {}


def _find_prefix(store: ColumnStore, kind: Kind) -> str | None:
    lists = store.list_columns("list")
    pattern = re.compile(f"({_PREFIXES[kind]})[._:]", re.IGNORECASE)
    candidates = dict.fromkeys(match[0] for match in map(pattern.match, lists) if match)
    prefixes = [prefix for prefix in candidates if _find_coordinates(_list_fields(lists, prefix))]
    if len({prefix.lower() for prefix in prefixes}) > 1:
        raise InputError(
            f"{store.path}: {kind}s could be any of {format_names(prefixes)}; set `objects.{kind}s.prefix`"
        )
    leptons = _list_fields(lists, _LEPTON_PREFIX)
    if not prefixes and kind in _LEPTON_TYPES and "type" in leptons and _find_coordinates(leptons):
        return _LEPTON_PREFIX
    return next(iter(prefixes), None)


def _list_fields(names: Iterable[str], prefix: str) -> dict[str, str]:
    """Return those of `names` that start with `prefix`, by the rest of their names in lower case."""
    fields = {name[len(prefix) :].lower(): name for name in names if name.lower().startswith(prefix.lower())}
    return {standard: fields[name] for name, standard in _FIELD_SYNONYMS.items() if name in fields} | fields


def _find_coordinates(fields: Mapping[str, str]) -> Sequence[str] | None:
    return next((names for names in _COORDINATES if fields.keys() >= {*names}), None)


def _list_applicable(conditions: Sequence[str], fields: Mapping[str, str]) -> list[str]:
    return [text for text in conditions if parse_expression(text).columns[0].lower() in fields]
