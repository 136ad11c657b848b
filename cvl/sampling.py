"""Class-variational sampling (Eq. 2 and 3): each pixel comes from one of k source images."""

import itertools
from collections.abc import Sequence

from keras import ops

from common.backend import replicas
from common.backend.xla import Tensor


def multinoulli(uniform: Tensor, alpha: Sequence[float]) -> Tensor:
    """Eq. 3: turns each uniform draw into a pick, which equals j with probability α_j."""
    picks = ops.zeros_like(uniform, "int32")
    for threshold in itertools.accumulate(alpha[:-1]):
        picks += ops.cast(uniform >= threshold, "int32")
    return picks


def mix(sources: Tensor, picks: Tensor) -> Tensor:
    """Eq. 2: sources [B, k, H, W, C] and picks [B, H, W, 1 or C] give CV samples [B, H, W, C]."""
    mixed, picks = sources[:, 0], ops.cast(picks, "int32")
    for j in range(1, sources.shape[1]):
        mixed = ops.where(ops.equal(picks, j), sources[:, j], mixed)
    return mixed


def with_partners(images: Tensor, uniform: Tensor) -> Tensor:
    """Gives each of the images [B, ...] partners from its batch, one for each column of the
    uniform draws [B, k − 1]. Returns sources [B, k, ...]."""
    rows, everything = ops.shape(images)[0], replicas.whole_batch(images)
    start, _ = replicas.place(rows)
    orders = ops.argsort(replicas.whole_batch(uniform), axis=0)[start : start + rows]
    partners = [ops.take(everything, orders[:, j], axis=0) for j in range(uniform.shape[1])]
    return ops.stack([images, *partners], axis=1)
