"""The limit of one spectrum, against pyhf's own inference and against exact counting."""

import numpy as np
import pyhf
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from pyhf_limits import compute_pyhf_limits
from scipy import optimize, special, stats

from hepad.core.errors import Unsupported
from hepad.stats.search import search_spectrum
from hepad.stats.settings import BumpSettings
from hepad.stats.spectrum import (
    fit_fixed_shape,
    make_flat_cut_spectrum,
    make_smooth_spectrum,
    reference_sample,
)
from hepad.stats.upper_limits import poisson_fit
from hepad.stats.upper_limits.bump_workspace import build_bump_workspace
from hepad.stats.upper_limits.likelihood import (
    BinnedLikelihood,
    SignalModel,
    SpectrumModel,
    compute_expected_significance,
    fit_model,
    join_spectra,
)
from hepad.stats.upper_limits.limits import LimitCalculator, compute_limit
from hepad.stats.upper_limits.workspace import build_joint_workspace, build_workspace

EDGES = np.geomspace(2800, 6000, 25)
FALLING = (EDGES[:-1] / 2800) ** -8


def make_peak(mass, resolution=0.04):
    return np.diff(special.ndtr((EDGES / mass - 1) / resolution))


def make_signal(mass, tagging=0.15):
    shapes = {"energy_scale": (make_peak(0.99 * mass), make_peak(1.01 * mass))}
    return SignalModel(make_peak(mass), shapes, {"tagging": tagging}).scale_counts(0.4)


def make_background(scale, signal_events=0, seed=0):
    """A free normalisation and slope, and two constrained changes of shape."""
    observed = np.random.default_rng(seed).poisson(scale * FALLING + signal_events * make_peak(3800))
    polynomials = np.polynomial.legendre.legvander(np.linspace(-1, 1, 24), 3).T
    return BinnedLikelihood(EDGES, observed, scale * FALLING, polynomials[:2], 0.1 * polynomials[2:])


def make_known_background(observed, expected):
    return BinnedLikelihood(EDGES, observed, expected, np.zeros((0, 24)), np.zeros((0, 24)))


@pytest.mark.parametrize(("scale", "signal_events"), [(200, 0), (5000, 150)])
def test_pyhf_finds_the_same_limits(scale, signal_events):
    background, signal = make_background(scale, signal_events), make_signal(3800)
    limit, workspace = compute_limit(background, signal), build_workspace(background, signal, "test")
    assert limit.calculator == "asymptotic"
    limits = [limit.observed, *limit.expected]
    assert compute_pyhf_limits(*workspace, limits) == pytest.approx(limits, rel=0.03)


def test_two_spectra_share_the_signal_and_its_nuisance_parameters():
    first = SpectrumModel(make_background(300), make_signal(3800, 0.3))
    second = SpectrumModel(make_background(900, seed=1), make_signal(3800, 0.3).scale_counts(2))
    limit = LimitCalculator([first, second]).compute_limit()
    assert limit.expected[2] < min(compute_limit(*spectrum).expected[2] for spectrum in (first, second))
    workspace = build_joint_workspace({"first": first, "second": second}, "test")
    limits = [limit.observed, *limit.expected]
    assert compute_pyhf_limits(*workspace, limits) == pytest.approx(limits, rel=0.03)


def test_the_derivatives_equal_finite_differences():
    model = join_spectra([SpectrumModel(make_background(40, 30), make_signal(3800))])
    point = np.r_[0.5, -0.3, 0.2, 0.1, 0.7, -0.6, 1.0]  # the last entry is the relative strength

    def compute_gradient(values):
        gradient = model.compute_derivatives(values[:-1], 50 * values[-1])[0]
        return np.r_[gradient[:-1], gradient[-1] / values[-1]]

    gradient, hessian = model.compute_derivatives(point[:-1], 50.0)
    numerical = optimize.approx_fprime(point, lambda x: model.compute_deviance(x[:-1], 50 * x[-1]) / 2)
    assert gradient == pytest.approx(numerical, abs=1e-4)
    assert hessian == pytest.approx(optimize.approx_fprime(point, compute_gradient), abs=1e-4)


def test_a_fit_that_does_not_converge_is_an_error(monkeypatch):
    monkeypatch.setattr(poisson_fit, "_MAX_ITERATIONS", 1)
    with pytest.raises(Unsupported, match="did not converge"):
        fit_model(make_background(40, 2000))


@settings(max_examples=30, deadline=None, derandomize=True)
@given(log_background=st.floats(-9, 8), quantile=st.floats(1e-4, 1 - 1e-4), excess=st.integers(0, 60))
def test_one_bin_has_the_exact_poisson_limit(log_background, quantile, excess):
    mean, is_window = 10**log_background, np.arange(24) == 10
    count = stats.poisson.ppf(quantile, mean) + excess
    limit = compute_limit(
        make_known_background(count * is_window, np.full(24, mean)), SignalModel(0.5 * is_window)
    )
    cls = stats.poisson.cdf(count, mean + 0.5 * limit.observed) / stats.poisson.cdf(count, mean)
    assert cls == pytest.approx(0.05, rel=0.01)


def test_the_limit_has_no_jump_at_five_background_events():
    is_window = np.arange(24) == 10
    below, above = (
        compute_limit(make_known_background(5 * is_window, np.full(24, mean)), SignalModel(1.0 * is_window))
        for mean in (4.99, 5.01)
    )
    assert above.observed == pytest.approx(6.32, abs=0.005)
    assert [below.observed, *below.expected] == pytest.approx([above.observed, *above.expected], rel=0.003)


def test_a_deficit_gives_no_limit_below_three_events():
    peak = make_peak(3800)
    background = make_known_background(np.where(peak > 1e-6, 0, 2), np.full(24, 2.0))
    assert compute_limit(background, SignalModel(peak)).observed == pytest.approx(3, rel=1e-3)


