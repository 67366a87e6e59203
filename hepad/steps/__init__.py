"""The workflow's steps. Each loads its rule's inputs, calls the library, and saves the result."""

from pathlib import Path
from typing import TYPE_CHECKING

from hepad.config import Config, DatasetSettings
from hepad.core.settings import Settings
from hepad.data.file_lists import Paths

if TYPE_CHECKING:
    from hepad.analysis.dataset import Dataset
    from hepad.analysis.definitions import Analysis
    from hepad.review.context import HuntContext
    from hepad.stored_hunt import StoredEvents


class Job(Settings):
    """What a rule passes to its step. Settings that the rule does not pass on have their defaults."""

    input: dict[str, Paths]
    output: dict[str, Path]
    wildcards: dict[str, str]
    threads: int
    config: Config
    dataset: DatasetSettings
    code: str  # a hash of hepad and of the plugins in use, so that any change to them reruns the step
    fingerprint: str = ""  # of the input files, so that replacing one by an older file reruns it too

    @property
    def title(self) -> str:
        return self.dataset.title or self.wildcards["dataset"]

    def load_events(self) -> tuple[Dataset, Analysis]:
        """Return the preselected events and the analysis, from the inputs `features` and `reference`."""
        return self._locate_events().load_events(self.title)

    def load_hunt(self) -> HuntContext:
        """Return the stored hunt that is the input `hunt`, with its events and the input `models`."""
        from hepad.core.files import load_record
        from hepad.search.hunt import Hunt

        models = self.input.get("models")
        hunt = load_record(Hunt, self.input["hunt"][0])
        return self._locate_events().load_context(hunt, models[0].parent if models else None)

    def _locate_events(self) -> StoredEvents:
        from hepad.stored_hunt import StoredEvents

        paths = (self.input.get(name, ()) for name in ("features", "reference", "images"))
        return StoredEvents(self.config, self.dataset, *paths)
