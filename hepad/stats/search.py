"""The search in a 1D spectrum: leave out its flaws, and test each peak without the others."""

import logging
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from hepad.core.errors import InputError, Unsupported
from hepad.core.types import Array, Interval
from hepad.stats.alternatives import measure_contrast
from hepad.stats.checks import SIDE_BANDS
from hepad.stats.deviations import find_empty_intervals, select_deviation_bins
from hepad.stats.global_model import GlobalModel
from hepad.stats.hypotheses import Deviation, find_runs
from hepad.stats.local_model import LocalModel
from hepad.stats.result import Exclusion, SpectrumSearch, SpectrumTest
from hepad.stats.settings import BumpSettings
from hepad.stats.sidebands import fit_peak_mass
from hepad.stats.spectrum import Spectrum, fit_dijet_function, select_bins, validate_histogram

logger = logging.getLogger(__name__)

_REASONS = {
    "turn-on": "a turn-on: the first bins lie below the background",
    "underflow": "an underflow: the first bin lies above the background",
    "overflow": "an overflow: the last bin lies above the background",
    "gap": "a blinded or missing interval: these bins lie below the background",
    "step": "a step: the background is normalised separately on each side",
}
_MAX_DIJET_FLAWS = 3  # a function that needs more does not describe the spectrum
_MAX_DIJET_PEAKS = 3
# The fraction of the bins beyond which an excess may be a defect of the function, unless it has a valley.
_MAX_DIJET_WINDOW = 0.25


def search_spectrum(
    spectrum: Spectrum,
    settings: BumpSettings,
    *,
    masks: Sequence[Interval] = (),
    seed: int = 0,
    threads: int = 1,
) -> SpectrumSearch:
    """Return the excesses of the 1D `spectrum` over its background model, and what was left out.

    Bins that overlap one of `masks` are emptied, and enter no fit and no test.
    """
    if len(spectrum.axes) != 1:
        raise InputError("the search takes a 1D spectrum; use `hunt_bump` for two dimensions")
    masked = _select_masked_bins(spectrum.edges, masks)
    trials = spectrum.trials * ~masked[: len(spectrum.trials)]
    spectrum = replace(spectrum, observed=spectrum.observed * ~masked, trials=trials).exclude_bins(masked)
    model = GlobalModel(
        lambda excluded, step_bins: spectrum.exclude_bins(excluded).add_steps(step_bins),
        len(masked),
        settings,
        threads,
    )
    gaps = [
        gap
        for gap in find_empty_intervals(spectrum.edges, spectrum.observed, masked)
        if spectrum.expected[gap.low : gap.high].sum() > 1
    ]
    deviations = model.select_deviations(gaps)
    if any(deviation.kind == "smooth" for deviation in deviations):
        deviations = gaps  # the model is wrong, which the checks report
    return _test_deviations(model, deviations, masked, seed)


def search_counts(
    edges: Array,
    observed: Array,
    settings: BumpSettings,
    *,
    energy: float | None,
    resolution: float | None = None,
    masks: Sequence[Interval] = (),
    seed: int = 0,
    threads: int = 1,
) -> SpectrumSearch:
    """Return the excesses of `observed` over a fitted background, and what was left out.

    The background is the dijet function for the collision `energy` where that describes the spectrum.
    Otherwise, and if `energy` is None, it is the local side-band model, whose windows are 2 to 10 times
    `resolution` (sigma over mass) wide if that is given. See `search_spectrum` for `masks`.
    """
    if np.ndim(observed) != 1:
        raise InputError("a fitted background takes a 1D spectrum")
    if settings.sidebands:
        raise InputError("side bands apply to a known background; a fitted one is already normalised")
    (edges,), observed = validate_histogram(edges, observed)
    masked = _select_masked_bins(edges, masks)
    observed = observed * ~masked
    if not observed.any():
        raise Unsupported("the spectrum has no events")
    gaps = find_empty_intervals(edges, observed, masked)
    if energy is not None:
        try:
            return _search_dijet_function(edges, observed, masked, gaps, energy, settings, seed, threads)
        except Unsupported as reason:
            logger.info("using the local side-band model: %s", reason)
    model = LocalModel(edges, observed, masked, settings, resolution)
    return _test_deviations(model, model.select_deviations(gaps), masked, seed)


