"""Every layer and loss gives the same values and gradients however it is run."""

import keras
import numpy as np
import pytest
import tensorflow as tf
from tensorflow.python.framework.convert_to_constants import convert_variables_to_constants_v2

from bcaps import BCaps, BCapsConfig
from common.layers import ConvCaps, DigitCaps, PrimaryCaps
from cvl import CVL, CVLConfig
from tests.cases import LAYERS, LOSSES, cotangent, inputs_for
from tests.helpers import ROOT, TINY_BCAPS, TINY_CVL, close, in_mode, python, succeeds

BFLOAT16 = 0.05  # It has 8 bits.


@pytest.fixture
def mixed():
    yield lambda: keras.config.set_dtype_policy("mixed_bfloat16")
    keras.config.set_dtype_policy("float32")


def outputs_and_gradient(mode, function, inputs):
    def both(first, *rest):
        with tf.GradientTape() as tape:
            tape.watch(first)
            outputs = tf.cast(function(first, *rest), tf.float32)
            loss = tf.reduce_sum(outputs * cotangent(outputs.shape))
        return outputs, tf.cast(tape.gradient(loss, first), tf.float32)

    return in_mode(mode, both)(*inputs)


def built(name):
    make, *shapes = LAYERS[name]
    keras.utils.set_random_seed(0)
    layer, inputs = make(), list(map(tf.constant, inputs_for(shapes)))
    layer(*inputs)
    return layer, inputs


@pytest.mark.parametrize("name", LAYERS)
def test_a_layer_in_a_graph_under_xla_and_in_bfloat16(name, mixed):
    layer, inputs = built(name)
    expected = outputs_and_gradient("eager", lambda *x: layer(*x, training=True), inputs)
    for mode in ("graph", "xla"):
        found = outputs_and_gradient(mode, lambda *x: layer(*x, training=True), inputs)
        close(found[0], expected[0]), close(found[1], expected[1], 1e-4)
    mixed()
    half, _ = built(name)
    half.set_weights(layer.get_weights())
    assert {weight.dtype for weight in half.weights} <= {"float32"}
    for mode in ("graph", "xla"):
        found = outputs_and_gradient(mode, lambda *x: half(*x, training=True), inputs)
        close(found[0], expected[0], BFLOAT16), close(found[1], expected[1], BFLOAT16)


@pytest.mark.parametrize("name", LOSSES)
def test_a_loss_in_a_graph_under_xla_and_in_bfloat16(name):
    function, *shapes = LOSSES[name]
    inputs = list(map(tf.constant, inputs_for(shapes)))
    expected = outputs_and_gradient("eager", function, inputs)
    for mode in ("graph", "xla"):
        found = outputs_and_gradient(mode, function, inputs)
        close(found[0], expected[0]), close(found[1], expected[1], 1e-4)
    found = outputs_and_gradient("eager", function, [tf.cast(x, tf.bfloat16) for x in inputs])
    close(found[0], expected[0], BFLOAT16), close(found[1], expected[1], 2 * BFLOAT16)


@pytest.mark.parametrize("name", ["cvl", "bcaps"])
def test_a_model_trains_in_bfloat16_and_is_saved_with_all_its_layers(name, mixed, tmp_path):
    (images,) = inputs_for([(6, 8, 8, 1)])

    def trained():
        if name == "cvl":
            model = CVL(CVLConfig(**TINY_CVL), (8, 8, 1))
        else:
            model = BCaps(BCapsConfig(**TINY_BCAPS, sampling="batch_statistics"), (8, 8, 1))
        model.compile("adam")
        return model, [float(model.train_step(images)["loss"]) for _ in range(2)]

    _, expected = trained()
    mixed()
    model, losses = trained()
    assert model.decoder(np.zeros((1, *model.decoder.input_shape[1:]))).dtype == tf.bfloat16
    close(losses, expected, BFLOAT16)
    model.save(tmp_path / "model.keras")
    close(keras.models.load_model(tmp_path / "model.keras")(images), model(images))


ON_JAX = """
import sys, jax, keras, numpy as np
from tests.cases import LAYERS, cotangent, inputs_for
stored, found = np.load(sys.argv[1]), {}
for name, (make, *shapes) in LAYERS.items():
    layer, (first, *rest) = make(), inputs_for(shapes)
    layer(first, *rest)
    layer.set_weights([stored[f"{name} {i}"] for i in range(len(layer.weights))])
    call = lambda x: layer(x, *rest)
    found[name] = jax.jit(call)(first)
    loss = lambda x: (call(x) * cotangent(found[name].shape)).sum()
    found[f"{name} gradient"] = jax.jit(jax.grad(loss))(first)
assert keras.backend.backend() == "jax"
np.savez(sys.argv[2], **found)
"""


@pytest.mark.slow
def test_the_layers_on_jax(tmp_path):
    layers = {name: built(name) for name in LAYERS}
    weights = {
        f"{name} {index}": weight
        for name, (layer, _) in layers.items()
        for index, weight in enumerate(layer.get_weights())
    }
    paths = tmp_path / "weights.npz", tmp_path / "found.npz"
    np.savez(paths[0], **weights)
    succeeds(python("-c", ON_JAX, *paths, cwd=ROOT, env={"KERAS_BACKEND": "jax"}))
    with np.load(paths[1]) as found:
        for name, (layer, inputs) in layers.items():
            outputs, gradient = outputs_and_gradient("eager", layer, inputs)
            close(found[name], outputs), close(found[f"{name} gradient"], gradient, 1e-4)


@pytest.mark.slow
@pytest.mark.parametrize("routing", ["dynamic", "em", "variational", "attention"])
def test_litert_gives_the_same_and_holds_each_weight_once(routing):
    layers = [
        PrimaryCaps(4, 8, flatten=False),
        ConvCaps(4, 8, routing=routing),
        DigitCaps(10, 16, routing=routing),
    ]
    model = keras.Sequential([keras.Input((16, 16, 1)), *layers])
    (images,) = inputs_for([(1, 16, 16, 1)])
    graph = tf.function(lambda x: model(x)).get_concrete_function(tf.constant(images))
    frozen = convert_variables_to_constants_v2(graph)
    content = tf.lite.TFLiteConverter.from_concrete_functions([frozen]).convert()
    assert len(content) < 1.2 * 4 * model.count_params()
    interpreter = tf.lite.Interpreter(model_content=content)
    interpreter.allocate_tensors()
    interpreter.set_tensor(interpreter.get_input_details()[0]["index"], images)
    interpreter.invoke()
    close(interpreter.get_tensor(interpreter.get_output_details()[0]["index"]), model(images), 1e-4)
