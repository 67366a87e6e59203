import numpy as np
import pytest
from PIL import Image

from hepad.core.errors import InputError
from hepad.embeddings.images import find_images, read_image

GREYS = np.tile(np.arange(0, 256, 16, dtype=np.uint8), (16, 1))
RAMP = Image.fromarray(GREYS)


@pytest.mark.parametrize(
    ("name", "image"),
    [
        ("grey.png", RAMP),
        ("colour.BMP", RAMP.convert("RGB")),
        ("palette.gif", RAMP.convert("P")),
        ("alpha.png", RAMP.convert("RGBA")),
        ("grey_alpha.png", RAMP.convert("LA")),
        ("print.JPG", RAMP.convert("CMYK")),
        ("deep.png", Image.fromarray(GREYS.astype(np.uint16) * 257)),
        ("deep.tiff", Image.fromarray(GREYS.astype(">u2") * np.uint16(257))),
        ("float.tif", Image.fromarray(GREYS.astype(np.float32) / 255)),
        ("wide.png", RAMP.resize((64, 16), Image.Resampling.NEAREST)),
    ],
)
def test_every_encoding_gives_the_same_image(tmp_path, name, image):
    image.save(tmp_path / name)
    (path,) = find_images(tmp_path)
    np.testing.assert_allclose(read_image(path, 16), np.dstack([GREYS] * 3).astype(float), atol=4)


def test_exif_rotation_is_undone(tmp_path):
    exif = Image.Exif()
    exif[0x0112] = 6
    RAMP.transpose(Image.Transpose.ROTATE_90).save(tmp_path / "turned.jpg", exif=exif, quality=100)
    np.testing.assert_allclose(read_image(tmp_path / "turned.jpg", 16)[..., 0], GREYS.astype(float), atol=2)


def test_transparent_pixels_are_white(tmp_path):
    Image.new("RGBA", (4, 4), (200, 0, 0, 0)).save(tmp_path / "clear.png")
    assert (read_image(tmp_path / "clear.png", 4) == 255).all()


def test_other_files_and_link_cycles_are_skipped(tmp_path):
    (tmp_path / "below").mkdir()
    RAMP.save(tmp_path / "below" / "kept.png")
    (tmp_path / "below" / "loop").symlink_to(tmp_path)
    for name in ("notes.txt", "._kept.png", "events.h5", "Thumbs.db"):
        (tmp_path / name).write_text("not an image")
    assert find_images(tmp_path) == [tmp_path / "below" / "kept.png"]


@pytest.mark.parametrize("length", [0, 20, 60])
def test_a_truncated_file_is_named(tmp_path, length):
    path = tmp_path / "cut.png"
    RAMP.save(path, compress_level=0)
    path.write_bytes(path.read_bytes()[:length])
    with pytest.raises(InputError, match=r"cut\.png"):
        read_image(path, 16)


@pytest.mark.parametrize("side", [10_000, 100_000])
def test_an_oversized_image_is_rejected_from_its_header(tmp_path, side):
    (tmp_path / "huge.pgm").write_text(f"P5 {side} {side} 255\n")
    with pytest.raises(InputError, match=r"huge\.pgm: too large"):
        read_image(tmp_path / "huge.pgm", 16)
