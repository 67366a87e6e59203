"""The penalised likelihood: its solver, its toys, and the counts that a result quotes."""

from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import optimize, special
from spectra import DIJET_EDGES, draw_counts, make_dijet_background, make_gaussian, run_search

from hepad.stats.fitting import solver
from hepad.stats.fitting.families import make_smooth_model
from hepad.stats.fitting.quadratic import FLEXIBILITIES, QuadraticModel
from hepad.stats.fitting.structure import StructureSearch
from hepad.stats.fitting.terms import Term
from hepad.stats.fitting.window_scan import WindowScan
from hepad.stats.sampling.windows import select_fitted_spans
from hepad.stats.settings import BumpSettings
from hepad.stats.significance import compute_count_significance, convert_z_to_p


def compute_published_significance(n, b, error):
    """Equation 25 of ATL-PHYS-PUB-2020-025."""
    variance = error**2
    first = special.xlogy(n, n * (b + variance) / (b**2 + n * variance))
    second = b**2 / variance * np.log1p(variance * (n - b) / (b * (b + variance)))
    return np.sign(n - b) * np.sqrt(max(2 * (first - second), 0))


@given(st.integers(0, 10**6), st.floats(0.01, 1e6), st.floats(1e-3, 3))
def test_the_significance_of_a_count_is_the_published_formula(observed, expected, relative_error):
    error = relative_error * expected
    assert compute_count_significance(observed, expected, error) == pytest.approx(
        compute_published_significance(observed, expected, error), rel=1e-5, abs=1e-3
    )


@settings(max_examples=25, deadline=None, derandomize=True)
@given(st.floats(2, 7), st.floats(1400, 7000), st.floats(0.01, 0.08), st.floats(-5, 60), st.integers(0, 999))
def test_the_quoted_counts_give_the_local_significance(log_count, mass, width, strength, seed):
    background = make_dijet_background(DIJET_EDGES, 10**log_count)
    shape = make_gaussian(DIJET_EDGES, mass, width * mass, 1)
    mean = background + strength * np.sqrt(background[shape > 0.05].sum() + 1) * shape
    result = run_search(DIJET_EDGES, draw_counts(np.maximum(mean, 0), seed))
    for test in (result, *result["excesses"]):
        z = compute_published_significance(test["observed"], test["expected"], test["expected_error"])
        assert test["local_z"] == pytest.approx(max(z, 0), abs=0.01, rel=1e-3)
        assert test["global_z"] <= test["local_z"] + 1e-6
    assert all(excess["observed"] > excess["expected"] for excess in result["excesses"])


def make_rough_model(counts):
    terms = (Term("peak", 20, 1.5, 0.3), Term("step", 40, 0.5, 0.2))
    return replace(make_smooth_model(DIJET_EDGES, counts), flexibility=1.0, terms=terms)


def test_the_solver_reaches_the_minimum_of_a_general_minimiser():
    counts = draw_counts(make_dijet_background(DIJET_EDGES, 3e4)).astype(float)
    problem = make_rough_model(counts).build_problem()
    solution = solver.solve_problem(problem, counts)
    rows = np.vstack([problem.rows, np.diag(np.sqrt(problem.bin_variance))])
    precision = np.r_[problem.precision, np.ones(len(counts))]

    def compute_loss(values):
        mean = np.exp(problem.offset + values @ rows)
        gradient = 2 * rows @ (mean - counts) + 2 * precision * values
        return 2 * special.kl_div(counts, mean).sum() + precision @ values**2, gradient

    start = np.r_[solution.coefficients, np.zeros(len(counts))]
    assert optimize.minimize(compute_loss, start, jac=True).fun == pytest.approx(solution.loss, abs=0.01)


def test_a_fit_that_does_not_converge_raises(monkeypatch):
    counts = draw_counts(make_dijet_background(DIJET_EDGES, 3e4)).astype(float)
    model = make_rough_model(counts)
    monkeypatch.setattr(solver, "_MAX_ITERATIONS", 2)
    with pytest.raises(solver.FitError, match="did not converge"):
        model.fit_counts(counts)


def test_the_quadratic_approximation_gives_the_exact_score_of_each_flexibility():
    counts = draw_counts(
        make_dijet_background(np.geomspace(1100, 3000, 61), 1e7, lambda m: 1 + 0.01 * np.sin(m / 200))
    )
    search = StructureSearch(counts.astype(float))
    start = search.tune_model(make_smooth_model(np.geomspace(1100, 3000, 61), counts))
    exact = [
        search.fit_model(replace(start.model, flexibility=value)).score for value in FLEXIBILITIES[12:22]
    ]
    approximate = QuadraticModel(start.model, start.solution).scores[12:22]
    assert approximate == pytest.approx(np.array(exact) - start.score, rel=0.02, abs=0.3)


def test_conditional_toys_agree_with_plain_ones():
    counts = draw_counts(make_dijet_background(DIJET_EDGES, 1e6)).astype(float)
    model = make_rough_model(counts)
    scan = WindowScan(model.fit_counts(counts), select_fitted_spans(model, BumpSettings(), None), seed=0)
    local = convert_z_to_p(3.3)
    null_statistics = scan.draw_statistics(40_000)
    conditional = scan.compute_global_p(local, null_statistics[:1], BumpSettings(precision=0.01))
    assert conditional.p == pytest.approx(np.mean(null_statistics >= -local.log_p), rel=0.07)


def test_a_result_states_its_model_route_and_fit():
    result = run_search(DIJET_EDGES, draw_counts(make_dijet_background(DIJET_EDGES, 1e8)))
    assert result["background"] == "dijet function"
    assert "likelihood ratio" in result["route"]
    assert result["fit"]["degrees_of_freedom"] == pytest.approx(56, abs=1.5)
    assert result["fit"]["p"] == pytest.approx(
        special.chdtrc(result["fit"]["degrees_of_freedom"], result["fit"]["chi2"])
    )