def _search_dijet_function(
    edges: Array,
    observed: Array,
    masked: Array,
    gaps: Sequence[Deviation],
    energy: float,
    settings: BumpSettings,
    seed: int,
    threads: int,
) -> SpectrumSearch:
    """The search against the dijet function. Raises `Unsupported` if that does not describe the spectrum."""

    def make_model(excluded: Array, step_bins: Sequence[int]) -> Spectrum:
        excluded = excluded | masked
        return fit_dijet_function(edges, observed, energy, excluded if excluded.any() else None, step_bins)

    model = GlobalModel(make_model, len(observed), settings, threads, has_free_shape=True)
    deviations = model.select_deviations(gaps)
    kinds = [deviation.kind for deviation in deviations if deviation not in gaps]
    peak_count, excluded = kinds.count("peak"), select_deviation_bins(len(observed), deviations)
    if "smooth" in kinds or peak_count > _MAX_DIJET_PEAKS or len(kinds) - peak_count > _MAX_DIJET_FLAWS:
        raise Unsupported("the dijet function does not describe the spectrum")
    if np.sum(~excluded & ~masked) < 6:
        raise Unsupported("too few bins remain to test the dijet function")
    search = _test_deviations(model, deviations, masked, seed)
    for test in search.tests:
        failures = [check for check in test.checks if not check.passed]
        # The local model has no more side bands than the dijet function has.
        if any(check.name != SIDE_BANDS for check in failures):
            raise Unsupported(f"the dijet function fails a check: {failures[0]}")
        low, high = np.searchsorted(edges, test.hunt.bump.window).tolist()
        is_wide = high - low > _MAX_DIJET_WINDOW * len(observed)
        if (
            test.hunt.global_p.z >= 3
            and is_wide
            and not measure_contrast(test.hunt.spectrum, low, high).has_valley
        ):
            raise Unsupported("an excess over the dijet function may be a shoulder of the background")
    return search


def _select_masked_bins(edges: Array, masks: Sequence[Interval]) -> Array:
    for low, high in masks:
        if not low < high:
            raise InputError(f"mask {low:g} {high:g}: the lower limit must be below the upper one")
    masked = select_bins(edges, masks)
    if masked.all():
        raise Unsupported("the masks cover the whole spectrum")
    return masked


def _test_deviations(
    model: GlobalModel | LocalModel, deviations: Sequence[Deviation], masked: Array, seed: int
) -> SpectrumSearch:
    """Test each peak among `deviations`, or the best window if there is none."""
    peaks: list[Deviation | None] = [deviation for deviation in deviations if deviation.kind == "peak"]
    tests = []
    for peak in peaks or [None]:
        hunt, checks = model.test_peak(deviations, peak, seed)
        mass = None
        if hunt.global_p.z >= 3 and hunt.background:
            mass = fit_peak_mass(model.edges, model.observed, hunt.background, hunt.bump.window)
        tests.append(SpectrumTest(hunt, checks, mass))
    tests.sort(key=lambda test: (test.verdict not in ("discovery", "evidence"), test.hunt.global_p.log_p))
    separate = tests[:1]
    for test in tests[1:]:
        low, high = test.hunt.bump.window
        windows = [other.hunt.bump.window for other in separate]
        if test.hunt.global_p.z >= 3 and all(high <= other.low or low >= other.high for other in windows):
            separate.append(test)
    flaws = [(f.low, f.high, _REASONS[f.kind]) for f in deviations if f.kind != "peak"]
    ranges = sorted([*flaws, *((low, high, "masked") for low, high in find_runs(masked))])
    exclusions = [Exclusion(Interval(*model.edges[[a, b]].tolist()), reason) for a, b, reason in ranges]
    return SpectrumSearch(tuple(separate), tuple(exclusions))
