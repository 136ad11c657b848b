"""Groupings of rows, through the estimator. Each input stands for a kind that once went wrong."""

import pickle
import zipfile

import numpy as np
import pandas as pd
import pytest
from sklearn import datasets
from sklearn.base import clone
from sklearn.datasets import make_blobs
from sklearn.neighbors import KNeighborsClassifier
from sklearn.utils.estimator_checks import check_estimator

import grouping
from common.errors import UserError
from common.graph import sample
from cvl import CVLClusterer
from cvl.evaluation.scores import accuracy
from grouping import fitting
from grouping.config import GroupingConfig
from grouping.output import folder
from tests.helpers import close, snapshot

X, Y = make_blobs([200, 40, 8], 16, random_state=0)
WINE, CULTIVARS = datasets.load_wine(return_X_y=True)


def clusters(rows, count="auto"):
    return grouping.GraphClusterer(count).fit_predict(rows)


def test_signed_vectors_of_unequal_classes_in_mixed_units(tmp_path):
    table = pd.DataFrame(X * np.logspace(-3, 4, 16), columns=list("abcdefghijklmnop"))
    clusterer = clone(grouping.GraphClusterer(3, folder=tmp_path)).fit(table)
    np.testing.assert_array_equal(clusterer.labels_, Y)  # The largest cluster is the first.
    assert clusterer.n_features_in_ == 16
    probabilities = clusterer.predict_proba(table)
    for stored in (pickle.loads(pickle.dumps(clusterer)), grouping.load(tmp_path)):
        close(stored.predict_proba(table[table.columns[::-1]]), probabilities)
        np.testing.assert_array_equal(stored.predict(table.to_numpy()), Y)
    with pytest.raises(UserError, match="missing: a"):
        clusterer.predict(table.drop(columns="a"))
    with pytest.raises(UserError, match="X has 3 features"):
        clusterer.predict(X[:, :3])


@pytest.mark.slow
def test_the_papers_method_clusters_vectors():
    points, labels = make_blobs(300, 20, centers=3, random_state=1)
    clusterer = grouping.GraphClusterer(3, settings={"method": "paper", "starts": 2, "epochs": 30})
    assert accuracy(labels, clusterer.fit_predict(points)) > 0.95
    alone = CVLClusterer(3, epochs=30, settings={"starts": 2}).fit(points)
    close(alone.transform(points), clusterer.transform(points))


@pytest.mark.parametrize(
    ("rows", "labels", "least"),
    [
        (*datasets.load_breast_cancer(return_X_y=True), 0.92),
        (WINE, CULTIVARS, 0.93),
        (*datasets.make_moons(600, noise=0.05, random_state=1), 1),
        (*make_blobs(1470, centers=10 * np.indices((7, 7)).reshape(2, -1).T, random_state=0), 1),
    ],
    ids=["cancer", "wine", "moons", "49 blobs"],
)
def test_ordinary_data_is_clustered_with_the_count_given_or_not(rows, labels, least):
    assert accuracy(labels, clusters(rows, labels.max() + 1)) >= least
    assert accuracy(labels, clusters(rows)) >= least


def test_hundreds_of_small_clusters_are_all_found():
    rows, labels = make_blobs(1000, 8, centers=200, cluster_std=0.3, random_state=0)
    assert accuracy(labels, clusters(rows, 200)) == 1


@pytest.mark.parametrize("wrong", [1, 4])
@pytest.mark.parametrize("fault", ["one cell", "whole row"])
def test_outliers_take_no_cluster_and_rank_first(fault, wrong):
    rows = WINE.copy()
    if fault == "one cell":
        rows[:wrong, 0] *= 10
    else:
        rows[:wrong] = -99999 + np.arange(wrong)[:, None]
    clusterer = grouping.GraphClusterer("auto").fit(rows)
    assert accuracy(CULTIVARS[wrong:], clusterer.labels_[wrong:]) > 0.92
    assert set(np.argsort(-clusterer.outlier_scores_)[:wrong]) == set(range(wrong))


@pytest.mark.parametrize("rows", [WINE, datasets.load_iris().data], ids=["wine", "iris"])
def test_neither_the_order_of_the_rows_nor_an_added_constant_changes_anything(rows, random):
    expected, order = clusters(rows, 4), random.permutation(len(rows))
    np.testing.assert_array_equal(clusters(rows[order], 4), expected[order])
    shifted = grouping.GraphClusterer(4).fit(rows + np.eye(rows.shape[1])[1] * 1.7e9)
    np.testing.assert_array_equal(shifted.labels_, expected)
    assert np.sum(shifted.duplicate_of_ >= 0) == len(rows) - len(np.unique(rows, axis=0))


def test_clustered_rows_keep_their_answer_and_new_ones_follow_their_neighbours():
    rows, labels = datasets.load_digits(return_X_y=True)
    clusterer = grouping.GraphClusterer(10).fit(rows[::2])
    np.testing.assert_array_equal(clusterer.predict(rows[::2]), clusterer.labels_)
    np.testing.assert_array_equal(clusterer.predict_proba(rows[::2]).argmax(1), clusterer.labels_)
    vote = KNeighborsClassifier().fit(rows[::2], clusterer.labels_).predict(rows[1::2])
    new = accuracy(labels[1::2], clusterer.predict(rows[1::2]))
    assert new > accuracy(labels[1::2], vote) - 0.02


