"""Anomaly scores of a region's events: their inputs, the training in folds, and the stored form."""

from collections.abc import Collection
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from hepad.analysis.channel import RegionEvents
from hepad.analysis.dither import draw_row_uniforms
from hepad.analysis.scan_model import Calibration
from hepad.core.errors import Unsupported
from hepad.core.files import load_arrays, save_arrays, select_by_prefix
from hepad.core.types import Array, Interval
from hepad.scoring.folds import FoldModels, assign_folds, cross_fit
from hepad.scoring.quantiles import apply_rank_knots, compute_normal_ranks, fill_missing, fit_rank_knots
from hepad.scoring.scorer import Sample
from hepad.search.binning import MIN_EVENTS
from hepad.search.frozen import FrozenModels, freeze_models
from hepad.search.independence.jet_scores import compute_jet_scores
from hepad.search.methods import Method
from hepad.search.scanning.ranks import RankTransform, fit_column_ranks
from hepad.search.settings import HuntSettings

_ARRAYS = ("raw", "ranks", "knots", "reference_ranks", "jet_scores")
_NOTES = ("columns", "excluded_features", "histories", "drift")


@dataclass(frozen=True)
class Scores:
    """One method's scores in one region."""

    raw: Array
    ranks: Array  # on a standard normal scale, fold by fold, since each model has its own scale
    knots: Array  # (fold, level): from raw scores to ranks
    reference_ranks: Array  # of the reference sample, on the same scales; empty without one
    columns: list[str] = field(default_factory=list)
    excluded_features: dict[str, str] = field(default_factory=dict)
    histories: list[dict[str, list[float]]] = field(default_factory=lambda: [{}])
    drift: dict[str, float] = field(default_factory=dict)
    jet_scores: Array = field(default_factory=lambda: np.zeros((0, 2)))  # (event, jet), for double tags

    def restrict(self, members: RegionEvents, subset: RegionEvents) -> Scores:
        """Return the scores of `subset`, given that these are the scores of `members`."""
        is_kept = np.isin(members.rows, subset.rows, kind="table")
        scores = replace(self, raw=self.raw[is_kept], ranks=self.ranks[is_kept])
        if len(self.jet_scores):
            scores = replace(scores, jet_scores=self.jet_scores[is_kept])
        if members.reference is None or subset.reference is None:
            return scores
        is_kept = np.isin(members.reference.rows, subset.reference.rows, kind="table")
        return replace(scores, reference_ranks=self.reference_ranks[is_kept])


RegionScores = dict[str, Scores | str]  # by region; a string is the reason that there are none


def score_region(
    method: Method, members: RegionEvents, settings: HuntSettings, frozen: FrozenModels | None = None
) -> tuple[Scores, FrozenModels]:
    """Train `method` in folds, or apply the `frozen` models. Return the scores and the models."""
    members.require_events(MIN_EVENTS)
    model_settings = settings.get_model_settings(method.name)
    columns = frozen.columns if frozen else list_input_columns(method, members, settings)
    if not columns and not method.needs_images:
        raise Unsupported(members.describe_missing_features())
    if leaks := [name for name in columns if name in members.excluded_features]:
        raise Unsupported(f"the frozen model takes {leaks[0]}, which {members.excluded_features[leaks[0]]}")
    reference = members.reference
    user_columns = [name for name in columns if name in members.region.user_features]
    calibration = frozen.calibration if frozen else fit_column_ranks(members, user_columns)
    read = partial(
        read_inputs, method, columns=columns, calibration=calibration, model_settings=model_settings
    )
    reference_features = None if reference is None else read(reference)
    features = read(members)
    drift = frozen.compute_drift(features) if frozen else {}
    if frozen is None:
        embedding = [index for index, name in enumerate(columns) if name in members.region.embedding_features]
        trained = train_folds(
            method,
            features,
            members.mass,
            settings,
            embedding_columns=tuple(embedding),
            is_table=bool(columns) and user_columns == columns,
        )
        frozen = replace(freeze_models(trained, columns, features), calibration=calibration)
    models = frozen.models
    scores = rank_scores(
        members,
        models.score(features),
        None if reference_features is None else models.score(reference_features),
        len(models.scorers),
        models.seed,
    )
    notes: dict[str, Any] = {"histories": [scorer.history for scorer in models.scorers], "drift": drift}
    notes |= {"columns": columns or [method.inputs], "excluded_features": members.excluded_features}
    if (pair_model := members.region.pair_model) and set(members.region.embedding_features) & set(columns):
        notes["jet_scores"] = compute_jet_scores(features, frozen, pair_model)
    return Scores(**vars(scores) | notes), frozen


def get_preselection(members: RegionEvents, columns: Collection[str]) -> str | None:
    """Return the expression that `members` must pass before a model of `columns` scores them."""
    takes_embedding = all(name in columns for name in members.region.embedding_features)
    return members.region.score_selection if takes_embedding else None


