"""A HEPData table in YAML."""

from pathlib import Path

import yaml
from pydantic import ConfigDict

from hepad.core.errors import InputError
from hepad.core.settings import Settings
from hepad.data.hepdata.variables import DependentVariable, Row, make_dimension_error


class _YamlNode(Settings):
    """The part of HEPData's schema that a spectrum needs. Numbers are kept as text, as in a CSV file."""

    model_config = ConfigDict(extra="ignore", coerce_numbers_to_str=True)


class _YamlHeader(_YamlNode):
    name: str
    units: str | None = None

    def __str__(self) -> str:
        return f"{self.name} [{self.units}]" if self.units else self.name


class _YamlError(_YamlNode):
    symerror: str = ""
    asymerror: dict[str, str] | None = None

    def get_upward_error(self) -> str:
        return self.asymerror.get("plus", "") if self.asymerror else self.symerror


class _YamlEntry(_YamlNode):
    value: str = ""
    low: str | None = None
    high: str | None = None
    errors: list[_YamlError] | None = None

    def list_upward_errors(self) -> list[str]:
        return [error.get_upward_error() for error in self.errors or ()]


class _YamlVariable(_YamlNode):
    header: _YamlHeader
    values: list[_YamlEntry]
    qualifiers: list[_YamlEntry] | None = None


class _YamlTable(_YamlNode):
    independent_variables: list[_YamlVariable]
    dependent_variables: list[_YamlVariable]


def read_yaml_variables(path: Path) -> list[DependentVariable]:
    """Return the dependent variables of the one table in the YAML file `path`."""
    documents = yaml.safe_load_all(path.read_bytes())
    tables = [table for table in documents if isinstance(table, dict) and "dependent_variables" in table]
    if len(tables) != 1:
        raise InputError(
            f"{path}: {len(tables)} tables with `dependent_variables`; give the file of one HEPData table"
        )
    table = _YamlTable.validate_config(tables[0], str(path))
    if len(table.independent_variables) != 1:
        raise make_dimension_error(path, [str(axis.header) for axis in table.independent_variables])
    (axis,) = table.independent_variables
    if any(None in (edges.low, edges.high) for edges in axis.values):
        raise InputError(f"{path}: {axis.header} is not binned: each of its values needs `low` and `high`")
    variables = []
    for variable in table.dependent_variables:
        if len(variable.values) != len(axis.values):
            cause = f"has {len(variable.values)} values, but there are {len(axis.values)} bins"
            raise InputError(f"{path}: {variable.header} {cause}")
        rows = [
            Row(number, str(edges.low), str(edges.high), entry.value, entry.list_upward_errors())
            for number, (edges, entry) in enumerate(zip(axis.values, variable.values, strict=True), 1)
        ]
        qualifiers = tuple(qualifier.value for qualifier in variable.qualifiers or ())
        variables.append(DependentVariable(str(variable.header), qualifiers, str(axis.header), rows, None))
    return variables
