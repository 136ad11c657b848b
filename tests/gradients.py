"""Checks gradients against central differences of a float64 loop."""

import keras
import numpy as np
import pytest
import tensorflow as tf

from tests.helpers import in_mode

STEP = 1e-6


def check_gradients(random, function, values, gradients, tolerance):
    """Each gradient must give the function's slope along a random direction."""
    values = [np.float64(value) for value in values]
    for index, gradient in enumerate(map(np.float64, gradients)):
        direction = random.normal(size=gradient.shape)
        ahead, behind = (
            function(*values[:index], values[index] + step * direction, *values[index + 1 :])
            for step in (STEP, -STEP)
        )
        assert np.sum(gradient * direction) == pytest.approx(
            (ahead - behind) / (2 * STEP), abs=tolerance * np.linalg.norm(gradient) + 1e-6
        ), f"gradient {index}"


def randomised(random, model):
    """Gives the model random weights, and an optimizer whose step is the gradient itself."""
    model.compile(keras.optimizers.SGD(1.0))
    model.optimizer.build(model.trainable_weights)
    for weight in model.trainable_weights:
        weight.assign(0.4 * random.normal(size=weight.shape) + (weight.name == "scale"))
    return [weight.numpy() for weight in model.trainable_weights]


def steps_taken(model, before):
    return [old - new.numpy() for old, new in zip(before, model.trainable_weights, strict=True)]


def pulled_back(mode, function, inputs, cotangent, weights=()):
    """The outputs, and the gradients of their product with `cotangent`."""

    def both(*inputs):
        with tf.GradientTape() as tape:
            tape.watch(inputs)
            outputs = function(*inputs)
        return outputs, tape.gradient(outputs, [*inputs, *weights], tf.constant(cotangent))

    return in_mode(mode, both)(*map(tf.constant, inputs))


def check_pull_back(random, loop, values, gradients, cotangent, tolerance=1e-4):
    check_gradients(random, lambda *x: np.sum(loop(*x) * cotangent), values, gradients, tolerance)


def normal(random, *shape):
    return random.standard_normal(shape, np.float32)
