"""An analysis: the regions that are searched, and what identifies and selects their events."""

import re
from collections.abc import Callable, Collection, Iterable
from dataclasses import dataclass, field, replace
from typing import Any

from hepad.analysis.expression import join_conditions
from hepad.analysis.final_state import FinalState
from hepad.analysis.pair_model import PairModel
from hepad.analysis.scan_model import ScanModel
from hepad.analysis.variable import Variable

_ETA = re.compile(r"(?<![A-Za-z])(eta|ETA)|Eta")
_PHI_NAMES = {"eta": "phi", "Eta": "Phi", "ETA": "PHI"}


@dataclass(frozen=True)
class Region:
    """A selection of events with its features, on which each scorer trains once.

    The spectrum of each of `variables` is a channel. Regions may share events, but only those that share none
    are combined.
    """

    name: str
    variables: tuple[Variable, ...]
    selection: str | None = None  # an expression of the table's columns
    features: tuple[str, ...] = ()  # columns that are known to leave the mass undetermined
    user_features: tuple[str, ...] = ()  # further columns, which a hunt screens for a dependence on mass
    kinematic_features: tuple[str, ...] = ()  # only for the scorers whose settings ask for them
    embedding_features: tuple[str, ...] = ()  # of a pretrained network; they share one scale
    score_selection: str | None = None  # an expression; it precedes each scorer that takes the embedding
    trials_weight: float = 1.0  # of each channel
    scan_model: ScanModel[Any] | None = None  # None for the generic model, which knows no physics
    pair_model: PairModel | None = None  # for the double tags of two independent jets
    has_images: bool = False  # whether the data set's images describe this region's events
    direction_columns: tuple[tuple[str, str], ...] = ()  # (eta, phi) of each object, for the report
    tagger_selection: str | None = None  # a further expression, of scores that only some tables have
    final_state: FinalState = field(default_factory=FinalState)
    allows_cuts: bool = True  # false if only the uncut spectra are searched
    has_kinematic_features: bool = False  # `features` depend on the masses, which only a flat cut tolerates
    method_names: tuple[str, ...] | None = None  # the only methods that search it; None for all
    decorrelation_columns: tuple[str, ...] = ()  # `user_features` lose their trends in these, as in the mass
    # From the masses of an excess to the Standard Model process that has them; empty if there is none.
    name_known_peak: Callable[[dict[str, float]], str] | None = None
    era: str = ""  # the data-taking period of its events; empty in an analysis without eras

    @property
    def full_selection(self) -> str | None:
        """The expression that the region's events pass: `selection` and `tagger_selection`."""
        return join_conditions(self.selection, self.tagger_selection)

    @property
    def is_main(self) -> bool:
        """Whether one of `variables` is a main mass."""
        return any(variable.role == "main" for variable in self.variables)

    def allows_method(self, name: str) -> bool:
        """Return whether the method `name` searches this region."""
        is_listed = self.method_names is None or name in self.method_names
        return is_listed and (self.allows_cuts or name == "inclusive")

    def get_channel_name(self, variable: Variable) -> str:
        """Return the name of the channel of `variable`, which is unique within an analysis."""
        return (
            f"{self.name}.{variable.quantity}" if variable.quantity and variable.role == "main" else self.name
        )


@dataclass(frozen=True)
class Analysis:
    """What a hunt searches."""

    regions: tuple[Region, ...]
    selection: str | None = None  # the user's expression, which applies to all regions
    score_columns: tuple[str, ...] = ()  # each adds a method
    # Events that agree in all of these columns are duplicates, if chance cannot explain the agreement.
    identity_columns: tuple[str, ...] = ()
    # (column, mass column): a step in the spectrum of the first makes a bump in the second.
    trigger_columns: tuple[tuple[str, str], ...] = ()
    unavailable_channels: tuple[tuple[str, str], ...] = ()  # (name, reason) of those the table cannot fill

    @property
    def final_state(self) -> FinalState:
        """The final state, which all regions share."""
        (final_state,) = {region.final_state for region in self.regions}
        return final_state

    @property
    def variables(self) -> list[Variable]:
        """The variables of all regions, each once."""
        return list(dict.fromkeys(variable for region in self.regions for variable in region.variables))

    @property
    def eras(self) -> list[str]:
        """The eras of all regions, each once; a single empty name if there are none."""
        return list(dict.fromkeys(region.era for region in self.regions))

    @property
    def user_features(self) -> list[str]:
        """The user's features in all regions, each once."""
        return list(dict.fromkeys(name for region in self.regions for name in region.user_features))

    def find_channel(self, name: str) -> tuple[Region, Variable]:
        """Return the region and the variable of the channel `name`."""
        channels = {
            region.get_channel_name(variable): (region, variable)
            for region in self.regions
            for variable in region.variables
        }
        return channels[name]

    def select_main_regions(self) -> Analysis:
        """Return the analysis without the regions that only add a final state to others."""
        regions = tuple(region for region in self.regions if region.is_main)
        return replace(self, regions=regions or self.regions)

    def map_variables(self, function: Callable[[Variable], Variable]) -> Analysis:
        """Return the analysis with each variable replaced by the result of `function` for it."""
        regions = (
            replace(region, variables=tuple(map(function, region.variables))) for region in self.regions
        )
        return replace(self, regions=tuple(regions))


def pair_direction_columns(names: Iterable[str], columns: Collection[str]) -> tuple[tuple[str, str], ...]:
    """Return each of `names` that is a pseudorapidity, such as `eta1`, with its azimuth among `columns`."""
    pairs = ((name, _ETA.sub(lambda match: _PHI_NAMES[match[0]], name)) for name in names)
    return tuple((eta, phi) for eta, phi in pairs if phi != eta and phi in columns)
