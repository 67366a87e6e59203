"""Synthetic images, so that these tests need no download."""

import numpy as np
import pytest
from PIL import Image

COLOURS = {"blue": (30, 40, 220), "green": (40, 200, 50), "red": (220, 40, 30)}


@pytest.fixture(scope="session")
def colours(tmp_path_factory):
    """Three class directories, each of 16 noisy squares of one colour."""
    directory = tmp_path_factory.mktemp("colours")
    rng = np.random.default_rng(0)
    for name, colour in COLOURS.items():
        (directory / name).mkdir()
        for index in range(16):
            pixels = rng.normal(rng.normal(colour, 6), 8, (32, 32, 3)).clip(0, 255)
            Image.fromarray(pixels.astype(np.uint8)).save(directory / name / f"{index:02}.png")
    return directory
