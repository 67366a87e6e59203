"""Limits through `hepad.limits`, for a peak beyond the background and beside another."""

import numpy as np
import pandas as pd
import pytest
from hunts import run_hunt

import hepad


def make_table(seed, *peaks, background_count=20_000):
    """A falling spectrum, with a Gaussian for each (count, mass, relative width) of `peaks`."""
    rng = np.random.default_rng(seed)
    signals = [rng.normal(mass, width * mass, count) for count, mass, width in peaks]
    return pd.DataFrame({"m": np.concatenate([100 + rng.exponential(40, background_count), *signals])})


def compute_limit(table, mass, width):
    signal = make_table(9, (3000, mass, width), background_count=0)
    return hepad.limits(run_hunt(table, "inclusive", mass="m"), {"peak": signal}).signals[0]


@pytest.mark.parametrize("seed", range(3))
def test_40_events_on_an_empty_tail_give_the_poisson_limit(seed):
    limit = compute_limit(make_table(seed, (40, 700, 0.01)), 700, 0.01).limit
    assert limit.observed == pytest.approx(52, rel=0.04)
    assert limit.expected[2] == pytest.approx(3, rel=0.15)


@pytest.mark.parametrize("mass", [135, 170])
def test_a_discovery_does_not_change_the_limit_beside_it(mass):
    alone, beside = (compute_limit(make_table(0, *peaks), mass, 0.02) for peaks in ([], [(1500, 150, 0.02)]))
    assert beside.check.passed
    assert beside.limit.expected[0] < beside.limit.observed < beside.limit.expected[4]
    assert beside.limit.expected[2] == pytest.approx(alone.limit.expected[2], rel=0.4)
