"""The background that the other bins predict in a window."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from hepad.core.types import Array
from hepad.stats.fitting.model import LOG_ZERO, BackgroundModel
from hepad.stats.fitting.solver import Problem, Solution, compute_mean, compute_variance, solve_problem
from hepad.stats.fitting.terms import SIGNALS, Term


@dataclass(frozen=True)
class BackgroundFit:
    """A fit without the excess windows, evaluated in every bin. Masked bins hold zero."""

    expected: Array
    error: Array
    shifts: Array  # (parameter, bin): the part of `error` that is correlated between bins
    model_error: float = 0.0  # the part of the window's error that is not the fit's

    def integrate_bins(self, selected: Array) -> tuple[float, float]:
        """Return the sum of `expected` over the bins where `selected` is true, and its error."""
        shifts = self.shifts.reshape(-1, len(self.expected))[:, selected]
        uncorrelated = np.sum(self.error[selected] ** 2) - np.sum(shifts**2)
        variance = max(uncorrelated, 0) + np.sum(shifts.sum(axis=1) ** 2)
        return float(self.expected[selected].sum()), float(np.sqrt(variance))

    def add_window_error(self, inside: Array, error: float) -> BackgroundFit:
        """Return the fit with a further `error` of the sum of the bins where `inside` is true.

        The correlated errors of the window merge into one, and those of the other bins become independent.
        """
        expected, fit_error = self.integrate_bins(inside)
        shift = inside * self.expected * np.hypot(fit_error, error) / max(expected, 1e-300)
        return BackgroundFit(self.expected, np.where(inside, shift, self.error), shift[None], error)


def compute_peak_link(model: BackgroundModel, solution: Solution, peaks: Sequence[Term]) -> Array:
    """Return what `peaks` add to the link in the `solution` of `model`, with their share of the shifts."""
    problem = solution.problem
    first = len(problem.rows) - len(model.terms)
    indices = [first + model.terms.index(peak) for peak in peaks]
    shifts = solution.link - problem.offset - solution.coefficients @ problem.rows
    share = replace(model, terms=tuple(peaks)).compute_bin_variance() / (problem.bin_variance + 1e-300)
    return solution.coefficients[indices] @ problem.rows[indices] + share * shifts


def build_sideband_problem(model: BackgroundModel, inside: Array, peaks: Sequence[Term]) -> Problem:
    """Return the likelihood of `model` with only the fixed tails of `peaks`, where `inside` is false."""
    problem = model.remove_terms(peaks).build_problem()
    tails = sum(
        (peak.amplitude * peak.compute_shape(model.bin_count) for peak in peaks), np.zeros(len(inside))
    )
    bin_variance = np.where(inside, problem.bin_variance, model.compute_bin_variance())
    return problem._replace(offset=problem.offset + tails * ~inside, bin_variance=bin_variance)


def predict_bins(
    model: BackgroundModel,
    counts: Array,
    inside: Array,
    peaks: Sequence[Term] = (),
    start: Array | None = None,
) -> BackgroundFit:
    """Return `model`, fitted to `counts` without the bins where `inside` is true, in all bins.

    `peaks` are the terms under test: their tails stay in the fit with fixed amplitudes, and are no part of
    the background. The other peaks are part of it only where `inside` is true. `start` is an initial link.
    """
    background = model.remove_terms(peaks)
    problem = build_sideband_problem(model, inside, peaks)
    if (problem.weights * counts)[
        ~inside
    ].any():  # else nothing constrains the fit, so it takes the window too
        problem = problem._replace(weights=problem.weights * ~inside)
    solution = solve_problem(problem, counts, start)
    link = model.offset + solution.coefficients @ problem.rows
    bin_shifts = (solution.link - link - problem.offset + model.offset) / (problem.bin_variance + 1e-300)
    link += bin_shifts * model.remove_terms(model.peaks).compute_bin_variance()
    first = len(problem.rows) - len(background.terms)
    rows = problem.rows.copy()
    for index, term in enumerate(background.terms, first):
        if term.kind in SIGNALS:
            link -= ~inside * solution.coefficients[index] * rows[index]
            rows[index] *= inside
    expected = compute_mean(link, model.trials)
    slope = compute_variance(expected, model.trials)
    variance = (model.dispersion - 1) * slope
    if len(model.trials):  # a window's trials include the signal, so scale its failures by the odds
        odds = np.exp(np.minimum(link, 40))
        failures = model.trials - counts
        expected = np.where(inside, np.maximum(failures, 0.5) * odds, expected)
        slope = np.where(inside, expected, slope)
        variance = variance + model.dispersion * odds * expected
    variance = inside * (variance + problem.bin_variance * slope**2)
    is_predicted = (model.included | inside) & (model.offset > LOG_ZERO)
    shifts = solution.whiten_rows(rows) * slope * is_predicted
    error = np.sqrt(np.sum(shifts**2, axis=0) + variance * is_predicted)
    return BackgroundFit(expected * is_predicted, error, shifts)
