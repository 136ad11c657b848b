import numpy as np
import pytest

from common.errors import UserError
from tests.helpers import in_order, pictures, read

IMAGES = pictures(shape=(4, 4, 1))
IMAGES[:, -1, -2:], IMAGES[:, 0, :2] = 0, 0
LABELS = ["1", "0", "9", "1", "4", "9"]
PIXELS = [list(map(str, image.ravel())) for image in IMAGES]
NAMES = [f"pixel{index}" for index in range(16)]
BODY = [[label, *row] for label, row in zip(LABELS, PIXELS, strict=True)]
KAGGLE = [["label", *NAMES], *BODY]


def text(rows, mark=",", end="\n"):
    return "".join(mark.join(row) + end for row in rows)


def scaled(rows):
    return [[row[0], *(f"{int(c) / 255:.4f}".replace(".", ",") for c in row[1:])] for row in rows]


@pytest.fixture
def table(tmp_path, monkeypatch):
    monkeypatch.setattr("common.data.readers.pixel_rows.SAMPLE_VALUES", 100)

    def load(content, **settings):
        path = tmp_path / "images.csv"
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
        return read(path, **settings)

    return load


LABELLED = {
    "Kaggle's": text(KAGGLE),
    "no header": text(BODY),
    "Excel's": "\ufeffsep=;\r\n" + text(KAGGLE, ";", "\r\n"),
    "tabs, old Mac": text(KAGGLE, "\t", "\r"),
    "spaces": text(BODY, "  "),
    "a title": text([["My digits", "2024"] + [""] * 15, [""] * 17, *KAGGLE]),
    "a title and no header": "Digits, scanned\n\n" + text(BODY),
    "empty rows": text([*KAGGLE[:3], [""] * 17, [], *KAGGLE[3:], []]),
    "quotes and a last comma": text([[f'"{cell}"' for cell in row] + [""] for row in KAGGLE]),
    "decimal commas": text(scaled(BODY), ";"),
    "label last": text([[*row[1:], row[0]] for row in KAGGLE]),
    "an unknown name": text([["species", *NAMES], *BODY]),
    "pandas": text(
        [["", "label", *map(str, range(16))]] + [[str(i), *r] for i, r in enumerate(BODY)]
    ),
    "sorted columns and notes": text(
        [*(row[i] for i in np.argsort(KAGGLE[0])), "notes"] for row in KAGGLE
    ),
    "units": text([KAGGLE[0], ["", *["-"] * 16], *BODY]),
    "groups, units and ranges": text(
        [
            ["about", *["image"] * 16],
            KAGGLE[0],
            ["class", *["[a.u.]"] * 16],
            ["0-9", *["0-255"] * 16],
            *BODY,
        ]
    ),
    "labels as floats": text([[f"{row[0]}.0", *row[1:]] for row in BODY]),
}


@pytest.mark.parametrize("form", LABELLED)
def test_a_table_as_people_save_it(table, form):
    found = table(LABELLED[form])
    np.testing.assert_array_equal(in_order(found.train), IMAGES)
    names = [found.class_names[code] for code in found.train.labels]
    assert names == [LABELS[int(row)] for row in found.train.sources]


@pytest.mark.parametrize("header", [[], [NAMES], [list(map(str, range(16)))]])
def test_a_table_without_labels(table, header):
    found = table(text(header + PIXELS))
    np.testing.assert_array_equal(in_order(found.train), IMAGES)
    assert found.train.labels is None


@pytest.mark.parametrize("missing", ["", "NaN", "#DIV/0!"])
def test_a_missing_label_is_no_class(table, missing):
    assert table(text([*KAGGLE, [missing, *PIXELS[0]]])).test.labels is None


def test_words_are_labels_at_either_end_and_an_id_names_the_image(table):
    words = ["cat", "dog"] * 3
    assert table(text([*r, w] for r, w in zip(PIXELS, words, strict=True))).class_names[1] == "dog"
    found = table(text([["ID", *NAMES], *([w, *r] for r, w in zip(PIXELS, "abcdef", strict=True))]))
    assert sorted(found.train.sources) == list("abcdef")


def test_a_row_of_units_hides_neither_names_nor_labels(table):
    rows = [[f"{i}.png", ["cat", "dog"][i % 2], *row] for i, row in enumerate(PIXELS)]
    found = table(text([["filename", "label", *NAMES], ["", "", *["-"] * 16], *rows]))
    assert sorted(found.train.sources) == [f"{i}.png" for i in range(6)]
    assert found.class_names == ("cat", "dog")


@pytest.mark.parametrize(
    ("written", "classes"),
    [
        (["cat", "dog", "Cat", "DOG", " ｃａｔ", "dog."], ("cat", "dog")),
        (["sea lion", "Sea_Lion", "sea-lion", "sea  lion", "sea lion", "eel"], ("eel", "sea lion")),
        (["AA", "Aa", "aa", "-1", "1", "1"], ("-1", "1", "AA", "Aa", "aa")),
    ],
)
def test_uneven_spellings_are_one_class_unless_case_may_be_the_meaning(
    table, written, classes, caplog
):
    found = table(text([KAGGLE[0], *([w, *row] for w, row in zip(written, PIXELS, strict=True))]))
    assert found.class_names == classes
    assert repr(written[1]) in caplog.text


@pytest.mark.parametrize("labels", [[0] * 59 + [1], [0] * 40 + [1] * 20, [0] * 30 + [3, 4] * 15])
def test_labels_that_are_mostly_as_blank_as_the_border_are_found(table, labels):
    rows = [[*row, str(label)] for row, label in zip(PIXELS * 10, labels, strict=True)]
    with pytest.raises(UserError, match="label_column must be first or last"):
        table(text(rows))
    found = table(text([row[-1], *row[:-1]] for row in rows))
    np.testing.assert_array_equal(in_order(found.train)[:6], IMAGES)


def test_unnamed_numbers_at_the_end_need_the_flag(table):
    content = text([*row[1:], row[0]] for row in BODY)
    with pytest.raises(UserError, match="label_column must be first or last"):
        table(content)
    np.testing.assert_array_equal(in_order(table(content, label_column="last").train), IMAGES)


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (text([*KAGGLE[:3], BODY[2][:-1], *BODY[3:]]), "line 4 has 16 values, and line 1 has 17"),
        (text([BODY[0][:3], *BODY[1:]]), "line 2 has 17 values, and line 1 has 3"),
        (text([*BODY * 50, [*BODY[0], "0"]]), "line 301 has 18"),
        (text([*BODY, [*BODY[0][:5], "n/a", *BODY[0][6:]]]), "line 7, column 6 holds 'n/a'"),
        (text([[*BODY[0][:5], "", *BODY[0][6:]], *BODY]), "line 1, column 6 holds ''"),
        (text([*BODY, [*BODY[0][:-1], "nan"]]), "NaN or infinite in image 6"),
        (text(row[:-3] for row in BODY), "14 values"),
        (text([*KAGGLE, ["Total", *PIXELS[0]]]), "line 8 is a row of totals"),
        (text(KAGGLE[:1]), "no images"),
        ("", "no images"),
        (text(KAGGLE).encode("utf-16"), "not UTF-8"),
    ],
)
def test_a_bad_table_is_refused_with_its_cause(table, content, cause):
    with pytest.raises(UserError, match=f"images.csv.*{cause}"):
        table(content)