def test_rows_beyond_the_graphs_sample_are_placed_by_the_vote(monkeypatch):
    monkeypatch.setattr(sample, "MOST_ROWS", 100)
    rows, labels = make_blobs(900, 5, centers=3, random_state=3)
    assert accuracy(labels, clusters(rows)) == 1


@pytest.mark.parametrize("features", [2, 5, 50])
def test_a_single_blob_is_said_to_have_no_clear_structure(features, random):
    with pytest.warns(UserWarning, match="no clear cluster structure"):
        clusterer = grouping.GraphClusterer("auto").fit(random.normal(size=(300, features)))
    assert (clusterer.has_clear_structure_, clusterer.n_clusters_) == (False, 2)
    assert grouping.GraphClusterer("auto").fit(WINE).has_clear_structure_


@pytest.mark.parametrize(
    ("rows", "count", "words"),
    [([[1, -1]] * 9, 2, "nothing to cluster"), (X[:4], 5, "must not exceed the 4")],
)
def test_too_few_vectors_are_refused(rows, count, words):
    with pytest.raises(UserError, match=words):
        grouping.GraphClusterer(count).fit(rows)


@pytest.mark.parametrize("size", range(2, 8))
def test_a_handful_of_rows_gets_every_count(size):
    for count in range(2, size + 1):
        assert len(set(clusters(X[:size], count))) == count
    assert len(set(clusters(X[:size]))) == 2


def test_a_data_frame_and_its_file_give_the_same_clusters_without_their_labels(tmp_path):
    iris = datasets.load_iris(as_frame=True).frame
    iris.to_csv(tmp_path / "iris.csv")
    clusterer = grouping.GraphClusterer(3).fit(iris)
    assert clusterer.n_features_in_ == 4
    np.testing.assert_array_equal(clusters(tmp_path / "iris.csv", 3), clusterer.labels_)


def test_the_titles_of_the_features_are_kept_as_in_scikit_learn():
    iris = datasets.load_iris(as_frame=True)
    clusterer = grouping.GraphClusterer(3).fit(iris.frame)
    assert list(clusterer.feature_names_in_) == iris.feature_names
    for untitled in (WINE, pd.DataFrame(WINE)):
        assert not hasattr(clusterer.fit(untitled), "feature_names_in_")


@pytest.mark.filterwarnings("ignore")
def test_scikit_learns_checks():
    check_estimator(grouping.GraphClusterer())


def test_one_cluster_holds_every_row(tmp_path):
    assert not grouping.GraphClusterer(1, folder=tmp_path).fit_predict(WINE).any()
    assert grouping.load(tmp_path).predict_proba(WINE[:2]).tolist() == [[1], [1]]


def test_what_is_meant_for_sharing_holds_no_path_no_name_and_no_row(tmp_path):
    (private := tmp_path / "private").mkdir()
    table = pd.DataFrame(X[:, :2], [f"patient{row}" for row in range(len(X))], ["a", "b"])
    table.to_csv(private / "rows.csv")
    clusterer = grouping.GraphClusterer(3, folder=private / "out").fit(private / "rows.csv")
    with zipfile.ZipFile(private / "out/model.keras") as archive:
        shared = pickle.dumps(clusterer) + archive.read("config.json")
    assert clusterer.sources_[0] == "patient0"
    assert not any(secret in shared for secret in (b"private", b"rows.csv", b"patient"))
    points, prototypes = clusterer.model_.preparation.space(X[:, :2]), clusterer.model_.prototypes
    assert np.abs(points[:, None] - prototypes.numpy()).max(axis=2).min() > 1e-4


def test_an_edited_table_is_never_replaced(tmp_path):
    def fit(**options):
        return fitting.fit(X, GroupingConfig(), 3, tmp_path, **options)

    fit(), fit()
    table = tmp_path / "clusters.csv"
    with pytest.raises(UserError, match="is an input"):
        fit(labels=table)
    table.write_text(table.read_text().replace("\n", ",my note\n"))
    before = snapshot(tmp_path)
    with pytest.raises(UserError, match="was edited"):
        fit()
    assert snapshot(tmp_path) == before


def test_inputs_with_one_name_get_default_folders_of_their_own(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    inputs, outs = [tmp_path / year / "sales.npy" for year in ("2023", "2024")], []
    for path in (*inputs, *inputs):
        path.parent.mkdir(exist_ok=True)
        np.save(path, X[:20])
        outs.append(folder.default_for(path))
        fitting.fit(path, GroupingConfig(), 2, outs[-1])
    assert outs[0].name == "clusters-sales"
    assert outs[0] != outs[1]
    assert outs[:2] == outs[2:]
    (tmp_path / "2024.01").mkdir()
    assert folder.default_for(tmp_path / "2024.01").name == "clusters-2024.01"
