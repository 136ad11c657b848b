"""`Conv2D`, with a choice among the library's form of it and our two for a CPU."""

from typing import Any

import keras
from keras import ops

from common import backend
from common.backend import replicas, xla
from common.backend.xla import Tensor
from common.layers import arguments
from common.layers.fast import patches, spectra
from common.layers.fast.tiles import USUAL_BATCH
from common.layers.vectors import register


@register
class Convolution(keras.layers.Conv2D):
    """A `Conv2D` with the same weights and results, tuned for capsule networks on a CPU.

    >>> Convolution(8, 3, strides=2, padding="same")(keras.Input((28, 28, 1))).shape
    (None, 14, 14, 8)
    """

    def __init__(
        self, filters: int, kernel_size: Any, strides: Any = 1, *args: Any, **kwargs: Any
    ) -> None:
        sizes = arguments.sizes("kernel_size", kernel_size), arguments.sizes("strides", strides)
        super().__init__(arguments.size("filters", filters), *sizes, *args, **kwargs)

    def _is_ordinary(self, inputs: Tensor) -> bool:
        options = self.data_format, tuple(self.dilation_rate), self.groups
        # An activation such as softmax would see the axes in another order.
        is_pointwise = self.activation in (keras.activations.relu, keras.activations.linear)
        has_known_size = None not in inputs.shape[1:] and not xla.is_exporting(inputs)
        return options == ("channels_last", (1, 1), 1) and is_pointwise and has_known_size

    def _geometry(self, inputs: Tensor) -> tuple[tuple, tuple, tuple]:
        """Returns the strides, the padding above and on the left, and the output's grid."""
        outputs = self.compute_output_shape(tuple(inputs.shape))[1:3]
        axes = zip(inputs.shape[1:3], self.kernel_size, self.strides, outputs, strict=True)
        margins = (
            max((count - 1) * step + taps - size, 0) // 2 for size, taps, step, count in axes
        )
        return self.strides, tuple(margins), outputs

    def _by_spectra(self, inputs: Tensor) -> Tensor:
        maps = spectra.convolve(inputs, ops.convert_to_tensor(self.kernel), *self._geometry(inputs))
        return self.activation(maps + self.bias if self.use_bias else maps)

    def _by_patches(self, inputs: Tensor) -> Tensor:
        *_, outputs = geometry = self._geometry(inputs)
        maps = patches.convolve(inputs, ops.convert_to_tensor(self.kernel), *geometry)
        maps = self.activation(maps + ops.expand_dims(self.bias, 1) if self.use_bias else maps)
        return ops.transpose(ops.reshape(maps, (self.filters, *outputs, -1)), (3, 1, 2, 0))

    def _suits_spectra(self, inputs: Tensor) -> bool:
        batch, (strides, _, outputs) = inputs.shape[0] or USUAL_BATCH, self._geometry(inputs)
        is_quicker = spectra.is_quicker(batch, tuple(self.kernel.shape), strides, outputs)
        return is_quicker and self.compute_dtype == "float32"

    def call(self, inputs: Tensor) -> Tensor:
        # oneDNN fails on an empty batch, and a replica may get one.
        if replicas.count() > 1 or inputs.shape[0] == 0:
            return super().call(ops.pad(inputs, ((1, 0), (0, 0), (0, 0), (0, 0))))[1:]
        if not self._is_ordinary(inputs):
            return super().call(inputs)
        if xla.is_compiling() and xla.is_on_cpu():
            if self._suits_spectra(inputs):
                return self._by_spectra(inputs)
            if inputs.shape[1] * inputs.shape[2] <= patches.MOST_PIXELS:
                return self._by_patches(inputs)
        elif self._suits_spectra(inputs) and xla.is_plain_training(inputs, self.kernel):
            return backend.current().as_compiled_part(self._by_spectra, inputs)
        return super().call(inputs)
