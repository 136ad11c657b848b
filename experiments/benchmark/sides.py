"""The things that are timed. Each function builds one, and returns a call that does it once."""

import importlib
import math
from collections.abc import Callable
from typing import Any

import keras
import numpy as np
import tensorflow as tf

from bcaps.config import BCapsConfig
from bcaps.task import BCapsTask
from common import data
from common.config import Config
from common.data.images import Dataset
from common.errors import ConfigError
from common.layers import DigitCaps
from common.steps import Stepper
from cvl.config import CVLConfig
from cvl.task import CVLTask
from experiments.benchmark.textbook import TextbookCaps, TextbookCVL

BATCH = 128
STEPS = 20  # Training steps in one call.
SQUARE = 2048  # The side of the matrices that give the machine's rate.
LAYERS = {"ours": DigitCaps, "textbook": TextbookCaps}


def outside_layer(name: str) -> Any:
    module, _, attribute = name.partition(":")
    try:
        return getattr(importlib.import_module(module), attribute)
    except (ImportError, AttributeError) as error:
        raise ConfigError("baseline", f"cannot be imported: {error}") from error


def layer(kind: str, shape: tuple[int, int, int, int], xla: bool) -> Callable:
    """Forward and backward, to the inputs and the weights, for (N, d, M, D)."""
    children, child_dim, parents, dim = shape
    keras.utils.set_random_seed(0)
    capsules = (LAYERS.get(kind) or outside_layer(kind))(parents, dim, 3)
    inputs = 0.3 * tf.random.normal((BATCH, children, child_dim))
    cotangent = tf.random.normal((BATCH, parents, dim))
    capsules(inputs)

    @tf.function(jit_compile=xla)
    def both(inputs: Any) -> Any:
        with tf.GradientTape() as tape:
            tape.watch(inputs)
            loss = tf.reduce_sum(capsules(inputs) * cotangent)
        return loss, tape.gradient(loss, [inputs, *capsules.trainable_weights])

    return lambda: float(both(inputs)[0])


def _images(dataset: str, data_dir: str | None) -> Dataset:
    """Exactly STEPS batches, repeated if there are fewer."""
    train = data.load(Config(dataset=dataset), data_dir).train
    train = train.take(np.arange(STEPS * BATCH) % len(train))
    return Dataset(train, train)


def _steps(model: Any, examples: Any, xla: bool) -> Callable:
    model.optimizer.build(model.trainable_weights)
    stepper = Stepper(model, xla)

    def train() -> None:
        for chunk in examples:
            stepper(chunk)
        assert math.isfinite(model.running.to_floats()["loss"])  # Or else it skipped its steps.

    return train


def cvl_steps(kind: str, dataset: str, data_dir: str | None, xla: bool) -> Callable:
    task = CVLTask(CVLConfig(), _images(dataset, data_dir))
    model = task.model
    if kind == "textbook":
        model = TextbookCVL(task.config, model.image_shape)
        model.compile(keras.optimizers.Adam(task.config.learning_rate))
    return _steps(model, list(task.examples(0)), xla)


def bcaps_steps(encoder: str, size: int, dataset: str, data_dir: str | None, xla: bool) -> Callable:
    task = BCapsTask(BCapsConfig(encoder=encoder, latent_dim=size), _images(dataset, data_dir))
    return _steps(task.model, list(task.examples(0)), xla)


def square_product(xla: bool) -> Callable:
    a, b = tf.random.normal((2, SQUARE, SQUARE))
    product = tf.function(lambda a, b: tf.matmul(a, b), jit_compile=xla)
    return lambda: float(product(a, b)[0, 0])


def cvl_multiply_adds(shape: tuple[int, ...]) -> int:
    """Those of one step of ours. A product counts once forwards and once for each gradient."""
    config, (height, width, channels), count = CVLConfig(), shape, 0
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
