"""Runs a model over many batches with little work in Python."""

from collections.abc import Callable
from typing import Any

import numpy as np
import tensorflow as tf

from common.model import CapsuleModel
from common.xla import Tensor, barrier


def _decode(batch: Any) -> Any:
    """Turns stored pixels into floats in [0, 1], on the device. Other arrays pass through."""

    def decode(x: Tensor) -> Tensor:
        stored = x.dtype in (tf.uint8, tf.uint16)
        return barrier(tf.cast(x, tf.float32) / x.dtype.max) if stored else x

    return tf.nest.map_structure(decode, batch)


def _rows(arrays: Any, start: Any, stop: Any) -> Any:
    return tf.nest.map_structure(lambda x: x[start:stop], arrays)


def _any_length(arrays: Any) -> Any:
    return tf.nest.map_structure(lambda x: tf.TensorSpec((None, *x.shape[1:]), x.dtype), arrays)


class Stepper:
    """Trains on a chunk of examples, batch by batch, in one call to TensorFlow.

    It takes no step after a loss that is not finite, so the model's running means then show which
    term failed first.
    """

    def __init__(self, model: CapsuleModel, xla: bool) -> None:
        self._model = model
        self._xla = xla
        self._loops: dict[bool, Callable] = {}

    def __call__(self, chunk: Any) -> None:
        count = len(tf.nest.flatten(chunk)[0])
        # XLA compiles once for each batch size, which a short last batch would not repay.
        whole = count - count % self._model.config.batch_size if self._xla else 0
        for xla, start, stop in ((True, 0, whole), (False, whole, count)):
            if start < stop:
                if xla not in self._loops:
                    self._loops[xla] = self._trace(_any_length(chunk), xla)
                self._loops[xla](_rows(chunk, start, stop))

    def _trace(self, signature: Any, xla: bool) -> Callable:
        model, size = self._model, self._model.config.batch_size

        def step(batch: Any) -> None:
            model.train_step(_decode(batch))

        compiled = tf.function(step, jit_compile=True, autograph=False)

        def loop(chunk: Any) -> None:
            count = tf.shape(tf.nest.flatten(chunk)[0])[0]

            def more(start: Tensor) -> Tensor:
                return (start < count) & tf.reduce_all(tf.math.is_finite(model.running.sums))

            def advance(start: Tensor) -> list[Tensor]:
                batch = _rows(chunk, start, start + size)
                if xla:
                    compiled(
                        tf.nest.map_structure(
                            lambda x: tf.ensure_shape(x, (size, *x.shape[1:])), batch
                        )
                    )
                else:
                    step(batch)
                return [start + size]

            tf.while_loop(more, advance, [0], parallel_iterations=1)

        return tf.function(loop, input_signature=[signature], autograph=False)


class Batched:
    """Applies a function to arrays of any length, in batches of one size, and joins its results.

    The last batch is padded, so the function is traced and compiled once.
    """

    def __init__(self, function: Callable, size: int, xla: bool = False) -> None:
        self._size = size
        self._function = tf.function(
            lambda batch: function(*_decode(batch)), jit_compile=xla, autograph=False
        )

    def _padded(self, x: np.ndarray) -> np.ndarray:
        return x if len(x) == self._size else np.resize(x, (self._size, *x.shape[1:]))

    def __call__(self, *arrays: np.ndarray) -> Any:
        count = len(arrays[0])
        results = [
            self._function([self._padded(x[start : start + self._size]) for x in arrays])
            for start in range(0, count, self._size)
        ]
        return tf.nest.map_structure(lambda *parts: np.concatenate(parts)[:count], *results)
