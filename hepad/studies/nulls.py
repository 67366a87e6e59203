"""Spectra with no signal, drawn from shapes that are not in a background model's family, and refitted."""

from dataclasses import dataclass

import numpy as np
from scipy import special

from hepad.analysis.channel import Channel
from hepad.core.errors import Unsupported
from hepad.core.types import Array
from hepad.scoring.quantiles import compute_normal_ranks
from hepad.search.binning import make_log_edges
from hepad.search.scan import rank_hypotheses
from hepad.search.scanning.ranking import get_scan_model
from hepad.search.scanning.segments import bin_segments
from hepad.search.settings import HuntSettings
from hepad.search.smooth_model.smooth import SmoothModel
from hepad.search.threshold import fit_threshold
from hepad.stats.rankings import make_selections
from hepad.stats.result import SpectrumSearch
from hepad.stats.search import search_counts, search_spectrum
from hepad.stats.selection_scan import hunt_selections
from hepad.stats.settings import COLLISION_ENERGY, BumpSettings
from hepad.stats.spectrum import (
    Spectrum,
    known_background,
    make_flat_cut_spectrum,
    reference_sample,
    sum_weights,
)
from hepad.studies.sampling import compute_ua2_density, draw_log_uniform

LEVELS = np.array([1e-1, 1e-2, 1e-3, 1e-4])
_TOYS = 199  # so that p-values of 5% and 1% can be met exactly
_EDGES = make_log_edges(3000, 6500, 0.025)
_SMOOTH_EVENTS = 2500

_Outcome = tuple[float, Array]  # the global p-value of a spectrum, and ln(local p) of each of its windows


@dataclass(frozen=True)
class Nulls:
    """The p-values of the null spectra of one background model."""

    model: str
    global_p: Array  # of each spectrum
    windows: Array  # (spectrum,): the number of its windows
    exceedance_counts: Array  # (spectrum, level): how many of them have a local p at or below LEVELS


def simulate_null_spectra(
    model: str, count: int, background: Channel, settings: HuntSettings, batch: int
) -> Nulls:
    """Return the p-values of `count` null spectra of the background `model`, for the index `batch`.

    Only the smooth model, which needs whole events, draws from `background`.
    """
    rng = np.random.default_rng([settings.seed, batch, *model.encode()])
    scan = BumpSettings.validate_config(
        settings.search.bump.model_dump() | {"toys": _TOYS, "sidebands": model == "sidebands"}
    )

    def simulate_spectrum() -> _Outcome:
        if model == "smooth_model":
            return _scan_smooth_model(background, settings, rng)
        seed = int(rng.integers(2**32))
        if model in _SEARCH_ENERGIES:
            observed = rng.poisson(_draw_means(rng))
            return _read_outcome(
                search_counts(_EDGES, observed, scan, energy=_SEARCH_ENERGIES[model], seed=seed)
            )
        return _read_outcome(search_spectrum(_MODELS[model](rng), scan, seed=seed))

    draws = [simulate_spectrum() for _ in range(count)]
    exceedance_counts = [(local[:, None] <= np.log(LEVELS)).sum(axis=0) for _, local in draws]
    p_values, windows = np.array([p for p, _ in draws]), np.array([len(local) for _, local in draws])
    return Nulls(model, p_values, windows, np.reshape(exceedance_counts, (-1, len(LEVELS))))


def _draw_density(mass: Array, rng: np.random.Generator) -> Array:
    """Return a random falling density at each `mass`."""
    return compute_ua2_density(mass, 3000, rng.uniform(1, 4), rng.uniform(2, 5), rng.uniform(0, 0.5))


def _draw_means(rng: np.random.Generator) -> Array:
    """The expected counts of 3,000 to 500,000 events."""
    points = _EDGES[:-1, None] + np.diff(_EDGES)[:, None] * (np.arange(16) + 0.5) / 16
    means = _draw_density(points, rng).mean(axis=1) * np.diff(_EDGES)
    return means / means.sum() * draw_log_uniform(3e3, 5e5, rng)


def _draw_sidebands(rng: np.random.Generator) -> Spectrum:
    means = _draw_means(rng)
    return known_background(_EDGES, rng.poisson(means), means * rng.uniform(0.5, 2))


