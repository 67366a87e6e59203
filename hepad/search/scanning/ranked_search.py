"""The test of many ranked selections against the smooth background model, for every separate excess."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

import numpy as np

from hepad.analysis.scan_model import Hypothesis
from hepad.core.errors import Unsupported
from hepad.core.types import Array, Interval
from hepad.search.binning import BinnedEvents
from hepad.search.execution import ChannelJob
from hepad.search.results import SelectionResult
from hepad.search.scanning.ranking import get_scan_model
from hepad.search.scanning.survey import make_tomography, survey_scan
from hepad.search.selections import Selection
from hepad.search.smooth_model.closure import check_absorption, check_sideband_excess, check_spurious_signal
from hepad.search.smooth_model.smooth import SmoothModel
from hepad.stats.bumphunter import Bump, BumpHunt, Histogram, histogram_statistics
from hepad.stats.checks import Check, check_goodness, measure_sideband_goodness
from hepad.stats.rankings import Rankings, Selections, make_selections, restrict_selections
from hepad.stats.selection_scan import (
    BestTest,
    compute_union_bound,
    hunt_selections,
    scan_selections,
    tabulate_local_log_p,
)
from hepad.stats.sidebands import fit_peak_mass, fit_sidebands, match_window_error
from hepad.stats.significance import PValue
from hepad.stats.spectrum import fit_fixed_shape, select_bins

_ROUTE = "the binomial tail of the window's count, and toys of the whole scan"
_MAX_EXCESSES = 5
_MAX_EXCESS_P = 0.002  # just short of 3 sigma
_MIN_SIDEBAND_EVENTS = 10  # of a selection, for their covariates to stand for its background's


@dataclass(frozen=True)
class RankedHypotheses:
    """A ranking of some binned events for each hypothesis. The first events of each are tested."""

    hypotheses: Sequence[Hypothesis]
    rankings: Rankings
    make_selection: Callable[[int, Array], Selection]  # from a ranking's index and its selected events
    evidence: Array | None = None  # the log Bayes factor of each selection, which sets its trials weight
    is_tested: Array | None = None  # (ranking, window); None to test each ranking in every window


@dataclass(frozen=True)
class _Excess:
    """The best test of one pass of the scan."""

    selection: int
    hunt: BumpHunt
    excluded_bins: slice  # those that it, with its tails, takes from the later passes


def search_rankings(
    job: ChannelJob, binned: BinnedEvents, candidates: RankedHypotheses
) -> tuple[SelectionResult, Array]:
    """Return the most significant selection of `candidates`, and the table rows of its whole ranking.

    After an excess of 3 sigma global, the model is refitted without its bins, and the scan is repeated.
    """
    channel, settings = job.channel, job.settings
    model = SmoothModel(binned, get_scan_model(channel).capacity, settings.seed)
    probabilities = model.compute_probabilities()
    selections = make_selections(candidates.rankings, probabilities, binned.windows, candidates.evidence)
    if candidates.is_tested is not None:
        selections = selections._replace(
            fraction=selections.fraction * candidates.is_tested[selections.ranking]
        )
    if not selections.fraction.any():
        raise Unsupported(f"too few events: no selection in the {channel.name} channel could be tested")
    best, global_p, toys = hunt_selections(
        selections, binned.bins, probabilities, settings.search.scan_toys, settings.seed, job.threads
    )
    leading = _describe_excess(binned, selections, probabilities, best, global_p, histogram_statistics(toys))
    excesses, refitted, is_outside_excesses = _find_additional_excesses(binned, selections, model, leading)
    sideband_model = refitted.interpolate(model, np.bincount(binned.bins, minlength=len(is_outside_excesses)))
    if refitted is not model:  # a strong signal bends the model, which would fail its check elsewhere
        probabilities = refitted.compute_probabilities()

    windows = [excess.hunt.bump.window for excess in excesses]
    is_unmasked = binned.grid.is_unmasked.copy()
    for low, high in np.searchsorted(binned.edges, windows):
        is_unmasked[max(low - 1, 0) : high + 1] = False
    checks = (
        check_spurious_signal(channel, binned, probabilities, is_unmasked & is_outside_excesses),
        check_absorption(binned, model, selections, settings.seed),
    )
    results = []
    for excess in excesses:
        members = selections.get_members(excess.selection)
        others = [_get_closed_interval(binned, other) for other in excesses if other is not excess]
        goodness = measure_sideband_goodness(excess.hunt.spectrum, excess.hunt.bump, others)
        hunt = _add_background(
            replace(excess.hunt, goodness=goodness), binned, members, sideband_model, is_unmasked
        )
        window_checks = (check_goodness(goodness), *checks, *check_sideband_excess(hunt))
        index = int(selections.ranking[excess.selection])
        results.append(
            _make_result(
                job,
                binned,
                candidates,
                index,
                members,
                hunt,
                window_checks,
            )
        )
    survey = survey_scan(binned, selections, candidates.hypotheses)
    ranking = candidates.rankings[int(selections.ranking[leading.selection])]
    return replace(results[0], further=tuple(results[1:]), survey=survey), channel.rows[
        binned.indices[ranking]
    ]


def _find_additional_excesses(
    binned: BinnedEvents, selections: Selections, model: SmoothModel, leading: _Excess
) -> tuple[list[_Excess], SmoothModel, Array]:
    """Return `leading` and each further excess, the model refitted without their bins, and the other bins."""
    excesses, is_unmasked, refitted = [leading], binned.grid.is_unmasked.copy(), model
    while excesses[-1].hunt.global_p.verdict != "none":
        is_unmasked[excesses[-1].excluded_bins] = False
        is_kept = is_unmasked[binned.bins]
        if not is_kept.any():
            break
        refitted = refitted.refit(np.flatnonzero(is_kept), is_unmasked)
        probabilities = refitted.compute_probabilities()
        remaining = restrict_selections(selections, is_kept, probabilities)
        # A window needs a side band towards the closed bins.
        is_in_excess = binned.grid.is_unmasked & ~is_unmasked
        remaining.fraction[
            :, [is_in_excess[max(low - 1, 0) : high + 1].any() for low, high in binned.windows]
        ] = 0
        best = scan_selections(remaining, binned.bins, len(is_unmasked))
        # Toys do not reach 3 sigma, so the bound is all that matters.
        global_p = PValue(compute_union_bound(remaining, best.weighted_log_p, _MAX_EXCESS_P), is_bound=True)
        if global_p.verdict == "none" or len(excesses) == _MAX_EXCESSES:
            break
        excesses.append(
            _describe_excess(binned, remaining, probabilities, best, global_p, leading.hunt.toy_statistics)
        )
    return excesses, refitted, is_unmasked


def _describe_excess(
    binned: BinnedEvents,
    selections: Selections,
    probabilities: Array,
    best: BestTest,
    global_p: PValue,
    toy_statistics: Histogram,
) -> _Excess:
    members, (low, high) = selections.get_members(best.selection), binned.windows[best.window]
    observed = np.bincount(binned.bins[members], minlength=probabilities.shape[1])
    spectrum = fit_fixed_shape(binned.edges, observed, probabilities[members].sum(axis=0), "smooth model")
    window = Interval(*binned.edges[[low, high]].tolist())
    expected = float(len(members) * selections.fraction[best.selection, best.window])
    bump = Bump((window,), int(observed[low:high].sum()), expected, PValue(best.log_p))
    single = selections._replace(
        **{name: getattr(selections, name)[[best.selection]] for name in ("start", "stop", "fraction")}
    )
    (log_p,) = tabulate_local_log_p(single, binned.bins, len(observed))
    hunt = BumpHunt(spectrum, bump, global_p, toy_statistics, make_tomography(binned, log_p), route=_ROUTE)
    # The stronger a peak, the further its tails show; radiation makes the lower one the longer.
    margin = 1 + int(math.log2(max(bump.local.z / 4, 1)))
    return _Excess(best.selection, hunt, slice(max(low - 2 * margin, 0), min(high + margin, len(observed))))


def _get_closed_interval(binned: BinnedEvents, excess: _Excess) -> Interval:
    return Interval(*binned.edges[[excess.excluded_bins.start, excess.excluded_bins.stop]].tolist())


def _add_background(
    hunt: BumpHunt, binned: BinnedEvents, members: Array, model: SmoothModel, is_unmasked: Array
) -> BumpHunt:
    """Return `hunt` with the background that the `members` in the bins where `is_unmasked` holds predict."""
    sideband_members = members[is_unmasked[binned.bins[members]]]
    if len(sideband_members) < _MIN_SIDEBAND_EVENTS:
        shape = model.compute_probabilities(members).sum(axis=0)
    else:
        probabilities = model.compute_probabilities(sideband_members)
        shape = (probabilities / np.maximum(probabilities @ is_unmasked, 0.05)[:, None]).sum(axis=0)
    observed = np.bincount(binned.bins[members], minlength=len(is_unmasked))
    closed = [Interval(*binned.edges[[index, index + 1]].tolist()) for index in np.flatnonzero(~is_unmasked)]
    background = fit_sidebands(fit_fixed_shape(binned.edges, observed, shape, "smooth model"), closed)
    return replace(hunt, background=background)


def _match_background(hunt: BumpHunt) -> BumpHunt:
    """Return `hunt` with a background whose count and error in the window give its local significance.

    The smooth model follows a part of an excess, which the error of the side-band fit then includes. Where no
    error can, the background is the smooth model itself.
    """
    assert hunt.background is not None
    inside = select_bins(hunt.spectrum.edges, [hunt.bump.window])
    return replace(
        hunt, background=match_window_error(hunt.background, inside, hunt.bump.observed, hunt.bump.local.z)
    )


def _make_result(
    job: ChannelJob,
    binned: BinnedEvents,
    candidates: RankedHypotheses,
    index: int,
    members: Array,
    hunt: BumpHunt,
    checks: tuple[Check, ...],
) -> SelectionResult:
    """Return the record of `hunt`, which tested the `members` of the ranking `index`."""
    selected, hypothesis, window = (
        job.channel.take(binned.indices[members]),
        candidates.hypotheses[index],
        hunt.bump.window,
    )
    in_window, masses, peak_mass = window.contains(job.channel.mass[binned.indices[members]]), {}, None
    if in_window.any():
        excess = selected.take(in_window)
        masses = {"mass": float(np.median(excess.mass))}
        masses |= get_scan_model(job.channel).compute_typical_masses(excess, hypothesis)
    if hunt.background and hunt.global_p.verdict != "none":
        peak_mass = fit_peak_mass(binned.edges, hunt.spectrum.observed, hunt.background, window)
    return SelectionResult(
        f"{hypothesis.description}, best {len(members)} events",
        _match_background(hunt),
        checks,
        selected.rows,
        masses=masses,
        definition=candidates.make_selection(index, members),
        peak_mass=peak_mass,
    )
