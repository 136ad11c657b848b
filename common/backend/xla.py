"""Hints for XLA. Each is the identity in code that XLA does not compile.

XLA's CPU back end fuses a broadcast, a product and a sum into one kernel that can be twenty times
slower than the three apart, and it recomputes a fused value for each of its readers. A barrier
makes it store a value instead. No result depends on a barrier.
"""

import functools
import os
from collections.abc import Callable
from typing import Any, TypeVar, cast

import joblib
import keras

from common import backend

Tensor = Any  # A tensor of whichever back end Keras runs on.
Function = TypeVar("Function", bound=Callable)


def is_compiling() -> bool:
    """Tells whether the caller is being traced for XLA, in a way that takes our hints."""
    return keras.backend.backend() in backend.TITLES and backend.current().is_compiling()


def is_on_cpu() -> bool:
    """Tells whether the back end sees no accelerator."""
    return backend.current().is_on_cpu()


def is_plain_training(*tensors: Tensor) -> bool:
    """Tells whether a plain graph trains on these tensors on one CPU, as Keras's `fit` does.

    A part of such a graph may be compiled. A graph that predicts may be exported to where there is
    no XLA, and one that is differentiated twice could not pass through our loops.
    """
    return keras.backend.backend() in backend.TITLES and backend.current().is_plain_training(
        tensors
    )


def is_exporting(x: Tensor) -> bool:
    """Tells whether JAX traces `x` with symbols for its sizes, as it does to export a model."""
    return not all(size is None or isinstance(size, int) for size in x.shape)


def threads() -> int:
    """Returns the number of CPU threads that a compiled step may use."""
    return int(os.environ.get("TF_NUM_INTRAOP_THREADS", 0)) or joblib.cpu_count()


def barrier(x: Tensor) -> Tensor:
    """Returns `x`, and keeps XLA from fusing across it, forwards or backwards."""
    return backend.current().barrier(x) if is_compiling() else x


def computed_once(function: Function) -> Function:
    """Decorates a function so that XLA stores its outputs, and their readers can share them."""

    @functools.wraps(function)
    def with_barriers(*args: Any, **kwargs: Any) -> Any:
        return keras.tree.map_structure(barrier, function(*args, **kwargs))

    return cast(Function, with_barriers)


def together(values: list[Tensor]) -> list[Tensor]:
    """Makes XLA store all the `values` before it reads any of them. It has no gradient."""
    return backend.current().together(values) if is_compiling() else values


def total(x: Tensor, axis: int | tuple[int, ...], keepdims: bool = False) -> Tensor:
    """Computes `ops.sum` in a kernel of its own."""
    return barrier(keras.ops.sum(barrier(x), axis=axis, keepdims=keepdims))


def largest(x: Tensor, axis: int) -> Tensor:
    """Returns `ops.max` with `keepdims`, and takes an empty batch, which that refuses."""
    reduce = keras.ops.sum if 0 in tuple(x.shape) else keras.ops.max
    return reduce(x, axis, keepdims=True)


def require(condition: Tensor, message: str) -> None:
    """Raises an error unless the scalar `condition` is true.

    Compiled code cannot raise one, so under XLA, which includes JAX's `jit`, nothing is checked.
    """
    if keras.backend.is_keras_tensor(condition) or is_compiling():
        return
    if keras.backend.backend() == "tensorflow":
        import tensorflow as tf

        if not tf.executing_eagerly():
            tf.debugging.Assert(condition, [message])
            return
    try:
        holds = bool(condition)
    except (TypeError, RuntimeError):  # JAX and PyTorch trace with tensors that have no value.
        return
    if not holds:
        raise ValueError(message)


def transposed_product(w: Tensor, x: Tensor) -> Tensor:
    """Returns wᵀ·x. A file for LiteRT would store a transposed or reshaped w as another weight."""
    if keras.backend.backend() != "tensorflow":
        return keras.ops.matmul(keras.ops.swapaxes(w, -1, -2), x)
    import tensorflow as tf

    return tf.matmul(w, x, transpose_a=True)
