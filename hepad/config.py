"""The config: data sets, and every stage's settings."""

import math
from pathlib import Path
from typing import Annotated, Any, Literal, Self

import yaml
from pydantic import AfterValidator, BeforeValidator, Field, PositiveFloat, model_validator

from hepad.analysis.settings import MAX_ERAS, EraName, EraSettings, TableSettings
from hepad.core.errors import InputError
from hepad.core.settings import Settings
from hepad.data.catalogue import CATALOGUE, DEFAULT_SOURCE
from hepad.data.file_lists import Paths
from hepad.data.settings import InputSettings
from hepad.embeddings.settings import NoveltySettings
from hepad.jets.settings import JetSettings
from hepad.multijet.settings import ChannelSettings
from hepad.objects.settings import ObjectSettings
from hepad.review.settings import Signals, UncertaintySettings
from hepad.search.settings import HuntSettings
from hepad.simulation.processes import Process
from hepad.studies.settings import StudySettings

# For one data set, a setting may be spelt like its option.
_SINGULAR_KEYS = {"feature": "features", "score": "scores", "mask": "masks", "method": "methods"}
_SECTIONS = {"trigger_pt": "jets", "radius": "jets", "embedding": "jets", "range": "search"}
_SECTIONS |= {"groomed_mass": "input"}


def _validate_dataset_name(name: str) -> str:
    if not name.strip(". ") or set(name) & set("/{}") or not name.isprintable():
        raise ValueError("a data set's name is part of file names, and may not hold /, { or }")
    return name


def _validate_workflow_dataset(dataset: DatasetSettings) -> DatasetSettings:
    if not dataset.files and not dataset.simulate:
        raise ValueError("give either `files` or `simulate`")
    for path in (
        *dataset.files,
        *dataset.reference,
        *dataset.signal_files,
        dataset.masterkey,
        dataset.frozen,
    ):
        if set(str(path)) & set("{}"):
            raise ValueError(
                f"{path}: Snakemake reads braces in a path as wildcards; rename it or link to it"
            )
    return dataset


def _expand_switch(section: Any) -> Any:
    """Return the default `section` for true, and none for false."""
    return {} if section is True else None if section is False else section


Name = Annotated[str, AfterValidator(_validate_dataset_name)]
MassName = Literal[
    "mass",
    "heavy_jet_mass",
    "middle_jet_mass",
    "light_jet_mass",
    "intermediate_mass",
    "light_intermediate_mass",
]


class HuntConfig(HuntSettings):
    """The settings that all data sets of a config share."""

    channels: ChannelSettings = ChannelSettings()
    """The dijet and trijet channels."""


class SpectrumSettings(TableSettings):
    """Which spectra of a data set are searched."""

    objects: Annotated[ObjectSettings | None, BeforeValidator(_expand_switch)] = None
    """Search the masses of leptons, photons, jets and missing momentum: `true`, or the settings below."""


