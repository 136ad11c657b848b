"""The groups that the graph finds, on each kind of input that could mislead it."""

import numpy as np
import pytest
from sklearn.cluster import KMeans
from sklearn.datasets import load_wine, make_blobs

from common.graph import sample, space
from cvl.evaluation.scores import accuracy
from grouping.config import GroupingConfig
from grouping.graph import partition
from grouping.inputs.sources import Source
from grouping.voters import Voters

CENTRES = [[0, 0], [8, 1], [3, 8]]
X, Y = make_blobs(600, centers=CENTRES, random_state=0)


def graph_of(rows, count=None, **described):
    source = Source(rows, [], **described)
    return partition.graph_of(source, np.arange(len(rows)), GroupingConfig(), count)


def groups(rows, count=None, **described):
    graph = graph_of(rows, count, **described)
    return Voters.of(graph, rows, np.arange(len(rows))).vote(partition.cut(graph, count).clusters)


@pytest.mark.parametrize("rows", [load_wine().data, np.round(X)], ids=["wine", "rounded"])
def test_the_unit_of_a_column_changes_nothing(rows, random, monkeypatch):
    monkeypatch.setattr(sample, "MOST_ROWS", 150)  # Nor does it change which rows are sampled.
    factors = random.choice([1 / 2.54, 3, 12, 1000], rows.shape[1], replace=rows.shape[1] > 4)
    np.testing.assert_array_equal(groups(rows * factors + 32), groups(rows))


@pytest.mark.parametrize(
    "columns",
    [
        lambda random: random.random((600, 3)) < 0.02,
        lambda random: random.random((600, 2)) < 0.1,
        lambda random: random.random((600, 1)) < 0.5,
        lambda random: (random.random((600, 3)) < 0.06) * random.lognormal(3, 1, (600, 3)),
        lambda random: random.integers(1, 6, (600, 1)),
    ],
    ids=["rare flags", "uncommon flags", "even flag", "rare amounts", "rating"],
)
def test_unrelated_columns_with_few_values_do_not_decide_the_groups(columns, random):
    assert accuracy(Y, groups(np.hstack([X, columns(random)]))) > 0.98


@pytest.mark.parametrize(
    ("sizes", "features"), [([480, 12, 8], 2), ([1000, 9, 6], 6), ([480, 12, 8], 128)]
)
def test_a_small_distant_group_is_a_group(sizes, features):
    centres = 40 * np.eye(3, features, -1)
    rows, labels = make_blobs(sizes, centers=centres, random_state=0)
    assert accuracy(labels, groups(rows, 3)) == 1
    assert accuracy(labels, groups(rows)) == 1


def test_equal_answers_to_a_survey_each_count_and_are_no_duplicates(random):
    labels = np.arange(900) % 3
    means = np.array([[2, 2, 4], [4, 4, 4], [4, 2, 2]])[labels]
    answers = np.round(random.normal(means, 0.65)).clip(1, 5)
    reference = accuracy(labels, KMeans(3, n_init=3, random_state=0).fit_predict(answers))
    assert accuracy(labels, groups(answers, 3)) > reference - 0.03
    assert graph_of(answers).counts.sum() == 900
    assert (Source(answers, []).duplicates({}).duplicate_of < 0).all()


def test_repeated_measurements_are_duplicates_and_form_no_groups_of_their_own():
    rows, labels = make_blobs(90, 4, random_state=1)
    rows, labels = np.tile(rows, (20, 1)), np.tile(labels, 20)
    assert accuracy(labels, groups(rows)) == 1
    assert (Source(rows, []).duplicates({}).duplicate_of >= 0).sum() == 19 * 90


def test_an_embedding_keeps_its_geometry(random):
    wide = np.hstack([X, 0.4 * random.standard_normal((600, 62))])
    unit = wide[:, :20] / np.linalg.norm(wide[:, :20], axis=1, keepdims=True)
    for rows, described in (
        (wide, {}),
        (wide, {"columns": [f"dim_{index}" for index in range(64)]}),
        (wide[:, :20], {"is_embedding": True}),
        (unit, {}),
    ):
        assert np.ptp(graph_of(rows, **described).scales) == 0
    assert accuracy(Y, groups(wide, 3)) == 1
    titles = [first + second for first in "abcdefgh" for second in "abcdefgh"]
    assert not space.looks_like_embedding(wide, titles)
    assert not space.looks_like_embedding(wide * np.logspace(0, 6, 64), None)


@pytest.fixture(scope="module")
def library():
    """Returns 12 subjects that touch each other, within three themes that lie far apart."""
    random, subjects = np.random.default_rng(0), np.arange(480) % 12
    centres = random.normal(0, 0.55, (12, 64)) + random.normal(0, 0.7, (3, 64)).repeat(4, axis=0)
    return random.normal(centres[subjects]), subjects


def test_a_library_is_grouped_by_subject_and_not_by_theme(library):
    rows, subjects = library
    assert accuracy(subjects, groups(rows)) > 0.95
    cuts = graph_of(rows).cuts
    assert cuts.eigengap_score(3) > cuts.eigengap_score(12)


def test_a_count_gives_the_same_clusters_by_every_route(library):
    rows, graph = library[0], graph_of(library[0])
    chosen = partition.cut(graph, None).clusters
    for count, clusters in ((chosen.max() + 1, chosen), (17, graph.cuts.into(17))):
        np.testing.assert_array_equal(
            partition.cut(graph_of(rows, count), count).clusters, clusters
        )
