"""Hunts, limits and confirmations through the public API, which commit 0277667 can run too.

With that commit's package on the path, running this file prints `regression/golden_0277667.json`.
"""

import json
import sys
import tempfile
from pathlib import Path

import numpy as np
import pandas as pd
from toy import make_toy_particles, make_toy_table, to_padded_rows

import hepad


def make_mass_table(background_count, signal_count, seed):
    rng = np.random.default_rng(seed)
    mass = np.r_[20 + rng.exponential(25, background_count), rng.normal(60, 1.2, signal_count)]
    shift = 3.0 * (np.arange(len(mass)) >= background_count)
    table = pd.DataFrame({"M": mass, "x": rng.normal(shift), "y": rng.normal(size=len(mass))})
    return table.sample(frac=1, random_state=seed).reset_index(drop=True)


def summarise_excess(record):
    summary = record.summary()
    return {key: summary[key] for key in ("verdict", "window", "observed", "expected", "local_z", "global_z")}


def run_network_scan():
    with tempfile.TemporaryDirectory() as directory:
        path = Path(directory) / "raw.npy"
        np.save(path, to_padded_rows(make_toy_particles(make_toy_table(2400, 80, seed=3))))
        hunt = hepad.hunt(path, methods=["scan"], folds=2, threads=1)
    assert any("embedding" in name for name in hunt.features["scan"])
    return summarise_excess(hunt)


def run_generic_review():
    settings = {"mass": "M", "features": ["x", "y"], "resolution": 0.02, "folds": 2, "threads": 1}
    hunt = hepad.hunt(make_mass_table(8000, 70, seed=1), methods=["scan"], **settings)
    confirmation = hepad.confirm(hunt, make_mass_table(8000, 40, seed=2), threads=1)
    limits = {}
    for method, features in (("inclusive", []), ("scan", ["x", "y"])):
        events = make_mass_table(8000, 0, seed=3)
        null_hunt = hepad.hunt(events, methods=[method], **settings | {"features": features})
        signals = {"peak": make_mass_table(0, 1000, seed=4)}
        entry = hepad.limits(null_hunt, signals, threads=1).summary()["signals"]["peak"]
        limits[method] = {key: entry[key] for key in ("observed", "expected")}
    return {"scan": summarise_excess(hunt), "confirmation": summarise_excess(confirmation), "limits": limits}


if __name__ == "__main__":
    json.dump({"network": run_network_scan(), "generic": run_generic_review()}, sys.stdout, indent=1)
