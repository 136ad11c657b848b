"""What Python callers pass, and how a trained model reads it."""

import functools

import numpy as np
import pandas as pd
import pytest
from PIL import Image

from common import data
from common.config import Config
from common.errors import UserError
from tests.helpers import pictures, write_pictures

IMAGES = pictures()
ROWS = IMAGES.reshape(6, -1)


def fit(source, **settings):
    config = Config(dataset="X", **settings)
    return data.split(data.find(source, config), config)


def predict(source, fitted, trained=None, old=False, **settings):
    stored = {} if old else {"white": fitted.white, "input_shape": fitted.input_shape}
    find, config = functools.partial(data.find, source), Config(dataset="X", **settings)
    return data.for_model(find, config, Config(**trained or {}), fitted.train.shape, **stored)


@pytest.mark.parametrize(
    "source",
    [
        IMAGES,
        ROWS.tolist(),
        list(IMAGES),
        ROWS.astype(object),
        [Image.fromarray(x[..., 0]) for x in IMAGES],
    ],
)
def test_rows_lead_back_to_the_inputs_order(source):
    found = fit(source, train_size=4)
    np.testing.assert_array_equal(found.train.pixels, IMAGES[found.train.rows])
    assert found.input_count == 6


def test_a_data_frame_of_pixels_and_a_series_of_paths(tmp_path):
    paths = pd.Series(map(str, sorted(write_pictures(tmp_path, IMAGES).iterdir())))
    assert fit(pd.DataFrame(ROWS)).digest == fit(paths).digest == fit(IMAGES).digest
    with pytest.raises(UserError, match="X must hold pixels alone"):
        fit(pd.DataFrame(ROWS).assign(label="cat"))


@pytest.mark.parametrize("form", [list, tuple, iter, np.array, lambda x: np.array(x, str)])
def test_a_list_of_paths_keeps_its_order(tmp_path, form):
    order = [4, 0, 5, 0, 2]
    paths = [write_pictures(tmp_path, IMAGES) / f"{row:03}.png" for row in order]
    found = fit(form(paths))
    np.testing.assert_array_equal(found.train.pixels, IMAGES[order][found.train.rows])
    images = predict(form(paths), found)
    np.testing.assert_array_equal(images.pixels, IMAGES[order])
    assert images.sources.tolist() == list(map(str, paths))


def test_a_list_names_its_bad_paths_and_never_loses_a_row(tmp_path):
    paths = [write_pictures(tmp_path, IMAGES) / name for name in ("000.png", "a.png", "b.png")]
    with pytest.raises(UserError, match=r"a.png, .*b.png: No such file.*out of the list"):
        fit(paths, skip_bad_files=True)


@pytest.mark.parametrize(
    ("source", "cause"),
    [
        ([], "no images"),
        (None, "no images"),
        ([[1, 2], [3]], "one length"),
        (["a.png", ROWS[0]], "paths alone"),
    ],
)
def test_what_is_no_images_is_refused(source, cause):
    with pytest.raises(UserError, match=cause):
        fit(source)


def test_a_list_of_images_may_mix_sizes():
    found = fit([np.full((5 + i, 7, 3), 40 * i, np.uint8) for i in range(4)], image_size=4)
    np.testing.assert_array_equal(found.train.pixels[:, 0, 0, 0], 40 * found.train.rows)


def test_rows_count_the_images_of_every_split(tmp_path):
    names = [f"{split}/{i}.png" for split in ("other", "test", "train") for i in range(2)]
    found = fit(write_pictures(tmp_path, IMAGES, names))
    assert (sorted(found.train.rows), sorted(found.test.rows)) == ([4, 5], [2, 3])
    assert predict(tmp_path, found).sources[found.train.rows].tolist() == list(found.train.sources)


def test_white_is_kept_only_where_it_was_inferred():
    sources = (ROWS, ROWS.astype("u2"), ROWS / 255, ROWS / 1, ROWS.astype(int))
    assert [fit(source).white for source in sources] == [None, None, 1, 255, 255]
    assert fit(ROWS / 1, pixel_max=300).white is None


def test_an_images_pixels_do_not_depend_on_its_batch():
    fitted, dark = fit(ROWS / 1), (ROWS > 127) / 1
    np.testing.assert_array_equal(predict(dark, fitted).pixels, IMAGES > 127)
    np.testing.assert_array_equal(predict([*dark, *ROWS], fitted).pixels[:6], IMAGES > 127)


def test_typed_input_keeps_its_white_and_brighter_values_are_refused():
    fitted = fit(ROWS / 255)
    for source in (ROWS, ROWS * np.uint16(257), ROWS / 255):
        np.testing.assert_array_equal(predict(source, fitted).pixels, IMAGES)
    with pytest.raises(UserError, match=r"pixel_max .* 1 in training.* up to 255"):
        predict(ROWS / 1, fitted)
    np.testing.assert_array_equal(predict(ROWS / 1, fitted, pixel_max=255).pixels, IMAGES)


@pytest.mark.parametrize("white", [1, 255])
def test_a_model_of_bytes_takes_floats_on_either_scale(white):
    np.testing.assert_array_equal(predict(ROWS / 255 * white, fit(ROWS)).pixels, IMAGES)


@pytest.mark.parametrize("old", [False, True])
@pytest.mark.parametrize("length", [1, 25, 35])
def test_rows_of_another_length_are_refused(length, old):
    with pytest.raises(ValueError, match=f"X has {length} features, but the model is expecting 36"):
        predict(ROWS[:, :length], fit(ROWS), old=old)


def test_other_sizes_are_resized_given_their_axes_or_their_shape():
    small, fitted = pictures(shape=(5, 5, 1)), fit(ROWS)
    flat = predict(small.reshape(6, -1), fitted, image_shape=(5, 5))
    np.testing.assert_array_equal(flat.pixels, predict(small, fitted).pixels)
    assert flat.shape == (6, 6, 1)


@pytest.mark.parametrize("old", [False, True])
def test_a_model_that_resizes_takes_the_rows_that_it_was_fitted_on(old):
    fitted = fit(ROWS, **(trained := {"image_size": 4}))
    images = predict(ROWS, fitted, trained, old)
    np.testing.assert_array_equal(images.pixels[fitted.train.rows], fitted.train.pixels)
    with pytest.raises(UserError, match="X has 16 features, but the model is expecting 36"):
        predict(ROWS[:, :16], fitted, trained)
