"""How to read a file of events. The defaults recognise every standard format."""

from collections.abc import Callable, Collection
from dataclasses import dataclass
from typing import TYPE_CHECKING, Literal, Self

from pydantic import Field, field_validator, model_validator

from hepad.core.settings import Settings
from hepad.core.types import Array

if TYPE_CHECKING:
    from hepad.data.store import ColumnStore, ComputedContent

Format = Literal["hdf5", "numpy", "parquet", "csv", "root", "hepmc"]
WEIGHT_COLUMN = "hepad_weight"  # in the feature table of a signal or reference sample
ERA_COLUMN = "hepad_era"  # the only column of text in a feature table
GEV_PER_MEV = 1e-3


@dataclass(frozen=True)
class Formula:
    """The column `name` of the feature table, which is computed from `columns`."""

    name: str
    columns: tuple[str, ...]
    compute_values: Callable[[Callable[[str], Array]], Array]  # given a function that reads a named column
    may_be_column: bool = False  # an input's column `name`, such as `m/z`, takes precedence

    def applies_to(self, stored_names: Collection[str]) -> bool:
        """Return whether the column is computed for an input that has the columns `stored_names`."""
        return not (self.may_be_column and self.name.lower() in map(str.lower, stored_names))


@dataclass(frozen=True)
class EraRequest:
    """Where the era of an input's events comes from."""

    column: str | None = None  # of the input; a simulated sample need not have it
    name: str = ""  # without such a column
    selection: Formula | None = None  # events that fail it are dropped, as by the trigger
    selection_columns: tuple[str, ...] = ()  # those that only `selection` needs, which are not kept


@dataclass(frozen=True)
class ColumnRequest:
    """The columns that a hunt needs besides the standard jet features."""

    mass: str | None = None
    """The first search variable. An input that has it and all of `columns` is read as a generic table."""
    columns: tuple[str, ...] = ()
    """Names or fnmatch patterns of the other masses, features, scores and selection columns."""
    weights: bool = False
    """Read the event weights of a simulated sample, rather than reject those that vary."""
    selection_columns: tuple[str, ...] = ()
    """Those of `columns` that only the selection names."""
    text_columns: tuple[str, ...] = ()
    """Those of `columns` that the selection compares with strings. They are read as `encode_texts` codes."""
    formulas: tuple[Formula, ...] = ()
    """The definitions of those of `mass` and `columns` that are computed."""
    find_content: Callable[[ColumnStore, InputSettings, bool], ComputedContent] | None = None
    """Replaces the search for particles and jets. Its last argument is true for hepad's feature tables."""
    era: EraRequest | None = None
    """Adds the column `ERA_COLUMN`."""

    @property
    def era_column(self) -> str | None:
        """The input's column of eras, if there is one."""
        return self.era.column if self.era else None

    @property
    def patterns(self) -> list[str]:
        """`mass`, `columns` and the operands of `formulas`, each once."""
        operands = [name for formula in self.formulas for name in formula.columns]
        return list(dict.fromkeys([*filter(None, [self.mass, self.era_column]), *self.columns, *operands]))

    def list_required(self, stored_names: Collection[str]) -> list[str]:
        """Return the `patterns` that are not computed for an input that has the columns `stored_names`."""
        operands = {
            formula.name: formula.columns for formula in self.formulas if formula.applies_to(stored_names)
        }
        named = [*filter(None, [self.mass]), *self.columns]
        if self.era_column and (not self.weights or self.era_column.lower() in map(str.lower, stored_names)):
            named.append(self.era_column)
        return list(dict.fromkeys(operand for name in named for operand in operands.get(name, [name])))


