"""The two capsule layers."""

import math
from collections.abc import Callable
from typing import Any

import keras
import numpy as np
from keras import constraints, initializers, ops, regularizers

from common.backend.xla import Tensor
from common.layers import fast
from common.layers.fast.convolution import Convolution
from common.layers.routing import dynamic_routing
from common.layers.vectors import register

WEIGHT_OPTIONS = {
    "kernel_initializer": initializers,
    "kernel_regularizer": regularizers,
    "bias_regularizer": regularizers,
    "kernel_constraint": constraints,
    "bias_constraint": constraints,
}
# The transforms are given as [parents, children, parent_dim, child_dim], and stored for `fast`.
TO_KERNEL, FROM_KERNEL = (1, 2, 0, 3), (2, 0, 1, 3)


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
        kernel_regularizer, bias_regularizer, kernel_constraint, bias_constraint: likewise.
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
        options = {name: kwargs.pop(name) for name in WEIGHT_OPTIONS if name in kwargs}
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
            **options,
        )

    def build(self, input_shape: tuple) -> None:
        self.convolution.build(input_shape)

    def call(self, inputs: Tensor) -> Tensor:
        return fast.squashed_groups(self.convolution(inputs), self.capsule_dim)

    def compute_output_shape(self, input_shape: tuple) -> tuple:
        batch, *grid, _ = self.convolution.compute_output_shape(tuple(input_shape))
        capsules = None if None in grid else math.prod(grid) * self.num_types
        return batch, capsules, self.capsule_dim

    def get_config(self) -> dict[str, Any]:
        convolution = self.convolution.get_config()
        shared = ("kernel_size", "strides", "padding", "activation", *WEIGHT_OPTIONS)
        return {
            **super().get_config(),
            "num_types": self.num_types,
            "capsule_dim": self.capsule_dim,
            **{name: convolution[name] for name in shared},
        }


class _OnTransforms(regularizers.Regularizer, constraints.Constraint):
    """Shows a regulariser or a constraint the kernel as `set_transforms` takes it."""

    def __init__(self, function: Callable) -> None:
        self.function = function

    def __call__(self, kernel: Tensor) -> Tensor:
        result = self.function(ops.transpose(kernel, FROM_KERNEL))
        return ops.transpose(result, TO_KERNEL) if len(result.shape) == 4 else result


