"""Unset settings follow the data, and the capsules start and stay alive."""

import math

import keras
import numpy as np
import pytest
import tensorflow as tf
from sklearn.cluster import KMeans
from sklearn.datasets import load_digits
from sklearn.exceptions import ConvergenceWarning

import cvl
from cvl import CVL, CVLConfig
from cvl.evaluation.scores import accuracy
from tests.helpers import TINY_CVL, close, pictures

DIGITS = load_digits()
IMAGES = np.float32(DIGITS.images[..., None] / 16)


def lengths(model, images):
    return np.linalg.norm(model(images), axis=-1)


@pytest.mark.parametrize(
    "shape", [(4, 4), (8, 8), (9, 20), (28, 28), (40, 56), (104, 104), (180, 90)]
)
def test_the_strides_leave_a_small_map_and_skip_no_pixel(shape):
    config = CVLConfig().resolved((*shape, 1))
    assert 3 <= math.ceil(max(shape) / math.prod(config.strides)) <= 4
    assert np.all(np.less_equal(config.strides, config.kernel_sizes))


def test_a_small_set_gets_enough_steps_unless_its_epochs_are_given():
    def steps(images, **settings):
        config = CVLConfig(**settings).resolved()
        return config.epochs * math.ceil(images * config.passes(images) / config.batch_size)

    assert 2000 <= steps(20) <= steps(300) < 2500
    assert (steps(60_000), steps(300, epochs=2)) == (50 * 469, 6)


@pytest.mark.parametrize(
    ("clusters", "images"),
    [(2, IMAGES), (10, 0.8 + IMAGES / 50), (10, IMAGES[:, 3:5, 3:5]), (60, IMAGES.repeat(3, -1))],
    ids=["two", "faint", "tiny", "sixty"],
)
def test_capsules_start_neither_silent_nor_saturated(clusters, images):
    model = CVL(CVLConfig(num_clusters=clusters, decoder_units=32), images.shape[1:])
    model.adapt(images[:600])
    found = lengths(model, images[:600])
    assert 0.1 < np.median(found.max(axis=1)) < 0.9
    assert len(np.unique(found.argmax(axis=1))) >= 0.9 * clusters
    close(model.decode(np.zeros((1, 12)))[0], images[:600].mean(axis=0), 0.01)


@pytest.mark.parametrize("clusters", [3, 12])
def test_blank_or_few_images_give_finite_weights(clusters):
    for images in (np.zeros((5, 8, 8, 1)), np.ones((1, 8, 8, 1)), IMAGES[:2]):
        model = CVL(CVLConfig(**TINY_CVL | {"num_clusters": clusters}), (8, 8, 1))
        model.adapt(images)
        assert all(np.abs(weight).max() < 1e4 for weight in model.get_weights())


def test_keras_fit_adapts_a_fresh_model_once():
    model = CVL(CVLConfig(**TINY_CVL), (8, 8, 1))
    model.compile(keras.optimizers.SGD(0.0))
    model.fit(tf.data.Dataset.from_tensor_slices(IMAGES[:40]).batch(20), verbose=0)
    model.fit(1 - IMAGES[:40], batch_size=20, verbose=0)
    close(model.decode(np.zeros((1, 5)))[0], IMAGES[:40].mean(axis=0), 0.01)


def test_the_balance_of_the_losses_is_the_same_for_four_times_the_pixels():
    def error(images):
        model = CVL(CVLConfig(alpha=1), images.shape[1:])
        model.adapt(images)
        return float(model.test_step(images)["reconstruction_loss"])

    assert error(IMAGES[:99].repeat(2, 1).repeat(2, 2)) == pytest.approx(
        error(IMAGES[:99]), rel=0.05
    )


@pytest.mark.slow
def test_many_clusters_stay_in_use_and_near_k_means():
    clusterer = cvl.CVLClusterer(25).fit(IMAGES[:500])
    kmeans = KMeans(25, random_state=0).fit_predict(DIGITS.data[:500])
    assert len(set(clusterer.labels_)) == 25
    assert accuracy(kmeans, clusterer.labels_) > 0.6
    assert np.mean(clusterer.transform(IMAGES[:500]) > 0.99) < 0.1


def test_empty_clusters_warn_in_python():
    settings = {k: v for k, v in TINY_CVL.items() if k != "num_clusters"}
    with pytest.warns(ConvergenceWarning, match="These clusters win no image"):
        cvl.CVLClusterer(4, epochs=1, settings=settings).fit(pictures(3, (8, 8, 1)))
