"""The event formats of the experiments, in which the names of the event weights are known."""

import re
from collections.abc import Collection
from dataclasses import dataclass


@dataclass(frozen=True)
class KnownFormat:
    """A format that an input has if the pattern `marker` matches one of its columns."""

    name: str
    marker: str
    weights: tuple[str, ...]  # copies of the nominal event weight, the most precise first
    members: str  # matches the format's other columns, which are no event weights whatever their names

    def select_weight(self, columns: Collection[str]) -> list[str]:
        """Return the one of `columns` that is the event weight, or none."""
        return [name for name in self.weights if name in columns][:1]

    def defines(self, column: str) -> bool:
        """Return whether `column` belongs to the format, rather than having been added by a user."""
        return column in self.weights or re.fullmatch(self.members, column) is not None


_NANOAOD_WEIGHTS = ("genWeight", "Generator_weight", "LHEWeight_originalXWGTUP")
_NANOAOD_VARIATIONS = r"n?(LHE(Pdf|Scale|Reweighting)Weight|PSWeight)|(LHE|btag|L1PreFiring)Weight_\w+"
_KNOWN_FORMATS = (
    KnownFormat(
        "Delphes",
        marker=r"Event\.(Number|Weight)|EFlowTrack\.PT",
        weights=("Event.Weight",),
        members=r"\w+\.[^/]+",
    ),
    KnownFormat(
        "xAOD",
        marker=r"EventInfoAux(Dyn)?[.:].+",
        weights=("EventInfoAuxDyn.mcEventWeights", "EventInfoAuxDyn:mcEventWeights"),
        members=r".*Aux.*|(lvl2|ef)Prescaled|(POOL\w+|EventTag)/.+",
    ),
    # A skim may keep any part of NanoAOD, so each of these names is a marker.
    KnownFormat(
        "NanoAOD",
        marker="|".join([*_NANOAOD_WEIGHTS, _NANOAOD_VARIATIONS]),
        weights=_NANOAOD_WEIGHTS,
        members=_NANOAOD_VARIATIONS,
    ),
)


def find_known_format(columns: Collection[str]) -> KnownFormat | None:
    """Return the format of an input with these `columns`, or None if it is none of the known ones."""
    return next(
        (known for known in _KNOWN_FORMATS if any(map(re.compile(known.marker).fullmatch, columns))), None
    )
