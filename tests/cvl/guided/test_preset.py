"""The guided preset from config to clusters."""

import dataclasses
import pickle

import numpy as np
import pytest

import cvl
from common.errors import ConfigError
from common.runs.checkpoint import Checkpoint
from common.runs.folder import RunFolder
from common.runs.record import Record
from common.training import loop
from common.views import pages
from cvl import CVLConfig
from cvl.evaluation.scores import accuracy
from cvl.guided import partition
from tests import helpers
from tests.helpers import TINY_CVL, dataset, pictures, untimed, write_pictures

TINY = CVLConfig(**TINY_CVL, preset="guided", epochs=2, batch_size=16, min_epoch_size=40)


def test_an_unset_field_takes_its_presets_default():
    paper = CVLConfig(lambda_activation=2)
    guided = dataclasses.replace(paper, preset="guided")
    assert dataclasses.replace(guided, preset="paper") == paper
    assert [CVLConfig.from_dict(each.to_dict()) for each in (paper, guided)] == [paper, guided]
    paper, guided = paper.resolved(), guided.resolved()
    assert (paper.epochs, paper.alpha, paper.boosting) == (50, (0.7, 0.3), True)
    assert (guided.epochs, guided.alpha, guided.boosting, guided.warp) == (12, (1,), False, 1)
    assert guided.lambda_activation == 2
    assert "warp" not in paper.to_dict()


@pytest.mark.parametrize(
    ("settings", "words"),
    [
        ({"features": "a.npy"}, "features needs the preset guided"),
        ({"warp": 0}, "warp needs the preset guided"),
        ({"preset": "guided", "features": "a.npy", "graph_features": "pixels"}, "replace them"),
    ],
)
def test_settings_that_would_do_nothing_are_refused(settings, words):
    with pytest.raises(ConfigError, match=words):
        CVLConfig(**settings)


@pytest.mark.parametrize(
    ("preset", "method"), [("paper", "CVL"), ("guided", "Guided clustering (ours, not CVL)")]
)
def test_a_page_names_the_method(preset, method):
    run = Record("cvl", CVLConfig(preset=preset).to_dict(), {}, {}, [], {})
    assert pages.heading(run, dataset())["title"] == f"{method} on mnist"


def test_more_clusters_than_images_are_refused():
    with pytest.raises(ConfigError, match="the 6 training images"):
        cvl.CVLClusterer(7, "guided").fit(pictures(6))


def test_a_small_set_is_repeated_to_fill_an_epoch():
    rows = np.concatenate(list(helpers.task(TINY, dataset()).chunks(0)))
    assert np.bincount(rows).tolist() == [2] * 24


@pytest.fixture(scope="module")
def whole():
    task = helpers.task(TINY, dataset())
    return task, loop.fit(task)


def assert_same_training(a, b):
    np.testing.assert_array_equal(a.clusters, b.clusters)
    for x, y in zip(a.model.get_weights(), b.model.get_weights(), strict=True):
        np.testing.assert_array_equal(x, y)


def test_shuffled_labels_and_other_test_images_give_the_same_weights(whole, random):
    data = dataset()
    train = dataclasses.replace(data.train, labels=random.permutation(data.train.labels))
    task = helpers.task(TINY, dataclasses.replace(data, train=train, test=dataset(seed=1).test))
    loop.fit(task)
    assert_same_training(task, whole[0])


def test_a_resumed_run_keeps_its_partition_and_ends_with_the_same_bits(
    whole, tmp_path, monkeypatch
):
    folder = RunFolder(tmp_path)
    stopped = helpers.task(TINY, dataset(), folder=folder)
    stopped.learning_rate = lambda history: stopped.config.learning_rate / (1 - len(history))
    with pytest.raises(ZeroDivisionError):
        loop.fit(stopped)
    monkeypatch.delattr(partition, "of_images")
    resumed = helpers.task(TINY, dataset(), folder=folder)
    history = loop.fit(resumed, resume=Checkpoint.read(folder.checkpoint))
    assert_same_training(resumed, whole[0])
    assert list(map(untimed, history)) == list(map(untimed, whole[1]))


def test_the_clusterer_follows_the_users_features(tmp_path, random):
    """The images fall into three groups by each of two things. The features pick one."""
    column, brightness = np.divmod(random.permutation(90) % 9, 3)
    images = random.integers(0, 20, (90, 8, 8, 1), np.uint8)
    for image, place, level in zip(images, column, brightness, strict=True):
        image += np.uint8(60 * level)
        image[:, 3 * place : 3 * place + 2] += 100
    np.save(tmp_path / "f.npy", brightness[:, None] + 0.05 * random.standard_normal((90, 4)))
    settings = {k: v for k, v in TINY_CVL.items() if k != "num_clusters"}
    settings |= {"features": str(tmp_path / "f.npy"), "min_epoch_size": 1500}
    options = {"batch_size": 30, "learning_rate": 0.02, "settings": settings}
    clusterer = cvl.CVLClusterer(3, "guided", 4, **options).fit(images)
    assert accuracy(brightness, clusterer.labels_) > 0.95

    (tmp_path / "f.npy").unlink()
    loaded = pickle.loads(pickle.dumps(clusterer))
    np.testing.assert_array_equal(loaded.predict_proba(images).argmax(axis=1), clusterer.labels_)
    new = images + np.uint8(1)  # The graph never saw these, so the network answers.
    assert accuracy(brightness, loaded.predict(new)) > 0.95
    assert 0.8 < np.median(loaded.predict_proba(new).max(axis=1)) < 1


def test_images_that_were_clustered_get_the_graphs_answer_however_little_the_network_learns(
    tmp_path, random
):
    images, truth = pictures(60, (8, 8, 3)), random.permutation(60) % 3
    features = np.eye(3)[truth] + 0.05 * random.standard_normal((60, 3))
    settings = {k: v for k, v in TINY_CVL.items() if k != "num_clusters"} | {"min_epoch_size": 0}
    paths = sorted(write_pictures(tmp_path / "photos", images).iterdir())
    clusterer = cvl.CVLClusterer(3, "guided", 1, settings=settings, folder=tmp_path / "run")
    assert accuracy(truth, clusterer.fit_predict(paths, features=features)) == 1
    metrics = Record.read(tmp_path / "run").metrics
    assert (metrics["cluster_sizes"], metrics["partition_agreement"] < 0.8) == ([20] * 3, True)
    for form in (images[::-1], images[::-1] / 255, paths[::-1]):
        np.testing.assert_array_equal(
            cvl.load(tmp_path / "run").predict(form)[::-1], clusterer.labels_
        )
