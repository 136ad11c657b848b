"""Runs a model over many batches with little work in Python."""

import math
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
import tensorflow as tf

from common.backend.xla import Tensor, barrier
from common.model import CapsuleModel

CHUNK_BYTES = 8 << 20  # About this many bytes of images go to the device at once.
MOST_ROWS = 10_240  # In one call to a `Batched` function, whose results may be large.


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


def _count(arrays: Any) -> int:
    return len(tf.nest.flatten(arrays)[0])


def _resized(x: np.ndarray, count: int) -> np.ndarray:
    return x if len(x) == count else np.resize(x, (count, *x.shape[1:]))


class Stepper:
    """Trains on a chunk of examples, batch by batch, in one call to TensorFlow.

    It takes no step after a loss that is not finite, so the model's running means then show which
    term failed first.
    """

    def __init__(self, model: CapsuleModel, step: Callable, xla: bool) -> None:
        self._model = model
        self._train = step
        self._size = model.config.batch_size
        self._xla = xla
        self._capacity = 0
        self._compiled = tf.function(self._whole_batches, jit_compile=True, autograph=False)
        self._traced: Callable | None = None

    def __call__(self, chunk: Any) -> None:
        # XLA compiles once for each shape. So every chunk is padded to the longest, and a short
        # last batch, which would not repay its compilation, runs as a plain graph.
        steps = _count(chunk) // self._size if self._xla else 0
        if steps:
            self._capacity = max(self._capacity, steps)
            self._compiled(tf.nest.map_structure(self._as_batches, chunk), tf.constant(steps))
        if _count(rest := _rows(chunk, steps * self._size, None)):
            self._traced = self._traced or tf.function(
                self._any_batches, input_signature=[_any_length(chunk)], autograph=False
            )
            self._traced(rest)

    def _as_batches(self, x: np.ndarray) -> np.ndarray:
        return _resized(x, self._capacity * self._size).reshape(-1, self._size, *x.shape[1:])

    def _whole_batches(self, batches: Any, steps: Tensor) -> None:
        self._loop(steps, lambda i: tf.nest.map_structure(lambda x: x[i], batches))

    def _any_batches(self, chunk: Any) -> None:
        count, size = tf.shape(tf.nest.flatten(chunk)[0])[0], self._size
        self._loop((count + size - 1) // size, lambda i: _rows(chunk, i * size, (i + 1) * size))

    def _loop(self, steps: Tensor, batch: Callable) -> None:
        def more(i: Tensor) -> Tensor:
            return (i < steps) & tf.reduce_all(tf.math.is_finite(self._model.running.sums))

        def advance(i: Tensor) -> list[Tensor]:
            self._train(_decode(batch(i)))
            return [i + 1]

        tf.while_loop(more, advance, [0], parallel_iterations=1)


class MirroredStepper:
    """A `Stepper` for a mirrored model. Each batch is dealt out to the replicas, in order.

    Replicas cannot meet inside a TensorFlow loop, so this one is in Python.
    """

    def __init__(self, model: CapsuleModel, step: Callable) -> None:
        self._model = model
        self._train = step
        self._traced: Callable | None = None

    def __call__(self, chunk: Any) -> None:
        self._traced = self._traced or tf.function(
            self._step, input_signature=[_any_length(chunk)], autograph=False
        )
        size, sums = self._model.config.batch_size, self._model.running.sums
        for start in range(0, _count(chunk), size):
            if np.isfinite(sums.numpy()).all():
                self._traced(_rows(chunk, start, start + size))

    def _step(self, batch: Any) -> None:
        strategy, count = self._model.distribute_strategy, tf.shape(tf.nest.flatten(batch)[0])[0]

        def share(context: Any) -> Any:
            index, replicas = context.replica_id_in_sync_group, context.num_replicas_in_sync
            return _rows(batch, index * count // replicas, (index + 1) * count // replicas)

        shares = strategy.experimental_distribute_values_from_function(share)
        strategy.run(lambda rows: self._train(_decode(rows)), (shares,))


def stepper(model: CapsuleModel, step: Callable, xla: bool) -> Callable[[Any], None]:
    mirrored = isinstance(model.distribute_strategy, tf.distribute.MirroredStrategy)
    return MirroredStepper(model, step) if mirrored else Stepper(model, step, xla)


class Batched:
    """Applies a function to arrays of any length, in batches of one size, and joins its results.

    The last batch is padded, so the function is traced once. A call into XLA costs a millisecond
    or two, so there one call takes many batches; it compiles again if the arrays' length changes.
    """

    def __init__(self, function: Callable, size: int, xla: bool = False) -> None:
        self._size = size
        self._xla = xla
        self._one = tf.function(lambda batch: function(*_decode(batch)), autograph=False)
        self._many = tf.function(self._each_batch, jit_compile=True, autograph=False)

    def _each_batch(self, arrays: list) -> Any:
        batches = [tf.reshape(x, (-1, self._size, *x.shape[1:])) for x in arrays]
        one = self._one.get_concrete_function([x[0] for x in batches])
        results = tf.map_fn(one, batches, fn_output_signature=one.output_dtypes)
        return tf.nest.map_structure(lambda x: tf.reshape(x, (-1, *x.shape[2:])), results)

    def parts(self, *arrays: np.ndarray) -> Iterator[Any]:
        """Yields the results, at most a few thousand rows at a time."""
        count, size, function = len(arrays[0]), self._size, self._one
        if self._xla:
            calls = math.ceil(max(arrays[0].nbytes / CHUNK_BYTES, count / MOST_ROWS))
            size, function = size * math.ceil(count / calls / size), self._many
        traced = function.get_concrete_function(
            [tf.TensorSpec((size, *x.shape[1:]), x.dtype) for x in arrays]
        )
        for start in range(0, count, size):
            results = traced([tf.constant(_resized(x[start : start + size], size)) for x in arrays])
            yield _rows(tf.nest.map_structure(np.asarray, results), 0, count - start)

    def __call__(self, *arrays: np.ndarray) -> Any:
        return tf.nest.map_structure(lambda *parts: np.concatenate(parts), *self.parts(*arrays))
