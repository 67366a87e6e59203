"""Finding the events of a second sample that were also in the first."""

from dataclasses import dataclass

import numpy as np
import pandas as pd
from scipy import spatial, stats

from hepad.analysis.dataset import Dataset
from hepad.analysis.definitions import Analysis
from hepad.core.errors import InputError
from hepad.core.types import Array

_TOLERANCE = 2e-6  # relative: a few roundings to single precision
_MAX_COLUMNS = 7
_MAX_CHANCE_FRACTION = 1e-3  # of independent events that may be taken for repeats
_CHANCE_SAMPLE_SIZE = 20_000
_MIN_PAIRS = 30  # with equal identifiers, for a correlation of their masses to be judged
_MIN_CORRELATION = 0.5
_MAX_OVERLAP_Z = 5.0


@dataclass(frozen=True)
class Overlap:
    """Whether each event of the second sample was in the first, and how that is known."""

    is_repeated: Array
    note: str


def find_overlap(first: Dataset, second: Dataset, analysis: Analysis) -> Overlap:
    """Compare the events by their identifiers and by their values, in any order.

    Raises `InputError` if the samples share events, but the columns cannot tell which.
    """
    identifiers = [name for name in first.provenance.identifiers if name in second.provenance.identifiers]
    mass = analysis.variables[0].column
    names = dict.fromkeys([mass, *analysis.identity_columns, *analysis.user_features])
    columns = [name for name in names if name not in first.provenance.identifiers][:_MAX_COLUMNS]
    matches = {}
    if identifiers and (mask := _match_identifiers(first, second, identifiers, mass)) is not None:
        matches[f"the identifiers {', '.join(identifiers)}"] = mask
    if (mask := _match_values(first, second, columns)) is not None:
        matches[f"the values of {', '.join(columns)}"] = mask
    if not matches:
        return Overlap(np.zeros(len(second), bool), _compare_repeat_rates(first, second, columns))
    is_repeated = np.any(list(matches.values()), axis=0)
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


def _match_values(first: Dataset, second: Dataset, columns: list[str]) -> Array | None:
    """Return None if distinct events agree in all `columns` too often, as they do in a mass alone."""
    points = [np.nan_to_num(events.read_columns(columns).to_numpy(np.float64)) for events in (first, second)]
    scale = np.median(np.abs(points[0]), axis=0) + 1e-30
    known, other = (np.arcsinh(values / scale) for values in points)
    tree, options = (
        spatial.KDTree(known, balanced_tree=False),
        {"p": np.inf, "distance_upper_bound": _TOLERANCE},
    )
    sample = known[np.random.default_rng(0).permutation(len(known))[:_CHANCE_SAMPLE_SIZE]]
    if np.isfinite(tree.query(sample, [2], **options)[0]).mean() > _MAX_CHANCE_FRACTION:
        return None
    return np.isfinite(tree.query(other, **options)[0])


def _compare_repeat_rates(first: Dataset, second: Dataset, columns: list[str]) -> str:
    """Raise `InputError` if values are equal between the samples more often than within them."""
    keys = np.unique(np.r_[_hash_rows(first, columns), _hash_rows(second, columns)], return_inverse=True)[1]
    a, b = (np.bincount(part, minlength=keys.max() + 1) for part in np.split(keys, [len(first)]))
    # Independent samples divide each value's count binomially; shared events make the division too even.
    totals, fraction = a + b, len(first) / len(keys)
    is_tested, binomial = totals > 1, fraction * (1 - fraction)
    terms = (a - fraction * totals)[is_tested] ** 2 / (binomial * totals[is_tested])
    variance = np.sum(2 + (1 / binomial - 6) / totals[is_tested])
    deficit = float(np.sum(1 - terms))
    names = ", ".join(columns)
    if deficit > _MAX_OVERLAP_Z * np.sqrt(variance + 1):
        raise InputError(
            f"{', '.join(second.provenance.files)}: many events were in the first sample, but {names} cannot "
            "tell which; give independent events, or add run and event numbers to both samples"
        )
    return (
        f"Single events cannot be identified by {names}, so a small overlap with the first sample would go "
        "unnoticed. Equal values are no more frequent between the samples than chance explains."
    )
