"""The masses that a user names: columns, or expressions such as `average=(jet1_mass+jet2_mass)/2`."""

import re
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass

from hepad.analysis.expression import parse_arithmetic
from hepad.core.errors import InputError
from hepad.data.settings import Formula

MAX_MASSES = 200

_ASSIGNMENT = re.compile(r"\s*(?P<name>[^\W\d]\w*)\s*=(?!=)(?P<expression>.*)", re.DOTALL)


@dataclass(frozen=True)
class MassDefinition:
    """A column of the feature table, and its formula unless it is read from the input."""

    name: str
    formula: Formula | None = None


def parse_mass(text: str) -> MassDefinition:
    """Parse `NAME=EXPRESSION`, an expression, or the name of a column, which may hold any character.

    Raises `InputError` if the expression after `NAME=` is malformed.
    """
    if match := _ASSIGNMENT.fullmatch(text):
        expression = parse_arithmetic(match["expression"])
        formula = Formula(match["name"], expression.columns, expression.compute_values)
        return MassDefinition(match["name"], formula)
    with suppress(InputError):  # such as the column `M [GeV]`
        expression = parse_arithmetic(text)
        if expression.columns != (text,):
            formula = Formula(text, expression.columns, expression.compute_values, may_be_column=True)
            return MassDefinition(text, formula)
    return MassDefinition(text)


def parse_masses(texts: Sequence[str]) -> list[MassDefinition]:
    """Parse each of `texts`. Raises `InputError` for too many, or if a name is ambiguous."""
    if len(texts) > MAX_MASSES:
        raise InputError(f"{len(texts)} masses, above the limit of {MAX_MASSES}")
    masses = [parse_mass(text) for text in texts]
    names = [mass.name for mass in masses]
    formulas = [mass.formula for mass in masses if mass.formula]
    operands = {column for formula in formulas for column in formula.columns}
    if repeated := [name for name in names if names.count(name) > 1]:
        raise InputError(f"two masses have the name {repeated[0]}")
    if redefined := [formula.name for formula in formulas if formula.name in {"event", *operands}]:
        raise InputError(f"{redefined[0]} is both an expression's name and a column; choose another name")
    return masses
