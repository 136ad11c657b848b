import keras
import numpy as np
import pytest
import tensorflow as tf

from common.layers import (
    CapsuleLengths,
    Convolution,
    DigitCaps,
    Length,
    Mask,
    PrimaryCaps,
    dynamic_routing,
    margin_loss,
    squash,
)
from common.layers.fast import patches, spectra, tiles
from tests import reference
from tests.gradients import check_gradients, check_pull_back, normal, pulled_back
from tests.helpers import MODES, close, in_mode, python, succeeds


@pytest.mark.parametrize(
    ("mode", "routing"), [*((mode, None) for mode in MODES), ("eager", dynamic_routing)]
)
@pytest.mark.parametrize(
    ("children", "routings", "use_bias"), [(1, 3, True), (5, 1, False), (34, 3, True)]
)
def test_routing_and_its_gradients_match_the_loop(
    random, mode, routing, children, routings, use_bias
):
    inputs, cotangent = normal(random, 4, children, 3), normal(random, 4, 2, 5)
    layer = DigitCaps(2, 5, routings, use_bias, routing=routing)
    layer.build(inputs.shape)
    layer.set_weights([0.4 * normal(random, *weight.shape) for weight in layer.weights])

    def loop(u, kernel, bias=None):
        return reference.route(u, kernel.transpose(2, 0, 1, 3), routings, bias)

    outputs, gradients = pulled_back(mode, layer, [inputs], cotangent, layer.weights)
    close(outputs, loop(inputs, *layer.get_weights()))
    check_pull_back(random, loop, [inputs, *layer.get_weights()], gradients, cotangent)


@pytest.mark.parametrize(("children", "child_dim", "routings"), [(16, 17, 1), (21, 3, 3)])
def test_routing_in_tiles_matches_the_loop(random, monkeypatch, children, child_dim, routings):
    monkeypatch.setattr(tiles, "WHOLE_BYTES", 0)
    monkeypatch.setattr(tiles, "TILE_BYTES", 0)
    assert tiles.size_for(children, 10, 4) == 8
    inputs, cotangent = normal(random, 4, children, child_dim), normal(random, 4, 2, 5)
    layer = DigitCaps(2, 5, routings)
    layer.set_transforms(0.2 * normal(random, 2, children, 5, child_dim))

    def loop(u, kernel):
        return reference.route(u, kernel.transpose(2, 0, 1, 3), routings)

    outputs, gradients = pulled_back("xla", layer, [inputs], cotangent, layer.weights)
    close(outputs, loop(inputs, *layer.get_weights()))
    check_pull_back(random, loop, [inputs, *layer.get_weights()], gradients, cotangent)

    any_batch = [tf.TensorSpec((None, children, child_dim))]
    close(tf.function(layer.call, input_signature=any_batch, jit_compile=True)(inputs), outputs)


def test_only_a_cpu_takes_tiles(monkeypatch):
    assert (tiles.size_for(1152, 160, 128), tiles.size_for(128, 120, 128)) == (48, 128)
    monkeypatch.setattr(tiles.xla, "is_on_cpu", lambda: False)
    assert tiles.size_for(1152, 160, 128) == 1152


@pytest.mark.parametrize("mode", ["eager", "xla"])
def test_routing_for_lengths_alone_matches_the_loop(random, mode):
    inputs, cotangent, layer = normal(random, 6, 4, 3), normal(random, 6, 2), CapsuleLengths(2, 11)
    layer.set_transforms(0.4 * normal(random, 2, 4, 11, 3))

    def loop(u, kernel):
        return np.linalg.norm(reference.route(u, kernel.transpose(2, 0, 1, 3), 3), axis=-1)

    lengths, gradients = pulled_back(mode, layer, [inputs], cotangent, layer.weights)
    close(lengths, loop(inputs, *layer.get_weights()))
    check_pull_back(random, loop, [inputs, *layer.get_weights()], gradients, cotangent)


