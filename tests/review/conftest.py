import numpy as np
import pandas as pd
import pytest
from toy import make_toy_table


@pytest.fixture(scope="session")
def toy_signal():
    """A sample of the toy signal, without a label."""
    return make_toy_table(1, 1500, seed=5).query("label == 1").drop(columns="label").reset_index(drop=True)


@pytest.fixture(scope="session")
def make_mass_table():
    """A function for tables with a falling mass `M`, and a peak that has a high `x`."""

    def make_table(background_count, signal_count=0, seed=0, peak=60):
        rng, count = np.random.default_rng(seed), background_count + signal_count
        mass = np.r_[20 + rng.exponential(25, background_count), rng.normal(peak, 0.02 * peak, signal_count)]
        shift = 3.0 * (np.arange(count) >= background_count)
        table = pd.DataFrame({"M": mass, "x": rng.normal(shift), "y": rng.normal(size=count)})
        return table.sample(frac=1, random_state=seed).reset_index(drop=True)

    return make_table
