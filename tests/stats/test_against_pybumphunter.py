import numpy as np
import pytest
import uproot

from benchmarks.peers import run_pybumphunter
from hepad.data.spectra import read_spectrum
from hepad.stats.bumphunter import find_bump, hunt_bump, hunt_channels
from hepad.stats.settings import BumpSettings
from hepad.stats.spectrum import known_background

EDGES = np.linspace(0, 30, 31)
EXPECTED = 2000 * np.exp(-EDGES[:-1] / 7)
WIDTHS = {"width_min": 2, "width_max": 6}


def draw_counts(seed, bump=0.0):
    return np.random.default_rng(seed).poisson(EXPECTED * (1 + bump * (abs(EDGES[:-1] - 12) < 2)))


def assert_same_global_p(result, oracle, toys):
    assert result.p == pytest.approx(
        oracle, abs=4 * np.sqrt(oracle * (1 - oracle) / toys) + 4 * result.p * result.relative_error
    )


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"mode": "deficit"},
        {"width_step": 2},
        {"scan_step": 3},
        {"scan_step": "half"},
        {"scan_step": "full"},
    ],
    ids=str,
)
def test_window_local_and_global_p(options):
    counts = draw_counts(1, -0.08 if options.get("mode") else 0.08)
    oracle = run_pybumphunter(EDGES, counts, EXPECTED, 2000, **WIDTHS, **options)
    result = hunt_bump(known_background(EDGES, counts, EXPECTED), BumpSettings(**WIDTHS, **options))
    assert result.bump.window == (oracle.min_loc_ar[0], oracle.min_loc_ar[0] + oracle.min_width_ar[0])
    assert result.bump.local.p == pytest.approx(oracle.min_Pval_ar[0], rel=1e-8)
    assert_same_global_p(result.global_p, oracle.global_Pval, 2000)


@pytest.mark.parametrize("width", [0, 3])
def test_side_bands(width):
    counts = draw_counts(2, 0.1)
    oracle = run_pybumphunter(
        EDGES, counts, 3 * EXPECTED, 2, use_sideband=True, sideband_width=width or None, **WIDTHS
    )
    settings = BumpSettings(sidebands=True, sideband_error=False, sideband_width=width, **WIDTHS)
    result = find_bump(known_background(EDGES, counts, 3 * EXPECTED), settings)
    assert result.window.low == oracle.min_loc_ar[0]
    assert result.local.p == pytest.approx(oracle.min_Pval_ar[0], rel=1e-8)


def test_two_dimensions():
    edges, expected = (
        [np.arange(9.0), np.arange(7.0)],
        50 * np.outer(np.linspace(3, 1, 8), np.linspace(2, 1, 6)),
    )
    counts = np.random.default_rng(0).poisson(expected)
    counts[3:5, 1:4] += 12
    oracle = run_pybumphunter(edges, counts, expected, 600, dimensions=2, width_min=[2, 2], width_max=[3, 3])
    result = hunt_bump(known_background(edges, counts, expected), BumpSettings(width_min=2, width_max=3))
    assert [window.low for window in result.bump.ranges] == list(oracle.min_loc_ar[0])
    assert result.bump.local.p == pytest.approx(oracle.min_Pval_ar[0], rel=1e-8)
    assert_same_global_p(result.global_p, oracle.global_Pval, 600)


def test_channels_with_different_binnings():
    edges = [EDGES, EDGES[::2]]
    counts, expected = (
        [a, b.reshape(-1, 2).sum(axis=1)]
        for a, b in ((draw_counts(3, 0.1), draw_counts(4, 0.1)), [EXPECTED] * 2)
    )
    oracle = run_pybumphunter(edges, counts, expected, 2, multi_chan=True, **WIDTHS)
    spectra = list(map(known_background, edges, counts, expected, strict=True))
    result = hunt_channels(spectra, BumpSettings(**WIDTHS))
    assert result.statistic == pytest.approx(oracle.t_ar[0])
    assert result.window.contains(12.5)
    assert result.global_p.z > 3


def test_the_reference_row_of_pybumphunters_example(shared):
    with uproot.open(shared / "pybumphunter_example.root") as file:
        edges = np.linspace(0, 20, 61)
        data, background = (
            np.histogram(file[name][name].array(library="np"), edges)[0] for name in ("data", "bkg")
        )
    hunt = hunt_bump(known_background(edges, data, background), BumpSettings(**WIDTHS))
    assert hunt.bump.window == pytest.approx((5.333, 6.667), abs=1e-3)
    assert (hunt.bump.observed, hunt.bump.expected) == pytest.approx((3509, 3301))
    assert hunt.bump.local.p == pytest.approx(1.7341068e-4)
    assert hunt.global_p.p == pytest.approx(0.0177, abs=0.004)


def test_the_reference_row_of_atlas(shared):
    table = read_spectrum(shared / "atlas_dijet_37fb.csv")
    hunt = hunt_bump(
        known_background(table.edges, table.observed, table.expected), BumpSettings(width_max=46)
    )
    assert (*hunt.bump.window, hunt.bump.observed, hunt.bump.expected) == pytest.approx(
        (4326, 4595, 476, 424.6375)
    )
    assert hunt.bump.local.p == pytest.approx(7.5657424e-3)
    assert hunt.global_p.p == pytest.approx(0.634, abs=0.04)
