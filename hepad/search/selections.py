"""Selections as stored objects, which apply to other events such as a signal sample or new data."""

from dataclasses import dataclass, replace
from typing import Annotated, Any, Literal

import numpy as np
from pydantic import Field

from hepad.analysis.channel import Channel
from hepad.analysis.expression import parse_expression
from hepad.analysis.scan_model import Calibration, Covariates, Hypothesis
from hepad.core.errors import Unsupported
from hepad.core.files import decode_arrays
from hepad.core.types import Array, Interval
from hepad.search.binning import BinnedEvents, MassGrid
from hepad.search.boxes.selection import BoxSelection
from hepad.search.frozen import FrozenModels
from hepad.search.independence.selection import DoubleTagSelection
from hepad.search.methods import Method
from hepad.search.scanning.ranking import draw_tie_breakers, get_scan_model
from hepad.search.scores import apply_fold_knots, read_inputs
from hepad.search.settings import HuntSettings
from hepad.search.threshold import FlatThreshold


@dataclass(frozen=True)
class SelectionContext:
    """What a selection needs besides its own record: its method, the hunt's settings, and trained models."""

    method: Method
    settings: HuntSettings
    models: FrozenModels | None = None


@dataclass(frozen=True)
class ScoreSelection:
    """The events in a mass range whose score is above a threshold that depends on the mass."""

    mass_range: Interval
    threshold: FlatThreshold
    knots: Array  # (fold, level): from raw scores to ranks
    preselection: str | None = None  # an expression; the percentile is that of the events that pass it
    kind: Literal["score"] = "score"

    def compute_mask(self, channel: Channel, context: SelectionContext) -> Array:
        """Return whether each event of `channel` is selected."""
        method, frozen = context.method, context.models
        if method.score_column:
            raw, seed = channel.events.read_column(method.score_column), 0
        elif frozen:
            model_settings = context.settings.get_model_settings(method.name)
            raw = frozen.models.score(
                read_inputs(method, channel, frozen.columns, frozen.calibration, model_settings)
            )
            seed = frozen.models.seed
        else:
            raise Unsupported(f"the selection of {method.name} needs its trained models")
        ranks = apply_fold_knots(raw, channel.rows, self.knots, seed)
        is_selected = self.mass_range.contains(channel.mass) & (ranks > self.threshold(channel.mass))
        if self.preselection:
            is_selected &= parse_expression(self.preselection).compute_mask(channel.events.read_column)
        return is_selected


@dataclass(frozen=True)
class CovariateFrame:
    """How a scan turned events into covariates, and which events its background model covered."""

    user_features: tuple[str, ...]
    calibration: Calibration
    grid: MassGrid

    def compute_covariates(self, channel: Channel) -> tuple[Any, Array]:
        """Return the covariates of the events of `channel`, and whether the model covers each."""
        channel = replace(channel, region=replace(channel.region, user_features=self.user_features))
        covariates: Covariates = get_scan_model(channel).compute_covariates(channel, self.calibration)
        return covariates, self.grid.assign_bins(channel.mass, covariates)[2]

    def bin_events(self, channel: Channel) -> BinnedEvents:
        """Return the events of `channel` that the model covers, in the same bins and with no windows."""
        covariates = self.compute_covariates(channel)[0]
        return self.grid.bin_events(channel.mass, covariates, np.zeros((0, 2), int))


@dataclass(frozen=True)
class ScanSelection:
    """The events whose likelihood ratio under one hypothesis is above a threshold."""

    frame: CovariateFrame
    hypothesis: Hypothesis
    min_log_ratio: float
    kind: Literal["scan"] = "scan"

    def compute_mask(self, channel: Channel, context: SelectionContext) -> Array:
        """Return whether each event of `channel` is selected."""
        covariates, is_covered = self.frame.compute_covariates(channel)
        return is_covered & (compute_scores(channel, covariates, self.hypothesis) >= self.min_log_ratio)


@dataclass(frozen=True)
class ClassifierSelection:
    """The events that one fold's weakly supervised classifier scores above a threshold."""

    frame: CovariateFrame
    state: str  # of the classifier, from `encode_arrays`
    min_score: float
    kind: Literal["classifier"] = "classifier"

    def compute_mask(self, channel: Channel, context: SelectionContext) -> Array:
        """Return whether each event of `channel` is selected."""
        method = context.method
        assert method.make_scorer is not None
        scorer = method.make_scorer(context.settings.get_model_settings(method.name), 0)
        covariates, is_covered = self.frame.compute_covariates(channel)
        scores = scorer.restore(decode_arrays(self.state)).score(covariates.compute_classifier_inputs())
        is_above = scores.astype(np.float32) + draw_tie_breakers(channel.rows) >= self.min_score
        return is_covered & covariates.compute_acceptance(for_classifier=True) & is_above


Selection = Annotated[
    ScoreSelection | ScanSelection | ClassifierSelection | DoubleTagSelection | BoxSelection,
    Field(discriminator="kind"),
]


def compute_scores(channel: Channel, covariates: Covariates, hypothesis: Hypothesis) -> Array:
    """Return each event's log-likelihood ratio under `hypothesis`; minus infinity if it is no candidate."""
    ((indices, values),) = get_scan_model(channel).compute_log_ratios(covariates, [hypothesis])
    scores = np.full(len(channel), -np.inf)
    scores[indices] = values
    return scores + draw_tie_breakers(channel.rows)
