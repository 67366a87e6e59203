import numpy as np
import pytest
from scipy import sparse, special

from hepad.core.types import Interval
from hepad.stats.bumphunter import find_bump
from hepad.stats.checks import check_goodness_of_fit
from hepad.stats.gaussian_scan import GaussianScan
from hepad.stats.settings import BumpSettings
from hepad.stats.sidebands import fit_peak_mass, fit_sidebands
from hepad.stats.spectrum import (
    fit_dijet_function,
    fit_fixed_shape,
    fit_flat_cut,
    reference_sample,
    select_bins,
)

EDGES = np.geomspace(2800, 6000, 31)
CENTRES = np.sqrt(EDGES[1:] * EDGES[:-1])
EXPECTED = 5000 * (CENTRES / 2800) ** -5 * ((13_000 - CENTRES) / 10_200) ** 7
WINDOW = Interval(EDGES[12], EDGES[17])
INSIDE = select_bins(EDGES, [WINDOW])


def make_spectrum(model, observed, rng):
    if model == "function":
        return fit_dijet_function(EDGES, observed)
    if model == "fixed shape":
        return fit_fixed_shape(EDGES, observed, 3 * EXPECTED * CENTRES**0.5, "tilted shape")
    if model == "reference":
        return reference_sample(EDGES, observed, rng.poisson(2 * EXPECTED))
    return fit_flat_cut(EDGES, observed, observed + rng.poisson(4 * EXPECTED))


@pytest.mark.parametrize("model", ["function", "fixed shape", "reference", "flat cut"])
def test_the_prediction_ignores_the_signal_and_its_error_covers(model):
    rng, pulls = np.random.default_rng(0), []
    for _ in range(150):
        spectrum = make_spectrum(model, rng.poisson(EXPECTED * (1 + 2 * INSIDE)), rng)
        expected, error = fit_sidebands(spectrum, [WINDOW]).integrate_bins(INSIDE)
        pulls.append((expected - EXPECTED[INSIDE].sum()) / error)
    assert abs(np.mean(pulls)) < 0.3
    assert np.std(pulls) == pytest.approx(1, abs=0.25)


@pytest.mark.parametrize("event_count", [0, 3, 30])
def test_sparse_side_bands_give_a_finite_prediction(event_count):
    observed = np.random.default_rng(0).poisson(EXPECTED * event_count / EXPECTED.sum()) + 10 * INSIDE
    fit = fit_sidebands(fit_fixed_shape(EDGES, observed, EXPECTED, "shape"), [WINDOW])
    assert np.isfinite(fit.error).all()
    assert 0 < fit.integrate_bins(INSIDE)[0] < 10


def test_the_fitted_mass_is_not_the_centre_of_the_window():
    observed = np.rint(EXPECTED + 3000 * np.diff(special.ndtr((EDGES - 3950) / 70)))
    background = fit_sidebands(fit_dijet_function(EDGES, observed), [Interval(3700, 4300)])
    assert fit_peak_mass(EDGES, observed, background, WINDOW) == pytest.approx(3950, abs=5)


def test_another_peak_can_be_left_out_of_the_goodness_of_fit():
    observed = np.random.default_rng(0).poisson(EXPECTED * (1 + INSIDE + 2 * (abs(np.arange(30) - 24) < 2)))
    spectrum = fit_fixed_shape(EDGES, observed, EXPECTED, "shape")
    bump = find_bump(spectrum, BumpSettings(width_max=5))
    assert not check_goodness_of_fit(spectrum, bump).passed
    assert check_goodness_of_fit(spectrum, bump, [Interval(EDGES[23], EDGES[26])]).passed
    assert not check_goodness_of_fit(spectrum, bump, [Interval(0, 1e4)]).passed


def test_conditional_toys_agree_with_plain_ones():
    filters = sparse.csr_array(
        np.array([np.roll(np.r_[np.full(4, 0.5), np.zeros(26)], i) for i in range(26)])
    )
    scan, statistic = GaussianScan(filters, 0), -special.log_ndtr(-3.0)
    null_statistics = scan.draw_statistics(100_000)
    conditional = scan.compute_global_p(statistic, null_statistics[:1], BumpSettings(precision=0.01))
    assert conditional.p == pytest.approx(np.mean(null_statistics >= statistic), rel=0.07)
