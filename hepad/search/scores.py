"""Anomaly scores of a channel's events: their inputs, the training in folds, and the stored form."""

from collections.abc import Collection
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from hepad.analysis.channel import Channel
from hepad.analysis.dither import draw_row_uniforms
from hepad.core.errors import Unsupported
from hepad.core.files import load_arrays, save_arrays, select_by_prefix
from hepad.core.types import Array, Interval
from hepad.scoring.folds import FoldModels, assign_folds, cross_fit
from hepad.scoring.preparation import compute_normal_ranks
from hepad.scoring.scorer import Sample
from hepad.search.binning import MIN_EVENTS
from hepad.search.frozen import FrozenModels, freeze_models
from hepad.search.methods import Method
from hepad.search.ranks import apply_rank_knots, fill_missing, fit_rank_knots
from hepad.search.settings import HuntSettings

_ARRAYS = ("raw", "ranks", "knots", "reference_ranks")
_NOTES = ("columns", "excluded_features", "histories", "drift")


@dataclass(frozen=True)
class Scores:
    """One method's scores in one channel."""

    raw: Array
    ranks: Array  # on a standard normal scale, fold by fold, since each model has its own scale
    knots: Array  # (fold, level): from raw scores to ranks
    reference_ranks: Array  # of the reference sample, on the same scales; empty without one
    columns: list[str] = field(default_factory=list)
    excluded_features: dict[str, str] = field(default_factory=dict)
    histories: list[dict[str, list[float]]] = field(default_factory=lambda: [{}])
    drift: dict[str, float] = field(default_factory=dict)


ChannelScores = dict[str, Scores | str]  # by channel; a string is the reason that there are none


def score_channel(
    method: Method, channel: Channel, settings: HuntSettings, frozen: FrozenModels | None = None
) -> tuple[Scores, FrozenModels]:
    """Train `method` in folds, or apply the `frozen` models. Return the scores and the models."""
    channel.require_events(MIN_EVENTS)
    model_settings = settings.get_model_settings(method.name)
    columns = frozen.columns if frozen else list_input_columns(method, channel, settings)
    if not columns and not method.needs_images:
        raise Unsupported(channel.describe_missing_features())
    if leaks := [name for name in columns if name in channel.excluded_features]:
        raise Unsupported(f"the frozen model takes {leaks[0]}, which {channel.excluded_features[leaks[0]]}")
    reference = channel.reference
    reference_features = (
        None if reference is None else read_inputs(method, reference, columns, model_settings)
    )
    features = read_inputs(method, channel, columns, model_settings)
    drift = frozen.compute_drift(features) if frozen else {}
    if frozen is None:
        embedding = [
            index for index, name in enumerate(columns) if name in channel.definition.embedding_features
        ]
        trained = train_folds(method, features, channel.mass, settings, embedding_columns=tuple(embedding))
        frozen = freeze_models(trained, columns, features)
    models = frozen.models
    scores = rank_scores(
        channel,
        models.score(features),
        None if reference_features is None else models.score(reference_features),
        len(models.scorers),
        models.seed,
    )
    notes: dict[str, Any] = {"histories": [scorer.history for scorer in models.scorers], "drift": drift}
    notes |= {"columns": columns or [method.inputs], "excluded_features": channel.excluded_features}
    return Scores(**vars(scores) | notes), frozen


def get_preselection(channel: Channel, columns: Collection[str]) -> str | None:
    """Return the expression that events of `channel` must pass before a model of `columns` scores them."""
    takes_embedding = all(name in columns for name in channel.definition.embedding_features)
    return channel.definition.score_selection if takes_embedding else None


def train_folds(
    method: Method,
    features: Array,
    mass: Array,
    settings: HuntSettings,
    region: Interval | None = None,
    embedding_columns: tuple[int, ...] = (),
) -> FoldModels:
    """Return the scorer of `method` for each fold of `features`, trained on the other folds."""
    assert method.make_scorer is not None
    make_scorer = partial(method.make_scorer, settings.get_model_settings(method.name))
    sample = Sample(features, mass, embedding_columns=embedding_columns)
    return cross_fit(make_scorer, sample, settings.folds, settings.seed, region)


