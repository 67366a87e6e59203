"""The background of one double tag: its spectrum, and events with mixed jets that stand for it."""

from dataclasses import replace

import numpy as np

from hepad.core.types import Array
from hepad.search.independence.double_tags import DoubleTagSearch, DoubleTagTest
from hepad.search.independence.levels import CUTS, LEVEL_COUNT, sum_levels
from hepad.stats.bumphunter import Bump, BumpHunt, Histogram, Tomography
from hepad.stats.fitting.prediction import BackgroundFit
from hepad.stats.permutation import INDEPENDENT_JETS, compute_expected_pairs
from hepad.stats.sidebands import match_window_error
from hepad.stats.significance import PValue
from hepad.stats.spectrum import known_background, select_bins

_ROUTE = "the tail of the window's count under random pairing of the jets"
_SUBTRACTION_STEPS = 8
_MIN_EXPECTED = 1e-6  # events in a bin
_MIXED_EVENT_COUNT = 3_000_000
_MAX_MIXINGS = 100


def make_bump_hunt(search: DoubleTagSearch, test: DoubleTagTest, global_p: PValue | None = None) -> BumpHunt:
    """Return the spectrum, the background and the local p-value of `test`. That is `global_p` by default."""
    edges, window = search.slices.edges, search.slices.get_interval(test.window)
    is_selected = search.select_events(test)
    observed = np.histogram(search.mass[is_selected], edges)[0]
    inside = select_bins(edges, [window])
    count = int(observed[inside].sum())
    local = search.compute_local_p(test, count)
    expected = _predict_spectrum(search, test, is_selected)
    error = expected * search.closure.measure_non_closure(*test).relative_error
    background = BackgroundFit(expected, error, error[None])
    spectrum = known_background(edges, observed, expected)
    return BumpHunt(
        replace(spectrum, model=replace(spectrum.model, kind=INDEPENDENT_JETS)),
        Bump((window,), count, float(expected[inside].sum()), local),
        global_p or local,
        Histogram(np.zeros(1), np.zeros(0)),
        Tomography(np.array([window.low]), np.array([window.high]), np.array([local.log_p])),
        match_window_error(background, inside, count, local.z) or background,
        _ROUTE,
    )


def mix_jet_masses(search: DoubleTagSearch, test: DoubleTagTest, rng: np.random.Generator) -> Array:
    """Return (event, jet): the masses of randomly paired jets that pass `test`, in its window."""
    events = np.flatnonzero(search.slices.get_interval(test.window).contains(search.mass))
    events = events[np.argsort(search.strata[events], kind="stable")]
    first, second = (levels[:, events] for levels in search.get_tag_levels(test.pair))
    strata = search.strata[events]
    starts, stops = (np.searchsorted(strata, strata, side) for side in ("left", "right"))
    tagged = np.flatnonzero(first[0] | second[0])
    mixing_count = int(np.clip(_MIXED_EVENT_COUNT // max(len(events), 1), 1, _MAX_MIXINGS))
    leading = np.tile(tagged, mixing_count)
    other = rng.integers(starts[leading], stops[leading])
    sums = sum_levels(*(np.stack([levels[0, leading], levels[1, other]]) for levels in (first, second)))
    is_passing = sums >= CUTS[test.cut].get_min_sums(search.events.kinematic_class[events[leading]])
    mass = search.events.jet_mass[events]
    return np.column_stack([mass[leading[is_passing], 0], mass[other[is_passing], 1]])


def _predict_spectrum(search: DoubleTagSearch, test: DoubleTagTest, is_selected: Array) -> Array:
    """Return the background of `test` in each bin.

    The events of an excess are single tags too, which the exact p-value allows for. Here they are subtracted.
    """
    is_inside = search.slices.get_interval(test.window).contains(search.mass)
    is_excess = is_selected & is_inside
    weights = np.ones(len(is_selected))
    for _ in range(_SUBTRACTION_STEPS):
        by_event = _predict_events(search, test, weights)
        weights[is_excess] = min(by_event[is_inside].sum() / max(is_excess.sum(), 1), 1)
    return np.maximum(np.histogram(search.mass, search.slices.edges, weights=by_event)[0], _MIN_EXPECTED)


def _predict_events(search: DoubleTagSearch, test: DoubleTagTest, weights: Array) -> Array:
    """Return each event's share of its stratum's background, from the single tags with these `weights`."""
    strata, stratum_count = search.strata, len(search.stratum_classes)

    def histogram_levels(levels: Array) -> Array:
        counts = np.bincount(strata * LEVEL_COUNT + levels, weights, stratum_count * LEVEL_COUNT)
        return counts.reshape(stratum_count, LEVEL_COUNT)

    first, second = search.get_tag_levels(test.pair)
    min_sums = CUTS[test.cut].get_min_sums(search.stratum_classes)
    expected = compute_expected_pairs(histogram_levels(first[0]), histogram_levels(second[1]), min_sums)
    if search.tagger.pairs.first[test.pair] != search.tagger.pairs.second[test.pair]:
        expected += compute_expected_pairs(histogram_levels(second[0]), histogram_levels(first[1]), min_sums)
    expected *= search.closure.measure_non_closure(*test).factor
    return expected[strata] / np.bincount(strata)[strata]
