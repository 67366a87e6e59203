import hashlib
import shutil
from pathlib import Path

import numpy as np
import pytest
from http_server import serve_files

from hepad.core.errors import InputError
from hepad.embeddings import cifar
from hepad.embeddings.image_sets import prepare_image_set
from hepad.embeddings.images import read_image
from hepad.embeddings.settings import ImageSetSettings

PLANES = np.random.default_rng(0).integers(0, 256, (4, 3, 32, 32), np.uint8)


def load_image_set(source, directory, seed=0):
    return prepare_image_set(
        ImageSetSettings(source=source), directory / "data", directory / "unpacked", seed
    )


@pytest.fixture
def batches(tmp_path):
    """Four records in CIFAR-10's binary layout: a label, then the red, green and blue planes."""
    directory = tmp_path / "site" / "cifar-10-batches-bin"
    directory.mkdir(parents=True)
    records = np.column_stack([np.array([3, 9, 3, 9], np.uint8), PLANES.reshape(4, -1)])
    records.tofile(directory / "data_batch_1.bin")
    records[:2].tofile(directory / "test_batch.bin")
    return directory


def test_cifar_is_downloaded_verified_and_decoded(batches, tmp_path, monkeypatch):
    archive = Path(shutil.make_archive(batches.parent / "cifar", "gztar", batches.parent, batches.name))
    with serve_files({"/cifar.tar.gz": archive.read_bytes()}) as server:
        monkeypatch.setattr(cifar, "URL", f"{server.url}/cifar.tar.gz")
        with pytest.raises(InputError, match="wrong checksum"):
            load_image_set(None, tmp_path)
        assert not (tmp_path / "data" / "cifar.tar.gz").exists()
        monkeypatch.setattr(cifar, "MD5", hashlib.md5(archive.read_bytes()).hexdigest())
        images = load_image_set(None, tmp_path)
    assert images.classes == ["cat", "truck"]
    assert images.is_test.sum() == 2
    (truck,) = images.get_indices(["truck"], test=True)
    np.testing.assert_array_equal(read_image(images.paths[truck], 32), PLANES[1].transpose(1, 2, 0))


def test_a_truncated_batch_is_named(batches, tmp_path):
    (batches / "test_batch.bin").write_bytes(bytes(4000))
    with pytest.raises(InputError, match=r"test_batch\.bin"):
        load_image_set(batches, tmp_path)


@pytest.mark.parametrize("kind", ["zip", "gztar"])
def test_an_archive_splits_like_its_directory(colours, tmp_path, kind):
    archive = Path(shutil.make_archive(tmp_path / "set", kind, colours.parent, colours.name))
    packed, unpacked = load_image_set(archive, tmp_path), load_image_set(colours, tmp_path)
    assert [path.name for path in packed.paths] == [path.name for path in unpacked.paths]
    assert len(set(unpacked.paths)) == 48
    assert [len(unpacked.get_indices([name], test=True)) for name in unpacked.classes] == [5, 5, 5]
    assert load_image_set(colours, tmp_path, seed=1).paths != unpacked.paths

    archive.write_bytes(archive.read_bytes()[:20_000])
    with pytest.raises(InputError, match="cannot unpack"):
        load_image_set(archive, tmp_path)


def test_a_zip_archive_keeps_names_with_two_dots(colours, tmp_path):
    directory = shutil.copytree(colours, tmp_path / "set")
    (directory / "red" / "00.png").rename(directory / "red" / "etc..png")
    assert len(load_image_set(Path(shutil.make_archive(directory, "zip", directory)), tmp_path).paths) == 48


def test_unusable_directories_are_explained(colours, tmp_path):
    with pytest.raises(InputError, match="two class subdirectories"):
        load_image_set(colours / "red", tmp_path)
    shutil.copytree(colours, tmp_path / "set" / "train")
    shutil.copytree(colours, tmp_path / "set" / "test", ignore=shutil.ignore_patterns("red"))
    with pytest.raises(InputError, match="class 'red' needs"):
        load_image_set(tmp_path / "set", tmp_path)


def test_unpacking_deletes_and_overwrites_nothing(batches, tmp_path):
    (tmp_path / "unpacked" / "archive").mkdir(parents=True)
    (tmp_path / "unpacked" / "classes").mkdir()
    (tmp_path / "unpacked" / "classes" / "notes.txt").write_text("the user's")
    archive = Path(shutil.make_archive(tmp_path / "unpacked" / "archive" / "set", "gztar", batches))
    before = {path: path.read_bytes() for path in tmp_path.rglob("*") if path.is_file()}
    assert [len(load_image_set(archive, tmp_path).paths) for _ in range(2)] == [6, 6]
    assert {path: path.read_bytes() for path in before} == before


def test_an_existing_cifar_archive_is_never_replaced(batches, tmp_path, monkeypatch):
    archive = Path(shutil.make_archive(tmp_path / "data" / "cifar", "gztar", batches))
    with serve_files({}) as server:
        monkeypatch.setattr(cifar, "URL", f"{server.url}/{archive.name}")
        assert load_image_set(None, tmp_path).classes == ["cat", "truck"]
    assert server.requests == []
