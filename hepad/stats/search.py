"""The search in a 1D spectrum: one model of its background, artefacts and peaks, and a test of each peak."""

from collections.abc import Iterable, Sequence
from dataclasses import replace

import numpy as np

from hepad.core.errors import InputError, Unsupported
from hepad.core.types import Array, Interval
from hepad.stats.bumphunter import Bump, BumpHunt, Tomography, histogram_statistics, hunt_bump
from hepad.stats.checks import (
    SIDEBANDS,
    Check,
    check_dispersion,
    check_goodness,
    check_normalisation,
    check_sidebands,
)
from hepad.stats.exact_hunt import hunt_exactly
from hepad.stats.fitted_hunt import hunt_excesses
from hepad.stats.fitting.excesses import locate_peak
from hepad.stats.fitting.model import BackgroundModel
from hepad.stats.fitting.proposals import find_runs
from hepad.stats.fitting.selection import select_model
from hepad.stats.fitting.structure import Candidate, StructureSearch
from hepad.stats.fitting.terms import PRIORS
from hepad.stats.goodness import measure_goodness
from hepad.stats.result import Exclusion, SpectrumSearch, SpectrumTest
from hepad.stats.sampling.windows import make_windows, select_fitted_spans
from hepad.stats.settings import BumpSettings
from hepad.stats.sidebands import fit_peak_mass
from hepad.stats.significance import PValue, compute_union_bound
from hepad.stats.spectrum import (
    Spectrum,
    fit_fixed_shape,
    fit_spectrum,
    make_smooth_spectrum,
    select_bins,
    validate_histogram,
)

_REDUCED_TOY_COUNT = 200  # of a test that is invalid whatever its p-value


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
    """Return the excesses of `observed` over a fitted background, with its artefacts.

    See `make_smooth_model` for `energy`, and `search_spectrum` for `resolution` and `masks`.
    """
    if np.ndim(observed) != 1:
        raise InputError("a fitted background takes a 1D spectrum")
    (edges,), observed = validate_histogram(edges, observed)
    masked = _select_masked_bins(edges, masks)
    observed = observed * ~masked
    if not observed.any():
        raise Unsupported("the spectrum has no events")
    spectrum = make_smooth_spectrum(edges, observed, energy, masked)
    return search_spectrum(spectrum, settings, resolution=resolution, masks=masks, seed=seed, threads=threads)


def search_spectrum(
    spectrum: Spectrum,
    settings: BumpSettings,
    *,
    resolution: float | None = None,
    masks: Sequence[Interval] = (),
    seed: int = 0,
    threads: int = 1,
) -> SpectrumSearch:
    """Return the excesses of the 1D `spectrum` over its background model, with the fitted artefacts.

    Bins that overlap one of `masks` are emptied, and enter no fit and no test. With a `resolution`, sigma
    over mass, no window over a fitted background is narrower than two sigma.
    """
    if len(spectrum.axes) != 1:
        raise InputError("the search takes a 1D spectrum; use `hunt_bump` for two dimensions")
    if settings.sidebands and len(spectrum.model.free_rows):
        raise InputError("side bands apply to a known background; a fitted one is already normalised")
    spectrum = _apply_masks(spectrum, masks)
    model = spectrum.model
    checks: tuple[Check, ...] = ()
    if model.has_fixed_shape:
        make_windows(spectrum, settings)  # rejects settings that do not apply to this spectrum
    if settings.sidebands:
        model = fit_fixed_shape(spectrum.edges, spectrum.observed, spectrum.expected, model.kind).model
        model = model.mask_bins(~spectrum.included)
    elif not len(model.free_rows):
        checks = (check_normalisation(spectrum),)
        if not checks[0].passed:
            return _reject_scale(spectrum, settings, checks, seed)
    spans = select_fitted_spans(model, settings, resolution)
    if not model.has_fixed_shape and (not len(spans) or model.included.sum() < len(model.free_rows) + 2):
        return _reject_bins(spectrum, settings)

    search = StructureSearch(spectrum.counts, 1 if settings.mode == "excess" else -1)
    best = select_model(search, model)
    has_only_peaks = all(term.kind == "peak" for term in best.model.terms)
    is_unchanged = has_only_peaks and not best.model.flexibility and best.model.dispersion == 1
    if model.has_fixed_shape and (is_unchanged or not len(spans)):
        hunts = list(hunt_exactly(spectrum, best, settings, seed, threads))
    else:
        hunts = hunt_excesses(search, best, spans, settings, seed)
    tests = [_complete_test(hunt, best, search.counts, checks) for hunt in hunts]
    return SpectrumSearch(_select_separate_tests(tests), _list_exclusions(best.model))


