"""Joining the rows of several inputs into one feature table."""

import logging
from collections.abc import Iterator, Sequence
from dataclasses import replace

import pyarrow as pa
import pyarrow.compute as pc

from hepad.core.errors import InputError
from hepad.data.location import join_names
from hepad.data.names import format_objects_hint
from hepad.data.reading import is_same_weight
from hepad.data.tables import EVENT_COLUMNS
from hepad.jets.embedding import EMBEDDING_COLUMNS, NETWORK_COLUMNS
from hepad.jets.input_tables import Batch, InputRecord, InputTable, Source, cast_features
from hepad.jets.kinematics import EXTENDED_MASSES

logger = logging.getLogger(__name__)

MAX_IGNORED_COLUMNS = 50  # listed in an Origin

_OPTIONAL_COLUMNS = NETWORK_COLUMNS.union(EVENT_COLUMNS, EXTENDED_MASSES)


def join_tables(tables: Sequence[InputTable], source: Source, simulated: bool = False) -> InputTable:
    """Return the rows of `tables`, those of the inputs of `source`, with their events numbered throughout.

    `simulated` marks the result even if no input is marked. Raises InputError if the inputs do not fit
    together, or once the batches are exhausted if no event of a whole source has passed the trigger.
    """
    records = [table.record for table in tables]
    if not source.request.weights:
        _require_same_weight(records)
    _require_same_radius(records)
    schema = _find_common_schema(tables)
    record = _join_records(records, schema, simulated)
    return InputTable(record, schema, _join_batches(tables, schema, source))


def _require_same_weight(records: Sequence[InputRecord]) -> None:
    """Raise if the inputs of `records` differ in their event weight, as slices in pT do."""
    first = records[0]
    for record in records:
        if not is_same_weight(record.event_weight, first.event_weight):
            raise InputError(
                f"{record.name}: the event weight is {record.event_weight:g}, but {first.event_weight:g} "
                f"in {first.name}; a hunt needs unweighted events"
            )


def _require_same_radius(records: Sequence[InputRecord]) -> None:
    known = [record for record in records if record.origin.radius]
    for record in known:
        if record.origin.radius != known[0].origin.radius:
            raise InputError(
                f"{record.name}: its jets have a radius of {record.origin.radius:g}, "
                f"but those of {known[0].name} {known[0].origin.radius:g}"
            )


def _find_common_schema(tables: Sequence[InputTable]) -> pa.Schema:
    """Return the columns of `tables`, without the optional ones and the identifiers that some input lacks."""
    name_sets = [set(table.schema.names) for table in tables]
    all_names = set.union(*name_sets)
    optional = _OPTIONAL_COLUMNS.union(*(table.record.identifiers for table in tables))
    dropped = (all_names - set.intersection(*name_sets)) & optional
    first = tables[0]
    for table, names in zip(tables, name_sets, strict=True):
        missing = (_OPTIONAL_COLUMNS & all_names) - names
        if missing:
            subject = "jet embedding" if missing.issuperset(EMBEDDING_COLUMNS) else min(missing)
            logger.warning(
                "%s has no %s, so that of the other inputs is left out", table.record.name, subject
            )
        if difference := (names ^ name_sets[0]) - dropped:
            cause = f"its features differ from those of {first.record.name}: {min(difference)}"
            raise InputError(f"{table.record.name}: {cause}")
    return pa.schema(column for column in first.schema if column.name not in dropped)


def _join_records(records: Sequence[InputRecord], schema: pa.Schema, simulated: bool) -> InputRecord:
    ignored = []
    for record in records:
        ignored += [stored for name, stored in record.identifiers.items() if name not in schema.names]
        ignored += record.origin.ignored_columns
    first = records[0]
    origin = replace(
        first.origin,
        files=[record.name for record in records],
        read=sum(record.origin.read for record in records),
        simulated=simulated or any(record.origin.simulated for record in records),
        identifiers=[name for name in first.identifiers if name in schema.names],
        ignored_columns=list(dict.fromkeys(ignored))[:MAX_IGNORED_COLUMNS],
        radius=next(filter(None, (record.origin.radius for record in records)), None),
    )
    return replace(
        first,
        origin=origin,
        row_count=sum(record.row_count for record in records),
        has_labels=any(record.has_labels for record in records),
    )


def _join_batches(tables: Sequence[InputTable], schema: pa.Schema, source: Source) -> Iterator[Batch]:
    event_count = 0
    triggered_count = 0
    for record, _, batches in tables:
        for features, labels, weight_sum in batches:
            yield Batch(
                _shift_events(cast_features(features, schema, record.name), event_count),
                None if labels is None else _shift_events(labels, event_count),
                weight_sum,
            )
            triggered_count += len(features)
        event_count += record.origin.read
    if triggered_count == 0 and source.parts == 1:
        min_pt, max_eta = source.jets.get_trigger(has_particles=tables[0].record.has_particles)
        names = join_names([table.record.name for table in tables])
        raise InputError(
            f"{names}: none of the {event_count} events passes the trigger: "
            f"a jet with pT > {min_pt:g} GeV (`trigger_pt`) and |eta| < {max_eta:g}"
            + format_objects_hint(tables[0].record.origin.ignored_columns)
        )


def _shift_events(table: pa.Table, offset: int) -> pa.Table:
    return table.set_column(table.schema.get_field_index("event"), "event", pc.add(table["event"], offset))
