import io

import numpy as np
import pytest
from PIL import Image

from mmsimt_common.errors import UserError
from mmsimt_features.images import open_image

COLOUR = np.zeros((32, 48, 3), np.uint8)
COLOUR[:16, :16], COLOUR[16:, 32:] = (200, 40, 40), (40, 40, 200)
GREY = COLOUR[..., 0]


def saved(image, format, **options):
    stream = io.BytesIO()
    image.save(stream, format, **options)
    stream.seek(0)
    return stream


@pytest.mark.parametrize(
    ("image", "format", "expected"),
    [
        (Image.fromarray(COLOUR).convert("CMYK"), "JPEG", COLOUR),
        (Image.fromarray(COLOUR).quantize(), "PNG", COLOUR),
        (Image.fromarray(COLOUR).convert("RGBA"), "WEBP", COLOUR),
        (Image.fromarray(GREY), "JPEG", GREY[..., None]),
        (Image.fromarray(GREY.astype(np.uint16) * 257), "PNG", GREY[..., None]),
        (Image.fromarray((GREY.astype(np.uint16) * 257).astype(">u2")), "TIFF", GREY[..., None]),
        (Image.new("RGBA", (48, 32), (9, 200, 9, 0)), "PNG", 255),
    ],
)
def test_every_mode_gives_the_rgb_picture(image, format, expected):
    pixels = np.asarray(open_image(saved(image, format, quality=95) if format != "TIFF" else saved(image, format)))
    assert pixels.shape == COLOUR.shape
    assert abs(pixels.astype(int) - expected).mean() < 3


@pytest.mark.parametrize(("orientation", "turns"), [(3, 2), (6, 1), (8, 3)])
def test_exif_rotation_is_undone_once(orientation, turns):
    exif = Image.Exif()
    exif[0x0112] = orientation
    upright = open_image(saved(Image.fromarray(np.rot90(COLOUR, turns)), "PNG", exif=exif))
    np.testing.assert_array_equal(open_image(upright), COLOUR)


def test_bad_files_are_named(tmp_path):
    whole = saved(Image.effect_noise((64, 64), 50), "JPEG").read()
    (tmp_path / "cut.jpg").write_bytes(whole[: len(whole) // 2])
    (tmp_path / "text.jpg").write_text("<html>")
    Image.new("1", (8001, 8000)).save(tmp_path / "huge.png")
    reasons = {"cut.jpg": "truncated", "text.jpg": "JPEG, PNG", "huge.png": "64,000,000", "absent.jpg": "No such"}
    for name, reason in reasons.items():
        with pytest.raises(UserError, match=f"{name}.*{reason}"):
            open_image(tmp_path / name)
