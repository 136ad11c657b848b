"""Files of labels, which score a grouping."""

import pandas as pd
import pytest

from common.errors import UserError
from grouping.config import GroupingConfig
from grouping.inputs import label_files, sources

PICTURES = ["2.jpg", "0.jpg", "1.jpg"]


def read(tmp_path, text, names=PICTURES, encoding="utf-8"):
    (tmp_path / "l.csv").write_text(text, encoding=encoding)
    return label_files.labels_for(names, tmp_path / "l.csv")


@pytest.mark.parametrize(
    "text",
    [
        "label,file\nowl,/x/2.jpg\nfox,/x/0.jpg\nowl,/x/1.jpg\n",
        ",path,kind\n0,2.jpg,owl\n1,0.jpg,fox\n2,1.jpg,owl\n",
        "id;photo;width;Class\n7;2;640;owl\n8;0;800;fox\n9;1;640;owl\n",
        "Our birds\n\nfile,kind\n0.jpg,fox\n\n1.jpg,owl\n2.jpg,Owl.\n",
        "file,note,kind\n0.jpg,seen,fox\n1.jpg,seen,owl\n2.jpg,seen,owl\n",
        "0.jpg fox\n1.jpg owl\n2.jpg owl\n",
        "owl\nfox\nowl\n\n",
        "kind\nowl\nfox\nowl\n",
        "label\n\nowl\n\nfox\n\nowl\n",
    ],
)
def test_labels_go_by_name_or_by_order(tmp_path, text):
    assert read(tmp_path, text) == ["owl", "fox", "owl"]


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("label\nbig owl\n\nfox\n", ["big owl", "", "fox"]),
        ('kind\nowl\n""\nfox\n', ["owl", "", "fox"]),
        ("label\nowl\nfox\n\n", ["owl", "fox", ""]),
        ("\nowl\nfox\n", ["", "owl", "fox"]),
        ("file,label\n0.jpg,1.0\n1.jpg,NaN\n", ["", "1", ""]),
    ],
)
def test_a_missing_label_shifts_no_other(tmp_path, text, expected):
    assert read(tmp_path, text) == expected


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("file,height,bird\n0.jpg,5,owl\n1.jpg,6,fox\n", "columns height.*bird: give the right"),
        ("file,label\n0.jpg,\n1.jpg,\n", "holds no labels"),
        ("label\nowl\nfox\n", "2 labels for 3 rows"),
        ("kind\nowl\nfox\n\n", "may be a header or a label"),
        ('file,label\n0.jpg,"owl\n1.jpg,fox\n2.jpg,owl"\n', "line 2 opens a quote"),
        ("file,label\n0.jpg,owl\n1.jpg,fox, red\n", "line 3 has more than"),
        ("file,label\n0.jpg,hibou né\n", "CSV UTF-8"),
    ],
)
def test_a_file_that_is_ambiguous_is_refused(tmp_path, text, words):
    with pytest.raises(UserError, match=words):
        read(tmp_path, text, encoding="cp1252")


def test_rows_that_are_numbered_from_one_are_not_shifted(tmp_path):
    with pytest.raises(UserError, match="from 1"):
        read(tmp_path, "row,label\n1,a\n2,b\n3,a\n", list("012"))


def test_the_labels_in_a_table_are_spelt_alike_too():
    table = pd.DataFrame({"a": [0.5, 1.5, 2.5], "label": ["owl", "Owl", "fox"]})
    assert sources.of_numbers(table, GroupingConfig(), True).labels == ["owl", "owl", "fox"]


def test_a_float32_table_and_its_csv_have_the_same_rounded_keys(tmp_path, random):
    table = pd.DataFrame(random.normal(size=(50, 3)).astype("float32"), columns=list("abc"))
    table.to_csv(tmp_path / "t.csv")
    ours, theirs, array = (
        sources.of_numbers(each, GroupingConfig(), True)
        for each in (table, tmp_path / "t.csv", table.to_numpy())
    )
    assert ours.keys != theirs.keys
    assert ours.rounded_keys == theirs.rounded_keys == array.rounded_keys
    assert theirs.remembered_keys == theirs.rounded_keys
    far = sources.of_numbers(table.to_numpy(float) + 1e9, GroupingConfig(), True)
    assert far.remembered_keys == far.keys
