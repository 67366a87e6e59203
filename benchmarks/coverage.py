"""How often `hepad.limits` excludes a signal that is in the data: `python -m benchmarks.coverage`."""

import argparse
from collections.abc import Sequence

import numpy as np
import pandas as pd
from scipy import stats

import hepad

_EVENT_COUNT = 100_000
_THRESHOLD = 100.0
_SLOPE = 40.0  # the mean of the background's exponential
_WIDTH = 0.015  # of each peak, over its mass
_STEP_MASS = 180.0
_STEP_EFFICIENCY = 0.7  # below `_STEP_MASS`, as from a second trigger
_SIGNAL_SAMPLE_SIZE = 3000
_NO_UNCERTAINTIES = {"luminosity": 0, "energy_scale": 0, "energy_resolution": 0}
# Each group is injected together. The backgrounds are about 10,000, 10 and 0.01; 1000 and 1; 100 and 0.1.
MASS_GROUPS = ((125.0, 450.0, 750.0), (240.0, 550.0), (345.0, 650.0))


def compute_background(mass: float) -> float:
    """Return the mean background within two widths of `mass`, without a step."""
    ends = mass * (1 + 2 * _WIDTH * np.array([-1, 1]))
    return float(_EVENT_COUNT * np.diff(stats.expon.cdf(ends, _THRESHOLD, _SLOPE))[0])


def compute_signal_mean(mass: float) -> float:
    """Return the injected events at `mass`: about twice the limit, where CLs is no longer conservative."""
    return 5 + 5 * compute_background(mass) ** 0.5


def measure_coverage(masses: Sequence[float], seeds: Sequence[int], *, has_step: bool) -> pd.DataFrame:
    """Hunt and set limits in a table for each of `seeds`, which holds a Poisson signal at each of `masses`.

    Returns the observed limit over the signal's mean, with a row for each seed and a column for each mass.
    """
    shape = stats.norm.ppf((np.arange(_SIGNAL_SAMPLE_SIZE) + 0.5) / _SIGNAL_SAMPLE_SIZE, 1, _WIDTH)
    signals = {f"{mass:g}": pd.DataFrame({"m": mass * shape}) for mass in masses}
    rows = []
    for seed in seeds:
        rng = np.random.default_rng([seed, has_step, int(masses[0])])
        background = _THRESHOLD + rng.exponential(_SLOPE, _EVENT_COUNT)
        if has_step:
            background = background[(background > _STEP_MASS) | (rng.random(_EVENT_COUNT) < _STEP_EFFICIENCY)]
        peaks = [mass * rng.normal(1, _WIDTH, rng.poisson(compute_signal_mean(mass))) for mass in masses]
        table = pd.DataFrame({"m": np.concatenate([background, *peaks])})
        result = hepad.hunt(table, mass="m", methods=["inclusive"], seed=seed, threads=1)
        limits = hepad.limits(result, signals, uncertainties=_NO_UNCERTAINTIES, threads=1).signals
        rows.append({entry.name: entry.limit.observed for entry in limits})
    return pd.DataFrame(rows, columns=list(signals)) / [compute_signal_mean(mass) for mass in masses]


def main() -> None:
    """Print a line for each background, with and without a step."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--trials", type=int, default=100)
    seeds = range(parser.parse_args().trials)
    for has_step in (False, True):
        for masses in MASS_GROUPS:
            ratios = measure_coverage(masses, seeds, has_step=has_step)
            for mass, (_, column) in zip(masses, ratios.items(), strict=True):
                print(
                    f"step {has_step}, background {compute_background(mass):.2g}, "
                    f"signal {compute_signal_mean(mass):.3g}: "
                    f"excluded in {(column < 1).sum()} of {column.count()}",
                    flush=True,
                )


if __name__ == "__main__":
    main()
