"""Which dependent variables of a HEPData table are the data and the background."""

import logging
import re
from collections.abc import Sequence
from pathlib import Path
from typing import Literal

from hepad.core.errors import InputError
from hepad.data.hepdata.variables import DependentVariable, strip_markup
from hepad.data.location import format_names

logger = logging.getLogger(__name__)

type _Role = Literal["data", "background", "ignored"]

_WORD = re.compile(r"[^\W\d_]+")
_NEUTRAL_WORDS = {"bin", "count", "counts", "entries", "event", "events", "in", "n", "number", "of", "per"}
_NEUTRAL_WORDS |= {"the", "total", "yield", "yields", "mev", "gev", "tev"}
_DATA_WORDS = {"data", "obs", "observed"}
_BACKGROUND_WORDS = {"background", "backgrounds", "bkg", "bkgd", "expected", "fit", "fitted", "predicted"}
_BACKGROUND_WORDS |= {"prediction", "sm"}
_BACKGROUND_MODIFIERS = {
    "b",
    "dijet",
    "estimate",
    "function",
    "model",
    "multijet",
    "only",
    "parameter",
    "post",
}
_BACKGROUND_MODIFIERS |= {"postfit", "qcd", "standard"}
_DERIVED_WORDS = {"error", "pull", "pulls", "ratio", "residual", "residuals", "significance", "uncertainty"}


def select_variables(
    path: Path, variables: Sequence[DependentVariable], selectors: Sequence[str]
) -> list[DependentVariable]:
    """Return the observed counts among the `variables` of `path`, followed by the background if there is one.

    `selectors` names them, each by its number from 1 or by a part of its label. If it is empty, the labels
    must identify them. Raises InputError, with the choices, if they do not.
    """
    labels = _make_labels(variables)
    indices = [_find_variable(path, labels, selector) for selector in selectors] or _infer_roles(path, labels)
    if len(indices) > 2 or len(set(indices)) < len(indices):
        raise _make_selection_error(path, labels, "expected one variable, or two different ones")
    return [variables[index] for index in indices]


def _make_labels(variables: Sequence[DependentVariable]) -> list[str]:
    """Return each variable's header, followed by the qualifiers that not all variables have."""
    common = set.intersection(*(set(variable.qualifiers) for variable in variables))
    return [
        " ".join([variable.header, *(value for value in variable.qualifiers if value not in common)])
        for variable in variables
    ]


def _find_variable(path: Path, labels: list[str], selector: str) -> int:
    if selector.isdecimal() and 1 <= int(selector) <= len(labels):
        return int(selector) - 1
    matches = [index for index, label in enumerate(labels) if selector.lower() == label.lower()]
    if not matches and not selector.isdecimal():
        matches = [index for index, label in enumerate(labels) if selector.lower() in label.lower()]
    if len(matches) != 1:
        raise _make_selection_error(path, labels, f"{selector!r} matches {len(matches)} dependent variables")
    return matches[0]


def _infer_roles(path: Path, labels: list[str]) -> list[int]:
    """Return the indices of the data and any background among `labels`.

    Every label must have a clear role: one left out could be a component of the background.
    """
    word_sets = [set(_WORD.findall(strip_markup(label))) - _NEUTRAL_WORDS for label in labels]
    if len(labels) == 1 and word_sets[0].isdisjoint({"signal", *_BACKGROUND_WORDS, *_DERIVED_WORDS}):
        return [0]
    common_words = set.intersection(*word_sets) - _DATA_WORDS
    roles = [_infer_role(words - common_words) for words in word_sets]
    if None in roles or roles.count("data") != 1 or roles.count("background") > 1:
        raise _make_selection_error(path, labels, "the labels do not identify the data and the background")
    indices = {role: roles.index(role) for role in ("data", "background") if role in roles}
    choices = " and ".join(f"{labels[index]!r} as the {role}" for role, index in indices.items())
    logger.warning("%s: reading %s", path, choices)
    return list(indices.values())


def _infer_role(words: set[str]) -> _Role | None:
    """Return the role of a label with these `words`. An unknown word could name a region or a signal."""
    if words & _DERIVED_WORDS or ("signal" in words and words.isdisjoint({"region", *_DATA_WORDS})):
        return "ignored"
    if words and words <= _DATA_WORDS:
        return "data"
    if words & _BACKGROUND_WORDS and words <= _BACKGROUND_WORDS | _BACKGROUND_MODIFIERS:
        return "background"
    return None


def _make_selection_error(path: Path, labels: list[str], cause: str) -> InputError:
    choices = format_names((f"{number} = {label}" for number, label in enumerate(labels, 1)), max_count=30)
    return InputError(
        f"{path}: {cause}; choose by number or name, as FILE:DATA or FILE:DATA,BACKGROUND, from {choices}"
    )
