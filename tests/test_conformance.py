"""Every layer and loss gives the same values and gradients however it is run."""

import importlib.util
import json
import os
import sys

import keras
import numpy as np
import pytest
import tensorflow as tf
from sklearn.datasets import load_digits
from tensorflow.python.framework.convert_to_constants import convert_variables_to_constants_v2

from bcaps import BCaps, BCapsConfig
from common.layers import (
    ConvCaps,
    Convolution,
    DigitCaps,
    EMRouting,
    Length,
    PrimaryCaps,
    margin_loss,
)
from cvl import CVL, CVLConfig
from tests.cases import LAYERS, LOSSES, PUBLIC, cotangent, inputs_for
from tests.gradients import pulled_back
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


@pytest.mark.parametrize("name", PUBLIC)
def test_a_layer_is_loaded_again_and_takes_an_empty_batch_and_a_sequence(name, tmp_path):
    layer, (inputs,) = built(name)
    expected = layer(inputs)
    keras.Sequential([keras.Input(inputs.shape[1:]), layer]).save(tmp_path / "model.keras")
    close(keras.models.load_model(tmp_path / "model.keras")(inputs), expected)
    assert layer(inputs[:0]).shape == (0, *expected.shape[1:])
    frames = keras.Input(inputs.shape)
    over_time = keras.Model(frames, keras.layers.TimeDistributed(layer)(frames))
    assert over_time.output_shape == (None, *expected.shape)
    close(over_time(inputs[None])[0], expected)


def test_numpys_integers_are_sizes():
    two, three = np.arange(2, 4)
    layers = [
        Convolution(two, three, np.array([1, 1])),
        PrimaryCaps(two, three, three, (two, two), flatten=False),
        ConvCaps(two, three, three, np.array([2, 1]), routing=EMRouting(two)),
        DigitCaps(two, three, two),
    ]
    model = keras.Sequential([keras.Input((6, 6, 1)), *layers])
    assert model(np.ones((1, 6, 6, 1))).shape == (1, 2, 3)
    assert json.loads(json.dumps(layers[2].get_config()))["strides"] == [2, 1]
    assert keras.models.model_from_json(model.to_json()).output_shape == (None, 2, 3)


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


LARGE_ON_JAX = """
import sys, jax, numpy as np
from common.backend import xla
from tests.cases import cotangent, inputs_for, large_forms, shrink_caches
model, (images,) = large_forms(), inputs_for([(3, 6, 6, 1)])
weights = [weight.value for weight in model.trainable_variables]
def loss(x, weights):
    return (model.stateless_call(weights, [], x)[0] * cotangent((3, 3, 4))).sum()
shrink_caches()
tuned = jax.tree.leaves(jax.jit(jax.value_and_grad(loss, (0, 1)))(images, weights))
model.save(sys.argv[1])
np.savez(sys.argv[2], *tuned)
model.export(sys.argv[3], verbose=False)
def kernels(hint):
    step = jax.jit(lambda x: jax.numpy.sin(2 * hint(jax.numpy.exp(2 * x))))
    return step.lower(images).compile().as_text().partition("ENTRY")[2].count(" fusion(")
assert kernels(xla.barrier) > kernels(lambda x: x) == 1, "a barrier no longer parts two kernels"
"""


@pytest.mark.slow
def test_the_forms_of_large_layers_on_jax(tmp_path):
    paths = tmp_path / "model.keras", tmp_path / "found.npz", tmp_path / "exported"
    succeeds(python("-c", LARGE_ON_JAX, *paths, cwd=ROOT, env={"KERAS_BACKEND": "jax"}))
    model, (images,) = keras.models.load_model(paths[0]), inputs_for([(3, 6, 6, 1)])
    weights = cotangent((3, 3, 4))
    outputs, gradients = pulled_back("eager", model, [images], weights, model.trainable_weights)
    with np.load(paths[1]) as found:
        for pair in zip(found.values(), [np.sum(outputs * weights), *gradients], strict=True):
            close(*pair, 1e-3)
    exported = tf.saved_model.load(paths[2])
    close(exported.serve(images), outputs, 1e-4)


EXPORTED_BY_JAX = """
import sys
from tests.cases import every_routing
model = every_routing()
model.export(sys.argv[1], verbose=False)
model.save(sys.argv[2])
"""


@pytest.mark.slow
def test_a_network_is_exported_under_jax(tmp_path):
    paths = tmp_path / "exported", tmp_path / "model.keras"
    succeeds(python("-c", EXPORTED_BY_JAX, *paths, cwd=ROOT, env={"KERAS_BACKEND": "jax"}))
    (images,) = inputs_for([(3, 4, 4, 1)])
    exported = tf.saved_model.load(paths[0])
    close(exported.serve(images), keras.models.load_model(paths[1])(images), 1e-4)


