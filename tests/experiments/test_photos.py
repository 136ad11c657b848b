"""capsules-cluster as a user runs it, with a tiny backbone."""

import csv
import shutil

import numpy as np
import pytest

import cvl
from tests import browser, photos
from tests.forks import forked
from tests.gallery import Gallery
from tests.helpers import page_data, refuses, snapshot, succeeds

pytestmark = pytest.mark.slow

ODD = "0/<img src=x onerror=alert(1)> #é%.png"
NAMES = [f"{kind}/{index}.png" for kind in range(3) for index in range(8)]


def rows_of(path):
    with open(path, encoding="utf-8") as file:
        return {row["source"]: row for row in csv.DictReader(file)}


def cluster(root, *flags):
    flags = ("photos", "--out=photos/groups", "--backbone=tiny", *flags)
    return forked("experiments.cluster", *flags, cwd=root)


@pytest.fixture(scope="module")
def root(tmp_path_factory):
    """The output lies among the pictures, and must never be taken for some."""
    root = tmp_path_factory.mktemp("photos")
    photos.write_backbone(root / "tiny")
    for name in NAMES:
        (path := root / "photos" / name).parent.mkdir(parents=True, exist_ok=True)
        photos.scene(int(name[0]), int(name[2])).save(path)
    photos.scene(0, 0, (180, 120)).save(root / "photos" / ODD)
    (root / "photos/1/cut.png").write_bytes((root / "photos/1/1.png").read_bytes()[:400])
    (root / "photos/1/text.jpg").write_text("no picture")
    originals = snapshot(root / "photos")
    succeeds(cluster(root, "--folders=copies"))
    assert snapshot(root / "photos").items() >= originals.items()
    return root


def test_it_finds_the_groups_the_duplicate_and_the_bad_files(root):
    rows = rows_of((out := root / "photos/groups") / "clusters.csv")
    assert list(rows[ODD]) == [
        "source",
        "cluster",
        "confidence",
        "outlier_score",
        "duplicate_of",
        "duplicate_kind",
    ]
    assert sorted(rows) == sorted([*NAMES, ODD])
    pairs = {(name[0], row["cluster"]) for name, row in rows.items()}
    assert len(pairs) == len({cluster for _, cluster in pairs}) == 3
    assert [rows["0/0.png"][key] for key in ("duplicate_of", "duplicate_kind")] == [ODD, "resized"]
    assert list(rows_of(out / "skipped.csv")) == ["1/cut.png", "1/text.jpg"]
    assert all((out / picture).is_file() for picture in page_data(out)["pictures"])
    (copies,) = out.glob("copies-3-*")
    for name, row in rows.items():
        copy = copies / row["cluster"] / name[2:]
        assert copy.read_bytes() == (root / "photos" / name).read_bytes()


def test_new_pictures_are_sorted_through_the_backbone_that_fitted(root, tmp_path):
    for kind in range(3):
        photos.scene(kind, 99).save(tmp_path / f"{kind}.jpg")
    flags = ["--model=photos/groups", f"--dataset={tmp_path}", f"--out={tmp_path / 'new.csv'}"]
    succeeds(forked("experiments.predict", *flags, cwd=root))
    old, new = rows_of(root / "photos/groups/clusters.csv"), rows_of(tmp_path / "new.csv")
    expected = [old[f"{kind}/1.png"]["cluster"] for kind in range(3)]
    assert [row["cluster"] for row in new.values()] == expected
    images = np.stack([photos.scene(kind, 99) for kind in range(3)])
    assert cvl.load(root / "photos/groups").predict(images).tolist() == list(map(int, expected))
    other = photos.write_backbone(tmp_path / "other", seed=1)
    refuses(forked("experiments.predict", *flags, f"--backbone={other}", cwd=root), "other weights")


