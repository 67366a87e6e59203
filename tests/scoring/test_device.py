import numpy as np
import pytest
import torch

from hepad.scoring import training
from hepad.scoring.registry import make_scorer
from hepad.scoring.scorer import Sample

pytestmark = pytest.mark.skipif(torch.cuda.is_available(), reason="simulates a GPU on a machine without one")


@pytest.fixture
def unsupported_gpu(monkeypatch):
    """As on a P100 with torch's default build: CUDA is available, and every kernel fails."""
    create_ones = torch.ones

    def fail_on_cuda(*shape, **options):
        if options.get("device") == "cuda":
            raise torch.AcceleratorError("CUDA error: no kernel image is available\nSearch for the code")
        return create_ones(*shape, **options)

    monkeypatch.setattr("torch.cuda.is_available", lambda: True)
    monkeypatch.setattr("torch.cuda.device_count", lambda: 1)
    monkeypatch.setattr("torch.ones", fail_on_cuda)


def test_an_unsupported_gpu_falls_back_to_the_cpu_with_a_warning(unsupported_gpu, caplog):
    assert training.select_device().type == "cpu"
    (record,) = caplog.records
    assert record.levelname == "WARNING"
    assert record.message.endswith("(CUDA error: no kernel image is available); using the CPU")


def test_without_a_gpu_there_is_no_warning(caplog):
    assert training.select_device().type == "cpu"
    assert not caplog.records


def test_training_after_the_fallback_gives_the_scores_of_the_cpu(request):
    features = np.random.default_rng(0).normal(size=(200, 6))
    expected = make_scorer("gan_ae").fit(Sample(features)).score(features)
    request.getfixturevalue("unsupported_gpu")
    np.testing.assert_array_equal(make_scorer("gan_ae").fit(Sample(features)).score(features), expected)
