"""The background model of a box: the uncut spectrum times a smooth efficiency.

A box with few events cannot measure a cubic efficiency, and a free one would cost it a third of its
significance. The events just outside the box have nearly the same efficiency curve, and are many more. So
they set the mean and the width of a Gaussian prior on each coefficient.
"""

from dataclasses import replace

import numpy as np
from scipy import ndimage, special

from hepad.core.types import Array
from hepad.stats.fitting.model import BackgroundModel, compute_polynomials

_TERM_COUNT = 4  # of a cubic
_SHELL_FACTOR = 10  # the events of the shell around a box, over those of the box
_MAX_SHELL_FRACTION = 0.5  # of all events; a larger shell is no neighbourhood
_WIDE_PRIOR = 1.0  # of a coefficient, in log-odds
_MIN_PRIORS = np.array([0.04, 0.02, 0.01])  # from the linear term to the cubic one
_EXTRAPOLATION_ERROR = 0.3  # of a coefficient, from the shell to the box


def compute_orthonormal_polynomials(edges: Array, weights: Array, count: int) -> Array:
    """Return `count` polynomials in ln(mass) as rows, orthonormal for bins `edges` with these `weights`."""
    polynomials = compute_polynomials(edges, count)
    # Some weight in every bin bounds the polynomials in a sparse tail.
    fractions = weights / weights.sum() + 1e-3 / len(weights)
    triangle = np.linalg.qr((polynomials * np.sqrt(fractions)).T, mode="r")
    return np.linalg.solve(triangle.T, polynomials)


def make_box_model(edges: Array, counts: Array, is_masked: Array, is_window: Array) -> BackgroundModel:
    """Return the model, with no terms yet, of the first row of `counts`, which are (distance, bin).

    The priors come from the bins where neither `is_masked` nor `is_window` holds.
    """
    selected, uncut = counts[0], counts.sum(axis=0)
    polynomials = compute_orthonormal_polynomials(edges, uncut, _TERM_COUNT)
    is_ignored = is_masked | ndimage.binary_dilation(is_window)  # with the tails of a peak
    sizes = counts.sum(axis=1).cumsum()
    shell_end = int(sizes.searchsorted((1 + _SHELL_FACTOR) * max(sizes[0], 1))) + 1
    means, widths = np.zeros(_TERM_COUNT - 1), np.full(_TERM_COUNT - 1, _WIDE_PRIOR)
    if sizes[min(shell_end, len(sizes)) - 1] <= _MAX_SHELL_FRACTION * sizes[-1]:
        shell = counts[1:shell_end].sum(axis=0)
        means, errors = _fit_coefficients(edges, shell, uncut - selected, polynomials, is_ignored)
        widths = np.sqrt(_MIN_PRIORS**2 + (_EXTRAPOLATION_ERROR * means) ** 2 + errors**2)
        # Where the box's side bands contradict the shell, they widen the prior.
        measured, errors = _fit_coefficients(edges, selected, uncut, polynomials, is_ignored)
        widths = np.sqrt(np.maximum(widths**2, (measured - means) ** 2 - errors**2))
    return _make_model(edges, selected, uncut, polynomials, means, widths).mask_bins(is_masked)


def _make_model(
    edges: Array, selected: Array, uncut: Array, polynomials: Array, means: Array, widths: Array
) -> BackgroundModel:
    """Return the model whose coefficients of `polynomials`, after the constant, are `means` +- `widths`."""
    offset = special.logit((selected.sum() + 0.5) / (uncut.sum() + 1)) + means @ polynomials[1:]
    model = BackgroundModel("uncut spectrum", (edges,), offset, polynomials, uncut.astype(float))
    # Every free row has the same prior, so its scale sets the width.
    scales = np.r_[1, widths * np.sqrt(model.build_problem().precision[1:])]
    return replace(model, basis=polynomials * scales[:, None])


def _fit_coefficients(
    edges: Array, selected: Array, uncut: Array, polynomials: Array, is_ignored: Array
) -> tuple[Array, Array]:
    """Return the coefficients of `polynomials` after the constant, and their errors, with wide priors."""
    wide = np.full(_TERM_COUNT - 1, _WIDE_PRIOR)
    model = _make_model(edges, selected, uncut, polynomials, 0 * wide, wide).mask_bins(is_ignored)
    solution = model.fit_counts(np.where(is_ignored, 0.0, selected))
    scales = np.r_[1, wide * np.sqrt(solution.problem.precision[1:])]
    errors = np.linalg.norm(solution.whiten_rows(np.diag(scales)), axis=0)
    return (solution.coefficients * scales)[1:], errors[1:]
