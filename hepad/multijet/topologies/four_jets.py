"""A resonance that decays to two particles, each of which gives two resolved jets."""

from itertools import combinations_with_replacement

import numpy as np
import pandas as pd

from hepad.analysis.channel import Channel
from hepad.analysis.scan_model import Calibration, Hypothesis, equalise_family_priors
from hepad.core.types import Array
from hepad.jets.kinematics import compute_invariant_mass
from hepad.multijet.scan_model import GRID_STEP
from hepad.multijet.topologies.model import (
    TopologyCovariates,
    TopologyModel,
    compute_separation,
    compute_threshold_mass,
    list_momentum_columns,
    stack_jets,
)

_PAIRINGS = (((1, 2), (3, 4)), ((1, 3), (2, 4)), ((1, 4), (2, 3)))
_FRACTION_RESOLUTION = 0.015  # of a pair's mass over the four jets'
_GRID = np.arange(0.12, 0.8, GRID_STEP * _FRACTION_RESOLUTION).tolist()
_MAX_FRACTION_SUM = 0.97
_MAX_EVENTS = 781  # in a selection with a pairing


class FourJetModel(TopologyModel):
    """Its inner masses are those of the heavy and the light pair, as fractions of the four jets' mass."""

    columns = tuple(list_momentum_columns(4))
    explanation = "The intermediate masses are those of the two pairs of jets, in their best pairing."

    def compute_covariates(self, channel: Channel, calibration: Calibration) -> TopologyCovariates:
        events = channel.events.read_columns(self.columns)
        pt = stack_jets(events, 4, "pt")
        log_balance = np.log(pt[:, 1:] / pt[:, :1])
        fractions = _compute_pair_masses(events) / channel.mass[:, None, None]
        # QCD's third and fourth jets are radiation, whose density is about 1 / pT where a decay's is flat.
        hardness = log_balance[:, 1:].sum(axis=1, keepdims=True)
        return TopologyCovariates(
            compute_threshold_mass(channel, calibration),
            compute_separation(events, 4, channel.mass),
            tags=hardness,
            inner_positions=fractions / _FRACTION_RESOLUTION,
            inputs=np.column_stack([log_balance, np.sort(fractions, axis=1).reshape(len(events), -1)]),
        )

    def list_signal_hypotheses(self) -> list[Hypothesis]:
        hypotheses = [Hypothesis("four jets", "no_peak", (0,))]
        hypotheses += [
            Hypothesis(
                f"four jets, in pairs with {heavy:.0%} and {light:.0%} of the mass",
                "equal_masses" if heavy == light else "unequal_masses",
                (0,),
                (heavy / _FRACTION_RESOLUTION, light / _FRACTION_RESOLUTION),
                max_events=_MAX_EVENTS,
            )
            for light, heavy in combinations_with_replacement(_GRID, 2)
            if heavy + light < _MAX_FRACTION_SUM
        ]
        return equalise_family_priors(hypotheses)

    def list_mass_candidates(self, channel: Channel) -> dict[tuple[str, ...], Array]:
        masses = _compute_pair_masses(channel.events.read_columns(self.columns))
        return {("intermediate_mass", "light_intermediate_mass"): masses}


def _compute_pair_masses(events: pd.DataFrame) -> Array:
    """Return (event, pairing, [heavy, light]): the masses of both pairs in each of _PAIRINGS."""
    masses = np.array([[compute_invariant_mass(events, pair) for pair in pairing] for pairing in _PAIRINGS])
    return -np.sort(-masses.transpose(2, 0, 1), axis=2)
