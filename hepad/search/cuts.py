"""The methods that cut on an anomaly score at percentiles, each flat in mass."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from hepad.core.errors import Unsupported
from hepad.core.types import Array, Interval
from hepad.scoring.metrics import compute_js_distance
from hepad.search.binning import MIN_EVENTS, split_search_range
from hepad.search.constant_cut import run_constant_cut
from hepad.search.decorrelation.shift_error import add_shift_errors
from hepad.search.execution import ChannelJob
from hepad.search.independence.excesses import add_double_tags
from hepad.search.leakage import reveals_mass
from hepad.search.results import ChannelResult, ScoreSummary, SelectionResult
from hepad.search.scores import Scores, rank_score_column
from hepad.search.selections import ScoreSelection
from hepad.search.threshold import fit_threshold
from hepad.stats.bumphunter import Histogram
from hepad.stats.search import search_spectrum
from hepad.stats.spectrum import make_flat_cut_spectrum, reference_sample, sum_weights

_MIN_PASSING = 30
_SCULPTING_PERCENTILES = np.array([50, 70, 80, 90, 95, 98, 99])
_SCULPTING_SAMPLE_SIZE = 200_000


def search_percentiles(job: ChannelJob) -> ChannelResult:
    """Test the spectrum above each percentile of `job.scores`, in each segment of the search range."""
    channel, scores = job.channel, job.scores
    assert scores is not None
    segments = split_search_range(channel, job.settings.search)
    tests = tuple(test for edges in segments for test in _test_segment(job, scores, edges, len(segments) > 1))
    if not tests:
        raise Unsupported(f"too few events: no cut leaves {_MIN_PASSING} in the {channel.name} channel")
    edges = max(segments, key=lambda edges: np.histogram(channel.mass, edges)[0].sum())
    return ChannelResult(
        channel.name,
        add_double_tags(job, tests),
        ranking=channel.rows[np.argsort(-scores.ranks)],
        scores=_summarise_scores(scores, channel.mass, edges),
        features=tuple(scores.columns),
        excluded_features=scores.excluded_features,
    )


def search_score_column(job: ChannelJob) -> ChannelResult:
    """Test percentile cuts on the table's column `job.method.score_column`."""
    channel, column = job.channel, job.method.score_column
    assert column is not None
    channel.require_events(MIN_EVENTS)
    if reveals_mass(channel, column):
        raise Unsupported(f"the score {column} reveals {channel.variable.column}, so no flat cut can use it")
    return search_percentiles(replace(job, scores=rank_score_column(channel, column)))


def _test_segment(
    job: ChannelJob, scores: Scores, edges: Array, names_range: bool
) -> Iterator[SelectionResult]:
    channel, settings, mass_range = job.channel, job.settings, Interval(*edges[[0, -1]].tolist())
    is_inside = mass_range.contains(channel.mass)
    mass, ranks, rows = channel.mass[is_inside], scores.ranks[is_inside], channel.rows[is_inside]
    uncut = np.histogram(mass, edges)[0]
    may_hold_turn_on = channel.variable.collision_energy is None  # a jet spectrum starts above its trigger's
    for percentile in sorted(set(settings.search.percentiles)):
        if len(mass) * (1 - percentile / 100) < _MIN_PASSING:
            continue
        threshold = fit_threshold(ranks, mass, percentile)
        is_passing = ranks > threshold(mass)
        observed = np.histogram(mass[is_passing], edges)[0]
        if channel.reference is None:
            spectrum = make_flat_cut_spectrum(edges, observed, uncut, may_hold_turn_on)
        else:
            reference_mass = channel.reference.mass
            is_above = scores.reference_ranks > threshold(reference_mass)
            sums = sum_weights(edges, reference_mass, channel.reference.events.read_weights() * is_above)
            spectrum = reference_sample(edges, observed, *sums)
        search = search_spectrum(
            spectrum,
            settings.search.bump,
            masks=channel.variable.masks,
            seed=settings.seed,
            threads=job.threads,
        )
        search = add_shift_errors(search) if channel.reference is None else search
        suffix = f", {mass_range.low:g} to {mass_range.high:g}" if names_range else ""
        prefix = f"{job.preselection}, " if job.preselection else ""
        yield SelectionResult.from_search(
            f"{prefix}score above percentile {percentile:g}{suffix}",
            search,
            rows=rows[is_passing],
            sculpting=compute_js_distance(uncut, observed),
            classic=run_constant_cut(channel.mass, scores.ranks, percentile, settings),
            definition=ScoreSelection(mass_range, threshold, scores.knots, job.preselection),
        )


def _summarise_scores(scores: Scores, mass: Array, edges: Array) -> ScoreSummary:
    inside = np.flatnonzero(Interval(edges[0], edges[-1]).contains(mass))
    sample = inside[:: 1 + len(inside) // _SCULPTING_SAMPLE_SIZE]
    mass, ranks = mass[sample], scores.ranks[sample]

    def compute_sculpting(threshold: Array) -> float:
        return compute_js_distance(
            np.histogram(mass, edges)[0], np.histogram(mass[ranks > threshold], edges)[0]
        )

    raw = scores.raw.astype(np.float64)
    counts, score_edges = np.histogram(raw, 60, Interval(*np.quantile(raw, [0, 0.9995])))
    percentiles = _SCULPTING_PERCENTILES[len(mass) * (1 - _SCULPTING_PERCENTILES / 100) >= _MIN_PASSING]
    return ScoreSummary(
        distribution=Histogram(score_edges, counts),
        histories=scores.histories,
        drift=scores.drift,
        percentiles=percentiles,
        sculpting_flat=np.array(
            [compute_sculpting(fit_threshold(ranks, mass, p)(mass)) for p in percentiles]
        ),
        sculpting_constant=np.array([compute_sculpting(np.percentile(ranks, p)) for p in percentiles]),
    )
