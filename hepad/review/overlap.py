"""Finding the events of a second sample that were also in the first."""

from dataclasses import dataclass

import numpy as np
import pandas as pd
from scipy import spatial, stats

from hepad.analysis.dataset import Dataset
from hepad.analysis.definitions import Analysis
from hepad.core.errors import InputError
from hepad.core.types import Array
from hepad.review.precision import Precision, find_precision

_MAX_COLUMNS = 7
_MAX_CHANCE_FRACTION = 1e-3  # of independent events that may be taken for repeats
_CHANCE_SAMPLE_SIZE = 20_000
_MIN_PAIRS = 30  # with equal identifiers, for a correlation of their masses to be judged
_MIN_CORRELATION = 0.5
_MAX_OVERLAP_Z = 5.0
_NEAR_DISTANCE_RATIO = 0.2  # of the distances to the nearest and the second nearest event
_MAX_NEAR_EXCESS = 2.0  # the factor by which near pairs may exceed those within the first sample


@dataclass(frozen=True)
class Overlap:
    """Whether each event of the second sample was in the first, and how that is known."""

    is_repeated: Array
    note: str


def find_overlap(first: Dataset, second: Dataset, analysis: Analysis) -> Overlap:
    """Compare the events by their identifiers and by their values, in any order and after any rounding.

    Raises `InputError` if the samples share events, but the columns cannot tell which.
    """
    identifiers = [name for name in first.provenance.identifiers if name in second.provenance.identifiers]
    mass = analysis.variables[0].column
    names = dict.fromkeys([mass, *analysis.identity_columns, *analysis.user_features])
    columns = [name for name in names if name not in first.provenance.identifiers][:_MAX_COLUMNS]
    matches = {}
    if identifiers and (mask := _match_identifiers(first, second, identifiers, mass)) is not None:
        matches[f"the identifiers {', '.join(identifiers)}"] = mask
    known, other = (_read_points(events, columns) for events in (first, second))
    precisions = [find_precision(a).combine(find_precision(b)) for a, b in zip(known.T, other.T, strict=True)]
    if (mask := _match_values(known, other, precisions)) is not None:
        matches[f"the values of {', '.join(columns)}"] = mask
    is_repeated = np.any([np.zeros(len(second), bool), *matches.values()], axis=0)
    remaining = other[~is_repeated]
    if _has_near_copies(known, remaining) if matches else _has_equal_values(known, remaining, precisions):
        raise InputError(
            f"{', '.join(second.provenance.files)}: many events were in the first sample, but "
            f"{', '.join(columns)} cannot tell which; give independent events, or add run and event numbers "
            "to both samples"
        )
    if not matches:
        return Overlap(
            is_repeated,
            f"Single events cannot be identified by {', '.join(columns)}, so a small overlap with the first "
            "sample would go unnoticed. Equal values are no more frequent between the samples than chance "
            "explains.",
        )
    outcome = f"None of the {len(second):,} events was in the first sample"
    if is_repeated.any():
        outcome = (
            f"{is_repeated.sum():,} of the {len(second):,} events were in the first sample, and are left out"
        )
    return Overlap(is_repeated, f"{outcome}, judged by {' and by '.join(matches)}.")


def _hash_rows(events: Dataset, columns: list[str]) -> Array:
    return pd.util.hash_pandas_object(events.read_columns(columns), index=False).to_numpy()


def _match_identifiers(first: Dataset, second: Dataset, identifiers: list[str], mass: str) -> Array | None:
    """Return None if equal identifiers mark different events, as where each simulation counts from 1."""
    known = pd.Series(first.read_column(mass), _hash_rows(first, identifiers))
    known = known[~known.index.duplicated()]
    if len(known) < len(first) / 2:  # such as a run number alone
        return None
    positions = known.index.get_indexer(_hash_rows(second, identifiers))
    is_matched = positions >= 0
    if is_matched.sum() >= _MIN_PAIRS:
        pairs = known.to_numpy()[positions[is_matched]], second.read_column(mass)[is_matched]
        if stats.spearmanr(*pairs).statistic < _MIN_CORRELATION:
            return None
    return is_matched


def _read_points(events: Dataset, columns: list[str]) -> Array:
    values = np.column_stack([events.read_exact_column(name) for name in columns]).astype(np.float64)
    return np.where(np.isfinite(values), values, 0)


def _sample_points(points: Array) -> Array:
    return points[np.random.default_rng(0).permutation(len(points))[:_CHANCE_SAMPLE_SIZE]]


def _match_values(known: Array, other: Array, precisions: list[Precision]) -> Array | None:
    """Return whether each row of `other` equals one of `known`, within the `precisions` of the columns.

    Returns None if distinct events agree too often, as they do in a mass alone.
    """
    known, other = (
        np.column_stack(
            [precision.scale_values(values) for precision, values in zip(precisions, points.T, strict=True)]
        )
        for points in (known, other)
    )
    tree = spatial.KDTree(known, balanced_tree=False)
    options = {"p": np.inf, "distance_upper_bound": 1}
    if np.isfinite(tree.query(_sample_points(known), [2], **options)[0]).mean() > _MAX_CHANCE_FRACTION:
        return None
    return np.isfinite(tree.query(other, **options)[0])


def _has_near_copies(known: Array, other: Array) -> bool:
    """Return whether many rows of `other` are far closer to one of `known` than to any second one.

    That reveals copies whose columns were computed from rounded values, and so show no rounding themselves.
    """
    if not len(other):
        return False
    scales = np.subtract(*np.quantile(known, [0.9, 0.1], axis=0))
    scales[scales == 0] = 1
    tree = spatial.KDTree(known / scales, balanced_tree=False)

    def find_near_pairs(points: Array, ranks: list[int]) -> Array:
        nearest, second_nearest = tree.query(_sample_points(points) / scales, ranks)[0].T
        return nearest < _NEAR_DISTANCE_RATIO * second_nearest

    within, between = find_near_pairs(known, [2, 3]), find_near_pairs(other, [1, 2])
    allowed = _MAX_NEAR_EXCESS * (within.sum() + 1) / len(within) * len(between)
    return bool(between.sum() > allowed + _MAX_OVERLAP_Z * np.sqrt(allowed + 1))


def _has_equal_values(known: Array, other: Array, precisions: list[Precision]) -> bool:
    """Return whether rows, rounded to `precisions`, are equal between the samples more often than within."""
    columns = zip(precisions, np.vstack([known, other]).T, strict=True)
    rounded = pd.DataFrame(dict(enumerate(precision.round_values(values) for precision, values in columns)))
    keys = pd.factorize(pd.util.hash_pandas_object(rounded, index=False))[0]
    totals = np.bincount(keys)
    counts = np.bincount(keys[: len(known)], minlength=len(totals))
    # Independent samples divide each value's count binomially; shared events make the division too even.
    fraction = len(known) / len(keys)
    binomial = fraction * (1 - fraction)
    is_tested = totals > 1
    terms = (counts - fraction * totals)[is_tested] ** 2 / (binomial * totals[is_tested])
    variance = np.sum(2 + (1 / binomial - 6) / totals[is_tested])
    return bool(np.sum(1 - terms) > _MAX_OVERLAP_Z * np.sqrt(variance + 1))
