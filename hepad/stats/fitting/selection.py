"""The choice of a whole model for a spectrum: its terms, its flexibility and its dispersion."""

import math
from dataclasses import replace

import numpy as np

from hepad.stats.fitting.model import BackgroundModel
from hepad.stats.fitting.solver import compute_deviances
from hepad.stats.fitting.structure import Candidate, StructureSearch

_DISPERSION_COST = 10.0  # -2 ln(prior) of counts that vary more than those of independent events
_MIN_VARIANCE = 3.0  # of a count whose deviance has about a chi-square distribution
_MAX_PASSES = 3


def select_model(search: StructureSearch, model: BackgroundModel) -> Candidate:
    """Return `model` with the structure that best describes the counts of `search`.

    Repeated or weighted events make every bin fluctuate more. One dispersion then describes the counts better
    than many peaks do, and the search is repeated with it.
    """
    for _ in range(_MAX_PASSES):
        path = search.select_structure(model)
        _, factor, best = min(
            (_profile_dispersion(search, candidate) for candidate in path), key=lambda row: row[0]
        )
        if factor == 1:
            break
        model = replace(model, dispersion=model.dispersion * factor)
    else:
        return search.select_structure(model)[-1]
    return best


def _profile_dispersion(search: StructureSearch, candidate: Candidate) -> tuple[float, float, Candidate]:
    """The score of `candidate` at the best multiple of its dispersion, that multiple, and `candidate`."""
    model, solution = candidate.model, candidate.solution
    deviances = solution.problem.weights * compute_deviances(search.counts, solution.mean, model.trials)
    is_filled = solution.variance >= _MIN_VARIANCE
    chi2 = solution.loss - deviances[~is_filled].sum()
    degrees_of_freedom = np.count_nonzero(is_filled) - len(model.free_rows) - len(model.terms)
    if not 0 < degrees_of_freedom < chi2:
        return candidate.score, 1.0, candidate
    factor = float(chi2 / degrees_of_freedom)
    change = (
        degrees_of_freedom * (1 + math.log(factor))
        - chi2
        + (_DISPERSION_COST if model.dispersion == 1 else 2)
    )
    return (candidate.score + change, factor, candidate) if change < 0 else (candidate.score, 1.0, candidate)
