"""The cuts that every method shares, each with its line in the cut flow."""

import logging
from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import pandas as pd
from scipy import stats

from hepad.analysis.channel import compute_membership, compute_usable_mask
from hepad.analysis.dataset import Dataset
from hepad.analysis.definitions import Analysis
from hepad.analysis.expression import parse_expression
from hepad.core.errors import InputError
from hepad.core.types import Array
from hepad.data.names import format_objects_hint, is_event_number_name

logger = logging.getLogger(__name__)

_MAX_COINCIDENCES = 1e-3  # the expected number of pairs of distinct events that agree in every column
_MAX_CORRELATION_Z = 4.0  # of the masses of independent events that share their identifiers


def apply_preselection(dataset: Dataset, analysis: Analysis) -> Dataset:
    """Return the events of `dataset`, and of its reference sample, that `analysis` can hunt.

    Raises `InputError` if a cut leaves no event.
    """
    if dataset.reference is not None:
        dataset = replace(dataset, reference=apply_preselection(dataset.reference, analysis))
    if analysis.selection:
        is_selected = parse_expression(analysis.selection).compute_mask(dataset.read_exact_column)
        dataset = apply_cut(dataset, "passing the selection", is_selected)
    unmasked = analysis.map_variables(lambda variable: replace(variable, masks=()))
    dataset = apply_cut(dataset, "with a usable mass", _compute_mass_mask(dataset, unmasked))
    if any(variable.masks for variable in analysis.variables):
        dataset = apply_cut(dataset, "outside the masks", _compute_mass_mask(dataset, analysis))
    dataset = apply_cut(dataset, "not duplicates", ~_find_duplicates(dataset, analysis.identity_columns))
    return _count_events_once(dataset, analysis)


def apply_cut(dataset: Dataset, name: str, is_kept: Array) -> Dataset:
    """Return the events of `dataset` where `is_kept` holds, with their count in the cut flow under `name`."""
    count = int(is_kept.sum())
    logger.info("%d of %d events are %s", count, len(dataset), name)
    if not count:
        files = ", ".join(dataset.provenance.files) or dataset.provenance.title
        hint = format_objects_hint(dataset.provenance.ignored_columns)
        raise InputError(
            f"{files}: none of the {len(dataset):,} events is left in the cut flow at {name!r}{hint}"
        )
    return replace(dataset.take(is_kept), cut_flow=dataset.cut_flow | {name: count})


def _compute_mass_mask(dataset: Dataset, analysis: Analysis) -> Array:
    """Return whether each event has a usable mass in one of its regions, or is in no region."""
    is_assigned = np.zeros(len(dataset), bool)
    is_usable = np.zeros(len(dataset), bool)
    for region in analysis.select_main_regions().regions:
        is_member = compute_membership(dataset, region)
        is_assigned |= is_member
        is_pending = is_member & ~is_usable
        if is_pending.any():
            is_usable[is_pending] = compute_usable_mask(dataset.take(is_pending), region.variables)
    return is_usable | ~is_assigned


def _count_events_once(dataset: Dataset, analysis: Analysis) -> Dataset:
    """Return the first row of each event of `dataset`, whose rows may be several candidates of one event.

    Samples that were joined may repeat each other's event numbers. Such rows are far apart and their masses
    are uncorrelated, so they are separate events.
    """
    identifiers = dataset.provenance.identifiers
    if not any(map(is_event_number_name, identifiers)):
        return dataset
    keys = pd.util.hash_pandas_object(dataset.read_columns(identifiers), index=False)
    _, first_indices, inverse = np.unique(keys, return_index=True, return_inverse=True)
    repeated = np.flatnonzero(first_indices[inverse] != np.arange(len(dataset)))
    if not len(repeated) or len(first_indices) == 1:  # a constant identifies nothing
        return dataset
    mass = np.nan_to_num(dataset.read_column(analysis.variables[0].column))
    ranks = stats.rankdata(mass) / len(mass) - 0.5
    correlation_z = 12 * ranks[repeated] @ ranks[first_indices[inverse[repeated]]] / np.sqrt(len(repeated))
    is_adjacent = np.mean(inverse[repeated] == inverse[repeated - 1]) > 0.5
    if not is_adjacent and correlation_z < _MAX_CORRELATION_Z:
        return dataset
    note = (
        f"{len(repeated):,} rows share an event ({', '.join(identifiers)}) with an earlier row. They are not "
        "independent, so each event counts once, with its first row."
    )
    is_first = np.isin(np.arange(len(dataset)), first_indices)
    return replace(apply_cut(dataset, "first rows of an event", is_first), notes=(*dataset.notes, note))


def _find_duplicates(dataset: Dataset, columns: Sequence[str]) -> Array:
    """Return whether each event repeats an earlier one, which would make it count twice towards a bump.

    A sample that lacks one of `columns`, as a simulation may lack the data's identifiers, has no duplicates.
    """
    no_duplicates = np.zeros(len(dataset), bool)
    if not columns or not set(columns) <= set(dataset.table.names):
        return no_duplicates
    identity = dataset.read_columns(columns)
    is_repeated = pd.util.hash_pandas_object(identity, index=False).duplicated().to_numpy()
    if not is_repeated.any():
        return is_repeated
    distinct = identity[~is_repeated]
    pair_count = max(len(distinct) * (len(distinct) - 1), 1)
    coincidence_count = float(len(dataset) ** 2)
    for name in columns:
        counts = distinct[name].value_counts(dropna=False).to_numpy()
        coincidence_count *= max(counts @ (counts - 1), 1) / pair_count
    return is_repeated if coincidence_count < _MAX_COINCIDENCES else no_duplicates
