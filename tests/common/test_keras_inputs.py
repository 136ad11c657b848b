"""What Keras's `fit`, `evaluate` and `compile` are given is either used rightly or refused."""

import keras
import numpy as np
import pytest
import tensorflow as tf

import bcaps
import cvl
from bcaps import final_statistics
from common.errors import UserError
from tests.helpers import TINY_BCAPS, TINY_CVL, close, pictures

PIXELS = pictures(8, (6, 6, 1))
IMAGES = PIXELS / np.float32(255)
both = pytest.mark.parametrize("package", [cvl, bcaps], ids=["cvl", "bcaps"])


def tiny(package, **settings):
    if package is cvl:
        model = cvl.CVL(cvl.CVLConfig(**TINY_CVL, **settings), (6, 6, 1))
    else:
        model = bcaps.BCaps(bcaps.BCapsConfig(**TINY_BCAPS, **settings), (6, 6, 1))
    model.compile(keras.optimizers.SGD(0.05), run_eagerly=True)
    return model


def loss(model, batch):
    return float(model.objective(batch, training=False)[0]["loss"])


@both
@pytest.mark.parametrize("stored", [PIXELS, PIXELS * np.uint16(257)], ids=["8", "16"])
def test_pixels_of_8_and_16_bits_are_read_as_the_estimators_read_them(package, stored):
    ours, expected = tiny(package), tiny(package)
    for model, images in ((ours, stored), (expected, IMAGES)):
        model.fit(images, shuffle=False, verbose=0)
    close(ours(stored), expected(IMAGES))
    assert loss(ours, stored) == pytest.approx(loss(expected, IMAGES))


@both
def test_other_pixels_from_0_to_255_are_refused_and_noisy_ones_are_not(package, random):
    model, bright = tiny(package), np.float32(PIXELS)
    for call in (model, model.fit, model.evaluate, model.predict):
        with pytest.raises(ValueError, match="from 0 to 1, and these reach 255"):
            call(bright)
    with pytest.raises(UserError, match="from 0 to 1"):
        model.fit(tf.data.Dataset.from_tensor_slices(np.int64(PIXELS)).batch(4))
    assert np.isfinite(model(IMAGES + random.normal(0, 0.5, IMAGES.shape))).all()


def test_b_caps_trains_towards_target_images_and_ignores_class_labels():
    model, targets = tiny(bcaps, kl_weight=0.0, sampling="none"), PIXELS[::-1].reshape(8, 36)
    expected = np.square(np.reshape(model(IMAGES), (8, 36)) - targets / 255).sum(axis=1).mean()
    assert loss(model, (IMAGES, targets)) == pytest.approx(expected, rel=1e-5)
    for labels in (np.arange(8), np.eye(8), np.arange(8)[:, None]):
        assert loss(model, (IMAGES, labels)) == loss(model, IMAGES)
    with pytest.raises(UserError, match=r"not \(3, 3, 1\)"):
        loss(model, (IMAGES, IMAGES[:, :3, :3]))
    with pytest.raises(UserError, match="takes no target images"):
        loss(tiny(cvl), (IMAGES, IMAGES))


@both
def test_a_loss_in_compile_is_refused_but_a_model_that_was_saved_with_one_opens(package, tmp_path):
    model = tiny(package)
    for ignored in ({"loss": "mse"}, {"metrics": ["mae"]}):
        with pytest.raises(UserError, match="add_loss_term"):
            model.compile("adam", **ignored)
    keras.Model.compile(model, "adam", "mse")
    model.save(tmp_path / "model.keras")
    assert type(keras.models.load_model(tmp_path / "model.keras").optimizer).__name__ == "Adam"


def test_the_final_statistics_are_the_mean_of_the_batches_own():
    model = tiny(bcaps, encoder="dense")
    weights = [weight.numpy() for weight in model.trainable_weights]
    final_statistics.measure(model, [IMAGES[:6], IMAGES[6:]])
    kernel, bias = model.encoder.get_layer("hidden").get_weights()
    hidden = np.maximum(IMAGES.reshape(8, 36) @ kernel + bias, 0)
    stored = model.encoder.get_layer("batch_norm").stored
    close(stored.mean, [hidden.mean(axis=0)])
    close(stored.variance, [(6 * hidden[:6].var(axis=0) + 2 * hidden[6:].var(axis=0)) / 8])
    assert stored.momentum == 0.99
    for before, after in zip(weights, model.trainable_weights, strict=True):
        np.testing.assert_array_equal(before, after.numpy())


@pytest.mark.parametrize(
    "given",
    [
        lambda: {"x": IMAGES},
        lambda: {"x": np.concatenate([IMAGES, 0 * IMAGES]), "validation_split": 0.5},
        lambda: {"x": tf.data.Dataset.from_tensors(IMAGES).repeat(), "steps_per_epoch": 2},
        lambda: {"x": ((IMAGES,) for _ in range(3))},
    ],
    ids=["array", "split", "endless", "generator"],
)
def test_after_keras_fit_a_model_computes_as_it_did_in_training(given):
    keras.utils.set_random_seed(0)
    stack = [keras.layers.Dense(4), keras.layers.BatchNormalization(), keras.layers.Dense(36)]
    config = bcaps.BCapsConfig(**TINY_BCAPS, sampling="none")
    model = bcaps.BCaps(config, (6, 6, 1), decoder=keras.Sequential(stack))
    model.compile(keras.optimizers.Adam(0.05), run_eagerly=True)
    model.fit(**given(), verbose=0)
    stored = model(IMAGES)
    close(stored, model.forward(IMAGES, training=True).reconstructions, 1e-3)


def test_after_a_short_fit_the_estimator_scores_as_it_trained():
    settings = TINY_BCAPS | {"sampling": "none"}
    options = {"epochs": 12, "batch_size": 8, "learning_rate": 0.02, "settings": settings}
    fitted = bcaps.BCapsAutoencoder(**options).fit(PIXELS)
    assert -fitted.score(PIXELS) <= fitted.history_[-1]["reconstruction_loss"] / 36
