"""Scale-free jet shapes, and their ranks among jets of the same mass.

Ranks make a shape mean the same in any generator and detector, so taggers trained on one simulation
carry over to the data. They also keep a cut on a shape from selecting a jet mass.
"""

from collections.abc import Collection

import numpy as np
import pandas as pd
from scipy import special

from hepad.analysis.scan_model import Calibration
from hepad.core.types import Array
from hepad.jets.kinematics import divide_or_zero, get_jet_column
from hepad.scoring.quantiles import to_unit_range

SHAPES = ("tau21", "tau32", "tau43", "multiplicity", "ptd", "symmetry")
# The features that each of SHAPES comes from: the first that the table has.
_SOURCES = (("tau21",), ("tau32",), ("tau43",), ("nconst", "nsubexcl"), ("ptd",), ("tau1",))
_MAX_RANK = 3.5  # in standard deviations
_LEVELS = special.ndtr(np.linspace(-_MAX_RANK, _MAX_RANK, 41))
_MASS_STEP = 0.1  # in ln(mass)
_MIN_JETS = 500


def find_shape_columns(columns: Collection[str], jet: int) -> dict[str, str]:
    """Return the column that each shape of jet number `jet` comes from, for those that `columns` allow."""
    sources = {
        shape: [name for feature in features if (name := f"jet{jet}_{feature}") in columns]
        for shape, features in zip(SHAPES, _SOURCES, strict=True)
    }
    if f"jet{jet}_pt" not in columns:
        del sources["symmetry"]
    return {shape: names[0] for shape, names in sources.items() if names}


def compute_jet_shapes(events: pd.DataFrame, jet: int) -> Array:
    """Return a column for each of `SHAPES`, which is NaN where `events` lacks its source."""
    shapes = np.full((len(events), len(SHAPES)), np.nan)
    for shape, column in find_shape_columns(events.columns, jet).items():
        values = events[column].to_numpy(np.float64)
        if shape == "symmetry":  # 2 sqrt(z (1 - z)), for two prongs with momentum fractions z and 1 - z
            values = values * divide_or_zero(*(get_jet_column(events, jet, name) for name in ("pt", "mass")))
        shapes[:, SHAPES.index(shape)] = values
    return shapes


def fit_shape_ranks(shapes: Array, mass: Array) -> Calibration:
    """Return the quantiles of each known shape, in groups of jet `mass`, for `compute_shape_ranks`."""
    tail = min(0.5, _MIN_JETS / len(mass))
    limits = np.maximum(np.quantile(mass, [max(tail, 0.01), 1 - tail]), 1.0)
    groups = _assign_mass_groups(mass, limits)
    is_known = ~np.isnan(shapes).any(axis=0)
    known_shapes = shapes[:, is_known]
    members = (groups == group for group in range(_assign_mass_groups(limits, limits).max() + 1))
    knots = [
        np.quantile(known_shapes[rows] if rows.any() else known_shapes, _LEVELS, axis=0) for rows in members
    ]
    return {"mass_limits": limits, "is_known": is_known, "shape_knots": np.array(knots)}


def compute_shape_ranks(shapes: Array, mass: Array, calibration: Calibration) -> Array:
    """Return each shape's normal rank among jets of about the same `mass`; NaN for an unknown shape."""
    groups = _assign_mass_groups(mass, calibration["mass_limits"])
    is_known = calibration["is_known"]
    ranks = np.full(shapes.shape, np.nan, np.float32)
    for group in np.unique(groups):
        rows = np.flatnonzero(groups == group)
        levels = to_unit_range(shapes[rows][:, is_known], calibration["shape_knots"][group])
        ranks[np.ix_(rows, is_known)] = _MAX_RANK * (2 * levels - 1)
    return ranks


def _assign_mass_groups(mass: Array, limits: Array) -> Array:
    return (np.log(mass.clip(*limits) / limits[1]) // -_MASS_STEP).astype(np.int16)
