"""The few further terms that are worth an exact fit, out of a catalogue of thousands."""

import math
from collections.abc import Collection, Iterator
from functools import lru_cache
from typing import NamedTuple

import numpy as np
from scipy import sparse

from hepad.core.types import Array
from hepad.stats.fitting.model import BackgroundModel
from hepad.stats.fitting.quadratic import FLEXIBILITIES, QuadraticModel
from hepad.stats.fitting.solver import Solution
from hepad.stats.fitting.terms import (
    PRIORS,
    WIDTHS,
    Kind,
    Term,
    compute_cost,
    compute_position_range,
    compute_shapes,
    get_sign,
    get_width_range,
)

_MIN_COST_FRACTION = 0.5  # of its cost, by which a term must lower the score in the approximation
_MIN_BEST_FRACTION = 0.15  # of the best proposal's delta chi-square, likewise
_STIFF_LEVEL = 10  # the index of a flexibility that follows no term
_MAX_POSITIONS = 200  # of a shape that spans the spectrum; a fit refines the position afterwards
_MIN_SHAPE = -10.0  # of a turn-on; the approximation fails far earlier


class Proposal(NamedTuple):
    """A further term, with the flexibility that suits it."""

    term: Term
    flexibility: float
    delta_chi2: float  # by which the two lower the score, before the term's cost


class _Catalogue(NamedTuple):
    kind: Kind
    positions: Array
    widths: Array
    shapes: sparse.csr_array | Array  # (term, bin)
    squares: sparse.csr_array | Array


def list_proposals(
    model: BackgroundModel,
    solution: Solution,
    counts: Array,
    kinds: Collection[Kind],
    peak_sign: int,
    max_width: float,
) -> list[Proposal]:
    """Return the terms of `kinds`, up to `max_width`, that may improve the `solution` of `model`."""
    quadratic = QuadraticModel(model, solution)
    allowed = [kind for kind in kinds if kind != "tail" or (model.has_fixed_shape and peak_sign > 0)]
    catalogues = [_build_catalogue(kind, model.bin_count) for kind in allowed if kind in WIDTHS]
    catalogues += [
        catalogue for catalogue in _list_end_catalogues(model, counts) if catalogue.kind in allowed
    ]
    proposals = [
        proposal
        for catalogue in catalogues
        for proposal in _select_terms(quadratic, catalogue, peak_sign, max_width)
    ]
    highest = max((proposal.delta_chi2 for proposal in proposals), default=0)
    proposals = [proposal for proposal in proposals if proposal.delta_chi2 > _MIN_BEST_FRACTION * highest]
    if "gap" in allowed:
        proposals += _propose_empty_interval(model, counts)
    return [
        proposal
        for proposal in proposals
        if proposal.delta_chi2 > _MIN_COST_FRACTION * compute_cost(proposal.term.kind, model.bin_count)
    ]


def find_runs(is_selected: Array) -> list[tuple[int, int]]:
    """Return (first, one past the last) of each run of true values in `is_selected`."""
    changes = np.flatnonzero(np.diff(np.r_[False, is_selected, False])).tolist()
    return list(zip(changes[::2], changes[1::2], strict=True))


def _select_terms(
    quadratic: QuadraticModel, catalogue: _Catalogue, peak_sign: int, max_width: float
) -> Iterator[Proposal]:
    """Yield the best term of `catalogue` at any flexibility, at the present one, and at a low one."""
    kind = catalogue.kind
    if not (catalogue.widths <= max_width).any():
        return
    deltas, amplitudes = quadratic.rate_shapes(
        catalogue.shapes, catalogue.squares, get_sign(kind, peak_sign), PRIORS[kind].scale
    )
    deltas[catalogue.widths > max_width] = -np.inf
    net_deltas = deltas.max(axis=0) - quadratic.scores
    levels = [quadratic.level, int(net_deltas.argmax())]
    # A strong term of the wrong width or position fits poorly, but still explains most of the roughness.
    stiff = min(_STIFF_LEVEL, quadratic.level)
    if deltas[:, stiff].max() > quadratic.scores[stiff] / 2 > 0:
        explained = float(deltas[:, stiff].max() / quadratic.scores[stiff])
        net_deltas[stiff] = max(float(net_deltas[stiff]), explained * quadratic.roughness)
        levels.insert(0, stiff)
    for index, level in {int(deltas[:, level].argmax()): level for level in levels}.items():
        position, width = float(catalogue.positions[index]), float(catalogue.widths[index])
        term = Term(kind, position, width, float(amplitudes[index, level]))
        yield Proposal(term, float(FLEXIBILITIES[level]), float(net_deltas[level]))


