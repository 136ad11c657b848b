"""Files of embeddings, and the altered copies of MNIST."""

import numpy as np
import pytest

from common import data
from common.config import Config
from common.data import limits
from common.errors import UserError
from tests.helpers import dataset, pictures, write_idx, write_pictures

NAMES = [f"{split}/{n}.png" for split in ("other", "test", "train") for n in (1, 10, 2, 3)]
IMAGES = pictures(12)
ROWS = IMAGES.reshape(12, -1)[:, 2:6].astype(np.float32)


@pytest.fixture
def load(tmp_path):
    write_pictures(tmp_path / "photos", IMAGES, NAMES)

    def load(rows=None, limited=True, file="f.npy", **settings):
        if rows is not None:
            np.save(tmp_path / file, rows)
        config = Config(dataset=str(tmp_path / "photos"), **settings)
        return data.load(config, limited=limited, features=tmp_path / file)

    return load


@pytest.mark.parametrize(
    "rows",
    [
        *(ROWS, ROWS[8:], ROWS[:, None], np.asfortranarray(ROWS)),
        *(ROWS.astype(kind) for kind in (">f8", np.float16, np.uint8)),
        np.where(np.arange(12)[:, None] < 8, np.nan, ROWS),
    ],
)
@pytest.mark.parametrize("train_size", [None, 3])
def test_each_training_image_gets_its_own_row(load, rows, train_size):
    found = load(rows, train_size=train_size)
    assert found.features.dtype == np.float32
    np.testing.assert_array_equal(found.features, found.train.pixels.reshape(-1, 36)[:, 2:6])
    assert found.digest == load(ROWS, train_size=train_size).digest != load(ROWS + 1).digest


@pytest.mark.parametrize(
    ("rows", "words"),
    [
        (None, "No such file"),
        (ROWS.T[:3], "has 3 rows, and there are 12, of which training takes 4 images"),
        (np.where(np.arange(12)[:, None] == 9, np.inf, ROWS), "row 9 holds"),
        (ROWS.astype(float) * 1e300, "row 8 holds"),
        (np.ones((12, 4)), "all rows are equal"),
        (ROWS.astype(str), "must hold a table of numbers"),
        (ROWS.astype(object), "Python objects"),
        (np.float32(1), "must hold a table of numbers"),
    ],
)
def test_a_bad_file_is_refused_by_name(load, rows, words):
    with pytest.raises(UserError, match=rf"f\.npy.*{words}"):
        load(rows)


@pytest.mark.parametrize("kept", [0, 5, 40, 150])
def test_a_cut_file_is_refused(load, tmp_path, kept):
    load(ROWS)
    (tmp_path / "f.npy").write_bytes((tmp_path / "f.npy").read_bytes()[:kept])
    with pytest.raises(UserError, match=r"cannot read .*f\.npy"):
        load()


def as_npz(path, names, rows):
    np.savez(path / "f.npz", names=names, vectors=rows)
    return "f.npz"


def as_csv(path, names, rows, header="", mark=","):
    lines = (
        mark.join([name, *map(str, row)]) + "\n" for name, row in zip(names, rows, strict=True)
    )
    (path / "f.csv").write_text(header + "".join(lines))
    return "f.csv"


SAVERS = [as_npz, as_csv, lambda *given: as_csv(*given, ";0;1;2;3\n", ";")]


@pytest.mark.parametrize("save", SAVERS)
@pytest.mark.parametrize("spelling", ["{}", "./{}", "/home/me/photos/{}", "C:\\photos\\{}", "stem"])
def test_named_rows_are_matched_in_any_order(load, tmp_path, save, spelling, caplog):
    order = np.random.default_rng(0).permutation(12)
    names = [NAMES[i][:-4] if spelling == "stem" else spelling.format(NAMES[i]) for i in order]
    found = load(file=save(tmp_path, names, ROWS[order]))
    assert "assumed" not in caplog.text
    assert found.digest == load(ROWS).digest
    assert caplog.text.count("assumed to be in the order of the images") == 1


@pytest.mark.parametrize("save", SAVERS)
@pytest.mark.parametrize(
    ("names", "words"),
    [
        (NAMES[:-1], "no row for train/3.png"),
        ([*NAMES[1:], NAMES[-1]], "several rows for train/3.png"),
        ([name.split("/")[1] for name in NAMES[8:]], "1.png fits other/1.png, test/1.png, train/1"),
    ],
)
def test_missing_doubled_and_ambiguous_names_are_refused(load, tmp_path, save, names, words):
    with pytest.raises(UserError, match=words):
        load(file=save(tmp_path, names, ROWS[: len(names)]))


def test_a_name_goes_to_the_longest_path_that_it_ends_with(tmp_path):
    names = ["0.png", "a/0.png", "b/a/0.png"]
    config = Config(dataset=str(write_pictures(tmp_path / "photos", IMAGES[:3], names)))
    file = as_csv(tmp_path, [f"photos/{name}" for name in names[::-1]], ROWS[2::-1, :1])
    found = data.load(config, features=tmp_path / file)
    np.testing.assert_array_equal(found.features, ROWS[found.train.rows, :1])


def test_an_array_of_features_follows_an_array_or_a_list_without_a_warning(tmp_path, caplog):
    write_pictures(tmp_path, IMAGES, NAMES)
    for source in (IMAGES[::-1], [tmp_path / name for name in NAMES[::-1]]):
        found = data.split(
            data.find(source, config := Config(dataset="X")), config, features=ROWS[::-1]
        )
        np.testing.assert_array_equal(found.features, found.train.pixels.reshape(-1, 36)[:, 2:6])
    assert not caplog.records


def test_the_limit_can_be_lifted(load, monkeypatch):
    monkeypatch.setattr(limits, "MOST_FEATURES", 47)
    with pytest.raises(UserError, match="48 values, and the limit is 47"):
        load(ROWS)
    assert load(ROWS, limited=False).features.shape == (4, 4)


def test_the_altered_copies_of_mnist_keep_each_image_with_its_label(tmp_path):
    original = dataset(6, (40, 56, 1))
    write_idx(tmp_path / "mnist", original)
    inverted, tinted = (
        data.load(Config(dataset=f"mnist_{name}"), str(tmp_path)).test
        for name in ("inverted_transposed", "tinted")
    )
    for image, label, source in zip(
        inverted.pixels, inverted.labels, inverted.sources, strict=True
    ):
        row = int(source.removeprefix("test/"))
        np.testing.assert_array_equal(255 - image[..., 0].T, original.test.pixels[row, ..., 0])
        assert label == original.test.labels[row]
    for image, source in zip(tinted.pixels, tinted.sources, strict=True):
        grey = original.test.pixels[int(source.removeprefix("test/"))]
        assert np.corrcoef(image.sum(axis=2).ravel(), grey.ravel())[0, 1] > 0.99
    assert len(np.unique(tinted.pixels.min(axis=(1, 2)), axis=0)) == 6