def _draw_reference_sample(rng: np.random.Generator) -> Spectrum:
    means = _draw_means(rng)
    return reference_sample(_EDGES, rng.poisson(means), rng.poisson(means * rng.uniform(0.3, 3)))


def _draw_weighted_reference(rng: np.random.Generator) -> Spectrum:
    """Log-normal weights, up to a fifth of them negative, in a sample that is enriched at high mass."""
    means, log_sigma, negative_fraction = _draw_means(rng), rng.uniform(0, 0.8), rng.uniform(0, 0.2)
    scales = (_EDGES[:-1] / _EDGES[0]) ** -rng.uniform(0, 5)  # of the weights in each bin
    sizes = rng.poisson(means / scales * rng.uniform(0.5, 3) * means.sum() / np.sum(means / scales))
    signs = np.where(rng.random(sizes.sum()) < negative_fraction, -1, 1)
    weights = signs * np.repeat(scales, sizes) * rng.lognormal(0, log_sigma, sizes.sum())
    masses = np.repeat((_EDGES[1:] + _EDGES[:-1]) / 2, sizes)
    return reference_sample(_EDGES, rng.poisson(means), *sum_weights(_EDGES, masses, weights))


def _draw_flat_cut(rng: np.random.Generator) -> Spectrum:
    """A score whose mean and width vary sinusoidally with ln(mass), cut at a newly fitted flat threshold."""
    grid = np.linspace(_EDGES[0], _EDGES[-1], 4000)
    cumulative = _draw_density(grid, rng).cumsum()
    mass = np.interp(rng.uniform(cumulative[0], cumulative[-1], 30_000), cumulative, grid)
    drift = np.sin(rng.uniform(1, 4) * np.log(mass / 3000) + rng.uniform(0, 2 * np.pi))
    ranks = compute_normal_ranks(rng.normal(0.5 * drift, 1 + 0.15 * drift))
    passing = ranks > fit_threshold(ranks, mass, float(rng.choice([90, 99])))(mass)
    return make_flat_cut_spectrum(
        _EDGES, np.histogram(mass[passing], _EDGES)[0], np.histogram(mass, _EDGES)[0]
    )


_MODELS = {
    "sidebands": _draw_sidebands,
    "reference_sample": _draw_reference_sample,
    "weighted_reference": _draw_weighted_reference,
    "flat_cut": _draw_flat_cut,
}
_SEARCH_ENERGIES = {"dijet_function": COLLISION_ENERGY, "smooth_function": None}


def _read_outcome(search: SpectrumSearch) -> _Outcome:
    """The p-value is 1 if the leading test fails a check, as it is in a hunt."""
    test = search.tests[0]
    tomography = test.hunt.tomography
    local = np.pad(tomography.log_p, (0, tomography.window_count - len(tomography.log_p)))
    return 1.0 if test.verdict == "invalid" else test.hunt.global_p.p, local


def _scan_smooth_model(background: Channel, settings: HuntSettings, rng: np.random.Generator) -> _Outcome:
    """Train the smooth model on a small random sample of `background`, and scan every hypothesis."""
    if len(background) < 10 * _SMOOTH_EVENTS:
        raise Unsupported(
            f"null spectra of the smooth model take {10 * _SMOOTH_EVENTS:,} {background.name} events"
        )
    rows, seed = rng.choice(len(background), _SMOOTH_EVENTS, replace=False), int(rng.integers(2**32))
    channel = background.take(rows)
    binned, frame = next(bin_segments(channel, settings.search))
    probabilities = SmoothModel(binned, get_scan_model(channel).capacity, seed).compute_probabilities()
    candidates = rank_hypotheses(channel, binned, frame)
    selections = make_selections(candidates.rankings, probabilities, binned.windows, candidates.evidence)
    global_p = hunt_selections(selections, binned.bins, probabilities, _TOYS, seed)[1]
    local = []
    for selection in rng.choice(len(selections.start), 20):
        bins, fraction = binned.bins[selections.get_members(selection)], selections.fraction[selection]
        counts = ((bins >= selections.windows[:, :1]) & (bins < selections.windows[:, 1:])).sum(axis=1)
        local.append(special.bdtrc(counts - 1, len(bins), fraction)[fraction > 0])
    return global_p.p, np.log(np.concatenate(local))
