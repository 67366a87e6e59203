"""The processes that can be simulated."""

from pathlib import Path
from typing import Annotated, Literal, Self

from pydantic import Field, model_validator

from hepad.core.errors import InputError
from hepad.core.settings import Settings

Decay = Literal[2, 3, 4, 5, 6, 8, "gluons", "taus", "muons", "photons"]
CascadeFraction = Annotated[float, Field(ge=0.1, le=0.48)]

MIN_DAUGHTER_MASS = 20.0  # GeV
MIN_TOP_MASS = 100.0
_RESONANCE_MASSES = (2400.0, 7000.0)
_PAIR_MASSES = (MIN_TOP_MASS, 1000.0)
_DAUGHTER_COUNTS = {"xy": (2,), "kk_trijet": (1,), "quark_boson": (1,), "top_pair": (0, 1)}
_DAUGHTER_COUNTS |= {"four_jets": (2,), "three_bosons": (2,)}
_OPTION_KINDS = {"prongs": "xy", "cascade": "xy"}  # the only kind that takes each option
_OPTION_KINDS |= {"dark_meson_mass": "dark_shower", "invisible_fraction": "dark_shower"}
_MASS_NAMES = {"xy": ("heavy_jet_mass", "light_jet_mass"), "kk_trijet": ("intermediate_mass",)}
_MASS_NAMES |= {"four_jets": ("intermediate_mass", "light_intermediate_mass")}
_MASS_NAMES |= {"three_bosons": ("intermediate_mass", "heavy_jet_mass")}


class Process(Settings):
    """One kind of event, and how many of them pass the trigger."""

    kind: Literal[
        "qcd",
        "xy",
        "kk_dijet",
        "kk_trijet",
        "quark_boson",
        "gluon_pair",
        "top_pair",
        "tau_pair",
        "photon_pair",
        "dark_shower",
        "four_jets",
        "three_bosons",
        "pair_production",
        "card",
    ]
    """`xy` decays to two boosted daughters; the `kk` kinds are the two decays of black box 3."""
    events: int = Field(gt=0, le=50_000_000)
    """How many events to keep."""
    mass: float | None = None
    """In GeV: the resonance's, from 2400 to 7000, or for `pair_production` each particle's, 100 to 1000."""
    daughters: tuple[float, ...] = ()
    """Masses in GeV: the intermediate states and bosons that the kind has, or another top mass."""
    prongs: tuple[Decay, Decay] = (2, 2)
    """What each daughter of `xy` decays to: that many quarks, or a pair of the particles named."""
    cascade: tuple[CascadeFraction, CascadeFraction] = (0.35, 0.35)
    """The two intermediate masses of a decay to four or more quarks, as fractions of the daughter's."""
    polarised: bool = False
    """Make two-prong daughters longitudinal vector bosons, as in the challenge, rather than scalars."""
    width: float = Field(0.0, ge=0, le=0.3)
    """The width of the resonance, as a fraction of its mass."""
    dark_meson_mass: float = Field(20.0, ge=2, le=100)
    """Of `dark_shower`, in GeV."""
    invisible_fraction: float = Field(0.0, ge=0, le=0.9)
    """The fraction of the dark mesons of `dark_shower` that leave the detector unseen."""
    card: Path | None = None
    """The Pythia command file of the kind `card`."""

    @model_validator(mode="after")
    def _validate_masses(self) -> Self:
        if (self.card is None) == (self.kind == "card"):
            raise ValueError("the kind `card` needs a command file, and no other kind takes one")
        if self.kind != "card" and (self.mass is None) != (self.kind == "qcd"):
            raise ValueError("a signal needs a mass, and qcd takes none")
        low, high = _PAIR_MASSES if self.kind == "pair_production" else _RESONANCE_MASSES
        if self.mass is not None and not low <= self.mass <= high:
            raise ValueError(f"the `mass` of {self.kind} must be from {low:g} to {high:g} GeV")
        if len(self.daughters) not in (counts := _DAUGHTER_COUNTS.get(self.kind, (0,))):
            raise ValueError(f"{self.kind} takes {' or '.join(map(str, counts))} daughter masses")
        is_top = self.kind == "top_pair"
        lowest, total = MIN_TOP_MASS if is_top else MIN_DAUGHTER_MASS, sum(self.daughters) * (1 + is_top)
        if self.daughters and not (min(self.daughters) >= lowest and total < 0.8 * (self.mass or 0)):
            raise ValueError(
                f"each daughter mass must be at least {lowest:g} GeV, and their sum under 80% of `mass`"
            )
        if self.kind == "three_bosons" and self.daughters[0] < 2.5 * self.daughters[1]:
            raise ValueError("the intermediate state of three_bosons needs 2.5 times the boson's mass")
        return self

    @model_validator(mode="after")
    def _reject_unused_options(self) -> Self:
        for name, kind in _OPTION_KINDS.items():
            if self.kind != kind and getattr(self, name) != type(self).model_fields[name].default:
                raise ValueError(f"`{name}` applies only to the kind {kind}")
        if self.width and self.kind in ("qcd", "card"):
            raise ValueError(f"the kind {self.kind} takes no `width`")
        if self.polarised and (self.kind, self.prongs) != ("xy", (2, 2)):
            raise ValueError("only the two-prong daughters of xy can be polarised")
        return self

    @property
    def masses(self) -> dict[str, float]:
        """The true masses in GeV, under the names that an unblinding gives them."""
        names = _MASS_NAMES.get(self.kind, ("heavy_jet_mass",))
        daughters = dict(zip(names, sorted(self.daughters, reverse=True), strict=False))
        return {} if self.mass is None else {"mass": self.mass} | daughters

    @classmethod
    def parse(cls, text: str) -> Self:
        """Return the process for `text`: KIND:EVENTS[:MASS[:DAUGHTERS[:PRONGS]]], or card:EVENTS:FILE."""
        if text.startswith("card:"):
            return cls.validate_config(
                dict(zip(("kind", "events", "card"), text.split(":", 2), strict=False)), text
            )
        parts = [
            [int(item) if item.isdecimal() else item for item in part.split(",")] for part in text.split(":")
        ]
        names = ("kind", "events", "mass", "daughters", "prongs")
        if len(parts) > len(names) or any(len(part) > 1 for part in parts[:3]):
            raise InputError(f"{text}: a process is KIND:EVENTS[:MASS[:DAUGHTERS[:PRONGS]]]")
        return cls.validate_config(
            dict(zip(names, [part[0] for part in parts[:3]] + parts[3:], strict=False)), text
        )

    @property
    def label(self) -> int:
        """Its value in a masterkey."""
        return {"qcd": 0, "kk_trijet": 2}.get(self.kind, 1)
