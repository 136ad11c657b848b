"""From a folder of pictures to a CSV and the pages, by the command line."""

import csv
import re
import shutil

import numpy as np
import pytest

import bcaps
import cvl
from common.runs.record import Record
from tests.forks import forked
from tests.helpers import (
    TINY_BCAPS,
    TINY_CVL,
    as_flags,
    command,
    page_data,
    pictures,
    refuses,
    succeeds,
    write_pictures,
)

pytestmark = pytest.mark.slow

CLASSES = ("$a_b$", "<b>x", "=1+1")
NAMES = sorted(f"{CLASSES[index % 3]}/{index}.png" for index in range(6))
FLAGS = {
    "cvl": as_flags(TINY_CVL | {"num_clusters": 7, "tsne_images": 6}),
    "bcaps": as_flags(TINY_BCAPS | {"latent_dim": 3}),
}


def train(model, root, *more):
    flags = ("--dataset=photos", "--image_size=8,10", "--epochs=2", f"--out={model}")
    return forked(f"experiments.train_{model}", *FLAGS[model], *flags, *more, cwd=root)


@pytest.fixture(scope="module")
def root(tmp_path_factory):
    root = tmp_path_factory.mktemp("own")
    write_pictures(root / "photos", [pictures(1, (20 + i, 30, 3), i)[0] for i in range(6)], NAMES)
    for model in FLAGS:
        assert "no test split" in succeeds(train(model, root))
    return root


def predict(root, model, out, *flags):
    flags = (f"--model={model}", "--dataset=photos", f"--out={out}", *flags)
    return forked("experiments.predict", *flags, cwd=root)


@pytest.mark.parametrize("package", [cvl, bcaps])
def test_a_moved_run_writes_a_row_for_each_picture(root, tmp_path, package):
    name = package.__name__
    moved = shutil.copytree(root / name, tmp_path / "moved")
    succeeds(predict(root, moved, tmp_path / "new" / "out.csv"))
    with open(tmp_path / "new" / "out.csv", encoding="utf-8", newline="") as file:
        header, *rows = csv.reader(file)
    assert [row[0] for row in rows] == [f"'{n}" if n.startswith("=") else n for n in NAMES]
    values = np.array([row[1:] for row in rows], float)
    expected = package.load(root / name).transform(root / "photos")
    if package is cvl:
        assert header == ["source", "cluster", *(f"score_{i}" for i in range(7))]
        np.testing.assert_array_equal(values[:, 0], expected.argmax(axis=1))
        np.testing.assert_allclose(values[:, 1:], expected, atol=1e-5)
    else:
        assert header == ["source", "z_0", "z_1", "z_2", "error"]
        np.testing.assert_allclose(values[:, :3], expected, atol=1e-5)
        mse = Record.read(moved).metrics["mse_expected"]
        assert values[:, 3].mean() == pytest.approx(mse, rel=1e-4)


@pytest.mark.parametrize("model", FLAGS)
def test_names_stay_text_in_the_pages(root, model):
    gallery, explorer = ((root / model / f"{n}.html").read_text() for n in ("gallery", "explorer"))
    assert "<b>" not in gallery + explorer
    if model == "cvl":
        assert sorted(page_data(root / model)["names"]) == sorted(NAMES)
    else:
        assert all(name.replace("<", "&lt;").replace(">", "&gt;") in gallery for name in NAMES)


def test_a_runs_table_and_gallery_hold_every_picture_with_its_cluster(root):
    data = page_data(root / "cvl")
    expected = dict(zip(NAMES, cvl.load(root / "cvl").predict(root / "photos"), strict=True))
    assert dict(zip(data["names"], data["clusters"], strict=True)) == expected
    with open(root / "cvl" / "clusters.csv", encoding="utf-8") as file:
        rows = list(csv.DictReader(file))
    assert {row["source"].removeprefix("'"): int(row["cluster"]) for row in rows} == expected
    assert all((root / "cvl" / picture).is_file() for picture in data["pictures"])


@pytest.mark.parametrize("model", FLAGS)
@pytest.mark.parametrize("page", ["gallery.html", "explorer.html"])
def test_a_page_names_its_run_and_data_and_links_to_the_others(root, model, page):
    header = re.search(r"<header.*?</header>", (root / model / page).read_text(), re.DOTALL)[0]
    assert f"Run <strong>{model}</strong> · photos, {len(NAMES)} training images" in header
    assert f'<a href="{page}" aria-current' in header
    links = set(re.findall(r'href="(.*?)"', header))
    assert links > {"gallery.html", "explorer.html", "history.csv", "result.json"}
    assert all((root / model / link).exists() for link in links)


def test_more_clusters_than_images_leave_one_empty_and_every_figure_drawn(root):
    sizes = Record.read(root / "cvl").metrics["cluster_sizes"]
    data = page_data(root / "cvl")
    assert sizes.index(0) in set(range(data["count"])) - set(data["clusters"])
    assert len(list((root / "cvl" / "figures").glob("*.png"))) == 6


def test_a_finished_run_notices_that_its_pictures_changed(root, tmp_path):
    shutil.copytree(root, tmp_path / "copy")
    (tmp_path / "copy" / "photos" / NAMES[0]).unlink()
    result = train("cvl", tmp_path / "copy")
    assert result.returncode == 1
    assert "began on other images" in result.stderr.splitlines()[-1]


def test_bad_input_gets_one_line_and_loses_nothing(root, tmp_path):
    out, bad = tmp_path / "out.csv", tmp_path / "bad.npy"
    out.write_text("earlier")
    np.save(bad, np.full((3, 8, 8), np.nan))
    refuses(predict(root, "cvl", out, f"--dataset={bad}", "--overwrite"), bad, "NaN")
    refuses(predict(root, "cvl", out), out, "--overwrite")
    refuses(predict(root, "photos", out), "photos is not a run folder")
    refuses(predict(root, "cvl", out, f"--dataset={out}"), "--out", "input")
    assert out.read_text() == "earlier"
    refuses(command("train_bcaps", f"--dataset={bad}", f"--out={tmp_path / 'run'}"), bad, "NaN")
    refuses(command("train_cvl", "--dataset=photos", "--out=run", cwd=root), "--image_size", ".png")
    assert not (tmp_path / "run").exists()


def test_predictions_replace_earlier_ones_but_not_a_file_with_a_users_notes(root, tmp_path):
    out = tmp_path / "out.csv"
    out.write_text("source,z_0,z_1,error\n")
    succeeds(predict(root, "cvl", out))
    out.write_text(annotated := out.read_text().replace("\n", ",my notes\n"))
    refuses(predict(root, "cvl", out), "--overwrite")
    assert out.read_text() == annotated


def test_a_run_goes_on_however_its_path_is_written(root):
    for path in ("photos/", "./photos", root / "photos"):
        assert "already finished" in train("cvl", root, f"--dataset={path}").stderr


def test_a_first_epoch_that_diverges_leaves_its_folder_free_for_the_advised_retry(root, tmp_path):
    flags = (f"--out={tmp_path}", "--encoder=dense", "--batch_size=2")
    assert train("bcaps", root, *flags, "--learning_rate=1e30").stderr.endswith(
        "in epoch 1. Try a lower learning_rate\n"
    )
    succeeds(train("bcaps", root, *flags))
