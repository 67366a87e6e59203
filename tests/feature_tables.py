"""Simulated tables with the mass `m`, and with a signal or a sculpted peak in their other columns."""

import numpy as np
import pandas as pd


def make_background(seed=0, row_count=20_000, columns=("x", "y")):
    """An exponential spectrum from 100, with independent normal `columns`."""
    rng = np.random.default_rng(seed)
    mass = 100 + rng.exponential(40, row_count)
    return pd.DataFrame({"m": mass} | {name: rng.normal(size=row_count) for name in columns})


def add_signal(table, count, seed=0, width=0.025, **means):
    """Return `table` with `count` events at m = 160, whose other columns are unit normals about `means`."""
    rng = np.random.default_rng([seed, 1])
    signal = {name: rng.normal(means.get(name, 0), 1, count) for name in table}
    return pd.concat(
        [table, pd.DataFrame(signal | {"m": rng.normal(160, 160 * width, count)})], ignore_index=True
    )


def make_trained_score_table(seed):
    """`bdt` is a classifier for m = 150, whose inputs measure the mass to 6."""
    table = make_background(seed)
    logit = 1.5 * table.x - 0.5 * ((table.m - 150) / 6 + table.y) ** 2
    return table.assign(bdt=1 / (1 + np.exp(-logit.clip(lower=-50))))


def make_local_shift_table(seed, shift):
    """The mean of `bdt` rises by `shift` standard deviations near m = 150."""
    table = make_background(seed)
    return table.assign(bdt=table.x + shift * np.exp(-0.5 * ((table.m - 150) / 6) ** 2))


def make_missing_value_table(seed, value=np.nan, fraction=0.15):
    """`x` has `value` in a `fraction` of the events with 140 < m < 155."""
    table = make_background(seed, 10_000)
    is_replaced = table.m.between(140, 155) & (np.random.default_rng([seed, 2]).random(len(table)) < fraction)
    return table.assign(x=table.x.mask(is_replaced, value))


def make_two_background_table(seed):
    """One event in twenty has `x` shifted by 2.5, and a turn-on at m = 140."""
    minor = make_background(seed + 1000)
    is_triggered = np.random.default_rng([seed, 3]).logistic(140, 5, len(minor)) < minor.m
    minor = minor[is_triggered][:1000]
    return pd.concat([make_background(seed, 19_000), minor.assign(x=minor.x + 2.5)], ignore_index=True)
