"""Spectra with artefacts claim nothing, and peaks are found in spite of artefacts and of each other."""

import numpy as np
import pytest
from scipy import special, stats
from spectra import (
    DIJET_EDGES,
    DIPHOTON_EDGES,
    assert_artefact,
    draw_counts,
    integrate_density,
    make_dijet_background,
    make_exponential,
    make_gaussian,
    run_search,
)

import hepad
from hepad.core.errors import InputError
from hepad.core.files import load_record, save_record
from hepad.stats.result import SpectrumSearch
from hepad.stats.search import search_spectrum
from hepad.stats.settings import BumpSettings
from hepad.stats.spectrum import reference_sample
from hepad.studies.artefacts import run_artefact_study, summarise_artefact_trials

BOTH_MODELS = pytest.mark.parametrize("energy", [13_000, None], ids=["dijet function", "smooth function"])


@BOTH_MODELS
def test_a_slight_turn_on_is_fitted(energy):
    expected = make_dijet_background(DIJET_EDGES, 7e6)
    expected[:2] *= [0.97, 0.991]
    result = run_search(DIJET_EDGES, draw_counts(expected), energy=energy)
    assert result["verdict"] == "none"
    assert_artefact(result, "turn-on", *DIJET_EDGES[:2])


@BOTH_MODELS
def test_a_wide_turn_on_is_fitted(energy):
    edges = np.linspace(2300, 6000, 38)
    expected = make_dijet_background(edges, 2e5) * special.ndtr((edges[:-1] - 2380) / 130)
    result = run_search(edges, draw_counts(expected), energy=energy)
    assert result["verdict"] == "none"
    assert_artefact(result, "turn-on", 2300, 2500)


@BOTH_MODELS
@pytest.mark.parametrize("overflow", [0, 1200])
def test_an_overflow_bin_is_fitted(energy, overflow):
    edges = np.linspace(600, 2600, 11)
    observed = draw_counts(integrate_density(lambda mass: mass**-3.0, edges, 60_000))
    observed[-1] += overflow
    result = run_search(edges, observed, energy=energy)
    assert result["verdict"] == "none"
    assert ([2400, 2600] in [exclusion["interval"] for exclusion in result["exclusions"]]) == bool(overflow)


@BOTH_MODELS
def test_a_blinded_window_is_fitted(energy):
    observed = draw_counts(make_exponential(DIPHOTON_EDGES, 600))
    observed[20:30] = 0
    result = run_search(DIPHOTON_EDGES, observed, energy=energy)
    assert result["verdict"] == "none"
    assert_artefact(result, "blinded", 120, 130)


@BOTH_MODELS
@pytest.mark.parametrize("ratio", [0.5, 1.3, 10])
def test_a_peak_is_found_beyond_a_step(energy, ratio):
    expected = make_exponential(DIPHOTON_EDGES, 1e6) / np.where(DIPHOTON_EDGES[:-1] < 115, ratio, 1)
    assert run_search(DIPHOTON_EDGES, draw_counts(expected), energy=energy)["verdict"] == "none"
    observed = draw_counts(expected + make_gaussian(DIPHOTON_EDGES, 140, 1.2, 2500))
    result = run_search(DIPHOTON_EDGES, observed, energy=energy)
    assert (result["verdict"], result["mass"]) == ("discovery", pytest.approx(140, abs=0.6))
    assert_artefact(result, "step", 115, 115)


@pytest.mark.parametrize("model", ["known", "side bands", "reference"])
def test_artefacts_are_fitted_in_a_given_model(model):
    expected = make_exponential(DIPHOTON_EDGES, 1e6)
    efficiency = np.r_[0.6, 0.9, np.ones(28), np.zeros(4), np.ones(25), 3]
    observed = draw_counts(expected * efficiency + make_gaussian(DIPHOTON_EDGES, 115, 1.2, 3500))
    if model == "reference":
        spectrum = reference_sample(DIPHOTON_EDGES, observed, draw_counts(3 * expected, 1))
        result = search_spectrum(spectrum, BumpSettings(precision=0.2)).summary()
    else:
        scale = 5 if model == "side bands" else 1
        result = run_search(DIPHOTON_EDGES, observed, scale * expected, sidebands=model == "side bands")
    assert (result["verdict"], result["mass"]) == ("discovery", pytest.approx(115, abs=0.5))
    assert [entry["interval"] for entry in result["exclusions"]] == [
        [100, pytest.approx(102.5, abs=0.5)],
        [130, 134],
        [159, 160],
    ]


@BOTH_MODELS
def test_a_peak_in_an_empty_tail_is_not_absorbed(energy):
    background = make_dijet_background(DIJET_EDGES, 1e5)
    result = run_search(
        DIJET_EDGES, draw_counts(background + make_gaussian(DIJET_EDGES, 7000, 200, 30)), energy=energy
    )
    assert (result["verdict"], result["mass"]) == ("discovery", pytest.approx(7000, rel=0.02))
    assert result["expected"] < 1


@pytest.mark.parametrize("seed", range(3))
def test_a_cluster_at_the_end_is_a_discovery_but_an_overflow_is_not(seed):
    edges = np.geomspace(3000, 9200, 46)
    background = integrate_density(lambda mass: mass**-4.0 * (1 - mass / 13_000) ** 6.2, edges, 15_000)
    result = run_search(edges, draw_counts(background + make_gaussian(edges, 8000, 280, 100), seed))
    assert (result["verdict"], result["mass"]) == ("discovery", pytest.approx(8000, rel=0.02))
    clipped = draw_counts(background, seed)
    clipped[30], clipped[31:] = clipped[30:].sum(), 0
    assert run_search(edges[:35], clipped[:34])["verdict"] == "none"


