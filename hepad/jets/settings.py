"""How jets are made from particles."""

from typing import Literal

from pydantic import Field

from hepad.core.settings import Settings

DEFAULT_RADIUS = 1.0
DEFAULT_TRIGGER_PT = 1200.0  # GeV; this and the next are the LHC Olympics' trigger
DEFAULT_TRIGGER_ETA = 2.5
THIRD_JET_FRACTION = 0.2  # of the leading pT, above which a third jet is hard


class JetSettings(Settings):
    """Clustering and the trigger. Jets that are already clustered get a trigger only if one is set."""

    radius: float | None = Field(None, gt=0, le=2)
    """The anti-kT radius; 1.0 by default. For jets that are already clustered, it declares theirs."""
    leading: Literal[2, 3] = 3
    """How many jets to describe. The trijet channel needs 3."""
    embedding: bool = True
    """Run the jet network on the two leading jets and a hard third one, if they are made from particles."""
    trigger_pt: float | None = Field(None, ge=0)
    """An event needs a jet above this pT, in GeV. By default 1200 for particles, and no cut for jets."""
    trigger_eta: float | None = Field(None, gt=0)
    """The largest |eta| of the jet that passes the trigger; by default 2.5."""

    @property
    def clustering_radius(self) -> float:
        """The radius with which particles are clustered."""
        return self.radius or DEFAULT_RADIUS

    @property
    def has_explicit_trigger(self) -> bool:
        """Whether the trigger also applies to jets that are already clustered."""
        return self.trigger_pt is not None or self.trigger_eta is not None

    def get_trigger(self, *, has_particles: bool = True) -> tuple[float, float]:
        """Return the minimum pT and maximum |eta| for raw events, or for jets unless `has_particles`."""
        default_pt = DEFAULT_TRIGGER_PT if has_particles else 0.0
        return (
            default_pt if self.trigger_pt is None else self.trigger_pt,
            self.trigger_eta or DEFAULT_TRIGGER_ETA,
        )
