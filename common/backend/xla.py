"""What the models need to know of XLA. A hint is the identity outside a compiled graph.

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

Tensor = Any  # A tensor of whichever back end Keras runs on.
Function = TypeVar("Function", bound=Callable)


def is_compiling() -> bool:
    """Tells whether the caller is being traced for XLA by TensorFlow."""
    if keras.backend.backend() != "tensorflow":
        return False
    import tensorflow as tf

    return tf.inside_function() and tf.__internal__.get_enclosing_xla_context() is not None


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
    from tensorflow.compiler.tf2xla.python import xla

    stored = tf.custom_gradient(lambda value: (xla.optimization_barrier(value)[0], barrier))
    return stored(tf.convert_to_tensor(x))


def computed_once(function: Function) -> Function:
    """Decorates a function so that XLA stores its outputs, and their readers can share them."""

    @functools.wraps(function)
    def with_barriers(*args: Any, **kwargs: Any) -> Any:
        return keras.tree.map_structure(barrier, function(*args, **kwargs))

    return cast(Function, with_barriers)


def together(values: list[Tensor]) -> list[Tensor]:
    """Makes XLA store all the `values` before it reads any of them. It has no gradient."""
    if not is_compiling():
        return values
    from tensorflow.compiler.tf2xla.python import xla

    return xla.optimization_barrier(*values)


def total(x: Tensor, axis: int | tuple[int, ...], keepdims: bool = False) -> Tensor:
    """Computes `ops.sum` in a kernel of its own."""
    return barrier(keras.ops.sum(barrier(x), axis=axis, keepdims=keepdims))


def uniform(shape: tuple, key: Tensor, counter: Tensor) -> Tensor:
    """Returns numbers in [0, 1) from Philox's raw bits, which agree with and without XLA."""
    import tensorflow as tf

    bits = tf.raw_ops.StatelessRandomUniformFullIntV2(
        shape=shape,
        key=tf.cast(tf.stack([key]), tf.uint64),
        counter=tf.cast(tf.stack([0, tf.cast(counter, tf.int64)]), tf.uint64),
        alg=tf.random.Algorithm.PHILOX.value,
        dtype=tf.int32,
    )
    return barrier(tf.cast(tf.bitwise.bitwise_and(bits, 2**23 - 1), tf.float32) * 2.0**-23)
