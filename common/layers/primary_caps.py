"""The first capsule layer, which turns feature maps into capsules."""

import math
from typing import Any

import keras
from keras import initializers, ops

from common.backend.xla import Tensor
from common.layers import arguments, masks, vectors
from common.layers.connections import WEIGHT_OPTIONS
from common.layers.fast.convolution import Convolution
from common.layers.stored import KeepsSwitches
from common.layers.vectors import register

CONVOLUTIONS = {1: keras.layers.Conv1D, 2: Convolution, 3: keras.layers.Conv3D}
# Ours: the squash squares a short length, and every routed layer squares it again, so capsules that
# start short leave no gradient. The bias therefore starts each capsule at the length 1/2, whatever
# the inputs' scale, and the kernel is this many times Glorot's, so that the bias drowns no input.
GAIN = 8.0


def squashed_groups(maps: Tensor, dim: int) -> Tensor:
    """Regroups maps [B, *grid, C] as capsules [B, capsules, dim], and squashes them."""
    batch, *sizes = ops.shape(maps)
    return vectors.squash(ops.reshape(maps, (batch, math.prod(sizes) // dim, dim)))


@register
class PrimaryCaps(KeepsSwitches):
    """A convolution whose outputs are regrouped as capsules and squashed (CVL Section IV-C).

    Maps [batch, *grid, channels] to [batch, positions × num_types, capsule_dim]. The grid has one
    axis for a signal, two for an image and three for a volume.

    Args:
        num_types: capsules at each position.
        capsule_dim: the size of a capsule's vector.
        kernel_size, strides, padding, activation: as in `Conv1D`, `Conv2D` or `Conv3D`.
        kernel_initializer, bias_initializer: with None, the capsules start long enough for a stack
            of routed layers to learn. If only the kernel's is given, the bias starts at 0.
        kernel_regularizer, bias_regularizer, kernel_constraint, bias_constraint: as in `Conv2D`.
        flatten: with False, the output keeps its grid, as `ConvCaps` needs it:
            [batch, *grid, num_types, capsule_dim].
        use_mask: positions that Keras masks count as zeros, and a window that holds nothing else
            gives masked capsules of length 0.

    >>> PrimaryCaps(4, 8)(keras.Input((10, 10, 3))).shape
    (None, 100, 8)
    >>> PrimaryCaps(4, 8)(keras.Input((64, 3))).shape
    (None, 128, 8)
    """

    switches = ("use_mask",)
    use_mask: bool

    def __init__(
        self,
        num_types: int,
        capsule_dim: int,
        kernel_size: int | tuple[int, ...] = 3,
        strides: int | tuple[int, ...] = 2,
        padding: str = "same",
        activation: Any = "relu",
        kernel_initializer: Any = None,
        flatten: bool = True,
        bias_initializer: Any = None,
        use_mask: bool = True,
        **kwargs: Any,
    ) -> None:
        options = {
            name: kind.get(kwargs.pop(name, None))
            for name, kind in WEIGHT_OPTIONS.items()
            if kind is not initializers
        }
        super().__init__(**kwargs)
        self.num_types = arguments.size("num_types", num_types)
        self.capsule_dim = arguments.size("capsule_dim", capsule_dim)
        self.flatten, self.use_mask = flatten, use_mask
        bias = 0.0
        if kernel_initializer is None:
            kernel_initializer = initializers.VarianceScaling(GAIN**2, "fan_avg", "uniform")
            bias = 1 / math.sqrt(self.capsule_dim)
        # The convolution is made in `build`, because its kind depends on the inputs' axes.
        self._options = options | {
            "kernel_size": arguments.sizes("kernel_size", kernel_size),
            "strides": arguments.sizes("strides", strides),
            "padding": padding,
            "activation": keras.activations.get(activation),
            "kernel_initializer": initializers.get(kernel_initializer),
            "bias_initializer": initializers.get(bias_initializer or initializers.Constant(bias)),
        }

    def _convolution_for(self, input_shape: tuple) -> keras.Layer:
        if len(input_shape) - 2 not in CONVOLUTIONS:
            raise ValueError(
                "PrimaryCaps takes [batch, *grid, channels], where the grid has one, two or three "
                f"axes, not {input_shape}"
            )
        return CONVOLUTIONS[len(input_shape) - 2](
            self.num_types * self.capsule_dim,
            data_format="channels_last",
            trainable=self.trainable,
            dtype=self.dtype_policy,
            name="convolution",
            **self._options,
        )

    def build(self, input_shape: tuple) -> None:
        self.convolution = self._convolution_for(input_shape)
        self.convolution.build(input_shape)

    def call(self, inputs: Tensor, mask: Tensor = None) -> Tensor:
        if inputs.shape[0] == 0:  # oneDNN's convolutions fail on an empty batch.
            return ops.zeros(self.compute_output_shape(tuple(inputs.shape)), self.compute_dtype)
        if mask is None or not self.use_mask:
            maps = self.convolution(inputs)  # [B, *grid, num_types × capsule_dim]
        else:
            maps = self.convolution(masks.silenced(inputs, masks.padding_of(mask, inputs)))
            maps = masks.silenced(maps, masks.padding_of(self._windows(inputs, mask), maps))
        capsules = squashed_groups(maps, self.capsule_dim)
        if self.flatten:
            return capsules
        return ops.reshape(capsules, (*ops.shape(maps)[:-1], self.num_types, self.capsule_dim))

    def _windows(self, inputs: Tensor, mask: Tensor) -> Tensor:
        """Returns the mask [B, *grid] of the convolution's outputs."""
        cells, layer = ops.logical_not(masks.padding_of(mask, inputs)[..., 0]), self.convolution
        return masks.of_windows(cells, layer.kernel_size, layer.strides, layer.padding)

    def compute_mask(self, inputs: Tensor, mask: Tensor = None) -> Tensor:
        if mask is None or not self.use_mask:
            return None
        capsules = ops.stack([self._windows(inputs, mask)] * self.num_types, axis=-1)
        return _flat(capsules) if self.flatten else capsules

    def compute_output_shape(self, input_shape: tuple) -> tuple:
        convolution = self.convolution if self.built else self._convolution_for(input_shape)
        batch, *grid, _ = convolution.compute_output_shape(tuple(input_shape))
        if not self.flatten:
            return batch, *grid, self.num_types, self.capsule_dim
        capsules = None if None in grid else math.prod(grid) * self.num_types
        return batch, capsules, self.capsule_dim

    def get_config(self) -> dict[str, Any]:
        activation = keras.activations.serialize(self._options["activation"])
        objects = {name: self._options[name] for name in (*WEIGHT_OPTIONS, "bias_initializer")}
        return {
            **super().get_config(),
            "num_types": self.num_types,
            "capsule_dim": self.capsule_dim,
            "flatten": self.flatten,
            **{name: self._options[name] for name in ("kernel_size", "strides", "padding")},
            "activation": activation,
            **keras.saving.serialize_keras_object(objects),
        }


def _flat(mask: Tensor) -> Tensor:
    """Joins every axis but the batch's, whether or not their sizes are known yet."""
    if None in mask.shape[1:]:
        return keras.layers.Flatten("channels_last", dtype="bool")(mask)
    return ops.reshape(mask, (-1, math.prod(mask.shape[1:])))