def train_folds(
    method: Method,
    features: Array,
    mass: Array,
    settings: HuntSettings,
    region: Interval | None = None,
    embedding_columns: tuple[int, ...] = (),
    is_table: bool = False,
) -> FoldModels:
    """Return the scorer of `method` for each fold of `features`, trained on the other folds."""
    assert method.make_scorer is not None
    make_scorer = partial(method.make_scorer, settings.get_model_settings(method.name))
    sample = Sample(features, mass, embedding_columns=embedding_columns, is_table=is_table)
    return cross_fit(make_scorer, sample, settings.folds, settings.seed, region)


def rank_scores(
    members: RegionEvents, raw: Array, reference_raw: Array | None = None, fold_count: int = 1, seed: int = 0
) -> Scores:
    """Return the `raw` scores of `members`, and of their reference sample, with their ranks."""
    raw, folds = fill_missing(raw), assign_folds(len(raw), fold_count, seed)
    if np.ptp(raw) == 0:
        raise Unsupported("every event has the same score")
    ranks, tie_breakers = np.empty(len(raw)), draw_row_uniforms(members.rows, "scores")
    for fold in range(fold_count):
        indices = np.flatnonzero(folds == fold)
        order = np.lexsort((tie_breakers[indices], raw[indices]))
        ranks[indices[order]] = compute_normal_ranks(np.arange(len(indices)))
    knots = np.array([fit_rank_knots(raw[folds == fold]) for fold in range(fold_count)])
    if reference_raw is None or members.reference is None:
        return Scores(raw, ranks, knots, np.zeros(0))
    return Scores(raw, ranks, knots, apply_fold_knots(reference_raw, members.reference.rows, knots, seed))


def rank_score_column(members: RegionEvents, column: str) -> Scores:
    """Return `rank_scores` of the user's scores in `column`."""
    reference = None if members.reference is None else members.reference.events.read_column(column)
    return replace(rank_scores(members, members.events.read_column(column), reference), columns=[column])


def apply_fold_knots(raw: Array, rows: Array, knots: Array, seed: int) -> Array:
    """Return the ranks of other events' `raw` scores, each on the scale of the fold that `seed` gives it."""
    ranks, folds = np.empty(len(raw)), assign_folds(len(raw), len(knots), seed)
    uniforms = draw_row_uniforms(rows, "scores")
    for fold, fold_knots in enumerate(knots):
        ranks[folds == fold] = apply_rank_knots(raw[folds == fold], fold_knots, uniforms[folds == fold])
    return ranks


def read_inputs(
    method: Method, members: RegionEvents, columns: list[str], calibration: Calibration, model_settings: Any
) -> Array:
    """Return the `columns` of `members` without the trends in `calibration`, or the images for `method`."""
    events = members.events
    if missing := [name for name in columns if name not in events.table.names]:
        raise Unsupported(f"the model takes the column {missing[0]}, which the events lack")
    if not method.needs_images:
        transform = RankTransform(members, calibration)
        return np.array([transform.compute_values(name, i) for i, name in enumerate(columns)], np.float32).T
    if events.images is None or not members.region.has_images:
        raise Unsupported(f"no images in the {members.name} channel: they need raw events, and no reference")
    if method.inputs == "images":
        return events.images[members.rows]
    from hepad.embeddings.jets import embed_jets  # imports the pretrained networks

    return embed_jets(events.images[members.rows], model_settings.weights_folder)


def save_scores(scores: RegionScores, path: Path) -> None:
    """Write one method's `scores` to the safetensors file `path`."""
    scored = {region: entry for region, entry in scores.items() if isinstance(entry, Scores)}
    arrays = {
        f"{region}/{name}": getattr(entry, name) for region, entry in scored.items() for name in _ARRAYS
    }
    notes = {region: {name: getattr(entry, name) for name in _NOTES} for region, entry in scored.items()}
    save_arrays(arrays, scores | notes, path)


def load_scores(path: Path) -> RegionScores:
    """Read what `save_scores` wrote to `path`."""
    arrays, notes = load_arrays(path)
    return {
        region: note if isinstance(note, str) else Scores(**(note | select_by_prefix(f"{region}/", arrays)))
        for region, note in notes.items()
    }


def list_input_columns(method: Method, members: RegionEvents, settings: HuntSettings) -> list[str]:
    """Return the features of `members` that `method` trains on: those that the reference sample has too."""
    if method.needs_images:
        return []
    region = members.region
    model_settings = settings.get_model_settings(method.name)
    kinematic = region.kinematic_features if getattr(model_settings, "kinematics", False) else ()
    available = (members.events.reference or members.events).table.names
    embedding = region.embedding_features if getattr(model_settings, "embedding", True) else ()
    names = {*region.features, *region.user_features, *kinematic, *embedding}
    return sorted(names.intersection(available))
