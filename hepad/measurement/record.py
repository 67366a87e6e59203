"""The record of a measured excess. Field names are JSON keys."""

from dataclasses import dataclass

from hepad.core.types import Array
from hepad.stats.estimates import Estimate, Projection

Answer = dict[str, Estimate]


@dataclass(frozen=True)
class SubtractedHistogram:
    """The distribution of a jet shape in the excess, with its background subtracted."""

    jet: str
    shape: str
    edges: Array
    excess: Array
    error: Array
    background: Array


@dataclass(frozen=True)
class Measurement:
    """The fit of the leading excess, and the answers from it."""

    channel: str
    kind: str  # the final state's name for the shape of the peak; "spectrum" for a peak in one mass
    answer: Answer
    fitted: Estimate  # the events in the peak, before any correction for the efficiency
    is_calibrated: bool  # the conditions are those under which the fit was validated
    projections: tuple[Projection, ...]
    variations: dict[str, Answer]
    examples: Array  # the most signal-like rows of the feature table
    prongs: tuple[int, ...] = ()
    looks: tuple[SubtractedHistogram, ...] = ()
    axis_labels: tuple[str, ...] = ()  # of the projections; none if all are on the searched mass
    explanation: tuple[str, ...] = ()  # sentences that say what the answers mean


@dataclass(frozen=True)
class Display:
    """The jets and particles of the input's event number `event`."""

    event: int
    jets: Array  # (jet, [pT, eta, phi, mass])
    particles: Array  # ([pT, eta, phi], particle); empty if the input holds none
    radius: float | None = None  # of the jets; a released record has it only among the hunt's settings
