"""P-values, kept as logarithms, and their correction for several trials."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

import numpy as np
from scipy import special

from hepad.core.types import Array

Verdict = Literal["discovery", "evidence", "none", "invalid"]
TIE = 1 - 1e-9  # a toy as extreme as the data counts, whatever the rounding


@dataclass(frozen=True)
class PValue:
    log_p: float  # p itself underflows beyond 38 sigma
    relative_error: float = 0.0  # from the number of toys
    is_bound: bool = False  # the true p-value is this or smaller

    @property
    def p(self) -> float:
        """The p-value, which underflows to 0 beyond 38 sigma."""
        return math.exp(self.log_p)

    @property
    def z(self) -> float:
        """The one-sided significance; 0 for p of one half or more."""
        return max(0.0, -float(special.ndtri_exp(self.log_p)))

    @property
    def verdict(self) -> Verdict:
        """The verdict: "discovery" from 5 sigma, "evidence" from 3 sigma, else "none"."""
        return "discovery" if self.z >= 5 else "evidence" if self.z >= 3 else "none"


def convert_z_to_p(z: float) -> PValue:
    """Return the one-sided p-value of the significance `z`."""
    return PValue(float(special.log_ndtr(-z)))


def compute_count_significance(
    observed: Array | float, expected: Array | float, error: Array | float
) -> Array:
    """Return the signed significance of the count `observed` over a background of `expected` +- `error`.

    It is the likelihood ratio of a background that a control region measures (ATL-PHYS-PUB-2020-025).
    """
    expected = np.maximum(expected, 1e-100)
    ratio = expected / np.maximum(np.square(error), 1e-9 * expected)  # of the control region to the window
    null = (observed + ratio * expected) / (1 + ratio)
    change = np.maximum(null / expected - 1, -1 + 1e-15)
    # The control region's deviance, in a form that keeps its precision when `ratio` is large.
    q0 = 2 * (special.kl_div(observed, null) + ratio * expected * (change - np.log1p(change)))
    return np.sign(observed - expected) * np.sqrt(np.maximum(q0, 0))


def compute_union_bound(local: PValue, trial_count: int) -> PValue:
    """Return the upper bound on the probability that any of `trial_count` tests reaches `local`."""
    return PValue(min(0.0, local.log_p + math.log(trial_count)), is_bound=True)


def estimate_p_value(exceedance_count: int, toys: int) -> PValue:
    """Return the p-value when `exceedance_count` of `toys` are as extreme as the data.

    The data count as one more toy, which makes it valid for any number of toys.
    """
    p = (exceedance_count + 1) / (toys + 1)
    return PValue(math.log(p), math.sqrt((1 - p) / (exceedance_count + 1)), is_bound=exceedance_count == 0)


def estimate_tail_probability(statistics: Array, statistic: float) -> PValue:
    """Return the p-value of `statistic` among the toys' `statistics`."""
    return estimate_p_value(int(np.count_nonzero(statistics >= statistic * TIE)), len(statistics))


def apply_sidak_correction(tests: Sequence[PValue], weights: Sequence[float]) -> tuple[int, PValue]:
    """Return the index and value of the smallest corrected p-value among `tests`.

    Entry i has the trials factor `sum(weights) / weights[i]`. Sidak's rule is exact for independent tests and
    conservative for positively correlated ones. In the tail it is Bonferroni's, which holds for any.
    """
    corrected = [
        _correct_for_trials(test.log_p, sum(weights) / weight)
        for test, weight in zip(tests, weights, strict=True)
    ]
    best = corrected.index(min(corrected))
    return best, PValue(corrected[best], tests[best].relative_error, tests[best].is_bound)


def _correct_for_trials(log_p: float, trials: float) -> float:
    if log_p < -30:
        return log_p + math.log(trials)
    return float(math.log(-special.expm1(special.xlog1py(trials, -math.exp(log_p)))))


def compute_log_gamma_tail(shape: int, value: float) -> float:
    """Return ln P(the sum of `shape` unit exponentials >= `value`): Fisher's combination of p-values."""
    if value <= 0:
        return 0.0
    return float(special.logsumexp([k * math.log(value) - math.lgamma(k + 1) for k in range(shape)])) - value
