"""A review in the gallery: it is made, saved, applied and reloaded in one profile of Chromium."""

import csv
import shutil

import numpy as np
import pytest
from playwright.sync_api import expect

from common.graph import neighbours
from common.graph.duplicates import Duplicates
from common.views.album import Album
from grouping import fitting
from grouping.config import GroupingConfig
from tests import browser, photos
from tests.gallery import Gallery

pytestmark = [pytest.mark.slow, browser.needed]


def run(root, count=None, corrections=None, out="out"):
    """Returns the group of each picture, and the picture that each copy is a duplicate of."""
    config = GroupingConfig(backbone=str(root / "backbone"), bfloat16=False)
    fitting.fit(root / "photos", config, count, root / out, corrections_file=corrections)
    with open(root / out / "clusters.csv", encoding="utf-8") as file:
        rows = list(csv.DictReader(file))
    groups = {row["source"]: row.get("group", f"Group {row['cluster']}") for row in rows}
    return groups, {row["source"]: row["duplicate_of"] for row in rows if row["duplicate_of"]}


@pytest.fixture(scope="module")
def first_run(tmp_path_factory):
    root = tmp_path_factory.mktemp("review")
    photos.write_backbone(root / "backbone")
    (root / "photos").mkdir()
    for kind, name in enumerate("rgb"):
        for index in range(12 - kind):
            photos.scene(kind, index).save(root / f"photos/{name}{index}.png")
        shutil.copy(root / f"photos/{name}0.png", root / f"photos/{name}_copy.png")
    run(root, 3)
    return root


@pytest.fixture
def root(first_run, tmp_path):
    root = shutil.copytree(first_run / "out", tmp_path / "out").parent
    shutil.copytree(first_run / "photos", root / "photos")
    (root / "backbone").symlink_to(first_run / "backbone")
    return root


@pytest.fixture
def gallery(root):
    with browser.opened(root / "out/gallery.html", root / "profile") as tab:
        yield (gallery := Gallery(tab))
    assert gallery.errors == []


def test_applying_gives_the_groups_names_and_copies_that_the_page_showed(root, gallery):
    tab, plain = gallery.tab, gallery.groups()
    gallery.look_at("7 groups")
    expect(tab.locator("#summary")).to_contain_text("in 7 groups")
    shutil.copytree(root / "out", root / "seven")
    assert gallery.groups() == run(root, 7, out="seven")[0]

    gallery.merge("Group 5", "Group 1")
    gallery.rename("Group 1", 'Vögel; "a/b", c')
    gallery.move("r_copy.png", "A new group")
    gallery.move("g0.png", "Group 0")
    gallery.move("b0.png", "Group 0")
    gallery.button("Undo").click()
    gallery.keep("b_copy.png")
    shown = gallery.groups()
    assert list(shown.values()).count("Group 7") == 1
    expect(tab.locator("#summary")).to_have_text("36 pictures in 7 groups, with your corrections.")

    gallery.look_at("3 groups")
    assert gallery.groups() == plain
    expect(gallery.button("Save corrections")).to_be_disabled()
    gallery.button("Back to my groups").click()
    tab.reload()
    assert gallery.groups() == shown

    saved = gallery.save(root / "c.csv")
    copies = {"r_copy.png": "r0.png", "g_copy.png": "g0.png", "b0.png": "b_copy.png"}
    assert run(root, 3, saved) == run(root) == (shown, copies)
    tab.reload()
    assert gallery.groups() == shown
    expect(gallery.copy("b_copy.png")).to_have_text("✓ Your choice")
    expect(tab.locator(".set")).to_have_count(3)
    expect(tab.locator(".copy")).to_have_count(6)
    expect(tab.locator(".banner")).to_have_count(0)
    expect(gallery.button("Save corrections")).to_be_disabled()

    gallery.look_at("5 groups")
    tab.get_by_role("button", name="Replace my names").click()
    gallery.keep("b0.png")
    shown = gallery.groups()
    groups, copies = run(root, None, gallery.save(saved))
    assert (groups, len(set(groups.values())), copies["b_copy.png"]) == (shown, 5, "b0.png")


