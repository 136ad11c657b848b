"""Runs a model over many batches with little work in Python."""

import math
from collections.abc import Callable, Iterator
from typing import Any

import keras
import numpy as np

from common import backend, keras_inputs
from common.backend import batches
from common.backend.xla import Tensor, barrier

CHUNK_BYTES = 8 << 20  # About this many bytes of images go to the device at once.
MOST_ROWS = 10_240  # In one call to a `Batched` function, whose results may be large.


def _decode(batch: Any) -> Any:
    """Turns stored pixels into floats in [0, 1], on the device. Other arrays pass through."""

    def decode(x: Tensor) -> Tensor:
        is_stored = keras.backend.standardize_dtype(x.dtype) in keras_inputs.WHITE
        return barrier(keras_inputs.as_unit(x)) if is_stored else x

    return keras.tree.map_structure(decode, batch)


def stepper(model: Any, step: Callable, xla: bool) -> Callable[[Any], None]:
    """Returns a function that takes a `step` on each batch of a chunk of examples."""
    size = model.config.batch_size
    return backend.current().Stepper(model, lambda batch: step(_decode(batch)), size, xla)


class Batched:
    """Applies a function to arrays of any length, in batches of one size, and joins its results.

    The last batch is padded, so the function is traced once. A call into XLA costs a millisecond
    or two, so there one call takes many batches; it compiles again if the arrays' length changes.
    """

    def __init__(self, function: Callable, size: int, xla: bool = False) -> None:
        self._size = size
        self._xla = xla
        self._apply = backend.current().over_batches(
            lambda *batch: function(*_decode(batch)), size, xla
        )

    def parts(self, *arrays: np.ndarray) -> Iterator[Any]:
        """Yields the results, at most a few thousand rows at a time."""
        count, size = len(arrays[0]), self._size
        if self._xla:
            calls = math.ceil(max(arrays[0].nbytes / CHUNK_BYTES, count / MOST_ROWS))
            size *= math.ceil(count / calls / size)
        for start in range(0, count, size):
            results = self._apply([batches.resized(x[start : start + size], size) for x in arrays])
            yield batches.rows(keras.tree.map_structure(np.asarray, results), 0, count - start)

    def __call__(self, *arrays: np.ndarray) -> Any:
        return keras.tree.map_structure(lambda *parts: np.concatenate(parts), *self.parts(*arrays))
