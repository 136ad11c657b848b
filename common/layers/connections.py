"""The weights and the settings of a routed layer. What it computes is in `digit_caps.py`."""

import contextvars
import math
from collections.abc import Callable
from typing import Any, Self

import keras
import numpy as np
from keras import constraints, initializers, ops, regularizers

from common.backend.xla import Tensor
from common.layers.routing import by_name, dynamic_routing, takes

WEIGHT_OPTIONS = {
    "kernel_initializer": initializers,
    "kernel_regularizer": regularizers,
    "bias_regularizer": regularizers,
    "kernel_constraint": constraints,
    "bias_constraint": constraints,
}
# The transforms are given as [parents, children, parent_dim, child_dim], and stored for `fast`.
TO_KERNEL, FROM_KERNEL = (1, 2, 0, 3), (2, 0, 1, 3)

# While this holds a dict, each routed layer that is called puts its inputs there, under its id.
WATCHED: contextvars.ContextVar[dict[int, Tensor] | None] = contextvars.ContextVar(
    "watched", default=None
)


def require_positive(**values: int) -> None:
    for name, value in values.items():
        if value < 1:
            raise ValueError(f"{name} must be at least 1, not {value}")


class _OnTransforms(regularizers.Regularizer, constraints.Constraint):
    """Shows a regulariser or a constraint the kernel as `set_transforms` takes it."""

    def __init__(self, function: Callable) -> None:
        self.function = function

    def __call__(self, kernel: Tensor) -> Tensor:
        result = self.function(ops.transpose(kernel, FROM_KERNEL))
        return ops.transpose(result, TO_KERNEL) if len(result.shape) == 4 else result


class Connections(keras.layers.Layer):
    """Holds a transform, and perhaps a bias, for each pair of a child and a parent capsule.

    `DigitCaps` describes the arguments.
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

    def as_children(self, inputs: Tensor) -> Tensor:
        """Returns the children of each set of parents, as float32 [sets, children, child_dim]."""
        _, children, _, child_dim = self._transforms_shape
        if None not in inputs.shape[1:] and math.prod(inputs.shape[1:-1]) != children:
            raise ValueError(f"{self.name} was built for {children} children, not {inputs.shape}")
        inputs = ops.cast(inputs, self.kernel.dtype)
        return ops.reshape(inputs, (-1, children, child_dim)) if len(inputs.shape) > 3 else inputs

    def as_outputs(self, results: Any) -> Any:
        """Casts the results of routing, which runs in float32, to the policy's type."""
        return keras.tree.map_structure(lambda x: ops.cast(x, self.compute_dtype), results)

    def __call__(self, inputs: Tensor, *args: Any, **kwargs: Any) -> Any:
        watched = WATCHED.get()
        if watched is not None:
            watched[id(self)] = inputs
        return super().__call__(inputs, *args, **kwargs)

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
    def from_config(cls, config: dict[str, Any]) -> Self:
        routing = keras.saving.deserialize_keras_object(config.get("routing"))
        return cls(**config | {"routing": routing})
