"""Models of one spectrum, compared by one score: -2 ln(marginal likelihood times prior)."""

import math
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from itertools import permutations

import numpy as np

from hepad.core.types import Array
from hepad.stats.fitting.model import BackgroundModel
from hepad.stats.fitting.moves import apply_moves, propose_moves
from hepad.stats.fitting.proposals import list_proposals
from hepad.stats.fitting.quadratic import QuadraticModel, compute_flexibility_cost
from hepad.stats.fitting.solver import FitError, Solution
from hepad.stats.fitting.terms import SHAPE_ERRORS, Kind, Term, get_sign, get_width_range

_COINCIDENCE_COST = 30.0  # -2 ln(prior) of a step, kink or gap that coincides with a peak
_MIN_IMPROVEMENT = 0.5  # of the score; a smaller one ends a search
_MAX_TERMS = 30
_MAX_PASSES = 4  # of a fit whose amplitudes and flexibility feed back into it
_MAX_MOVES = 8
_MAX_JOINT_TERMS = 3
_FINALIST_COUNT = 2


@dataclass(frozen=True)
class Candidate:
    """A fitted model."""

    model: BackgroundModel
    solution: Solution
    score: float


@dataclass(frozen=True)
class StructureSearch:
    """Fits models to `counts`. `peak_sign` is 1 in a search for an excess, and -1 for a deficit."""

    counts: Array
    peak_sign: int = 1

    def fit_model(self, model: BackgroundModel, start: Array | None = None) -> Candidate:
        """Fit `model` as it is, from the link `start`. A term of the wrong sign gives an infinite score."""
        solution = model.fit_counts(self.counts, start)
        terms = _update_amplitudes(model, solution)
        if not all(map(self._has_allowed_sign, terms)):
            return Candidate(model, solution, math.inf)
        # Laplace's approximation integrates over the smooth correction and the bins' shifts.
        wave_count = len(solution.coefficients) - len(model.free_rows) - len(terms)
        score = solution.loss + solution.compute_log_volume(wave_count)
        score += np.log1p(solution.variance * solution.problem.bin_variance).sum()
        score += compute_flexibility_cost(model, model.flexibility)
        score += sum(term.compute_cost(model.edges, solution.mean * model.included) for term in terms)
        score += _COINCIDENCE_COST * _count_coincidences(model)
        return Candidate(model, solution, float(score))

    def tune_model(self, model: BackgroundModel, start: Array | None = None) -> Candidate:
        """Fit `model` from the link `start`, with the best flexibility and updated amplitudes."""
        best = latest = self.fit_model(model, start)
        with suppress(FitError):
            for _ in range(_MAX_PASSES):
                flexibility = QuadraticModel(latest.model, latest.solution).best_flexibility
                terms = _update_amplitudes(latest.model, latest.solution)
                pairs = zip(terms, latest.model.terms, strict=True)
                is_settled = all(
                    math.isclose(new.amplitude, old.amplitude, rel_tol=0.2) for new, old in pairs
                )
                if is_settled and flexibility == latest.model.flexibility:
                    break
                updated = replace(latest.model, terms=terms, flexibility=flexibility)
                latest = self.fit_model(updated, latest.solution.link)
                best = min(latest, best, key=get_score)
        return best

    def try_models(
        self,
        models: Iterable[BackgroundModel],
        current: Candidate,
        fit: Callable[[BackgroundModel, Array], Candidate],
    ) -> Iterator[Candidate]:
        """Yield the `fit` of each of `models` that converges from `current`, with terms of the right sign."""
        for model in models:
            with suppress(FitError):
                candidate = fit(model, current.solution.link)
                if math.isfinite(candidate.score):
                    yield candidate

    def refit_structure(self, model: BackgroundModel, start: Array | None = None) -> Candidate:
        """Tune `model` from the link `start`, without those terms whose amplitudes get the wrong sign."""
        current = self.tune_model(model, start)
        while not math.isfinite(current.score):
            kept = tuple(filter(self._has_allowed_sign, _update_amplitudes(current.model, current.solution)))
            current = self.tune_model(replace(current.model, terms=kept), current.solution.link)
        return current

    def add_terms(
        self, current: Candidate, kinds: Collection[Kind], max_width: float = math.inf
    ) -> Iterator[Candidate]:
        """Yield `current` with one more term at a time, as `add_term` chooses it, until none pays."""
        while len(current.model.terms) < _MAX_TERMS:
            extended = self.add_term(current, kinds, max_width)
            if extended is current:
                return
            yield extended
            current = extended

    def add_term(self, current: Candidate, kinds: Collection[Kind], max_width: float = math.inf) -> Candidate:
        """Return `current` with the best further term of `kinds`; or `current`, if none lowers the score."""
        model = current.model
        proposals = list_proposals(model, current.solution, self.counts, kinds, self.peak_sign, max_width)
        models = [replace(model, terms=(*model.terms, p.term), flexibility=p.flexibility) for p in proposals]
        indices = [len(model.terms)]
        moved = [
            self.move_terms(fit, list_moved_indices(fit.model), 2)
            for fit in self.try_models(models, current, self.fit_model)
        ]
        finalists = sorted(map(self._retune, moved), key=get_score)[:_FINALIST_COUNT]
        return select_best(current, [self.refine_terms(finalist, indices) for finalist in finalists])

    def refine_terms(self, current: Candidate, indices: Sequence[int]) -> Candidate:
        """Return `current` with the best positions, widths and shape errors of its terms at `indices`."""
        best = self.move_terms(current, indices)
        for index in indices:
            best = self._select_shape_error(best, index)
        return self._retune(best) if indices else best

    def _retune(self, current: Candidate) -> Candidate:
        return min([current, *self.try_models([current.model], current, self.tune_model)], key=get_score)

    def _has_allowed_sign(self, term: Term) -> bool:
        return term.amplitude * get_sign(term.kind, self.peak_sign) >= 0

    def move_terms(
        self, current: Candidate, indices: Sequence[int], step_count: int = _MAX_MOVES
    ) -> Candidate:
        """Return `current` after up to `step_count` Gauss-Newton steps of its terms at `indices`."""
        for _ in range(step_count):
            model = replace(current.model, terms=_update_amplitudes(current.model, current.solution))
            steps, delta_chi2 = propose_moves(model, current.solution, indices)
            if delta_chi2 < _MIN_IMPROVEMENT:
                break
            moved = (apply_moves(model, indices, steps / 3**count) for count in range(3))
            fits = self.try_models(moved, current, self.fit_model)
            if (improved := next((fit for fit in fits if fit.score < current.score), None)) is None:
                break
            current = improved
        return current

    def _select_shape_error(self, current: Candidate, index: int) -> Candidate:
        """A smaller error needs a more precise shape, so the term moves again at each."""
        best = latest = current
        for error in reversed(SHAPE_ERRORS):
            terms = list(latest.model.terms)
            if error == terms[index].shape_error:
                continue
            terms[index] = replace(terms[index], shape_error=error)
            for fit in self.try_models([replace(latest.model, terms=tuple(terms))], latest, self.fit_model):
                latest = self.move_terms(fit, [index])
                best = min(best, latest, key=get_score)
            if error < best.model.terms[index].shape_error:
                break
        return best


