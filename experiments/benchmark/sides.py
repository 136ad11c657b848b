"""The things that are timed. Each function builds one, and returns a call that does it once."""

import math
from collections.abc import Callable
from typing import Any

import keras
import numpy as np
import tensorflow as tf

from bcaps.config import BCapsConfig
from bcaps.model import BCaps
from bcaps.training import BCapsTask
from common import data
from common.config import Config
from common.data.images import Dataset
from common.layers import DigitCaps
from common.training import steps
from cvl import CVLConfig
from cvl.model import CVL
from cvl.training import CVLTask
from experiments import run
from experiments.benchmark import textbook

BATCH = 128
STEPS = 20  # Training steps in one call.
SQUARE = 2048  # The side of the matrices that give the machine's rate.
LAYERS = {"ours": DigitCaps, "textbook": textbook.capsules}


def layer(kind: str, shape: tuple[int, int, int, int], xla: bool) -> Callable:
    """Returns a call that runs a layer of the shape (N, d, M, D) forwards and backwards."""
    children, child_dim, parents, dim = shape
    make: Any = LAYERS.get(kind) or run.imported(kind, "baseline")
    return both_ways(make(parents, dim, 3), (BATCH, children, child_dim), xla)


def both_ways(capsules: keras.Layer, shape: tuple[int, ...], xla: bool) -> Callable:
    """Returns a call that runs the layer forwards and backwards on inputs of this shape."""
    keras.utils.set_random_seed(0)
    inputs = 0.3 * tf.random.normal(shape)
    cotangent = tf.random.normal(capsules(inputs).shape)

    @tf.function(jit_compile=xla)
    def both(inputs: Any) -> Any:
        with tf.GradientTape() as tape:
            tape.watch(inputs)
            loss = tf.reduce_sum(capsules(inputs, training=True) * cotangent)
        return loss, tape.gradient(loss, [inputs, *capsules.trainable_weights])

    return lambda: float(both(inputs)[0])


def _images(dataset: str, data_dir: str | None) -> Dataset:
    """Returns exactly STEPS batches, repeated if there are fewer."""
    train = data.load(Config(dataset=dataset), data_dir).train
    train = train.take(np.arange(STEPS * BATCH) % len(train))
    return Dataset(train, train)


def _steps(model: Any, examples: Any, xla: bool) -> Callable:
    model.optimizer.build(model.trainable_weights)
    stepper = steps.stepper(model, model.train_step, xla)

    def train() -> None:
        for chunk in examples:
            stepper(chunk)
        assert math.isfinite(model.running.to_floats()["loss"])  # Or else it skipped its steps.

    return train


def cvl_steps(kind: str, dataset: str, data_dir: str | None, xla: bool) -> Callable:
    images = _images(dataset, data_dir)
    model = (CVL if kind == "ours" else textbook.cvl)(CVLConfig(epochs=1), images.train.shape)
    return _steps(model, list(CVLTask(model, images).examples(0)), xla)


def bcaps_steps(encoder: str, size: int, dataset: str, data_dir: str | None, xla: bool) -> Callable:
    images = _images(dataset, data_dir)
    model = BCaps(BCapsConfig(encoder=encoder, latent_dim=size), images.train.shape)
    return _steps(model, list(BCapsTask(model, images).examples(0)), xla)


def square_product() -> Callable:
    a, b = tf.random.normal((2, SQUARE, SQUARE))
    product = tf.function(lambda a, b: tf.matmul(a, b), jit_compile=True)
    return lambda: float(product(a, b)[0, 0])


def layer_multiply_adds(shape: tuple[int, int, int, int]) -> int:
    """Counts the votes and five passes of routing, once forwards and twice backwards."""
    children, child_dim, parents, dim = shape
    return 3 * BATCH * children * parents * dim * (child_dim + 5)


def cvl_multiply_adds(shape: tuple[int, ...]) -> int:
    """Counts one step of ours. A product counts once forwards and once for each gradient."""
    config, (height, width, channels), count = CVLConfig().resolved(shape), shape, 0
    for filters, kernel, stride in zip(
        config.filters, config.kernel_sizes, config.strides, strict=True
    ):
        height, width = math.ceil(height / stride), math.ceil(width / stride)
        count += (3 if count else 2) * height * width * filters * kernel**2 * channels
        channels = filters
    votes = (
        height * width * channels // config.primary_dim * config.num_clusters * config.capsule_dim
    )
    count += 3 * votes * (config.primary_dim + 2 * config.routings - 1)
    sources, pixels = len(config.alpha), math.prod(shape)
    decoder = config.decoder_units * (config.capsule_dim + pixels)
    count += (config.num_clusters + 2 * sources) * decoder + config.num_clusters * sources * pixels
    return BATCH * count
