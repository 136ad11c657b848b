import pickle

import numpy as np
import pandas as pd
import pytest
from sklearn.base import clone
from sklearn.datasets import make_blobs

import cvl
from common import neighbours
from common.data import vectors
from common.errors import UserError
from cvl.evaluation.scores import accuracy
from cvl.photos import embedding, grouping
from cvl.photos.cuts import Cuts
from cvl.photos.space import Space, column_scales
from tests import photos
from tests.helpers import close

X, Y = make_blobs([200, 40, 8], 16, random_state=0)


def test_signed_vectors_of_unequal_classes_in_mixed_units(tmp_path):
    table = pd.DataFrame(X * np.logspace(-3, 4, 16), columns=list("abcdefghijklmnop"))
    clusterer = clone(cvl.CVLClusterer(3, epochs=25, folder=tmp_path)).fit(table)
    np.testing.assert_array_equal(clusterer.labels_, Y)  # The largest cluster is the first.
    assert clusterer.n_features_in_ == 16
    chances = clusterer.predict_proba(table)
    for stored in (pickle.loads(pickle.dumps(clusterer)), cvl.load(tmp_path)):
        close(stored.predict_proba(table[table.columns[::-1]]), chances)
    with pytest.raises(UserError, match="missing: a"):
        clusterer.predict(table.drop(columns="a"))
    with pytest.raises(UserError, match="X has 3 features"):
        clusterer.predict(X[:, :3])


@pytest.mark.slow
def test_the_papers_method_clusters_vectors_with_no_graph_behind_it(monkeypatch):
    monkeypatch.delattr(Cuts, "best")
    points, labels = make_blobs(300, 20, centers=3, random_state=1)
    clusterer = cvl.CVLClusterer(3, epochs=30, settings={"method": "paper", "starts": 2})
    assert accuracy(labels, clusterer.fit_predict(points)) > 0.95


def test_the_count_is_found_and_a_class_too_small_for_the_graph_survives(random):
    # Equally far apart: the silhouette may prefer to join a small class to a nearer one.
    points, _ = make_blobs([200, 40, 8], centers=20 * np.eye(3, 16), random_state=0)
    scores = Cuts(Space.of(points, np.ones(16), 3)(random.permutation(points)), 0).by_count()
    assert max(scores, key=scores.get) == 3
    points, labels = make_blobs([900, 300, 4], 8, random_state=2)
    assert accuracy(labels, Cuts(np.float32(points), 0).best(3)) == 1


def test_only_columns_in_different_units_are_standardised(random):
    alike = random.standard_normal((50, 4)) * [1, 2, 3, 0]
    assert np.ptp(column_scales(alike)) == 0
    close((mixed := alike * [1, 1, 1e4, 1]).std(axis=0) / column_scales(mixed), [1, 1, 1, 0])


@pytest.mark.parametrize(
    ("rows", "count", "words"),
    [([[1, -1]] * 9, 2, "3 or more that differ"), (X[:4], 5, "must not exceed the 4")],
)
def test_too_few_vectors_are_refused(rows, count, words):
    with pytest.raises(UserError, match=words):
        cvl.CVLClusterer(count).fit(rows)


def test_the_index_finds_what_exact_search_does(monkeypatch):
    points = np.float32(make_blobs(1500, 8, centers=9, random_state=0)[0])
    exact = neighbours.nearest(points, 5)
    monkeypatch.setattr(neighbours, "MOST_EXACT", 0)
    monkeypatch.setattr(neighbours, "PROBED", 3)
    distances, rows = neighbours.nearest(points, 5)
    assert np.mean(rows == exact[1]) > 0.99
    assert (distances > exact[0] - 1e-3).all()
    assert (neighbours.nearest(points, 700, np.arange(3))[1] >= 0).all()


def test_copies_of_an_odd_one_do_not_hide_it(random):
    points = np.concatenate([random.standard_normal((60, 5)), np.full((15, 5), 9.0)])
    survey = neighbours.survey(points)
    assert survey.originals.tolist() == [-1] * 61 + [60] * 14
    assert survey.oddness[60:].min() > 3 * survey.oddness[:60].max()


def test_near_vectors_are_duplicates_only_with_the_same_colours(random):
    red = photos.scene(0, 0)
    pictures = [red, red.resize((45, 30)), photos.scene(2, 0), red, photos.scene(1, 0)]
    points = np.eye(3)[[0, 0, 0, 1, 2]] + 0.01 * random.standard_normal((5, 3))
    survey = neighbours.survey(
        points, grouping.NEAR, np.array(list(map(embedding.palette, pictures)))
    )
    assert survey.originals.tolist() == [-1, 0, -1, -1, -1]


@pytest.mark.parametrize(
    ("text", "names", "labels"),
    [
        ("1.5,-2\n3,4\n", ["0", "1"], None),
        ("country,2019,2020\nChad,1.5,-2\nPeru,3,4\n", ["Chad", "Peru"], None),
        ("x,y\n1.5,-2\n3,4\n", ["0", "1"], None),
        ("\ufeffuser_id;a;b;Class\r\n7;1,5;-2;p\r\n9;3;4;q\r\n", ["7", "9"], ["p", "q"]),
        ("title,a,kind,b\nOne,1.5,k,-2\nTwo,3,k,4\n", ["One", "Two"], None),
    ],
)
def test_a_table_gives_its_features_alone(tmp_path, text, names, labels):
    (tmp_path / "t.csv").write_text(text, encoding="utf-8")
    table = vectors.read(tmp_path / "t.csv")
    assert (table.values.tolist(), table.names, table.labels) == (
        [[1.5, -2], [3, 4]],
        names,
        labels,
    )


@pytest.mark.parametrize(
    ("cells", "words"),
    [
        (("", 3), "line 2, column 2"),
        (("n/a", 3), "line 2, column 2"),
        ((1, "nan"), "row q holds NaN"),
        (('"1,200"', '"3,400"'), "'1,200', which is no number"),
    ],
)
def test_a_value_that_is_no_number_is_named_and_never_dropped(tmp_path, cells, words):
    (tmp_path / "t.csv").write_text("id,a,b,kind\np,{},2,k\nq,{},4,k\nr,5,6,k\n".format(*cells))
    with pytest.raises(UserError, match=words):
        vectors.read(tmp_path / "t.csv")


@pytest.mark.parametrize(
    ("text", "expected"),
    [("label,file\ncat,/x/b.jpg\n", ["", "cat"]), ("label\nbig dog\ncat\n", ["big dog", "cat"])],
)
def test_a_file_of_labels_goes_by_name_or_by_order(tmp_path, text, expected):
    (tmp_path / "l.csv").write_text(text)
    assert vectors.labels_for(["a.jpg", "b.jpg"], tmp_path / "l.csv") == expected
