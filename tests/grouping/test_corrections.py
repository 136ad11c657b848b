"""A person's corrections of a grouping."""

import numpy as np
import pandas as pd
import pytest
from sklearn.datasets import make_blobs

import grouping
from common.errors import UserError
from grouping import fitting
from grouping.config import GroupingConfig
from grouping.output import export

X, Y = make_blobs([60, 50, 40], centers=20 * np.eye(3, 4), shuffle=False, random_state=0)
TABLE = pd.DataFrame(X, [f"r{row}" for row in range(len(X))], list("abcd"))


def fit(tmp_path, rows=None, table=TABLE, count=3):
    """Returns the group of each row, by the row's name."""
    path = rows and tmp_path / "corrections.csv"
    if rows:
        pd.DataFrame(rows.items(), columns=["source", "group"]).to_csv(path, index=False)
    fitting.fit(table, GroupingConfig(), count, tmp_path / "out", corrections_file=path)
    return pd.read_csv(tmp_path / "out/clusters.csv", index_col="source")["group"]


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
