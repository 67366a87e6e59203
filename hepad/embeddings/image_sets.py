"""A labelled image set, split for training and testing, from a directory, an archive or a download."""

import lzma
import tarfile
import tempfile
import zipfile
import zlib
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from hepad.core.errors import InputError
from hepad.core.types import Array
from hepad.embeddings import cifar
from hepad.embeddings.images import find_images, is_hidden
from hepad.embeddings.settings import ImageSetSettings

_MIN_TRAINING_IMAGES = 2
# RuntimeError is zipfile's for a password, or a compression that it lacks.
_UNPACKING_ERRORS = (tarfile.TarError, zipfile.BadZipFile, zlib.error, lzma.LZMAError, EOFError, RuntimeError)


@dataclass(frozen=True)
class ImageSet:
    """Image files, with the class of each and whether it is a test image."""

    paths: list[Path]
    labels: Array  # each image's class, by name
    is_test: Array

    @property
    def classes(self) -> list[str]:
        """The distinct labels, sorted."""
        return np.unique(self.labels).tolist()

    def get_indices(self, classes: Sequence[str], *, test: bool) -> Array:
        """Return the indices of the test images of `classes` if `test`, else of their training images."""
        return np.flatnonzero(np.isin(self.labels, classes) & (self.is_test == test))


def prepare_image_set(
    settings: ImageSetSettings, data_directory: Path, unpack_directory: Path, seed: int = 0
) -> ImageSet:
    """Return the image set of `settings.source`, or of CIFAR-10, which is downloaded to `data_directory`.

    An archive or CIFAR-10's batch files are unpacked below `unpack_directory`. `seed` fixes the test split.
    """
    source = settings.source or cifar.download_archive(data_directory)
    if not source.exists():
        raise InputError(f"{source}: no such directory or archive")
    unpack_directory.mkdir(parents=True, exist_ok=True)
    if not source.is_dir():
        source = _extract_archive(source, _create_subdirectory(unpack_directory, "archive-"))
    root = _skip_wrapper_directories(source)
    if cifar.is_binary_release(root):
        batch_directory, root = root, _create_subdirectory(unpack_directory, "classes-")
        cifar.write_class_directories(batch_directory, root)
    return read_class_directories(root, settings.test_share, seed)


def read_class_directories(root: Path, test_fraction: float = 0.3, seed: int = 0) -> ImageSet:
    """Return the image set in `root/train/CLASS` and `root/test/CLASS`, or else in `root/CLASS`.

    In the second case, a `test_fraction` of each class is drawn with `seed` for testing.
    """
    if (root / "train").is_dir() and (root / "test").is_dir():
        train, test = _list_classes(root / "train"), _list_classes(root / "test")
    else:
        train, test = _split_classes(_list_classes(root), test_fraction, seed)
    for name in sorted(train | test):
        if len(train.get(name, [])) < _MIN_TRAINING_IMAGES or not test.get(name):
            raise InputError(f"{root}: class {name!r} needs two training images and one test image")
    entries = [
        (path.absolute(), name, split is test)
        for split in (train, test)
        for name in split
        for path in split[name]
    ]
    paths, labels, is_test = zip(*entries, strict=True)
    return ImageSet(list(paths), np.array(labels), np.array(is_test))


def _list_subdirectories(directory: Path) -> list[Path]:
    return sorted(child for child in directory.iterdir() if child.is_dir() and not is_hidden(child.name))


def _list_classes(directory: Path) -> dict[str, list[Path]]:
    if len(children := _list_subdirectories(directory)) < 2:
        raise InputError(
            f"{directory}: needs at least two class subdirectories, or CIFAR-10's binary release"
        )
    return {child.name: find_images(child) for child in children}


def _split_classes(
    classes: dict[str, list[Path]], test_fraction: float, seed: int
) -> tuple[dict[str, list[Path]], dict[str, list[Path]]]:
    rng = np.random.default_rng(seed)
    train, test = {}, {}
    for name, paths in classes.items():
        shuffled = [paths[index] for index in rng.permutation(len(paths))]
        count = max(1, round(test_fraction * len(paths)))
        test[name], train[name] = sorted(shuffled[:count]), sorted(shuffled[count:])
    return train, test


def _skip_wrapper_directories(directory: Path) -> Path:
    """Descend while `directory` has a single subdirectory, as the top level of an archive has."""
    children = _list_subdirectories(directory)
    is_wrapper = (
        len(children) == 1 and not children[0].is_symlink() and not cifar.is_binary_release(directory)
    )
    return _skip_wrapper_directories(children[0]) if is_wrapper else directory


def _create_subdirectory(parent: Path, prefix: str) -> Path:
    """Return a new directory below `parent`, so that no existing file is overwritten or listed."""
    directory = Path(tempfile.mkdtemp(prefix=prefix, dir=parent))
    directory.chmod(parent.stat().st_mode)
    return directory


def _extract_archive(archive: Path, target: Path) -> Path:
    try:
        if tarfile.is_tarfile(archive):
            with tarfile.open(archive) as tar:
                tar.extractall(target, filter="data")  # no path may leave the target
        else:
            with zipfile.ZipFile(archive) as file:  # shutil would skip any name with two dots in a row
                file.extractall(target)
    except _UNPACKING_ERRORS as error:
        raise InputError(f"{archive}: cannot unpack this as a tar or zip archive: {error}") from None
    return target