def test_another_count_embeds_only_the_new_on_dask_and_keeps_the_copies(root, tmp_path):
    distributed = pytest.importorskip("distributed")
    root = shutil.copytree(root, tmp_path / "copy")
    (copies,) = (root / "photos/groups").glob("copies-*")
    photos.scene(2, 50).save(root / "photos/2/new.png")
    (root / "photos/2/7.png").unlink()
    before = snapshot(copies)
    options = {"host": "127.0.0.1", "protocol": "tcp", "dashboard_address": None}
    with distributed.LocalCluster(n_workers=1, processes=False, **options) as workers:
        flags = "--num_clusters=2", "--folders=links", f"--scheduler={workers.scheduler_address}"
        succeeds(result := cluster(root, *flags))
    assert "26 files, of which 2 are to be embedded" in result.stderr  # One is the bad file.
    assert "Sending 1 tasks to 1 workers" in result.stderr
    assert snapshot(copies) == before
    assert len(list(root.glob("photos/groups/thumbnails/*/*"))) == 25
    links = list((root / "photos/groups").glob("links-2-*/**/*.png"))
    assert {link.resolve().relative_to(root / "photos").as_posix() for link in links} == {
        *NAMES[:-1], ODD, "2/new.png",
    }  # fmt: skip


def test_a_foreign_folder_is_refused_untouched(root):
    before = snapshot(root / "photos/0")
    refuses(forked("experiments.cluster", "photos", "--out=photos/0", cwd=root), "is not empty")
    assert snapshot(root / "photos/0") == before


@browser.needed
def test_the_gallery_searches_and_shows_neighbours_and_keeps_names_as_text(root, tmp_path):
    script = """
      const names = () => [...document.querySelectorAll(".grid a")].map(a => a.title);
      const go = hash => { history.replaceState(null, "", hash); show(); return names(); };
      seen.clusters = [0, 1, 2].flatMap(cluster => go(`#cluster=${cluster}`));
      go("#duplicates");
      seen.duplicates = [...document.querySelectorAll(".copy a")].map(a => a.title);
      search.value = "ONERROR e%";
      search.dispatchEvent(new Event("input"));
      seen.found = names();
      seen.nearest = go(document.querySelector(".grid a").hash);
      seen.original = [...document.links].find(a => a.text == "Open the original").getAttribute("href");
      seen.injected = document.querySelectorAll("[onerror]").length;
    """  # noqa: E501
    seen = browser.visit(root / "photos/groups/gallery.html", script, tmp_path)
    assert sorted(seen["clusters"]) == sorted([*NAMES, ODD])
    assert (seen["found"], seen["injected"]) == ([ODD], 0)
    assert seen["duplicates"] == [ODD, "0/0.png"]
    assert seen["nearest"][0] == "0/0.png"  # Its copy comes first.
    assert [name[0] for name in seen["nearest"][:3]] == ["0"] * 3
    assert seen["original"] == "./../0/%3Cimg%20src%3Dx%20onerror%3Dalert(1)%3E%20%23%C3%A9%25.png"


@browser.needed
def test_a_review_in_the_gallery_reaches_the_table_the_folders_and_predictions(root, tmp_path):
    root = shutil.copytree(root, tmp_path / "copy")
    with browser.opened(root / "photos/groups/gallery.html", tmp_path / "profile") as tab:
        gallery = Gallery(tab)
        gallery.rename("Group 0", '=red, "<b>"')
        gallery.merge("Group 1", "Group 2")
        gallery.move("2/3.png", '=red, "<b>"')
        gallery.keep("0/0.png")
        assert tab.locator("#view b").count() == 0
        gallery.save(root / "c.csv")
    succeeds(cluster(root, "--corrections=c.csv", "--folders=links"))
    rows = rows_of(root / "photos/groups/clusters.csv")
    red = {name for name, row in rows.items() if row["group"] == '\'=red, "<b>"'}
    assert red == {*NAMES[:8], ODD, "2/3.png"}
    assert len({row["group"] for row in rows.values()}) == 2
    assert rows[ODD]["duplicate_of"] == "0/0.png"
    assert len(list(root.glob("photos/groups/links-2-*/=red, __b__/**/*.png"))) == 10
    succeeds(forked("experiments.predict", "--model=photos/groups", "--dataset=photos", cwd=root))
    predicted = rows_of(root / "predictions.csv")
    assert {name: row["group"] for name, row in predicted.items()} == {
        name: row["group"] for name, row in rows.items()
    }
