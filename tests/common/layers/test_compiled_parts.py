"""A plain graph that trains compiles its large layers with XLA. No other graph does."""

import keras
import numpy as np
import pytest
import tensorflow as tf

from common import backend
from common.layers import DigitCaps
from tests.cases import inputs_for, large_forms
from tests.gradients import normal, pulled_back
from tests.helpers import close

pytestmark = pytest.mark.usefixtures("small_caches")


def uses_xla(traced, *arguments):
    return "XlaOptimizationBarrier" in str(
        traced.get_concrete_function(*arguments).graph.as_graph_def()
    )


def slope_of(layer):
    def slope(x):
        with tf.GradientTape() as tape:
            tape.watch(x)
            loss = tf.reduce_sum(layer(x))
        return tape.gradient(loss, x)

    return slope


def test_keras_takes_the_same_steps_with_compiled_parts(random):
    (images,), targets = inputs_for([(3, 6, 6, 1)]), normal(random, 3, 3, 4)

    def changes(**options):
        model = large_forms()
        before = model.get_weights()
        model.compile(keras.optimizers.SGD(1.0), "mse", **options)
        model.fit(images, targets, 3, verbose=0)
        return [new - old for new, old in zip(model.get_weights(), before, strict=True)]

    for compiled, eager in zip(changes(), changes(run_eagerly=True), strict=True):
        assert np.any(eager)
        close(compiled, eager, 1e-3)


@pytest.mark.parametrize("trainable", [True, False])
def test_only_a_users_graph_of_one_gradient_is_compiled(random, trainable):
    layer, x = DigitCaps(2, 3, trainable=trainable), tf.constant(normal(random, 2, 10, 3))
    slope, curvature = slope_of(layer), slope_of(slope_of(layer))
    close(tf.function(slope)(x), slope(x))
    assert uses_xla(tf.function(slope), x)
    assert not uses_xla(tf.function(layer), x)
    assert not uses_xla(backend.current().compiled(slope, xla=False), x)
    assert not uses_xla(tf.function(curvature), x)
    close(tf.function(curvature)(x), curvature(x), 1e-4)


def test_a_layer_that_is_used_twice_counts_each_use_once(random):
    layer, inputs = DigitCaps(3, 3, 2, use_bias=True), normal(random, 2, 3, 3)
    layer.build(inputs.shape)
    cotangent = normal(random, 2, 3, 3)

    def twice(x):
        return layer(layer(x, mask=x[..., 0] < 0.5))

    found = (
        pulled_back(mode, twice, [inputs], cotangent, layer.weights) for mode in ("graph", "eager")
    )
    for pair in zip(*map(keras.tree.flatten, found), strict=True):
        close(*pair, 1e-4)
