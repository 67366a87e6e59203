import shutil

import numpy as np
import pytest
import torch

from hepad.core.errors import InputError
from hepad.embeddings.catalogue import BACKBONES
from hepad.embeddings.embed import embed_arrays, embed_files, standardise_images
from hepad.embeddings.images import find_images, read_images
from hepad.embeddings.networks import to_image_tensor
from hepad.embeddings.weights import find_weights


@pytest.fixture
def paths(colours):
    return find_images(colours)[::5]


def test_dino_agrees_with_the_reference_model(paths, weights, embedding_settings):
    from transformers import AutoModel

    reference_model = AutoModel.from_pretrained(weights / "dinov2-with-registers-base")
    expected = (
        reference_model(standardise_images(to_image_tensor(read_images(paths, 224))))
        .pooler_output.detach()
        .numpy()
    )
    np.testing.assert_allclose(embed_files(paths, "dinov2", embedding_settings), expected, atol=1e-3)
    bfloat16_features = embed_files(
        paths, "dinov2", embedding_settings.model_copy(update={"precision": "bfloat16"})
    )
    assert torch.cosine_similarity(torch.tensor(bfloat16_features), torch.tensor(expected)).min() > 0.99


def test_gap512_is_the_end_of_multi(paths, embedding_settings):
    multi = embed_files(paths, "multi", embedding_settings)
    assert multi.shape == (len(paths), 2 * 6 + 4 * 4 + 512)
    np.testing.assert_array_equal(embed_files(paths, "gap512", embedding_settings), multi[:, -512:])


def test_arrays_embed_like_files(paths, embedding_settings):
    arrays = to_image_tensor(read_images(paths, 32)).numpy()
    from_files = embed_files(paths, "gap512", embedding_settings)
    np.testing.assert_allclose(embed_arrays(arrays, "gap512", embedding_settings), from_files, atol=0.02)
    with pytest.raises(InputError, match="shape"):
        embed_arrays(arrays[:, 0], "gap512", embedding_settings)


def test_the_cache_follows_the_pixels_and_not_the_name(paths, embedding_settings, tmp_path):
    path = shutil.copy(paths[0], tmp_path / "image.png")
    embed_files([path], "gap512", embedding_settings)
    (entry,) = embedding_settings.cache_folder.rglob("*.npy")
    np.save(entry, np.full(512, -1, np.float32))
    assert (embed_files(paths[:1], "gap512", embedding_settings) == -1).all()
    shutil.copy(paths[1], path)
    assert (embed_files([path], "gap512", embedding_settings) >= 0).all()


@pytest.mark.parametrize("length", [0, 20, 300])
def test_a_truncated_cache_entry_is_computed_again(paths, embedding_settings, caplog, length):
    expected = embed_files(paths[:1], "gap512", embedding_settings)
    (entry,) = embedding_settings.cache_folder.rglob("*.npy")
    content = entry.read_bytes()
    entry.write_bytes(content[:length])
    np.testing.assert_array_equal(embed_files(paths[:1], "gap512", embedding_settings), expected)
    assert entry.read_bytes() == content
    assert f"{entry}: corrupt cache entry" in caplog.text


def test_a_cache_in_the_image_directory_changes_no_existing_file(colours, embedding_settings, tmp_path):
    directory = shutil.copytree(colours / "red", tmp_path / "red")
    np.save(directory / "features.npy", np.arange(3))
    before = {path: path.read_bytes() for path in directory.iterdir()}
    paths = find_images(directory)
    embed_files(paths, "gap512", embedding_settings.model_copy(update={"cache_folder": directory}))
    assert {path: path.read_bytes() for path in before} == before
    assert find_images(directory) == paths


@pytest.mark.parametrize("backbone", BACKBONES.values(), ids=BACKBONES)
def test_the_pinned_revision_is_used_even_if_main_has_moved(backbone, tmp_path, monkeypatch):
    monkeypatch.setattr("huggingface_hub.constants.HF_HUB_CACHE", str(tmp_path))
    monkeypatch.setattr("huggingface_hub.constants.HF_HUB_OFFLINE", True)
    later_revision = 40 * "a"
    populate_hub_cache(tmp_path, backbone, later_revision).parents[1].joinpath("refs").mkdir()
    next(tmp_path.glob("*/refs")).joinpath("main").write_text(later_revision)
    with pytest.raises(InputError, match=f"cannot download {backbone.repository} .* set `weights_folder`"):
        find_weights(backbone, None)
    pinned_directory = populate_hub_cache(tmp_path, backbone, backbone.revision)
    assert find_weights(backbone, None) == pinned_directory


def populate_hub_cache(cache, backbone, revision):
    directory = cache / f"models--{backbone.repository.replace('/', '--')}" / "snapshots" / revision
    directory.mkdir(parents=True)
    for name in backbone.files:
        (directory / name).touch()
    return directory


@pytest.mark.parametrize("name", ["dinov2", "multi"])
@pytest.mark.parametrize("fault", ["absent", "garbage", "swapped"])
def test_wrong_weights_are_rejected(paths, weights, embedding_settings, tmp_path, name, fault):
    dino, vgg = weights / "dinov2-with-registers-base", weights / "vgg16.tv_in1k"
    shutil.copy(dino / "config.json", tmp_path)
    if fault == "garbage":
        (tmp_path / "model.safetensors").write_text("garbage")
    if fault == "swapped":
        shutil.copy((vgg if name == "dinov2" else dino) / "model.safetensors", tmp_path)
    with pytest.raises(InputError, match=tmp_path.name):
        embed_files(paths, name, embedding_settings.model_copy(update={"weights_folder": tmp_path}))
