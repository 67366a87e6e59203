"""Weak supervision: a classifier for each mass region, tested against the smooth background model.

Folds that train each other's classifiers are not independent: a fluctuation in one teaches the others to
select it. So their counts are never added. Each fold is a separate trial, on events that its classifier has
never seen. Its background model has not seen the other folds either: it would follow the very fluctuations
that the classifier has learnt, and expect too much.
"""

import math
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
from tqdm import tqdm

from hepad.analysis.scan_model import Hypothesis
from hepad.core.errors import Unsupported
from hepad.core.files import encode_arrays
from hepad.core.types import Array, Interval
from hepad.scoring.folds import FoldModels, assign_folds
from hepad.search.binning import BinnedEvents
from hepad.search.execution import ChannelJob
from hepad.search.results import ChannelResult, SelectionResult
from hepad.search.scanning.ranked_search import RankedHypotheses, search_rankings
from hepad.search.scanning.ranking import draw_tie_breakers, get_max_selection_size, get_scan_model
from hepad.search.scanning.segments import bin_segments
from hepad.search.scores import train_folds
from hepad.search.selections import ClassifierSelection, CovariateFrame
from hepad.stats.rankings import Rankings

_MIN_REGION_EVENTS = 500
# A looser cut keeps so much of a fold that the model follows its spectrum: a trial with no power.
_MAX_EFFICIENCY = 0.1


@dataclass(frozen=True)
class _Region:
    name: str
    is_tested: Array  # for each window: whether it lies in the region, within one bin
    models: FoldModels
    scores: Array  # of every binned event that a classifier takes, from the one that has not seen it


def search_regions(job: ChannelJob) -> ChannelResult:
    """Train a classifier in each sliding region of the mass, and test each fold's selections."""
    channel = job.channel
    results = [
        result
        for segment in bin_segments(channel, job.settings.search)
        for result in _test_folds(job, *segment)
    ]
    if not results:
        raise Unsupported(
            f"too few events: no mass window holds {_MIN_REGION_EVENTS} accepted {channel.name} events"
        )
    ranking = min(results, key=lambda result: result[0].validated_p_value.log_p)[1]
    features = tuple(get_scan_model(channel).list_columns(channel))
    return ChannelResult(channel.name, tuple(test for test, _ in results), ranking, features=features)


def _test_folds(
    job: ChannelJob, binned: BinnedEvents, frame: CovariateFrame
) -> Iterator[tuple[SelectionResult, Array]]:
    is_accepted = binned.covariates.compute_acceptance(for_classifier=True)
    regions = list(_train_regions(job, binned.take(is_accepted)))
    folds = np.full(len(is_accepted), -1)
    folds[is_accepted] = assign_folds(int(is_accepted.sum()), job.settings.folds, job.settings.seed)
    for fold in range(job.settings.folds) if regions else ():
        is_unseen = (folds == fold) | ~is_accepted
        scores = np.full((len(regions), int(is_unseen.sum())), -np.inf)
        scores[:, is_accepted[is_unseen]] = [region.scores[folds[is_accepted] == fold] for region in regions]
        length = min(
            get_max_selection_size(binned.covariates),
            math.ceil(_MAX_EFFICIENCY * np.count_nonzero(folds == fold)),
        )

        def make_selection(
            index: int, members: Array, fold: int = fold, scores: Array = scores
        ) -> ClassifierSelection:
            state = encode_arrays(regions[index].models.scorers[fold].state())
            return ClassifierSelection(frame, state, float(scores[index, members[-1]]))

        hypotheses = [
            Hypothesis(f"trained on {region.name}, fold {fold + 1}", "region") for region in regions
        ]
        rankings = Rankings.join([np.argsort(-row)[:length] for row in scores])
        is_tested = np.array([region.is_tested for region in regions])
        candidates = RankedHypotheses(hypotheses, rankings, make_selection, is_tested=is_tested)
        yield search_rankings(job, binned.take(is_unseen), candidates)


def _train_regions(job: ChannelJob, accepted: BinnedEvents) -> Iterator[_Region]:
    features, mass = accepted.covariates.compute_classifier_inputs(), job.channel.mass[accepted.indices]
    tie_breakers, windows = draw_tie_breakers(job.channel.rows[accepted.indices]), accepted.windows
    width = np.diff(windows).max()
    spans = windows[np.diff(windows)[:, 0] == width][:: (width + 1) // 2]
    for low, high in tqdm(spans, desc=job.method.name, unit=" windows", disable=None, leave=False):
        if np.count_nonzero((accepted.bins >= low) & (accepted.bins < high)) < _MIN_REGION_EVENTS:
            continue
        interval = Interval(accepted.edges[low], accepted.edges[high])
        try:
            models = train_folds(job.method, features, mass, job.settings, interval)
        except Unsupported:  # the region has no side band
            continue
        is_tested = (windows[:, 0] >= low - 1) & (windows[:, 1] <= high + 1)
        name = f"{interval.low:g} to {interval.high:g} {job.channel.variable.unit}".strip()
        yield _Region(name, is_tested, models, models.score(features) + tie_breakers)
