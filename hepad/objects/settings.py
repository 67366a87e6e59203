"""The settings of `--objects`: how each collection is selected, and which masses are searched."""

from typing import Any, Literal

from pydantic import Field, NonNegativeFloat, PositiveFloat, model_validator

from hepad.analysis.settings import SelectionText
from hepad.core.settings import Settings

type Kind = Literal["muon", "electron", "photon", "jet", "bjet", "fatjet"]
KINDS: tuple[Kind, ...] = ("muon", "electron", "photon", "jet", "bjet", "fatjet")


class CollectionSettings(Settings):
    """One kind of object. A key that is not given keeps the default of that kind."""

    prefix: str | None = None
    """What the names of its branches start with, such as `GoodMuon_`. The usual ones are found."""
    min_pt: NonNegativeFloat
    """In GeV."""
    max_eta: PositiveFloat = 2.5
    """The largest absolute pseudorapidity."""
    select: SelectionText | None = None
    """Comparisons of the collection's fields, such as `tightId > 0`, in place of the default ID."""
    overlap_radius: NonNegativeFloat
    """It is removed within this delta-R of a muon, electron or photon that precedes it in this order."""
    resolution: float = Field(ge=1e-3, le=0.25)
    """Sigma over pT, from which the resolution of each mass follows."""


class ObjectSettings(Settings):
    """The objects whose masses `--objects` searches. `objects: true` takes every default."""

    muons: CollectionSettings = CollectionSettings(min_pt=10, overlap_radius=0, resolution=0.025)
    """By default above 10 GeV, with a resolution of 0.025."""
    electrons: CollectionSettings = CollectionSettings(min_pt=10, overlap_radius=0.1, resolution=0.025)
    """By default above 10 GeV, 0.1 from a muon, with a resolution of 0.025."""
    photons: CollectionSettings = CollectionSettings(min_pt=20, overlap_radius=0.4, resolution=0.02)
    """By default above 20 GeV, 0.4 from a lepton, with a resolution of 0.02."""
    jets: CollectionSettings = CollectionSettings(min_pt=30, overlap_radius=0.4, resolution=0.1)
    """By default above 30 GeV, 0.4 from a lepton or photon, with a resolution of 0.1."""
    fatjets: CollectionSettings = CollectionSettings(min_pt=200, overlap_radius=0.8, resolution=0.07)
    """Large jets. By default above 200 GeV, 0.8 from a lepton or photon, with a resolution of 0.07."""
    b_tag: SelectionText | None = None
    """Comparisons of the jets' fields that make a jet a b jet. By default, a cut on the usual tagger."""
    met_prefix: str | None = None
    """What the branches of the missing momentum start with, such as `PuppiMET_`. The usual ones are found."""
    met_resolution: float = Field(0.15, ge=1e-3, le=0.25)
    """Sigma over the missing momentum."""
    max_objects: Literal[2, 3] = 3
    """The most objects in one mass."""
    min_final_state_events: int | None = Field(300, ge=1)
    """Each exclusive final state with this many events is searched too; null for none."""

    @model_validator(mode="before")
    @classmethod
    def _fill_collection_defaults(cls, values: Any) -> Any:
        if not isinstance(values, dict):
            return values
        filled = dict(values)
        for key, field in cls.model_fields.items():
            if isinstance(field.default, CollectionSettings) and isinstance(values.get(key), dict):
                filled[key] = field.default.model_dump() | values[key]
        return filled

    def get_collection(self, kind: Kind) -> CollectionSettings:
        """Return the settings of `kind`. A b jet is a jet that passes `b_tag`."""
        return self.jets if kind == "bjet" else getattr(self, f"{kind}s")
