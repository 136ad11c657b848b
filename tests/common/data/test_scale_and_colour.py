"""An image is read the same whatever its batch, its colour profile or its ground."""

import numpy as np
import pytest
from PIL import Image

from common import data
from common.config import Config
from common.data import limits, viewing
from common.data.images import to_unit
from common.errors import UserError
from common.runs import migrate
from tests import photos
from tests.helpers import close, pictures, read

UNIT = pictures(4, (9, 9, 1)) / np.float32(255)


def for_model(images, shape=(6, 6, 1)):
    def find(config, row_sizes):
        return data.find(images, config, row_sizes)

    return to_unit(data.for_model(find, Config(dataset="X"), Config(), shape).pixels)


@pytest.mark.parametrize("other", [UNIT[0] * 1.00001, UNIT[0] * 255, UNIT[0] ** 2, UNIT[0] * 1.1])
def test_an_image_does_not_depend_on_its_batch(other):
    together = for_model(np.concatenate([UNIT, other[None]]))
    np.testing.assert_array_equal(together[:-1], for_model(UNIT))
    np.testing.assert_array_equal(together[-1:], for_model(other[None]))
    assert together[-1].mean() > 0.2


def test_one_pixel_just_over_white_does_not_darken_a_training_set(tmp_path):
    np.save(tmp_path / "x.npy", UNIT * np.float32(1.00002))
    close(to_unit(read(tmp_path / "x.npy").train.pixels).mean(), UNIT.mean(), 1e-3)


@pytest.mark.parametrize(("name", "first_format"), [("swap", 3), ("sRGB", 4)])
def test_a_colour_profile_is_applied_except_for_a_run_that_began_without(
    tmp_path, name, first_format
):
    picture, profile = Image.new("RGB", (8, 8), (200, 90, 30)), photos.swapped_profile(name)
    picture.save(path := tmp_path / "a.png", icc_profile=profile)
    close(viewing.read(str(path), 8).getpixel((0, 0)), [30, 90, 200], 0.01)
    for version in (2, 3, 4):
        config = {"dataset": str(path)} | ({"reader_omits": None} if version > 2 else {})
        stored = migrate.migrate({"format": version, "model": "cvl", "config": config})
        pixel = read(path, reader_omits=stored["config"]["reader_omits"]).train.pixels[0, 0, 0]
        close(pixel, [30, 90, 200] if version >= first_format else [200, 90, 30], 0.01)


@pytest.mark.parametrize("ink", [(255, 255, 255), (250, 248, 240), (20, 20, 20), (250, 220, 0)])
def test_art_on_a_transparent_ground_stays_visible(tmp_path, ink):
    picture = Image.new("RGBA", (8, 8))
    picture.paste((*ink, 255), (2, 2, 6, 6))
    picture.save(tmp_path / "a.png")
    assert np.ptp(np.asarray(viewing.read(str(tmp_path / "a.png"), 8)), axis=(0, 1)).max() > 200


def test_a_jpeg_over_the_limit_is_read_if_it_can_be_decoded_smaller(tmp_path, monkeypatch):
    monkeypatch.setattr(limits, "MOST_PIXELS", 1_000_000)
    Image.new("RGB", (2400, 2400), "red").save(path := tmp_path / "a.jpg")
    assert viewing.read(str(path), 300).size == (300, 300)
    with pytest.raises(UserError, match="the limit unless it is resized"):
        read(path)