@pytest.mark.parametrize("mode", ["eager", "xla"])
@pytest.mark.parametrize("case", ["one_child", "few_children", "many_children", "one_iteration"])
def test_routing_matches_the_authors_code(reference_vectors, mode, case):
    stored = {k.split("/")[1]: v for k, v in reference_vectors.items() if k.startswith(f"{case}/")}
    layer = DigitCaps(*stored["outputs"].shape[1:], routings=int(stored["routings"]))
    layer.set_transforms(stored["kernel"])
    inputs, cotangent = np.float32(stored["inputs"]), np.float32(stored["cotangent"])
    outputs, (d_inputs, d_kernel) = pulled_back(mode, layer, [inputs], cotangent, layer.weights)
    close(outputs, stored["outputs"])
    close(d_inputs, stored["grad_inputs"], 1e-4)
    close(np.transpose(d_kernel, (2, 0, 1, 3)), stored["grad_kernel"], 1e-4)


@pytest.mark.parametrize("mode", ["eager", "xla"])
@pytest.mark.parametrize(("shape", "taps", "stride"), [((9, 6, 3), 3, 2), ((5, 5, 1), 2, 3)])
def test_convolution_matches_the_loop(random, mode, shape, taps, stride):
    images = normal(random, 2, *shape)
    layer = Convolution(4, taps, stride, "same", activation="relu", bias_initializer="ones")
    layer.build(images.shape)
    values = [images, *layer.get_weights()]
    expected = reference.convolve(*values, stride)
    cotangent = normal(random, *expected.shape)
    outputs, gradients = pulled_back(mode, layer, [images], cotangent, layer.weights)
    close(outputs, expected)
    check_pull_back(random, lambda *x: reference.convolve(*x, stride), values, gradients, cotangent)


@pytest.mark.usefixtures("small_caches")
@pytest.mark.parametrize(
    ("shape", "taps", "strides", "padding"),
    [((9, 6, 3), 3, 2, "same"), ((8, 11, 2), (5, 4), (2, 1), "valid"), ((5, 5, 1), 2, 3, "same")],
)
def test_the_products_of_spectra_give_the_librarys_convolution(
    random, monkeypatch, shape, taps, strides, padding
):
    images, settings = normal(random, 2, *shape), (4, taps, strides, padding)
    ours, theirs = Convolution(*settings), keras.layers.Conv2D(*settings, bias_initializer="ones")
    cotangent = normal(random, *theirs(images).shape)
    ours.build(images.shape)
    ours.set_weights(theirs.get_weights())
    monkeypatch.delattr(patches, "convolve")
    found = pulled_back("xla", ours, [images], cotangent, ours.weights)
    expected = pulled_back("eager", theirs, [images], cotangent, theirs.weights)
    for pair in zip(*map(keras.tree.flatten, (found, expected)), strict=True):
        close(*pair)


def test_only_a_large_kernel_with_many_channels_and_a_batch_takes_spectra():
    sabour = (9, 9, 256, 256), (2, 2), (6, 6)
    assert spectra.is_quicker(128, *sabour) and not spectra.is_quicker(1, *sabour)
    assert not spectra.is_quicker(128, (9, 9, 1, 256), (1, 1), (20, 20))
    assert not spectra.is_quicker(128, (3, 3, 32, 64), (2, 2), (7, 7))


def test_squash_matches_the_loop_at_every_scale(random):
    vectors = normal(random, 13, 4) * np.logspace(-6, 30, 13, dtype=np.float32)[:, None]
    for vector, squashed in zip(vectors, squash(vectors), strict=True):
        np.testing.assert_allclose(squashed, reference.squash(np.float64(vector)), rtol=1e-5)


