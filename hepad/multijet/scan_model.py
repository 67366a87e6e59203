"""What the scan models of the dijet and the trijet channel share."""

from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from itertools import groupby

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
from hepad.core.types import Array
from hepad.multijet.covariates import JetCovariates, calibrate_jets, compute_jet_fields, list_jet_columns
from hepad.multijet.taggers import compute_tags
from hepad.search.scanning.feature_hypotheses import (
    FAMILIES,
    compute_feature_log_ratios,
    list_feature_hypotheses,
)
from hepad.search.scanning.ranks import compute_column_ranks, fit_column_ranks

PEAK_HALF_WIDTH = 3.0  # in resolutions: an event further from a peak is no candidate for it
GRID_STEP = 1.3  # resolutions between peaks


class JetScanModel(ABC):
    """Hypotheses about jets, and the generic ones for the user's features and their pairs with jet masses."""

    jet_count: int
    capacity: ModelCapacity
    window_widths: tuple[int, ...] = WINDOW_WIDTHS
    cluster_rule = ClusterRule()

    @abstractmethod
    def _list_jet_hypotheses(self, covariates: JetCovariates, control: bool) -> list[Hypothesis]: ...

    @abstractmethod
    def _compute_jet_log_ratios(
        self, covariates: JetCovariates, hypotheses: Sequence[Hypothesis]
    ) -> Iterator[LogRatios]: ...

    @abstractmethod
    def compute_typical_masses(self, channel: Channel, hypothesis: Hypothesis) -> dict[str, float]: ...

    def list_columns(self, channel: Channel) -> list[str]:
        jet_columns = list_jet_columns(channel.events.table.names, self.jet_count)
        return list(dict.fromkeys([*jet_columns, *channel.region.user_features]))

    def calibrate(self, channel: Channel) -> Calibration:
        return calibrate_jets(channel, self.jet_count) | fit_column_ranks(channel, self._list_ranked(channel))

    def compute_covariates(self, channel: Channel, calibration: Calibration) -> JetCovariates:
        fields = compute_jet_fields(
            channel, self.jet_count, calibration, self._rank_features(channel, calibration)
        )
        mass = fields["jet_mass"]
        tags = compute_tags(fields["ranks"].reshape(mass.size, -1), mass.ravel())
        return JetCovariates(**fields, tags=tags.reshape(*mass.shape, -1))

    def list_hypotheses(
        self, channel: Channel, covariates: JetCovariates, *, control: bool = False
    ) -> list[Hypothesis]:
        user_count = len(channel.region.user_features)
        generic = list_feature_hypotheses(self._list_ranked(channel), user_count, control=control)
        return [*self._list_jet_hypotheses(covariates, control), *generic]

    def compute_log_ratios(
        self, covariates: JetCovariates, hypotheses: Sequence[Hypothesis]
    ) -> Iterator[LogRatios]:
        for is_generic, group in groupby(hypotheses, lambda hypothesis: hypothesis.family in FAMILIES):
            if is_generic:
                yield from compute_feature_log_ratios(covariates.feature_ranks, list(group))
            else:
                yield from self._compute_jet_log_ratios(covariates, list(group))

    def _rank_features(self, channel: Channel, calibration: Calibration) -> Array:
        return compute_column_ranks(channel, self._list_ranked(channel), calibration)

    def _list_ranked(self, channel: Channel) -> list[str]:
        """Return the columns of `JetCovariates.feature_ranks`: none unless the user added a feature."""
        jet_masses = [f"jet{jet}_mass" for jet in range(1, self.jet_count + 1)]
        return [*channel.region.user_features, *jet_masses] if channel.region.user_features else []


def compute_angular_term(covariates: JetCovariates) -> Array:
    """Return ln of an isotropic decay's density, 1 / (1 + chi)^2, over QCD's, flat in chi = e^|dy|."""
    return -2 * np.logaddexp(0, covariates.rapidity_separation).astype(np.float32)


def compute_peak_term(distance: Array) -> Array:
    """Return ln of Student's t with 4 degrees of freedom, at a `distance` in resolutions.

    Radiation gives jets heavy tails.
    """
    log_density = -2.5 * np.log1p(distance**2 / 4)
    return np.where(np.abs(distance) < PEAK_HALF_WIDTH, log_density, -np.inf).astype(np.float32)
