"""Gauss-Newton steps of the terms' positions and widths."""

import math
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from hepad.core.types import Array
from hepad.stats.fitting.model import BackgroundModel
from hepad.stats.fitting.solver import Solution
from hepad.stats.fitting.terms import WIDTHS, Term, compute_position_range, get_width_range

_DERIVATIVE_STEP = 0.02
_DAMPING = 2.0  # the precision of a Gaussian prior on each step


def propose_moves(model: BackgroundModel, solution: Solution, indices: Sequence[int]) -> tuple[Array, float]:
    """Return a pair of steps for each term of `model` at `indices`, and the fall of the score to expect.

    `solution` is the fit of `model`. The steps are the argument of `apply_moves`.
    """
    derivatives = np.zeros((2 * len(indices), model.bin_count))
    for row, index in enumerate(indices):
        term = model.terms[index]
        for axis, step in enumerate(_DERIVATIVE_STEP * np.eye(2)):
            up, down = (_move_term(term, sign * step, model.bin_count) for sign in (1, -1))
            change = up.compute_shape(model.bin_count) - down.compute_shape(model.bin_count)
            derivatives[2 * row + axis] = term.amplitude * change / (2 * _DERIVATIVE_STEP)
    weighted = derivatives * solution.information
    followed = weighted @ solution.shifts.T
    hessian = weighted @ derivatives.T - followed @ followed.T
    hessian += np.diag(_DAMPING + 1e-6 * np.sum(weighted * derivatives, axis=1))
    gradient = derivatives @ solution.residual
    steps = np.linalg.solve(hessian, gradient)
    return steps.reshape(-1, 2).clip(-1, 1), float(gradient @ steps)


def apply_moves(model: BackgroundModel, indices: Sequence[int], steps: Array) -> BackgroundModel:
    """Return `model` with its terms at `indices` moved by the rows of `steps`."""
    terms = list(model.terms)
    for index, step in zip(indices, steps, strict=True):
        terms[index] = _move_term(terms[index], step, model.bin_count)
    return replace(model, terms=tuple(terms))


def _move_term(term: Term, step: Array, bin_count: int) -> Term:
    """`step` shifts the two edges of a gap in bins, or else the position in widths and ln(width)."""
    if term.kind not in WIDTHS:
        return term
    first, second = step.tolist()
    if term.kind == "gap":
        return replace(
            term, position=term.position + (first + second) / 2, width=max(term.width + second - first, 0.1)
        )
    narrowest, widest = get_width_range(term.kind, bin_count)
    width = min(max(term.width * math.exp(second / 2), narrowest), widest)
    lowest, highest = compute_position_range(term.kind, width, bin_count)
    position = term.position + first * max(term.width, 0.5)
    return replace(term, position=min(max(position, lowest), highest), width=width)
