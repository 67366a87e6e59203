"""The regions of a hunt in objects: all events, and each exclusive final state."""

from collections import Counter
from collections.abc import Collection, Sequence
from dataclasses import replace
from functools import cache

import numpy as np

from hepad.analysis.dataset import Dataset
from hepad.analysis.definitions import Analysis, Region, pair_direction_columns
from hepad.analysis.variable import Variable
from hepad.objects.masses import STORED_OBJECT_COUNT, list_combinations
from hepad.objects.settings import KINDS, Kind, ObjectSettings

INCLUSIVE_REGION = "all"
MAX_FINAL_STATES = 100  # the most populous are searched

_INCLUSIVE_WEIGHT = 3.0  # the trials weight of a spectrum of all events; that of a final state's is 1
# Every event has these. With a column for each object, most would be empty, and a score would rank only the
# rare kinds of object, which the final states already separate.
_SCORE_FEATURES = ("n_objects", "ht_rest", "met_pt")
_THRESHOLD_QUANTILE = 0.02  # of an object's pT
_THRESHOLD_MASS_FACTOR = 3.0  # the maximum of a mass lies below this times the sum of its objects' thresholds
# The kinds that define a final state, with each one's label and the count that includes all higher ones.
_FINAL_STATE_KINDS: dict[Kind, tuple[str, int]] = {
    "muon": ("mu", 3),
    "electron": ("e", 3),
    "photon": ("gamma", 2),
    "jet": ("j", 3),
    "bjet": ("b", 2),
}


def define_object_analysis(
    columns: Collection[str],
    identifiers: Sequence[str],
    settings: ObjectSettings,
    user_features: Sequence[str],
) -> Analysis:
    """Return the search in every mass of a feature table of objects with `columns`, in all its events."""
    combinations = [entry for entry in list_combinations(columns, settings) if entry.column in columns]
    variables = tuple(
        Variable(
            entry.column,
            "GeV",
            entry.symbol,
            entry.compute_resolution(settings),
            quantity=entry.column,
            allows_cuts=not entry.is_transverse,
        )
        for entry in combinations
    )
    directions = pair_direction_columns((f"{kind}1_eta" for kind in KINDS), columns)
    region = Region(
        INCLUSIVE_REGION,
        variables,
        features=tuple(name for name in _SCORE_FEATURES if name in columns),
        user_features=tuple(name for name in user_features if name not in _SCORE_FEATURES),
        trials_weight=_INCLUSIVE_WEIGHT,
        direction_columns=directions,
        has_kinematic_features=True,
    )
    identity = [*identifiers, "ht", "met_pt", *(eta for eta, _ in directions)]
    return Analysis((region,), identity_columns=tuple(name for name in identity if name in columns))


def add_threshold_masses(dataset: Dataset, analysis: Analysis, settings: ObjectSettings) -> Analysis:
    """Return `analysis` with the `threshold_mass` of each mass of objects, from the pT spectra in `dataset`.

    A trigger may set a higher threshold than `settings` do.
    """
    combinations = {entry.column: entry for entry in list_combinations(dataset.table.names, settings)}

    @cache
    def measure_threshold(column: str) -> float:
        pt = dataset.read_column(column)
        return float(np.nanquantile(pt, _THRESHOLD_QUANTILE)) if np.isfinite(pt).any() else 0.0

    def add_threshold_mass(variable: Variable) -> Variable:
        if (combination := combinations.get(variable.column)) is None:
            return variable
        columns = [f"{kind}{min(index + 1, STORED_OBJECT_COUNT)}_pt" for kind, index in combination.objects]
        columns += ["met_pt"] if combination.is_transverse else []
        return replace(variable, threshold_mass=_THRESHOLD_MASS_FACTOR * sum(map(measure_threshold, columns)))

    return analysis.map_variables(add_threshold_mass)


def add_final_states(dataset: Dataset, analysis: Analysis, settings: ObjectSettings) -> Analysis:
    """Return `analysis` with a region for each exclusive final state that has enough events in `dataset`.

    Only the counts of objects decide that, so the choice cannot favour an excess.
    """
    if settings.min_final_state_events is None:
        return analysis
    (inclusive,) = analysis.regions
    kinds = [kind for kind in _FINAL_STATE_KINDS if f"n_{kind}s" in dataset.table.names]
    if not kinds:
        return analysis
    counts = dataset.read_columns(f"n_{kind}s" for kind in kinds)
    populations = counts.clip(upper=[_FINAL_STATE_KINDS[kind][1] for kind in kinds]).value_counts()
    populations = populations[populations.between(settings.min_final_state_events, len(dataset) - 1)]
    combinations = {entry.column: entry for entry in list_combinations(dataset.table.names, settings)}
    regions = [inclusive]
    for state in populations.index[:MAX_FINAL_STATES]:
        multiplicities = Counter(dict(zip(kinds, map(int, state), strict=True)))
        variables = tuple(
            variable
            for variable in inclusive.variables
            if combinations[variable.column].is_formed_by(multiplicities)
        )
        if variables:
            name, selection = _describe_final_state(multiplicities)
            regions.append(
                replace(
                    inclusive,
                    name=name,
                    variables=variables,
                    selection=selection,
                    trials_weight=1.0,
                    allows_cuts=False,
                )
            )
    return replace(analysis, regions=tuple(regions))


def _describe_final_state(multiplicities: Counter[Kind]) -> tuple[str, str]:
    """Return the name, such as `1mu_3+j`, and the selection of the final state with `multiplicities`."""
    labels = []
    conditions = []
    for kind, count in multiplicities.items():
        label, max_count = _FINAL_STATE_KINDS[kind]
        conditions.append(f"n_{kind}s {'>=' if count == max_count else '=='} {count}")
        if count:
            labels.append(f"{count}{'+' if count == max_count else ''}{label}")
    return "_".join(labels), " and ".join(conditions)
