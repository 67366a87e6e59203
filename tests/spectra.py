"""Binned spectra and mass tables for the tests of the fitted background."""

import numpy as np
import pandas as pd
from scipy import special

import hepad

DIJET_EDGES = np.geomspace(1100, 8000, 61)
DIPHOTON_EDGES = np.linspace(100, 160, 61)


def integrate_density(density, edges, event_count):
    points = edges[:-1, None] + np.diff(edges)[:, None] * (np.arange(16) + 0.5) / 16
    expected = density(points).mean(axis=1) * np.diff(edges)
    return expected * event_count / expected.sum()


def make_dijet_background(edges, event_count, factor=lambda mass: 1):
    return integrate_density(
        lambda mass: (1 - mass / 13_000) ** 10 * mass**-5.0 * factor(mass), edges, event_count
    )


def make_exponential(edges, event_count):
    return integrate_density(lambda mass: np.exp(-mass / 35), edges, event_count)


def make_gaussian(edges, mass, width, event_count):
    return event_count * np.diff(special.ndtr((edges - mass) / width))


def draw_counts(expected, seed=0):
    return np.random.default_rng(seed).poisson(expected)


def make_mass_table(background_count, peaks=(), seed=0):
    """Return a column `m`: an exponential above 100, and each (count, mass, relative width) of `peaks`."""
    rng = np.random.default_rng(seed)
    parts = [rng.normal(mass, width * mass, count) for count, mass, width in peaks]
    return pd.DataFrame(
        {"m": rng.permutation(np.concatenate([100 + rng.exponential(40, background_count), *parts]))}
    )


def run_search(edges, observed, expected=None, **options):
    return hepad.bumphunt(edges, observed, expected, precision=0.2, threads=1, **options).summary()


def list_claimed_masses(result):
    return sorted(excess["mass"] for excess in result["excesses"] if excess["verdict"] != "invalid")


def assert_artefact(result, cause, low, high):
    (exclusion,) = result["exclusions"]
    assert cause in exclusion["reason"]
    assert exclusion["interval"][0] <= low * (1 + 1e-9) and exclusion["interval"][1] >= high * (1 - 1e-9)
