"""The choice of a model's flexibility and terms, by one score: -2 ln(marginal likelihood times prior)."""

import math
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from itertools import compress, islice

import numpy as np

from hepad.core.types import Array
from hepad.stats.fitting.model import BackgroundModel
from hepad.stats.fitting.moves import apply_moves, propose_moves
from hepad.stats.fitting.proposals import (
    WIDTHS,
    Proposal,
    QuadraticModel,
    compute_flexibility_cost,
)
from hepad.stats.fitting.solver import FitError, Solution
from hepad.stats.fitting.terms import PRIORS, SHAPE_ERRORS, Kind, Term, compute_cost

# A peak beside a dip may be a signal, so it is no alternative to a peak. It can only replace a step.
ARTEFACTS: tuple[Kind, ...] = tuple(kind for kind in PRIORS if not kind.startswith("peak"))
_PEAKS: tuple[Kind, ...] = ("peak",)
ALL_KINDS = (*_PEAKS, *ARTEFACTS)
MAX_TERMS = 30
_COINCIDENCE_COST = 30.0  # -2 ln(prior) of a step, kink or gap at the very mass of a peak
_MAX_PASSES = 4  # of a fit whose amplitudes and flexibility feed back into it
_MIN_IMPROVEMENT = 0.5  # of the score; a smaller one ends a search
_MAX_MOVES = 8
_MAX_REVISIONS = 2
_MAX_EXCHANGED = 3
_PROPOSAL_FRACTION = 0.5  # of its cost, which a proposal must gain in the approximation to be fitted
_MIN_RELATIVE_DELTA = 0.3  # of the best proposal's, likewise
_FINALIST_COUNT = 2


@dataclass(frozen=True)
class Candidate:
    """A fitted model."""

    model: BackgroundModel
    solution: Solution
    score: float


Fitter = Callable[[BackgroundModel, Array], Candidate]  # from a model and its initial link


