"""The test of one window as a pyhf workspace."""

from dataclasses import replace

import numpy as np

from hepad.core.types import Array
from hepad.stats.bumphunter import BumpHunt
from hepad.stats.fitting.prediction import build_sideband_problem
from hepad.stats.spectrum import select_bins
from hepad.stats.upper_limits.likelihood import BinnedLikelihood, SignalModel
from hepad.stats.upper_limits.workspace import Workspace, build_workspace


def build_bump_workspace(hunt: BumpHunt, name: str) -> Workspace:
    """Return the likelihood of the test in `hunt`: its stored background, and a signal in its window.

    The error from the choice of the model is one last bin: a control region that measures the window's
    background to that precision, as `compute_count_significance` assumes.
    """
    spectrum = hunt.spectrum
    inside = select_bins(spectrum.edges, [hunt.bump.window])
    problem = build_sideband_problem(spectrum.model, inside, hunt.peaks)
    background = BinnedLikelihood.from_problem(spectrum, problem)
    excess = spectrum.solution.mean - spectrum.expected if hunt.peaks else spectrum.expected
    signal = inside * np.maximum(excess, 1e-12)
    if hunt.background and hunt.background.model_error > 0:
        control_count = (hunt.background.integrate_bins(inside)[0] / hunt.background.model_error) ** 2
        background = _add_control_region(background, inside, control_count)
        signal = np.append(signal, 0)
    return build_workspace(background, SignalModel(signal / signal.sum()), name)


def _add_control_region(likelihood: BinnedLikelihood, inside: Array, count: float) -> BinnedLikelihood:
    free, constrained = (np.pad(rows, [(0, 0), (0, 1)]) for rows in (likelihood.free, likelihood.constrained))
    return replace(
        likelihood,
        edges=np.append(likelihood.edges, np.inf),
        observed=np.append(likelihood.observed, count),
        expected=np.append(likelihood.expected, count),
        free=np.vstack([free, np.append(inside, 1)]),
        constrained=constrained,
    )
