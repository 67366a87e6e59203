"""Weighted distance correlation (DisCo, arXiv:2001.05310) and its gradient, exactly and in O(n log n).

With B the double-centred matrix of |y_i - y_j|, let g_i = sum_j w_j sign(x_i - x_j) B_ij. Then
dCov(x, y) = 2 sum_i w_i x_i g_i, and its derivative by x_i is 2 w_i g_i. One sweep in the order of x, with a
Fenwick tree over the ranks of y, gives every g_i.
"""

import numpy as np
import torch

from hepad.core.kernel import inline_kernel, kernel
from hepad.core.types import Array


def compute_disco(x: torch.Tensor, y: torch.Tensor, weights: torch.Tensor | None = None) -> torch.Tensor:
    """Return dCov(x, y) / sqrt(dCov(x, x) dCov(y, y)) for the vectors `x` and `y`, or 0 if one is constant.

    `weights` has one entry an event, and defaults to equal weights. The result is differentiable in `x`.
    """
    a, b = (values.detach().cpu().numpy().astype(float) for values in (x, y))
    w = np.ones(len(a)) if weights is None else weights.detach().cpu().numpy().astype(float)
    value, gradient = _compute_correlation(a - a.mean(), b - b.mean(), w / w.sum(), a.argsort(), b.argsort())
    x = x if x.is_floating_point() else x.double()
    return value + (x - x.detach()) @ torch.from_numpy(gradient).to(x)


@kernel
def _compute_signed_sums(x: Array, order: Array, values: Array) -> Array:
    """sum_j sign(x_i - x_j) values_j, for every i."""
    out, total, below, start = np.empty(len(x)), values.sum(), 0.0, 0
    while start < len(x):
        stop, tied = start + 1, values[order[start]]
        while stop < len(x) and x[order[stop]] == x[order[start]]:
            tied += values[order[stop]]
            stop += 1
        for k in range(start, stop):
            out[order[k]] = 2 * below + tied - total
        below, start = below + tied, stop
    return out


@inline_kernel
def _sum_tree_distances(tree: Array, rank: int, y: float, weight: float, moment: float) -> float:
    """sum w_j |y - y_j| over the points in the tree, whose sums of w and w y are `weight` and `moment`."""
    weight_below = moment_below = 0.0
    while rank > 0:
        weight_below, moment_below = weight_below + tree[rank, 0], moment_below + tree[rank, 1]
        rank &= rank - 1
    return y * (2 * weight_below - weight) - (2 * moment_below - moment)


@kernel
def _sum_distances_below(x: Array, y: Array, w: Array, x_order: Array, y_order: Array) -> Array:
    """sum_j w_j |y_i - y_j| over x_j < x_i, plus half of that over x_j = x_i."""
    n = len(x)
    rank, tree, out = np.empty(n, np.int64), np.zeros((n + 1, 2)), np.empty(n)
    for k in range(n):
        rank[y_order[k]] = k
    weight, moment, start = 0.0, 0.0, 0
    while start < n:
        stop = start + 1
        while stop < n and x[x_order[stop]] == x[x_order[start]]:
            stop += 1
        for i in x_order[start:stop]:
            out[i] = _sum_tree_distances(tree, rank[i], y[i], weight, moment)
        for i in x_order[start:stop]:
            weight, moment, node = weight + w[i], moment + w[i] * y[i], rank[i] + 1
            while node <= n:
                tree[node, 0] += w[i]
                tree[node, 1] += w[i] * y[i]
                node += node & -node
        if stop - start > 1:
            for i in x_order[start:stop]:
                out[i] = (out[i] + _sum_tree_distances(tree, rank[i], y[i], weight, moment)) / 2
        start = stop
    return out


@kernel
def _compute_marginals(x: Array, w: Array, order: Array) -> tuple[Array, Array]:
    """sum_j w_j sign(x_i - x_j) and sum_j w_j |x_i - x_j|."""
    signs = _compute_signed_sums(x, order, w)
    return signs, x * signs - _compute_signed_sums(x, order, w * x)


@kernel
def _compute_gradient(signed: Array, rows: Array, w: Array, x: Array, order: Array, signs: Array) -> Array:
    """2 w_i g_i, from sum_j w_j sign(x_i - x_j) |y_i - y_j| and the row means of |y_i - y_j|."""
    return 2 * w * (signed - (rows - (w * rows).sum()) * signs - _compute_signed_sums(x, order, w * rows))


@kernel
def _compute_correlation(x: Array, y: Array, w: Array, x_order: Array, y_order: Array) -> tuple[float, Array]:
    (x_signs, x_rows), (y_signs, y_rows) = (
        _compute_marginals(x, w, x_order),
        _compute_marginals(y, w, y_order),
    )
    xy = _compute_gradient(
        2 * _sum_distances_below(x, y, w, x_order, y_order) - y_rows, y_rows, w, x, x_order, x_signs
    )
    xx = _compute_gradient(x - (w * x).sum(), x_rows, w, x, x_order, x_signs)
    yy = _compute_gradient(y - (w * y).sum(), y_rows, w, y, y_order, y_signs)
    covariance, x_variance, y_variance = (x * xy).sum(), (x * xx).sum(), (y * yy).sum()
    if x[x_order[0]] == x[x_order[-1]] or y[y_order[0]] == y[y_order[-1]] or x_variance * y_variance <= 0:
        return 0.0, np.zeros(len(x))
    norm = np.sqrt(x_variance * y_variance)
    return covariance / norm, (xy - covariance / x_variance * xx) / norm
