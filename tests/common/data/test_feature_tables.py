"""Tables of features, as people and programs save them."""

import numpy as np
import pandas as pd
import pytest

from common.data import vectors
from common.errors import UserError

VALUES = [[1.5, -2], [3.25, 4.5], [0.5, 7.5]]
NUMBERS = ["0", "1", "2"]


def read(tmp_path, text, **options):
    (tmp_path / "t.csv").write_text(text, encoding="utf-8")
    return vectors.read(tmp_path / "t.csv", **options)


@pytest.mark.parametrize(
    ("text", "names", "labels"),
    [
        ("1.5,-2\n3.25,4.5\n.5,7.5\n", NUMBERS, None),
        ("1.5 -2\n3.25  4.5\n.5 7.5\n", NUMBERS, None),
        ("0,1\n1.5,-2\n3.25,4.5\n.5,7.5\n", NUMBERS, None),
        (",0,1\n0,1.5,-2\n1,3.25,4.5\n2,.5,7.5\n", NUMBERS, None),
        ("x,y\n1.5,-2\n3.25,4.5\n.5,7.5\n", NUMBERS, None),
        ("country,2019,2020\np,1.5,-2\nq,3.25,4.5\nNA,.5,7.5\n", ["p", "q", "NA"], None),
        (
            "\ufeffuser_id;a;b;Class\r\n07;1,5;-2;p\r\n9;3,25;4,5;q\r\n8;,5;7,5;\r\n",
            ["07", "9", "8"],
            ["p", "q", ""],
        ),
        ("title,a,kind,b\nA,1.5,k,-2\nB,3.25,k,4.5\nC,.5,k,7.5\n", list("ABC"), None),
        ('"a"\t"b"\n"A"\t1.5\t-2\n"B"\t3.25\t4.5\n"C"\t.5\t7.5\n', list("ABC"), None),
        ("a,b,codes\n1.5,-2,1;2;3\n3.25,4.5,1;2;3\n.5,7.5,4;5;6\n", NUMBERS, None),
        ("Exported,2024\na,b\ncm,kg\n1.5,-2\n\n3.25,4.5\n.5,7.5\n", NUMBERS, None),
        ("A title\n\nid,a,b\nA,1.5,-2\nB,3.25,4.5\nC,.5,7.5\nSource: us\n", list("ABC"), None),
        ("store_id,order_id,a,b\n7,1,1.5,-2\n7,2,3.25,4.5\n8,4,.5,7.5\n", ["1", "2", "4"], None),
        (
            "Sample No,a,b,target,class\n1,1.5,-2,0,x\n2,3.25,4.5,1,y\n4,.5,7.5,0,x\n",
            ["1", "2", "4"],
            list("010"),
        ),
    ],
)
def test_a_table_gives_its_features_alone(tmp_path, text, names, labels):
    table = read(tmp_path, text)
    assert (table.values.tolist(), table.names, table.labels) == (VALUES, names, labels)


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("a\tb\n950\t1.5\n1,200\t2\n", [950, 1200]),
        ("a;b\n950;1,5\n1.200;2\n", [950, 1200]),
        ("a;b\n950;1\n1.200.000;2\n", [950, 1_200_000]),
        ('a,b\n950,1\n"1,200.5",2\n', [950, 1200.5]),
        ("a,b\n950,1\n1.200,2\n", [950, 1.2]),
    ],
)
def test_separators_of_thousands_are_read_where_the_table_shows_them(tmp_path, text, expected):
    assert read(tmp_path, text).values[:, 0].tolist() == expected


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("id,a,b\np,,2\nq,3,4\nr,5,6\n", "line 2, the column a is empty"),
        ("id,a,b\np,,2\nq,,4\nr,5,6\n", "line 2, the column a is empty"),
        ("id,a,b\np,1,2\nq,n/a,4\nr,?,6\n", "line 3, the column a holds 'n/a'"),
        ("id,a,b\np,oops,2\nq,3,4\nr,5,6\n", "line 2, the column a holds 'oops'"),
        ("id,a,b\np,1%,2\nq,3%,4\nr,5%,6\n", "holds '1%'"),
        ("a\tb\n950\t1\n1,200\t2\n", "1,200 beside 950"),
        ("a;b\n950;1\n1.200;2\n", "1.200 beside 950"),
        ("name,a,b\nx,1,2\ny,3,4\nz,5,9\n,9,15\n", "line 5 is a row of totals"),
        ("name,a,b\nx,1,2\ny,3,4\nTotal,4,6\n", "line 4 is a row of totals"),
        ("Sr,Zr,Y\n1,2,.5\n3,4,.7\n", "label_column must be Y"),
        ("a,b\nx,y\n", "no column of numbers"),
        ("", "it is empty"),
    ],
)
def test_what_is_flawed_or_ambiguous_is_named_and_never_dropped(tmp_path, text, words):
    with pytest.raises(UserError, match=words):
        read(tmp_path, text)


def test_flags_settle_the_roles(tmp_path):
    text = "Sr,Y,Zr,gaps\n1,2,3,\n2,3,5,1\n6,1,7,\n"
    assert read(tmp_path, text, ignored=["gaps"]).columns == ["Sr", "Y", "Zr"]
    assert read(tmp_path, text, ignored=["gaps"], label_column="y").labels == ["2", "3", "1"]
    assert len(read(tmp_path, "a,class\n.5,1\n.7,2\n", label_column="none").columns) == 2


def test_a_header_of_wavelengths_is_no_row(tmp_path, random):
    frame = pd.DataFrame(random.random((30, 9)), columns=np.arange(400.5, 418, 2))
    assert read(tmp_path, frame.to_csv(index=False)).values.shape == (30, 9)
    assert read(tmp_path, frame.to_csv(index=False, header=False)).values.shape == (30, 9)