@pytest.mark.parametrize("scale", [0.5, 5, 50])
def test_a_peak_at_low_counts_has_the_cls_of_pseudo_experiments(scale):
    rng, peak, mean = np.random.default_rng(1), make_peak(3800), scale * FALLING
    observed = rng.poisson(mean + peak)
    events = compute_limit(make_known_background(observed, mean), SignalModel(peak)).observed
    weights = np.log1p(events * peak / mean)
    null, tested = (rng.poisson(counts, (40_000, 24)) @ weights for counts in (mean, mean + events * peak))
    assert 0.035 < np.mean(tested <= observed @ weights) / np.mean(null <= observed @ weights) < 0.057


@pytest.mark.parametrize("scale", [0.03, 30, 30_000])
def test_a_true_signal_is_excluded_at_most_5_percent_of_the_time(scale):
    signal = SignalModel(make_peak(3800))
    events = 5 + 3 * scale**0.5
    calculators = (
        LimitCalculator([SpectrumModel(make_background(scale, events, seed), signal)]) for seed in range(120)
    )
    excluded_count = sum(calculator.compute_log_cls(events) < np.log(0.05) for calculator in calculators)
    assert excluded_count <= stats.binom.ppf(0.99, 120, 0.05)


def test_a_peak_on_an_empty_tail_does_not_raise_the_expected_limit():
    peak, mean = make_peak(5500, 0.02), 5000 * np.exp(-np.arange(24) / 1.4)
    observed = np.random.default_rng(0).poisson(mean) + np.rint(40 * peak)
    polynomials = np.polynomial.legendre.legvander(np.linspace(-1, 1, 24), 3).T
    background = BinnedLikelihood(EDGES, observed, mean, polynomials[:2], polynomials[2:])
    limit = compute_limit(background, SignalModel(peak))
    assert limit.observed == pytest.approx(52, abs=1.5)
    assert limit.expected[2] == pytest.approx(3, abs=0.3)


@settings(max_examples=15, deadline=None, derandomize=True)
@given(
    bin_count=st.sampled_from([30, 300, 1500]),
    log_peak_count=st.floats(0, 8),
    log_fall=st.floats(1, 45),
    position=st.floats(0.1, 0.9),
    constrained_count=st.sampled_from([0, 60]),
)
def test_large_models_converge(bin_count, log_peak_count, log_fall, position, constrained_count):
    rng, edges = np.random.default_rng(0), np.linspace(0, 1, bin_count + 1)
    centres = (edges[1:] + edges[:-1]) / 2
    mean = np.maximum(10**log_peak_count * np.exp(-log_fall * centres), 1e-9)
    steps = centres > np.linspace(0.05, 0.95, 11)[:, None]
    free = np.vstack([np.polynomial.legendre.legvander(2 * centres - 1, 3).T, steps])
    orders = 3 + np.arange(constrained_count)[:, None]
    model = BinnedLikelihood(
        edges, rng.poisson(mean), mean, free, np.cos(np.pi * orders * centres) / orders**2
    )
    limit = compute_limit(model, SignalModel(np.diff(special.ndtr((edges - position) / 0.02))))
    assert limit.observed >= 3
    assert np.all(np.diff(limit.expected) >= -1e-3)


@pytest.mark.parametrize("scale", [2, 400])
def test_an_uncertainty_of_the_signal_weakens_the_limit(scale):
    certain, uncertain = (
        compute_limit(make_background(scale), make_signal(3800, error)) for error in (0, 0.5)
    )
    assert uncertain.expected[2] > 1.1 * certain.expected[2]


def test_the_expected_significance_of_counting_is_the_asimov_formula():
    is_window = np.arange(24) == 3
    background = make_known_background(np.zeros(24), np.full(24, 10.0))
    expected = np.sqrt(2 * (30 * np.log(3) - 20))
    assert compute_expected_significance(background, 1.0 * is_window, 20) == pytest.approx(expected)


@pytest.mark.parametrize(
    ("fit_spectrum", "scale", "events"),
    [
        (lambda counts, rng: fit_fixed_shape(EDGES, counts, FALLING, "smooth model"), 20, 30),
        (lambda counts, rng: make_smooth_spectrum(EDGES, counts), 20_000, 850),
        (lambda counts, rng: make_smooth_spectrum(EDGES, counts), 60, 50),
        (
            lambda counts, rng: make_smooth_spectrum(EDGES, counts // np.where(EDGES[1:] < 3200, 4, 1)),
            20_000,
            1100,
        ),
        (
            lambda counts, rng: make_flat_cut_spectrum(EDGES, counts, counts + rng.poisson(9000 * FALLING)),
            1000,
            200,
        ),
        (lambda counts, rng: reference_sample(EDGES, counts, rng.poisson(700 * FALLING)), 1000, 260),
    ],
    ids=["smooth model", "smooth function", "few events", "step", "flat cut", "reference sample"],
)
def test_the_workspace_of_a_test_has_its_local_significance(fit_spectrum, scale, events):
    rng = np.random.default_rng(1)
    spectrum = fit_spectrum(rng.poisson(scale * FALLING + events * make_peak(3800, 0.03)), rng)
    hunt = search_spectrum(spectrum, BumpSettings(width_max=6, precision=0.2)).hunt
    bump = hunt.bump
    space = pyhf.Workspace(build_bump_workspace(hunt, "test").content)
    p_value = pyhf.infer.hypotest(0, space.data(space.model()), space.model(), test_stat="q0")
    assert 4.5 < bump.local.z < 9
    assert -special.ndtri(float(p_value)) == pytest.approx(bump.local.z, abs=0.5)
