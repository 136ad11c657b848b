"""Our replacements for CV sampling, and the other routings in both models."""

import keras
import numpy as np
import pytest
import tensorflow as tf

from bcaps import BCaps, BCapsConfig
from common import mixers
from common.errors import ConfigError
from cvl import CVL, CVLConfig
from cvl.model import loss_terms
from tests.helpers import TINY_BCAPS, TINY_CVL, close


@pytest.mark.parametrize("name", mixers.BY_NAME)
def test_the_shares_are_what_each_image_holds_of_each_source(random, name):
    sources = np.broadcast_to(np.eye(3, dtype="f")[:, None, None], (200, 3, 6, 7, 3))  # R, G and B.
    images, shares = mixers.BY_NAME[name](sources, lambda shape: random.random(shape, "f"))
    close(np.mean(images, axis=(1, 2)), shares)
    close(np.sum(shares, axis=1), np.ones(200))
    assert np.std(shares, axis=0).min() > 0.1
    assert np.isin(images, (0, 1)).all() == (name == "cutmix")


def test_keras_opens_a_model_with_its_mixer(tmp_path):
    CVL(CVLConfig(**TINY_CVL, mixer="mixup"), (8, 8, 1)).save(tmp_path / "model.keras")
    assert keras.models.load_model(tmp_path / "model.keras").mixer is mixers.mixup


def test_the_losses_follow_the_shares_of_an_own_mixer(random):
    model, images = CVL(CVLConfig(**TINY_CVL), (8, 8, 1)), random.random((4, 8, 8, 1), "f")
    shares = np.float32([[1, 0], [0, 1], [0.5, 0.5], [0.1, 0.9]])
    model.mixer = lambda sources, uniform: (sources[:, 1], tf.constant(shares))
    step = model.forward(images, training=False)
    close(np.reshape(step.images, (4, -1)), step.sources[:, 1])
    close(step.targets, np.einsum("bk,bkm->bm", shares, step.wins))
    expected = np.mean(np.sum(shares * step.errors, axis=1)) / 64
    close(loss_terms(model.config, step)["reconstruction_loss"], expected)


@pytest.mark.parametrize(
    ("kind", "config", "tiny"), [(CVL, CVLConfig, TINY_CVL), (BCaps, BCapsConfig, TINY_BCAPS)]
)
def test_another_routing_starts_from_the_same_transforms(random, kind, config, tiny):
    images = random.random((4, 8, 8, 1), "f")
    usual, other = (kind(config(**tiny, routing=name), (8, 8, 1)) for name in ("dynamic", "em"))
    for before, after in zip(usual.encoder.layers, other.encoder.layers, strict=True):
        if hasattr(before, "get_transforms"):
            np.testing.assert_array_equal(before.get_transforms(), after.get_transforms())
    assert np.abs(np.subtract(usual.encoder(images), other.encoder(images))).max() > 0.05


@pytest.mark.parametrize(
    "make",
    [
        lambda: CVLConfig(mixer="mixup", alpha=(1,)),
        lambda: CVLConfig(mixer="cutmix", cv_set="fixed"),
        lambda: CVLConfig(routing="attention", routings=2),
        lambda: BCapsConfig(routing="em", encoder="dense"),
    ],
)
def test_a_setting_that_would_have_no_effect_is_refused(make):
    with pytest.raises(ConfigError):
        make()
