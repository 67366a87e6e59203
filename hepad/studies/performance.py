"""How well each scorer separates a labelled signal, and how much each decorrelation helps."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from hepad.analysis.channel import Channel, restrict_channel, split_channels
from hepad.analysis.dataset import Dataset
from hepad.analysis.definitions import Analysis
from hepad.analysis.variable import Variable
from hepad.core.errors import InputError
from hepad.core.types import Array, Interval
from hepad.multijet.channels import select_all_dijets
from hepad.multijet.final_state import MultijetFinalState
from hepad.scoring.metrics import Roc, compute_roc
from hepad.scoring.settings import AutoencoderSettings
from hepad.search.cuts import search_percentiles
from hepad.search.execution import ChannelJob
from hepad.search.frozen import load_frozen
from hepad.search.leakage import screen_features
from hepad.search.methods import Method
from hepad.search.results import ScoreSummary, SelectionResult
from hepad.search.scanning.ranking import get_scan_model
from hepad.search.scores import (
    get_preselection,
    list_input_columns,
    rank_score_column,
    score_region,
    train_folds,
)
from hepad.search.settings import HuntSettings

CONFIGURED = "as configured"
CUT_PERCENTILE = 95  # as in arXiv:2305.15179
_NO_DECORRELATION = {"disco": 0.0, "reweight": False, "quantile": False}
_DECORRELATIONS = {
    "no decorrelation": _NO_DECORRELATION,
    "DisCo": _NO_DECORRELATION | {"disco": 10.0},
    "mass reweighting": _NO_DECORRELATION | {"reweight": True},
    "quantile transform": _NO_DECORRELATION | {"quantile": True},
}
_SCORE_BINS = 50
_REGION_HALF_WIDTH = 0.057  # relative to the peak: 3300 to 3700 GeV for the R&D set, as in the papers


@dataclass(frozen=True)
class Variant:
    """The separation and the sculpting of a scorer with one choice of decorrelation."""

    curves: dict[str, Roc]  # by kind of signal, on events that the model did not train on
    score_edges: Array
    score_counts: dict[str, Array]  # by class
    sculpting: ScoreSummary | None = None
    injection: SelectionResult | None = None  # the cut at CUT_PERCENTILE, on the training sample


@dataclass(frozen=True)
class Performance:
    """The study of one scorer."""

    method: str
    background: int  # events in the training sample, before any cut that precedes the scorer
    injected: int
    variants: dict[str, Variant]
    variable: Variable


def evaluate_scorer(
    scorer: Method,
    dataset: Dataset,
    analysis: Analysis,
    kinds: Array,
    signal_fraction: float,
    settings: HuntSettings,
) -> Performance:
    """Return the performance on `dataset` of `scorer`, or of a score column, with each decorrelation.

    `kinds` names the signal of each row of the table, and is empty for background. The scorer trains on the
    background, with the first kind injected at S/B = `signal_fraction`.
    """
    channel = (
        select_all_dijets(dataset, analysis)
        if isinstance(analysis.final_state, MultijetFinalState)
        else next(split_channels(dataset, analysis))
    )
    channel, classes = screen_features(channel), kinds[channel.rows]
    signal = np.flatnonzero(classes != "")
    is_trained = classes == ""
    if not len(signal) or not is_trained.any():
        raise InputError("the performance study needs events labelled as signal and as background")
    first = signal[classes[signal] == classes[signal[0]]]
    background = int(is_trained.sum())
    injected = min(round(signal_fraction * background), len(first) // 2)
    is_trained[np.random.default_rng(settings.seed).choice(first, injected, replace=False)] = True
    method = scorer.name
    if scorer.uses_smooth_model:
        peak = float(np.median(channel.mass[first]))
        variant = _evaluate_weakly_supervised(scorer, channel, classes, is_trained, peak, settings)
        return Performance(method, background, injected, {CONFIGURED: variant}, channel.variable)
    model_settings = settings.get_model_settings(method)
    changes: dict[str, dict[str, Any]] = {CONFIGURED: {}}
    if isinstance(model_settings, AutoencoderSettings) and scorer.inputs == "features" and not dataset.frozen:
        changes |= _DECORRELATIONS
    search = settings.search.model_copy(update={"percentiles": (CUT_PERCENTILE,)})
    variants = {}
    for name, change in changes.items():
        update = {method: model_settings.model_copy(update=change)} if model_settings else {}
        models = settings.models.model_copy(update=update)
        varied = settings.model_copy(update={"models": models, "search": search})
        variants[name] = _evaluate_unsupervised(scorer, channel, classes, is_trained, varied)
    return Performance(method, background, injected, variants, channel.variable)


def _evaluate_unsupervised(
    method: Method, channel: Channel, classes: Array, is_trained: Array, settings: HuntSettings
) -> Variant:
    """Return the separation and the sculpting, after any cut that a hunt applies before this scorer."""
    events = channel.events
    frozen = (
        load_frozen(method, channel.region.name, events.frozen)
        if events.frozen and method.trains_once
        else None
    )
    # The held-out events are the reference sample, so that their ranks are on the training sample's scale.
    training = replace(channel, events=replace(events.take(is_trained), reference=events.take(~is_trained)))
    columns = frozen.columns if frozen else list_input_columns(method, training, settings)
    preselection = None if method.score_column else get_preselection(training, columns)
    training = restrict_channel(training, preselection)
    if not (held_out := training.reference):
        raise InputError(f"the performance study: no held-out signal event passes {preselection}")
    scores = (
        rank_score_column(training, method.score_column)
        if method.score_column
        else score_region(method, training, settings, frozen)[0]
    )
    training = replace(training, events=replace(training.events, reference=None))
    result = search_percentiles(
        ChannelJob(method, training, settings, scores=scores, preselection=preselection)
    )
    ranks = np.full(events.table.row_count, -np.inf)
    ranks[training.rows], ranks[held_out.rows] = scores.ranks, scores.reference_ranks
    ranks = ranks[channel.rows]
    variant = _compute_separation(ranks[classes == ""], ranks[~is_trained], classes[~is_trained])
    return replace(variant, sculpting=result.scores, injection=replace(result.tests[0], rows=None))


def _evaluate_weakly_supervised(
    method: Method, channel: Channel, classes: Array, is_trained: Array, peak: float, settings: HuntSettings
) -> Variant:
    """Return the separation within the signal region around the mass `peak`."""
    region = Interval(peak * (1 - _REGION_HALF_WIDTH), peak * (1 + _REGION_HALF_WIDTH))
    model = get_scan_model(channel)
    covariates = model.compute_covariates(channel, model.calibrate(channel))
    features = covariates.compute_classifier_inputs()
    is_accepted = covariates.compute_acceptance(for_classifier=True)
    is_fitted = is_trained & is_accepted
    scores = np.full(len(channel), -np.inf)
    models = train_folds(method, features[is_fitted], channel.mass[is_fitted], settings, region)
    for mask in (is_fitted, ~is_trained & is_accepted):
        scores[mask] = models.score(features[mask])
    is_inside = region.contains(channel.mass)
    is_signal = is_inside & ~is_trained
    return _compute_separation(scores[is_inside & (classes == "")], scores[is_signal], classes[is_signal])


def _compute_separation(background: Array, signal: Array, classes: Array) -> Variant:
    """Return the curves and histograms of the scores `background` and `signal`, whose kinds are `classes`.

    A score of minus infinity is that of an event that fails a cut before the scorer. It counts in the
    denominator of an efficiency, and is in no histogram.
    """
    by_kind = {str(kind): signal[classes == kind] for kind in dict.fromkeys(classes)}
    pooled = np.r_[background, signal]
    edges = np.histogram_bin_edges(pooled[np.isfinite(pooled)], _SCORE_BINS)
    curves = {}
    for kind, scores in by_kind.items():
        values = np.r_[background, scores].clip(min=edges[0] - 1)
        curves[kind] = compute_roc(values, np.arange(len(values)) >= len(background))
    samples = {"background": background} | by_kind
    return Variant(curves, edges, {name: np.histogram(scores, edges)[0] for name, scores in samples.items()})
