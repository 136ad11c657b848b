"""Both models as ordinary Keras models, with networks and losses of a researcher's own."""

import dataclasses
import math
import pickle
import sys

import keras
import numpy as np
import pytest
import tensorflow as tf
from keras import layers, ops

import bcaps
import cvl
from common.errors import UserError
from common.layers import DigitCaps, PrimaryCaps, squash
from common.runs.record import Record
from common.training import footprint, loop
from experiments.run import method_of
from tests.helpers import TINY_BCAPS, TINY_CVL, close, pictures, untimed

SHAPE = (6, 6, 1)
IMAGES = pictures(24, SHAPE) / np.float32(255)
both = pytest.mark.parametrize("package", [cvl, bcaps], ids=["cvl", "bcaps"])


def tiny(package, **settings):
    if package is cvl:
        return cvl.CVLConfig(**TINY_CVL | settings)
    return bcaps.BCapsConfig(**TINY_BCAPS | settings)


def own(config, shape, width=8, l2=0.0, dropout=0.3):
    images = keras.Input(shape)
    x = layers.Dense(width, kernel_regularizer=keras.regularizers.L2(l2))(layers.Flatten()(images))
    x = layers.Dropout(dropout)(layers.BatchNormalization()(x))
    stack = [layers.Dense(5), layers.BatchNormalization(), layers.ActivityRegularization(l2=l2)]
    stack += [layers.Dense(math.prod(shape), "sigmoid"), layers.Reshape(shape)]
    if config.model == "cvl":
        sizes = config.num_clusters, config.capsule_dim
        kind, x = cvl.CVL, layers.Reshape(sizes)(layers.Dense(math.prod(sizes))(x))
        outputs = layers.Activation(squash)(x)
    else:
        kind, outputs = bcaps.BCaps, [layers.Dense(config.latent_dim, "sigmoid")(x) for _ in "μσ"]
    model = kind(
        config, shape, encoder=keras.Model(images, outputs), decoder=keras.Sequential(stack)
    )
    model.add_loss_term("ink", ink)
    return model


@keras.saving.register_keras_serializable("tests")
def ink(step):
    return ops.mean(step.images, axis=(1, 2, 3))


def moving_means(model):
    return [weight.numpy() for weight in model.weights if weight.name == "moving_mean"]


@both
def test_dropout_and_batch_norm_train_and_every_loss_counts(package):
    def first_step(**options):
        keras.utils.set_random_seed(0)
        model = own(tiny(package, **{"alpha": 1} if package is cvl else {}), SHAPE, **options)
        model.compile(keras.optimizers.SGD(1e-3))
        kernel = model.encoder.trainable_weights[0].numpy()
        logs = {name: float(value) for name, value in model.train_step(IMAGES).items()}
        return model, logs, kernel, kernel - model.encoder.trainable_weights[0].numpy()

    model, plain, _, plain_step = first_step()
    assert [np.any(mean) for mean in moving_means(model)] == [True, True]
    assert first_step(dropout=0.0)[1]["reconstruction_loss"] != plain["reconstruction_loss"]
    assert plain["ink_loss"] == pytest.approx(IMAGES.mean())
    _, logs, kernel, step = first_step(l2=100.0)
    assert logs["regularisation_loss"] > 100 * np.sum(kernel**2) + 1  # The decoder adds its own.
    assert logs["loss"] == pytest.approx(plain["loss"] + logs["regularisation_loss"])
    assert np.linalg.norm(step - plain_step) > 0.1 * np.linalg.norm(kernel)


@both
def test_validation_repeats_changes_nothing_and_guides_early_stopping(package):
    # Measuring the statistics again after the fit would move the loss that was the lowest.
    model = own(tiny(package, **{"final_statistics": False} if package is bcaps else {}), SHAPE)
    model.compile(keras.optimizers.Adam(0.01))
    stop = keras.callbacks.EarlyStopping(patience=9, restore_best_weights=True)
    options = {"batch_size": 8, "verbose": 0}
    history = model.fit(IMAGES, validation_data=(IMAGES,), epochs=4, callbacks=[stop], **options)
    losses, weights = history.history["val_loss"], model.get_weights()
    assert stop.best_epoch == np.argmin(losses) > 0
    assert model.evaluate(IMAGES, **options)[0] == pytest.approx(min(losses))
    assert model.evaluate(IMAGES, return_dict=True, **options)["loss"] == pytest.approx(min(losses))
    for before, after in zip(weights, model.get_weights(), strict=True):
        np.testing.assert_array_equal(before, after)


@both
def test_sample_weights_and_other_shapes_are_refused_by_name(package):
    model = method_of(tiny(package)).build(tiny(package), SHAPE)
    model.compile("adam")
    with pytest.raises(ValueError, match="sample_weight"):
        model.fit(IMAGES, sample_weight=np.ones(24), verbose=0)
    for call in (model, model.train_step):
        with pytest.raises(ValueError, match=r"\(6, 6, 1\), not \(12, 12, 1\)"):
            call(np.zeros((2, 12, 12, 1)))
    with pytest.raises(UserError, match=r"the decoder must map .* \[\(6, 6, 1\)\], and it gives"):
        type(model)(model.config, SHAPE, decoder=keras.Sequential([layers.Dense(35)]))
    with pytest.raises(ValueError, match="a new one beside reconstruction_loss"):
        model.add_loss_term("reconstruction", ink)


