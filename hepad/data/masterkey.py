"""A black box's truth: one number a line, in event order."""

from itertools import islice
from pathlib import Path

import numpy as np

from hepad.core.errors import InputError
from hepad.core.types import Array
from hepad.data.access import report_read_errors
from hepad.data.location import SourceLocation
from hepad.data.text_lines import read_lines
from hepad.data.text_numbers import parse_numbers


def read_masterkey(path: Path, event_count: int) -> Array:
    """Return the `event_count` labels in `path` as int8: 0 for background, 1 or 2 for signal."""
    with report_read_errors(path, "text"):
        lines = ((number, line) for number, line in read_lines(path) if line.strip())
        entries = dict(islice(lines, event_count))
        entry_count = len(entries) + sum(1 for _ in lines)
    location = SourceLocation(path, list(entries), "line")
    values = parse_numbers("the entry", list(entries.values()), location)
    labels = location.convert_to_integers("the entry", values, 2).astype(np.int8)
    if entry_count != event_count:
        raise InputError(f"{path}: {entry_count:,} entries, but the data set has {event_count:,} events")
    return labels
