import numpy as np
import pandas as pd
import pytest

from hepad.stats.steps import find_step


def draw_momenta(count, rng):
    return 1200 + rng.gamma(1.05, 170, count)


def compute_leading_pt(table):
    return np.maximum(np.hypot(table.pxj1, table.pyj1), np.hypot(table.pxj2, table.pyj2)).to_numpy()


@pytest.mark.parametrize("smearing", [0, 0.02])
@pytest.mark.parametrize("prescale", [2, 10, 50])
def test_a_prescale_is_found(prescale, smearing):
    rng = np.random.default_rng(0)
    values = draw_momenta(100_000, rng)
    is_kept = (values * rng.normal(1, smearing, len(values)) > 1600) | (
        rng.random(len(values)) < 1 / prescale
    )
    step = find_step(values[is_kept])
    assert step.position == pytest.approx(1600, rel=0.015)
    assert step.ratio == pytest.approx(prescale, rel=0.35)


@pytest.mark.parametrize("smearing", [0, 0.02, 0.1])
@pytest.mark.parametrize("count", [0, 300, 10_000, 1_000_000])
def test_the_trigger_edge_is_no_step(count, smearing):
    rng = np.random.default_rng(0)
    assert find_step(draw_momenta(count, rng) * rng.normal(1, smearing, count)) is None


def test_a_jacobian_peak_is_no_step(shared):
    background = compute_leading_pt(pd.read_parquet(shared / "simulated_background.parquet"))
    assert find_step(background) is None
    assert find_step(compute_leading_pt(pd.read_parquet(shared / "lhco_rnd_features.parquet"))) is None
    for _, signal in pd.read_parquet(shared / "simulated_signals.parquet").groupby("process"):
        for count, scale in [(100, 1), (1000, 1), (6000, 1), (1000, 1.3), (100, 2.3), (6000, 2.3)]:
            assert (
                find_step(np.r_[background[: 4 * count], scale * compute_leading_pt(signal)[:count]]) is None
            )