@dataclass(frozen=True)
class StructureSearch:
    """Compares models of `counts`. `peak_sign` is 1 in a search for an excess, and -1 for a deficit."""

    counts: Array
    peak_sign: int = 1

    def fit_model(self, model: BackgroundModel, start: Array | None = None) -> Candidate:
        """Fit `model` as it is, from the link `start`. A term of the wrong sign gives an infinite score."""
        solution = model.fit_counts(self.counts, start)
        problem = solution.problem
        wave_count = len(problem.rows) - len(model.free_rows) - len(model.terms)
        # Laplace's approximation integrates over the smooth correction and the bins' shifts.
        score = solution.loss + 2 * np.log(solution.cholesky.diagonal()[:wave_count]).sum()
        score += np.log1p(solution.variance * problem.bin_variance).sum()
        score += compute_flexibility_cost(model, model.flexibility)
        for term in _update_amplitudes(model, solution):
            score += (
                term.compute_cost(solution.mean * model.included)
                if self._has_allowed_sign(term)
                else math.inf
            )
        score += _COINCIDENCE_COST * _count_coincidences(model)
        return Candidate(model, solution, float(score))

    def tune_model(self, model: BackgroundModel, start: Array | None = None) -> Candidate:
        """Fit `model` from the link `start`, with the best flexibility and updated amplitudes."""
        best = candidate = self.fit_model(model, start)
        for _ in range(_MAX_PASSES):
            flexibility = QuadraticModel(candidate.model, candidate.solution).best_flexibility
            terms = _update_amplitudes(candidate.model, candidate.solution)
            old, new = ([term.amplitude for term in entries] for entries in (candidate.model.terms, terms))
            if flexibility == candidate.model.flexibility and np.allclose(old, new, rtol=0.2, atol=0):
                break
            updated = replace(candidate.model, terms=terms, flexibility=flexibility)
            candidate = self.fit_model(updated, candidate.solution.link)
            best = min(candidate, best, key=_get_score)
        return best

    def select_structure(self, model: BackgroundModel) -> list[Candidate]:
        """Return ever better models, from `model` without any term to the best one."""
        path = [self.tune_model(model)]
        path += self.add_terms(path[0], ALL_KINDS)
        for _ in range(_MAX_REVISIONS):
            if (revised := self._revise_terms(path[-1])) is path[-1]:
                break
            path += [revised, *self.add_terms(revised, ALL_KINDS)]
        return path

    def fit_without(self, current: Candidate, terms: Collection[Term], artefact_count: int) -> Candidate:
        """Return the best model with up to `artefact_count` new artefacts in place of `terms`."""
        best = self.drop_reversed_terms(
            self.tune_model(current.model.remove_terms(terms), current.solution.link)
        )
        best = [best, *islice(self.add_terms(best, ARTEFACTS), artefact_count)][-1]
        return self.refine_terms(
            best, [index for index, term in enumerate(best.model.terms) if term.kind != "peak"]
        )

    def drop_reversed_terms(self, current: Candidate) -> Candidate:
        """Return `current` without the terms whose fitted amplitudes have the wrong sign."""
        while not math.isfinite(current.score):
            kept = tuple(filter(self._has_allowed_sign, _update_amplitudes(current.model, current.solution)))
            current = self.tune_model(replace(current.model, terms=kept), current.solution.link)
        return current

    def _has_allowed_sign(self, term: Term) -> bool:
        return term.amplitude * (self.peak_sign if term.kind == "peak" else PRIORS[term.kind].sign) >= 0

    def _revise_terms(self, current: Candidate) -> Candidate:
        """An early term was chosen in a fit that the later ones distorted, so each choice is made again."""
        for peak in current.model.peaks:
            current = self._split_peak(current, peak)
        terms = current.model.terms
        if len(terms) > _MAX_EXCHANGED + 1:  # a spectrum with many terms is one with real peaks
            current = _select_best(current, [self.refine_terms(current, range(len(terms)))])
            terms = current.model.artefacts
        for term in terms:
            if len(current.model.terms) > 1 or term.kind == "step":
                current = self._replace_term(current, term)
        for terms, kinds in ((current.model.peaks, ARTEFACTS), (current.model.artefacts, _PEAKS)):
            if 0 < len(terms) <= _MAX_EXCHANGED and set(terms) <= set(current.model.terms):
                current = self._exchange_terms(current, terms, kinds, ALL_KINDS)
        return current

    def _exchange_terms(
        self,
        current: Candidate,
        terms: Iterable[Term],
        first_kinds: Collection[Kind],
        further_kinds: Collection[Kind],
        max_width: float = math.inf,
    ) -> Candidate:
        """`current`, or a better model with a few other terms in place of `terms`."""
        options = []
        for reduced in self._try_models([current.model.remove_terms(terms)], current):
            first = self.add_term(reduced, first_kinds, max_width)
            further = self.add_terms(first, further_kinds, max_width) if first is not reduced else ()
            options += [first, *islice(further, _MAX_EXCHANGED - 1)]
        return _select_best(current, options)

    def add_terms(
        self, current: Candidate, kinds: Collection[Kind], max_width: float = math.inf
    ) -> Iterator[Candidate]:
        while len(current.model.terms) < MAX_TERMS:
            if (extended := self.add_term(current, kinds, max_width)) is current:
                return
            yield (current := extended)

    def _split_peak(self, current: Candidate, peak: Term) -> Candidate:
        """`current`, or a better model with narrower peaks in place of `peak` and the terms within it."""
        is_inner = [abs(term.position - peak.position) < 2 * peak.width for term in current.model.terms]
        if (
            peak.position not in [term.position for term in current.model.peaks]
            or peak.width < 2 * WIDTHS["peak"][0]
            or not (peak.shape_error or sum(is_inner) > 1)
        ):
            return current
        return self._exchange_terms(
            current, compress(current.model.terms, is_inner), _PEAKS, _PEAKS, peak.width / 1.5
        )

    def _replace_term(self, current: Candidate, old: Term) -> Candidate:
        """`current`, or a better model in which `old` has been moved, replaced or dropped."""
        index = [(term.kind, term.position) for term in current.model.terms].index((old.kind, old.position))
        options = [self.refine_terms(current, [index])]
        for reduced in self._try_models([current.model.remove_terms([current.model.terms[index]])], current):
            options.append(self.add_term(reduced, PRIORS if old.kind == "step" else ALL_KINDS))
        return _select_best(current, options)

    def add_term(self, current: Candidate, kinds: Collection[Kind], max_width: float = math.inf) -> Candidate:
        """Return `current` with the best further term of `kinds`; or `current`, if none lowers the score."""
        models = [
            replace(current.model, terms=(*current.model.terms, term), flexibility=flexibility)
            for term, flexibility, delta_chi2 in self._list_proposals(current, kinds, max_width)
            if delta_chi2 > _PROPOSAL_FRACTION * compute_cost(term.kind, current.model.bin_count)
        ]
        indices = [len(current.model.terms)]
        moved = [
            self._move_terms(fit, indices, 2) for fit in self._try_models(models, current, self.fit_model)
        ]
        tuned = [fit for start in moved for fit in self._try_models([start.model], start)]
        finalists = sorted(tuned, key=_get_score)[:_FINALIST_COUNT]
        return _select_best(current, [self.refine_terms(finalist, indices) for finalist in finalists])

    def refine_terms(self, current: Candidate, indices: Sequence[int]) -> Candidate:
        """Return `current` with the best positions, widths and shape errors of its terms at `indices`."""
        best = self._move_terms(current, indices)
        for index in indices:
            best = self._select_shape_error(best, index)
        return min([best, *self._try_models([best.model], best)], key=_get_score)

    def _move_terms(
        self, current: Candidate, indices: Sequence[int], step_count: int = _MAX_MOVES
    ) -> Candidate:
        """Gauss-Newton steps, each halved until it lowers the score."""
        for _ in range(step_count):
            model = replace(current.model, terms=_update_amplitudes(current.model, current.solution))
            steps, delta_chi2 = propose_moves(model, current.solution, indices)
            if delta_chi2 < _MIN_IMPROVEMENT:
                break
            moved = (apply_moves(model, indices, steps / 3**count) for count in range(3))
            fits = self._try_models(moved, current, self.fit_model)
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
            for candidate in self._try_models(
                [replace(latest.model, terms=tuple(terms))], latest, self.fit_model
            ):
                latest = self._move_terms(candidate, [index])
                best = min(best, latest, key=_get_score)
            if best is not latest and error < best.model.terms[index].shape_error:
                break
        return best

    def _try_models(
        self, models: Iterable[BackgroundModel], current: Candidate, fit: Fitter | None = None
    ) -> Iterator[Candidate]:
        """Yield each of `models` whose fit converges to amplitudes of the right sign."""
        for model in models:
            with suppress(FitError):
                candidate = (fit or self.tune_model)(model, current.solution.link)
                if math.isfinite(candidate.score):
                    yield candidate

    def _list_proposals(
        self, current: Candidate, kinds: Collection[Kind], max_width: float
    ) -> list[Proposal]:
        model = current.model
        quadratic = QuadraticModel(model, current.solution)
        proposals = quadratic.propose_terms(
            [kind for kind in kinds if kind in WIDTHS], self.peak_sign, max_width
        )
        terms = [term for term in _list_fixed_terms(model, self.counts) if term.kind in kinds]
        proposals += quadratic.rate_terms(terms)
        highest = max((proposal.delta_chi2 for proposal in proposals), default=0)
        return [proposal for proposal in proposals if proposal.delta_chi2 > _MIN_RELATIVE_DELTA * highest]


