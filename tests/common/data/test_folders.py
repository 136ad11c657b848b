import collections
import json

import pillow_heif
import pytest
import tifffile
from PIL import Image
from sklearn.datasets import load_digits

from common import files
from common.data.readers import hierarchy
from common.errors import UserError
from tests.helpers import pictures, python, read, write_pictures

IMAGES = pictures(12)

# Each folder of pictures, with the split and the label that it gives them.
TREES = [
    "bus=train:bus car=train:car train=train:train",
    "train=train:train truck=train:truck",
    "dev=train:dev test=train:test prod=train:prod",
    "test=train:test control=train:control",
    "bullet_train=train:bullet_train test_tube=train:test_tube valley=train:valley",
    "bus=train:bus car=train:car test=train:test train=train:train",
    "bus/day=train:bus bus/night=train:bus car/day=train:car "
    "train/day=train:train train/night=train:train",
    "land/train=train:land land/bus=train:land lab/test=train:lab lab/flask=train:lab",
    "train/train=train:train train/bus=train:bus test/train=test:train test/bus=test:bus",
    "Training/a=train:a Training/b=train:b Testing/a=test:a",
    "train_set/a=train:a TestData/a=test:a valid/a=validation:a",
    "trainset=train: testset=test:",
    "train2017=train: val2017=validation: annotations=other:",
    "1-Train_Images/a=train:a 2-Test_Images/a=test:a",
    "seg_train/seg_train/a=train:a seg_train/seg_train/b=train:b "
    "seg_test/seg_test/a=test:a seg_pred/seg_pred=other:",
    "Training/a=train:a PublicTest/a=test:a PrivateTest/a=test:a",
    "download/a=train:a download/b=train:b",
    "x/y/z/a=train:a x/y/z/b/deep=train:b",
    "x/y/train/a=train:a x/y/train/b=train:b x/y/test/a=test:a",
    "x/bus=train:bus x/train=train:train",
    "=other: set/train/a=train:a set/train/b=train:b set/test/a=test:a",
    "cat/train=train:cat cat/test=test:cat dog/train=train:dog dog/test=test:dog",
    "cat_train=train:cat cat_test=test:cat dog_train=train:dog dog_test=test:dog",
    "train=train: test=test: train_masks=other: test_masks=other:",
    "train/a=train:a train/b=train:b test/a/deep=test:a",
    "train/a=train:a train/b=train:b test=test:",
    "train/a=train:a train/b=train:b new=other:",
    "train/a=train:a train/b=train:b",
    "train=train: unlabeled=other:",
]


@pytest.mark.parametrize("tree", TREES)
def test_folders_give_splits_and_classes(tree):
    given = dict(entry.split("=") for entry in tree.split())
    expected = {tuple(filter(None, k.split("/"))): tuple(v.split(":")) for k, v in given.items()}
    assert hierarchy.meanings(collections.Counter(list(expected))) == expected


def test_a_validation_folder_is_scored_on_where_there_is_no_test_folder(tmp_path, caplog):
    names = [f"set/{split}/{kind}/0.png" for split in ("train", "val") for kind in "ab"]
    found = read(write_pictures(tmp_path, IMAGES[:4], names))
    assert (found.class_names, sorted(found.test.sources)) == (("a", "b"), names[2:])
    assert not read(tmp_path, reader_omits=("use_validation",)).held_out
    assert "Left out 2 images outside the train and test splits: set/val/a" in caplog.text


@pytest.fixture
def photos(tmp_path):
    return write_pictures(tmp_path, IMAGES[:4], [f"set/{'ab'[i % 2]}/{i}.png" for i in range(4)])


@pytest.mark.parametrize("place", ["", "set/", "set/a/"])
def test_litter_changes_nothing_and_needs_no_warning(photos, place, caplog):
    digest = read(photos).digest
    folders = ["@eaDir/0.png", ".@__thumb", "__MACOSX", "#recycle", "$RECYCLE.BIN", "@Recycle"]
    folders += [".thumbnails", ".Trash-1000", "System Volume Information", ".ipynb_checkpoints"]
    write_pictures(photos, IMAGES[:10], [f"{place}{folder}/x.png" for folder in folders])
    for name in ("._0.png", "Thumbs.db", "desktop.ini", ".DS_Store", "LICENSE", "labels.csv"):
        (photos / place / name).write_bytes(b"junk")
    assert read(photos).digest == digest
    assert all(record.levelname == "INFO" for record in caplog.records)


@pytest.mark.parametrize("place", ["", "runs/mine", "set", "set/a", "set/a/mine"])
@pytest.mark.parametrize(
    ("marker", "written"),
    [
        ("sweep.json", ["plot.png", "runs/one/figures/a.png"]),
        ("study.json", ["figures/a.png", "runs/one/tensorboard/sprite.png"]),
    ],
)
def test_a_sweep_or_a_study_among_the_pictures_is_no_data(photos, place, marker, written):
    digest = read(photos).digest
    files.write_json(write_pictures(photos / place, IMAGES[:2], written) / marker, {})
    assert read(photos).digest == digest