def _propose_empty_interval(model: BackgroundModel, counts: Array) -> list[Proposal]:
    """The empty interval that its neighbours rule out most. A fit that ignores it is too bent to rate it."""
    is_covered = np.zeros(model.bin_count, bool)
    for term in model.artefacts:
        is_covered[slice(*term.get_bins(model.bin_count))] |= term.kind == "gap"
    proposals = []
    for low, high in find_runs((counts == 0) | ~model.is_fitted):
        neighbours = np.r_[counts[max(low - 2, 0) : low], counts[high : high + 2]]
        open_count = np.count_nonzero((model.is_fitted & ~is_covered)[low:high])
        if len(neighbours) and open_count:
            missing = float(np.median(neighbours)) * min(int(open_count), len(neighbours)) + 1
            term = Term("gap", (low + high) / 2, float(high - low), -2 - math.log(missing))
            proposals.append(Proposal(term, model.flexibility, 2 * missing))
    return sorted(proposals, key=lambda proposal: proposal.delta_chi2)[-1:]


def _list_end_catalogues(model: BackgroundModel, counts: Array) -> Iterator[_Catalogue]:
    """Yield the terms whose position an end of the spectrum fixes."""
    included = np.flatnonzero(model.included)
    filled = np.flatnonzero(counts * model.included)
    first_bins = [included[0]]
    last_bins = [included[-1]]
    if len(filled) > 1:  # the values may have been clipped before they were binned
        first_bins += [filled[0]] if filled[1] == filled[0] + 1 else []
        last_bins += [filled[-1]] if filled[-2] == filled[-1] - 1 else []
    yield _make_catalogue("underflow", np.add(first_bins, 0.5), np.ones(len(first_bins)), model.bin_count)
    yield _make_catalogue("overflow", np.add(last_bins, 0.5), np.ones(len(last_bins)), model.bin_count)
    widths = np.geomspace(1, get_width_range("turn-on", model.bin_count)[1], 8)
    yield _make_catalogue("turn-on", -3 * widths, widths, model.bin_count)  # a nearly exponential approach
    if not len(model.free_rows):
        yield _make_catalogue("normalisation", np.zeros(1), np.ones(1), model.bin_count)


def _make_catalogue(kind: Kind, positions: Array, widths: Array, bin_count: int) -> _Catalogue:
    shapes = np.maximum(compute_shapes(kind, positions[:, None], widths[:, None], bin_count), _MIN_SHAPE)
    return _Catalogue(kind, positions, widths, shapes, shapes**2)


@lru_cache(maxsize=4 * len(WIDTHS))
def _build_catalogue(kind: Kind, bin_count: int) -> _Catalogue:
    narrowest, widest = get_width_range(kind, bin_count)
    ratio = WIDTHS[kind].ratio
    widths = narrowest * ratio ** np.arange(1 + int(np.log(widest / narrowest) / np.log(ratio)))
    widths = np.unique(widths.round()) if kind == "gap" else widths
    positions = [_list_positions(kind, width, bin_count) for width in widths]
    blocks = []
    for width, centres in zip(widths, positions, strict=True):
        shapes = _make_catalogue(kind, centres, np.full(len(centres), width), bin_count).shapes
        blocks.append(sparse.csr_array(shapes * (np.abs(shapes) > 1e-4)))
    matrix = sparse.vstack(blocks, format="csr")
    all_widths = np.repeat(widths, [len(centres) for centres in positions])
    return _Catalogue(kind, np.concatenate(positions), all_widths, matrix, matrix.power(2))


def _list_positions(kind: Kind, width: float, bin_count: int) -> Array:
    lowest, highest = compute_position_range(kind, width, bin_count)
    match kind:
        case "peak":
            return np.arange(math.ceil(2 * lowest) / 2, highest + 0.1, max(0.5, round(width) / 2))
        case "gap":
            return np.arange(0, bin_count - width + 1, max(1, width // 4)) + width / 2
        case "turn-on":
            return np.arange(-2 * width, highest, max(width, bin_count / _MAX_POSITIONS))
        case _:
            stride = max(1, round(width), bin_count // _MAX_POSITIONS)
            return np.arange(lowest, highest + 0.1, stride)
