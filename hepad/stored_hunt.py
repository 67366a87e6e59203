"""The loader of stored feature tables and hunts, for the workflow's steps and `hepad.load_result`."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from hepad.analysis.dataset import Dataset
from hepad.analysis.definitions import Analysis
from hepad.config import DatasetSettings, HuntConfig
from hepad.core.errors import InputError
from hepad.jets.embedding import NETWORK_COLUMNS
from hepad.loading import open_dataset, prepare_hunt
from hepad.review.context import HuntContext
from hepad.search.hunt import Hunt
from hepad.search.methods import resolve_methods


@dataclass(frozen=True)
class StoredEvents:
    """The files of one data set's features, each in parts, and the settings to hunt them with."""

    config: HuntConfig
    settings: DatasetSettings
    features: Sequence[Path]
    reference: Sequence[Path] = ()
    images: Sequence[Path] = ()

    def load_events(self, title: str) -> tuple[Dataset, Analysis]:
        """Return the preselected events, named `title`, and the analysis that they allow."""
        events = open_dataset(self.features, self.images)
        reference = open_dataset(self.reference) if self.reference else None
        return prepare_hunt(events, reference, self.config, self.settings, title)

    def load_context(self, hunt: Hunt, model_directory: Path | None) -> HuntContext:
        """Return the stored `hunt` of these events with them, and with the models in `model_directory`."""
        dataset, analysis = self.load_events(hunt.title)
        used_columns = {name for names in hunt.features.values() for name in names}
        if (NETWORK_COLUMNS & used_columns) - set(dataset.table.names):
            raise InputError(f"{hunt.title}: this hunt used another version of the jet network; run it again")
        methods = resolve_methods(self.config.methods, self.settings.scores)
        return HuntContext(hunt, dataset, analysis, self.config, methods, model_directory or {})
