"""Column names: how a requested name matches a stored one, and which names mean weights or truth."""

import re
from collections.abc import Iterable
from fnmatch import fnmatchcase
from functools import cache
from pathlib import Path

from hepad.core.errors import InputError
from hepad.data.location import format_names

MAX_LISTED_COLUMNS = 40

_UNIT_SUFFIX = re.compile(r"\s*[\[(]gev[\])]$", re.IGNORECASE)
_WEIGHT = re.compile(
    r"weight(?!ed)|wgh?t|prescale|(^|[_./]|evt|event|mc|gen)_?wts?($|_)|(^|[./]|evt|event|mc)_?w$"
)
_NOT_WEIGHT = re.compile(r"sum_?(of_?)?w|_size$")  # sums over a sample, and lengths of lists
_TRUTH = re.compile(
    r"truth|label|(^|hadron_?|parton_?)flavou?r|(^|[_.])gen(jet|part)|(^|[_.])(true|gen|mc)_|(^|[_.])is_?(sig|bkg|background|qcd|mc|anomal)"
    r"|^(y|y_true|sig|signal|bkg|background|target|class|process|sample|dsid)(_?id)?$"
)
_IDENTIFIER = re.compile(
    r"(run|lumi(nosity)?_?(block|section|sec)?|ls|lbn?|event|evt)_?(number|num|nr|no|id)?"
)
_OBJECT_MOMENTUM = re.compile(
    r"(analysis)?(mu(on)?|el(ectron)?|lep|ph(oton)?|jet)s?(auxdyn)?[._:]p[tx]", re.IGNORECASE
)


def remove_unit(name: str) -> str:
    """Return `name` without surrounding spaces and a trailing `[GeV]`."""
    return _UNIT_SUFFIX.sub("", name.strip())


@cache
def is_weight_name(name: str) -> bool:
    """Return whether `name` is a usual name of event weights or prescales."""
    return bool(_WEIGHT.search(name.lower())) and not _NOT_WEIGHT.search(name.lower())


def is_truth_name(name: str) -> bool:
    """Return whether `name` suggests generator-level information or the event's class."""
    return _TRUTH.search(name.lower()) is not None


@cache
def is_event_number_name(name: str) -> bool:
    """Return whether `name`, which is that of an identifier, is that of the event number."""
    return re.search("event|evt", re.split("[.:]", name.lower())[-1]) is not None


def is_identifier_name(name: str) -> bool:
    """Return whether `name`, after its last dot or colon, is a usual name of run, block or event numbers."""
    return _IDENTIFIER.fullmatch(re.split("[.:]", name.lower())[-1]) is not None


def is_index_name(name: str) -> bool:
    """Return whether `name` is one that a saved row index of pandas gets."""
    return name in ("", "index") or name.startswith(("__index_level_", "Unnamed: "))


def is_object_momentum(name: str) -> bool:
    """Return whether `name` is a usual name of the pT or px of leptons, photons or small jets."""
    return _OBJECT_MOMENTUM.fullmatch(name) is not None


def format_objects_hint(unused_columns: Iterable[str]) -> str:
    """Return the end of an error message that names --objects, if `unused_columns` hold a collection."""
    name = next(filter(is_object_momentum, unused_columns), None)
    return f"; it has {name}, so --objects can search its leptons, photons and jets" if name else ""


def is_glob(pattern: str) -> bool:
    """Return whether `pattern` has fnmatch wildcards, apart from a trailing `[GeV]`."""
    return not set(remove_unit(pattern)).isdisjoint("*?[")


def match_glob(pattern: str, names: Iterable[str]) -> list[str]:
    """Return the `names` that match the fnmatch `pattern`, in any letter case."""
    return [name for name in names if fnmatchcase(name.lower(), pattern.lower())]


def find_column(path: Path | str, name: str, stored_names: Iterable[str]) -> str | None:
    """Return the one of `stored_names` that equals `name`, exactly or else in another letter case."""
    key = remove_unit(name).lower()
    matches = [stored for stored in stored_names if remove_unit(stored).lower() == key]
    if name in matches:
        return name
    if len(matches) > 1:
        raise InputError(f"{path}: {name} could be any of the columns {format_names(matches)}")
    return matches[0] if matches else None


def make_missing_column_error(path: Path | str, pattern: str, available: Iterable[str]) -> InputError:
    """Return the error for a name or glob `pattern` that matches none of the `available` columns."""
    cause = f"no column matches {pattern}" if is_glob(pattern) else f"no column {pattern}"
    return InputError(
        f"{path}: {cause}; the numeric columns are {format_names(available, MAX_LISTED_COLUMNS)}"
    )
