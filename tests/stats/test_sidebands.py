import numpy as np
import pytest
from scipy import special

from hepad.core.types import Interval
from hepad.stats.bumphunter import find_bump
from hepad.stats.checks import measure_sideband_goodness
from hepad.stats.settings import BumpSettings
from hepad.stats.sidebands import fit_peak_mass, fit_sidebands
from hepad.stats.spectrum import (
    fit_fixed_shape,
    make_flat_cut_spectrum,
    make_smooth_spectrum,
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
        return make_smooth_spectrum(EDGES, observed, 13_000)
    if model == "fixed shape":
        return fit_fixed_shape(EDGES, observed, 3 * EXPECTED * CENTRES**0.5, "tilted shape")
    if model == "reference":
        return reference_sample(EDGES, observed, rng.poisson(2 * EXPECTED))
    return make_flat_cut_spectrum(EDGES, observed, observed + rng.poisson(4 * EXPECTED))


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
    background = fit_sidebands(make_smooth_spectrum(EDGES, observed, 13_000), [Interval(3700, 4300)])
    assert fit_peak_mass(EDGES, observed, background, WINDOW) == pytest.approx(3950, abs=5)


def test_another_peak_can_be_left_out_of_the_goodness_of_fit():
    observed = np.random.default_rng(0).poisson(EXPECTED * (1 + INSIDE + 2 * (abs(np.arange(30) - 24) < 2)))
    spectrum = fit_fixed_shape(EDGES, observed, EXPECTED, "shape")
    bump = find_bump(spectrum, BumpSettings(width_max=5))
    assert measure_sideband_goodness(spectrum, bump).z > 3
    assert measure_sideband_goodness(spectrum, bump, [Interval(EDGES[23], EDGES[26])]).z < 3
