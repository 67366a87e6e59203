"""A few whole events, for the event displays."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np

from hepad.analysis.dataset import Dataset
from hepad.core.types import Array
from hepad.data.events import Particles
from hepad.data.origin import read_origin
from hepad.data.reading import count_events, read_chunks
from hepad.data.settings import InputSettings
from hepad.measurement.record import Display
from hepad.multijet.covariates import has_momenta

_JET_FEATURES = ("pt", "eta", "phi", "mass")


def load_displays(
    dataset: Dataset, rows: Array, files: Sequence[Path], settings: InputSettings
) -> tuple[Display, ...]:
    """Return the events in these `rows` of the table of `dataset`, which was read from `files`."""
    if not len(rows):
        return ()
    events = replace(dataset, rows=rows)
    jet_count = max(count for count in (2, 3, 4) if has_momenta(dataset.table.names, count))
    columns = [f"jet{jet}_{name}" for jet in range(1, jet_count + 1) for name in _JET_FEATURES]
    jets = events.read_columns(columns).to_numpy(float).reshape(len(rows), jet_count, -1)
    raw_files = [] if any(map(read_origin, files)) else files
    starts = np.cumsum([0, *(count_events(path, settings) for path in raw_files)])
    displays = []
    for number, event_jets in zip(events.read_column("event").tolist(), jets, strict=True):
        particles = np.zeros((3, 0))
        if raw_files:
            file_index = int(np.searchsorted(starts, number, "right")) - 1
            index = number - int(starts[file_index])
            event = next(read_chunks(raw_files[file_index], settings, index, index + 1)).events
            if isinstance(event, Particles):
                particles = np.stack([event.pt, event.eta, event.phi])
        displays.append(Display(number, event_jets[event_jets[:, 0] > 0], particles))
    return tuple(displays)
