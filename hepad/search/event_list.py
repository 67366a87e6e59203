"""The hunted events, with their identifiers, each method's score, and the leading selection."""

from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq

from hepad.analysis.channel import Channel, split_channels
from hepad.analysis.dataset import Dataset
from hepad.analysis.definitions import Analysis
from hepad.core.files import FORMAT_VERSION, write_atomically
from hepad.core.types import Array
from hepad.search.combination.restriction import restrict_to_leading
from hepad.search.hunt import Hunt
from hepad.search.results import SelectionResult


def compute_selection_mask(test: SelectionResult, channel: Channel) -> Array:
    """Return whether `test` selected each event of `channel`, which holds events of the same table."""
    return np.ones(len(channel), bool) if test.rows is None else np.isin(channel.rows, test.rows)


def describe_events(channel: Channel, analysis: Analysis) -> pd.DataFrame:
    """Return the position, identifiers, channel and masses of the events of `channel`, by table row."""
    events = channel.events
    mass_columns = [variable.column for variable in analysis.variables]
    names = dict.fromkeys(["event", *events.provenance.identifiers, *mass_columns])
    columns = {name: events.read_exact_column(name) for name in names}
    labels = pd.Categorical.from_codes(np.zeros(len(channel), int), [channel.name])
    return pd.DataFrame(columns | {"channel": labels, "mass": columns[channel.variable.column]}, channel.rows)


def list_events(hunt: Hunt, dataset: Dataset, analysis: Analysis) -> pd.DataFrame:
    """Return a row for each event of `dataset` in a channel of the leading quantity, in the input's order.

    A method's score is the fraction of the channel's events that it ranks at or below this one; 0 if it
    does not rank the event. `selected` is true within the leading selection and window.
    """
    hunt, dataset, analysis = restrict_to_leading(hunt, dataset, analysis)
    finding = hunt.finding
    tables = []
    for channel in split_channels(dataset, analysis):
        table = describe_events(channel, analysis)
        for result in hunt.completed_results:
            rankings = {
                entry.channel: entry.ranking for entry in result.channels if entry.ranking is not None
            }
            if rankings:
                scores = np.zeros(dataset.table.row_count)
                ranking = rankings.get(channel.name, np.zeros(0, int))
                scores[ranking] = 1 - np.arange(len(ranking)) / max(len(channel), 1)
                has_name_conflict = result.method in (*table, "selected")
                table[f"{result.method}_score" if has_name_conflict else result.method] = scores[channel.rows]
        is_selected = compute_selection_mask(finding.test, channel) & (channel.name == finding.channel)
        tables.append(
            table.assign(selected=is_selected & finding.test.hunt.bump.window.contains(channel.mass))
        )
    return pd.concat(tables).sort_index().reset_index(drop=True).astype({"channel": "category"})


def save_events(events: pd.DataFrame, path: Path) -> None:
    """Write the result of `list_events` to the Parquet file `path`."""
    table = pa.Table.from_pandas(events, preserve_index=False)
    metadata = {"hepad_event_list": "true", "format_version": str(FORMAT_VERSION)}
    with write_atomically(path) as temporary_path:
        pq.write_table(table.replace_schema_metadata(metadata), temporary_path, use_dictionary=["channel"])
