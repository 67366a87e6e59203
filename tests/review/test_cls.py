"""The limit of one spectrum, against pyhf's own inference and against exact counting."""

import numpy as np
import pyhf
import pytest
from scipy import special, stats

from hepad.stats.bumphunter import find_bump
from hepad.stats.likelihood import BinnedLikelihood, SignalModel, compute_expected_significance
from hepad.stats.limits import compute_limit
from hepad.stats.settings import BumpSettings
from hepad.stats.spectrum import fit_dijet_function, fit_fixed_shape, fit_flat_cut, reference_sample
from hepad.stats.workspace import build_bump_workspace, build_workspace, convert_bins_to_channels

EDGES = np.geomspace(2800, 6000, 25)
FALLING = (EDGES[:-1] / 2800) ** -8


def make_peak(mass, resolution=0.04):
    return np.diff(special.ndtr((EDGES / mass - 1) / resolution))


def make_signal(mass, tagging=0.15):
    shapes = {"energy_scale": (make_peak(0.99 * mass), make_peak(1.01 * mass))}
    return SignalModel(make_peak(mass), shapes, {"tagging": tagging}).scale_counts(0.4)


def make_background(scale, signal_events=0):
    observed = np.random.default_rng(0).poisson(scale * FALLING + signal_events * make_peak(3800))
    return BinnedLikelihood.from_spectrum(fit_fixed_shape(EDGES, observed, FALLING, "test"))


def make_known_background(observed, expected):
    return BinnedLikelihood(EDGES, observed, expected, np.zeros((0, 24)), np.zeros((0, 24)))


@pytest.mark.parametrize(("scale", "signal_events"), [(40, 0), (5000, 0), (40, 2000)])
def test_pyhf_finds_a_cls_of_5_percent_at_each_limit(scale, signal_events):
    background, signal = make_background(scale, signal_events), make_signal(3800)
    limit, workspace = compute_limit(background, signal), build_workspace(background, signal, "test")
    space = pyhf.Workspace(workspace.content)
    model = space.model()

    def compute_cls(events):
        strength = events / workspace.unit_events
        return pyhf.infer.hypotest(strength, space.data(model), model, return_expected_set=True)

    assert limit.calculator == "asymptotic"
    assert limit.observed > signal_events / 0.4
    assert compute_cls(limit.observed)[0] == pytest.approx(0.05, rel=0.05)
    for band in (0, 2, 4):
        assert compute_cls(limit.expected[band])[1][band] == pytest.approx(0.05, rel=0.05)


def test_a_channel_for_each_bin_gives_the_same_likelihood():
    content = build_workspace(make_background(40), make_signal(3800), "test").content
    values = []
    for space in map(pyhf.Workspace, (content, convert_bins_to_channels(content))):
        model = space.model()
        parameters = np.array(model.config.suggested_init()) + 0.3
        values.append(model.logpdf(parameters, space.data(model))[0])
    assert values[0] == pytest.approx(values[1], rel=1e-12)


@pytest.mark.parametrize("count", [0, 1, 4, 60])
def test_counting_gives_the_exact_poisson_limit(count):
    is_window = np.arange(24) == 10
    background = make_known_background(count * is_window, np.full(24, 0.5))
    limit = compute_limit(background, SignalModel(0.5 * is_window))
    assert limit.calculator == "counting"
    cls = stats.poisson.cdf(count, 0.5 + 0.5 * limit.observed) / stats.poisson.cdf(count, 0.5)
    assert cls == pytest.approx(0.05, rel=0.05)
    assert limit.expected[0] == limit.expected[2] == pytest.approx(3 / 0.5)


def test_a_deficit_gives_no_limit_below_three_events():
    peak = make_peak(3800)
    background = make_known_background(np.where(peak > 1e-3, 0, 2), np.full(24, 2.0))
    limit = compute_limit(background, SignalModel(peak))
    assert limit.calculator == "asymptotic"
    assert limit.observed == pytest.approx(3, rel=1e-3)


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
        (lambda counts, rng: fit_dijet_function(EDGES, counts), 20_000, 850),
        (lambda counts, rng: fit_flat_cut(EDGES, counts, counts + rng.poisson(9000 * FALLING)), 1000, 200),
        (lambda counts, rng: reference_sample(EDGES, counts, rng.poisson(700 * FALLING)), 1000, 260),
    ],
    ids=["smooth model", "dijet function", "flat cut", "reference sample"],
)
def test_the_workspace_of_a_test_has_its_local_significance(fit_spectrum, scale, events):
    rng = np.random.default_rng(1)
    spectrum = fit_spectrum(rng.poisson(scale * FALLING + events * make_peak(3800, 0.03)), rng)
    bump = find_bump(spectrum, BumpSettings(width_max=6))
    space = pyhf.Workspace(build_bump_workspace(spectrum, bump, "test").content)
    p_value = pyhf.infer.hypotest(0, space.data(space.model()), space.model(), test_stat="q0")
    assert 4.5 < bump.local.z < 9
    assert -special.ndtri(float(p_value)) == pytest.approx(bump.local.z, abs=1)
