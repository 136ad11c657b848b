"""Ours: measures the stored batch statistics again, under the final weights.

Moving averages trail the weights by about a hundred steps. After a short training they describe a
network that no longer exists, and the model then scores far worse than it trained.
"""

import collections
import contextlib
import inspect
import itertools
from collections.abc import Callable, Iterable, Iterator
from typing import Any

import keras
import numpy as np

from bcaps.statistics import StoredMoments
from common import backend, keras_inputs
from common.backend import internals
from common.backend.xla import Tensor

KEPT_BATCHES = 100  # A generator cannot be read again, so this many of its last batches are kept.


def _averaging_layers(parent: keras.Layer) -> Iterator[Any]:
    for layer in internals.sublayers(parent):
        if isinstance(layer, StoredMoments | keras.layers.BatchNormalization):
            yield layer
        yield from _averaging_layers(layer)


@contextlib.contextmanager
def _without_momentum(layers: list) -> Iterator[None]:
    """Within it, each layer stores the statistics of the last batch alone."""
    momenta = [layer.momentum for layer in layers]
    try:
        for layer in layers:
            layer.momentum = 0.0
        yield
    finally:
        for layer, momentum in zip(layers, momenta, strict=True):
            layer.momentum = momentum


def measure(model: Any, batches: Iterable[Any]) -> None:
    """Sets each stored statistic to its mean over these batches of images."""
    layers = list(_averaging_layers(model))
    stored = [variable for layer in layers for variable in layer.non_trainable_weights]

    def of_batch(images: Tensor, draws: Tensor) -> list[Tensor]:
        mu, sigma = model.moments(images, training=True)
        model.decode(model.sampler(mu, sigma, draws, training=True), training=True)
        return [keras.ops.convert_to_tensor(variable) for variable in stored]

    compiled, random = backend.current().compiled(of_batch), np.random.default_rng(0)
    results, sizes = [], []
    with _without_momentum(layers):
        for images in batches if stored else ():
            draws = random.standard_normal((len(images), model.config.latent_dim), np.float32)
            results.append([np.array(value) for value in compiled(images, draws)])
            sizes.append(len(images))
    for variable, values in zip(stored, zip(*results, strict=True), strict=False):
        variable.assign(np.average(values, axis=0, weights=sizes))


def after_keras_fit(model: Any, fit: Callable, *args: Any, **kwargs: Any) -> Any:
    """Calls Keras's `fit`, and then measures the statistics on the images that it trained on."""
    call = inspect.signature(keras.Model.fit).bind(model, *args, **kwargs)
    given, kept = call.arguments, collections.deque[Any](maxlen=KEPT_BATCHES)
    x: Any = given.get("x")
    if inspect.isgenerator(x):
        given["x"] = (kept.append(batch) or batch for batch in x)  # type: ignore[func-returns-value]
    history = fit(*call.args[1:], **call.kwargs)
    if hasattr(x, "shape"):
        trained = x[: int(len(x) * (1 - given.get("validation_split", 0)))]
        measure(model, keras_inputs.shuffled_batches(trained, given.get("batch_size") or 32))
    else:
        epoch = itertools.islice(kept or x, given.get("steps_per_epoch"))
        measure(model, (np.asarray(keras_inputs.images_of(batch)) for batch in epoch))
    return history
