"""Shapes that a peak resembles, and peaks that resemble a shape."""

import numpy as np
import pandas as pd
import pytest
from scipy import special, stats
from spectra import (
    DIJET_EDGES,
    assert_artefact,
    draw_counts,
    integrate_density,
    list_claimed_masses,
    make_dijet_background,
    make_exponential,
    make_gaussian,
    make_mass_table,
    run_search,
)

import hepad
from hepad.data.spectra import read_spectrum

SEEDS = pytest.mark.parametrize("seed", range(2))


def hunt_table(table, **options):
    return hepad.hunt(table, mass="m", methods=["inclusive"], threads=1, **options).summary()


@SEEDS
@pytest.mark.parametrize("index_change", [1.5, -1])
def test_a_change_of_slope_is_a_kink(index_change, seed):
    expected = make_dijet_background(
        DIJET_EDGES, 1e7, lambda mass: np.maximum(mass / 2200, 1) ** -index_change
    )
    result = run_search(DIJET_EDGES, draw_counts(expected, seed))
    assert result["verdict"] == "none"
    assert_artefact(result, "kink", 2200, 2200)


@SEEDS
@pytest.mark.parametrize("event_count", [2e3, 1e7])
def test_an_end_point_is_a_turn_off(event_count, seed):
    edges = np.linspace(100, 200, 61)
    expected = integrate_density(lambda mass: mass**-3.0 * special.ndtr((185 - mass) / 3), edges, event_count)
    result = run_search(edges, draw_counts(expected, seed))
    assert result["verdict"] == "none"
    assert_artefact(result, "a turn-off", 185, 185)


def test_dead_bins_in_a_short_spectrum_are_no_claim():
    edges = np.linspace(100, 200, 13)
    observed = draw_counts(integrate_density(lambda mass: mass**-4.0, edges, 60_000))
    observed[[4, 9]] = 0
    assert run_search(edges, observed)["verdict"] in ("none", "invalid")


def test_a_flexible_model_does_not_cap_a_strong_narrow_peak():
    expected = np.geomspace(60, 10, 60)
    result = run_search(
        np.linspace(100, 160, 61), draw_counts(expected + 150 * np.isin(np.arange(60), [29, 30]))
    )
    assert result["local_z"] > 18


def test_a_peak_beside_a_dip_is_named():
    def compute_factor(mass):
        return 1 + 0.4 * np.real(1 / ((2400 - mass) / 90 + 1j))

    result = run_search(DIJET_EDGES, draw_counts(make_dijet_background(DIJET_EDGES, 2e6, compute_factor)))
    assert_artefact(result, "an unexplained structure", 2400, 2400)


@SEEDS
@pytest.mark.parametrize(
    "peak",
    [(25, 550, 0.03), (40, 700, 0.01), (12, 900, 0.01), (1000, 106, 0.01), (3000, 200, 0.1)],
    ids=["in the tail", "beyond the tail", "far beyond it", "at the lower edge", "wide"],
)
def test_a_peak_anywhere_in_a_table_is_a_discovery(peak, seed):
    result = hunt_table(make_mass_table(20_000, [peak], seed))
    assert result["verdict"] == "discovery"
    assert list_claimed_masses(result) == [pytest.approx(peak[1], rel=0.02)]


def test_an_isolated_event_is_no_claim():
    assert hunt_table(make_mass_table(20_000, [(1, 950, 0.01)]))["verdict"] == "none"


def test_a_few_hundred_events_are_enough():
    result = hunt_table(make_mass_table(200, [(40, 130, 0.015)]))
    assert (result["verdict"], result["mass"]) == ("discovery", pytest.approx(130, rel=0.01))


def test_a_few_tiny_masses_do_not_stop_a_hunt():
    table = pd.concat(
        [make_mass_table(20_000, [(400, 150, 0.025)]), pd.DataFrame({"m": np.geomspace(1e-4, 60, 30)})]
    )
    assert list_claimed_masses(hunt_table(table, resolution=0.025)) == [pytest.approx(150, rel=0.01)]


def test_three_broad_peaks_above_a_threshold():
    edges = np.linspace(5, 7.5, 101)
    background = integrate_density(lambda mass: np.maximum(mass - 5.2, 0) ** 0.3 * np.exp(-mass), edges, 8000)
    peaks = sum(
        make_gaussian(edges, mass, 0.06, count) for mass, count in [(5.55, 600), (5.95, 600), (6.3, 400)]
    )
    result = run_search(edges, draw_counts(background + peaks), resolution=0.008)
    assert list_claimed_masses(result) == pytest.approx([5.55, 5.95, 6.3], rel=0.01)


