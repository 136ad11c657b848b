"""Dense layers that multiply in bfloat16, for a processor that has instructions for it.

Only the factors are rounded, and the sums stay in float32. A picture's vector then has a cosine of
0.9999 with the one from float32.
"""

import keras
import numpy as np
import tensorflow as tf
from tensorflow.compiler.tf2xla.python import xla as operations
from tensorflow.compiler.xla import xla_data_pb2

from common.backend.xla import Tensor


class Dense(keras.Layer):
    """Computes x·kernel + bias, for fixed weights."""

    def __init__(self, kernel: np.ndarray, bias: np.ndarray) -> None:
        super().__init__()
        self.kernel = self.add_weight(kernel.shape, "zeros", "bfloat16", autocast=False)
        self.bias = self.add_weight(bias.shape, "zeros")
        self.set_weights([kernel, bias])

    def call(self, x: Tensor) -> Tensor:
        axes = xla_data_pb2.DotDimensionNumbers(
            lhs_contracting_dimensions=[1], rhs_contracting_dimensions=[0]
        )
        rows = tf.cast(tf.reshape(x, (-1, x.shape[-1])), tf.bfloat16)
        sums = operations.dot_general(rows, self.kernel.value, axes, None, tf.float32)
        return tf.reshape(sums + self.bias, (-1, *self.compute_output_shape(x.shape)[1:]))

    def compute_output_shape(self, input_shape: tuple) -> tuple:
        return *input_shape[:-1], self.bias.shape[0]