class DatasetSettings(SpectrumSettings):
    """One data set: `files`, or else `simulate`."""

    files: Paths = ()
    """Raw events or feature tables, in event order: paths, `root://` URLs, globs of those, or `@LIST`."""
    simulate: tuple[Process, ...] = ()
    """Processes to simulate and shuffle into a stand-in, with a masterkey."""
    simulation_seed: int = Field(0, ge=0)
    """Seeds `simulate`."""
    labelled: bool = False
    """The events carry labels, which unblinding takes for a masterkey. `simulate` then adds them."""
    simulated: bool = False
    """Say on every page that the files are simulated. hepad's own simulation always does."""
    title: str | None = None
    """Its name on the pages."""
    masterkey: Path | None = None
    """The true class of each event, one a line. Only unblinding reads it."""
    true_masses: dict[MassName, PositiveFloat] = Field(default_factory=dict)
    """In GeV, for unblinding to compare with, since a masterkey holds none."""
    reference: Paths = ()
    """A background sample, for `inclusive` and the cuts on a score to compare with."""
    frozen: Path | None = None
    """A directory of models from another hunt, to apply rather than train."""
    input: InputSettings = InputSettings()
    """How to read the files."""
    jets: JetSettings = JetSettings()
    """Clustering and the trigger."""
    eras: dict[EraName, EraSettings] = Field(default_factory=dict, max_length=MAX_ERAS)
    """Every data-taking period, by name. Their `files` replace the data set's; or else `era` is set."""
    signals: Signals = Field(default_factory=dict)
    """Simulated signals, for the limits and the validation: a file for each, or settings by name."""
    uncertainties: UncertaintySettings = UncertaintySettings()
    """The systematic uncertainties of the limits on `signals`."""
    luminosity: PositiveFloat | None = None
    """In 1/fb. It turns the limits on `signals` into cross sections; with `efficiency`, unblinding's too."""
    efficiency: float | None = Field(None, gt=0, le=1)
    """The fraction of produced signal events that end in the peak of a channel's mass spectrum."""

    @model_validator(mode="before")
    @classmethod
    def _collect_era_files(cls, values: Any) -> Any:
        if not isinstance(values, dict) or values.get("files") or not isinstance(values.get("eras"), dict):
            return values
        lists = (era.get("files") or [] for era in values["eras"].values() if isinstance(era, dict))
        files = [name for names in lists for name in (names if isinstance(names, list | tuple) else [names])]
        return values | {"files": files}

    @model_validator(mode="after")
    def _require_consistent_eras(self) -> Self:
        if era_files := [path.resolve() for era in self.eras.values() for path in era.files]:
            if self.era or not all(era.files for era in self.eras.values()):
                raise ValueError("eras: give either `files` for each era, or the column `era`")
            if len(set(era_files)) < len(era_files):
                raise ValueError("eras: a file is listed twice")
            if set(era_files) != {path.resolve() for path in self.files}:
                raise ValueError("eras: the eras have `files`, so name no others")
        luminosities = [era.luminosity for era in self.eras.values() if era.luminosity]
        if 0 < len(luminosities) < len(self.eras):
            raise ValueError("eras: give the `luminosity` of every era, or of none")
        if (
            luminosities
            and self.luminosity
            and not math.isclose(self.luminosity, sum(luminosities), rel_tol=0.005)
        ):
            raise ValueError(
                f"`luminosity` is {self.luminosity:g}, but the eras' sum to {sum(luminosities):g}"
            )
        return self

    @model_validator(mode="after")
    def _require_consistency(self) -> Self:
        if self.files and self.simulate:
            raise ValueError("give either `files` or `simulate`")
        if self.objects and self.jets != JetSettings():
            raise ValueError(
                "the settings under `jets` do not apply to `objects`; cut on a column with `select`"
            )
        if self.efficiency and not self.luminosity:
            raise ValueError("`efficiency` needs `luminosity`")
        if self.frozen and not self.list_frozen_models():
            raise ValueError(f"frozen: {self.frozen} holds no models")
        return self

    @property
    def signal_files(self) -> list[Path]:
        """The nominal and varied files of all `signals`."""
        samples = (sample for signal in self.signals.values() for sample in signal.list_samples())
        return [path for sample in samples for paths in sample.values() for path in paths]

    def describe_hunt(self, hunt: HuntConfig) -> dict[str, Any]:
        """Return every setting that can change the result of `hunt` on this data set."""
        values = hunt.model_dump(mode="json", include=set(HuntConfig.model_fields))
        values["models"] = {name: model for name, model in values["models"].items() if name in hunt.methods}
        keys = {*SpectrumSettings.model_fields, "input", "jets", "reference", "frozen"}
        if self.eras:
            values |= self.model_dump(mode="json", include={"eras": {"__all__": {"select", "trigger_pt"}}})
        return values | self.model_dump(mode="json", include=keys)

    def list_frozen_models(self) -> list[Path]:
        """Return the model files in the directory `frozen`."""
        return sorted(self.frozen.glob("*.safetensors")) if self.frozen else []

    def get_known_masses(self) -> dict[str, float]:
        """Return the signal's true masses, from `true_masses` or the simulated processes."""
        simulated = {name: mass for process in self.simulate for name, mass in process.masses.items()}
        return simulated | {str(name): mass for name, mass in self.true_masses.items()}


class FarmSettings(Settings):
    """What jobs ask a batch system for."""

    gpu: bool = False
    """Ask for a GPU for each job that may train a scorer."""
    scale: float = Field(1.0, ge=0.1)
    """A factor on every job's memory and time, which are set for a million events."""


