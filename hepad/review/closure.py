"""Closure of the background models in control regions, as the distribution of their pulls.

Only the centre of that distribution is kept, so an excess in a control region stays hidden.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import pairwise

import numpy as np
from scipy import special, stats

from hepad.analysis.channel import Channel
from hepad.core.types import Array
from hepad.review.candidates import INCLUSIVE
from hepad.review.context import HuntContext
from hepad.review.segments import Segment
from hepad.review.spectra import fit_cut_spectrum
from hepad.scoring.quantiles import compute_normal_ranks
from hepad.search.results import SelectionResult
from hepad.search.scanning.ranking import get_scan_model, rank_events
from hepad.search.threshold import fit_threshold
from hepad.stats.checks import Check
from hepad.stats.rankings import Rankings, make_selections
from hepad.stats.spectrum import Spectrum, select_bins

NORMAL_QUANTILES = np.linspace(-1.5, 1.5, 13)
_MIN_EXPECTED = 3.0  # events in a bin or window, for its pull to be used
_MIN_PULLS = 20
_SCORE_BANDS = (0, 10, 20, 30, 40, 50)  # percentiles: the less anomalous half of the events
_MAX_BIAS, _MAX_WIDTH = 0.5, 1.5
_SCAN_REGIONS = "The smooth model is tested in each window of the scan's control selections."
_UNCUT_REGIONS = "The inclusive fit is tested in each bin of its side bands."
_SCORE_REGIONS = "A score's flat cut is tested in each bin of five bands in the lower half of the score."


@dataclass(frozen=True)
class Closure:
    """The pulls of one background model in its control regions."""

    name: str
    regions: str  # a sentence
    quantiles: Array  # of the pulls, which equal `NORMAL_QUANTILES` if the model is right

    @property
    def checks(self) -> tuple[Check, Check]:
        """The mean and the width of the pulls, from a straight line through `quantiles`."""
        width, bias = np.polyfit(NORMAL_QUANTILES, self.quantiles, 1).tolist()
        advice = "the background model does not describe its control regions; narrow the range"
        return Check("mean pull", abs(bias), _MAX_BIAS, advice), Check(
            "pull width", width, _MAX_WIDTH, advice
        )


def list_closures(hunted: HuntContext, segments: list[Segment]) -> Iterator[Closure]:
    """Yield the closure of the smooth model in each channel, of the uncut fit, and of each score's cuts."""
    rng, entries = np.random.default_rng(hunted.settings.seed), []
    for name in hunted.channels:
        pulls = [_compute_scan_pulls(segment, rng) for segment in segments if segment.channel.name == name]
        entries.append((f"smooth model, {name}", _SCAN_REGIONS, pulls))
    for result in hunted.hunt.completed_results:
        for entry in result.channels:
            if result.method == INCLUSIVE:
                pulls = [_compute_sideband_pulls(test, rng) for test in entry.tests]
                entries.append((f"{INCLUSIVE}, {entry.channel}", _UNCUT_REGIONS, pulls))
            elif entry.scores and entry.ranking is not None:
                ranges = {tuple(test.hunt.spectrum.edges) for test in entry.tests if not test.double_tag}
                channel = hunted.channels[entry.channel]
                channel = channel.take(np.isin(channel.rows, entry.ranking))
                ranks = np.empty(len(channel))
                ranks[channel.rows.searchsorted(entry.ranking)] = compute_normal_ranks(
                    -np.arange(len(channel))
                )
                pulls = [
                    _compute_band_pulls(channel, ranks, np.array(edges), rng) for edges in sorted(ranges)
                ]
                entries.append((f"{result.method}, {entry.channel}", _SCORE_REGIONS, pulls))
    for name, regions, parts in entries:
        if len(joined := np.concatenate([np.zeros(0), *parts])) >= _MIN_PULLS:
            yield Closure(name, regions, np.quantile(joined, special.ndtr(NORMAL_QUANTILES)))


def _compute_scan_pulls(segment: Segment, rng: np.random.Generator) -> Array:
    channel, binned, model = segment.channel, segment.binned, get_scan_model(segment.channel)
    hypotheses = model.list_hypotheses(channel, binned.covariates, control=True)
    ranked = rank_events(model, binned.covariates, hypotheses, channel.rows[binned.indices])
    rankings = Rankings.join([ranking.indices for ranking in ranked])
    selections = make_selections(rankings, segment.model.compute_probabilities(), binned.windows)
    sizes, counts = selections.stop - selections.start, np.zeros(selections.fraction.shape, int)
    for index in range(len(sizes)):
        histogram = np.bincount(binned.bins[selections.get_members(index)], minlength=len(binned.edges) - 1)
        counts[index] = np.diff(np.r_[0, histogram.cumsum()][binned.windows])[:, 0]
    rows, columns = np.nonzero(sizes[:, None] * selections.fraction >= _MIN_EXPECTED)
    return _convert_to_pulls(counts[rows, columns], sizes[rows], selections.fraction[rows, columns], rng)


def _compute_sideband_pulls(test: SelectionResult, rng: np.random.Generator) -> Array:
    spectrum, background = test.hunt.spectrum, test.hunt.background
    expected = spectrum.expected if background is None else background.expected
    windows = [excess.hunt.bump.window for excess in (test, *test.further)]
    is_tested = spectrum.included & ~select_bins(spectrum.edges, windows) & (expected >= _MIN_EXPECTED)
    # A Poisson count is the limit of a binomial one.
    trials = (spectrum.trials if len(spectrum.trials) else np.rint(1e4 * expected))[is_tested]
    fractions = (expected[is_tested] / trials).clip(max=1)
    pulls = _convert_to_pulls(spectrum.observed[is_tested], trials, fractions, rng)
    return pulls / _compute_shrinkage(spectrum)[is_tested]


def _compute_shrinkage(spectrum: Spectrum) -> Array:
    """Return the width of each bin's pull, which is below 1 since the fit follows the bin a little."""
    return np.sqrt(np.maximum(1 - spectrum.solution.compute_leverage(), 0.1))


def _compute_band_pulls(channel: Channel, ranks: Array, edges: Array, rng: np.random.Generator) -> Array:
    """Return the pulls of bands in the score `ranks`, each flat in mass and fitted as the hunt's cuts are."""
    is_inside = (channel.mass >= edges[0]) & (channel.mass < edges[-1])
    above = [
        ranks
        > (
            fit_threshold(ranks[is_inside], channel.mass[is_inside], level)(channel.mass)
            if level
            else -np.inf
        )
        for level in _SCORE_BANDS
    ]
    pulls = []
    for lower, upper in pairwise(above):
        spectrum = fit_cut_spectrum(channel, lower & ~upper, edges)
        is_tested = spectrum.expected >= _MIN_EXPECTED
        counts, trials = spectrum.observed[is_tested], spectrum.trials[is_tested]
        band_pulls = _convert_to_pulls(counts, trials, spectrum.expected[is_tested] / trials, rng)
        pulls.append(band_pulls / _compute_shrinkage(spectrum)[is_tested])
    return np.concatenate(pulls)


def _convert_to_pulls(counts: Array, trials: Array, fractions: Array, rng: np.random.Generator) -> Array:
    """Return randomised quantile residuals (Dunn, Smyth 1996): standard normal for binomial `counts`."""
    below, through = (stats.binom.cdf(counts - offset, trials, fractions) for offset in (1, 0))
    return special.ndtri((below + rng.random(len(counts)) * (through - below)).clip(1e-12, 1 - 1e-12))