@pytest.mark.parametrize("mode", ["eager", "xla"])
@pytest.mark.parametrize(
    ("make", "shape"),
    [
        (lambda: squash, (3, 4)),
        (lambda: DigitCaps(2, 4), (1, 3)),
        (lambda: DigitCaps(2, 4), (5, 3)),
        (lambda: PrimaryCaps(2, 4, bias_initializer="zeros"), (4, 4, 1)),
    ],
)
def test_zero_and_huge_vectors_stay_finite(random, mode, make, shape):
    keras.utils.set_random_seed(0)
    scales = np.float32([0, 1e-30, 1e12, 1e25]).reshape(-1, *[1] * len(shape))
    inputs, layer = normal(random, 4, *shape) * scales, make()
    cotangent = normal(random, *layer(inputs).shape)
    outputs, gradients = pulled_back(
        mode, layer, [inputs], cotangent, getattr(layer, "weights", ())
    )
    assert all(np.isfinite(x).all() for x in (outputs, *gradients))
    assert not np.any(outputs[0])
    assert np.linalg.norm(outputs, axis=-1).max() == pytest.approx(1)


def test_transforms_go_in_and_out_in_one_layout(random):
    layer, transforms = DigitCaps(2, 5), normal(random, 2, 4, 5, 3)
    layer.set_transforms(transforms)
    np.testing.assert_array_equal(layer.get_transforms(), transforms)
    with pytest.raises(ValueError, match="parents, children"):
        layer.set_transforms(transforms.swapaxes(2, 3))


@pytest.mark.slow
def test_another_project_trains_saves_and_loads_the_layers(tmp_path, random):
    stack = [PrimaryCaps(2, 4), DigitCaps(3, 5, 2, use_bias=True), keras.layers.Activation(squash)]
    model = keras.Sequential([keras.Input((6, 6, 1)), *stack])
    images = normal(random, 5, 6, 6, 1)
    model.compile("adam", "mse", jit_compile=True)
    losses = model.fit(images, np.zeros((5, 3, 5)), epochs=3, verbose=0).history["loss"]
    assert losses[-1] < losses[0]
    model.save(tmp_path / "model.keras")
    np.save(tmp_path / "in.npy", images)
    program = (
        "import keras, numpy, common.layers\n"
        "numpy.save('out.npy', keras.models.load_model('model.keras')(numpy.load('in.npy')))"
    )
    succeeds(python("-c", program, cwd=tmp_path))
    close(np.load(tmp_path / "out.npy"), model(images), 1e-6)


@pytest.mark.parametrize(
    "options",
    [
        {"use_bias": False, "strides": 2},
        {"dilation_rate": 2},
        {"groups": 2},
        {"padding": "valid", "strides": 2},
        {"activation": "softmax"},
        {"kernel_size": (1, 4), "strides": (3, 1), "activation": "relu"},
        {"data_format": "channels_first"},
    ],
    ids=str,
)
def test_under_xla_convolution_is_conv2d_whatever_its_arguments(random, options):
    options = {
        "filters": 4,
        "kernel_size": 3,
        "padding": "same",
        "bias_initializer": "ones",
    } | options
    images, (ours, theirs) = (
        normal(random, 2, 6, 5, 4),
        (k(**options) for k in (Convolution, keras.layers.Conv2D)),
    )
    ours.build(images.shape), theirs.build(images.shape)
    ours.set_weights(theirs.get_weights())
    cotangent = normal(random, *theirs.compute_output_shape(images.shape))
    found, expected = (
        pulled_back("xla", x, [images], cotangent, x.weights) for x in (ours, theirs)
    )
    for a, b in zip(*map(tf.nest.flatten, (found, expected)), strict=True):
        close(a, b)


