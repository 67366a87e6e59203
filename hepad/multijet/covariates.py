"""The covariates of events with jets: what stays the same when an event is made harder.

Scale an event's jet momenta, at fixed jet masses, until the leading jet just passes the trigger. The mass is
then the event's *threshold mass*, below which it could not have been recorded. Everything here is computed
in that state, so it says nothing about how far above the threshold the event really is. A table without jet
momenta has only the jet masses and shapes.
"""

from collections.abc import Collection
from dataclasses import dataclass, fields, replace
from itertools import combinations, product
from typing import Any

import numpy as np
import pandas as pd

from hepad.analysis.channel import Channel
from hepad.analysis.scan_model import Calibration
from hepad.core.types import Array
from hepad.jets.kinematics import compute_invariant_mass, get_jet_column, get_kinematic_mass_feature
from hepad.multijet.shapes import (
    SHAPES,
    compute_jet_shapes,
    compute_shape_ranks,
    find_shape_columns,
    fit_shape_ranks,
)

PAIRS = tuple(combinations((1, 2, 3), 2))
MAX_SEPARATION = 2.0  # keeps three quarters of an isotropic decay; QCD lies mostly beyond it at high mass
# QCD's angles change quickly with mass, which a classifier would learn instead of a signal.
_MAX_CLASSIFIER_SEPARATION = 1.4
_TRIGGER_QUANTILE = 0.01  # of the leading pT: the trigger's threshold, found from the data
_MOMENTUM = ("pt", "eta", "phi")


@dataclass(frozen=True)
class JetCovariates:
    """One row an event. Where there is an axis of jets, the heaviest comes first."""

    threshold_mass: Array | None  # None without jet momenta
    rapidity_separation: Array  # |delta y| for two jets, and its analogue for three; 0 without momenta
    pt_balance: Array  # the pT of the other jets, as fractions of the leading one's; 1 without momenta
    jet_mass: Array
    shapes: Array  # (event, jet, shape)
    ranks: Array  # of the shapes
    tags: Array  # (event, jet, prongs)
    pair_fraction: Array  # of a trijet: the mass of each of PAIRS, as a fraction of the whole
    feature_ranks: Array  # (event, column): the user's features, then the jet masses in the table's order

    def take(self, indices: Array | slice) -> JetCovariates:
        arrays: dict[str, Any] = {field.name: getattr(self, field.name) for field in fields(self)}
        return replace(self, **{name: array[indices] for name, array in arrays.items() if array is not None})

    @property
    def multiplicity_rank_sum(self) -> Array:
        """High for gluon jets, low for quark jets, and 0 if the multiplicities are unknown."""
        return np.nan_to_num(self.ranks[..., SHAPES.index("multiplicity")].sum(axis=1))

    @property
    def _user_ranks(self) -> Array:
        return self.feature_ranks[:, : -self.jet_mass.shape[1]]

    def sum_tags(self, weights: Array) -> Array:
        """Return (jet, prongs): the tags' sum over the events with these `weights`, up to "four or more"."""
        return np.einsum("e,ejp->jp", weights, self.tags)

    def compute_acceptance(self, *, for_classifier: bool = False) -> Array:
        return self.rapidity_separation < (_MAX_CLASSIFIER_SEPARATION if for_classifier else MAX_SEPARATION)

    def compute_model_inputs(self) -> Array:
        if self.threshold_mass is None:
            parts, scale = [], 10 * np.median(self.jet_mass) + 1
        else:
            parts = [np.log(self.threshold_mass), self.rapidity_separation, self.pt_balance]
            scale = np.median(self.threshold_mass)
        if self.pair_fraction.size:
            parts += [np.sort(self.pair_fraction, axis=1), self.multiplicity_rank_sum, self.feature_ranks]
        else:
            masses = self.jet_mass / scale
            parts += [masses, np.log(masses + 0.01)]
            parts += [self.ranks.reshape(len(masses), -1), self.tags.reshape(len(masses), -1)]
            parts.append(self.feature_ranks)
        return np.column_stack([part.astype(np.float32, copy=False) for part in parts])

    def compute_classifier_inputs(self) -> Array:
        """Return jet masses and shapes, or a trijet's pair fractions and pT balance; then user features."""
        if self.pair_fraction.size:
            parts = [np.sort(self.pair_fraction, axis=1), self.pt_balance]
        else:
            heavy, light = self.jet_mass.T
            shapes = self.shapes.reshape(len(light), -1)
            parts = [light, heavy - light, shapes[:, ~np.isnan(shapes).any(axis=0)]]
        return np.column_stack([*parts, self._user_ranks]).astype(np.float32)


def has_momenta(columns: Collection[str], jet_count: int) -> bool:
    """Return whether `columns` hold the momenta of the first `jet_count` jets."""
    return all(name in columns for name in _list_momentum_columns(jet_count))


