"""The choice of a whole model for a spectrum: its terms, its flexibility and its dispersion."""

import math
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from hepad.stats.fitting.model import BackgroundModel
from hepad.stats.fitting.revision import improve_structure
from hepad.stats.fitting.solver import compute_deviances
from hepad.stats.fitting.structure import Candidate, StructureSearch

_DISPERSION_COST = 10.0  # -2 ln(prior) of counts that vary more than those of independent events
_MIN_VARIANCE = 3.0  # of a count whose deviance has about a chi-square distribution


class _Profile(NamedTuple):
    """The dispersion that suits a fit best, and the score there on the scale of a dispersion of 1."""

    score: float
    dispersion: float


def select_model(search: StructureSearch, model: BackgroundModel) -> Candidate:
    """Return `model` with the structure that best describes the counts of `search`.

    Repeated or weighted events make every bin fluctuate more. One dispersion then describes the counts better
    than many peaks do, and the search is repeated with it.
    """
    path = improve_structure(search, search.tune_model(model))
    best = min(path, key=lambda candidate: _profile_dispersion(search, candidate).score)
    dispersion = _profile_dispersion(search, best).dispersion
    if dispersion == 1:
        return best
    best = improve_structure(search, search.tune_model(replace(model, dispersion=dispersion)))[-1]
    # The first estimate may have come from a poor structure.
    updated = replace(best.model, dispersion=_profile_dispersion(search, best).dispersion)
    start = search.refit_structure(updated, best.solution.link)
    return improve_structure(search, search.refine_terms(start, range(len(start.model.terms))))[-1]


def _profile_dispersion(search: StructureSearch, candidate: Candidate) -> _Profile:
    model = candidate.model
    solution = candidate.solution
    deviances = solution.problem.weights * compute_deviances(search.counts, solution.mean, model.trials)
    is_filled = solution.variance >= _MIN_VARIANCE
    chi2 = model.dispersion * (solution.loss - deviances[~is_filled].sum())
    degrees_of_freedom = np.count_nonzero(is_filled) - len(model.free_rows) - len(model.terms)
    if 0 < degrees_of_freedom < chi2:
        dispersion = float(chi2 / degrees_of_freedom)
        change = degrees_of_freedom * (1 + math.log(dispersion)) - chi2 + _DISPERSION_COST
        if change < 0:
            return _Profile(candidate.score + change, dispersion)
    return _Profile(candidate.score, 1.0)
