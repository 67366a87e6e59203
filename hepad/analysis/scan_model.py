"""The interface through which a final state gives a scan its physics."""

import math
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, NamedTuple, Protocol, Self

from hepad.core.types import Array

if TYPE_CHECKING:
    from hepad.analysis.channel import Channel

# What a scan model derives from the hunted events, such as quantiles. It is stored with a selection.
Calibration = dict[str, Array]
WINDOW_WIDTHS = (3, 5)  # of a narrow resonance's mass windows, in resolutions


@dataclass(frozen=True)
class Hypothesis:
    """One kind of signal that a scan looks for."""

    description: str
    family: str  # says how the scan model reads `options` and `position`
    options: tuple[int, ...] = ()
    position: tuple[float, ...] = ()
    grid_index: tuple[int, ...] = ()  # among hypotheses of the same family and options, for cluster evidence
    log_prior: float = 0.0  # a fixed preference in the allocation of trials
    max_events: int | None = None  # of its loosest selection, if fewer than the scan's limit
    is_searched: bool = True  # false if a hunt leaves it to the double tags, so that only limits use it


def equalise_family_priors(hypotheses: Sequence[Hypothesis]) -> list[Hypothesis]:
    """Return `hypotheses` with the priors that give each searched family one total, and a mean of 1."""
    counts = Counter(hypothesis.family for hypothesis in hypotheses if hypothesis.is_searched)
    log_priors = {family: math.log(counts.total() / len(counts) / count) for family, count in counts.items()}
    return [replace(hypothesis, log_prior=log_priors[hypothesis.family]) for hypothesis in hypotheses]


class LogRatios(NamedTuple):
    """Log-likelihood ratios of signal to background, up to a constant, for the events that can be signal."""

    indices: Array
    values: Array


class ModelCapacity(NamedTuple):
    """The flexibility of the smooth background model."""

    common_degree: int | None = None  # of the common spectrum; None leaves every bin free
    tilt_degree: int = 4
    hidden: tuple[int, ...] = (48, 48)


class ClusterRule(NamedTuple):
    """How a hypothesis's count of events is compared with its neighbours' on a grid."""

    # The geometric mean of two neighbours is exact where the count falls exponentially. The arithmetic one
    # is never below it, and so finds no cluster at a kinematic edge.
    is_geometric: bool = True
    interpolation_error: float = 0.2  # relative
    max_events: int | None = None  # if set, the best selection up to this size speaks for all of a hypothesis


class Covariates(Protocol):
    """All that a scan knows of each event besides its mass. None of it may determine the mass."""

    @property
    def threshold_mass(self) -> Array | None:
        """The mass below which each event could not have been recorded; None if that is unknown."""

    def take(self, indices: Array | slice) -> Self:
        """Return the covariates of the events at `indices`."""

    def compute_acceptance(self, *, for_classifier: bool = False) -> Array:
        """Return whether a scan, or else a weakly supervised classifier, takes each event."""

    def compute_model_inputs(self) -> Array:
        """Return a column for everything that a selection can depend on, for the background model."""

    def compute_classifier_inputs(self) -> Array:
        """Return the columns that a weakly supervised classifier trains on."""


class ScanModel[CovariatesType: Covariates](Protocol):
    """Covariates and signal hypotheses. A poor model costs sensitivity, never calibration."""

    capacity: ModelCapacity
    window_widths: tuple[int, ...]
    cluster_rule: ClusterRule

    def list_columns(self, channel: Channel) -> list[str]:
        """Return the columns of `channel` that the covariates come from."""

    def calibrate(self, channel: Channel) -> Calibration:
        """Return what `compute_covariates` needs to know of the hunted events as a whole."""

    def compute_covariates(self, channel: Channel, calibration: Calibration) -> CovariatesType:
        """Return the covariates of the events of `channel`."""

    def list_hypotheses(
        self, channel: Channel, covariates: CovariatesType, *, control: bool = False
    ) -> list[Hypothesis]:
        """Return the signal hypotheses, or with `control` those whose selections test the background."""

    def compute_log_ratios(
        self, covariates: CovariatesType, hypotheses: Sequence[Hypothesis]
    ) -> Iterator[LogRatios]:
        """Yield the events' ratios under each of `hypotheses`, in order."""

    def compute_typical_masses(self, channel: Channel, hypothesis: Hypothesis) -> dict[str, float]:
        """Return, by name, the median masses inside the events of `channel`, which are those of an excess."""
