import numpy as np
import pytest

from hepad.embeddings.generative import MODELS
from hepad.embeddings.images import find_images, read_images
from hepad.embeddings.settings import GenerativeSettings
from hepad.scoring.metrics import compute_roc
from hepad.scoring.scorer import Sample


@pytest.fixture(scope="module")
def pixels(colours):
    return read_images(find_images(colours), 32)


def train_model(name, inliers, steps, seed=0):
    settings = GenerativeSettings(width=4, latent=8, steps=steps, batch_size=8, learning_rate=5e-3)
    return MODELS[name](settings, seed).fit(Sample(inliers))


def compute_mean_auc(name, pixels):
    """Over the three colours as inliers, so that a bias towards one colour cancels."""
    labels, is_test = np.arange(48) // 16, np.arange(48) % 2 == 1
    models = [train_model(name, pixels[(labels == label) & ~is_test], steps=100) for label in range(3)]
    aucs = [
        compute_roc(model.score(pixels[is_test]), labels[is_test] != label).auc
        for label, model in enumerate(models)
    ]
    return np.mean(aucs)


@pytest.mark.parametrize("name", ["ganomaly", "egan"])
def test_training_finds_the_other_colours(name, pixels):
    assert compute_mean_auc(name, pixels) > 0.9


def test_an_untrained_ganomaly_is_at_chance(pixels):
    assert compute_mean_auc("ganomaly_untrained", pixels) == pytest.approx(0.5)


def test_the_critic_finds_noise_more_novel_than_its_training_images(pixels):
    noise = np.random.default_rng(0).integers(0, 256, (8, 32, 32, 3), np.uint8)
    model = train_model("dgan", pixels[:8], steps=10)
    assert model.score(noise).min() > model.score(pixels[8:16]).max()


@pytest.mark.parametrize("name", ["ganomaly", "egan", "dgan"])
def test_a_score_depends_on_the_seed_and_not_on_the_other_images(name, pixels):
    first, repeated, other = (train_model(name, pixels[:8], 3, seed) for seed in (1, 1, 2))
    np.testing.assert_allclose(first.score(pixels)[:2], repeated.score(pixels[:2]), rtol=1e-4)
    assert not np.allclose(first.score(pixels), other.score(pixels))
