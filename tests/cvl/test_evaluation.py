import json

import numpy as np
import pytest

from common.runs.record import Record
from common.views import plots
from cvl import CVLConfig
from cvl.config import KMeansConfig
from cvl.evaluation import figures, kmeans, scores
from cvl.evaluation.metrics import evaluate
from cvl.prototypes import Assignment
from tests.helpers import TINY_CVL, close, dataset, task


def assigned(capsules):
    return Assignment.of(np.array_split(capsules, 4), "activation")


def test_prototypes_follow_eq_23_to_26(random):
    capsules = random.normal(size=(30, 4, 3)).astype(np.float32)
    lengths = np.sqrt((capsules**2).sum(-1))
    for j in range(4):
        won = [c[j] for c, a in zip(capsules, lengths, strict=True) if a[j] == a.max()]
        close(assigned(capsules).hard[j], np.mean(won, axis=0))
        close(assigned(capsules).soft[j], np.average(capsules[:, j], 0, lengths[:, j]))


@pytest.mark.parametrize(
    ("clusters", "accuracy"),
    [
        ([2, 2, 0, 0, 1, 1], 1),
        ([0] * 6, 1 / 3),
        ([0, 1, 2, 3, 4, 5], 0.5),
        ([0, 0, 0, 0, 1, 1], 2 / 3),
    ],
)
def test_accuracy_matches_one_to_one(clusters, accuracy):
    assert scores.accuracy(np.repeat([0, 1, 2], 2), np.array(clusters)) == pytest.approx(accuracy)


@pytest.mark.parametrize("empty", [[1], [1, 2]])
def test_an_empty_cluster_gives_no_nan_and_is_named(random, empty):
    config, data = CVLConfig(**TINY_CVL), dataset()
    capsules = random.normal(size=(24, 3, 5)).astype(np.float32)
    capsules[:, empty] = 0

    def decode(vectors):
        return np.full((len(vectors), 8, 8, 1), 0.5) + vectors.mean()

    metrics, arrays = evaluate(config, data, assigned(capsules), np.zeros(24), decode)
    json.dumps(metrics, allow_nan=False)
    assert np.flatnonzero(np.array(metrics["cluster_sizes"]) == 0).tolist() == empty
    assert all(np.isfinite(x).all() for x in arrays.values() if x.dtype.kind == "f")
    figure = figures.prototypes(Record("cvl", config.to_dict(), metrics, {}, [], arrays))
    assert "c1: empty" in [label.get_text() for label in figure.axes[0].get_xticklabels()]
    hard, soft = (label.get_text() for label in figure.axes[0].get_yticklabels())
    assert "hard prototype" in hard
    assert "soft prototype" in soft
    assert plots.to_png(figure)


@pytest.mark.parametrize(("clusters", "classes"), [(7, 3), (3, 7)])
def test_clusters_and_classes_may_differ_in_number(random, clusters, classes):
    config = CVLConfig(**TINY_CVL | {"num_clusters": clusters, "tsne_images": 21}).resolved()
    data = dataset(21, classes=classes)
    capsules = 0.01 * random.random((21, clusters, 5), np.float32)
    capsules[np.arange(21), np.arange(21) % clusters] = 0.4  # Each pair of the two occurs once.
    metrics, arrays = evaluate(
        config,
        data,
        assigned(capsules),
        capsules.sum(axis=2).argmax(axis=1),
        lambda x: np.zeros((len(x), 8, 8, 1)),
    )
    assert metrics["accuracy_activation"] == metrics["accuracy_reconstruction"] == 3 / 21
    columns = [f"{name}_{i}" for name in ("boost_logit", "mean_rank") for i in range(clusters)]
    columns += ["epoch", "test_accuracy_activation", "test_accuracy_reconstruction"]
    run = Record("cvl", config.to_dict(), metrics, {}, [dict.fromkeys(columns, 1.0)], arrays)
    assert len([plots.to_png(figure) for figure in figures.of_run(run).values()]) == 6


def test_the_typical_start_is_the_one_most_like_the_others():
    usual, odd = np.array([0, 0, 1, 1, 2, 2]), np.array([0, 1, 0, 1, 0, 1])
    assert kmeans.most_typical([odd, usual, 2 - usual]) == 1


def test_kmeans_finds_separate_blobs():
    data = dataset()
    for images in (data.train, data.test):
        images.pixels[:] = images.pixels // 16 + 100 * images.labels[:, None, None, None]
    config = KMeansConfig(num_clusters=3, kmeans_starts=20, tsne_images=0)
    metrics, arrays = kmeans.evaluate(config, data)
    assert metrics["accuracy"] == metrics["lowest_inertia"]["accuracy"] == 1
    assert metrics["vrc"] == pytest.approx(metrics["labels"]["vrc"], rel=1e-4)
    close(np.sort(arrays["prototype_images"].mean((0, 2, 3, 4))), [7.5, 107.5, 207.5], 0.01)


@pytest.mark.parametrize(("cv_set", "same"), [("fresh", False), ("fixed", True)])
def test_each_image_is_each_source_once_an_epoch(cv_set, same):
    data = dataset()
    once = task(CVLConfig(**TINY_CVL, cv_set=cv_set, epochs=2), data)
    epochs = [next(once.examples(epoch))["sources"] for epoch in (0, 1)]
    for sources in epochs[0].swapaxes(0, 1):
        assert sorted(map(bytes, sources)) == sorted(map(bytes, data.train.pixels))
    assert (sorted(map(bytes, epochs[0])) == sorted(map(bytes, epochs[1]))) == same