@both
def test_an_exported_model_serves_any_batch(package, tmp_path):
    model = method_of(tiny(package)).build(tiny(package), SHAPE)
    model.export(tmp_path / "served", verbose=False)
    served = tf.saved_model.load(str(tmp_path / "served"))
    for count in (1, 5):
        close(served.serve(IMAGES[:count]), model(IMAGES[:count]))


@both
def test_keras_saves_a_model_with_its_networks_and_its_term(package, tmp_path):
    model = own(tiny(package), SHAPE)
    model.save(tmp_path / "model.keras")
    loaded = keras.models.load_model(tmp_path / "model.keras")
    found, expected = (each.test_step(IMAGES) for each in (loaded, model))
    assert "ink_loss" in found
    close(list(found.values()), list(expected.values()))


def estimator(package, **parameters):
    parameters = {"epochs": 3, "batch_size": 8, "model_fn": own} | parameters
    if package is cvl:
        return cvl.CVLClusterer(3, settings={"tsne_images": 0}, **parameters)
    return bcaps.BCapsAutoencoder(**parameters)


@pytest.mark.slow
@both
def test_a_model_fn_gets_seeding_resume_pages_and_loading(package, tmp_path, monkeypatch):
    options = {"model_options": {"width": np.int64(6)}}
    whole = estimator(package, **options).fit(IMAGES)
    train_epoch = loop._train_epoch
    with monkeypatch.context() as patch, pytest.raises(ZeroDivisionError):
        patch.setattr(loop, "_train_epoch", lambda *x: 1 / (2 - len(x[1])) and train_epoch(*x))
        estimator(package, folder=tmp_path, **options).fit(IMAGES)
    resumed = estimator(package, folder=tmp_path, **options).fit(IMAGES)
    assert list(map(untimed, resumed.history_)) == list(map(untimed, whole.history_))
    assert Record.read(tmp_path).config["model_option"] == ["width=6"]
    assert (tmp_path / "explorer.html").exists()
    loaded = package.load(tmp_path, model_fn=own)
    assert loaded.model_options == {"width": 6}
    for each in (resumed, loaded, pickle.loads(pickle.dumps(whole))):
        np.testing.assert_array_equal(each.transform(IMAGES), whole.transform(IMAGES))
    with pytest.raises(UserError, match=r"model_option is \['width=6'\] there"):
        estimator(package, folder=tmp_path, model_options={"width": 7}).fit(IMAGES)


def test_opening_a_run_imports_nothing_that_it_names(tmp_path, monkeypatch):
    (tmp_path / "planted.py").write_text("")
    monkeypatch.syspath_prepend(tmp_path)
    own(tiny(cvl, model_fn="planted:build"), SHAPE).save(tmp_path / "model.keras")
    for load in (cvl.load, keras.models.load_model):
        with pytest.raises((UserError, TypeError), match="model_fn must be given"):
            load(tmp_path / "model.keras")
    assert "planted" not in sys.modules


def with_em_routing(config, shape):
    capsules = DigitCaps(config.num_clusters, config.capsule_dim, routing="em")
    return cvl.CVL(config, shape, encoder=keras.Sequential([PrimaryCaps(2, 3), capsules]))


@pytest.mark.parametrize(("version", "is_relative"), [(3, False), (4, True)])
def test_a_stored_model_fn_keeps_the_routing_that_it_trained_with(version, is_relative):
    description = with_em_routing(tiny(cvl, model_fn="tests:em"), SHAPE).get_config()
    if version == 3:
        del description["config"]["absolute_activations"]
    model = cvl.CVL.from_config(description | {"format": version}, with_em_routing, cvl.CVLConfig)
    assert model.encoder.layers[1].routing.relative_activations is is_relative


def test_the_guided_preset_takes_a_model_fn_too():
    settings = {"min_epoch_size": 0}
    guided = cvl.CVLClusterer(3, "guided", 1, model_fn=own, settings=settings).fit(IMAGES)
    assert {"guide_loss", "ink_loss"} <= guided.history_[0].keys()


@pytest.mark.parametrize(
    ("model_fn", "options", "words"),
    [
        (own, {"depth": 2}, "cannot take its options.*depth"),
        (own, {"width": object()}, "literals"),
        (
            lambda config, shape: cvl.CVL(dataclasses.replace(config, seed=1), shape),
            {},
            "the config",
        ),
        (None, {"width": 2}, "needs a model_fn"),
    ],
)
def test_a_model_fn_that_would_make_the_record_wrong_is_refused(model_fn, options, words):
    with pytest.raises(UserError, match=words):
        estimator(cvl, model_fn=model_fn, model_options=options).fit(IMAGES)


def test_the_limits_hold_for_a_users_network_without_allocating_it():
    config = tiny(cvl, model_fn="tests:own")
    counted = sum(weight.numpy().size for weight in own(config, SHAPE).trainable_weights)
    assert (
        footprint.of(dataclasses.replace(method_of(tiny(cvl)), model_fn=own), config, SHAPE)[0]
        == counted
    )
    with pytest.raises(UserError, match="parameters, and the limit is"):
        estimator(cvl, model_options={"width": 10**10}).fit(IMAGES)
