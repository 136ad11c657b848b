"""Hints for XLA. Each is the identity outside a graph that TensorFlow compiles, as under JAX.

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

from common.backend import internals

Tensor = Any  # A tensor of whichever back end Keras runs on.
Function = TypeVar("Function", bound=Callable)


def is_compiling() -> bool:
    """Tells whether the caller is being traced for XLA by TensorFlow."""
    return keras.backend.backend() == "tensorflow" and internals.is_tracing_for_xla()


def compiles_without_hints() -> bool:
    """Tells whether the back end is JAX, which compiles every step but takes none of our hints."""
    return keras.backend.backend() == "jax"


def is_on_cpu() -> bool:
    """Tells whether TensorFlow sees no accelerator."""
    import tensorflow as tf

    return all(device.device_type == "CPU" for device in tf.config.get_visible_devices())


def threads() -> int:
    """Returns the number of CPU threads that a compiled step may use."""
    return int(os.environ.get("TF_NUM_INTRAOP_THREADS", 0)) or joblib.cpu_count()


def barrier(x: Tensor) -> Tensor:
    """Returns `x`, and keeps XLA from fusing across it, forwards or backwards."""
    if not is_compiling():
        return x
    import tensorflow as tf

    stored = tf.custom_gradient(lambda value: (together([value])[0], barrier))
    return stored(tf.convert_to_tensor(x))


def computed_once(function: Function) -> Function:
    """Decorates a function so that XLA stores its outputs, and their readers can share them."""

    @functools.wraps(function)
    def with_barriers(*args: Any, **kwargs: Any) -> Any:
        return keras.tree.map_structure(barrier, function(*args, **kwargs))

    return cast(Function, with_barriers)


def together(values: list[Tensor]) -> list[Tensor]:
    """Makes XLA store all the `values` before it reads any of them. It has no gradient."""
    return internals.optimization_barrier(values) if is_compiling() else values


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


def in_slices(route: Callable[[Tensor], Tensor], children: Tensor, size: int) -> Tensor:
    """Applies `route` to `size` rows at a time, and again for the gradient. It needs XLA."""
    import tensorflow as tf

    @tf.custom_gradient
    def routed(slices: Tensor) -> tuple[Tensor, Callable]:
        def gradient(upstream: Tensor, variables: Any = ()) -> Any:
            def step(index: Tensor, d_slices: Any, sums: list[Tensor]) -> tuple:
                with tf.GradientTape() as tape:
                    tape.watch(given := barrier(slices[index]))
                    parents = route(given)
                d_given, d_weights = tape.gradient(
                    parents, (given, list(variables)), upstream[index], unconnected_gradients="zero"
                )
                sums = list(map(tf.add, sums, d_weights))
                return index + 1, d_slices.write(index, barrier(d_given)), sums

            count = tf.shape(slices)[0]
            stored = tf.TensorArray(slices.dtype, count, element_shape=slices.shape[1:])
            start = 0, stored, [tf.zeros(each.shape, each.dtype) for each in variables]
            _, d_slices, sums = tf.while_loop(
                lambda *_: True, step, start, maximum_iterations=count
            )
            return (d_slices.stack(), sums) if variables else d_slices.stack()

        return tf.map_fn(route, slices, fn_output_signature=tf.float32), gradient

    batch = tf.shape(children)[0]
    padded = tf.pad(children, [(0, -batch % size), (0, 0), (0, 0)])
    parents = routed(tf.reshape(padded, (-1, size, *children.shape[1:])))
    return tf.reshape(parents, (-1, *parents.shape[2:]))[:batch]
