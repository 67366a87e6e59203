"""Unblindings in memory."""

import numpy as np
import pandas as pd
from toy import prepare_events

from hepad.search.hunt import run_hunt
from hepad.search.settings import HuntSettings
from hepad.unblinding.answers import compute_blind_measurements
from hepad.unblinding.checksums import compute_checksums
from hepad.unblinding.record import BlindResult

NO_MOMENTA = ["event", "mjj", "jet1_mass", "jet2_mass", "jet1_nconst", "jet2_nconst"]


def run_quick_hunt(table, method="inclusive", search=None, **table_settings):
    """Return the hunt of one `method` in the feature `table`, its events, analysis and settings."""
    dataset, analysis = prepare_events(table, **table_settings)
    settings = HuntSettings.validate_config(
        {"methods": [method], "search": {"scan_toys": 50} | (search or {})}
    )
    return run_hunt(dataset, analysis, settings), dataset, analysis, settings


def freeze_hunt(hunt, dataset, analysis, settings, radius=1.0):
    """Return the blind record of the result of `run_quick_hunt`, without event displays."""
    findings = compute_blind_measurements(hunt, dataset, analysis, settings.search, radius)
    return BlindResult(hunt, findings, (), compute_checksums(dataset, hunt.settings, []), None)


def make_spectrum_table(mass, signal_count, background_count=20_000, seed=0):
    """Return a power law in `m` with a 1% Gaussian peak at `mass`, and a `tagger` that is high for it."""
    rng = np.random.default_rng(seed)
    background = 0.6 * mass * (1 - 0.99 * rng.random(background_count)) ** (-1 / 4)
    values = np.r_[background, rng.normal(mass, 0.01 * mass, signal_count)]
    tagger = np.r_[rng.normal(0, 1, background_count), rng.normal(3, 1, signal_count)]
    order = rng.permutation(len(values))
    return pd.DataFrame({"event": np.arange(len(values)), "m": values[order], "tagger": tagger[order]})