def list_jet_columns(columns: Collection[str], jet_count: int) -> list[str]:
    """Return those of `columns` that the covariates of `jet_count` jets come from."""
    jets = range(1, jet_count + 1)
    shapes = [name for jet in jets for name in find_shape_columns(columns, jet).values()]
    is_complete = has_momenta(columns, jet_count)
    momenta = [name for name in _list_momentum_columns(jet_count) if is_complete]
    usable = [name for name in shapes if is_complete or not name.endswith("_tau1")]
    mass_features = dict.fromkeys(["mass", get_kinematic_mass_feature(columns)])
    return [*momenta, *(f"jet{jet}_{feature}" for feature in mass_features for jet in jets), *usable]


def calibrate_jets(channel: Channel, jet_count: int) -> Calibration:
    """Return the trigger's threshold and the quantiles of the shapes, from the events of `channel`."""
    events = channel.events.read_columns(list_jet_columns(channel.events.table.names, jet_count))
    mass, shapes = _sort_by_jet_mass(events, jet_count)
    calibration = fit_shape_ranks(shapes.reshape(mass.size, -1), mass.ravel())
    if has_momenta(events.columns, jet_count):
        calibration["trigger_pt"] = np.quantile(get_jet_column(events, 1, "pt"), [_TRIGGER_QUANTILE])
    return calibration


def compute_jet_fields(
    channel: Channel, jet_count: int, calibration: Calibration, feature_ranks: Array
) -> dict[str, Any]:
    """Return all fields of JetCovariates but `tags` for `channel`, given the result of `calibrate_jets`."""
    events = channel.events.read_columns(list_jet_columns(channel.events.table.names, jet_count))
    mass, shapes = _sort_by_jet_mass(events, jet_count)
    ranks = compute_shape_ranks(shapes.reshape(mass.size, -1), mass.ravel(), calibration)
    threshold_mass, pair_fractions = None, []
    separation, balance = np.zeros(len(mass)), np.ones((len(mass), jet_count - 1))
    if "trigger_pt" in calibration:
        jets = range(1, jet_count + 1)
        pt = _stack_jets(events, jet_count, "pt")
        unsorted_mass = _stack_jets(events, jet_count, get_kinematic_mass_feature(events))
        scale = calibration["trigger_pt"] / pt[:, 0]
        threshold_mass = compute_invariant_mass(events, jets, scale)
        transverse_mass = np.hypot(pt * scale[:, None], unsorted_mass).sum(axis=1)
        separation = 2 * np.arccosh(np.maximum(threshold_mass / transverse_mass, 1))
        balance = pt[:, 1:] / pt[:, :1]
        if jet_count == 3:
            pair_fractions = [compute_invariant_mass(events, pair, scale) / threshold_mass for pair in PAIRS]
    return {
        "threshold_mass": threshold_mass,
        "rapidity_separation": separation,
        "pt_balance": balance,
        "jet_mass": mass,
        "shapes": shapes,
        "ranks": ranks.reshape(*mass.shape, -1),
        "pair_fraction": np.array(pair_fractions).reshape(-1, len(mass)).T,
        "feature_ranks": feature_ranks,
    }


def read_jet_shapes(channel: Channel, jet_count: int) -> tuple[Array, Array]:
    """Return the masses, as (event, jet), and the shapes of the jets of `channel`, in the table's order."""
    events = channel.events.read_columns(list_jet_columns(channel.events.table.names, jet_count))
    return _stack_shapes(events, jet_count)


def order_by_mass(jet_mass: Array) -> tuple[Array, Array]:
    """Return the index of an array of (event, jet) that puts the heaviest jet of each event first."""
    return np.arange(len(jet_mass))[:, None], np.argsort(-jet_mass, axis=1)


def _list_momentum_columns(jet_count: int) -> list[str]:
    return [f"jet{jet}_{feature}" for jet, feature in product(range(1, jet_count + 1), _MOMENTUM)]


def _stack_jets(events: pd.DataFrame, jet_count: int, feature: str) -> Array:
    return np.stack([get_jet_column(events, jet, feature) for jet in range(1, jet_count + 1)], axis=1)


def _sort_by_jet_mass(events: pd.DataFrame, jet_count: int) -> tuple[Array, Array]:
    """Return the jets' masses and shapes, with the heaviest jet of each event first."""
    mass, shapes = _stack_shapes(events, jet_count)
    order = order_by_mass(mass)
    return mass[order], shapes[order]


def _stack_shapes(events: pd.DataFrame, jet_count: int) -> tuple[Array, Array]:
    shapes = [compute_jet_shapes(events, jet).astype(np.float32) for jet in range(1, jet_count + 1)]
    return _stack_jets(events, jet_count, "mass"), np.stack(shapes, axis=1)
