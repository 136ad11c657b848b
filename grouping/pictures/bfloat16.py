"""Dense layers that multiply in bfloat16, for a processor that has instructions for it.

Only the factors are rounded, and the sums stay in float32. A picture's vector then has a cosine of
0.9999 with the one from float32.
"""

import keras
import numpy as np
from keras import ops

from common import backend
from common.backend.xla import Tensor


class Dense(keras.Layer):
    """Computes x·kernel + bias, for fixed weights."""

    def __init__(self, kernel: np.ndarray, bias: np.ndarray) -> None:
        super().__init__()
        self.kernel = self.add_weight(kernel.shape, "zeros", "bfloat16", autocast=False)
        self.bias = self.add_weight(bias.shape, "zeros")
        self.set_weights([kernel, bias])

    def call(self, x: Tensor) -> Tensor:
        rows = ops.cast(ops.reshape(x, (-1, x.shape[-1])), "bfloat16")
        sums = backend.current().bfloat16_product(rows, self.kernel.value)
        return ops.reshape(sums + self.bias, (-1, *self.compute_output_shape(x.shape)[1:]))

    def compute_output_shape(self, input_shape: tuple) -> tuple:
        return *input_shape[:-1], self.bias.shape[0]
