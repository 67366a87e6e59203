"""Simulated events whose jets are of a known kind, to train the substructure taggers on."""

from collections.abc import Iterator

import numpy as np
import pandas as pd
from tqdm import tqdm

from hepad.simulation.generator import generate_features
from hepad.simulation.processes import Process


def _sample_processes(rng: np.random.Generator) -> Iterator[tuple[Process, int]]:
    """Masses are drawn from a continuum, so that no tagger can prefer one."""
    for _ in range(40):
        yield Process(kind="qcd", events=1500), 0
        yield Process(kind="kk_dijet", events=150, mass=rng.uniform(3000, 5500)), 1
        for prongs in (2, 2, 3, 3, 4, 4):
            mass = rng.uniform(3000, 5500)
            daughter = np.exp(rng.uniform(np.log(60), np.log(1150)))
            values = {"mass": mass, "daughters": (daughter, daughter), "prongs": (prongs, prongs)}
            yield Process.validate_config({"kind": "xy", "events": 150} | values), prongs


def simulate_labelled_events(seed: int) -> pd.DataFrame:
    """Return a feature table of QCD and signal events, simulated with `seed`.

    It has both jets' `prongs` (0 for QCD, 1 for quarks) and their `true_mass` (0 for none).
    """
    rng = np.random.default_rng(seed)
    tables = []
    for process, prongs in tqdm(list(_sample_processes(rng)), desc="simulating", disable=None):
        features = generate_features(process, rng)
        tables.append(features.assign(prongs=prongs, true_mass=max(process.daughters, default=0.0)))
    return pd.concat(tables, ignore_index=True)
