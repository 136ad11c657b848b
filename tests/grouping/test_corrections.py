"""A person's corrections of a grouping."""

import shutil

import numpy as np
import pandas as pd
import pytest
from PIL import Image, PngImagePlugin
from sklearn.datasets import make_blobs

import grouping
from common.errors import UserError
from grouping import fitting
from grouping.config import GroupingConfig
from grouping.output import export
from tests import photos
from tests.helpers import page_data

X, Y = make_blobs([60, 50, 40], centers=20 * np.eye(3, 4), shuffle=False, random_state=0)
TABLE = pd.DataFrame(X, [f"r{row}" for row in range(len(X))], list("abcd"))


def fit(tmp_path, rows=None, table=TABLE, count=3, backbone=None):
    """Applies the text of a CSV file, or groups by name. Returns the group of each row by name."""
    path = rows and tmp_path / "corrections.csv"
    if isinstance(rows, dict):
        rows = pd.DataFrame(rows.items(), columns=["source", "group"]).to_csv(index=False)
    if rows:
        path.write_text(rows, encoding="utf-8", newline="")
    config = GroupingConfig(backbone=backbone)
    fitting.fit(table, config, count, tmp_path / "out", corrections_file=path)
    written = pd.read_csv(tmp_path / "out/clusters.csv", dtype=str).set_index("source")
    return written["group" if "group" in written else "cluster"]


def as_the_gallery_saves(tmp_path, groups, decided=""):
    page = page_data(tmp_path / "out")
    columns = {"source": page["names"], "group": groups, "keep": "", "decided": decided}
    columns["fingerprint"] = page["review"]["fingerprints"]
    return pd.DataFrame(columns).to_csv(index=False)


def test_clusters_take_their_names_merge_and_keep_a_moved_row(tmp_path):
    anchors = {f"r{row}": "cats" if row < 110 else "=dogs" for row in range(0, 150, 2)}
    groups = fit(tmp_path, anchors | {"r1": "=dogs"})
    expected = ["cats", "'=dogs", *["cats"] * 108, *["'=dogs"] * 40]
    assert groups.tolist() == expected
    predicted = grouping.load(tmp_path / "out").tabulate(TABLE)["group"]
    assert predicted.tolist() == [name.lstrip("'") for name in expected]


def test_similar_rows_follow_a_correction_and_an_untouched_cluster_stays(tmp_path):
    far = TABLE.add(np.outer(Y == 2, [0, 0, 99, 0]))
    groups = fit(tmp_path, {"r0": "a", "r60": "b"}, far, count=2)
    assert groups.tolist() == ["a"] * 60 + ["b"] * 50 + ["Group 2"] * 40


def test_corrections_survive_reruns_and_renames_and_wait_for_a_missing_row(tmp_path, caplog):
    fit(tmp_path, {"r0": "a", "r60": "b", "late": "c"})
    assert "1 corrections name nothing in the input" in caplog.text
    renamed = TABLE.rename(index={"r0": "first", "r149": "late"})[::-1]
    assert fit(tmp_path, table=renamed)[["first", "r1", "r61", "r111"]].tolist() == list("aabc")


def test_a_file_without_the_two_columns_is_refused_before_anything_is_written(tmp_path):
    (path := tmp_path / "c.csv").write_text("picture,name\nr0,a\n")
    with pytest.raises(UserError, match="needs the columns source and group"):
        fitting.fit(TABLE, GroupingConfig(), 3, tmp_path / "out", corrections_file=path)
    assert not (tmp_path / "out").exists()


def test_a_file_in_excels_own_encoding_is_refused_with_the_remedy(tmp_path):
    (path := tmp_path / "c.csv").write_text("source,group\r\nr0,Fête\r\n", encoding="cp1252")
    with pytest.raises(UserError, match="CSV UTF-8"):
        fitting.fit(TABLE, GroupingConfig(), 3, tmp_path / "out", corrections_file=path)


def test_a_file_from_the_gallery_of_format_3_applies_whole(tmp_path):
    """It lists half of each cluster, under numbers that today's clusters need not have."""
    names = ["Group 2", "'=x; y", "Group 0"]
    rows = "".join(f'"r{row}","{names[Y[row]]}",""\r\n' for row in range(0, 150, 2))
    groups = fit(tmp_path, f'\ufeffsource,group,keep\r\n"r1","Group 0",""\r\n{rows}')
    assert groups.tolist() == [names[2 if row == 1 else Y[row]] for row in range(150)]


def test_an_edited_column_of_clusters_gets_a_message_that_names_the_column(tmp_path, caplog):
    edited = fit(tmp_path)
    edited["r0"] = "2"
    with pytest.raises(UserError, match="change its title to group"):
        fit(tmp_path, edited.to_csv())
    assert fit(tmp_path, edited.rename("group").to_csv()).tolist() == edited.tolist()
    table = pd.read_csv(tmp_path / "out/clusters.csv")
    fit(tmp_path, table.to_csv(index=False))
    assert "the column to edit" not in caplog.text
    table.loc[5, "cluster"] = 1
    fit(tmp_path, table.to_csv(index=False))
    assert "Only group is read, so that is the column to edit" in caplog.text


def test_another_count_replaces_saved_groups_unless_the_person_decided_some(tmp_path, caplog):
    fit(tmp_path)
    two = np.where(Y == 1, "Group 1", "Group 0").tolist()
    undecided, merged = (as_the_gallery_saves(tmp_path, two, how) for how in ("", "merged"))
    assert fit(tmp_path, undecided).tolist() == fit(tmp_path, count=None).tolist() == two
    caplog.clear()
    assert fit(tmp_path, count=6).nunique() == 6
    assert "You asked for" not in caplog.text
    fit(tmp_path, merged, count=None)
    assert fit(tmp_path, count=6).tolist() == two
    assert "You asked for 6 groups, but your corrections make 2" in caplog.text


