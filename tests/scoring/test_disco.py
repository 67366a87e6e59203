import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from benchmarks.peers import compute_dense_disco
from hepad.scoring.disco import compute_disco


def test_equals_dcor(tmp_path, monkeypatch):
    monkeypatch.setattr("numba.config.CACHE_DIR", str(tmp_path))  # concurrent writers corrupt dcor's cache
    import dcor

    x, noise = np.random.default_rng(0).normal(size=(2, 500))
    for y in (noise, x**2 + noise, np.round(x)):
        assert compute_disco(torch.tensor(x), torch.tensor(y)).item() == pytest.approx(
            dcor.distance_correlation_sqr(x, y)
        )


@given(st.integers(8, 200), st.integers(0, 999), st.sampled_from([0, 1, 12]))
def test_weighted_value_and_gradient_equal_the_dense_formula(size, seed, digits):
    rng = np.random.default_rng(seed)
    x, y = 3 * rng.normal(size=(2, size))
    x, y, weights = (
        torch.tensor(v) for v in (x.round(digits), (y + x**2).round(digits), rng.uniform(0.1, 3, size))
    )
    x.requires_grad_()
    actual, expected = compute_disco(x, y, weights), compute_dense_disco(x, y, weights)
    assert actual.item() == pytest.approx(expected.item())
    np.testing.assert_allclose(
        *(torch.autograd.grad(value, x)[0] for value in (actual, expected)), atol=1e-10
    )


def test_integer_and_constant_input():
    x, y = torch.arange(50) % 7, torch.arange(50) % 5 + torch.arange(50) % 7
    assert compute_disco(x, y).item() == pytest.approx(
        compute_dense_disco(x.double(), y.double(), torch.ones(50).double()).item()
    )
    assert compute_disco(torch.ones(50), y).item() == 0
