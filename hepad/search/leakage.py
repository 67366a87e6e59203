"""Finding the user's features that determine the mass.

A feature that merely follows the mass is used without its trend. One that determines the mass has nothing
left then, and a selection on it makes a peak in pure background. Both measures are medians, so that a signal,
which only some events carry, does not count.
"""

import logging
from dataclasses import replace

import numpy as np
from scipy import special, stats

from hepad.analysis.channel import Channel, RegionEvents, split_region
from hepad.core.types import Array
from hepad.search.binning import MIN_EVENTS
from hepad.search.scanning.ranks import compute_column_ranks, fit_column_ranks

logger = logging.getLogger(__name__)

_SAMPLE_SIZE = 30_000
_SLICE_COUNT = 10
_MAX_DIVERGENCE = 0.1  # in nats: between the mass spectrum in a typical slice of a feature and that of all
# Of the mass's regression on all features, to that without the user's. A scan model's smooth background takes
# the decorrelated features as inputs, and absorbs a signal long before they determine the mass.
_MIN_RESIDUAL_RATIO = 0.2
_MIN_SCAN_MODEL_RATIO = 0.72
_TREES = {"objective": "l2", "learning_rate": 0.2, "num_leaves": 31, "num_threads": 1, "verbose": -1}
_TREE_COUNT = 80


def screen_features(channel: Channel) -> Channel:
    """Return `channel` without the user's features that are constant or determine the mass."""
    names = list(channel.region.user_features)
    if not names or len(channel) < MIN_EVENTS:
        return channel
    excluded = {name: "is constant" for name in names if _is_constant(channel.events.read_column(name))}
    names = [name for name in names if name not in excluded]
    sample = _draw_sample(channel)
    ranks = compute_column_ranks(sample, names, fit_column_ranks(sample, names))
    columns = dict(zip(names, ranks.T, strict=True))
    for name in names:
        if _compute_divergence(columns[name], sample.mass) > _MAX_DIVERGENCE:
            excluded[name] = f"is left out because it reveals {channel.variable.column}"
            del columns[name]
    if not channel.region.scan_model:
        columns = dict(zip(columns, _compute_raw_ranks(sample, list(columns)).T, strict=True))
    for name in _find_joint_leaks(columns, sample):
        excluded[name] = f"is left out because, with the other features, it reveals {channel.variable.column}"
    for name, reason in excluded.items():
        logger.warning("%s channel: the feature %s %s", channel.name, name, reason)
    retained_features = tuple(name for name in channel.region.user_features if name not in excluded)
    region = replace(channel.region, user_features=retained_features)
    return replace(channel, region=region, excluded_features=excluded)


def screen_region_features(members: RegionEvents) -> RegionEvents:
    """Return `members` without the user's features that are constant or determine any of their variables."""
    if not members.region.user_features:
        return members
    excluded: dict[str, str] = {}
    for channel in split_region(members):
        excluded |= screen_features(channel).excluded_features
    retained_features = tuple(name for name in members.region.user_features if name not in excluded)
    region = replace(members.region, user_features=retained_features)
    return replace(members, region=region, excluded_features=excluded)


def reveals_mass(channel: Channel, column: str) -> bool:
    """Return whether `column` follows the mass so closely that a flat cut selects at random."""
    sample = _draw_sample(channel)
    return (
        _compute_divergence(_compute_raw_ranks(sample, [column])[:, 0], sample.mass)
        > np.log(_SLICE_COUNT) / 2
    )


def _compute_raw_ranks(sample: Channel, names: list[str]) -> Array:
    return compute_column_ranks(sample, names, fit_column_ranks(sample, names, decorrelated=()))


def _is_constant(values: Array) -> bool:
    is_missing = np.isnan(values)
    return bool(is_missing.all() or (not is_missing.any() and values.min() == values.max()))


def _draw_sample(channel: Channel) -> Channel:
    """Return a fixed random sample of the events above the turn-on."""
    indices = np.flatnonzero(channel.mass >= np.quantile(channel.mass, channel.variable.turn_on_fraction))
    return channel.take(np.random.default_rng(0).permutation(indices)[:_SAMPLE_SIZE])


def _compute_divergence(ranks: Array, mass: Array) -> float:
    """Return the median, over slices of `ranks`, of the Kullback-Leibler divergence of their `mass`."""
    slices = [values.argsort().argsort() * _SLICE_COUNT // len(mass) for values in (ranks, mass)]
    counts = np.histogram2d(slices[0], slices[1], _SLICE_COUNT)[0]
    fractions = counts / counts.sum(axis=1, keepdims=True)
    bias = (_SLICE_COUNT - 1) * _SLICE_COUNT / len(mass)  # twice the mean for independent variables
    return float(np.median(special.rel_entr(fractions, 1 / _SLICE_COUNT).sum(axis=1))) - bias


def _find_joint_leaks(columns: dict[str, Array], sample: Channel) -> list[str]:
    """Return those of `columns` to drop, the highest gain first, until no regression predicts the mass."""
    model, log_mass, leaks = sample.region.scan_model, np.log(sample.mass), []
    if len(columns) + bool(model) < 2:
        return []
    covariate_inputs = np.zeros((len(sample), 1))
    if model:
        baseline_sample = replace(sample, region=replace(sample.region, user_features=()))
        covariate_inputs = model.compute_covariates(
            baseline_sample, model.calibrate(baseline_sample)
        ).compute_model_inputs()
        limit = _MIN_SCAN_MODEL_RATIO * _fit_regression(covariate_inputs, log_mass)[0]
    else:
        limit = _MIN_RESIDUAL_RATIO * stats.median_abs_deviation(log_mass)
    remaining = dict(columns)
    while remaining:
        residual, gains = _fit_regression(np.column_stack([*remaining.values(), covariate_inputs]), log_mass)
        if residual >= limit:
            break
        leaks.append(list(remaining)[gains[: len(remaining)].argmax()])
        del remaining[leaks[-1]]
    return leaks


def _fit_regression(inputs: Array, target: Array) -> tuple[float, Array]:
    """Return the median absolute deviation of the residuals on held-out rows, and each input's gain."""
    import lightgbm

    split = 2 * len(target) // 3
    trees = lightgbm.train(
        _TREES, lightgbm.Dataset(inputs[:split], target[:split], params=_TREES), _TREE_COUNT
    )
    residuals = target[split:] - trees.predict(inputs[split:], num_threads=1)
    return float(stats.median_abs_deviation(residuals)), trees.feature_importance("gain")
