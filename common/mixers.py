"""mixup and CutMix, which can replace CV sampling. That use is ours, and not in CVL's paper.

A mixer maps sources [B, k, H, W, C] to mixed images [B, H, W, C] and each source's share [B, k].
Its second argument takes a shape (B, ...) and returns uniform random numbers. Call it only once.
"""

from collections.abc import Callable

from keras import ops

from common.backend.xla import Tensor


def mixup(sources: Tensor, uniform: Callable) -> tuple[Tensor, Tensor]:
    """Blends whole images (Zhang et al., 2018), with Dirichlet(1) shares: Beta(1, 1) for two."""
    exponentials = 1e-7 - ops.log1p(-uniform(ops.shape(sources)[:2]))
    shares = exponentials / ops.sum(exponentials, axis=1, keepdims=True)
    return ops.sum(shares[:, :, None, None, None] * sources, axis=1), shares


def cutmix(sources: Tensor, uniform: Callable) -> tuple[Tensor, Tensor]:
    """Pastes a box of each further source on the first (Yun et al., 2019).

    A box has a uniform area and a uniform centre. The shares count the pixels that each keeps.
    """
    _, count, height, width, _ = sources.shape
    boxes = uniform((ops.shape(sources)[0], count, 3, 1, 1))  # Each is an area, a y and an x.
    y = ((ops.arange(height, dtype="float32") + 0.5) / height)[:, None]
    x = (ops.arange(width, dtype="float32") + 0.5) / width
    distances = ops.maximum(ops.abs(y - boxes[:, :, 1]), ops.abs(x - boxes[:, :, 2]))
    is_inside = ops.cast(distances < ops.sqrt(boxes[:, :, 0]) / 2, "int32")  # [B, k, H, W]
    picks = ops.max(is_inside * ops.arange(count, dtype="int32")[:, None, None], axis=1)
    masks = ops.transpose(ops.one_hot(picks, count), (0, 3, 1, 2))  # [B, k, H, W]
    return ops.sum(masks[..., None] * sources, axis=1), ops.mean(masks, axis=(2, 3))


BY_NAME = {"mixup": mixup, "cutmix": cutmix}
