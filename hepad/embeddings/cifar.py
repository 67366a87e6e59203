"""CIFAR-10 (Krizhevsky 2009) in its binary release. The Python release is pickled, so it is never read."""

from pathlib import Path

import numpy as np

from hepad.core.errors import InputError

URL = "https://www.cs.toronto.edu/~kriz/cifar-10-binary.tar.gz"
MD5 = "c32a1d4ab5d03f1284b67883e8d87530"
CLASSES = ("airplane", "automobile", "bird", "cat", "deer", "dog", "frog", "horse", "ship", "truck")

_RECORD = np.dtype([("label", np.uint8), ("pixels", np.uint8, (3, 32, 32))])
_TEST_BATCH = "test_batch.bin"


def download_archive(directory: Path) -> Path:
    """Return the path of the archive in `directory`, after downloading it if it is missing."""
    from hepad.data.download import download_file  # every Snakemake process imports this module

    return download_file(URL, directory / Path(URL).name, MD5)


def is_binary_release(directory: Path) -> bool:
    """Return whether `directory` holds CIFAR-10's batch files."""
    return (directory / _TEST_BATCH).is_file()


def write_class_directories(batch_directory: Path, output_directory: Path) -> None:
    """Write the images in `batch_directory` to `output_directory`, as `{train,test}/CLASS/*.png`."""
    from PIL import Image

    for batch in sorted(batch_directory.glob("*batch*.bin")):
        split_directory = output_directory / ("test" if batch.name == _TEST_BATCH else "train")
        records = np.fromfile(batch, _RECORD)
        if records.nbytes != batch.stat().st_size or np.any(records["label"] >= len(CLASSES)):
            raise InputError(f"{batch}: truncated, or not a CIFAR-10 batch")
        for index, (label, pixels) in enumerate(zip(records["label"], records["pixels"], strict=True)):
            path = split_directory / CLASSES[label] / f"{batch.stem}_{index:05}.png"
            path.parent.mkdir(parents=True, exist_ok=True)
            Image.fromarray(pixels.transpose(1, 2, 0)).save(path)
