"""The settings of a hunt."""

from typing import TYPE_CHECKING, Annotated, Literal

from pydantic import AfterValidator, Field, PositiveFloat, PositiveInt, create_model

from hepad.analysis.settings import require_increasing
from hepad.core.settings import Settings
from hepad.scoring.registry import SCORERS
from hepad.search.methods import get_method
from hepad.stats.settings import BumpSettings

MassRange = Annotated[tuple[PositiveFloat, PositiveFloat], AfterValidator(require_increasing)]
MethodName = Annotated[str, AfterValidator(lambda name: get_method(name).name)]
MethodNames = Annotated[tuple[MethodName, ...], AfterValidator(lambda names: tuple(dict.fromkeys(names)))]


class ConstantCutSettings(Settings):
    """The constant-cut procedure (arXiv:2305.15179), which is shown for comparison and sets no verdict."""

    range: MassRange = (2700, 5000)
    """In GeV."""
    bins: int = Field(40, ge=16, le=500)
    """Equal bins, before the sparse ones are merged."""


class HuntBumpSettings(BumpSettings):
    """BumpHunter's options in a hunt."""

    mode: Literal["excess"] = "excess"
    """A resonance is an excess."""
    sidebands: Literal[False] = False
    """A hunt's backgrounds are fitted, and so already normalised."""
    width_max: PositiveInt | None = 6
    """The widest window, in bins; null for half the spectrum, up to 50."""
    precision: float = Field(0.04, ge=0.001, lt=1)
    """The relative Monte Carlo error that the global p-value may have."""


class SearchSettings(Settings):
    """From scores to significances."""

    range: MassRange | None = None
    """The masses to search; by default from above the trigger's turn-on to the last few events."""
    collision_energy: PositiveFloat | None = None
    """For the dijet function, in the unit of the mass: 13000 GeV for jets, and none for a `mass` column."""
    bin_width: float = Field(0.025, ge=0.005, le=0.1)
    """The width of a bin, as a fraction of its mass; for `inclusive` in a `mass` column, of two bins."""
    percentiles: tuple[Annotated[float, Field(gt=0, lt=100)], ...] = Field((90, 99, 99.9), min_length=1)
    """The cuts on a score, each flat in mass. Each counts as a trial."""
    bump: HuntBumpSettings = HuntBumpSettings()
    """BumpHunter's options, for `inclusive` and for the cuts on a score."""
    scan_toys: int = Field(600, ge=50, le=100_000)
    """The most toys of a whole scan, for `scan`, `cwola` and `cathode`. Beyond them p is a bound."""
    talk: ConstantCutSettings = ConstantCutSettings()
    """The constant-cut procedure of arXiv:2305.15179, which is shown beside the calibrated one."""


if TYPE_CHECKING:
    ModelSettings = Settings
else:
    ModelSettings = create_model(
        "ModelSettings",
        __base__=Settings,
        __doc__="The settings of each scorer.",
        **{name: (entry.settings, entry.settings()) for name, entry in SCORERS.items()},
    )


class HuntSettings(Settings):
    """All that decides a hunt's result, given the events and the analysis."""

    seed: int = Field(0, ge=0, lt=2**32)
    """Seeds the folds, the training and the toys."""
    methods: MethodNames = Field(("inclusive", "gan_ae", "pae", "scan"), min_length=1)
    """The methods to run. One that the events cannot support is left out, with the reason."""
    folds: int = Field(3, ge=2, le=20)
    """Each event is scored by a model that trained on the other folds."""
    search: SearchSettings = SearchSettings()
    """Binning, cuts and toys."""
    models: ModelSettings = ModelSettings()
    """The settings of each scorer."""

    def get_model_settings(self, method: str) -> Settings | None:
        """Return the settings of the scorer `method`; None for one that is not hepad's."""
        return getattr(self.models, method) if method in SCORERS else None