class Config(SpectrumSettings, HuntConfig):
    """The top level of a config file. Its table settings apply to each data set that does not set them."""

    datasets: dict[Name, Annotated[DatasetSettings, AfterValidator(_validate_workflow_dataset)]] = Field(
        default_factory=dict
    )
    """Data sets by name, besides the LHC Olympics ones: rnd, rnd_features, background, bb1, bb2 and bb3."""
    summary: tuple[str, ...] = ()
    """The data sets of results/summary.pdf; by default those under `datasets`, or else the three boxes."""
    data_folder: Path = Path("data")
    """Where the LHC Olympics files are, or are downloaded to."""
    source: str = DEFAULT_SOURCE
    """The server to download them from."""
    checksums: dict[str, str] = Field(default_factory=dict)
    """md5 sums by file name, where a mirror's files differ from the published ones."""
    scatter: int = Field(1, ge=1, le=1000)
    """The number of jobs that share a data set's feature extraction."""
    farm: FarmSettings = FarmSettings()
    """What jobs ask a batch system for."""
    studies: StudySettings = StudySettings()
    """The performance, calibration and sensitivity studies."""
    novelty: NoveltySettings = NoveltySettings()
    """The image benchmark."""

    @model_validator(mode="after")
    def _require_known_datasets(self) -> Self:
        if unknown := set(self.summary) - set(self.resolve_datasets()):
            raise ValueError(f"summary: no data set {min(unknown)!r}")
        if unknown := set(self.studies.signals) - set(self.resolve_datasets()):
            raise ValueError(f"studies.signals: no data set {min(unknown)!r}")
        return self

    def resolve_datasets(self) -> dict[str, DatasetSettings]:
        """Return the LHC Olympics data sets and the configured ones, by name."""
        published = {
            name: DatasetSettings(
                title=entry.title,
                files=tuple(self.data_folder / file.name for file in entry.files),
                masterkey=self.data_folder / entry.masterkey.name if entry.masterkey else None,
                true_masses=entry.masses,
                labelled=name.startswith("rnd"),
                # The three-prong feature file has no label column, and holds only signal.
                input=InputSettings(default_label=1 if name == "rnd_features" else None),
            )
            for name, entry in CATALOGUE.items()
        }
        defaults = {key: getattr(self, key) for key in SpectrumSettings.model_fields}
        return {
            name: dataset.model_copy(
                update=defaults | {key: getattr(dataset, key) for key in dataset.model_fields_set}
            )
            for name, dataset in (published | self.datasets).items()
        }


def read_yaml(path: Path) -> dict[str, Any]:
    """Return the mapping in the YAML file at `path`."""
    try:
        values = yaml.safe_load(path.read_bytes()) or {}
    except yaml.YAMLError as error:
        raise InputError(f"{path}: {' '.join(str(error).split())}") from None
    if not isinstance(values, dict):
        raise InputError(f"{path}: a config is a mapping of keys to values")
    return values


def merge_settings(path: Path | None, overrides: dict[str, Any]) -> dict[str, Any]:
    """Return the unvalidated values of the YAML file `path`, if that is given, and then `overrides`."""
    return _merge_sections(_normalise_keys(read_yaml(path) if path else {}), _normalise_keys(overrides))


def parse_single_dataset(path: Path | None, overrides: dict[str, Any]) -> tuple[HuntConfig, DatasetSettings]:
    """Return a hunt's and a data set's settings, from the YAML file `path` and then `overrides`."""
    values = merge_settings(path, overrides)
    dataset = {key: values.pop(key) for key in DatasetSettings.model_fields if key in values}
    return HuntConfig.validate_config(values), DatasetSettings.validate_config(dataset)


def _normalise_keys(values: dict[str, Any]) -> dict[str, Any]:
    for singular, plural in _SINGULAR_KEYS.items():
        if singular in values and plural in values:
            raise InputError(f"config: give either `{singular}` or `{plural}`")
    normalised = {
        _SINGULAR_KEYS.get(key, key): value for key, value in values.items() if key not in _SECTIONS
    }
    if "objects" in values:  # so that the option keeps a config file's settings
        normalised["objects"] = _expand_switch(values["objects"])
    for key in _SECTIONS.keys() & values.keys():
        normalised = _merge_sections(normalised, {_SECTIONS[key]: {key: values[key]}})
    return normalised


def _merge_sections(values: dict[str, Any], overrides: dict[str, Any]) -> dict[str, Any]:
    merged = dict(values)
    for key, value in overrides.items():
        is_section = isinstance(value, dict) and isinstance(merged.get(key), dict)
        merged[key] = _merge_sections(merged[key], value) if is_section else value
    return merged
