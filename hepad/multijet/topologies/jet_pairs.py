"""Pair production of a boosted particle: a peak in the mean mass of the two leading jets."""

import numpy as np
import pandas as pd
from numpy.polynomial.polynomial import polyfit, polyval

from hepad.analysis.channel import Channel
from hepad.analysis.scan_model import Calibration, Hypothesis, ModelCapacity
from hepad.core.types import Array
from hepad.jets.embedding import EMBEDDING_COLUMNS, read_daughter_masses, read_predictions
from hepad.jets.kinds import DECAY_PRONGS, KINDS
from hepad.measurement.record import Answer
from hepad.multijet.topologies.model import (
    TopologyCovariates,
    TopologyModel,
    list_momentum_columns,
    stack_jets,
)
from hepad.stats.estimates import Estimate

_DECAYS = {
    f"{count}-prong": [KINDS.index(kind) for kind, prongs in DECAY_PRONGS.items() if prongs == count]
    for count in sorted(set(DECAY_PRONGS.values()))
}
_ASYMMETRY_WIDTH = 0.05  # of a signal's |m1 - m2| / (m1 + m2)
_TREND_DEGREE = 3  # in ln(mass), too low to follow a peak


class JetPairModel(TopologyModel):
    """Its tags are the network's ratios for both jets, less their smooth trend in the mass."""

    capacity = ModelCapacity(common_degree=8, tilt_degree=4, hidden=(8,))
    window_widths = (2, 3, 4)
    columns = (*list_momentum_columns(2), *EMBEDDING_COLUMNS)
    mass_error = 0.05
    explanation = "The particles are made in pairs, and each gives one jet."

    def calibrate(self, channel: Channel) -> Calibration:
        log_mass = np.log(channel.mass)
        ratios = _compute_decay_ratios(channel.events.read_columns(self.columns))
        mean = polyfit(log_mass, ratios, _TREND_DEGREE)
        deviations = np.abs(ratios - polyval(log_mass, mean).T)
        log_spread = polyfit(log_mass, np.log(deviations + deviations.mean(axis=0)), _TREND_DEGREE)
        return {"mean": mean, "log_spread": log_spread, "spread": 2 * deviations.mean(axis=0)}

    def compute_covariates(self, channel: Channel, calibration: Calibration) -> TopologyCovariates:
        events = channel.events.read_columns(self.columns)
        log_mass = np.log(channel.mass)
        residuals = _compute_decay_ratios(events) - polyval(log_mass, calibration["mean"]).T
        residuals *= calibration["spread"] / np.exp(polyval(log_mass, calibration["log_spread"]).T)
        masses = stack_jets(events, 2, "mass")
        asymmetry = np.ptp(masses, axis=1) / masses.sum(axis=1)
        symmetry_term = -np.log1p((asymmetry / _ASYMMETRY_WIDTH) ** 2)
        tags = residuals + symmetry_term[:, None]
        return TopologyCovariates(
            None,
            np.ptp(stack_jets(events, 2, "eta"), axis=1),
            tags,
            inner_positions=np.zeros((len(events), 1, 0)),
            inputs=tags,
        )

    def list_signal_hypotheses(self) -> list[Hypothesis]:
        return [
            Hypothesis(f"two jets of equal mass, by the {name} tagger", "no_peak", (index,))
            for index, name in enumerate(_DECAYS)
        ]

    def list_mass_candidates(self, channel: Channel) -> dict[tuple[str, ...], Array]:
        events = channel.events.read_columns(self.columns)
        masses = np.column_stack([read_daughter_masses(events, jet) for jet in (1, 2)])
        return {("heavy_jet_mass",): masses[..., None], ("light_jet_mass",): masses[..., None]}

    def combine_masses(self, peak_mass: Estimate, inner_masses: Answer) -> Answer:
        """The network's estimate leaves out the radiation that raises the peak of a light particle."""
        mass = inner_masses.get("heavy_jet_mass", peak_mass)
        return dict.fromkeys(("mass", "heavy_jet_mass", "light_jet_mass"), mass)


def _compute_decay_ratios(events: pd.DataFrame) -> Array:
    """Return (event, decay): ln of the likelihood ratio against QCD that both jets are each of _DECAYS."""
    logits = sum(read_predictions(events, jet).logits for jet in (1, 2))
    ratios = logits - logits[:, :1]
    return np.column_stack([ratios[:, kinds].max(axis=1) for kinds in _DECAYS.values()])
