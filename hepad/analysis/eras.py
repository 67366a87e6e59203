"""Eras: data-taking periods, each of which has its own regions and so its own backgrounds."""

from collections.abc import Mapping
from dataclasses import replace

import numpy as np
import pandas as pd

from hepad.analysis.dataset import Dataset
from hepad.analysis.definitions import Analysis
from hepad.analysis.expression import join_conditions, parse_expression
from hepad.analysis.preselection import apply_cut
from hepad.analysis.settings import MAX_ERAS, validate_era_name
from hepad.analysis.table import ColumnTable
from hepad.analysis.trigger_steps import exclude_trigger_steps
from hepad.core.errors import InputError
from hepad.core.types import Array
from hepad.data.settings import ERA_COLUMN
from hepad.data.text_codes import encode_texts


class EraTable:
    """A feature table whose names of eras are replaced by their codes, which an expression compares."""

    def __init__(self, table: ColumnTable) -> None:
        indices, eras = pd.factorize(table.read_column(ERA_COLUMN))
        self._table = table
        self._codes = encode_texts(list(eras))[indices]
        self.eras: list[str] = sorted(eras)
        self.names = table.names
        self.row_count = table.row_count

    def read_column(self, name: str) -> Array:
        return self._codes if name == ERA_COLUMN else self._table.read_column(name)


def select_era(dataset: Dataset, era: str) -> Dataset:
    """Return the events of `dataset` that belong to `era`; all of them if that is empty."""
    return dataset.take(_compute_mask(dataset, _format_membership(era))) if era else dataset


def split_eras(
    dataset: Dataset, analysis: Analysis, selections: Mapping[str, str | None]
) -> tuple[Dataset, Analysis]:
    """Return the events that pass their era's selection, and `analysis` with its regions for each era.

    `selections` has the expression of every era, or is empty. Each era loses only its own trigger steps.
    """
    eras = _list_eras(dataset, selections)
    is_kept = np.zeros(len(dataset), bool)
    regions = []
    for era in eras:
        condition = join_conditions(_format_membership(era), selections.get(era))
        events = replace(dataset, reference=None, notes=(), checks=())
        events = apply_cut(events, f"in the era {era}", _compute_mask(dataset, condition))
        events, restricted = exclude_trigger_steps(events, replace(analysis, selection=None))
        # A simulated sample can have events below the threshold with which the era was recorded.
        thresholds = (
            f"`{column}` >= {float(np.nanmin(events.read_column(column)))!r}"
            for column, _ in analysis.trigger_columns
        )
        condition = join_conditions(condition, restricted.selection, *thresholds)
        is_member = _compute_mask(dataset, condition)
        is_kept |= is_member
        dataset = replace(
            dataset,
            cut_flow=dataset.cut_flow | {f"in the era {era}": int(is_member.sum())},
            notes=(*dataset.notes, *(f"in the era {era}, {note}" for note in events.notes)),
            checks=(*dataset.checks, *events.checks),
        )
        regions += [
            replace(
                region,
                name=f"{region.name}_{era}",
                era=era,
                selection=join_conditions(condition, region.selection),
            )
            for region in analysis.regions
        ]
    return apply_cut(dataset, "in any era", is_kept), replace(analysis, regions=tuple(regions))


def _list_eras(dataset: Dataset, selections: Mapping[str, str | None]) -> list[str]:
    """Return the eras to search. Raises `InputError` if those of `dataset` are invalid or not listed."""
    files, eras = ", ".join(dataset.provenance.files[:3]), dataset.provenance.eras
    if len(eras) > MAX_ERAS:
        raise InputError(f"{files}: the era column has {len(eras):,} values, above the limit of {MAX_ERAS}")
    for era in eras:
        try:
            validate_era_name(era)
        except ValueError as error:
            raise InputError(f"{files}: {error}") from None
        if selections and era not in selections:
            raise InputError(f"{files}: the era {era} is not among `eras`: {', '.join(selections)}")
    return list(selections or (era for era in eras if len(select_era(dataset, era))))


def _format_membership(era: str) -> str:
    """Return the expression for the events of `era`. A simulated event without an era is in each."""
    return f'{ERA_COLUMN} == "{era}" or {ERA_COLUMN} == ""'


def _compute_mask(dataset: Dataset, condition: str | None) -> Array:
    assert condition is not None
    return parse_expression(condition).compute_mask(dataset.read_column)