@BOTH_MODELS
def test_two_peaks_are_both_discoveries(energy, tmp_path):
    background = make_exponential(DIPHOTON_EDGES, 150_000)
    peaks = make_gaussian(DIPHOTON_EDGES, 115, 1.5, 1500) + make_gaussian(DIPHOTON_EDGES, 145, 1.5, 1200)
    search = hepad.bumphunt(DIPHOTON_EDGES, draw_counts(background + peaks), energy=energy, precision=0.2)
    excesses = search.summary()["excesses"]
    assert [excess["verdict"] for excess in excesses] == ["discovery"] * 2
    assert sorted(excess["mass"] for excess in excesses) == pytest.approx([115, 145], abs=0.6)
    for excess in excesses:
        low, high = np.searchsorted(DIPHOTON_EDGES, excess["window"])
        assert excess["expected"] == pytest.approx(
            background[low:high].sum(), abs=4 * excess["expected_error"]
        )
    save_record(search, tmp_path / "search.json")
    assert load_record(SpectrumSearch, tmp_path / "search.json").summary() == search.summary()


def test_a_density_as_the_expectation_is_invalid_without_a_full_set_of_toys():
    expected = make_dijet_background(DIJET_EDGES, 7e6)
    observed = draw_counts(expected)
    search = hepad.bumphunt(DIJET_EDGES, observed, expected / np.diff(DIJET_EDGES))
    result = search.summary()
    assert result["is_bound"] and search.hunt.toy_statistics.counts.sum() < BumpSettings().get_toy_count()
    assert result["verdict"] == "invalid"
    assert "not a density" in result["reason"]


def test_an_excess_without_a_side_band_is_invalid():
    expected = make_exponential(DIPHOTON_EDGES, 1e5)
    observed = draw_counts(expected * np.where(DIPHOTON_EDGES[:-1] >= 157, 1.5, 1))
    assert run_search(DIPHOTON_EDGES, observed, expected)["verdict"] in ("none", "invalid")
    result = run_search([0, 1, 2, 3, 4], [100, 200, 200, 100], [100] * 4, mask=(3, 4))
    assert result["verdict"] == "invalid"
    assert "side bands" in result["reason"]


@pytest.mark.parametrize("observed", [[5], [50, 400, 30], [9, 8, 900, 7, 6]], ids=len)
def test_too_few_bins_for_a_fit_are_invalid(observed):
    result = run_search(np.arange(len(observed) + 1), observed)
    assert result["verdict"] == "invalid"
    assert "more bins" in result["reason"]


SMOOTH_SHAPES = {
    "hump": lambda mass: stats.lognorm.pdf(mass, 0.6, scale=250),
    "shoulder": lambda mass: np.exp(-mass / 400) * (special.expit((450 - mass) / 35) + 0.05),
    "two slopes": lambda mass: np.exp(-mass / 50) + 0.002 * np.exp(-mass / 900),
    "rising": lambda mass: mass**2,
}


@pytest.mark.parametrize("shape", SMOOTH_SHAPES)
def test_a_smooth_shape_is_no_excess(shape):
    for bin_count, event_count in [(12, 1e5), (35, 2e3), (35, 2e6), (60, 1e5)]:
        edges = np.linspace(20, 900, bin_count + 1)
        result = run_search(edges, draw_counts(integrate_density(SMOOTH_SHAPES[shape], edges, event_count)))
        assert result["verdict"] in ("none", "invalid")


@pytest.mark.parametrize("scale", [1e-6, 1, 1e6])
def test_the_result_does_not_depend_on_the_unit(scale):
    observed = draw_counts(
        make_exponential(DIPHOTON_EDGES, 1e5) + make_gaussian(DIPHOTON_EDGES, 125, 1.5, 1200)
    )
    result = run_search(scale * DIPHOTON_EDGES, observed)
    assert (result["verdict"], result["mass"]) == ("discovery", pytest.approx(125 * scale, rel=0.004))
    assert result["background"] == ("smooth function" if scale > 1 else "dijet function")


@BOTH_MODELS
def test_a_deficit_is_found(energy):
    expected = make_exponential(DIPHOTON_EDGES, 1e5) - make_gaussian(DIPHOTON_EDGES, 125, 1.5, 1200)
    result = run_search(DIPHOTON_EDGES, draw_counts(expected), energy=energy, mode="deficit")
    assert (result["verdict"], result["mass"]) == ("discovery", pytest.approx(125, abs=0.6))


@pytest.mark.parametrize("model", ["dijet function", "smooth function", "known"])
def test_masked_bins_do_not_affect_the_result(model):
    expected = make_exponential(DIPHOTON_EDGES, 1e5)
    observed = draw_counts(expected)
    changed = observed + 5000 * (abs(np.arange(60) - 25) < 3)
    options = {"known": {"expected": expected}, "smooth function": {"energy": None}}.get(model, {})
    first, second = (run_search(DIPHOTON_EDGES, x, mask=(122.5, 128), **options) for x in (observed, changed))
    assert first == second
    assert (first["verdict"], first["background"]) == ("none", model)
    assert first["exclusions"] == [{"interval": [122, 128], "reason": "masked"}]


@pytest.mark.parametrize("mask", [(130, 120), (0, 1000), [1, 2, 3], "ab"], ids=str)
def test_a_bad_mask_is_rejected(mask):
    with pytest.raises(InputError, match="mask"):
        run_search(DIPHOTON_EDGES, np.full(60, 9), mask=mask)


def test_the_study_of_artefacts():
    counts = summarise_artefact_trials(run_artefact_study(20))["all"]
    assert counts["discovery"] == counts["evidence"] == 0
    assert counts["peaks_discovered"] >= 0.75 * counts["peaks_injected"] > 0