@pytest.mark.parametrize("suffix", ["csv", "xlsx", "parquet"])
def test_a_dataframe_gives_the_same_as_its_file(tmp_path, random, suffix):
    frame = pd.DataFrame(
        {
            "counter": random.permutation(12) + 1,
            "size": pd.array(random.integers(0, 5, 12), "Int64"),
            "weight": pd.array(random.random(12).round(3), "Float64"),
            "is_new": pd.array(random.random(12) > 0.5, "boolean"),
            "day": pd.date_range("2024-01-01", periods=12),
            "note": pd.Categorical(list("ab") * 6),
            "target": pd.array([None, *[1, 2] * 5, 1], "Int64"),
        }
    )
    write = {"csv": frame.to_csv, "xlsx": frame.to_excel, "parquet": frame.to_parquet}[suffix]
    write(path := tmp_path / f"t.{suffix}", index=False)
    ours, theirs = vectors.read(frame), vectors.read(path)
    np.testing.assert_array_equal(ours.values, theirs.values)
    assert (ours.names, ours.labels, ours.roles) == (theirs.names, theirs.labels, theirs.roles)
    assert (ours.columns, ours.labels[:2]) == (["size", "weight", "is_new"], ["", "1"])
    assert ours.roles[-1].endswith("day, note.")


@pytest.mark.parametrize(
    "titles", [(2019, 2020, 2021), (2020, 2010), (1990, 2005, 2007), (1, 2, 3)]
)
def test_a_header_of_years_or_months_is_no_row(tmp_path, random, titles):
    frame = pd.DataFrame(random.integers(0, 5000, (40, len(titles))), columns=titles)
    frame.insert(0, "Town", [f"t{row}" for row in range(40)])
    assert read(tmp_path, frame.to_csv(index=False)).columns == list(map(str, titles))
    assert len(read(tmp_path, frame.to_csv(index=False, header=False)).values) == 40


@pytest.mark.parametrize("above", ["", "Place;Sales;\n"])
def test_years_are_a_header_below_groups_and_above_spaced_thousands(tmp_path, above):
    table = read(tmp_path, above + "Town;2019;2020\np;7 100;3 500\nq;4 200;9 900\n")
    assert (table.columns, table.values[:, 0].tolist()) == (["2019", "2020"], [7100, 4200])


def test_a_first_row_of_years_is_data_above_other_years(tmp_path):
    assert len(read(tmp_path, "a,1990,1995\nb,1971,2003\nc,1985,1988\n").values) == 3


def test_a_counter_with_gaps_is_no_feature_but_a_sorted_measurement_is(random):
    rising = 7000 + np.cumsum(random.integers(1, 60, 80))
    frame = pd.DataFrame(
        {
            "ticket": rising,
            "newest first": rising[::-1],
            "OrderNumber": random.permutation(rising),
            "Bill No.": np.repeat(rising[:40], 2),
            "people": np.sort(random.lognormal(12, 1, 80).round()),
            "door_num": np.sort(random.integers(2, 6, 80)),
        }
    )
    assert vectors.read(frame).columns == ["people", "door_num"]


@pytest.mark.parametrize("separator", ",\t")
@pytest.mark.parametrize("closing", ['"', ""])
def test_a_stray_quote_hides_no_rows(tmp_path, separator, closing):
    text = f'name,a\nw,1.5\n"x,2.5\ny,3.5\nz{closing},4.5\n'.replace(",", separator)
    with pytest.raises(UserError, match="line 3 opens a quote"):
        read(tmp_path, text)


@pytest.mark.parametrize("order", [["note", "a", "b"], ["a", "note", "b"], ["a", "b", "note"]])
def test_text_over_several_lines_is_one_cell(tmp_path, order):
    notes = ["one, two, three\nfour, five, six\n", 'a 15" screen', "first\n2, second"]
    frame = pd.DataFrame(VALUES, columns=["a", "b"]).assign(note=notes)[order]
    assert read(tmp_path, frame.to_csv(index=False)).values.tolist() == VALUES


@pytest.mark.parametrize("as_cell", [list, np.array])
@pytest.mark.parametrize("columns", [["text", "vector"], ["size", "tokens", "vector", "text"]])
def test_a_column_of_lists_is_the_embedding(tmp_path, as_cell, columns):
    frame = pd.DataFrame({"text": list("pqr"), "size": [9, 4, 9], "tokens": [[1, 2], [3], [4, 5]]})
    frame = frame.assign(vector=list(map(as_cell, VALUES)))[columns]
    frame.to_parquet(tmp_path / "t.parquet")
    frame.to_csv(tmp_path / "t.csv", index=False)
    for source in (frame, tmp_path / "t.parquet", tmp_path / "t.csv"):
        table = vectors.read(source)
        assert (table.values.tolist(), table.names, table.is_embedding) == (VALUES, list("pqr"), 1)
        assert vectors.read(source, features=table.columns).values.tolist() == VALUES
    assert vectors.read(frame["vector"]).values.tolist() == VALUES


@pytest.mark.parametrize(
    ("columns", "words"),
    [
        ({"v": [[0.5, 1], None, [2, 3]]}, "row 1, the column v holds no list"),
        ({"v": [[0.5, 1], [1, 2, 3], [2, 3]]}, "holds 3 numbers, and its first row 2"),
        ({"v": VALUES, "w": VALUES}, "ignore_columns must name all but one"),
        ({"v": [str(np.linspace(0, 1, 2000))] * 3}, "cut short"),
    ],
)
def test_flawed_lists_are_never_passed_over(columns, words):
    with pytest.raises(UserError, match=words):
        vectors.read(pd.DataFrame(columns | {"size": [9, 4, 9]}))
