"""The interface through which a final state of two objects gives the double-tag search its physics."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, NamedTuple, Protocol

from hepad.analysis.scan_model import Calibration
from hepad.core.types import Array

if TYPE_CHECKING:
    from hepad.analysis.channel import Channel

KINEMATIC_CLASS_COUNT = 3


class PairEvents(NamedTuple):
    """The properties of each event that its two jets share, and the jets' masses."""

    kinematic_class: Array  # higher is more like a heavy particle's decay; -1 if the event is not used
    activity: Array  # (event, column): measurements outside the jets, which show pile-up and detector states
    jet_mass: Array  # (event, jet)


class TagPairs(NamedTuple):
    """Signal hypotheses, each a tag for one jet and a tag for the other, in arrays with an entry for each."""

    first: Array  # an index of a tag
    second: Array
    family: Array  # hypotheses that differ only in their jet masses have the same number
    weight: Array  # trials weights, with a sum of 1


@dataclass(frozen=True)
class Tagger:
    """The tags of one channel's jets. A tag's score depends on one jet alone, and is higher for a signal."""

    descriptions: Sequence[str]  # of each tag
    pairs: TagPairs
    compute_scores: Callable[[Array], Array]  # from indices of events to (tag, event, jet)


class PairModel(Protocol):
    """Tags and shared properties of two jets, which are independent in the background given the latter."""

    def read_events(self, channel: Channel) -> PairEvents:
        """Return the shared properties of the events of `channel`."""

    def calibrate(self, channel: Channel, jet_scores: Array | None) -> Calibration:
        """Return what `make_tagger` needs to know of the jets of `channel`, however they are paired."""

    def make_tagger(self, channel: Channel, calibration: Calibration, jet_scores: Array | None) -> Tagger:
        """Return the tags of `channel`: the scan's, or those of anomaly `jet_scores`, as (event, jet)."""

    def find_jet_columns(self, columns: Sequence[str]) -> tuple[list[int], list[int]]:
        """Return the indices of those of `columns` that describe the first jet, and the second."""

    def has_known_jets(self, channel: Channel) -> bool:
        """Return whether the events of `channel` have the substructure of a Standard Model process."""

    def name_known_process(self, heavy_mass: float, light_mass: float) -> str:
        """Return the Standard Model process that gives jets of these masses; empty if there is none."""