ON_TORCH = """
import sys, keras, numpy as np
from common.layers import margin_loss
from tests.cases import PUBLIC, LAYERS, every_routing, inputs_for
assert keras.backend.backend() == "torch"
for name in PUBLIC:
    make, *shapes = LAYERS[name]
    layer, (inputs,) = make(), inputs_for(shapes)
    inputs = keras.ops.convert_to_tensor(inputs).requires_grad_()
    layer(inputs).sum().backward()
    assert inputs.grad.isfinite().all() and layer(inputs[:0]).shape[0] == 0, name
model, (images,) = every_routing(), inputs_for([(3, 4, 4, 1)])
model.compile(keras.optimizers.Adam(0.01), margin_loss)
losses = model.fit(images, np.arange(3), epochs=20, verbose=0).history["loss"]
assert losses[-1] < 0.9 * losses[0], losses
model.save(sys.argv[1])
np.save(sys.argv[2], keras.models.load_model(sys.argv[1]).predict(images, verbose=0))
"""


@pytest.mark.slow
@pytest.mark.skipif(not importlib.util.find_spec("torch"), reason="PyTorch is not installed")
def test_the_layers_train_and_are_saved_on_pytorch(tmp_path):
    paths = tmp_path / "model.keras", tmp_path / "outputs.npy"
    env = {"KERAS_BACKEND": "torch", "PYTHONPATH": os.pathsep.join(sys.path)}
    succeeds(python("-c", ON_TORCH, *paths, cwd=ROOT, env=env))
    (images,) = inputs_for([(3, 4, 4, 1)])
    close(keras.models.load_model(paths[0])(images), np.load(paths[1]), 1e-4)


def run_in_litert(content, images):
    interpreter = tf.lite.Interpreter(model_content=content)
    interpreter.allocate_tensors()
    for image in images:
        interpreter.set_tensor(interpreter.get_input_details()[0]["index"], image[None])
        interpreter.invoke()
        yield interpreter.get_tensor(interpreter.get_output_details()[0]["index"])[0]


@pytest.mark.slow
@pytest.mark.parametrize("routing", ["em", "variational"])
def test_a_mixture_routing_classifies_as_well_in_8_bits(routing):
    images, labels = np.float32(load_digits().images[..., None] / 16), load_digits().target
    keras.utils.set_random_seed(0)
    layers = [PrimaryCaps(2, 8), DigitCaps(10, 8, routing=routing), Length()]
    model = keras.Sequential([keras.Input((8, 8, 1)), *layers])
    model.compile(keras.optimizers.Adam(0.01), margin_loss, jit_compile=False)
    model.fit(images[:1408], labels[:1408], 64, epochs=8, verbose=0)
    converter = tf.lite.TFLiteConverter.from_keras_model(model)
    converter.optimizations = [tf.lite.Optimize.DEFAULT]
    converter.representative_dataset = lambda: ([image[None]] for image in images[:200])
    quantised, exact = (
        np.mean(np.argmax(lengths, axis=1) == labels[1408:])
        for lengths in (
            list(run_in_litert(converter.convert(), images[1408:])),
            model(images[1408:]),
        )
    )
    assert exact > 0.7 and quantised > exact - 0.05


@pytest.mark.slow
def test_silent_primary_capsules_stay_silent_in_8_bits():
    (images,) = inputs_for([(4, 4, 4, 1)])
    model = keras.Sequential([keras.Input((4, 4, 1)), PrimaryCaps(2, 4, bias_initializer="zeros")])
    converter = tf.lite.TFLiteConverter.from_keras_model(model)
    converter.optimizations = [tf.lite.Optimize.DEFAULT]
    converter.representative_dataset = lambda: ([image[None]] for image in images)
    assert not np.any(list(run_in_litert(converter.convert(), 0 * images)))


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
    close(list(run_in_litert(content, images)), model(images), 1e-4)


@pytest.mark.slow
@pytest.mark.parametrize("name", ["cvl", "bcaps"])
def test_litert_converts_a_model_that_was_never_called(name):
    if name == "cvl":
        model = CVL(CVLConfig(**TINY_CVL), (8, 8, 1))
    else:
        model = BCaps(BCapsConfig(**TINY_BCAPS), (8, 8, 1))
    (images,) = inputs_for([(2, 8, 8, 1)])
    content = tf.lite.TFLiteConverter.from_keras_model(model).convert()
    close(list(run_in_litert(content, images)), model(images), 1e-4)
