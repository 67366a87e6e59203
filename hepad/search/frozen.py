"""Trained models stored for other events, with the quantiles of their training data to show drift."""

from collections.abc import Set
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np

from hepad.analysis.scan_model import Calibration
from hepad.core.errors import InputError, Unsupported
from hepad.core.files import load_arrays, save_arrays, select_by_prefix
from hepad.core.types import Array
from hepad.scoring.folds import FoldModels
from hepad.scoring.registry import SCORERS
from hepad.search.methods import Method

_LEVELS = np.linspace(0.02, 0.98, 25)
_SAMPLE_SIZE = 50_000  # enough for a distance to 0.005


@dataclass(frozen=True)
class FrozenModels:
    """One region's models, and the columns that they take; none for images."""

    models: FoldModels
    columns: list[str]
    knots: Array  # (level, column): quantiles of the training data
    fractions: Array  # of the training data at or below each knot
    calibration: Calibration = field(default_factory=dict)  # the trends that the user's features lose

    def compute_drift(self, features: Array) -> dict[str, float]:
        """Return each column's Kolmogorov distance between `features` and the training data."""
        if not self.columns:
            return {}
        distances = np.abs(_compute_fractions(features, self.knots) - self.fractions).max(axis=0)
        return dict(zip(self.columns, map(float, distances), strict=True))


def freeze_models(models: FoldModels, columns: list[str], features: Array) -> FrozenModels:
    """Return `models` with the quantiles of `features`, which they trained on."""
    if not columns:
        return FrozenModels(models, columns, np.zeros(0), np.zeros(0))
    knots = np.quantile(_subsample_rows(features), _LEVELS, axis=0)
    return FrozenModels(models, columns, knots, _compute_fractions(features, knots))


def save_frozen(by_region: dict[str, FrozenModels], path: Path, network_checksum: str) -> None:
    """Write one method's models, by region, to the safetensors file `path`.

    `network_checksum` identifies the pretrained network that computed any embedding among their columns.
    """
    arrays: dict[str, Array] = {}
    notes = {}
    for region, frozen in by_region.items():
        scorers = frozen.models.scorers
        arrays |= {f"{region}/knots": frozen.knots, f"{region}/shares": frozen.fractions}
        arrays |= {f"{region}/calibration/{key}": array for key, array in frozen.calibration.items()}
        for fold, scorer in enumerate(scorers):
            arrays |= {f"{region}/{fold}/{name}": array for name, array in scorer.state().items()}
        notes[region] = {
            "columns": frozen.columns,
            "folds": len(scorers),
            "seed": frozen.models.seed,
            "settings": scorers[0].settings.model_dump(mode="json"),
            "network_checksum": network_checksum,
        }
    save_arrays(arrays, notes, path)


def load_frozen(method: Method, region: str, directory: Path) -> FrozenModels:
    """Read the models of `method` for `region` from `directory`, or raise `Unsupported` if it has none."""
    path = directory / f"{method.name}.safetensors"
    arrays, notes = load_arrays(path) if path.exists() else ({}, {})
    if region not in notes or method.make_scorer is None:
        raise Unsupported(f"{directory} has no frozen {method.name} for the {region} channel")
    note, stored = notes[region], select_by_prefix(f"{region}/", arrays)
    entry = SCORERS.get(method.name)
    # A preset would fill in the settings that were added after the models were stored.
    values = {key: value for key, value in note["settings"].items() if key != "preset"}
    settings = entry.settings.validate_config(values) if entry else None
    states = (select_by_prefix(f"{fold}/", stored) for fold in range(note["folds"]))
    models = FoldModels([method.make_scorer(settings, 0).restore(state) for state in states], note["seed"])
    return FrozenModels(
        models, note["columns"], stored["knots"], stored["shares"], select_by_prefix("calibration/", stored)
    )


def read_network_checksums(path: Path, network_columns: Set[str]) -> set[str]:
    """Return the `network_checksum` of each model in the file `path` that takes one of `network_columns`.

    It is empty if the file records none, or is unreadable, which `load_frozen` reports if a method needs it.
    """
    try:
        notes = load_arrays(path)[1]
    except InputError:
        return set()
    return {
        note["network_checksum"]
        for note in notes.values()
        if "network_checksum" in note and not network_columns.isdisjoint(note["columns"])
    }


def _subsample_rows(features: Array) -> Array:
    return features[:: 1 + len(features) // _SAMPLE_SIZE]


def _compute_fractions(features: Array, knots: Array) -> Array:
    return (_subsample_rows(features)[:, None] <= knots).mean(axis=0)
