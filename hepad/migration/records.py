"""The conversion of a record of format version 1, and of each record inside it, to the present fields."""

from collections.abc import Callable
from typing import Any

from hepad.migration import JsonObject
from hepad.migration.combination import add_findings
from hepad.migration.measurement import add_axis_labels, add_peak_resolution
from hepad.migration.spectrum import add_background_model


def _rename_grid_mask(grid: JsonObject) -> JsonObject:
    return {"is_unmasked" if key == "is_open" else key: value for key, value in grid.items()}


# For each record type, the keys that identify it in format version 1, and the function that returns its
# present form. A record is converted before those inside it, so its function sees them as released.
_MIGRATIONS: tuple[tuple[set[str], Callable[[JsonObject], JsonObject]], ...] = (
    ({"cut_flow", "versions", "results"}, add_findings),  # Hunt
    ({"axes", "observed", "basis", "min_terms"}, add_background_model),  # Spectrum
    ({"edges", "is_open"}, _rename_grid_mask),  # MassGrid
    ({"kind", "fitted", "projections"}, add_axis_labels),  # Measurement
    ({"channel", "limits"}, add_peak_resolution),  # PeakLimits
)


def migrate_record(value: Any) -> Any:
    """Return the JSON `value` of format version 1, with every record in it converted."""
    if isinstance(value, dict):
        for keys, migrate in _MIGRATIONS:
            if value.keys() >= keys:
                value = migrate(value)
        return {key: migrate_record(item) for key, item in value.items()}
    if isinstance(value, list) and value and isinstance(value[0], dict | list):
        return [migrate_record(item) for item in value]
    return value
