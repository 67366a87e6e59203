"""A resonance that decays to three boosted particles, each of which gives one jet."""

from itertools import product

import numpy as np
import pandas as pd

from hepad.analysis.channel import Channel
from hepad.analysis.scan_model import Calibration, Hypothesis, equalise_family_priors
from hepad.core.types import Array
from hepad.jets.embedding import (
    EMBEDDING_COLUMNS,
    SIGNAL_SCORE_COLUMNS,
    THIRD_JET_COLUMNS,
    read_daughter_masses,
)
from hepad.jets.kinematics import compute_invariant_mass
from hepad.multijet.covariates import PAIRS
from hepad.multijet.resolution import from_resolution_units, to_resolution_units
from hepad.multijet.scan_model import GRID_STEP
from hepad.multijet.topologies.model import (
    TopologyCovariates,
    TopologyModel,
    compute_separation,
    compute_threshold_mass,
    list_momentum_columns,
    stack_jets,
)

_ASSIGNMENTS = ((0, 1, 2), (0, 2, 1), (1, 2, 0))  # two jets of one mass, then the other jet
_LOWEST, _HIGHEST = to_resolution_units(np.array([50.0, 600.0]))
_GRID = np.arange(_LOWEST, _HIGHEST, GRID_STEP).tolist()
_MAX_EVENTS = 312  # in a selection with jet masses


class ThreeBosonModel(TopologyModel):
    """Its inner masses are the network's estimates for the three jets, of which at least two are equal."""

    columns = (*list_momentum_columns(3), *EMBEDDING_COLUMNS, *SIGNAL_SCORE_COLUMNS, *THIRD_JET_COLUMNS)
    explanation = "The jet masses are the network's estimates, and the intermediate mass is that of two jets."

    def compute_covariates(self, channel: Channel, calibration: Calibration) -> TopologyCovariates:
        events = channel.events.read_columns(self.columns)
        pt = stack_jets(events, 3, "pt")
        log_balance = np.log(pt[:, 1:] / pt[:, :1])
        score = stack_jets(events, 3, "signal_score").sum(axis=1)
        masses = _read_masses(events)
        return TopologyCovariates(
            compute_threshold_mass(channel, calibration),
            compute_separation(events, 3, channel.mass),
            tags=(score + log_balance[:, 1])[:, None],
            inner_positions=to_resolution_units(masses)[:, _ASSIGNMENTS],
            inputs=np.column_stack([log_balance, score, np.log(np.sort(masses, axis=1))]),
        )

    def list_signal_hypotheses(self) -> list[Hypothesis]:
        hypotheses = [Hypothesis("three boosted particles", "no_peak", (0,))]
        for twin, other in product(_GRID, repeat=2):
            twin_mass, other_mass = from_resolution_units(np.array([twin, other]))
            hypotheses.append(
                Hypothesis(
                    f"boosted particles of {twin_mass:.0f}, {twin_mass:.0f} and {other_mass:.0f} GeV",
                    "equal_masses" if twin == other else "unequal_masses",
                    (0,),
                    (twin, twin, other),
                    max_events=_MAX_EVENTS,
                )
            )
        return equalise_family_priors(hypotheses)

    def list_mass_candidates(self, channel: Channel) -> dict[tuple[str, ...], Array]:
        events = channel.events.read_columns(self.columns)
        pair_masses = np.column_stack([compute_invariant_mass(events, pair) for pair in PAIRS])
        return {
            ("heavy_jet_mass", "middle_jet_mass", "light_jet_mass"): _read_masses(events)[:, None],
            ("intermediate_mass",): pair_masses[..., None],
        }


def _read_masses(events: pd.DataFrame) -> Array:
    return np.column_stack([read_daughter_masses(events, jet) for jet in (1, 2, 3)])
