"""Checks of the smooth background model."""

import numpy as np

from hepad.analysis.channel import Channel
from hepad.core.types import Array
from hepad.search.binning import BinnedEvents
from hepad.search.scanning.ranking import get_scan_model, rank_events
from hepad.search.smooth_model.smooth import SmoothModel
from hepad.stats.bumphunter import BumpHunt
from hepad.stats.checks import ABSORPTION, MAX_ABSORBED, MAX_SPURIOUS, SPURIOUS, Check
from hepad.stats.rankings import Rankings, Selections, make_selections
from hepad.stats.selection_scan import compute_union_bound, scan_selections
from hepad.stats.significance import PValue
from hepad.stats.spectrum import select_bins

_INJECTION_COUNT = 5


def check_spurious_signal(
    channel: Channel, binned: BinnedEvents, probabilities: Array, is_unmasked: Array
) -> Check:
    """Return the global significance of the control selections, in the bins where `is_unmasked` holds."""
    indices = np.flatnonzero(is_unmasked[binned.bins])
    model, outside = get_scan_model(channel), binned.take(indices)
    hypotheses = model.list_hypotheses(channel, outside.covariates, control=True)
    ranked = rank_events(model, outside.covariates, hypotheses, channel.rows[outside.indices])
    rankings = Rankings.join([ranking.indices for ranking in ranked])
    conditional = probabilities[indices]
    conditional *= is_unmasked
    conditional /= conditional.sum(axis=1, keepdims=True) + 1e-30
    windows = binned.windows[[is_unmasked[low:high].all() for low, high in binned.windows]]
    selections = make_selections(rankings, conditional, windows)
    best = scan_selections(selections, outside.bins, len(is_unmasked))
    return Check(SPURIOUS, PValue(compute_union_bound(selections, best.weighted_log_p)).z, MAX_SPURIOUS)


def check_sideband_excess(hunt: BumpHunt) -> tuple[Check, ...]:
    """Return, for a `hunt` with evidence, whether its window exceeds the side-band prediction."""
    if hunt.background is None or hunt.global_p.verdict == "none":
        return ()
    expected, error = hunt.background.integrate_bins(select_bins(hunt.spectrum.edges, [hunt.bump.window]))
    ratio = (expected + 2 * np.sqrt(expected + error**2)) / hunt.bump.observed
    advice = "the excess over the smooth model is no peak above the side bands; narrow the range or mask it"
    return (Check("side-band background plus 2 sigma, over the observed count", float(ratio), 1.0, advice),)


def check_absorption(binned: BinnedEvents, model: SmoothModel, selections: Selections, seed: int) -> Check:
    """Inject 5 sigma into some random tests, refit, and return the median fraction that became background.

    The injected events are copies of real ones in the window, so every kinematic relation holds in them.
    A model whose inputs determined the mass would absorb them whole.
    """
    rng = np.random.default_rng(seed)
    expected = selections.fraction * (selections.stop - selections.start)[:, None]
    tests, injections = np.argwhere(expected >= min(5, expected.max())), []
    for selection, window in tests[rng.permutation(len(tests))[:_INJECTION_COUNT]]:
        members, bins = selections.get_members(selection), slice(*selections.windows[window])
        inside = members[(binned.bins[members] >= bins.start) & (binned.bins[members] < bins.stop)]
        if len(inside):
            injections.append(
                (members, bins, rng.choice(inside, 1 + int(5 * expected[selection, window] ** 0.5)))
            )
    refitted = model.refit(
        np.concatenate([np.arange(len(binned.bins)), *(copies for *_, copies in injections)])
    )
    fractions = []
    for members, bins, copies in injections:
        after, before = (
            refitted.compute_probabilities(np.r_[members, copies]),
            model.compute_probabilities(members),
        )
        fractions.append((after[:, bins].sum() - before[:, bins].sum()) / len(copies))
    return Check(ABSORPTION, float(np.median(fractions or [0])), MAX_ABSORBED)