@pytest.mark.parametrize("place", ["", "run", "set/a/run"])
@pytest.mark.parametrize("marker", ["config.json", "result.json"])
def test_a_run_among_the_pictures_is_no_data(photos, place, marker):
    digest = read(photos).digest
    write_pictures(photos / place, IMAGES[:2], ["figures/a.png", "tensorboard/sprite.png"])
    files.write_json(photos / place / marker, {"model": "cvl", "config": {}})
    assert read(photos).digest == digest


@pytest.mark.parametrize("content", [json.dumps({"format": "png", "config": 1}), "[1]", "{"])
def test_another_programs_config_hides_no_pictures(photos, content):
    (photos / "set" / "a" / "config.json").write_text(content)
    assert len(read(photos).train) == 4


def test_python_is_told_once_of_each_picture_that_is_left_out(photos):
    write_pictures(photos, IMAGES[:2], ["set/.shy.png", ".private/deep/a.png"])
    (photos / "set" / "raw.CR2").write_bytes(b"raw")
    program = (
        "import sys; from common import data; from common.config import Config\n"
        "data.load(Config(dataset=sys.argv[1])); print('tensorflow' in sys.modules)"
    )
    result = python("-c", program, photos)
    assert result.stdout.strip() == "False"
    assert [result.stderr.count(name) for name in (".shy.png", ".private", "raw.CR2")] == [1, 1, 1]


def test_a_folder_without_pictures_says_what_it_holds(tmp_path):
    (tmp_path / "scan.dcm").write_bytes(b"")
    with pytest.raises(UserError, match=r"holds no PNG.*scan.dcm"):
        read(tmp_path)


def tree_of(folders, count):
    return [f"{folder}/{index}.png" for folder in folders.split() for index in range(count)]


@pytest.mark.parametrize(
    ("names", "counts", "classes"),
    [
        (tree_of("bus car train", 4), (12, 12), ("bus", "car", "train")),
        (
            tree_of("Training/one Training/zero", 4) + tree_of("Testing/one Testing/zero", 2),
            (8, 4),
            ("one", "zero"),
        ),
        (tree_of("download/one download/zero", 4), (8, 8), ("one", "zero")),
        (tree_of(". @eaDir/0.png .@__thumb", 4), (4, 4), ()),
    ],
    ids=["a class named train", "other names for splits", "a wrapper", "thumbnails"],
)
def test_folders_as_people_have_them(tmp_path, names, counts, classes):
    found = read(write_pictures(tmp_path, IMAGES[: len(names)], names))
    assert ((len(found.train), len(found.test)), found.class_names) == (counts, classes)


def test_a_phones_folder_is_read_whole(tmp_path):
    first, *others = map(Image.fromarray, pictures(4, (64, 64, 3)))
    pillow_heif.from_pillow(first).save(tmp_path / "IMG_0.HEIC")
    for picture, name in zip(others, ("IMG_1.JPG", "IMG_2.avif", "IMG_3.webp"), strict=True):
        picture.save(tmp_path / name)
    found = read(tmp_path)
    assert (len(found.train), found.class_names) == (4, ())


def write_table(path, above, labels, label_last=False):
    """Writes twelve digits with one in each row, below the rows `above`."""
    digits = load_digits().images[:12].astype(int)
    rows = [
        [*image.ravel(), label] if label_last else [label, *image.ravel()]
        for label, image in zip(labels, digits, strict=True)
    ]
    path.write_text("".join(",".join(map(str, row)) + "\n" for row in above + rows))
    return path


HEADER = ["label", *(f"pixel{index}" for index in range(64))]


@pytest.mark.parametrize(
    ("above", "labels"),
    [
        ([HEADER, ["", *["0-255"] * 64]], ["cat", "dog"] * 6),
        ([HEADER], ["cat", "dog"] * 4 + ["Cat", "DOG", " cat", "dog."]),
    ],
    ids=["a row of units", "uneven spellings"],
)
def test_tables_as_people_have_them(tmp_path, above, labels):
    found = read(write_table(tmp_path / "images.csv", above, labels))
    assert (len(found.train), found.class_names) == (12, ("cat", "dog"))


def test_inputs_that_are_damaged_inverted_or_ambiguous(tmp_path):
    damaged = write_pictures(tmp_path / "damaged", IMAGES[:6])
    (damaged / "empty.jpg").write_bytes(b"")
    (damaged / "error-page.jpg").write_text("<html>Not found</html>")
    with pytest.raises(UserError, match=r"skip_bad_files.* 2 of 8 .*empty.jpg.*error-page.jpg"):
        read(damaged)
    with pytest.raises(UserError, match="label_column"):
        read(write_table(tmp_path / "last.csv", [], [0, 1, 2] * 4, label_last=True))
    tifffile.imwrite(tmp_path / "white.tif", 255 - IMAGES[0, ..., 0], photometric="miniswhite")
    tifffile.imwrite(tmp_path / "black.tif", IMAGES[0, ..., 0], photometric="minisblack")
    assert read(tmp_path / "white.tif").digest == read(tmp_path / "black.tif").digest