def _select_masked_bins(edges: Array, masks: Sequence[Interval]) -> Array:
    for low, high in masks:
        if not low < high:
            raise InputError(f"mask {low:g} {high:g}: the lower limit must be below the upper one")
    masked = select_bins(edges, masks)
    if masked.all():
        raise Unsupported("the masks cover the whole spectrum")
    return masked


def _apply_masks(spectrum: Spectrum, masks: Sequence[Interval]) -> Spectrum:
    if not (masked := _select_masked_bins(spectrum.edges, masks)).any():
        return spectrum
    trials = spectrum.trials * ~masked[: len(spectrum.trials)]
    return fit_spectrum(replace(spectrum.model, trials=trials).mask_bins(masked), spectrum.observed * ~masked)


def _complete_test(hunt: BumpHunt, best: Candidate, counts: Array, checks: tuple[Check, ...]) -> SpectrumTest:
    """Add the checks of the model `best` to `hunt`, and the mass of a claim."""
    goodness = measure_goodness(best.solution, counts)
    checks = (*checks, check_goodness(goodness), *check_dispersion(best.model))
    mass = None
    is_peak_claim = hunt.global_p.verdict != "none" and hunt.background is not None and not hunt.is_tail
    # Artefacts that take every degree of freedom could hide any excess.
    if is_peak_claim or (best.model.artefacts and best.model.spare_bin_count <= 0):
        checks += (check_sidebands(best.model, hunt.bump.window),)
    if is_peak_claim and hunt.background:
        if hunt.peaks:
            mass = float(np.clip(locate_peak(best, hunt.peaks[0]), *hunt.bump.window))
        else:
            mass = fit_peak_mass(best.model.edges, counts, hunt.background, hunt.bump.window)
    return SpectrumTest(replace(hunt, goodness=goodness), checks, mass)


def _select_separate_tests(tests: Iterable[SpectrumTest]) -> tuple[SpectrumTest, ...]:
    """The leading one of `tests`, and each further one from 3 sigma whose peak is in no earlier window."""
    leading, *others = sorted(
        tests, key=lambda test: (test.verdict not in ("discovery", "evidence"), test.hunt.global_p.log_p)
    )
    separate = [leading]
    for test in others:
        mass = test.mass or test.hunt.bump.window.centre
        if test.hunt.global_p.verdict != "none" and not any(
            t.hunt.bump.window.contains(np.array(mass)) for t in separate
        ):
            separate.append(test)
    return tuple(separate)


def _list_exclusions(model: BackgroundModel) -> tuple[Exclusion, ...]:
    ranges = [(*term.get_bins(model.bin_count), PRIORS[term.kind].description) for term in model.artefacts]
    ranges += [(low, high, "masked") for low, high in find_runs(~model.included)]
    if model.has_fixed_shape and model.flexibility:
        ranges.append((0, model.bin_count, "a smooth correction: the given background has another shape"))
    if model.dispersion > 1:
        reason = f"repeated or weighted events: the variance is {model.dispersion:.2g} times the count"
        ranges.append((0, model.bin_count, reason))
    return tuple(
        Exclusion(Interval(*model.edges[[a, b]].tolist()), reason) for a, b, reason in sorted(ranges)
    )


def _reject_scale(
    spectrum: Spectrum, settings: BumpSettings, checks: tuple[Check, ...], seed: int
) -> SpectrumSearch:
    hunt = hunt_bump(spectrum, settings.model_copy(update={"toys": _REDUCED_TOY_COUNT}), seed=seed)
    bound = compute_union_bound(hunt.bump.local, hunt.tomography.window_count)
    return SpectrumSearch(
        (SpectrumTest(replace(hunt, global_p=bound), checks, None),), _list_exclusions(spectrum.model)
    )


def _reject_bins(spectrum: Spectrum, settings: BumpSettings) -> SpectrumSearch:
    total = int(spectrum.observed.sum())
    bump = Bump((Interval(*spectrum.edges[[0, -1]].tolist()),), total, float(total), PValue(0.0))
    hunt = BumpHunt(
        spectrum, bump, bump.local, histogram_statistics(np.zeros(1)), Tomography(*np.zeros((3, 0)))
    )
    required_count = settings.width_min + 4
    advice = f"a window and its side bands take {required_count} bins; use more bins or a wider range"
    check = Check(SIDEBANDS, float(max(required_count - spectrum.included.sum(), 1)), 0, advice)
    return SpectrumSearch((SpectrumTest(hunt, (check,), None),), _list_exclusions(spectrum.model))
