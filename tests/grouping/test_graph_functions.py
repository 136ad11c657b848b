import numpy as np
from sklearn.datasets import make_blobs
from sklearn.metrics import silhouette_score

from common.graph import neighbours
from common.graph.duplicates import Duplicates
from grouping.graph import prototypes
from grouping.graph.cuts import Cuts
from tests.helpers import close


def test_the_index_finds_what_exact_search_does(monkeypatch):
    points = np.float32(make_blobs(1500, 8, centers=9, random_state=0)[0])
    exact = neighbours.nearest(points, 5)
    monkeypatch.setattr(neighbours, "MOST_EXACT", 0)
    monkeypatch.setattr(neighbours, "PROBED", 3)
    distances, rows = neighbours.nearest(points, 5)
    assert np.mean(rows == exact[1]) > 0.99
    assert (distances > exact[0] - 1e-3).all()
    assert (neighbours.nearest(points, 700, np.arange(3))[1] >= 0).all()


def test_copies_of_an_outlier_do_not_hide_it(random):
    points = np.concatenate([random.standard_normal((60, 5)), np.full((15, 5), 9.0)])
    duplicates = Duplicates.of_equal_rows(points)
    assert duplicates.duplicate_of.tolist() == [-1] * 61 + [60] * 14
    scores = neighbours.surroundings(points, duplicates.originals).outlier_scores
    assert scores[60:].min() > 3 * scores[:60].max()


def test_the_silhouette_is_scikit_learns(random):
    points, clusters = random.normal(size=(80, 3)), np.append(random.integers(0, 4, 79), 7)
    close(Cuts(points).silhouette(clusters), silhouette_score(points, clusters), 1e-4)


def test_each_prototype_is_the_mean_of_three_to_five_points_of_one_cluster(random):
    points, clusters = np.eye(61) + 0.01 * random.random((61, 61)), np.arange(61) % 2
    means, owners = prototypes.of_clusters(points, clusters)
    members = means > 0.1  # Each point has a coordinate of its own.
    assert members.sum(axis=0).tolist() == [1] * 61
    for mean, owner, rows in zip(means, owners, members, strict=True):
        assert 3 <= rows.sum() <= 5
        assert set(clusters[rows]) == {owner}
        close(mean, points[rows].mean(axis=0))