def rank_scores(
    channel: Channel, raw: Array, reference_raw: Array | None = None, fold_count: int = 1, seed: int = 0
) -> Scores:
    """Return the `raw` scores of the events of `channel`, and of its reference sample, with their ranks."""
    raw, folds = fill_missing(raw), assign_folds(len(raw), fold_count, seed)
    if np.ptp(raw) == 0:
        raise Unsupported("every event has the same score")
    ranks, tie_breakers = np.empty(len(raw)), draw_row_uniforms(channel.rows, "scores")
    for fold in range(fold_count):
        indices = np.flatnonzero(folds == fold)
        order = np.lexsort((tie_breakers[indices], raw[indices]))
        ranks[indices[order]] = compute_normal_ranks(np.arange(len(indices)))
    knots = np.array([fit_rank_knots(raw[folds == fold]) for fold in range(fold_count)])
    if reference_raw is None or channel.reference is None:
        return Scores(raw, ranks, knots, np.zeros(0))
    return Scores(raw, ranks, knots, apply_fold_knots(reference_raw, channel.reference.rows, knots, seed))


def apply_fold_knots(raw: Array, rows: Array, knots: Array, seed: int) -> Array:
    """Return the ranks of other events' `raw` scores, each on the scale of the fold that `seed` gives it."""
    ranks, folds = np.empty(len(raw)), assign_folds(len(raw), len(knots), seed)
    uniforms = draw_row_uniforms(rows, "scores")
    for fold, fold_knots in enumerate(knots):
        ranks[folds == fold] = apply_rank_knots(raw[folds == fold], fold_knots, uniforms[folds == fold])
    return ranks


def read_inputs(method: Method, channel: Channel, columns: list[str], model_settings: Any) -> Array:
    """Return the `columns` of the events of `channel`, or their images if `method` takes those."""
    events = channel.events
    if missing := [name for name in columns if name not in events.table.names]:
        raise Unsupported(f"the model takes the column {missing[0]}, which the events lack")
    if not method.needs_images:
        return np.array([fill_missing(events.read_column(name)) for name in columns], np.float32).T
    if events.images is None or not channel.definition.has_images:
        raise Unsupported(f"no images in the {channel.name} channel: they need raw events, and no reference")
    if method.inputs == "images":
        return events.images[channel.rows]
    from hepad.embeddings.jets import embed_jets  # imports the pretrained networks

    return embed_jets(events.images[channel.rows], model_settings.weights_folder)


def save_scores(scores: ChannelScores, path: Path) -> None:
    """Write one method's `scores` to the safetensors file `path`."""
    scored = {channel: entry for channel, entry in scores.items() if isinstance(entry, Scores)}
    arrays = {
        f"{channel}/{name}": getattr(entry, name) for channel, entry in scored.items() for name in _ARRAYS
    }
    notes = {channel: {name: getattr(entry, name) for name in _NOTES} for channel, entry in scored.items()}
    save_arrays(arrays, scores | notes, path)


def load_scores(path: Path) -> ChannelScores:
    """Read what `save_scores` wrote to `path`."""
    arrays, notes = load_arrays(path)
    return {
        channel: note if isinstance(note, str) else Scores(**(note | select_by_prefix(f"{channel}/", arrays)))
        for channel, note in notes.items()
    }


def list_input_columns(method: Method, channel: Channel, settings: HuntSettings) -> list[str]:
    """Return the features of `channel` that `method` trains on: those that the reference sample has too."""
    if method.needs_images:
        return []
    definition, model_settings = channel.definition, settings.get_model_settings(method.name)
    kinematic = definition.kinematic_features if getattr(model_settings, "kinematics", False) else ()
    available = (channel.events.reference or channel.events).table.names
    embedding = definition.embedding_features if getattr(model_settings, "embedding", True) else ()
    names = {*definition.features, *definition.user_features, *kinematic, *embedding}
    return sorted(names.intersection(available))