class Branches(Settings):
    """One collection of particles: `pt`, `eta`, `phi` and `mass`, or `px`, `py`, `pz` and `e`."""

    pt: str | None = None
    """The branch of transverse momenta."""
    eta: str | None = None
    """The branch of pseudorapidities."""
    phi: str | None = None
    """The branch of azimuths, in radians."""
    mass: str | None = None
    """The branch of masses. Without it the particles are massless."""
    px: str | None = None
    """The branch of momenta along x."""
    py: str | None = None
    """The branch of momenta along y."""
    pz: str | None = None
    """The branch of momenta along the beam."""
    e: str | None = None
    """The branch of energies. Without it the particles are massless."""
    weight: str | None = None
    """A branch that scales each particle's four-momentum, such as its PUPPI weight."""

    @property
    def named(self) -> dict[str, str]:
        """The branch of each quantity that has one."""
        return self.model_dump(exclude_none=True)

    @model_validator(mode="after")
    def _require_one_coordinate_system(self) -> Self:
        given = set(self.named) - {"weight"}
        if given - {"mass"} != {"pt", "eta", "phi"} and given - {"e"} != {"px", "py", "pz"}:
            raise ValueError("give pt, eta, phi and optionally mass, or px, py, pz and optionally e")
        return self


class InputSettings(Settings):
    """Where a file keeps its events, and in what unit."""

    format: Format | None = None
    """The file format. By default it follows from the file's extension."""
    tree: str | None = None
    """The ROOT tree, HDF5 object or NumPy array that holds the events, where a file has several."""
    branches: tuple[Branches, ...] = ()
    """One or several particle collections of a ROOT or Parquet file. Delphes and PFNano need none."""
    recluster: bool = False
    """Cluster the objects under `branches` even if they are jets, as for large jets made of small ones."""
    jet_branches: dict[str, str] = Field(default_factory=dict)
    """The list branch of each feature of a jet collection: `pt`, `eta`, `phi`, `mass` and any others."""
    columns: dict[str, str] = Field(default_factory=dict)
    """The input's column for each standard name, as in `{jet1_pt: lead_pt}`."""
    column_names: tuple[str, ...] = ()
    """The names, in order, of the columns of a feature array that has none."""
    groomed_mass: str | None = Field(None, min_length=1)
    """The jets' feature, such as `msoftdrop`, that is their mass everywhere but in their four-momenta."""
    unit: Literal["GeV", "MeV"] = "GeV"
    """The unit of momenta and masses. A HepMC file states its unit."""
    check_unit: bool = True
    """Reject a file whose momenta are far too large or too small for `unit`."""
    label: str = "label"
    """The column or branch of truth labels, which is split off if the file has it."""
    default_label: int | None = Field(None, ge=0, le=127)
    """The truth label of every event in a file that has no label column."""
    identifiers: tuple[str, ...] | None = None
    """The integer columns that identify an event. By default, run, luminosity block and event numbers."""
    event_weight: str | None = None
    """The column or branch of event weights, if its name is unusual. Weights that vary are rejected."""
    simulation_weight: str | None = None
    """The same for signal and reference samples alone, whose weights may vary and be negative."""
    not_weights: tuple[str, ...] = ()
    """Names or patterns of columns that are named like event weights, but are not."""

    @field_validator("branches", mode="before")
    @classmethod
    def _wrap_single_collection(cls, branches: object) -> object:
        return branches if isinstance(branches, list | tuple) else (branches,)

    @model_validator(mode="after")
    def _require_one_event_type(self) -> Self:
        if self.branches and self.jet_branches:
            raise ValueError("give either `branches`, for particles, or `jet_branches`")
        if self.recluster and not self.branches:
            raise ValueError("`recluster` needs `branches`")
        given = self.jet_branches.keys()
        has_momentum = given >= {"pt", "eta", "phi"} or given >= {"px", "py", "pz"}
        if given and not (has_momentum and given & {"mass", "e"}):
            raise ValueError("jet_branches: give pt, eta and phi or px, py and pz, and mass or e")
        return self

    @property
    def to_gev(self) -> float:
        """The factor that converts `unit` to GeV."""
        return GEV_PER_MEV if self.unit == "MeV" else 1.0