def test_strong_peaks_with_long_tails_are_each_found_once():
    edges = np.geomspace(0.6, 12, 241)
    masses = [0.78, 1.02, 3.1, 3.69, 9.46]
    expected = integrate_density(lambda mass: mass**-1.2, edges, 6e6)
    for mass, count in zip(masses, [1e5, 1.2e5, 3e6, 8e4, 1e5], strict=True):
        expected += count * np.diff(stats.crystalball.cdf(edges, 1.7, 3, mass, 0.012 * mass))
    result = run_search(edges, draw_counts(expected), energy=None)
    assert list_claimed_masses(result) == pytest.approx(masses, rel=0.01)
    assert all(excess["observed"] > excess["expected"] for excess in result["excesses"])


@SEEDS
def test_a_slightly_wrong_normalisation_is_no_claim(seed):
    expected = make_dijet_background(DIJET_EDGES, 1e6)
    assert run_search(DIJET_EDGES, draw_counts(1.004 * expected, seed), expected)["verdict"] == "none"


@SEEDS
def test_repeated_rows_are_a_dispersion(seed):
    result = hunt_table(pd.concat([make_mass_table(10_000, seed=seed)] * 3))
    assert result["verdict"] == "none"
    assert "repeated or weighted events" in result["exclusions"][0]["reason"]


@pytest.mark.parametrize("is_shuffled", [False, True])
def test_the_candidates_of_one_event_count_once(is_shuffled):
    rng = np.random.default_rng(0)
    events = np.repeat(np.arange(6000), rng.integers(1, 5, 6000))
    mass = make_mass_table(6000)["m"].to_numpy()[events] * rng.normal(1, 0.002, len(events))
    table = pd.DataFrame({"run": 7, "event": events, "m": mass})
    result = hunt_table(table.sample(frac=1, random_state=0) if is_shuffled else table)
    assert result["verdict"] == "none"
    assert not any("repeated" in entry["reason"] for entry in result["exclusions"])
    assert result["cut_flow"]["first rows of an event"] == 6000
    assert "share an event" in result["notes"][0]


def test_joined_samples_keep_their_events_despite_equal_numbers():
    table = make_mass_table(6000).assign(event=np.arange(6000) % 3000)
    assert min(hunt_table(table)["cut_flow"].values()) == 6000


@pytest.mark.parametrize("scale", [1, 3], ids=["known", "side bands"])
def test_an_excess_that_grows_with_mass_is_a_tail(scale):
    expected = make_dijet_background(DIJET_EDGES, 1e6)
    observed = draw_counts(expected * (1 + (DIJET_EDGES[1:] / 4500) ** 8))
    result = run_search(DIJET_EDGES, observed, scale * expected, sidebands=scale != 1)
    assert (result["verdict"], result["is_tail"], result["mass"]) == ("discovery", True, None)
    assert result["window"][1] == pytest.approx(8000)


@SEEDS
@pytest.mark.parametrize("event_count", [3e3, 3e5])
def test_the_maximum_above_a_soft_threshold_is_no_peak(event_count, seed):
    edges = np.geomspace(30, 900, 81)
    expected = integrate_density(
        lambda mass: special.expit((mass - 90) / 12) * mass**-3.5, edges, event_count
    )
    assert run_search(edges, draw_counts(expected, seed), energy=None)["verdict"] == "none"


def test_an_empty_interval_among_many_events_is_a_gap():
    edges = np.linspace(100, 160, 61)
    observed = draw_counts(make_exponential(edges, 1e8)) * ~np.isin(np.arange(60), range(30, 34))
    result = run_search(edges, observed)
    assert result["verdict"] == "none"
    assert_artefact(result, "blinded", 130, 134)


@pytest.mark.parametrize(
    ("name", "resolution", "masses", "tolerance"),
    [
        ("data/cms_jpsi_pairs.csv", None, [6.6, 6.9], 0.01),
        ("cases/public/three_broad_peaks.csv", 0.008, [5.55, 5.93], 0.01),
        ("cases/public/doublet_0.csv", 0.0009, [3009], 0.003),
        ("cases/public/sparse_two_peaks_0.csv", None, [221], 0.02),
        ("cases/spectra/tail_peak.csv", None, [7000], 0.02),
    ],
)
def test_the_peaks_of_outside_spectra(shared, name, resolution, masses, tolerance):
    spectrum = read_spectrum(str(shared.parent / name))
    result = run_search(spectrum.edges, spectrum.observed, resolution=resolution)
    assert list_claimed_masses(result) == pytest.approx(masses, rel=tolerance)


def test_the_z_boson_in_278_four_lepton_events(shared):
    result = hepad.hunt(shared / "cms_four_leptons.csv", mass="M").summary()
    assert list_claimed_masses(result) == [pytest.approx(91.2, rel=0.01)]
