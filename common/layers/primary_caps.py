"""The first capsule layer, which turns feature maps into capsules."""

import math
from typing import Any

import keras
from keras import ops

from common import tuning
from common.backend.xla import Tensor
from common.layers import vectors
from common.layers.connections import WEIGHT_OPTIONS, require_positive
from common.layers.fast.convolution import Convolution
from common.layers.vectors import register


@tuning.tuned("common.layers.fast.layers:squashed_groups")
def squashed_groups(maps: Tensor, dim: int) -> Tensor:
    """Regroups maps [B, H, W, C] as capsules [B, capsules, dim], and squashes them."""
    batch, *sizes = ops.shape(maps)
    return vectors.squash(ops.reshape(maps, (batch, math.prod(sizes) // dim, dim)))


@register
class PrimaryCaps(keras.layers.Layer):
    """A convolution whose outputs are regrouped as capsules and squashed (CVL Section IV-C).

    Maps [batch, height, width, channels] to [batch, positions × num_types, capsule_dim].

    Args:
        num_types: capsules at each position.
        capsule_dim: the size of a capsule's vector.
        kernel_size, strides, padding, activation, kernel_initializer: as in `Conv2D`.
        kernel_regularizer, bias_regularizer, kernel_constraint, bias_constraint: likewise.
        flatten: with False, the output keeps its grid, as `ConvCaps` needs it:
            [batch, rows, columns, num_types, capsule_dim].

    >>> PrimaryCaps(4, 8)(keras.Input((10, 10, 3))).shape
    (None, 100, 8)
    """

    def __init__(
        self,
        num_types: int,
        capsule_dim: int,
        kernel_size: int | tuple[int, int] = 3,
        strides: int | tuple[int, int] = 2,
        padding: str = "same",
        activation: Any = "relu",
        kernel_initializer: Any = "glorot_uniform",
        flatten: bool = True,
        **kwargs: Any,
    ) -> None:
        options = {name: kwargs.pop(name) for name in WEIGHT_OPTIONS if name in kwargs}
        super().__init__(**kwargs)
        require_positive(num_types=num_types, capsule_dim=capsule_dim)
        self.num_types = num_types
        self.capsule_dim = capsule_dim
        self.flatten = flatten
        self.convolution = Convolution(
            num_types * capsule_dim,
            kernel_size,
            strides,
            padding,
            data_format="channels_last",
            activation=activation,
            kernel_initializer=kernel_initializer,
            dtype=self.dtype_policy,
            name="convolution",
            **options,
        )

    def build(self, input_shape: tuple) -> None:
        self.convolution.build(input_shape)

    def call(self, inputs: Tensor) -> Tensor:
        maps = self.convolution(inputs)  # [B, rows, columns, num_types × capsule_dim]
        capsules = squashed_groups(maps, self.capsule_dim)
        if self.flatten:
            return capsules
        return ops.reshape(capsules, (*ops.shape(maps)[:3], self.num_types, self.capsule_dim))

    def compute_output_shape(self, input_shape: tuple) -> tuple:
        batch, *grid, _ = self.convolution.compute_output_shape(tuple(input_shape))
        if not self.flatten:
            return batch, *grid, self.num_types, self.capsule_dim
        capsules = None if None in grid else math.prod(grid) * self.num_types
        return batch, capsules, self.capsule_dim

    def get_config(self) -> dict[str, Any]:
        convolution = self.convolution.get_config()
        shared = ("kernel_size", "strides", "padding", "activation", *WEIGHT_OPTIONS)
        return {
            **super().get_config(),
            "num_types": self.num_types,
            "capsule_dim": self.capsule_dim,
            "flatten": self.flatten,
            **{name: convolution[name] for name in shared},
        }
