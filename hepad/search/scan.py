"""`scan`: every hypothesis of a channel's scan model, at every selection size, in every mass window."""

import numpy as np

from hepad.analysis.channel import Channel
from hepad.core.types import Array
from hepad.search.binning import BinnedEvents
from hepad.search.boxes.search import search_boxes
from hepad.search.execution import ChannelJob
from hepad.search.independence.excesses import add_double_tags
from hepad.search.results import ChannelResult
from hepad.search.scanning.clusters import compute_cluster_evidence
from hepad.search.scanning.ranked_search import RankedHypotheses, search_rankings
from hepad.search.scanning.ranking import get_scan_model, rank_events
from hepad.search.scanning.segments import bin_segments
from hepad.search.selections import CovariateFrame, ScanSelection, compute_scores
from hepad.stats.rankings import Rankings, list_selection_sizes


def search_hypotheses(job: ChannelJob) -> ChannelResult:
    """Scan each segment of the search range of `job.channel`."""
    if job.channel.region.scan_model is None:
        return search_boxes(job)
    channel, results = job.channel, []
    for binned, frame in bin_segments(channel, job.settings.search):
        candidates = rank_hypotheses(channel, binned, frame)
        results.append(search_rankings(job, binned, candidates))
    ranking = min(results, key=lambda result: result[0].validated_p_value.log_p)[1]
    features = tuple(get_scan_model(channel).list_columns(channel))
    trials = add_double_tags(job, tuple(test for test, _ in results))
    return ChannelResult(channel.name, trials, ranking, features=features)


def rank_hypotheses(channel: Channel, binned: BinnedEvents, frame: CovariateFrame) -> RankedHypotheses:
    """Return the ranking of the `binned` events under each hypothesis, with the trials weights."""
    model = get_scan_model(channel)
    hypotheses = [entry for entry in model.list_hypotheses(channel, binned.covariates) if entry.is_searched]
    ranked = list(rank_events(model, binned.covariates, hypotheses, channel.rows[binned.indices]))
    rankings = Rankings.join([ranking.indices for ranking in ranked])
    ranking_indices = list_selection_sizes(np.diff(rankings.offsets))[0]
    log_priors = np.array([hypothesis.log_prior for hypothesis in hypotheses])[ranking_indices]

    def make_selection(index: int, members: Array) -> ScanSelection:
        hypothesis, last = hypotheses[index], members[-1:]
        (threshold,) = compute_scores(
            channel.take(binned.indices[last]), binned.covariates.take(last), hypothesis
        )
        return ScanSelection(frame, hypothesis, float(threshold))

    return RankedHypotheses(
        hypotheses,
        rankings,
        make_selection,
        compute_cluster_evidence(ranked, model.cluster_rule) + log_priors,
    )
