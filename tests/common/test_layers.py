import keras
import numpy as np
import pytest
import tensorflow as tf

from common import routing
from common.convolution import Convolution
from common.layers import DigitCaps, PrimaryCaps, squash
from tests import reference
from tests.gradients import check_gradients
from tests.helpers import MODES, close, in_mode, python, succeeds


def pulled_back(mode, function, inputs, cotangent, weights=()):
    """The outputs, and the gradients of their product with `cotangent`."""

    def both(*inputs):
        with tf.GradientTape() as tape:
            tape.watch(inputs)
            outputs = function(*inputs)
        return outputs, tape.gradient(outputs, [*inputs, *weights], tf.constant(cotangent))

    return in_mode(mode, both)(*map(tf.constant, inputs))


def check_pull_back(random, loop, values, gradients, cotangent):
    check_gradients(random, lambda *x: np.sum(loop(*x) * cotangent), values, gradients, 1e-4)


def normal(random, *shape):
    return random.standard_normal(shape, np.float32)


@pytest.mark.parametrize("mode", MODES)
@pytest.mark.parametrize(
    ("children", "routings", "use_bias"), [(1, 3, True), (5, 1, False), (34, 3, True)]
)
def test_routing_and_its_gradients_match_the_loop(random, mode, children, routings, use_bias):
    inputs, cotangent = normal(random, 4, children, 3), normal(random, 4, 2, 5)
    layer = DigitCaps(2, 5, routings, use_bias)
    layer.build(inputs.shape)
    layer.set_weights([0.4 * normal(random, *weight.shape) for weight in layer.weights])

    def loop(u, kernel, bias=None):
        return reference.route(u, kernel.transpose(2, 0, 1, 3), routings, bias)

    outputs, gradients = pulled_back(mode, layer, [inputs], cotangent, layer.weights)
    close(outputs, loop(inputs, *layer.get_weights()))
    check_pull_back(random, loop, [inputs, *layer.get_weights()], gradients, cotangent)


@pytest.mark.parametrize("mode", ["eager", "xla"])
def test_routing_for_lengths_alone_matches_the_loop(random, mode):
    values = [normal(random, 4, 3, 6), 0.4 * normal(random, 4, 11, 2, 3)]
    cotangent = normal(random, 2, 6)

    def loop(u, kernel):
        outputs = reference.route(u.transpose(2, 0, 1), kernel.transpose(2, 0, 1, 3), 3)
        return np.linalg.norm(outputs, axis=-1).T

    lengths, gradients = pulled_back(
        mode, lambda *x: routing.route_lengths(*x, 3), values, cotangent
    )
    close(lengths, loop(*values))
    check_pull_back(random, loop, values, gradients, cotangent)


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
        (lambda: PrimaryCaps(2, 4), (4, 4, 1)),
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
