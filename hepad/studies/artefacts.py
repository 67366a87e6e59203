"""Spectra with artefacts: the rate of false claims, and the power to find a peak."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy import optimize, special

from hepad.core.types import Array
from hepad.stats.search import search_counts
from hepad.stats.settings import COLLISION_ENERGY, BumpSettings
from hepad.stats.significance import Verdict
from hepad.studies.artefact_families import BESIDE, FAMILIES, ArtefactSpectrum, make_artefact_spectrum

PEAK_Z = 10.0
MIN_BINS_FOR_PEAK = 20

_SETTINGS = BumpSettings(precision=0.2)  # 20% on a p-value is under 0.07 sigma from 3 sigma up
_MIN_PEAK_BACKGROUND = 0.2  # events in the bin of a peak's centre


@dataclass(frozen=True)
class ArtefactTrial:
    """The search in one spectrum, and in another draw of it with a peak."""

    family: str
    bin_count: int
    event_count: int
    background: str  # the model that the search chose
    verdict: Verdict
    global_z: float
    is_peak_discovered: bool | None  # None if the spectrum has too few bins for a peak away from the flaw


def make_peak(spectrum: ArtefactSpectrum, rng: np.random.Generator) -> tuple[float, Array] | None:
    """Return the mass and the expected counts of a Gaussian peak in `spectrum`, or None if none fits.

    Its local significance is `PEAK_Z` for the count in its best window over the true background. It lies at
    least four widths and three bins from the ends and from each artefact; in the family `BESIDE`, two widths
    and 1.5 bins from the artefact, and at most twice that.
    """
    bin_count, background = len(spectrum.expected), np.maximum(spectrum.expected, 1e-9)
    width = rng.uniform(0.6, max(bin_count / 40, 1))
    centres = np.arange(bin_count) + 0.5
    clearance = max(4 * width, 3)
    distance = np.abs(centres[:, None] - centres[spectrum.is_affected]).min(axis=1, initial=np.inf) - 0.5
    is_free = np.minimum(centres, bin_count - centres) >= clearance
    is_free &= (
        (distance >= clearance / 2) & (distance < clearance)
        if spectrum.family == BESIDE
        else distance >= clearance
    )
    if not (is_free := is_free & (background >= _MIN_PEAK_BACKGROUND)).any():
        return None
    centre = rng.choice(centres[is_free]) + rng.uniform(-0.5, 0.5)
    shape = np.diff(special.ndtr((np.arange(bin_count + 1) - centre) / width))
    windows = np.abs(centres - centre) < width * np.array([[1], [1.4], [2]])
    signal, background = windows @ shape, windows @ background
    size = optimize.brentq(
        lambda size: 2 * special.kl_div(background + size * signal, background).max() - PEAK_Z**2, 0, 1e7
    )
    return float(np.interp(centre, np.arange(bin_count + 1), spectrum.edges)), size * shape


def run_artefact_trial(index: int, seed: int, energy: float | None = COLLISION_ENERGY) -> ArtefactTrial:
    """Return trial number `index` of the study with this `seed`. See `search_counts` for `energy`."""
    rng = np.random.default_rng([seed, index])
    spectrum = make_artefact_spectrum(FAMILIES[index % len(FAMILIES)], rng)
    observed = rng.poisson(spectrum.expected)
    test = search_counts(spectrum.edges, observed, _SETTINGS, energy=energy, seed=index).tests[0]
    is_discovered = None
    if len(observed) >= MIN_BINS_FOR_PEAK and (peak := make_peak(spectrum, rng)):
        with_peak = rng.poisson(spectrum.expected + peak[1])
        is_discovered = any(
            excess.verdict == "discovery" and excess.hunt.bump.window.contains(np.array(peak[0]))
            for excess in search_counts(spectrum.edges, with_peak, _SETTINGS, energy=energy, seed=index).tests
        )
    background, global_z = test.hunt.spectrum.background, test.hunt.global_p.z
    return ArtefactTrial(
        spectrum.family, len(observed), int(observed.sum()), background, test.verdict, global_z, is_discovered
    )


def run_artefact_study(
    count: int, seed: int = 0, energy: float | None = COLLISION_ENERGY
) -> list[ArtefactTrial]:
    """Return `count` trials, which cycle through `FAMILIES`. See `search_counts` for `energy`."""
    return [run_artefact_trial(index, seed, energy) for index in range(count)]


def summarise_artefact_trials(trials: Sequence[ArtefactTrial]) -> dict[str, dict[str, Any]]:
    """Return the count of each verdict and of the peaks injected and discovered, by family and for `all`."""
    families = [name for name in FAMILIES if any(trial.family == name for trial in trials)]
    groups = {name: [trial for trial in trials if trial.family == name] for name in families}
    summary = {}
    for name, group in (groups | {"all": list(trials)}).items():
        verdicts = Counter(trial.verdict for trial in group)
        outcomes = [trial.is_peak_discovered for trial in group if trial.is_peak_discovered is not None]
        summary[name] = {
            "spectra": len(group),
            **{verdict: verdicts[verdict] for verdict in ("none", "invalid", "evidence", "discovery")},
            "peaks_injected": len(outcomes),
            "peaks_discovered": sum(outcomes),
        }
    return summary