def _select_best(current: Candidate, options: Iterable[Candidate]) -> Candidate:
    best = min(options, key=lambda option: option.score, default=current)
    return best if best.score < current.score - _MIN_IMPROVEMENT else current


def _count_coincidences(model: BackgroundModel) -> int:
    """The artefacts in the interior of `model` whose bins hold the centre of a peak."""
    spans = [term.get_bins(model.bin_count) for term in model.artefacts if PRIORS[term.kind].position_count]
    return sum(any(low < peak.position < high for peak in model.peaks) for low, high in spans)


def _get_score(candidate: Candidate) -> float:
    return candidate.score


def _update_amplitudes(model: BackgroundModel, solution: Solution) -> tuple[Term, ...]:
    amplitudes = solution.coefficients[len(solution.coefficients) - len(model.terms) :].tolist()
    return tuple(replace(term, amplitude=value) for term, value in zip(model.terms, amplitudes, strict=True))


def _list_fixed_terms(model: BackgroundModel, counts: Array) -> Iterator[Term]:
    """Yield the terms whose position the bins or the counts fix: at the ends, and in empty intervals."""
    included = np.flatnonzero(model.included)
    filled = np.flatnonzero(counts * model.included)
    yield Term("underflow", included[0] + 0.5, 1.0)
    yield Term("overflow", included[-1] + 0.5, 1.0)
    if len(filled) > 1:  # a spectrum that was clipped before it was binned
        if filled[-1] < included[-1] and filled[-2] == filled[-1] - 1:
            yield Term("overflow", filled[-1] + 0.5, 1.0)
        if filled[0] > included[0] and filled[1] == filled[0] + 1:
            yield Term("underflow", filled[0] + 0.5, 1.0)
    for width in np.geomspace(1, max(model.bin_count / 4, 1), 6).tolist():  # an exponential approach
        yield Term("turn-on", -3 * width, width)
    if not len(model.free_rows):
        yield Term("normalisation", 0.0, 1.0)
    for low, high in find_runs(counts == 0):
        yield Term("gap", (low + high) / 2, float(high - low))


def find_runs(is_selected: Array) -> list[tuple[int, int]]:
    """Return (first, one past the last) of each run of true values in `is_selected`."""
    changes = np.flatnonzero(np.diff(np.r_[False, is_selected, False])).tolist()
    return list(zip(changes[::2], changes[1::2], strict=True))
