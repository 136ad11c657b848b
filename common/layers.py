"""Capsule layers for Keras 3. Importing this module registers them for `load_model`."""

import math
from typing import Any

import keras
import numpy as np
from keras import ops

from common import routing
from common.convolution import Convolution
from common.vectors import squash
from common.xla import Tensor, barrier

__all__ = ["DigitCaps", "PrimaryCaps", "squash"]

register = keras.saving.register_keras_serializable(package="variational_capsules")
register(squash)


def _require_positive(**values: int) -> None:
    for name, value in values.items():
        if value < 1:
            raise ValueError(f"{name} must be at least 1, not {value}")


@register
class PrimaryCaps(keras.layers.Layer):
    """A convolution whose outputs are regrouped as capsules and squashed (CVL Section IV-C).

    Maps [batch, height, width, channels] to [batch, positions × num_types, capsule_dim].

    Args:
        num_types: capsules at each position.
        capsule_dim: the size of a capsule's vector.
        kernel_size, strides, padding, activation, kernel_initializer: as in `Conv2D`.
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
        **kwargs: Any,
    ) -> None:
        super().__init__(**kwargs)
        _require_positive(num_types=num_types, capsule_dim=capsule_dim)
        self.num_types = num_types
        self.capsule_dim = capsule_dim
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
        )

    def build(self, input_shape: tuple) -> None:
        self.convolution.build(input_shape)

    def call(self, inputs: Tensor) -> Tensor:
        _, capsules, _ = self.compute_output_shape(inputs.shape)
        # The batch goes last, as in routing: a capsule is too short to fill a vector unit.
        maps = ops.transpose(self.convolution(inputs), (1, 2, 3, 0))
        vectors = ops.reshape(maps, (capsules or -1, self.capsule_dim, ops.shape(inputs)[0]))
        return ops.transpose(squash(barrier(vectors), axis=1), (2, 0, 1))

    def compute_output_shape(self, input_shape: tuple) -> tuple:
        batch, *grid, _ = self.convolution.compute_output_shape(tuple(input_shape))
        capsules = None if None in grid else math.prod(grid) * self.num_types
        return batch, capsules, self.capsule_dim

    def get_config(self) -> dict[str, Any]:
        convolution = self.convolution.get_config()
        shared = ("kernel_size", "strides", "padding", "activation", "kernel_initializer")
        return {
            **super().get_config(),
            "num_types": self.num_types,
            "capsule_dim": self.capsule_dim,
            **{name: convolution[name] for name in shared},
        }


@register
class DigitCaps(keras.layers.Layer):
    """Fully connected capsules with dynamic routing (CVL Eq. 4 and 5; B-Caps Section II-B).

    Maps [batch, children, child_dim] to [batch, num_capsules, capsule_dim]. Gradients flow through
    every routing iteration. Under a 16-bit policy, routing still runs in float32.

    Args:
        num_capsules: parent capsules.
        capsule_dim: the size of a parent's vector.
        routings: routing iterations.
        use_bias: adds one scalar per connection to each element of its vote (CVL Eq. 4).
        kernel_initializer: draws the transforms, shaped as `set_transforms` takes them.
    """

    def __init__(
        self,
        num_capsules: int,
        capsule_dim: int,
        routings: int = 3,
        use_bias: bool = False,
        kernel_initializer: Any = "glorot_uniform",
        **kwargs: Any,
    ) -> None:
        super().__init__(**kwargs)
        _require_positive(num_capsules=num_capsules, capsule_dim=capsule_dim, routings=routings)
        self.num_capsules = num_capsules
        self.capsule_dim = capsule_dim
        self.routings = routings
        self.use_bias = use_bias
        self.kernel_initializer = keras.initializers.get(kernel_initializer)

    def build(self, input_shape: tuple) -> None:
        if len(input_shape) != 3 or None in input_shape[1:]:
            raise ValueError(f"DigitCaps takes [batch, children, child_dim], not {input_shape}")
        _, children, child_dim = input_shape
        self.input_spec = keras.InputSpec(ndim=3, axes={1: children, 2: child_dim})
        self._transforms_shape = (self.num_capsules, children, self.capsule_dim, child_dim)
        self.kernel = self.add_weight(
            name="kernel",
            shape=(children, self.capsule_dim, self.num_capsules, child_dim),
            initializer=lambda shape, dtype: _to_kernel(
                self.kernel_initializer(self._transforms_shape, dtype)
            ),
            autocast=False,
        )
        if self.use_bias:
            shape = (children, self.num_capsules)
            self.bias = self.add_weight(
                name="bias", shape=shape, initializer="zeros", autocast=False
            )

    def set_transforms(self, transforms: Any) -> None:
        """Sets W from an array of shape [parents, children, parent_dim, child_dim]."""
        shape = tuple(np.shape(transforms))
        if not self.built and len(shape) == 4:
            self.build((None, shape[1], shape[3]))
        if not self.built or shape != self._transforms_shape:
            raise ValueError(
                f"transforms of shape {shape} are not this layer's "
                "[parents, children, parent_dim, child_dim]"
            )
        self.kernel.assign(_to_kernel(ops.convert_to_tensor(transforms, self.kernel.dtype)))

    def get_transforms(self) -> np.ndarray:
        """Returns W as `set_transforms` takes it."""
        return np.transpose(self.kernel.numpy(), (2, 0, 1, 3))

    def _operands(self, inputs: Tensor) -> tuple[Tensor, Tensor]:
        """The inputs [N, d, B] and the kernel [N, D, M, d], as `common.routing` takes them."""
        u = ops.transpose(ops.cast(inputs, self.kernel.dtype), (1, 2, 0))
        w = ops.convert_to_tensor(self.kernel)
        if self.use_bias:
            # W·u + b is [W, b]·[u, 1]: the bias is one more column, met by a constant input.
            column = ops.convert_to_tensor(self.bias)[:, None, :, None]
            w = ops.concatenate([w, ops.tile(column, (1, self.capsule_dim, 1, 1))], axis=3)
            u = ops.concatenate([u, ops.ones_like(u[:, :1])], axis=1)
        return u, w

    def call(self, inputs: Tensor) -> Tensor:
        outputs = routing.route(*self._operands(inputs), self.routings)
        return ops.cast(ops.transpose(outputs, (2, 1, 0)), self.compute_dtype)

    def compute_output_shape(self, input_shape: tuple) -> tuple:
        return input_shape[0], self.num_capsules, self.capsule_dim

    def get_config(self) -> dict[str, Any]:
        return {
            **super().get_config(),
            "num_capsules": self.num_capsules,
            "capsule_dim": self.capsule_dim,
            "routings": self.routings,
            "use_bias": self.use_bias,
            "kernel_initializer": keras.initializers.serialize(self.kernel_initializer),
        }


def _to_kernel(transforms: Tensor) -> Tensor:
    return ops.transpose(transforms, (1, 2, 0, 3))
