"""A spectrum of format version 1, which stored its candidate terms and not its fit."""

import numpy as np
from numpy.typing import NDArray
from scipy import special

from hepad.migration import JsonObject

_LOG_ZERO = -700.0
_TERM_PENALTY = 1.0  # in ln L, as released
_MAX_ITERATIONS = 200


def add_background_model(spectrum: JsonObject) -> JsonObject:
    """Return `spectrum` with the order that the release chose, and with the fit of that order."""
    observed = np.array(spectrum["observed"], float)
    masked = spectrum.get("excluded")
    offset = np.array(spectrum["offset"], float)
    is_fitted = (offset > _LOG_ZERO) & ~np.array(masked or False, bool)
    basis = np.array(spectrum["basis"], float).reshape(-1, len(observed))
    trials = np.array(spectrum["trials"], float)
    fitted_trials = trials[is_fitted] if len(trials) else None
    orders = range(spectrum["min_terms"], len(basis) + 1)
    fits = {
        order: _fit_counts(observed[is_fitted], offset[is_fitted], basis[:order, is_fitted], fitted_trials)
        for order in orders
    }
    order = max(orders, key=lambda order: fits[order][0] - _TERM_PENALTY * order)
    expected = np.zeros(len(observed))
    expected[is_fitted] = fits[order][1]
    model = {key: spectrum[key] for key in ("axes", "offset", "trials")}
    model |= {"kind": spectrum["background"], "basis": basis[:order].tolist(), "masked": masked}
    return {"model": model, "observed": spectrum["observed"], "expected": expected.tolist()}


def _fit_counts(
    counts: NDArray, offset: NDArray, basis: NDArray, trials: NDArray | None
) -> tuple[float, NDArray]:
    """The highest ln L and its mean, by Newton's method; binomial if there are `trials`."""

    def evaluate_link(link: NDArray) -> tuple[float, NDArray, NDArray]:
        if trials is None:
            mean = np.exp(np.minimum(link, 100))
            return counts @ link - mean.sum(), mean, mean
        mean = trials * special.expit(link)
        return counts @ link - trials @ np.logaddexp(0, link), mean, mean * special.expit(-link)

    link = offset
    value, mean, variance = evaluate_link(link)
    for _ in range(_MAX_ITERATIONS if len(basis) else 0):
        step = np.linalg.lstsq((basis * variance) @ basis.T, basis @ (counts - mean))[0] @ basis
        if variance @ step**2 < 1e-9:
            break
        while evaluate_link(link + step)[0] < value - 1e-13 * abs(value):
            step /= 2
        link = link + step
        value, mean, variance = evaluate_link(link)
    return value, mean
