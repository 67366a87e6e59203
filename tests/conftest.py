from pathlib import Path

import pytest
from hypothesis import settings

from hepad.embeddings.settings import EmbeddingSettings

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=40, database=None)
settings.load_profile("seeded")

SHARED_DATA = Path(__file__).resolve().parents[2] / "shared" / "data"


@pytest.fixture(scope="session")
def shared():
    """The directory of outside data, which is not part of the project."""
    if not SHARED_DATA.is_dir():
        pytest.skip("needs the outside data in ../shared/data")
    return SHARED_DATA


@pytest.fixture(scope="session")
def weights(tmp_path_factory):
    """A weights directory with a one-layer DINOv2 and a narrow VGG-16, both random."""
    import torch
    from safetensors.torch import save_file
    from transformers import Dinov2WithRegistersConfig, Dinov2WithRegistersModel

    directory = tmp_path_factory.mktemp("weights")
    with torch.random.fork_rng():
        torch.manual_seed(0)
        config = Dinov2WithRegistersConfig(
            hidden_size=32, num_hidden_layers=1, num_attention_heads=2, patch_size=28, initializer_range=0.2
        )
        Dinov2WithRegistersModel(config).save_pretrained(directory / "dinov2-with-registers-base")
        numbers = (0, 2, 5, 7, 10, 12, 14, 17, 19, 21, 24, 26, 28)
        shapes = {f"features.{number}": (4, 4, 3, 3) for number in numbers} | {
            "features.0": (4, 3, 3, 3),
            "features.28": (512, 4, 3, 3),
            "pre_logits.fc1": (6, 512, 7, 7),
            "pre_logits.fc2": (6, 6, 1, 1),
        }
        tensors = {}
        for name, shape in shapes.items():
            tensors[f"{name}.weight"] = torch.nn.init.kaiming_normal_(torch.empty(shape))
            tensors[f"{name}.bias"] = torch.full(shape[:1], 0.1)
    (directory / "vgg16.tv_in1k").mkdir()
    save_file(tensors, directory / "vgg16.tv_in1k" / "model.safetensors")
    return directory


@pytest.fixture
def embedding_settings(weights, tmp_path):
    return EmbeddingSettings(weights_folder=weights, cache_folder=tmp_path / "cache", precision="float32")