@register
class DigitCaps(keras.layers.Layer):
    """Fully connected capsules with routing (CVL Eq. 4 and 5; B-Caps Section II-B).

    Maps [batch, children, child_dim] to [batch, num_capsules, capsule_dim]. Gradients flow through
    every routing iteration. Under a 16-bit policy, routing still runs in float32.

    Args:
        num_capsules: parent capsules.
        capsule_dim: the size of a parent's vector.
        routings: iterations of dynamic routing.
        use_bias: adds one scalar per connection to each element of its vote (CVL Eq. 4).
        kernel_initializer: draws the transforms, shaped as `set_transforms` takes them. With None,
            a parent's sum starts about as long as its children, for any number of either.
        routing: a function or a layer from votes to capsules, like `dynamic_routing`. None is
            that function's fast form.
        kernel_regularizer, kernel_constraint: they see the transforms in that shape too.
        bias_regularizer, bias_constraint: of the bias [children, parents].

    Called with `return_couplings=True`, it also returns the couplings [batch, parents, children].
    """

    def __init__(
        self,
        num_capsules: int,
        capsule_dim: int,
        routings: int = 3,
        use_bias: bool = False,
        kernel_initializer: Any = None,
        routing: Callable | None = None,
        **kwargs: Any,
    ) -> None:
        kwargs["kernel_initializer"] = kernel_initializer
        options = {name: kind.get(kwargs.pop(name, None)) for name, kind in WEIGHT_OPTIONS.items()}
        super().__init__(**kwargs)
        _require_positive(num_capsules=num_capsules, capsule_dim=capsule_dim, routings=routings)
        if routing not in (None, dynamic_routing) and routings != 3:
            raise ValueError("routings is for dynamic routing: give yours its own iterations")
        self.num_capsules = num_capsules
        self.capsule_dim = capsule_dim
        self.routings = routings
        self.use_bias = use_bias
        self.routing = routing
        for name, value in options.items():
            setattr(self, name, value)

    def build(self, input_shape: tuple) -> None:
        if len(input_shape) != 3 or None in input_shape[1:]:
            raise ValueError(f"DigitCaps takes [batch, children, child_dim], not {input_shape}")
        _, children, child_dim = input_shape
        self.input_spec = keras.InputSpec(ndim=3, axes={1: children, 2: child_dim})
        self._transforms_shape = (self.num_capsules, children, self.capsule_dim, child_dim)
        spread = self.num_capsules / math.sqrt(children * self.capsule_dim)
        draw = self.kernel_initializer or initializers.RandomNormal(0.0, spread)
        self.kernel = self.add_weight(
            name="kernel",
            shape=(children, self.capsule_dim, self.num_capsules, child_dim),
            initializer=lambda shape, dtype: ops.transpose(
                draw(self._transforms_shape, dtype), TO_KERNEL
            ),
            regularizer=self.kernel_regularizer and _OnTransforms(self.kernel_regularizer),
            constraint=self.kernel_constraint and _OnTransforms(self.kernel_constraint),
            autocast=False,
        )
        if self.use_bias:
            self.bias = self.add_weight(
                name="bias",
                shape=(children, self.num_capsules),
                initializer="zeros",
                regularizer=self.bias_regularizer,
                constraint=self.bias_constraint,
                autocast=False,
            )
        if isinstance(self.routing, keras.Layer):
            self.routing(keras.KerasTensor((None, *self._transforms_shape[:3]), self.kernel.dtype))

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
        self.kernel.assign(ops.transpose(ops.cast(transforms, self.kernel.dtype), TO_KERNEL))

    def get_transforms(self) -> np.ndarray:
        """Returns W as `set_transforms` takes it."""
        return np.transpose(self.kernel.numpy(), FROM_KERNEL)

    def votes(self, inputs: Tensor) -> Tensor:
        """CVL's Eq. 4: û = W·u + b [B, parents, children, capsule_dim]."""
        votes = ops.einsum("bni,ndmi->bmnd", ops.cast(inputs, self.kernel.dtype), self.kernel)
        return votes + ops.transpose(self.bias)[:, :, None] if self.use_bias else votes

    def call(self, inputs: Tensor, return_couplings: bool = False) -> Tensor:
        asked = {"return_couplings": True} if return_couplings else {}
        if self.routing not in (None, dynamic_routing):
            outputs = self.routing(self.votes(inputs), **asked)
        elif self.routing or return_couplings:
            outputs = dynamic_routing(self.votes(inputs), self.routings, **asked)
        else:
            outputs = fast.route(inputs, self.kernel, self._bias(), self.routings)
        return keras.tree.map_structure(lambda x: ops.cast(x, self.compute_dtype), outputs)

    def _bias(self) -> Tensor:
        return self.bias if self.use_bias else None

    def compute_output_spec(self, inputs: Tensor, return_couplings: bool = False) -> Any:
        batch, children, _ = inputs.shape
        capsules = keras.KerasTensor(self.compute_output_shape(inputs.shape), self.compute_dtype)
        couplings = keras.KerasTensor((batch, self.num_capsules, children), self.compute_dtype)
        return (capsules, couplings) if return_couplings else capsules

    def compute_output_shape(self, input_shape: tuple) -> tuple:
        return input_shape[0], self.num_capsules, self.capsule_dim

    def get_config(self) -> dict[str, Any]:
        names = ("num_capsules", "capsule_dim", "routings", "use_bias")
        objects = {name: getattr(self, name) for name in ("routing", *WEIGHT_OPTIONS)}
        sizes = {name: getattr(self, name) for name in names}
        return super().get_config() | sizes | keras.saving.serialize_keras_object(objects)

    @classmethod
    def from_config(cls, config: dict[str, Any]) -> "DigitCaps":
        routing = keras.saving.deserialize_keras_object(config.get("routing"))
        return cls(**config | {"routing": routing})


class CapsuleLengths(DigitCaps):
    """`Length` of `DigitCaps`, [B, children, child_dim] to [B, num_capsules], but faster."""

    def call(self, inputs: Tensor) -> Tensor:  # type: ignore[override]
        lengths = fast.route_lengths(inputs, self.kernel, self._bias(), self.routings)
        return ops.cast(lengths, self.compute_dtype)

    def compute_output_shape(self, input_shape: tuple) -> tuple:
        return input_shape[0], self.num_capsules
