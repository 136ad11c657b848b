"""Files of labels, which score a grouping."""

import pytest

from grouping.inputs import label_files


@pytest.mark.parametrize(
    ("text", "expected"),
    [("label,file\ncat,/x/b.jpg\n", ["", "cat"]), ("label\nbig dog\ncat\n", ["big dog", "cat"])],
)
def test_a_file_of_labels_goes_by_name_or_by_order(tmp_path, text, expected):
    (tmp_path / "l.csv").write_text(text)
    assert label_files.labels_for(["a.jpg", "b.jpg"], tmp_path / "l.csv") == expected
