"""What the two leading jets of an event share, and their tags."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from hepad.analysis.channel import Channel
from hepad.analysis.expression import parse_expression
from hepad.analysis.pair_model import PairEvents, Tagger
from hepad.analysis.scan_model import Calibration
from hepad.core.types import Array
from hepad.data.tables import ACTIVITY_COLUMNS
from hepad.jets.kinematics import get_kinematic_mass_feature
from hepad.multijet.covariates import MAX_SEPARATION, has_momenta
from hepad.multijet.dijet import BALANCE_WEIGHT
from hepad.multijet.double_tags.network_tags import (
    calibrate_network_tags,
    has_hadronic_decays,
    make_network_tagger,
)
from hepad.multijet.double_tags.score_tags import calibrate_score_tags, make_score_tagger
from hepad.multijet.double_tags.shape_tags import calibrate_shape_tags, make_shape_tagger
from hepad.multijet.known_pairs import name_known_pair

_CLASS_EDGES = (-3.05, -2.25)  # of the kinematic log-likelihood ratio; each class has about a third of QCD
_MIN_HEAVIER_JETS = 5  # than the highest daughter mass
_MASS_MARGIN = 1.1


@dataclass(frozen=True)
class DijetPairModel:
    """The `PairModel` of the dijet channel."""

    has_embedding: bool
    # An expression. The channel holds the events that pass it only if both jets are tagged, so they would
    # correlate the jets.
    veto: str | None = None

    def read_events(self, channel: Channel) -> PairEvents:
        events = channel.events
        classes = np.ones(len(channel), np.int64)
        if has_momenta(events.table.names, 2):
            classes = _classify_kinematics(channel)
        if self.veto:
            classes[parse_expression(self.veto).compute_mask(events.read_column)] = -1
        return PairEvents(classes, _read_activity(channel), _read_jets(channel, "mass"))

    def calibrate(self, channel: Channel, jet_scores: Array | None) -> Calibration:
        heavy_mass = _read_jets(channel, "mass").max(axis=1)
        max_mass = _MASS_MARGIN * np.quantile(heavy_mass, [1 - _MIN_HEAVIER_JETS / len(channel)])
        if jet_scores is not None:
            return calibrate_score_tags(jet_scores) | {"max_mass": max_mass}
        calibrate_tags = calibrate_network_tags if self.has_embedding else calibrate_shape_tags
        return calibrate_tags(channel) | {"max_mass": max_mass}

    def make_tagger(self, channel: Channel, calibration: Calibration, jet_scores: Array | None) -> Tagger:
        if jet_scores is not None:
            return make_score_tagger(jet_scores, _read_jets(channel, "mass"), calibration)
        return (make_network_tagger if self.has_embedding else make_shape_tagger)(channel, calibration)

    def find_jet_columns(self, columns: Sequence[str]) -> tuple[list[int], list[int]]:
        first, second = (
            [index for index, name in enumerate(columns) if name.startswith(f"jet{jet}_")] for jet in (1, 2)
        )
        return first, second

    def has_known_jets(self, channel: Channel) -> bool:
        return not self.has_embedding or has_hadronic_decays(channel)

    def name_known_process(self, heavy_mass: float, light_mass: float) -> str:
        return name_known_pair(heavy_mass, light_mass)


def _read_jets(channel: Channel, feature: str) -> Array:
    return np.column_stack([channel.events.read_column(f"jet{jet}_{feature}") for jet in (1, 2)])


def _classify_kinematics(channel: Channel) -> Array:
    """Return each event's class in the likelihood ratio of a two-body decay's angle and pT balance."""
    pt = _read_jets(channel, "pt")
    jet_mass = _read_jets(channel, get_kinematic_mass_feature(channel.events.table.names))
    separation = 2 * np.arccosh(np.maximum(channel.mass / np.hypot(pt, jet_mass).sum(axis=1), 1))
    balance = np.maximum(pt.min(axis=1) / pt.max(axis=1), 1e-6)
    log_ratio = BALANCE_WEIGHT * np.log(balance) - 2 * np.logaddexp(0, separation)
    return np.where(separation < MAX_SEPARATION, np.digitize(log_ratio, _CLASS_EDGES), -1)


def _read_activity(channel: Channel) -> Array:
    """Return (event, column): the number and pT of the particles outside all hard jets, and their ratio."""
    events, names = channel.events, channel.events.table.names
    if not set(ACTIVITY_COLUMNS) <= set(names):
        return np.zeros((len(channel), 0))
    count, pt = (
        events.read_column(f"outside_{feature}")
        - sum(events.read_column(name) for jet in (3, 4) if (name := f"jet{jet}_{feature}") in names)
        for feature in ("nconst", "pt")
    )
    return np.nan_to_num(np.column_stack([count, pt, pt / np.maximum(count, 1)]))
