"""Keras's masks. A mask covers the leading axes of a tensor, and is false at its padding."""

from keras import ops

from common.backend.xla import Tensor


def padding_of(mask: Tensor, x: Tensor) -> Tensor:
    """Returns booleans [..., 1] that are true where x [..., d] is masked."""
    if not 1 < len(mask.shape) < len(x.shape):
        raise ValueError(
            f"a mask must cover the batch and the positions of inputs {tuple(x.shape)} but not "
            f"their last axis, and this one has the shape {tuple(mask.shape)}"
        )
    padding = ops.logical_not(ops.cast(mask, "bool"))
    for _ in range(len(x.shape) - len(mask.shape)):
        padding = ops.expand_dims(padding, -1)
    return ops.logical_or(padding, ops.zeros_like(x[..., :1], "bool"))


def silenced(x: Tensor, padding: Tensor | None) -> Tensor:
    """Returns `x` with zeros where `padding` is true. With None, it returns `x` unchanged."""
    return x if padding is None else ops.where(padding, ops.zeros((), x.dtype), x)


def of_windows(mask: Tensor, kernel_size: tuple, strides: tuple, padding: str) -> Tensor:
    """Maps a mask [B, *grid] to that of a convolution: true where a window holds any true cell."""
    cells = ops.expand_dims(ops.cast(mask, "float32"), -1)
    if padding == "causal":
        cells, padding = ops.pad(cells, [(0, 0), (kernel_size[0] - 1, 0), (0, 0)]), "valid"
    return ops.max_pool(cells, kernel_size, strides, padding, "channels_last")[..., 0] > 0
