"""From a hunt's results to the decays that are to be fitted: their channel, kind and position."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
from scipy.ndimage import gaussian_filter

from hepad.analysis.channel import Channel
from hepad.analysis.dataset import Dataset
from hepad.analysis.definitions import Analysis
from hepad.core.errors import Unsupported
from hepad.core.types import Array, Interval
from hepad.measurement.variations import FitOptions
from hepad.multijet.channels import select_all_dijets, select_all_trijets
from hepad.multijet.covariates import JetCovariates
from hepad.multijet.peak_fit import InitialPeak, JetPeak, fit_jet_peak
from hepad.multijet.resolution import PAIR_FRACTION_RESOLUTION, from_resolution_units, to_resolution_units
from hepad.multijet.shapes import SHAPES
from hepad.multijet.top_jets import are_top_jets, use_top_masses
from hepad.search.binning import MIN_EVENTS
from hepad.search.event_list import compute_selection_mask
from hepad.search.hunt import Hunt
from hepad.search.results import MethodResult, SelectionResult
from hepad.search.scanning.ranking import get_scan_model
from hepad.search.selections import ScanSelection
from hepad.search.verdict import Finding

_SIDEBAND_FACTOR = 1.2  # the side bands end at this factor beyond the window
_TAIL_FACTOR = 1.1  # most of a peak lies within this factor of the window
_STEP = 0.5  # of the search for a peak, in resolutions
_MAX_QUARK_MASS = 250.0  # GeV; few quark jets are heavier, so their tagger is unreliable there
_CORE_DISTANCE, _OUTER_DISTANCE = 1.5, 4.5  # distances from a jet mass peak, in resolutions
_MIN_NARROWNESS = 3.0  # in standard deviations, for a peak in the jet mass to overrule the taggers
_AMBIGUOUS_NARROWNESS = 2.0  # within this of zero, the width of a peak is inconclusive
_MIN_UNCUT_PULL = 15.0  # for a peak among all events to overrule that in the hunt's selection


class _DensityPeak(NamedTuple):
    position: Array  # in resolutions
    pull: float
    exceeds_background: bool  # the excess is larger than the background beneath it


@dataclass(frozen=True)
class Decay:
    """One final state of the resonance."""

    channel: Channel
    covariates: JetCovariates
    initial: InitialPeak
    # Of the heavy and the light jet: 0 if like QCD's, 1 if like a quark's. Empty if that is unknown.
    prongs: tuple[int, ...] = ()
    masks: tuple[Interval, ...] = ()  # of the search mass
    has_top_jets: bool = False  # `covariates` then hold the network's masses, of tagged events only

    def fit_peak(self, options: FitOptions, events: Array | slice = slice(None)) -> JetPeak:
        """Return the fit to those `events` of the channel, which may be a boolean mask."""
        mass = self.channel.mass[events]
        covariates = self.covariates.take(events)
        return fit_jet_peak(mass, covariates, self.initial, options, self.masks)


def find_decays(dataset: Dataset, analysis: Analysis, hunt: Hunt) -> list[Decay]:
    """Return the decays in `dataset` of the leading excess of `hunt`.

    The first sets the masses, and any other adds to the yield.
    """
    leading = hunt.finding
    tests = _select_purest_tests(leading, hunt.results)
    window = leading.test.hunt.bump.window
    # The dijet fit takes events with a third jet too, so that its efficiency holds for tables without one.
    dijets = select_all_dijets(dataset, analysis)
    masks = dijets.variable.masks
    dijet_decay = Decay(dijets, compute_covariates(dijets, window), InitialPeak(window.centre), masks=masks)
    if "dijet" in tests:
        dijet_decay = _locate_dijet_peak(dijet_decay, tests["dijet"], _selects_jet_features(leading.test))
        if dijet_decay.initial.kind == "daughters":
            return [dijet_decay]
    if "trijet" in tests:
        trijets = select_all_trijets(dataset, analysis)
        covariates = compute_covariates(trijets, window)
        pair = Decay(
            trijets, covariates, _locate_pair_peak(trijets, covariates, tests["trijet"]), masks=masks
        )
        try:
            peak = pair.fit_peak(FitOptions())
        except Unsupported:
            if "dijet" not in tests:
                raise
            return [dijet_decay]
        if peak.is_significant or "dijet" not in tests:
            return [pair, replace(dijet_decay, initial=InitialPeak(peak.mass.value, is_fixed=True))]
    return [dijet_decay]


def compute_covariates(channel: Channel, window: Interval | None = None) -> JetCovariates:
    """Return the covariates of the jets of `channel`, with shapes ranked among the events outside `window`.

    A large signal is the majority at its jet mass, so among all events its jets would rank as typical.
    """
    model = get_scan_model(channel)
    calibration = model.calibrate(channel)
    if window:
        outside = channel.take(~_widen_interval(window, _TAIL_FACTOR).contains(channel.mass))
        if len(outside) >= MIN_EVENTS:
            trigger = {key: value for key, value in calibration.items() if key == "trigger_pt"}
            calibration = model.calibrate(outside) | trigger
    return model.compute_covariates(channel, calibration)


def _select_purest_tests(leading: Finding, results: Sequence[MethodResult]) -> dict[str, SelectionResult]:
    """Return, by channel, the most significant valid test with evidence near the leading window."""
    region = _widen_interval(leading.test.hunt.bump.window, _SIDEBAND_FACTOR)
    channels = [channel for result in results for channel in result.channels]
    kinds = {channel.channel: channel.channel.removesuffix(f"_{channel.era}") for channel in channels}
    tests = [(kinds[channel.channel], test) for channel in channels for test in channel.tests]
    # A test that names masses has the purest selection, so it comes last and replaces the others.
    tests.sort(key=lambda pair: (bool(pair[1].masses), pair[1].validated_p_value.z))
    return {kinds[leading.channel]: leading.test} | {
        name: test
        for name, test in tests
        if test.validated_p_value.verdict != "none"
        and test.has_peak
        and region.low < test.hunt.bump.window.centre < region.high
    }


def _selects_jet_features(test: SelectionResult) -> bool:
    """Return whether the selection of `test` may require more of the jets than to be central quark jets."""
    if isinstance(test.definition, ScanSelection):
        return test.definition.hypothesis.family != "no_peak"
    return test.rows is not None


def _widen_interval(window: Interval, factor: float) -> Interval:
    return Interval(window.low / factor, window.high * factor)


def _subtract_sidebands(mass: Array, window: Interval, is_selected: Array) -> Array:
    """Return 1 for the selected events in `window`, and in its side bands weights that cancel a power law."""
    outer = _widen_interval(window, _SIDEBAND_FACTOR)
    below = is_selected & Interval(outer.low, window.low).contains(mass)
    above = is_selected & Interval(window.high, outer.high).contains(mass)
    below_count = max(int(below.sum()), 1)
    above_count = max(int(above.sum()), 1)
    expected = (
        np.sqrt(below_count * above_count) * np.log(window.high / window.low) / np.log(_SIDEBAND_FACTOR)
    )
    return (is_selected & window.contains(mass)) - expected / 2 * (below / below_count + above / above_count)


def _subtract_test_background(channel: Channel, test: SelectionResult) -> Array:
    """Return 1 for the events of `test` in its window, and in the side bands weights that sum to its fit."""
    bump = test.hunt.bump
    is_selected = compute_selection_mask(test, channel)
    in_window = is_selected & bump.window.contains(channel.mass)
    is_near = is_selected & _widen_interval(bump.window, _SIDEBAND_FACTOR).contains(channel.mass)
    in_sidebands = is_near & ~in_window
    return in_window - in_sidebands * bump.expected / max(int(in_sidebands.sum()), 1)


def _find_density_peak(positions: Array, weights: Array) -> _DensityPeak:
    """Return the most significant excess of `weights`, whose `positions` are (event, candidate, axis)."""
    edges = [np.arange(0, positions[weights > 0].max(initial=0) + 2, _STEP)] * positions.shape[2]
    kernel_cells = (4 * np.pi / _STEP**2) ** (len(edges) / 2)

    def estimate_density(is_included: Array) -> Array:
        sample = positions[is_included].reshape(-1, len(edges))
        counts = np.histogramdd(sample, edges, weights=weights[is_included].repeat(positions.shape[1]))[0]
        return gaussian_filter(counts, 1 / _STEP, mode="constant") * kernel_cells

    background = -estimate_density(weights < 0)
    excess = estimate_density(weights > 0) - background
    pulls = excess / np.sqrt(background + 5)
    best = np.unravel_index(pulls.argmax(), pulls.shape)
    return _DensityPeak(_STEP * (np.array(best) + 0.5), pulls[best], bool(excess[best] > background[best]))


def _compute_median_mass(mass: Array, weights: Array, in_core: Array) -> float:
    in_window = weights > 0
    return float(np.median(mass[in_window & in_core] if (in_window & in_core).any() else mass[in_window]))


def _locate_pair_peak(channel: Channel, covariates: JetCovariates, test: SelectionResult) -> InitialPeak:
    weights = _subtract_test_background(channel, test)
    positions = covariates.pair_fraction / PAIR_FRACTION_RESOLUTION
    if "intermediate_mass" in test.masses:  # in a tight selection, the other two pairs have peaks too
        position = test.masses["intermediate_mass"] / test.masses["mass"] / PAIR_FRACTION_RESOLUTION
    else:
        position = float(_find_density_peak(positions[..., None], weights).position[0])
    mass = _compute_median_mass(channel.mass, weights, (np.abs(positions - position) < 2).any(axis=1))
    return InitialPeak(mass, (position * PAIR_FRACTION_RESOLUTION,))


def _locate_dijet_peak(decay: Decay, test: SelectionResult, favours_daughters: bool) -> Decay:
    """Return `decay` at the excess of `test`, with the jet masses if the jets are daughter particles.

    The taggers decide that. Without substructure, the width of the heavy jet's peak does, and where that is
    inconclusive, `favours_daughters`.
    """
    mass = decay.channel.mass
    covariates = decay.covariates
    positions = to_resolution_units(covariates.jet_mass)
    weights = _subtract_test_background(decay.channel, test)
    if are_top_jets(decay.channel, weights):
        return _locate_top_peak(decay, weights)
    selected = _find_density_peak(positions[:, None], weights)
    # The hunt's background absorbs a large signal, and its best selection may then hold only the tails.
    uncut_weights = _subtract_sidebands(mass, test.hunt.bump.window, covariates.compute_acceptance())
    uncut = _find_density_peak(positions[:, None], uncut_weights)
    if uncut.exceeds_background and uncut.pull > max(selected.pull, _MIN_UNCUT_PULL):
        selected = uncut
        weights = uncut_weights
    peak = np.sort(selected.position)[::-1]
    distances = np.abs(positions - peak)
    jet_masses = from_resolution_units(peak)
    in_core = distances.max(axis=1) < 2
    narrowness = _compute_narrowness(mass, test.hunt.bump.window, distances)
    prongs: tuple[int, ...] = ()
    has_daughters = narrowness > (-_AMBIGUOUS_NARROWNESS if favours_daughters else _AMBIGUOUS_NARROWNESS)
    if not np.isnan(covariates.shapes[..., SHAPES.index("tau21")]).any():
        # By Gibbs' inequality, the true kind of jet has the highest mean log-likelihood ratio.
        tags = covariates.sum_tags(weights * in_core)
        tags[jet_masses > _MAX_QUARK_MASS, 1] = -np.inf
        if narrowness > _MIN_NARROWNESS:
            tags[0, :2] = -np.inf
        prongs = tuple(tags.argmax(axis=1).tolist())
        has_daughters = prongs[0] > 1
    inner = tuple(jet_masses.tolist()) if has_daughters else ()
    initial = InitialPeak(_compute_median_mass(mass, weights, in_core), inner)
    return replace(decay, initial=initial, prongs=prongs)


def _locate_top_peak(decay: Decay, weights: Array) -> Decay:
    """Return `decay` at the excess that `weights` give, whose two jets are like those of tops."""
    covariates = use_top_masses(decay.channel, decay.covariates)
    positions = to_resolution_units(covariates.jet_mass)
    is_tagged = covariates.jet_mass[:, 0] > 0
    peak = np.sort(_find_density_peak(positions[:, None], weights * is_tagged).position)[::-1]
    mass = _compute_median_mass(decay.channel.mass, weights, np.abs(positions - peak).max(axis=1) < 2)
    initial = InitialPeak(mass, tuple(from_resolution_units(peak).tolist()))
    return replace(decay, covariates=covariates, initial=initial, prongs=(3, 3), has_top_jets=True)


def _compute_narrowness(mass: Array, window: Interval, distances: Array) -> float:
    """Return the excess in the core of the heavy jet's peak minus that in its flanks, in standard errors.

    The flanks are twice as wide as the core, so this is negative for a smooth distribution of jet masses.
    No other cut than on the light jet's mass applies, since a hunt's selection may sculpt a peak.
    """
    weights = _subtract_sidebands(mass, window, (distances[:, 0] < _OUTER_DISTANCE) & (distances[:, 1] < 2))
    signs = np.where(distances[:, 0] < _CORE_DISTANCE, 1, -1)
    return float(weights @ signs / max(float(np.linalg.norm(weights)), 1))
