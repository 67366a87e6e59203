"""Quantities of several jets, from the columns of a feature table."""

from collections.abc import Container, Iterable

import numpy as np
import pandas as pd

from hepad.core.types import Array
from hepad.data.tables import MISSING_MOMENTUM_COLUMNS, UNGROOMED_MASS

KINEMATIC_COLUMNS = ("_pt", "_eta", "_phi", "_mass")  # name suffixes
SUBSETS = {"mjj": (1, 2), "mj1j3": (1, 3), "mj2j3": (2, 3), "mjjj": (1, 2, 3), "mjjjj": (1, 2, 3, 4)}
EXTENDED_MASSES = ("mjjjj", "mt", "mean_jet_mass")  # only a table with EVENT_COLUMNS has these


def get_jet_column(events: pd.DataFrame, jet: int, feature: str) -> Array:
    """Return the column of `events` with `feature` of jet number `jet`, as float64."""
    return events[f"jet{jet}_{feature}"].to_numpy(np.float64)


def get_kinematic_mass_feature(columns: Container[str]) -> str:
    """Return the feature that is the mass of a jet's four-momentum in a table with these `columns`."""
    return UNGROOMED_MASS if f"jet1_{UNGROOMED_MASS}" in columns else "mass"


def compute_four_vector(events: pd.DataFrame, jet: int, scale: Array | float = 1.0) -> Array:
    """Return (E, px, py, pz) of jet number `jet`, with its momentum, but not its mass, times `scale`."""
    pt, eta, phi = (get_jet_column(events, jet, feature) for feature in ("pt", "eta", "phi"))
    mass = get_jet_column(events, jet, get_kinematic_mass_feature(events))
    momentum = scale * pt * np.stack([np.cos(phi), np.sin(phi), np.sinh(eta)])
    return np.vstack([np.sqrt((momentum**2).sum(axis=0) + mass**2), momentum])


def compute_invariant_mass(events: pd.DataFrame, jets: Iterable[int], scale: Array | float = 1.0) -> Array:
    """Return the mass of the jets numbered `jets`, with momenta times `scale`; 0 where one is absent."""
    return _compute_total_mass([compute_four_vector(events, jet, scale) for jet in jets])


def _compute_total_mass(vectors: list[Array]) -> Array:
    total = np.sum(vectors, axis=0)
    present = np.all([vector[0] > 0 for vector in vectors], axis=0)
    return np.sqrt(np.maximum(total[0] ** 2 - (total[1:] ** 2).sum(axis=0), 0)) * present


def _compute_transverse_mass(visible: Array, events: pd.DataFrame) -> Array:
    """Return the transverse mass of the four-vectors `visible` with the missing momentum of `events`."""
    missing_pt, missing_phi = (events[name].to_numpy(np.float64) for name in MISSING_MOMENTUM_COLUMNS)
    energy = np.sqrt(np.maximum(visible[0] ** 2 - visible[3] ** 2, 0)) + missing_pt
    px = visible[1] + missing_pt * np.cos(missing_phi)
    py = visible[2] + missing_pt * np.sin(missing_phi)
    return np.sqrt(np.maximum(energy**2 - px**2 - py**2, 0))


def divide_or_zero(numerator: Array, denominator: Array) -> Array:
    """Return `numerator / denominator`, and 0 where `denominator` is 0."""
    return np.divide(numerator, denominator, out=np.zeros(len(numerator)), where=denominator != 0)


def add_derived_columns(events: pd.DataFrame) -> pd.DataFrame:
    """Return `events` with the masses of several jets, `delta_eta` and the tau ratios, where it can."""
    vectors = {
        jet: compute_four_vector(events, jet)
        for jet in (1, 2, 3, 4)
        if all(f"jet{jet}{suffix}" in events for suffix in KINEMATIC_COLUMNS)
    }
    derived = {
        name: _compute_total_mass([vectors[jet] for jet in jets])
        for name, jets in SUBSETS.items()
        if vectors.keys() >= {*jets}
    }
    if "mjj" in derived and all(name in events for name in MISSING_MOMENTUM_COLUMNS):
        derived["mt"] = _compute_transverse_mass(vectors[1] + vectors[2], events)
        derived["mean_jet_mass"] = (get_jet_column(events, 1, "mass") + get_jet_column(events, 2, "mass")) / 2
    if "mjj" in events and "mjj" not in derived:
        derived = {"mjj": events["mjj"].to_numpy()} | derived
    if "jet1_eta" in events and "jet2_eta" in events:
        separation = np.abs(get_jet_column(events, 1, "eta") - get_jet_column(events, 2, "eta"))
        derived["delta_eta"] = separation * (
            get_jet_column(events, 2, "pt") > 0 if "jet2_pt" in events else 1
        )
    for jet in (1, 2, 3):
        taus = {
            n: get_jet_column(events, jet, f"tau{n}") for n in range(1, 5) if f"jet{jet}_tau{n}" in events
        }
        derived |= {
            f"jet{jet}_tau{n}{n - 1}": divide_or_zero(taus[n], taus[n - 1]) for n in taus if n - 1 in taus
        }
    remaining = events.drop(columns=list(derived), errors="ignore")
    return pd.concat([pd.DataFrame(derived, index=events.index), remaining], axis=1)
