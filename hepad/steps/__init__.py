"""The workflow's steps. Each loads its rule's inputs, calls the library, and saves the result."""

from pathlib import Path
from typing import TYPE_CHECKING

from hepad.config import Config, DatasetSettings
from hepad.core.settings import Settings

if TYPE_CHECKING:
    from hepad.analysis.dataset import Dataset
    from hepad.analysis.definitions import Analysis


class Job(Settings):
    """What a rule passes to its step. Settings that the rule does not pass on have their defaults."""

    input: dict[str, list[Path]]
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
        from hepad.loading import open_dataset, prepare_hunt

        events = open_dataset(self.input["features"], self.input.get("images", ()))
        reference = open_dataset(self.input["reference"]) if self.input["reference"] else None
        return prepare_hunt(events, reference, self.config, self.dataset, self.title)
