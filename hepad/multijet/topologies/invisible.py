"""A resonance whose two jets hold invisible particles: a peak in the transverse mass."""

from itertools import product

import numpy as np

from hepad.analysis.channel import Channel
from hepad.analysis.scan_model import Calibration, Hypothesis
from hepad.core.types import Array
from hepad.data.tables import MISSING_MOMENTUM_COLUMNS
from hepad.jets.embedding import EMBEDDING_COLUMNS, SIGNAL_SCORE_COLUMNS, read_predictions
from hepad.jets.kinds import KINDS
from hepad.multijet.topologies.model import (
    TopologyCovariates,
    TopologyModel,
    compute_threshold_mass,
    list_momentum_columns,
    stack_jets,
)

_JETS = ("any jets", "two dark showers", "boosted decays")
_MISSING_WEIGHTS = {"some": 2.0, "much": 6.0}  # on ln(missing pT / transverse mass)


class InvisibleModel(TopologyModel):
    """Its tags combine the missing momentum with the network's ratios of the two leading jets."""

    window_widths = (3, 5, 8)  # the last is for a large invisible fraction
    mass_error = 0.06
    explanation = "The mass is the peak of the transverse mass, which is low if both jets lose momentum."
    columns = (
        *list_momentum_columns(2),
        *MISSING_MOMENTUM_COLUMNS,
        *EMBEDDING_COLUMNS,
        *SIGNAL_SCORE_COLUMNS,
    )

    def compute_covariates(self, channel: Channel, calibration: Calibration) -> TopologyCovariates:
        events = channel.events.read_columns(self.columns)
        log_missing = np.log(events["missing_pt"].to_numpy() / channel.mass)
        logits = read_predictions(events, 1).logits + read_predictions(events, 2).logits
        dark_ratio = logits[:, KINDS.index("dark shower")] - logits[:, 0]
        decay_ratio = stack_jets(events, 2, "signal_score").sum(axis=1)
        jet_ratios = (np.zeros(len(events)), dark_ratio, decay_ratio)
        tags = [
            ratio + weight * log_missing for ratio, weight in product(jet_ratios, _MISSING_WEIGHTS.values())
        ]
        return TopologyCovariates(
            compute_threshold_mass(channel, calibration),
            np.ptp(stack_jets(events, 2, "eta"), axis=1),
            np.column_stack(tags),
            inner_positions=np.zeros((len(events), 1, 0)),
            inputs=np.column_stack([log_missing, dark_ratio, decay_ratio]),
        )

    def list_signal_hypotheses(self) -> list[Hypothesis]:
        return [
            Hypothesis(f"{jets} with {amount} missing momentum", "no_peak", (index,))
            for index, (jets, amount) in enumerate(product(_JETS, _MISSING_WEIGHTS))
        ]

    def list_mass_candidates(self, channel: Channel) -> dict[tuple[str, ...], Array]:
        return {}
