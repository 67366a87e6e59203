"""pyBumpHunter's p-values beside hepad's, and each score's correlation with the mass. Both are blind."""

import contextlib
import io
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd
import torch

from hepad.analysis.channel import Channel
from hepad.core.types import Array
from hepad.scoring.disco import compute_disco
from hepad.search.hunt import Hunt
from hepad.stats.bumphunter import hunt_bump
from hepad.stats.settings import BumpSettings
from hepad.stats.spectrum import Spectrum, known_background

TOY_COUNT = 4000
_SCAN = BumpSettings(width_min=2, width_max=6, toys=TOY_COUNT)
_SAMPLE_SIZE = 20_000


@dataclass(frozen=True)
class CrossCheck:
    """One fitted background, as hepad and pyBumpHunter test it."""

    method: str
    channel: str
    local_p: tuple[float, float]  # hepad's and pyBumpHunter's, for one toy of the fitted background
    global_p: tuple[float, float]
    distance_correlation: float | None  # squared, of the score's rank with the mass


def run_cross_checks(hunt: Hunt, channels: Sequence[Channel], seed: int) -> list[CrossCheck]:
    """Return a cross-check for each method of `hunt` in each of its `channels`."""
    masses = {channel.name: pd.Series(channel.mass, channel.rows) for channel in channels}
    rng, checks = np.random.default_rng(seed), []
    for result in hunt.completed_results:
        for channel in result.channels:
            ranking = channel.ranking if channel.scores else None
            correlation = (
                None if ranking is None else _compute_correlation(masses[channel.channel][ranking].to_numpy())
            )
            engines = _scan_with_both_engines(channel.tests[0].hunt.spectrum, rng)
            checks.append(CrossCheck(result.method, channel.channel, *engines, correlation))
    return checks


def _compute_correlation(mass_by_score: Array) -> float:
    mass = mass_by_score[:: 1 + len(mass_by_score) // _SAMPLE_SIZE].astype(float)
    return compute_disco(torch.arange(len(mass)), torch.from_numpy(mass)).item()


def _scan_with_both_engines(
    spectrum: Spectrum, rng: np.random.Generator
) -> tuple[tuple[float, float], tuple[float, float]]:
    from pyBumpHunter import BumpHunter1D

    toy, state = rng.poisson(spectrum.expected), np.random.get_state()  # noqa: NPY002
    hepad_result = hunt_bump(known_background(spectrum.edges, toy, spectrum.expected), _SCAN)
    widths = {"width_min": _SCAN.width_min, "width_max": _SCAN.width_max}
    reference = BumpHunter1D(bins=spectrum.edges, npe=_SCAN.toys, nworker=1, seed=0, **widths)
    with contextlib.redirect_stdout(io.StringIO()):
        reference.bump_scan(toy, spectrum.expected, is_hist=True)
    np.random.set_state(state)  # noqa: NPY002 - pyBumpHunter reseeds it
    return (hepad_result.bump.local.p, float(reference.min_Pval_ar[0])), (
        hepad_result.global_p.p,
        float(reference.global_Pval),
    )
