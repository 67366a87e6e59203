"""The signal hypotheses of the trijet channel: a hard, separate third jet, and a peak in a pair's mass."""

from collections.abc import Iterator, Sequence
from itertools import groupby

import numpy as np

from hepad.analysis.channel import Channel
from hepad.analysis.scan_model import Hypothesis, LogRatios, ModelCapacity
from hepad.jets.kinematics import SUBSETS
from hepad.multijet.covariates import PAIRS, JetCovariates
from hepad.multijet.resolution import PAIR_FRACTION_RESOLUTION
from hepad.multijet.scan_model import GRID_STEP, JetScanModel, compute_angular_term, compute_peak_term

# By logistic regression on 20 simulated signals with masses from a continuum.
_HARDNESS_WEIGHT, _MULTIPLICITY_WEIGHT = 1.25, 0.5
# A hypothesis's option is the sign of the slope in multiplicity, and its position the pair fraction, if any.
_PARTONS = {0: "any", 1: "gluon-like", -1: "quark-like"}
_PAIR_FRACTIONS = np.arange(0.15, 0.93, GRID_STEP * PAIR_FRACTION_RESOLUTION).tolist()


class TrijetModel(JetScanModel):
    """Its hypotheses have no grid index: the kinematic edges of a pair's mass would pass for clusters."""

    jet_count = 3
    # A trijet's shape hardly sculpts the spectrum, but its signals are large enough to show in the common
    # spectrum, so a more flexible model would absorb them.
    capacity = ModelCapacity(common_degree=6, tilt_degree=2, hidden=(8,))

    def compute_typical_masses(self, channel: Channel, hypothesis: Hypothesis) -> dict[str, float]:
        if hypothesis.family != "trijet" or not hypothesis.position:
            return {}
        pairs = channel.events.read_columns(
            name for name, jets in SUBSETS.items() if jets in PAIRS
        ).to_numpy()
        nearest = np.abs(pairs / channel.mass[:, None] - hypothesis.position[0]).argmin(axis=1)
        return {"intermediate_mass": float(np.median(pairs[np.arange(len(pairs)), nearest]))}

    def _list_jet_hypotheses(self, covariates: JetCovariates, control: bool) -> list[Hypothesis]:
        """With `control`, each hypothesis prefers forward events, as QCD does."""
        signs = list(_PARTONS) if covariates.multiplicity_rank_sum.any() else [0]
        positions: dict[tuple[float, ...], str] = {(): ""}
        positions |= {
            (fraction,): f", a pair with {fraction:.0%} of the mass" for fraction in _PAIR_FRACTIONS
        }
        family = "control" if control else "trijet"
        return [
            Hypothesis(f"three jets ({_PARTONS[sign]}){text}", family, (sign,), position)
            for position, text in positions.items()
            for sign in signs
        ]

    def _compute_jet_log_ratios(
        self, covariates: JetCovariates, hypotheses: Sequence[Hypothesis]
    ) -> Iterator[LogRatios]:
        angular = compute_angular_term(covariates) * (-1 if hypotheses[0].family == "control" else 1)
        # QCD's third jet is radiation: soft, and close to one of the others.
        common = angular + _HARDNESS_WEIGHT * np.log(covariates.pt_balance[:, -1])
        common += np.log(covariates.pair_fraction.min(axis=1))
        multiplicity = _MULTIPLICITY_WEIGHT * covariates.multiplicity_rank_sum
        indices = np.arange(len(common))
        for position, group in groupby(hypotheses, lambda hypothesis: hypothesis.position):
            peak = np.zeros(1)
            if position:
                distance = np.abs(covariates.pair_fraction - position[0]).min(axis=1)
                peak = compute_peak_term(distance / PAIR_FRACTION_RESOLUTION)
            for hypothesis in group:
                yield LogRatios(indices, common + hypothesis.options[0] * multiplicity + peak)
