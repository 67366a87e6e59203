"""Pair production of a boosted particle: a peak in the mean mass of the two leading jets."""

import numpy as np
import pandas as pd
from numpy.polynomial.polynomial import polyfit, polyval
from scipy import special

from hepad.analysis.channel import Channel
from hepad.analysis.scan_model import Calibration, Hypothesis, ModelCapacity
from hepad.core.types import Array
from hepad.jets.embedding import EMBEDDING_COLUMNS, read_daughter_masses, read_predictions
from hepad.jets.kinds import DECAY_PRONGS, KINDS
from hepad.measurement.record import Answer
from hepad.multijet.known_pairs import name_known_pair
from hepad.multijet.topologies.model import (
    TopologyCovariates,
    TopologyModel,
    list_momentum_columns,
    stack_jets,
)
from hepad.stats.estimates import Estimate

# The ratio of a single kind of decay has features in the jet mass, which their sum evens out.
_HADRONIC_DECAYS = [KINDS.index(kind) for kind in DECAY_PRONGS if kind not in ("two taus", "two photons")]
_ASYMMETRY_WIDTH = 0.05  # of a signal's |m1 - m2| / (m1 + m2)
_TREND_DEGREE = 3  # in ln(mass), too low to follow a peak
_LOWEST_QUANTILE = 0.04  # of the masses: the threshold of every event, since no trigger limits them
_MAX_EVENTS = 4883  # in a selection


class JetPairModel(TopologyModel):
    """Its tag is the network's ratio for two hadronic decays, less its smooth trend in the mass."""

    capacity = ModelCapacity(common_degree=6, tilt_degree=3, hidden=(8,))
    window_widths = (2, 3, 4)
    columns = (*list_momentum_columns(2), *EMBEDDING_COLUMNS)
    mass_error = 0.05
    explanation = "The particles are made in pairs, and each gives one jet."

    def calibrate(self, channel: Channel) -> Calibration:
        ratios = _compute_decay_ratios(channel.events.read_columns(self.columns))
        return {
            "trend": polyfit(np.log(channel.mass), ratios, _TREND_DEGREE),
            "lowest_mass": np.quantile(channel.mass, [_LOWEST_QUANTILE]),
        }

    def compute_covariates(self, channel: Channel, calibration: Calibration) -> TopologyCovariates:
        events = channel.events.read_columns(self.columns)
        residuals = _compute_decay_ratios(events) - polyval(np.log(channel.mass), calibration["trend"])
        masses = stack_jets(events, 2, "mass")
        asymmetry = np.ptp(masses, axis=1) / masses.sum(axis=1)
        symmetry_term = -np.log1p((asymmetry / _ASYMMETRY_WIDTH) ** 2)
        return TopologyCovariates(
            calibration["lowest_mass"].repeat(len(events)),
            np.ptp(stack_jets(events, 2, "eta"), axis=1),
            tags=(residuals + symmetry_term)[:, None],
            inner_positions=np.zeros((len(events), 1, 0)),
            inputs=np.column_stack([residuals, symmetry_term]),
        )

    def list_signal_hypotheses(self) -> list[Hypothesis]:
        return [Hypothesis("two boosted particles of equal mass", "no_peak", (0,), max_events=_MAX_EVENTS)]

    def list_mass_candidates(self, channel: Channel) -> dict[tuple[str, ...], Array]:
        events = channel.events.read_columns(self.columns)
        masses = np.column_stack([read_daughter_masses(events, jet) for jet in (1, 2)])
        return {("heavy_jet_mass",): masses[..., None], ("light_jet_mass",): masses[..., None]}

    def compute_typical_masses(self, channel: Channel, hypothesis: Hypothesis) -> dict[str, float]:
        return {
            names[0]: float(np.median(masses)) for names, masses in self.list_mass_candidates(channel).items()
        }

    def combine_masses(self, peak_mass: Estimate, inner_masses: Answer) -> Answer:
        """The network's estimate leaves out the radiation that raises the peak of a light particle."""
        mass = inner_masses.get("heavy_jet_mass", peak_mass)
        return dict.fromkeys(("mass", "heavy_jet_mass", "light_jet_mass"), mass)


def name_known_peak(masses: dict[str, float]) -> str:
    """Return the Standard Model pair that has the typical `masses` of an excess; empty if there is none."""
    return name_known_pair(masses["heavy_jet_mass"], masses["light_jet_mass"])


def _compute_decay_ratios(events: pd.DataFrame) -> Array:
    """Return ln of the likelihood ratio against QCD that both jets of `events` are hadronic decays."""
    logits = np.array([read_predictions(events, jet).logits for jet in (1, 2)])
    return (special.logsumexp(logits[..., _HADRONIC_DECAYS], axis=2) - logits[..., 0]).sum(axis=0)
