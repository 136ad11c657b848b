import gzip
import zipfile

import numpy as np
import pytest
import tensorflow_datasets as tfds

from common import data
from common.config import Config
from common.data import limits, stored
from common.errors import UserError
from tests.helpers import idx_bytes, in_order, pictures, read

GREY, COLOUR = pictures(), pictures(shape=(5, 7, 3))
LABELS = np.array([3, 7, 3, 7, 7, 3])


@pytest.fixture(autouse=True)
def small_blocks(monkeypatch):
    monkeypatch.setattr(stored, "BLOCK_VALUES", 150)


@pytest.fixture
def saved(tmp_path):
    def save(array=None, **named):
        path = tmp_path / ("images.npz" if named else "images.npy")
        np.savez_compressed(path, **named) if named else np.save(path, array)
        return path

    return save


@pytest.mark.parametrize(
    "form",
    [
        lambda x: x,
        lambda x: x[..., 0],
        lambda x: x.reshape(len(x), -1),
        lambda x: np.moveaxis(x, -1, 1),
        np.asfortranarray,
        lambda x: (x * np.uint16(257)).astype(">u2"),
        lambda x: x.astype(np.int64),
        lambda x: x.astype(np.float32),
        lambda x: x / 255,
        lambda x: (x / 255).astype(np.float16),
        lambda x: np.round(x / 255, 3),
    ],
)
def test_every_type_and_layout_gives_the_same_pixels(saved, form):
    pixels = in_order(read(saved(form(GREY))).train)
    assert pixels.dtype == np.uint8
    np.testing.assert_array_equal(pixels, GREY)


@pytest.mark.parametrize(
    ("array", "shape"),
    [
        (np.moveaxis(COLOUR, -1, 1), None),
        (np.concatenate([COLOUR, np.full_like(COLOUR[..., :1], 255)], axis=-1), None),
        (COLOUR.reshape(6, -1), (5, 7, 3)),
        (np.moveaxis(COLOUR, -1, 1).reshape(6, -1), (3, 5, 7)),
    ],
)
def test_colour_in_any_layout(saved, array, shape):
    np.testing.assert_array_equal(in_order(read(saved(array), image_shape=shape).train), COLOUR)


def test_the_whole_input_decides_the_scale_and_the_depth(saved):
    dim = (GREY > 127).astype(float)
    found = read(saved(x_train=dim, x_test=GREY.astype(float)))
    assert found.train.pixels.max() == 1
    fine = GREY / 255
    fine[-1, -1, -1] = 0.5
    np.testing.assert_allclose(in_order(read(saved(fine)).train) / 65535, fine, atol=1e-5)


@pytest.mark.parametrize(
    ("named", "classes"),
    [
        ({"x": GREY, "y": LABELS}, ("3", "7")),
        ({"arr_0": GREY, "arr_1": LABELS.astype(float)[:, None]}, ("3", "7")),
        ({"faces": GREY, "labels": np.where(LABELS == 3, "cat", "dog")}, ("cat", "dog")),
        ({"images": GREY, "target": np.eye(8)[LABELS], "ids": LABELS}, ("3", "7")),
        ({"x_test": GREY, "x_train": GREY, "y_train": LABELS, "y_test": LABELS}, ("3", "7")),
        ({"train_images": GREY, "train_labels": LABELS, "masks": LABELS}, ("3", "7")),
    ],
)
def test_an_npz_keeps_each_label_with_its_image(saved, named, classes):
    found = read(saved(**named))
    assert (found.class_names, found.held_out) == (classes, "x_test" in named)
    for images in (found.train, found.test):
        rows = [int(source[-1]) for source in images.sources]
        np.testing.assert_array_equal(images.pixels, GREY[rows])
        np.testing.assert_array_equal(images.labels, LABELS[rows] == 7)


def test_a_validation_split_is_scored_on_or_named(saved, caplog):
    found = read(path := saved(x_train=GREY[:4], x_val=GREY[4:]))
    np.testing.assert_array_equal(in_order(found.test), GREY[4:])
    assert not caplog.records
    assert not read(path, reader_omits=("use_validation",)).held_out
    caplog.clear()
    assert len(read(saved(x_train=GREY[:3], x_val=GREY[3:5], x_test=GREY[5:])).test) == 1
    assert "Left out 2 images outside the train and test splits: validation" in caplog.text


def test_an_idx_file_finds_the_labels_beside_it(tmp_path):
    path = tmp_path / "my-images-idx3-ubyte.gz"
    path.write_bytes(gzip.compress(idx_bytes(GREY[..., 0])))
    assert read(path).train.labels is None
    (tmp_path / "my-labels.idx1-ubyte").write_bytes(idx_bytes(LABELS))
    assert read(path).class_names == ("3", "7")


