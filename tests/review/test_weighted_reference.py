import numpy as np
import pytest
from hunts import run_hunt

from hepad.core.errors import InputError


@pytest.fixture(scope="module")
def reference(make_mass_table):
    """Flat in mass, with a peak that its weights remove. A fifth of the weights are negative."""
    rng, table = np.random.default_rng(3), make_mass_table(60_000, seed=3)
    mass = np.r_[rng.uniform(20, 270, 54_000), rng.uniform(58, 62, 6000)]
    density = 54_000 / 250 + 1500 * (np.abs(mass - 60) < 2)
    signs = np.where(rng.random(60_000) < 0.2, -1, 1)
    return table.assign(M=mass, genWeight=signs * np.exp(-mass / 25) / density)


@pytest.mark.parametrize(("signal_count", "verdict"), [(0, "none"), (60, "discovery")])
def test_the_weights_of_a_reference_sample_shape_the_background(
    reference, make_mass_table, signal_count, verdict
):
    result = run_hunt(
        make_mass_table(8000, signal_count), "inclusive", mass="M", scores=["x"], reference=reference
    )
    methods = result.summary()["methods"]
    assert (methods["inclusive"]["reason"], methods["x"]["verdict"], result.finding.verdict) == (
        None,
        verdict,
        verdict,
    )
    assert result.finding.test.hunt.spectrum.background == "reference sample"


def test_weighted_data_are_rejected(reference):
    with pytest.raises(InputError, match="a hunt needs unweighted events"):
        run_hunt(reference, "inclusive", mass="M", reference=reference)
