"""The signals of a limit, and its systematic uncertainties."""

from collections.abc import Mapping
from os import PathLike
from pathlib import Path
from typing import Annotated, Any, Self

from pydantic import (
    AfterValidator,
    BeforeValidator,
    Field,
    NonNegativeFloat,
    PositiveFloat,
    ValidatorFunctionWrapHandler,
    WrapValidator,
    model_validator,
)

from hepad.analysis.settings import ColumnName, EraName
from hepad.core.settings import Settings
from hepad.data.file_lists import Paths, expand_paths

TOTAL_EFFECT = "total"  # the name of all uncertainties together
_MAX_SIGNAL_NAME_BYTES = 200
_MAX_SOURCES = 200
_RESERVED_NAMES = {
    "luminosity",
    "tagging",
    "energy_scale",
    "energy_resolution",
    "signal_statistics",
    "signal",
}


def _validate_source_name(name: str) -> str:
    if name in (*_RESERVED_NAMES, TOTAL_EFFECT) or "_background_" in name:
        raise ValueError(f"{name} is the name of one of hepad's own parameters; choose another")
    return name


def _validate_signal_name(name: str) -> str:
    if "/" in name or not name.strip() or "\0" in name or len(name.encode()) > _MAX_SIGNAL_NAME_BYTES:
        raise ValueError(f"{name!r} cannot be the name of a signal, which is part of file names")
    return name


def _keep_tables(inputs: Any, handler: ValidatorFunctionWrapHandler) -> Any:
    """Validate `inputs` as paths, unless they hold tables in memory, which only Python can pass."""
    entries = inputs if isinstance(inputs, list | tuple) else [inputs]
    return tuple(entries) if any(hasattr(entry, "ndim") for entry in entries) else handler(inputs)


def _expand_signal(signal: Any) -> Any:
    """Return the settings of a `signal` that may be given by its events alone."""
    return signal if isinstance(signal, Mapping | Settings) else {"files": signal}


def _name_signals(signals: Any) -> Any:
    """Return `signals` by name. Those that are given as files are named by their stems."""
    if isinstance(signals, Mapping):
        return {
            str(name) if isinstance(name, int | float) else name: entry for name, entry in signals.items()
        }
    names = [signals] if isinstance(signals, str | PathLike) or hasattr(signals, "ndim") else list(signals)
    if not all(isinstance(name, str | PathLike) for name in names):
        raise ValueError("give files, or a mapping of names to events")
    paths: dict[str, Path] = {}
    for path in expand_paths(names):
        if path.stem in paths:
            raise ValueError(
                f"two signal files have the stem {path.stem}, which names their limits; rename one"
            )
        paths[path.stem] = path
    return paths


SourceName = Annotated[
    str, Field(pattern=r"^[A-Za-z][A-Za-z0-9_.-]{0,63}$"), AfterValidator(_validate_source_name)
]
Fraction = Annotated[float, Field(ge=0, le=1)]
# By era. Files that are not given by era are under the empty name.
SampleFiles = Annotated[
    dict[Annotated[str, BeforeValidator(str)], Annotated[Paths, WrapValidator(_keep_tables)]],
    BeforeValidator(lambda files: files if isinstance(files, Mapping) else {"": files}),
    Field(min_length=1),
]


class VariedSamples(Settings):
    """A signal's samples at one standard deviation of an uncertainty."""

    up: SampleFiles
    """Files, or a mapping of eras to files."""
    down: SampleFiles
    """Likewise, for the opposite direction."""


class SignalSettings(Settings):
    """One simulated signal."""

    files: SampleFiles
    """Its events: files, or a mapping of eras to files."""
    mass: PositiveFloat | None = None
    """The generated mass, in the unit of the searched one. Signals of several masses give a curve."""
    daughter_masses: tuple[NonNegativeFloat, NonNegativeFloat] | None = None
    """The generated masses of the two daughters. Three or more pairs at one `mass` give a map."""
    cross_section: PositiveFloat | None = None
    """The theory's, in fb, for the phase space of `files` and with any branching fraction."""
    model: str = ""
    """A label. Signals of different models are in different plots."""
    variations: dict[SourceName, VariedSamples] = Field(default_factory=dict)
    """Varied samples, by the name of their uncertainty."""

    def list_samples(self) -> list[SampleFiles]:
        """Return the nominal files, and the varied ones."""
        return [self.files, *(files for pair in self.variations.values() for files in (pair.down, pair.up))]


Signals = Annotated[
    dict[
        Annotated[str, AfterValidator(_validate_signal_name)],
        Annotated[SignalSettings, BeforeValidator(_expand_signal)],
    ],
    BeforeValidator(_name_signals),
]


class WeightColumns(Settings):
    """The columns of a signal sample that hold an uncertainty's event weights."""

    up: ColumnName
    """Each event's weight is multiplied by this, at one standard deviation."""
    down: ColumnName
    """Likewise, for the opposite direction."""
    nominal: ColumnName | None = None
    """The weight that `up` and `down` replace, by which they are divided."""


class SourceSettings(Settings):
    """One named uncertainty: a `rate`, or `weights`, or else the signals' `variations` of the same name."""

    rate: Fraction | dict[EraName, Fraction] | None = None
    """The relative uncertainty of the signal's yield, or a mapping of eras to those."""
    weights: WeightColumns | None = None
    """Varied event weights, which change the yield and the shape."""
    correlated: bool = True
    """Whether the eras share one nuisance parameter, rather than have one each."""

    @model_validator(mode="after")
    def _require_one_kind(self) -> Self:
        if self.rate is not None and self.weights:
            raise ValueError("give either `rate` or `weights`")
        return self

    @property
    def needs_samples(self) -> bool:
        """Whether the uncertainty is given by varied samples."""
        return self.rate is None and self.weights is None

    def get_rate(self, era: str) -> float:
        """Return `rate` in `era`; 0 for another kind of uncertainty."""
        return self.rate[era] if isinstance(self.rate, dict) else self.rate or 0.0


class UncertaintySettings(Settings):
    """The nuisance parameters of `hepad limits`, each as a fraction at one standard deviation."""

    luminosity: float = Field(0.02, ge=0, le=0.5)
    """Of the integrated luminosity."""
    tagging: float = Field(0.15, ge=0, le=1)
    """Of a signal's efficiency in an anomaly selection. The inclusive limit has none."""
    energy_scale: float | None = Field(None, ge=0, le=0.1)
    """Of the jets' momenta and masses (0.01), or of a `mass` column (0.001)."""
    energy_resolution: float = Field(0.1, ge=0, le=0.5)
    """Of the width of the signal's peak. The jets' momenta and masses, or a `mass` column, are smeared."""
    background_shape: float = Field(0.05, ge=0, le=0.5)
    """Of each of four polynomial changes to the smooth model's shape. Every normalisation is free."""
    sources: dict[SourceName, SourceSettings] = Field(default_factory=dict, max_length=_MAX_SOURCES)
    """Further uncertainties of the signals, by name."""

    @property
    def weight_columns(self) -> list[WeightColumns]:
        """Those of each source that has some."""
        return [source.weights for source in self.sources.values() if source.weights]

    def get_parameter_name(self, name: str, era: str) -> str:
        """Return the nuisance parameter of the uncertainty `name` in `era`, which may be empty."""
        is_shared = name not in self.sources or self.sources[name].correlated or not era
        return name if is_shared else f"{name}_{era}"

    def get_energy_scale(self, default: float) -> float:
        """Return `energy_scale`, or else the final state's `default`."""
        return default if self.energy_scale is None else self.energy_scale