@pytest.mark.parametrize("routing", [None, dynamic_routing], ids=["fast", "plain"])
def test_a_gradient_penalty_under_xla_has_the_slope_of_the_loop(random, routing):
    images = normal(random, 2, 4, 4, 1)
    layers = PrimaryCaps(2, 3, activation="linear"), DigitCaps(2, 4, routing=routing)
    model = keras.Sequential([keras.Input((4, 4, 1)), *layers])
    model.set_weights([normal(random, *weight.shape) for weight in model.weights])

    def penalty(images):
        with tf.GradientTape() as outer:
            with tf.GradientTape() as inner:
                inner.watch(images)
                total = tf.reduce_sum(model(images))
            value = tf.reduce_sum(tf.square(inner.gradient(total, images)))
        return outer.gradient(value, model.trainable_weights)

    def loop(kernel, bias, transforms):
        def total(x):
            maps = reference.convolve(x, kernel, bias, 2) - reference.convolve(x, -kernel, -bias, 2)
            children = np.apply_along_axis(reference.squash, -1, maps.reshape(2, -1, 3))
            return reference.route(children, transforms.transpose(2, 0, 1, 3), 3).sum()

        steps = 1e-4 * np.eye(images.size).reshape(-1, *images.shape)
        return sum(((total(images + h) - total(images - h)) / 2e-4) ** 2 for h in steps)

    gradients = in_mode("xla", penalty)(tf.constant(images))
    check_gradients(random, loop, model.get_weights(), gradients, 1e-2)


def test_the_couplings_are_those_that_gave_the_capsules(random):
    inputs, layer = normal(random, 4, 6, 3), DigitCaps(2, 5, use_bias=True)
    layer.set_transforms(normal(random, 2, 6, 5, 3))
    capsules, couplings = layer(inputs, return_couplings=True)
    close(capsules, layer(inputs))
    close(np.sum(couplings, axis=1), np.ones((4, 6)))
    close(squash(np.einsum("bmn,bmnd->bmd", couplings, layer.votes(inputs))), capsules)
    symbolic = layer(keras.Input((6, 3)), return_couplings=True)
    assert [x.shape for x in symbolic] == [(None, 2, 5), (None, 2, 6)]


@keras.saving.register_keras_serializable("tests")
class WeightedSum(keras.Layer):
    def build(self, shape):
        self.shares = self.add_weight(shape[1:3], "random_normal")

    def call(self, votes):
        return keras.ops.einsum("mn,bmnd->bmd", self.shares, votes)


def test_a_routing_layer_regularisers_and_constraints_train_and_are_saved(random, tmp_path):
    norm = keras.constraints.UnitNorm(axis=(2, 3))  # That of each transform.
    layers = [
        PrimaryCaps(2, 3, kernel_regularizer=keras.regularizers.L1(2.0), bias_constraint="non_neg"),
        DigitCaps(2, 5, routing=WeightedSum(), kernel_regularizer="l2", kernel_constraint=norm),
    ]
    model, images = keras.Sequential([keras.Input((4, 4, 1)), *layers]), normal(random, 3, 4, 4, 1)
    before = layers[1].routing.shares.numpy()
    model.compile("adam", "mse")
    model.train_on_batch(images, np.ones((3, 2, 5)))
    assert (layers[1].routing.shares.numpy() != before).all()
    model.save(tmp_path / "model.keras")
    loaded = keras.models.load_model(tmp_path / "model.keras")
    close(loaded(images), model(images))
    close(np.linalg.norm(loaded.layers[1].get_transforms(), axis=(2, 3)), np.ones((2, 8)))
    kernel, bias = loaded.layers[0].get_weights()
    assert bias.min() >= 0
    close(loaded.losses, [2 * np.abs(kernel).sum(), 0.01 * 16])


def test_length_mask_and_the_margin_loss_match_sabours_equations(random):
    capsules, labels = 0.3 * normal(random, 5, 3, 4), np.array([2, 0, 1, 1, 0])
    lengths, expected = np.linalg.norm(capsules, axis=-1), np.zeros(5)
    close(Length()(capsules), lengths)
    for i, c in np.ndindex(5, 3):
        absent = 0.5 * max(0, lengths[i, c] - 0.1) ** 2
        expected[i] += max(0, 0.9 - lengths[i, c]) ** 2 if c == labels[i] else absent
    for form in (labels, labels[:, None], np.eye(3)[labels]):
        close(margin_loss(form, lengths), expected)
        close(Mask()(capsules, form), (capsules * np.eye(3)[labels, :, None]).reshape(5, 12))
    close(Mask()(capsules), Mask()(capsules, lengths.argmax(axis=1)))


