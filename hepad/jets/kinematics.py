"""Quantities of several jets, from the columns of a feature table."""

from collections.abc import Container, Iterable

import numpy as np
import pandas as pd

from hepad.core.types import Array
from hepad.data.tables import UNGROOMED_MASS

KINEMATIC_COLUMNS = ("_pt", "_eta", "_phi", "_mass")  # name suffixes
SUBSETS = {"mjj": (1, 2), "mj1j3": (1, 3), "mj2j3": (2, 3), "mjjj": (1, 2, 3)}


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


def divide_or_zero(numerator: Array, denominator: Array) -> Array:
    """Return `numerator / denominator`, and 0 where `denominator` is 0."""
    return np.divide(numerator, denominator, out=np.zeros(len(numerator)), where=denominator != 0)


def add_derived_columns(events: pd.DataFrame) -> pd.DataFrame:
    """Return `events` with those of the subset masses, `delta_eta` and tau ratios that its columns allow."""
    vectors = {
        jet: compute_four_vector(events, jet)
        for jet in (1, 2, 3)
        if all(f"jet{jet}{suffix}" in events for suffix in KINEMATIC_COLUMNS)
    }
    derived = {
        name: _compute_total_mass([vectors[jet] for jet in jets])
        for name, jets in SUBSETS.items()
        if vectors.keys() >= {*jets}
    }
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
