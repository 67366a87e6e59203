"""The documented plot functions on a user's plain axes, and the format of numbers."""

import numpy as np
import pytest
from matplotlib.figure import Figure

import hepad
from hepad.core.types import Interval
from hepad.report.formatting import format_window
from hepad.report.spectra import plot_spectrum, plot_statistic, plot_tomography
from hepad.stats.bumphunter import Histogram

EDGES = np.geomspace(3000, 6000, 31)
EXPECTED = np.r_[np.geomspace(2000, 5, 22), np.full(8, 0.01)]


@pytest.fixture(scope="module")
def hunt():
    observed = np.random.default_rng(0).poisson(EXPECTED + 120 * (abs(np.arange(30) - 12) < 2))
    return hepad.bumphunt(EDGES, observed, EXPECTED, toys=50).hunt


@pytest.mark.parametrize("layout", [None, "constrained", "tight"])
def test_the_spectrum_and_its_significances_stay_within_the_axes(hunt, layout):
    figure = Figure(figsize=(10, 4), layout=layout)
    left, right = figure.subplots(1, 2)
    plot_spectrum(left, hunt, "mass")
    plot_tomography(right, hunt)
    figure.draw_without_rendering()
    lower = figure.axes[-1]
    assert lower.get_xlabel() == "mass"
    assert lower.bbox.y1 <= left.bbox.y0
    assert [lower.bbox.y0, left.bbox.y1] == pytest.approx([right.bbox.y0, right.bbox.y1], abs=5)
    assert lower.bbox.x1 == pytest.approx(left.bbox.x1)


def test_the_background_is_the_sideband_fit_over_an_axis_that_the_data_fill(hunt):
    axes = Figure().add_axes((0.1, 0.1, 0.8, 0.8))
    plot_spectrum(axes, hunt)
    assert axes.get_xlim() == (EDGES[0], EDGES[22])
    np.testing.assert_array_equal(axes.patches[0].get_data().values, hunt.background.expected[:22])


def test_a_statistic_beyond_the_toys_is_labelled_off_scale():
    axes = Figure().subplots()
    plot_statistic(axes, Histogram(np.arange(4.0), np.array([5, 20, 1])), 500)
    assert axes.get_legend_handles_labels()[1] == ["26 toys", "Data: 500.0 (off scale)"]


@pytest.mark.parametrize(
    ("window", "texts"),
    [
        ((3570.2, 4041.9), ("3570", "4042")),
        ((3.07, 3.132), ("3.070", "3.132")),
        ((0.00134, 0.00136), ("0.001340", "0.001360")),
        ((3096.81, 3096.93), ("3096.81", "3096.93")),
        ((2.5e12, 2.6e12), ("2.500e+12", "2.600e+12")),
    ],
)
def test_a_window_keeps_its_digits_at_any_scale(window, texts):
    assert format_window(Interval(*window)) == "\N{EN DASH}".join(texts)