@pytest.mark.parametrize("grid", [(5,), (3,), (6, 6), (3, 3), (3, 2, 3)])
def test_each_pixel_may_have_its_own_label(random, grid):
    capsules, labels = 0.3 * normal(random, 2, *grid, 3, 4), random.integers(0, 3, (2, *grid))
    lengths = np.linalg.norm(capsules, axis=-1)
    expected = np.reshape(margin_loss(labels.ravel(), lengths.reshape(-1, 3)), labels.shape)
    kept = np.reshape(Mask()(capsules.reshape(-1, 3, 4), labels.ravel()), (2, *grid, 12))
    for form in (labels, labels[..., None], np.eye(3)[labels]):
        close(margin_loss(form, lengths), expected)
        close(Mask()(capsules, form), kept)
    void = np.where(labels == 1, 255, labels)
    close(margin_loss(void, lengths, ignore_class=255), expected * (labels != 1))
    with pytest.raises(ValueError, match="labels must be class numbers of shape"):
        margin_loss(labels.reshape(2, -1)[:, :1].ravel(), lengths)


@pytest.mark.parametrize("label", [3, -1, 0.5])
def test_a_label_that_is_no_class_is_not_silently_accepted(label):
    labels, lengths = tf.constant([0.0, label]), tf.fill((2, 3), 0.5)
    with pytest.raises(ValueError, match="from 0 to 2"):
        margin_loss(labels, lengths)
    with pytest.raises(ValueError, match="from 0 to 2"):
        Mask()(lengths[..., None], labels)
    with pytest.raises(tf.errors.InvalidArgumentError, match="from 0 to 2"):
        in_mode("graph", margin_loss)(labels, lengths)
    losses, (gradient,) = pulled_back("xla", lambda x: margin_loss(labels, x), [lengths], [1.0] * 2)
    assert np.isnan(losses).tolist() == [False, True]
    assert np.all(gradient[0]) and not np.any(gradient[1])  # The weights come to no harm.


@pytest.mark.parametrize("grid", [(9,), (4, 5, 3)])
def test_primary_capsules_of_a_signal_and_of_a_volume(random, grid):
    inputs, layer = normal(random, 2, *grid, 3), PrimaryCaps(2, 4, flatten=False)
    capsules = layer(inputs)
    plain = {1: keras.layers.Conv1D, 3: keras.layers.Conv3D}[len(grid)]
    convolution = plain(8, 3, 2, "same", activation="relu")
    convolution.build(inputs.shape)
    convolution.set_weights(layer.get_weights())
    groups = np.reshape(convolution(inputs), (2, *[(side + 1) // 2 for side in grid], 2, 4))
    close(capsules, np.apply_along_axis(reference.squash, -1, groups))
    assert DigitCaps(3, 5)(capsules).shape == (2, 3, 5)


def test_primary_capsules_start_at_half_length_unless_the_kernel_has_its_own_initializer():
    blank = np.zeros((1, 4, 4, 1), np.float32)
    close(Length()(PrimaryCaps(2, 6)(blank)), np.full((1, 8), 0.5))
    assert not np.any(PrimaryCaps(2, 6, kernel_initializer="glorot_uniform")(blank))


@pytest.mark.parametrize(("children", "parents"), [(1, 2), (8, 100), (2000, 2), (1152, 10)])
def test_a_new_layer_is_neither_silent_nor_saturated(random, children, parents):
    keras.utils.set_random_seed(0)
    inputs = normal(random, 4, children, 8)
    inputs *= 0.5 / np.linalg.norm(inputs, axis=-1, keepdims=True)
    assert 0.1 < np.mean(Length()(DigitCaps(parents, 16)(inputs))) < 0.7
