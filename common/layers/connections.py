"""The weights and the settings of a routed layer. What it computes is in `digit_caps.py`."""

import contextvars
import math
from collections.abc import Callable
from typing import Any, Self

import keras
import numpy as np
from keras import constraints, initializers, ops, regularizers

from common.backend.xla import Tensor
from common.layers import arguments, masks
from common.layers.routing import AttentionRouting, by_name, dynamic_routing, takes
from common.layers.stored import KeepsSwitches

WEIGHT_OPTIONS = {
    "kernel_initializer": initializers,
    "kernel_regularizer": regularizers,
    "bias_regularizer": regularizers,
    "kernel_constraint": constraints,
    "bias_constraint": constraints,
}
# The transforms are given as [parents, children, parent_dim, child_dim], and stored for `fast`.
TO_KERNEL, FROM_KERNEL = (1, 2, 0, 3), (2, 0, 1, 3)
# Attention's scores grow with the square of the votes. If they start large, one parent takes every
# child within a few steps and its squash saturates, so its transforms start this much smaller.
ATTENTION_GAIN = 0.5

# While this holds a dict, each routed layer that is called puts its inputs there, under its id.
WATCHED: contextvars.ContextVar[dict[int, Tensor] | None] = contextvars.ContextVar(
    "watched", default=None
)


class _OnTransforms(regularizers.Regularizer, constraints.Constraint):
    """Shows a regulariser or a constraint the kernel as `set_transforms` takes it."""

    def __init__(self, function: Callable) -> None:
        self.function = function

    def __call__(self, kernel: Tensor) -> Tensor:
        result = self.function(ops.transpose(kernel, FROM_KERNEL))
        return ops.transpose(result, TO_KERNEL) if len(result.shape) == 4 else result


class Connections(KeepsSwitches):
    """Holds a transform, and perhaps a bias, for each pair of a child and a parent capsule.

    `DigitCaps` describes the arguments.
    """

    switches = ("use_mask",)
    use_mask: bool

    def __init__(
        self,
        num_capsules: int,
        capsule_dim: int,
        routings: int = 3,
        use_bias: bool = False,
        kernel_initializer: Any = None,
        routing: str | Callable | None = None,
        use_mask: bool = True,
        **kwargs: Any,
    ) -> None:
        kwargs["kernel_initializer"] = kernel_initializer
        options = {name: kind.get(kwargs.pop(name, None)) for name, kind in WEIGHT_OPTIONS.items()}
        super().__init__(**kwargs)
        self.num_capsules = arguments.size("num_capsules", num_capsules)
        self.capsule_dim = arguments.size("capsule_dim", capsule_dim)
        self.routings = arguments.size("routings", routings)
        if isinstance(routing, str):
            routing = by_name(routing, routings)
        is_dynamic = routing in (None, dynamic_routing)
        if not is_dynamic and routings not in (3, getattr(routing, "iterations", 3)):
            raise ValueError(f"routings={routings} does not apply to this routing")
        self.use_bias, self.use_mask = use_bias, use_mask
        self.routing = routing
        for name, value in options.items():
            setattr(self, name, value)

    def build(self, input_shape: tuple) -> None:
        if len(input_shape) < 3 or None in input_shape[1:]:
            raise ValueError(
                "DigitCaps takes [batch, children, child_dim] or [batch, *grid, types, child_dim], "
                f"with every size but the batch's known, not {input_shape}"
            )
        self.input_spec = keras.InputSpec(min_ndim=3, axes={-1: input_shape[-1]})
        self._add_weights(math.prod(input_shape[1:-1]), input_shape[-1])

    def _add_weights(self, children: int, child_dim: int, gain: float = 1.0) -> None:
        self._transforms_shape = (self.num_capsules, children, self.capsule_dim, child_dim)
        if isinstance(self.routing, AttentionRouting):
            gain = ATTENTION_GAIN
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

    def masked_children(self, inputs: Tensor, mask: Tensor | None) -> Tensor | None:
        """Returns booleans [sets, children, 1] that are true for padding. No mask gives None."""
        if mask is None or not self.use_mask:
            return None
        padding = ops.cast(masks.padding_of(mask, inputs), self.kernel.dtype)
        return self.as_children(ops.repeat(padding, inputs.shape[-1], axis=-1))[..., :1] > 0

    def as_outputs(self, results: Any, masked: Tensor | None = None) -> Any:
        """Casts the results of routing, which runs in float32, to the policy's type.

        If the results hold couplings, those of the masked children become 0.
        """
        if masked is not None and isinstance(results, tuple):
            results = results[0], masks.silenced(results[1], ops.swapaxes(masked, 1, 2))
        return keras.tree.map_structure(lambda x: ops.cast(x, self.compute_dtype), results)

    def compute_mask(self, inputs: Tensor, mask: Tensor = None) -> Tensor:
        return None  # The mask ends here, because no parent is padding.

    def __call__(self, inputs: Tensor, *args: Any, **kwargs: Any) -> Any:
        watched = WATCHED.get()
        if watched is not None:
            watched[id(self)] = inputs
        return super().__call__(inputs, *args, **kwargs)

    def compute_output_spec(
        self, inputs: Tensor, return_couplings: bool = False, mask: Tensor = None
    ) -> Any:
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
        return super().from_config(config | {"routing": routing})