def list_moved_indices(model: BackgroundModel) -> range:
    """Return the indices of the terms that move when `model` gets its last one: all, if they are few."""
    count = len(model.terms)
    return range(0 if count <= _MAX_JOINT_TERMS else count - 1, count)


def get_score(candidate: Candidate) -> float:
    """Return the score of `candidate`, as a key for sorting."""
    return candidate.score


def select_best(current: Candidate, options: Iterable[Candidate]) -> Candidate:
    """Return the best of `options` if it improves on `current` by more than rounding, and else `current`."""
    best = min(options, key=get_score, default=current)
    return best if best.score < current.score - _MIN_IMPROVEMENT else current


def _count_coincidences(model: BackgroundModel) -> int:
    """The interior artefacts of `model` that hold the centre of a peak, or are the second to touch one.

    A step up that a step down soon follows is a peak itself, and counts too.
    """
    spans = [term.get_bins(model.bin_count) for term in model.artefacts if term.is_interior]
    count = sum(any(low < peak.position < high for peak in model.peaks) for low, high in spans)
    for first, last in (peak.get_bins(model.bin_count) for peak in model.peaks):
        count += max(sum(low < last and first < high for low, high in spans) - 1, 0)
    max_distance = 2 * get_width_range("peak", model.bin_count)[1]
    for up, down in permutations([term for term in model.terms if term.kind == "step"], 2):
        count += up.amplitude > 0 > down.amplitude and 0 < down.position - up.position < max_distance
    return count


def _update_amplitudes(model: BackgroundModel, solution: Solution) -> tuple[Term, ...]:
    amplitudes = solution.coefficients[len(solution.coefficients) - len(model.terms) :].tolist()
    return tuple(replace(term, amplitude=value) for term, value in zip(model.terms, amplitudes, strict=True))
