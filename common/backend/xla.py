"""What the models need to know of XLA. A hint is the identity outside a compiled graph.

XLA's CPU back end fuses a broadcast, a product and a sum into one kernel that can be twenty times
slower than the three apart, and it recomputes a fused value for each of its readers. A barrier
makes it store a value instead. No result depends on a barrier.
"""

from typing import Any

import keras

Tensor = Any  # A tensor of whichever back end Keras runs on.


def is_compiling() -> bool:
    """Whether the caller is being traced for XLA by TensorFlow."""
    if keras.backend.backend() != "tensorflow":
        return False
    import tensorflow as tf

    return tf.inside_function() and tf.__internal__.get_enclosing_xla_context() is not None


def is_on_cpu() -> bool:
    """Whether TensorFlow sees no accelerator."""
    import tensorflow as tf

    return all(device.device_type == "CPU" for device in tf.config.get_visible_devices())


def barrier(x: Tensor) -> Tensor:
    """Returns `x`, and keeps XLA from fusing across it, forwards or backwards."""
    if not is_compiling():
        return x
    import tensorflow as tf
    from tensorflow.compiler.tf2xla.python import xla

    stored = tf.custom_gradient(lambda value: (xla.optimization_barrier(value)[0], barrier))
    return stored(tf.convert_to_tensor(x))


def together(values: list[Tensor]) -> list[Tensor]:
    """One barrier for all `values`: none is read until each is stored. It has no gradient."""
    if not is_compiling():
        return values
    from tensorflow.compiler.tf2xla.python import xla

    return xla.optimization_barrier(*values)


def total(x: Tensor, axis: int | tuple[int, ...], keepdims: bool = False) -> Tensor:
    """`ops.sum` as a kernel of its own."""
    return barrier(keras.ops.sum(barrier(x), axis=axis, keepdims=keepdims))


def uniform(shape: tuple, key: Tensor, counter: Tensor) -> Tensor:
    """Draws in [0, 1) from Philox's raw bits: only those are the same with and without XLA."""
    import tensorflow as tf

    bits = tf.raw_ops.StatelessRandomUniformFullIntV2(
        shape=shape,
        key=tf.cast(tf.stack([key]), tf.uint64),
        counter=tf.cast(tf.stack([0, tf.cast(counter, tf.int64)]), tf.uint64),
        alg=tf.random.Algorithm.PHILOX.value,
        dtype=tf.int32,
    )
    return barrier(tf.cast(tf.bitwise.bitwise_and(bits, 2**23 - 1), tf.float32) * 2.0**-23)
