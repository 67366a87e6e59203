"""Poisson and binomial tail probabilities in log space, for use in kernels."""

import math
from typing import Any

from llvmlite import binding
from numba import types
from numba.extending import get_cython_function_address

from hepad.core.kernel import kernel

_MIN_DIRECT_P = 1e-280  # below this SciPy is about to underflow, and a series takes over


def _link_scipy_function(name: str, arguments: int) -> Any:
    """Linked by name rather than by pointer, so that its callers can be cached. Pass a last argument of 0."""
    binding.add_symbol(f"hepad_{name}", get_cython_function_address("scipy.special.cython_special", name))
    return types.ExternalFunction(f"hepad_{name}", types.float64(*[types.float64] * arguments, types.intc))


_gammainc, _gammaincc = _link_scipy_function("gammainc", 2), _link_scipy_function("gammaincc", 2)
_ndtri_exp = _link_scipy_function("ndtri_exp", 1)


@kernel
def compute_normal_z(log_p: float) -> float:
    """Return the one-sided Gaussian significance of the p-value exp(`log_p`)."""
    return -_ndtri_exp(log_p, 0)


@kernel
def compute_log_poisson_tail(count: float, mean: float, excess: bool) -> float:
    """Return ln P(N >= `count`) if `excess`, else ln P(N <= `count`), at `mean`, for a real `count`."""
    p = _gammainc(count, mean, 0) if excess else _gammaincc(count + 1, mean, 0)
    if p > _MIN_DIRECT_P:
        return math.log(p)
    total, term, k = 1.0, 1.0, count
    while term > 1e-16 * total:
        k += 1 if excess else -1
        term *= mean / k if excess else (k + 1) / mean
        total += max(term, 0.0)
    return count * math.log(mean) - mean - math.lgamma(count + 1) + math.log(total)


@kernel
def compute_binomial_tail_ratio(count: int, trials: int, p: float) -> float:
    """Return P(N >= `count`) / P(N = `count`) for `trials` at probability `p`, above the mean."""
    total, term, odds = 1.0, 1.0, p / (1 - p)
    for k in range(count, trials):
        term *= (trials - k) / (k + 1) * odds
        total += term
        if term < 1e-7 * total:
            break
    return total


@kernel
def compute_log_binomial_tail(count: int, trials: int, p: float) -> float:
    """Return ln P(N >= `count`) for `trials` at probability `p`, above the mean."""
    log_combinations = math.lgamma(trials + 1) - math.lgamma(count + 1) - math.lgamma(trials - count + 1)
    first = log_combinations + count * math.log(p) + (trials - count) * math.log1p(-p)
    return first + math.log(compute_binomial_tail_ratio(count, trials, p))
