"""The signal hypotheses of the dijet channel, where the events have the jet network's embedding."""

from collections.abc import Iterator, Sequence
from itertools import product

import numpy as np

from hepad.analysis.channel import Channel
from hepad.analysis.scan_model import Calibration, ClusterRule, Hypothesis, LogRatios, equalise_family_priors
from hepad.jets.embedding import EMBEDDING_COLUMNS
from hepad.jets.kinds import PLAIN_KINDS
from hepad.multijet.covariates import JetCovariates, compute_jet_fields
from hepad.multijet.dijet import DijetModel, compute_balance_term
from hepad.multijet.network_covariates import NetworkCovariates, calibrate_network, read_network_fields
from hepad.multijet.network_ratios import GROUPS, MASS_GRID, StatePairs, compute_pair_ratios, get_state
from hepad.multijet.scan_model import compute_angular_term

# A hypothesis's `options` index GROUPS for a jet with a mass in `position`, and else PLAIN_KINDS.
_GROUP_NAMES = list(GROUPS)
_MIXED_GROUPS = [
    *product(("2-prong", "3-prong", "4-prong"), repeat=2),
    *(pair for other in ("two gluons", "5- or 6-prong") for pair in (("2-prong", other), (other, "2-prong"))),
]
_GROUP_PAIRS = [
    (_GROUP_NAMES.index(heavy), _GROUP_NAMES.index(light))
    for heavy, light in dict.fromkeys([*_MIXED_GROUPS, *zip(GROUPS, GROUPS, strict=True)])
]
_MIN_MASSES = {"4-prong": 50.0, "5- or 6-prong": 50.0, "any": 50.0}  # GeV
_PLAIN_PAIRS = {
    "central jets": ("QCD", "QCD"),
    "two quark-like jets": ("quark", "quark"),
    "two gluon-like jets": ("gluon", "gluon"),
    "a quark-like and a gluon-like jet": ("quark", "gluon"),
    "two dark showers": ("dark shower", "dark shower"),
    "two tau- or photon-like jets": ("tau or photon", "tau or photon"),
}
_PARTNERS = {"QCD": "any jet", "quark": "a quark-like jet"}  # of a single peak
# Below these log-likelihood ratios, an event would only dilute a selection.
_MIN_LOG_RATIOS = {"no_peak": -np.inf, "one_peak": 2.0, "two_peaks": 4.0}
_MAX_PAIR_EVENTS = 1953  # in a selection with two peaks
_EVENT_NORMALISATION = 3.0  # makes the angular and the balance term a log-likelihood ratio


class NetworkDijetModel(DijetModel):
    """Two decays, a decay against a plain jet, or two plain jets, each with the network's ratios."""

    window_widths: tuple[int, ...] = (3, 5, 9)  # the last is for a wide resonance

    cluster_rule = ClusterRule(is_geometric=False, interpolation_error=0.1, max_events=50)

    def list_columns(self, channel: Channel) -> list[str]:
        return [*super().list_columns(channel), *EMBEDDING_COLUMNS]

    def calibrate(self, channel: Channel) -> Calibration:
        return super().calibrate(channel) | calibrate_network(channel)

    def compute_covariates(self, channel: Channel, calibration: Calibration) -> NetworkCovariates:
        fields = compute_jet_fields(
            channel, self.jet_count, calibration, self._rank_features(channel, calibration)
        )
        return NetworkCovariates(**fields, **read_network_fields(channel, calibration))

    def _list_jet_hypotheses(self, covariates: JetCovariates, control: bool) -> list[Hypothesis]:
        if control:
            return super()._list_jet_hypotheses(covariates, control)
        heaviest = np.quantile(covariates.jet_mass[:, 0], 1 - 5 / len(covariates.jet_mass))
        peaks = [
            [
                (index, mass, f"{mass:.0f} GeV ({name})")
                for index, mass in enumerate(MASS_GRID.tolist())
                if _MIN_MASSES.get(name, 0) <= mass < 1.1 * heaviest
            ]
            for name in GROUPS
        ]
        hypotheses = [
            Hypothesis(text, "no_peak", tuple(map(PLAIN_KINDS.index, kinds)))
            for text, kinds in _PLAIN_PAIRS.items()
        ]
        hypotheses += [
            Hypothesis(f"{text} + {partner}", "one_peak", (group, PLAIN_KINDS.index(kind)), (mass,), (index,))
            for group, name in enumerate(GROUPS)
            if GROUPS[name]
            for (index, mass, text), (kind, partner) in product(peaks[group], _PARTNERS.items())
        ]
        hypotheses += [
            Hypothesis(
                f"{heavy[2]} + {light[2]}",
                "two_peaks",
                groups,
                (heavy[1], light[1]),
                (heavy[0], light[0]),
                max_events=_MAX_PAIR_EVENTS,
                is_searched=groups[0] == groups[1],
            )
            for groups in _GROUP_PAIRS
            for heavy, light in product(peaks[groups[0]], peaks[groups[1]])
            if heavy[0] >= light[0]
        ]
        return equalise_family_priors(hypotheses)

    def _compute_jet_log_ratios(
        self, covariates: JetCovariates, hypotheses: Sequence[Hypothesis]
    ) -> Iterator[LogRatios]:
        if hypotheses[0].family == "control":
            return super()._compute_jet_log_ratios(covariates, hypotheses)
        assert isinstance(covariates, NetworkCovariates)
        first, second = (
            np.array(
                [get_state(entry.options[jet], *entry.grid_index[jet : jet + 1]) for entry in hypotheses],
                np.int16,
            )
            for jet in (0, 1)
        )
        minima = np.array([_MIN_LOG_RATIOS[entry.family] for entry in hypotheses])
        common = compute_angular_term(covariates) + compute_balance_term(covariates) + _EVENT_NORMALISATION
        return iter(compute_pair_ratios(covariates, common, StatePairs(first, second, minima)))
