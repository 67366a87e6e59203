"""The scan model that all further final states share.

An event's log-likelihood ratio is one of its tags, plus a peak term for each mass inside the event, in the
best assignment of its jets to those masses.
"""

from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, fields, replace
from functools import cache

import numpy as np
import pandas as pd

from hepad.analysis.channel import Channel
from hepad.analysis.scan_model import (
    WINDOW_WIDTHS,
    Calibration,
    ClusterRule,
    Hypothesis,
    LogRatios,
    ModelCapacity,
)
from hepad.core.types import Array
from hepad.jets.kinematics import get_jet_column
from hepad.measurement.record import Answer
from hepad.multijet.covariates import MAX_SEPARATION
from hepad.multijet.inner_peak import locate_inner_peak
from hepad.stats.estimates import Estimate

_TRIGGER_QUANTILE = 0.01  # of the leading pT: the trigger's threshold, found from the data
# A skim may cut on any of these, which grow with the mass.
_SKIM_COLUMNS = ("jet2_pt", "jet3_pt", "mjj", "mjjj", "missing_pt")
_MIN_PEAK_TERM = -4.0  # radiation moves some masses far from their peak


@dataclass(frozen=True)
class TopologyCovariates:
    """One row an event."""

    threshold_mass: Array
    rapidity_separation: Array  # |delta y| for two jets, and its analogue for more
    tags: Array  # (event, tag): log-likelihood ratios; a hypothesis's option is an index into them
    inner_positions: Array  # (event, assignment, axis): the masses inside the event, in resolutions
    inputs: Array  # (event, input): all else that `tags` and `inner_positions` depend on

    def take(self, indices: Array | slice) -> TopologyCovariates:
        return TopologyCovariates(*(getattr(self, field.name)[indices] for field in fields(self)))

    def compute_acceptance(self, *, for_classifier: bool = False) -> Array:
        return self.rapidity_separation < MAX_SEPARATION

    def compute_model_inputs(self) -> Array:
        columns = [np.log(self.threshold_mass), self.rapidity_separation, self.inputs]
        return np.column_stack(columns).astype(np.float32)

    def compute_classifier_inputs(self) -> Array:
        return self.inputs


class TopologyModel(ABC):
    """A final state's covariates and hypotheses. A hypothesis's `position` is in resolutions."""

    # A signal can be most of its selection, so a more flexible tilt would absorb it.
    capacity = ModelCapacity(tilt_degree=2, hidden=(8,))
    window_widths: tuple[int, ...] = WINDOW_WIDTHS
    cluster_rule = ClusterRule()
    columns: tuple[str, ...]
    mass_error = 0.02  # relative: the allowance for the shift of the peak from the particle's mass
    explanation: str  # of the answers of an unblinding

    @abstractmethod
    def compute_covariates(self, channel: Channel, calibration: Calibration) -> TopologyCovariates: ...

    @abstractmethod
    def list_signal_hypotheses(self) -> list[Hypothesis]:
        """Return the hypotheses that the scan tests."""

    @abstractmethod
    def list_mass_candidates(self, channel: Channel) -> dict[tuple[str, ...], Array]:
        """Return the masses inside the events of `channel` as (event, assignment, particle), by name."""

    def combine_masses(self, peak_mass: Estimate, inner_masses: Answer) -> Answer:
        """Return the answers of an unblinding, from the position of the peak and the masses inside it."""
        return {"mass": peak_mass} | inner_masses

    def list_columns(self, channel: Channel) -> list[str]:
        return list(self.columns)

    def calibrate(self, channel: Channel) -> Calibration:
        events = channel.events
        minima = {
            name: events.read_column(name).min(keepdims=True)
            for name in _SKIM_COLUMNS
            if name in events.table.names
        }
        return minima | {"jet1_pt": np.quantile(events.read_column("jet1_pt"), [_TRIGGER_QUANTILE])}

    def list_hypotheses(
        self, channel: Channel, covariates: TopologyCovariates, *, control: bool = False
    ) -> list[Hypothesis]:
        """With `control`, each hypothesis prefers forward events, as QCD does."""
        hypotheses = self.list_signal_hypotheses()
        if not control:
            return hypotheses
        return [replace(entry, family="control") for entry in hypotheses if not entry.position]

    def compute_log_ratios(
        self, covariates: TopologyCovariates, hypotheses: Sequence[Hypothesis]
    ) -> Iterator[LogRatios]:
        # An isotropic decay has the density 1 / (1 + chi)^2, and QCD is flat in chi = e^|dy|.
        angular = -2 * np.logaddexp(0, covariates.rapidity_separation)
        angular *= -1 if hypotheses[0].family == "control" else 1
        tags = (covariates.tags.T + angular).astype(np.float32)
        positions = np.ascontiguousarray(covariates.inner_positions.T, np.float32)
        indices = np.arange(len(angular))

        @cache
        def compute_axis_term(axis: int, centre: float) -> Array:
            return _compute_peak_term(positions[axis] - np.float32(centre))

        for hypothesis in hypotheses:
            values = tags[hypothesis.options[0]]
            if hypothesis.position:
                terms = [compute_axis_term(*entry) for entry in enumerate(hypothesis.position)]
                values = values + sum(terms[1:], terms[0]).max(axis=0)
            yield LogRatios(indices, values)

    def compute_typical_masses(self, channel: Channel, hypothesis: Hypothesis) -> dict[str, float]:
        masses: dict[str, float] = {}
        for names, candidates in self.list_mass_candidates(channel).items():
            peak = locate_inner_peak(candidates, np.ones(len(channel)))
            masses |= {name: mass.value for name, mass in zip(names, peak, strict=False)}
        return masses


def compute_threshold_mass(channel: Channel, calibration: Calibration) -> Array:
    """Return the mass of each event of `channel`, if it were scaled down until it just passes every cut.

    `calibration` holds the lowest value that the hunted events have in each column.
    """
    scales = [lowest / channel.events.read_column(name) for name, lowest in calibration.items() if lowest > 0]
    return channel.mass * np.max(scales, axis=0)


def stack_jets(events: pd.DataFrame, jet_count: int, feature: str) -> Array:
    """Return (event, jet): the `feature` of the first `jet_count` jets of `events`."""
    return np.column_stack([get_jet_column(events, jet, feature) for jet in range(1, jet_count + 1)])


def compute_separation(events: pd.DataFrame, jet_count: int, total_mass: Array) -> Array:
    """Return |delta y| of two jets with the same `total_mass` and summed transverse mass as `events`."""
    transverse_mass = np.hypot(*(stack_jets(events, jet_count, name) for name in ("pt", "mass")))
    return 2 * np.arccosh(np.maximum(total_mass / transverse_mass.sum(axis=1), 1))


def list_momentum_columns(jet_count: int) -> list[str]:
    """Return the columns of the four-momenta of the first `jet_count` jets."""
    return [f"jet{jet}_{name}" for jet in range(1, jet_count + 1) for name in ("pt", "eta", "phi", "mass")]


def _compute_peak_term(distance: Array) -> Array:
    """Return ln of Student's t with 4 degrees of freedom, at a `distance` in resolutions."""
    return np.maximum(-2.5 * np.log1p(distance**2 / 4), _MIN_PEAK_TERM)
