"""The settings that say what to search in a table."""

from dataclasses import replace
from typing import Annotated, Any, Literal, Self

import numpy as np
from pydantic import AfterValidator, AliasChoices, BeforeValidator, Field, field_validator, model_validator

from hepad.analysis.expression import parse_expression
from hepad.analysis.masses import MassDefinition, parse_masses
from hepad.core.settings import Settings
from hepad.data.file_lists import Paths
from hepad.data.settings import ColumnRequest

MAX_FEATURES = 100
MAX_ERAS = 30
_MAX_ERA_LENGTH = 40


def require_increasing(limits: tuple[float, float]) -> tuple[float, float]:
    """Return `limits`, or raise `ValueError` unless the first is below the second."""
    if limits[0] >= limits[1]:
        raise ValueError("the lower limit must come first")
    return limits


def validate_era_name(name: Any) -> str:
    """Return `name`, which may be a number, as text. Raises `ValueError` unless it can name an era."""
    text = str(name).strip()
    if not 0 < len(text) <= _MAX_ERA_LENGTH or not text.isprintable() or set(text) & set('"/'):
        raise ValueError(
            f"{text[:80]!r} cannot name an era: a name has 1 to {_MAX_ERA_LENGTH} printable characters, "
            'without / and "'
        )
    return text


def _wrap_single_name(names: Any) -> Any:
    return [names] if isinstance(names, str) else names


def _wrap_single_interval(intervals: Any) -> Any:
    is_single = isinstance(intervals, list | tuple | np.ndarray) and any(map(np.isscalar, intervals))
    return [intervals] if is_single else intervals


def _validate_expression(text: str) -> str:
    return parse_expression(text).text


SelectionText = Annotated[str, AfterValidator(_validate_expression)]
EraName = Annotated[str, BeforeValidator(validate_era_name)]
ColumnName = Annotated[str, Field(min_length=1)]
ColumnNames = Annotated[
    tuple[ColumnName, ...],
    BeforeValidator(_wrap_single_name),
    AfterValidator(lambda names: tuple(dict.fromkeys(names))),
]
Intervals = Annotated[
    tuple[Annotated[tuple[float, float], AfterValidator(require_increasing)], ...],
    BeforeValidator(_wrap_single_interval),
]


class EraSettings(Settings):
    """One data-taking period. Its events are its `files`, or those with its name in the column `era`."""

    files: Paths = ()
    """Raw events or feature tables."""
    select: SelectionText | None = None
    """A further selection. With `files`, the other eras' files need not have its columns."""
    trigger_pt: float | None = Field(None, ge=0)
    """The leading jet must be above this pT, in GeV."""
    luminosity: float | None = Field(None, gt=0)
    """In 1/fb. The eras share a signal in proportion to it."""


class TableSettings(Settings):
    """The search variable, features and selection. Jet tables and raw events need none of these."""

    mass: ColumnName | tuple[ColumnName, ...] | None = None
    """A column or `NAME=EXPRESSION` to search, in any unit; or a list. By default, the jets' masses."""
    mass_unit: Literal["MeV", "GeV", "TeV"] | None = None
    """The unit of `mass`. With it, the report names any known particle at a peak's mass."""
    features: ColumnNames = Field((), validation_alias=AliasChoices("features", "feature"))
    """Columns, or globs, that the methods may select on, besides the jets' features. Also spelt `feature`."""
    decorrelate: ColumnNames = ()
    """Columns, such as pT or pile-up, whose smooth effect on `features` is removed, like the mass's."""
    select: SelectionText | None = None
    """Comparisons of columns that an event must pass, such as `Q1 != Q2 and abs(eta1) < 2.1`."""
    resolution: float | None = Field(None, ge=1e-4, le=0.2)
    """Sigma over mass of a narrow peak. It sets the bin width, in place of `search.bin_width`."""
    scores: ColumnNames = Field((), validation_alias=AliasChoices("scores", "score"))
    """Columns that hold an anomaly score, higher for signal. Each adds a method. Also spelt `score`."""
    masks: Intervals = Field((), validation_alias=AliasChoices("masks", "mask"))
    """Mass intervals, each [low, high], to keep out of every fit, test and plot. Also spelt `mask`."""
    era: ColumnName | None = None
    """The column of each event's data-taking period, a number or a text. Each gets its own backgrounds."""

    @field_validator("mass")
    @classmethod
    def _validate_masses(cls, mass: str | tuple[str, ...] | None) -> str | tuple[str, ...] | None:
        """Return the valid `mass` without repeats, and as a string if there is only one."""
        texts = tuple(dict.fromkeys(_wrap_single_name(mass or ())))
        parse_masses(texts)
        return texts if len(texts) > 1 else next(iter(texts), None)

    @model_validator(mode="after")
    def _require_distinct_mass(self) -> Self:
        if names := [mass.name for mass in self.masses if mass.name in self.scores]:
            raise ValueError(f"the column {names[0]} is the search variable, and cannot also be a score")
        return self

    @property
    def masses(self) -> list[MassDefinition]:
        """The parsed entries of `mass`."""
        return parse_masses(_wrap_single_name(self.mass or ()))

    @property
    def column_request(self) -> ColumnRequest:
        """The columns that these settings need from the input."""
        mass_names = [mass.name for mass in self.masses]
        named = list(dict.fromkeys([*mass_names[1:], *self.features, *self.scores, *self.decorrelate]))
        formulas = tuple(mass.formula for mass in self.masses if mass.formula)
        request = ColumnRequest(next(iter(mass_names), None), tuple(named), formulas=formulas)
        if not self.select:
            return request
        selection = parse_expression(self.select)
        return replace(
            request,
            columns=tuple(dict.fromkeys([*named, *selection.columns])),
            selection_columns=tuple(name for name in selection.columns if name not in request.patterns),
            text_columns=selection.text_columns,
        )
