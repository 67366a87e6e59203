"""The scan model that knows no physics, for the features of any table.

It works on normal ranks, so a feature's unit and distribution make no difference.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from hepad.analysis.channel import Channel
from hepad.analysis.scan_model import (
    WINDOW_WIDTHS,
    Calibration,
    ClusterRule,
    Hypothesis,
    LogRatios,
    ModelCapacity,
)
from hepad.core.errors import Unsupported
from hepad.core.types import Array
from hepad.search.scanning.feature_hypotheses import compute_feature_log_ratios, list_feature_hypotheses
from hepad.search.scanning.ranks import compute_column_ranks, fit_column_ranks


@dataclass(frozen=True)
class FeatureCovariates:
    """The normal ranks of the features, as (event, feature)."""

    ranks: Array
    threshold_mass: None = None

    def take(self, indices: Array | slice) -> FeatureCovariates:
        return FeatureCovariates(self.ranks[indices])

    def compute_acceptance(self, *, for_classifier: bool = False) -> Array:
        return np.ones(len(self.ranks), bool)

    def compute_model_inputs(self) -> Array:
        return self.ranks

    def compute_classifier_inputs(self) -> Array:
        return self.ranks


class GenericModel:
    """The scan model of a channel whose definition has none."""

    capacity = ModelCapacity()
    window_widths: tuple[int, ...] = WINDOW_WIDTHS
    cluster_rule = ClusterRule()

    def list_columns(self, channel: Channel) -> list[str]:
        return [*channel.region.features, *channel.region.user_features]

    def calibrate(self, channel: Channel) -> Calibration:
        if not (columns := self.list_columns(channel)):
            raise Unsupported(channel.describe_missing_features())
        return fit_column_ranks(channel, columns)

    def compute_covariates(self, channel: Channel, calibration: Calibration) -> FeatureCovariates:
        return FeatureCovariates(compute_column_ranks(channel, self.list_columns(channel), calibration))

    def list_hypotheses(
        self, channel: Channel, covariates: FeatureCovariates, *, control: bool = False
    ) -> list[Hypothesis]:
        columns = self.list_columns(channel)
        return list_feature_hypotheses(columns, len(columns), control=control)

    def compute_log_ratios(
        self, covariates: FeatureCovariates, hypotheses: Sequence[Hypothesis]
    ) -> Iterator[LogRatios]:
        return compute_feature_log_ratios(covariates.ranks, hypotheses)

    def compute_typical_masses(self, channel: Channel, hypothesis: Hypothesis) -> dict[str, float]:
        return {}