def test_new_rows_join_saved_groups_or_make_their_own(tmp_path):
    fit(tmp_path, table=(old := TABLE[:100]), count=2)
    fit(tmp_path, as_the_gallery_saves(tmp_path, ["a"] * 59 + ["b"] * 41, "named"), old, 2)
    assert fit(tmp_path).tolist() == ["a"] * 59 + ["b"] * 51 + ["Group 2"] * 40


def test_listed_rows_take_along_only_rows_that_the_person_has_not_decided(tmp_path):
    fit(tmp_path)
    saved = np.array(["cats", "Group 1", "Group 2"])[Y]
    fit(tmp_path, as_the_gallery_saves(tmp_path, saved, np.where(Y == 0, "named", "")))
    groups = fit(tmp_path, {"r0": "kittens", "r60": "dogs", "r110": "cats"}).tolist()
    assert groups[:111] == ["kittens", *["cats"] * 59, *["dogs"] * 50, "cats"]
    assert 20 < groups.count("Group 2") < 39  # Some of its 39 others follow r110, and most stay.


def test_a_moved_copy_does_not_rename_the_group_of_its_original(tmp_path):
    table = pd.concat([TABLE, TABLE[-1:].rename(index={"r149": "copy"})])
    fit(tmp_path, table=table)
    saved = [f"Group {group}" for group in (*Y, 0)]
    fit(tmp_path, as_the_gallery_saves(tmp_path, saved, [""] * 150 + ["moved"]), table)
    groups = fit(tmp_path, {"r0": "a"}, table).tolist()
    assert groups == ["a"] * 60 + saved[60:]


def test_rows_that_equal_others_stay_where_they_were_moved(tmp_path):
    survey = pd.DataFrame(np.tile(X[::5], (5, 1)), TABLE.index, TABLE.columns)
    groups = fit(tmp_path, table=survey)
    groups.iloc[25:35] = "mine"
    saved = as_the_gallery_saves(tmp_path, groups.tolist())
    assert fit(tmp_path, saved, survey, None).tolist() == groups.tolist()
    assert fit(tmp_path, None, survey[::-1], None).tolist() == groups.tolist()[::-1]


def test_corrections_follow_an_id_through_any_change_of_the_columns(tmp_path, caplog):
    groups = fit(tmp_path, {"r0": "a", "r1": "b", "r2": "a", "r60": "b"})
    changed = TABLE[list("dbca")].round(2).assign(e=X[:, 0] / 2)[::-1]
    assert fit(tmp_path, table=changed)[["r0", "r1", "r60"]].equals(groups[["r0", "r1", "r60"]])
    assert "name nothing" not in caplog.text


def test_without_ids_corrections_follow_the_values_and_never_the_place(tmp_path, caplog):
    table = TABLE.reset_index(drop=True)
    fit(tmp_path, {"0": "a", "60": "b"}, table)
    turned = table[list("dbca")][::-1].reset_index(drop=True)
    assert fit(tmp_path, table=turned)[["149", "89", "0"]].tolist() == ["a", "b", "Group 2"]
    assert not {"a", "b"} & set(fit(tmp_path, table=table.assign(e=X[:, 0] / 2)))
    assert "2 corrections name nothing in the input" in caplog.text


def test_a_correction_follows_its_picture_and_never_passes_to_another(tmp_path, caplog):
    def run(rows=None):
        return fit(tmp_path, rows, root, backbone=backbone)

    root, backbone = tmp_path / "photos", str(photos.write_backbone(tmp_path / "backbone"))
    (root / "2023").mkdir(parents=True)
    for index in range(12):
        photos.scene(index % 3, index).save(root / f"2023/{index}.png")
    photos.scene(1, 50).save(root / "0.png")
    groups = run()
    groups[["2023/0.png", "2023/1.png", "2023/2.png"]] = ["moved", "rated", "replaced"]
    saved = as_the_gallery_saves(tmp_path, groups.tolist(), "named")

    (rating := PngImagePlugin.PngInfo()).add_text("Rating", "5")
    Image.open(root / "2023/1.png").copy().save(root / "2023/1.png", pnginfo=rating)
    photos.scene(2, 51).save(root / "2023/2.png")
    after = run(saved)
    assert after["2023/1.png"] == "rated"
    assert "replaced" not in set(after)
    assert "1 corrections name nothing in the input" in caplog.text

    shutil.move(root / "2023", root / "trip")
    renamed = run({"2023/3.png": "late", "gone/0.png": "late"})
    assert renamed.tolist() == after.tolist()
    assert run({str(root / "trip/4.png"): "x", "5.png": "y"})[
        ["trip/4.png", "trip/5.png"]
    ].tolist() == ["x", "y"]


def test_a_name_cannot_lead_out_of_the_folder_or_into_another(tmp_path):
    names = ["../up", "..", "a/b", "A_b", "NUL", "Vögel"]
    paths = [tmp_path / f"{index}.txt" for index in range(len(names))]
    for path in paths:
        path.write_text("x")
    rows = np.arange(len(names))
    folder = export.write(list(map(str, paths)), names, rows, names, tmp_path / "out", "copies")
    copies = sorted((tmp_path / "out").rglob("*.txt"))
    assert [copy.parents[1] for copy in copies] == [folder] * len(names)
    assert len({copy.parent.name.casefold() for copy in copies}) == len(names)
    assert (folder / "Vögel" / "5.txt").exists()
