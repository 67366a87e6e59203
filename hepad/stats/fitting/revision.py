"""The search for the best terms: add them one at a time, then make each early choice again."""

from collections.abc import Collection, Iterable, Sequence
from dataclasses import replace
from itertools import islice

from hepad.stats.fitting.structure import (
    Candidate,
    StructureSearch,
    get_score,
    list_moved_indices,
    select_best,
)
from hepad.stats.fitting.terms import ARTEFACTS, PRIORS, SIGNALS, WIDTHS, Kind, Term

_KINDS = (*SIGNALS, *ARTEFACTS)
_MAX_FLANK_DEFICIT = 30.0  # by which a flank may trail the best, and still be refined
_MAX_REVISIONS = 2
_MAX_EXCHANGED = 3  # terms that are replaced together


def improve_structure(search: StructureSearch, start: Candidate) -> list[Candidate]:
    """Return ever better models, from `start` to the best one that the search reaches."""
    path = [start, *search.add_terms(start, _KINDS)]
    for _ in range(_MAX_REVISIONS):
        revised = _revise_terms(search, path[-1])
        if revised is path[-1]:
            break
        path += [revised, *search.add_terms(revised, _KINDS)]
    return path


def fit_without(
    search: StructureSearch,
    current: Candidate,
    terms: Iterable[Term],
    added_count: int,
    kinds: Collection[Kind] = ARTEFACTS,
) -> Candidate:
    """Return the best model without `terms` of `current`, and with up to `added_count` new `kinds`."""
    reduced = search.refit_structure(current.model.remove_terms(terms), current.solution.link)
    best = [reduced, *islice(search.add_terms(reduced, kinds), added_count)][-1]
    if len(reduced.model.terms) > _MAX_EXCHANGED:  # a distant artefact's change would swamp that of `terms`
        return best
    indices = [index for index, term in enumerate(reduced.model.terms) if term.kind not in SIGNALS]
    return search.refine_terms(best, indices)


def fit_flanks(search: StructureSearch, current: Candidate, peaks: Sequence[Term]) -> list[Candidate]:
    """Return the best models in which a flank of the first of `peaks` is an artefact, and none is a peak.

    The proposals can miss it, since a large artefact changes the whole fit.
    """
    peak = peaks[0]
    rise = peak.position - peak.width
    flanks = [
        Term("step", rise, peak.width / 2, peak.amplitude),
        Term("step", peak.position + peak.width, peak.width / 2, -peak.amplitude),
        Term("turn-on", rise, peak.width, 1.0),
        Term("turn-off", peak.position + peak.width, peak.width / 2, 1.0),
        Term("ramp", peak.position, 0.15, -2 * peak.amplitude),
        Term("kink", peak.position, 0.3, -peak.amplitude * current.model.bin_count / peak.width),
    ]
    reduced = current.model.remove_terms(peaks)
    index = len(reduced.terms)
    models = [replace(reduced, terms=(*reduced.terms, flank)) for flank in flanks if peak.kind == "peak"]
    fits = search.try_models(models, current, search.tune_model)
    moved = sorted((search.move_terms(fit, list_moved_indices(fit.model)) for fit in fits), key=get_score)
    return [
        search.refine_terms(best, [index])
        for best in moved
        if best.score < moved[0].score + _MAX_FLANK_DEFICIT
    ]


def _revise_terms(search: StructureSearch, current: Candidate) -> Candidate:
    """An early term was chosen in a fit that the later ones distorted."""
    for peak in current.model.peaks:
        current = _split_peak(search, current, peak)
    terms = current.model.terms
    if len(terms) > _MAX_EXCHANGED + 1:  # a spectrum with so many terms has real peaks, which only move
        current = select_best(current, [search.refine_terms(current, range(len(terms)))])
        terms = current.model.artefacts
    for term in terms:
        if len(current.model.terms) > 1 or term.kind == "step":
            current = _replace_term(search, current, term)
    if current.model.peaks:
        current = _exchange_terms(search, current, current.model.peaks, ARTEFACTS)
    if 0 < len(current.model.artefacts) <= _MAX_EXCHANGED:
        current = _exchange_terms(search, current, current.model.artefacts, SIGNALS)
    return current


def _split_peak(search: StructureSearch, current: Candidate, peak: Term) -> Candidate:
    """`current`, or a better model with narrower peaks in place of `peak` and the terms within it."""
    inner = [term for term in current.model.terms if abs(term.position - peak.position) < 2 * peak.width]
    is_composite = peak.shape_error > 0 or len(inner) > 1
    if _find_term(current, peak) is None or not is_composite or peak.width < 2 * WIDTHS["peak"].narrowest:
        return current
    options: list[Candidate] = []
    for reduced in search.try_models([current.model.remove_terms(inner)], current, search.tune_model):
        options += islice(search.add_terms(reduced, SIGNALS, peak.width / 1.5), _MAX_EXCHANGED)
        if options and len(inner) > 1:  # the narrow peaks may stand on a pedestal
            options += islice(search.add_terms(options[-1], _KINDS), 2)
    return select_best(current, options)


def _replace_term(search: StructureSearch, current: Candidate, old: Term) -> Candidate:
    """`current`, or a better model in which `old` has been moved, replaced or dropped."""
    if (index := _find_term(current, old)) is None:
        return current
    options = [search.refine_terms(current, [index])]
    without = current.model.remove_terms([current.model.terms[index]])
    for reduced in search.try_models([without], current, search.tune_model):
        if len(without.terms) <= _MAX_EXCHANGED:
            options.append(search.refine_terms(reduced, range(len(without.terms))))
        may_interfere = old.kind == "step" and not current.model.peaks
        options.append(search.add_term(reduced, PRIORS if may_interfere else _KINDS))
    return select_best(current, options)


def _exchange_terms(
    search: StructureSearch,
    current: Candidate,
    terms: Iterable[Term],
    kinds: Collection[Kind],
) -> Candidate:
    """`current`, or a better model without `terms`: with a term of `kinds`, then some of any kind."""
    options: list[Candidate] = []
    for reduced in search.try_models([current.model.remove_terms(terms)], current, search.tune_model):
        first = search.add_term(reduced, kinds)
        options.append(first)
        if first is not reduced:
            options += islice(search.add_terms(first, _KINDS), _MAX_EXCHANGED - 1)
    return select_best(current, options)


def _find_term(current: Candidate, term: Term) -> int | None:
    """The index of `term` in `current`, whose fit may have changed its amplitude since."""
    keys = [(other.kind, other.position) for other in current.model.terms]
    return keys.index((term.kind, term.position)) if (term.kind, term.position) in keys else None