def test_only_a_deliberate_action_acts(gallery):
    tab, plain = gallery.tab, gallery.groups()
    gallery.choose(gallery.heading("Group 0"), "Group 2")
    gallery.rename("Group 0", "Group 1")
    expect(tab.locator("#status")).to_contain_text("Another group is called Group 1")
    tab.keyboard.press("Escape")
    assert gallery.groups() == plain

    button = gallery.copy("g_copy.png")
    place = button.bounding_box()
    button.dblclick()
    expect(button).to_be_focused()
    assert button.bounding_box() == place
    assert gallery.button("✓ Your choice").count() == 1

    gallery.button("Rename", gallery.heading("Group 0")).click()
    tab.keyboard.type("red")
    gallery.button("Rename").first.click()  # A click elsewhere keeps the name, and lands.
    tab.keyboard.type("green\n")
    gallery.open("Similar groups")
    gallery.button("Merge").first.dblclick()
    assert len(set(gallery.groups().values())) == 2
    gallery.button("Undo").click()
    assert set(gallery.groups().values()) == {"red", "green", "Group 2"}


def test_unsaved_corrections_outlast_a_second_tab_and_another_run(root, gallery):
    other = Gallery(gallery.tab.context.new_page())
    other.tab.goto(gallery.tab.url)
    gallery.rename("Group 0", "first tab")
    expect(other.heading("first tab")).to_be_visible()
    other.rename("Group 1", "second tab")
    expect(gallery.heading("second tab")).to_be_visible()
    other.tab.close()
    shown = gallery.groups()
    assert set(shown.values()) == {"first tab", "second tab", "Group 2"}

    run(root, 3)
    gallery.tab.reload()
    assert gallery.groups() == shown

    photos.scene(0, 77).save(root / "photos/new.png")
    run(root, 3)
    gallery.tab.reload()
    groups, _ = run(root, 3, gallery.save(root / "c.csv", "Save them"))
    assert groups == shown | {"new.png": shown["r1.png"]}


def test_a_browser_that_keeps_nothing_says_so(root, gallery):
    gallery.tab.add_init_script("Storage.prototype.setItem = () => { throw Error('full') }")
    gallery.tab.reload()
    gallery.rename("Group 0", "red")
    expect(gallery.tab.get_by_text("This browser cannot keep")).to_be_visible()
    assert ',"red",' in gallery.save(root / "c.csv").read_text(encoding="utf-8")
    expect(gallery.tab.get_by_text("This browser cannot keep")).to_be_hidden()


def test_the_gallery_of_a_run_shows_the_same_views_without_the_controls(tmp_path):
    points = np.array([[0.0], [0], [1], [8], [9]])
    duplicates, ones = Duplicates.of_equal_rows(points), np.ones(5)
    surroundings = neighbours.surroundings(points, duplicates.originals)
    names, clusters = [f"{row}.png" for row in range(5)], np.array([0, 0, 0, 2, 2])
    album = Album(names, clusters, 3, ones, ones, surroundings, duplicates)
    (tmp_path / "gallery.html").write_text(album.page(title="A run"), encoding="utf-8")
    with browser.opened(tmp_path / "gallery.html", tmp_path / "profile") as tab:
        gallery = Gallery(tab)
        expect(gallery.heading("Group 1")).to_contain_text("empty")
        for view in ("Groups", "Odd ones out", "Similar groups", "Duplicates"):
            gallery.open(view)
            assert tab.locator("button:visible, select, [type=checkbox]").count() == 0
        tab.get_by_role("link", name="1.png").click()
        expect(tab.locator(".chosen")).to_contain_text("A copy of 0.png")
        tab.keyboard.press("Control+z")
        assert list(gallery.groups().values()) == [f"Group {each}" for each in clusters]
    assert gallery.errors == []
