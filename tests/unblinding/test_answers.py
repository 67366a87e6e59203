import numpy as np
import pandas as pd
import pytest
from scipy import optimize, special
from toy import HEAVY, LIGHT, MASS, make_channel, make_toy_features

import hepad
from hepad.measurement.variations import FitOptions
from hepad.multijet.decays import compute_covariates
from hepad.multijet.peak_fit import InitialPeak, fit_jet_peak
from hepad.multijet.response import apply_response_correction
from hepad.simulation.generator import generate_features
from hepad.simulation.processes import Process
from hepad.stats.peaks import compute_peak_fractions, fit_peak
from hepad.stats.sampling.glm import orthonormalise_basis
from hepad.stats.spectrum import make_smooth_spectrum
from hepad.stats.upper_limits.limits import compute_upper_limit


def test_the_pulls_of_a_peak_fit_are_standard():
    edges, rng = np.linspace(-6, 6, 25), np.random.default_rng(0)
    design = np.vander(edges[1:] / 6, 3)
    mean = 300 * np.exp(-edges[1:] / 4) + 500 * compute_peak_fractions(edges, 0.3, 1)
    fits = [
        fit_peak(
            rng.poisson(mean),
            np.full(24, 300),
            design,
            lambda parameters: compute_peak_fractions(edges, parameters[0], 1),
            np.array([9.0]),
        )
        for _ in range(200)
    ]
    pulls = np.array([(fit.values - [500, 0.3]) / fit.errors for fit in fits])
    np.testing.assert_allclose(pulls.mean(axis=0), 0, atol=0.25)
    np.testing.assert_allclose(pulls.std(axis=0), 1, atol=0.15)


@pytest.mark.parametrize("signal", [300, 6000])
def test_the_fit_recovers_a_toy_peak_from_an_offset_initial_position(signal):
    channel = make_channel(make_toy_features(30_000, signal))
    peak = fit_jet_peak(
        channel.mass,
        compute_covariates(channel),
        InitialPeak(0.98 * MASS, (1.04 * HEAVY, 0.96 * LIGHT)),
        FitOptions(),
    )
    assert [estimate.value for estimate in (peak.mass, *peak.inner)] == pytest.approx(
        [MASS, HEAVY, LIGHT], rel=0.015
    )
    assert peak.events.value == pytest.approx(signal, rel=0.2)


@pytest.mark.parametrize(
    "values",
    [{"daughters": (650, 150), "polarised": True}, {"daughters": (330, 330), "prongs": (3, 3)}],
    ids=["unequal", "equal"],
)
def test_the_answers_for_a_simulated_signal_agree_with_the_truth(values):
    process = Process(kind="xy", events=500, mass=4100, **values)
    signal, background = generate_features(process, np.random.default_rng(7)), make_toy_features(60_000)
    channel = make_channel(pd.concat([background, signal], join="inner", ignore_index=True))
    peak = fit_jet_peak(
        channel.mass, compute_covariates(channel), InitialPeak(process.mass, process.daughters), FitOptions()
    )
    answer = apply_response_correction(peak, process.prongs)
    for name, truth in (process.masses | {"signal_events": process.events}).items():
        value, error = answer[name]
        assert abs(value - truth) < 2.5 * error
        assert error < {"mass": 0.02, "signal_events": 0.25}.get(name, 0.06) * truth


@pytest.mark.parametrize("mass", [3400, 4200, 5000])
def test_the_expected_limit_agrees_with_toys(mass):
    """With as much signal as the median limit, 2.5% of toys fit none or less: CLs = 2.5% / 50%."""
    edges, rng = np.geomspace(2800, 6000, 25), np.random.default_rng(0)
    spectrum = make_smooth_spectrum(edges, np.rint(9000 * (edges[:-1] / 2800) ** -8))
    limit = compute_upper_limit(spectrum, mass, 0.045)
    shape = np.diff(special.ndtr((edges / mass - 1) / 0.045))
    design = spectrum.model.basis.T
    toys = rng.poisson(spectrum.expected + limit.expected[2] * shape, (150, 24))
    fitted = np.array(
        [fit_peak(toy, spectrum.expected, design, lambda _: shape, np.zeros(0)).values[0] for toy in toys]
    )
    assert fitted.mean() / fitted.std() == pytest.approx(1.96, abs=0.35)
    assert limit.observed == pytest.approx(limit.expected[2], rel=0.1)
    assert (np.diff(limit.expected) > 0).all()


@pytest.mark.parametrize(("events", "highest", "mass"), [(9000, 6000, 5400), (200, 7000, 4500)])
def test_the_expected_limit_equals_that_of_the_exact_profile_likelihood(events, highest, mass):
    """Without signal, the median limit is where the likelihood ratio reaches 1.96^2, empty bins or not."""
    edges = np.geomspace(2800, highest, 31)
    spectrum = make_smooth_spectrum(
        edges, np.random.default_rng(0).poisson(events * (edges[:-1] / 2800) ** -9)
    )
    signal = compute_upper_limit(spectrum, mass, 0.045).expected[2] * np.diff(
        special.ndtr((edges / mass - 1) / 0.045)
    )
    basis = orthonormalise_basis(spectrum.model.basis, spectrum.expected)[0]

    def compute_deviance(shift):
        return 2 * special.kl_div(spectrum.expected, spectrum.expected * np.exp(shift @ basis) + signal).sum()

    assert optimize.minimize(compute_deviance, np.zeros(len(basis))).fun ** 0.5 == pytest.approx(
        1.96, rel=0.05
    )


def test_a_weak_peak_among_a_million_events_stays_where_it_was_found(shared):
    signals = pd.read_parquet(shared / "simulated_signals.parquet")
    signal = signals[signals.pop("process") == "xy_3500_500_100"][:200]
    table = pd.concat([pd.read_parquet(shared / "simulated_background.parquet"), signal], join="inner")
    channel = make_channel(hepad.features(table))
    peak = fit_jet_peak(
        channel.mass, compute_covariates(channel), InitialPeak(3500, (496, 107)), FitOptions()
    )
    answer = apply_response_correction(peak, (2, 2))
    assert answer["signal_events"].value == pytest.approx(200, abs=250)
    assert answer["heavy_jet_mass"].value == pytest.approx(500, rel=0.05)
