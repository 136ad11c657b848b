"""The primary and the fully connected capsule layer."""

import math
from collections.abc import Callable
from typing import Any

import keras
import numpy as np
from keras import constraints, initializers, ops, regularizers

from common.backend.xla import Tensor
from common.layers import fast
from common.layers.fast import slices
from common.layers.fast.convolution import Convolution
from common.layers.routing import (
    AttentionRouting,
    EMRouting,
    VariationalRouting,
    by_name,
    dynamic_routing,
    takes,
)
from common.layers.routing.base import Routing
from common.layers.vectors import length, register

WEIGHT_OPTIONS = {
    "kernel_initializer": initializers,
    "kernel_regularizer": regularizers,
    "bias_regularizer": regularizers,
    "kernel_constraint": constraints,
    "bias_constraint": constraints,
}
# The transforms are given as [parents, children, parent_dim, child_dim], and stored for `fast`.
TO_KERNEL, FROM_KERNEL = (1, 2, 0, 3), (2, 0, 1, 3)
USUAL_BATCH, USUAL_SIDE = 128, 8


def require_positive(**values: int) -> None:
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
        maps = self.convolution(inputs)
        capsules = fast.squashed_groups(maps, self.capsule_dim)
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

    Maps [batch, children, child_dim] to [batch, num_capsules, capsule_dim]. The children may also
    lie on a grid, [batch, rows, columns, types, child_dim]. Gradients flow through every routing
    iteration. Under a 16-bit policy, routing still runs in float32.

    Args:
        num_capsules: parent capsules.
        capsule_dim: the size of a parent's vector.
        routings: the iterations of dynamic, EM or variational routing.
        use_bias: adds one scalar per connection to each element of its vote (CVL Eq. 4).
        kernel_initializer: draws the transforms, shaped as `set_transforms` takes them. With None,
            a parent's sum starts about as long as its children, for any number of either.
        routing: "dynamic" (the default), "em", "variational" or "attention". It may also be your
            own function or layer from votes to capsules, like `dynamic_routing`. If that has an
            argument `activations`, it is given the children's lengths [batch, children].
        kernel_regularizer, kernel_constraint: they see the transforms in that shape too.
        bias_regularizer, bias_constraint: of the bias [children, parents].

    Called with `return_couplings=True`, it also returns the couplings [batch, parents, children].

    >>> DigitCaps(10, 16, routing="em")(keras.Input((100, 8))).shape
    (None, 10, 16)
    """

    def __init__(
        self,
        num_capsules: int,
        capsule_dim: int,
        routings: int = 3,
        use_bias: bool = False,
        kernel_initializer: Any = None,
        routing: str | Callable | None = None,
        **kwargs: Any,
    ) -> None:
        kwargs["kernel_initializer"] = kernel_initializer
        options = {name: kind.get(kwargs.pop(name, None)) for name, kind in WEIGHT_OPTIONS.items()}
        super().__init__(**kwargs)
        require_positive(num_capsules=num_capsules, capsule_dim=capsule_dim, routings=routings)
        if isinstance(routing, str):
            routing = by_name(routing, routings)
        is_dynamic = routing in (None, dynamic_routing)
        if not is_dynamic and routings not in (3, getattr(routing, "iterations", 3)):
            raise ValueError(f"routings={routings} does not apply to this routing")
        self.num_capsules = num_capsules
        self.capsule_dim = capsule_dim
        self.routings = routings
        self.use_bias = use_bias
        self.routing = routing
        for name, value in options.items():
            setattr(self, name, value)

    def build(self, input_shape: tuple) -> None:
        if len(input_shape) not in (3, 5) or None in input_shape[1:]:
            raise ValueError(
                "DigitCaps takes [batch, children, child_dim] or [batch, rows, columns, types, "
                f"child_dim], with every size but the batch's known, not {input_shape}"
            )
        self.input_spec = keras.InputSpec(min_ndim=3, axes={-1: input_shape[-1]})
        self._add_weights(math.prod(input_shape[1:-1]), input_shape[-1])

    def _add_weights(self, children: int, child_dim: int, gain: float = 1.0) -> None:
        self._transforms_shape = (self.num_capsules, children, self.capsule_dim, child_dim)
        spread = gain * self.num_capsules / math.sqrt(children * self.capsule_dim)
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
            votes = keras.KerasTensor((None, *self._transforms_shape[:3]), self.kernel.dtype)
            lengths = {"activations": keras.KerasTensor((None, children), self.kernel.dtype)}
            self.routing(votes, **lengths if takes(self.routing, "activations") else {})

    def _input_shape_for(self, children: int, child_dim: int) -> tuple:
        return None, children, child_dim

    def set_transforms(self, transforms: Any) -> None:
        """Sets W from an array of shape [parents, children, parent_dim, child_dim]."""
        shape = tuple(np.shape(transforms))
        if not self.built and len(shape) == 4:
            self.build(self._input_shape_for(shape[1], shape[3]))
        if not self.built or shape != self._transforms_shape:
            raise ValueError(
                f"transforms of shape {shape} are not this layer's "
                "[parents, children, parent_dim, child_dim]"
            )
        self.kernel.assign(ops.transpose(ops.cast(transforms, self.kernel.dtype), TO_KERNEL))

    def get_transforms(self) -> np.ndarray:
        """Returns W as `set_transforms` takes it."""
        return np.transpose(self.kernel.numpy(), FROM_KERNEL)

    def _children(self, inputs: Tensor) -> Tensor:
        """Returns the children of each set of parents, as [sets, children, child_dim]."""
        _, children, _, child_dim = self._transforms_shape
        if None not in inputs.shape[1:] and math.prod(inputs.shape[1:-1]) != children:
            raise ValueError(f"{self.name} was built for {children} children, not {inputs.shape}")
        return ops.reshape(inputs, (-1, children, child_dim)) if len(inputs.shape) > 3 else inputs

    def _votes(self, children: Tensor) -> Tensor:
        children = ops.cast(children, self.kernel.dtype)
        votes = ops.einsum("bnj,nimj->bmni", children, self.kernel)
        return votes + ops.transpose(self.bias)[:, :, None] if self.use_bias else votes

    def votes(self, inputs: Tensor) -> Tensor:
        """Returns CVL's Eq. 4, û = W·u + b, as [B, parents, children, capsule_dim]."""
        return self._votes(self._children(ops.convert_to_tensor(inputs)))

    def couplings(self, inputs: Tensor) -> Tensor:
        """Returns the last couplings [B, parents, children]. `ConvCaps` has B for each window."""
        return self._route(self._children(ops.convert_to_tensor(inputs)), True)[1]

    def _route(self, children: Tensor, return_couplings: bool = False) -> Tensor:
        """Routes children [B, N, d] by the fastest form that gives all that is asked for."""
        routing, operands = self.routing, (children, self.kernel, self._bias())
        asked: dict[str, Any] = {"return_couplings": True} if return_couplings else {}
        if routing is None and not asked:
            return fast.route(*operands, self.routings)
        if type(routing) is AttentionRouting and not asked:
            return fast.attend(*operands, routing)
        if routing in (None, dynamic_routing):
            return dynamic_routing(self._votes(children), self.routings, **asked)
        if takes(routing, "activations"):
            asked["activations"] = length(ops.cast(children, self.kernel.dtype))
        is_ours = isinstance(routing, Routing)
        return routing(fast.votes(*operands) if is_ours else self._votes(children), **asked)

    def _capsules(self, inputs: Tensor) -> Tensor:
        """Routes a large batch in slices, unless a user's routing might need it whole."""
        children, kind = self._children(inputs), self.routing and type(self.routing)
        if kind not in (None, AttentionRouting, EMRouting, VariationalRouting):
            return self._route(children)
        # Keras's `fit` often leaves the batch's size unknown. It then counts as a usual one.
        grid = self.compute_output_shape(tuple(inputs.shape))[1:-2]
        batch = children.shape[0] or USUAL_BATCH * math.prod(side or USUAL_SIDE for side in grid)
        votes, is_tiled = math.prod(self.kernel.shape[:3]), kind in (None, AttentionRouting)
        return slices.applied(self._route, children, batch, votes, is_tiled)

    def call(self, inputs: Tensor, return_couplings: bool = False) -> Tensor:
        outputs = (
            self._route(self._children(inputs), True)
            if return_couplings
            else self._capsules(inputs)
        )
        return keras.tree.map_structure(lambda x: ops.cast(x, self.compute_dtype), outputs)

    def _bias(self) -> Tensor:
        return self.bias if self.use_bias else None

    def compute_output_spec(self, inputs: Tensor, return_couplings: bool = False) -> Any:
        *parents, dim = self.compute_output_shape(inputs.shape)
        capsules = keras.KerasTensor((*parents, dim), self.compute_dtype)
        couplings = keras.KerasTensor((*parents, self._transforms_shape[1]), self.compute_dtype)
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
    """`Length` of `DigitCaps`, [B, children, child_dim] to [B, num_capsules], but faster.

    >>> CapsuleLengths(10, 16)(keras.Input((100, 8))).shape
    (None, 10)
    """

    def call(self, inputs: Tensor) -> Tensor:  # type: ignore[override]
        if self.routing:
            lengths = length(self._capsules(inputs))
        else:
            children = self._children(inputs)
            lengths = fast.route_lengths(children, self.kernel, self._bias(), self.routings)
        return ops.cast(lengths, self.compute_dtype)

    def compute_output_shape(self, input_shape: tuple) -> tuple:
        return input_shape[0], self.num_capsules
