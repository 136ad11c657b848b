"""The convolutional capsule layer."""

import math
from collections.abc import Callable
from typing import Any

import keras
from keras import ops

from common.backend.xla import Tensor
from common.layers import arguments, masks
from common.layers.digit_caps import DigitCaps
from common.layers.routing import dynamic_routing
from common.layers.vectors import register

# Sabour's squash squares a short length, so a stack of layers that only kept the lengths of their
# sums would fall silent. Under it, a new layer's sums are this many times as long as its children.
SQUASH_GAIN = 1.8


@register
class ConvCaps(DigitCaps):
    """Capsules on a grid, each routed from a window of the grid below. It takes any image size.

    Maps [batch, rows, columns, types, child_dim] to [batch, rows', columns', num_types,
    capsule_dim]. It is `DigitCaps` applied to each window, so all positions share the transforms,
    and a child shares itself among the parents of each position in turn. The children of a window
    are ordered by row, then column, then type.

    Args:
        num_types: the capsules at each position.
        capsule_dim: the size of a capsule's vector.
        kernel_size, strides, padding: as in `Conv2D`. The padding is of silent capsules.
        routings, routing, and all other arguments: as in `DigitCaps`.

    Its couplings have the shape [batch, rows', columns', num_types, children of a window].

    >>> ConvCaps(6, 12, strides=2)(keras.Input((10, 10, 4, 8))).shape
    (None, 5, 5, 6, 12)
    """

    def __init__(
        self,
        num_types: int,
        capsule_dim: int,
        kernel_size: int | tuple[int, int] = 3,
        strides: int | tuple[int, int] = 1,
        padding: str = "same",
        routings: int = 3,
        routing: str | Callable | None = None,
        **kwargs: Any,
    ) -> None:
        num_types = arguments.size("num_types", num_types)
        super().__init__(num_types, capsule_dim, routings, routing=routing, **kwargs)
        if padding not in ("same", "valid"):
            raise ValueError(f'padding must be "same" or "valid", not {padding!r}')
        self.num_types = num_types
        self.kernel_size = arguments.for_each_axis("kernel_size", kernel_size, 2)
        self.strides = arguments.for_each_axis("strides", strides, 2)
        self.padding = padding

    def build(self, input_shape: tuple) -> None:
        if len(input_shape) != 5 or None in input_shape[3:]:
            raise ValueError(
                f"ConvCaps takes [batch, rows, columns, types, child_dim], not {input_shape}. "
                "PrimaryCaps(..., flatten=False) gives such a grid"
            )
        *_, types, child_dim = input_shape
        self.input_spec = keras.InputSpec(ndim=5, axes={3: types, 4: child_dim})
        gain = SQUASH_GAIN if self.routing in (None, dynamic_routing) else 1.0
        self._add_weights(math.prod(self.kernel_size) * types, child_dim, gain)

    def _input_shape_for(self, children: int, child_dim: int) -> tuple:
        return None, None, None, children // math.prod(self.kernel_size), child_dim

    def _grid(self, rows: Any, columns: Any) -> list:
        """Returns the rows and columns of the output. Each may be a number, a tensor or None."""
        grid = []
        for size, window, stride in zip(
            (rows, columns), self.kernel_size, self.strides, strict=True
        ):
            least = window if self.padding == "valid" else 1
            if isinstance(size, int) and size < least:
                raise ValueError(
                    f"a grid of {rows}×{columns} is smaller than the window {self.kernel_size}"
                )
            grid.append(None if size is None else (size - least) // stride + 1)
        return grid

    def as_children(self, inputs: Tensor) -> Tensor:
        """Returns the windows [B × rows' × columns', children, child_dim]."""
        inputs = ops.cast(inputs, self.kernel.dtype)
        sizes = ops.shape(inputs)[1:3]
        (height, width), (down, across) = self.kernel_size, self.strides
        rows, columns = self._grid(*sizes)
        spans = (rows - 1) * down + 1, (columns - 1) * across + 1  # Of the windows' first cells.
        if self.padding == "same":
            extras = [
                span + window - 1 - size
                for span, window, size in zip(spans, self.kernel_size, sizes, strict=True)
            ]
            # This is max(extra, 0), in a form that works for numbers and for tensors.
            extras = [(extra + abs(extra)) // 2 for extra in extras]
            margins = [(extra // 2, extra - extra // 2) for extra in extras]
            inputs = ops.pad(inputs, [(0, 0), *margins, (0, 0), (0, 0)])
        cells = [
            inputs[:, row : row + spans[0] : down, column : column + spans[1] : across]
            for row in range(height)
            for column in range(width)
        ]
        _, children, _, child_dim = self._transforms_shape
        return ops.reshape(ops.concatenate(cells, axis=3), (-1, children, child_dim))

    def call(self, inputs: Tensor, return_couplings: bool = False, mask: Tensor = None) -> Tensor:
        grid = self._grid(*ops.shape(inputs)[1:3])
        return keras.tree.map_structure(
            lambda x: ops.reshape(x, (-1, *grid, *x.shape[1:])),
            super().call(inputs, return_couplings, mask),
        )

    def compute_mask(self, inputs: Tensor, mask: Tensor = None) -> Tensor:
        """Masks the parents [B, rows', columns', num_types] whose children are all masked."""
        if mask is None or not self.use_mask:
            return None
        cells = ops.logical_not(ops.all(masks.padding_of(mask, inputs), axis=(3, 4)))
        windows = masks.of_windows(cells, self.kernel_size, self.strides, self.padding)
        return ops.stack([windows] * self.num_types, axis=-1)

    def compute_output_shape(self, input_shape: tuple) -> tuple:
        return input_shape[0], *self._grid(*input_shape[1:3]), self.num_types, self.capsule_dim

    def get_config(self) -> dict[str, Any]:
        config = super().get_config()
        config["num_types"] = config.pop("num_capsules")
        return config | {
            name: getattr(self, name) for name in ("kernel_size", "strides", "padding")
        }
