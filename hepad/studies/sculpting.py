"""Hunts in simulated tables whose selections sculpt a peak: the rate of false claims."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from hepad.core.types import Array
from hepad.stats.significance import Verdict

_MIN_MASS = 100.0
_MASS_SCALE = 40.0  # of the exponential spectrum
_MISSING_FRACTIONS = (0.25, 0.6)  # of the events in the affected interval


@dataclass(frozen=True)
class SculptedTable:
    """Background events with the mass `m`, and the keywords of `hepad.hunt` that name their other columns."""

    events: pd.DataFrame
    keywords: dict[str, Any]


@dataclass(frozen=True)
class SculptingTrial:
    """The hunt in one sculpted table."""

    kind: str
    verdict: Verdict
    sources: tuple[str, ...]  # that the hunt named as the causes of sculpted peaks
    has_power: bool  # false if the leading test's check for sculpting had none


def _make_trained_score(rng: np.random.Generator, mass: Array, distance: Array) -> dict[str, Array]:
    return {"score": 1.5 * rng.normal(size=len(mass)) - 0.5 * rng.normal(distance) ** 2}


def _make_local_shift(rng: np.random.Generator, mass: Array, distance: Array) -> dict[str, Array]:
    return {"x": rng.normal(rng.uniform(0.5, 1.5) * np.exp(-0.5 * distance**2))}


def _make_local_score(rng: np.random.Generator, mass: Array, distance: Array) -> dict[str, Array]:
    return {"score": _make_local_shift(rng, mass, distance)["x"]}


def _make_local_width(rng: np.random.Generator, mass: Array, distance: Array) -> dict[str, Array]:
    return {"x": rng.normal(0, 1 + rng.uniform(1, 3) * np.exp(-0.5 * distance**2))}


def _make_missing_values(rng: np.random.Generator, mass: Array, distance: Array) -> dict[str, Array]:
    is_missing = (np.abs(distance) < 1.3) & (rng.random(len(mass)) < rng.uniform(*_MISSING_FRACTIONS))
    return {"x": np.where(is_missing, np.nan, rng.normal(size=len(mass)))}


def _make_sentinel_values(rng: np.random.Generator, mass: Array, distance: Array) -> dict[str, Array]:
    return {
        "x": np.nan_to_num(
            _make_missing_values(rng, mass, distance)["x"], nan=float(rng.choice([-999, 0, 999]))
        )
    }


def _make_local_correlation(rng: np.random.Generator, mass: Array, distance: Array) -> dict[str, Array]:
    correlation = rng.uniform(0.8, 0.99) * np.exp(-0.5 * distance**2)
    x, noise = rng.normal(size=(2, len(mass)))
    return {"x": x, "y": correlation * x + np.sqrt(1 - correlation**2) * noise}


# Each takes the masses, and their distances from the sculpted mass in units of its width.
KINDS: dict[str, Callable[[np.random.Generator, Array, Array], dict[str, Array]]] = {
    "a score that was trained at one mass": _make_trained_score,
    "a score that is shifted at one mass": _make_local_score,
    "a feature that is shifted at one mass": _make_local_shift,
    "a feature that is wider at one mass": _make_local_width,
    "missing values in one interval": _make_missing_values,
    "a sentinel value in one interval": _make_sentinel_values,
    "two features that are correlated at one mass": _make_local_correlation,
}


def make_sculpted_table(kind: str, seed: int) -> SculptedTable:
    """Return 10,000 to 40,000 background events, with the sculpting `kind` at a random mass and width."""
    rng = np.random.default_rng(seed)
    mass = _MIN_MASS + rng.exponential(_MASS_SCALE, rng.integers(10_000, 40_000))
    centre = rng.uniform(125, 180)
    distance = (mass - centre) / (centre * rng.uniform(0.02, 0.05))
    columns = {"m": mass, "y": rng.normal(size=len(mass))} | KINDS[kind](rng, mass, distance)
    keywords = {"scores": ["score"]} if "score" in columns else {"features": ["x", "y"]}
    return SculptedTable(pd.DataFrame(columns), keywords | {"mass": "m", "simulated": True})


def run_sculpting_trial(seed: int, run_hunt: Callable[..., Any]) -> SculptingTrial:
    """Return the outcome of `run_hunt`, such as `hepad.hunt`, in the table `seed`. The kinds take turns."""
    kind = list(KINDS)[seed % len(KINDS)]
    table = make_sculpted_table(kind, seed)
    hunt = run_hunt(table.events, **table.keywords)
    test = hunt.finding.test.sculpting_test
    sources = tuple(peak.source for peak in hunt.strongest_sculpted_peaks)
    return SculptingTrial(kind, hunt.finding.verdict, sources, test is None or test.has_power)
