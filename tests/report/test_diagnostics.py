"""The histograms of the selected events show a detector fault, and what sets a signal apart."""

import numpy as np
import pandas as pd
import pytest
from hunts import run_hunt

from hepad.analysis.definitions import pair_direction_columns
from hepad.report.events import build_selected_events_section

BACKGROUND_COUNT, PEAK_COUNT = 10_000, 600


def hunt_peak(**peak_values):
    """The hunt of a peak whose events have `peak_values`, and otherwise resemble the background."""
    rng, size = np.random.default_rng(0), BACKGROUND_COUNT + PEAK_COUNT
    events = pd.DataFrame(
        {
            "M": np.r_[rng.uniform(50, 150, BACKGROUND_COUNT), rng.normal(91, 1, PEAK_COUNT)],
            "Run": rng.integers(100, 140, size),
            "mu_eta": rng.uniform(-2, 2, size),
            "mu_phi": rng.uniform(-np.pi, np.pi, size),
            "tracks": rng.poisson(8, size),
        }
    )
    for column, value in peak_values.items():
        events.loc[BACKGROUND_COUNT:, column] = value
    hunt = run_hunt(events, "inclusive", mass="M", features=["mu_*", "tracks"], resolution=0.015)
    assert hunt.diagnostics.selected_count == hunt.events["selected"].sum()
    return hunt


def test_a_hot_cell_in_one_run_stands_out():
    diagnostics = hunt_peak(Run=117, mu_eta=0.5, mu_phi=1.3).diagnostics
    (directions,), runs = diagnostics.directions, diagnostics.runs
    assert directions.selected.max() > 0.4 * diagnostics.selected_count
    assert directions.sidebands.max() < 0.03 * diagnostics.sideband_count
    first, last = runs.runs[runs.selected.argmax()]
    assert first <= 117 <= last
    assert runs.p_value < 1e-10


def test_the_feature_of_a_signal_comes_first_and_its_rate_is_constant():
    hunt = hunt_peak(tracks=20)
    diagnostics = hunt.diagnostics
    tracks, *others = diagnostics.features
    assert tracks.column == "tracks"
    assert tracks.distance > 0.4 > 0.1 > max(feature.distance for feature in others)
    assert (tracks.edges % 1 == 0.5).all()
    assert [tracks.selected.sum(), tracks.sidebands.sum()] == [
        diagnostics.selected_count,
        diagnostics.sideband_count,
    ]
    runs = diagnostics.runs
    assert runs.p_value > 0.01

    *_, plot = build_selected_events_section(hunt.finding, diagnostics)
    bars = np.array(plot.figure.axes[0].collections[0].get_segments())[..., 1]
    binomial_errors = np.sqrt(runs.selected * runs.sidebands / (runs.selected + runs.sidebands) ** 3)
    assert 1 <= np.median(np.ptp(bars, axis=1) / 2 / binomial_errors) < 1.2  # Clopper-Pearson is wider
    assert np.ptp(bars, axis=1) / 2 == pytest.approx(binomial_errors, rel=0.3)


@pytest.mark.parametrize(
    ("columns", "is_pair"),
    [
        (("eta1", "phi1"), True),
        (("leadEta", "leadPhi"), True),
        (("beta", "bphi"), False),
        (("eta1", "phi2"), False),
    ],
)
def test_direction_columns_are_paired_by_name(columns, is_pair):
    assert pair_direction_columns(columns, columns) == ((columns,) if is_pair else ())