def spoiled(value):
    images = GREY.astype(float)
    images[5, 2, 2] = value
    return images


@pytest.mark.parametrize(
    ("array", "cause"),
    [
        (spoiled(np.nan), "NaN or infinite in image 5"),
        (spoiled(np.inf), "NaN or infinite in image 5"),
        (spoiled(-1), "negative pixel in image 5"),
        (spoiled(4095), "pixels up to 4095"),
        (GREY[:0], "no images"),
        (LABELS, "no images"),
        (np.zeros((3, 35)), "35 values"),
        (np.zeros((3, 5, 6, 7)), "1, 3 or 4 channels"),
        (np.zeros((32, 32, 3)), "one colour image"),
        (np.array([[{}] * 4]), "objects"),
    ],
)
def test_what_is_no_images_is_refused_by_name(saved, array, cause):
    with pytest.raises(UserError, match=f"images.npy.*{cause}"):
        read(saved(array))


@pytest.mark.parametrize(
    ("named", "cause"),
    [
        ({"a": GREY, "b": GREY}, "unclear which"),
        ({"x": GREY, "y": LABELS[1:]}, "6 images"),
        ({"x": GREY, "y": LABELS.astype(object)}, "pickled"),
    ],
)
def test_an_unclear_npz_is_refused(saved, named, cause):
    with pytest.raises(UserError, match=f"images.npz.*{cause}"):
        read(saved(**named))


@pytest.mark.parametrize("keep", [0, 20, -20])
def test_a_cut_file_is_named(saved, keep):
    for path in (saved(GREY), saved(x=GREY)):
        path.write_bytes(path.read_bytes()[:keep])
        with pytest.raises(UserError, match=path.name):
            read(path)


def test_a_model_is_sized_once_for_images_that_fit(saved):
    shapes = []
    data.load(Config(dataset=str(saved(GREY))), footprint=lambda s: shapes.append(s) or (1, 1))
    assert shapes == [(6, 6, 1)]


@pytest.mark.parametrize(
    ("count", "each", "excess", "side"),
    [
        (500, (1000, 0), "parameters", 140),
        (500, (0, 8000), "values a batch", 100),
        (20_000, (1, 1), "pixel values", 112),
    ],
)
def test_large_images_are_refused_from_the_header_with_a_size_that_fits(
    tmp_path, count, each, excess, side
):
    path, shapes = tmp_path / "header.npz", []
    with zipfile.ZipFile(path, "w") as archive, archive.open("x.npy", "w") as file:
        header = {"descr": "|u1", "fortran_order": False, "shape": (count, 224, 224, 3)}
        np.lib.format.write_array_header_1_0(file, header)

    def footprint(shape):
        shapes.append(shape)
        return tuple(factor * shape[0] * shape[1] for factor in each)

    with pytest.raises(UserError, match=f"{excess}.*--image_size={side} would fit"):
        data.load(Config(dataset=str(path)), footprint=footprint)
    assert len(shapes) <= 7
    assert all(count * np.prod(shape) <= limits.MOST_VALUES for shape in shapes)
    with pytest.raises(UserError, match=f"ends after 0 of {count}"):
        data.load(Config(dataset=str(path), image_size=(side,)), footprint=footprint)


def test_a_large_set_is_trained_on_whole_and_scored_on_a_sample(saved, monkeypatch):
    monkeypatch.setattr(limits, "MOST_SCORED", 4 * 36)
    found = read(saved(GREY))
    assert (len(found.train), len(found.test)) == (6, 4)


def test_any_tfds_image_set_is_read(tmp_path, monkeypatch):
    class OwnPhotos(tfds.core.GeneratorBasedBuilder):
        VERSION = tfds.core.Version("1.0.0")

        def _info(self):
            features = {
                "photo": tfds.features.Image(shape=(None, None, 3)),
                "kind": tfds.features.ClassLabel(names=["cat", "dog"]),
            }
            return tfds.core.DatasetInfo(
                builder=self, features=tfds.features.FeaturesDict(features)
            )

        def _split_generators(self, _):
            return {"train": self._generate_examples()}

        def _generate_examples(self):
            for i in range(4):
                yield i, {"photo": np.full((5 + i, 6, 3), 200 * (i % 2), np.uint8), "kind": i % 2}

    monkeypatch.setattr(OwnPhotos, "url_infos", None)
    with pytest.raises(UserError, match="image_size must give one size"):
        data.load(Config(dataset="own_photos"), str(tmp_path))
    found = data.load(Config(dataset="own_photos", image_size=(4,)), str(tmp_path))
    assert found.class_names == ("cat", "dog")
    np.testing.assert_array_equal(found.train.pixels[:, 0, 0, 0], 200 * found.train.labels)
