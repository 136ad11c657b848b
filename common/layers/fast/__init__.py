"""`dynamic_routing`, `squash` and `Conv2D` in other orders, with the same values and gradients.

Routing's logits are always the votes' product with the running sum of the outputs. Each form of it
keeps the batch on the last axis, where it fills the vector units, and all share these shapes:

    inputs u    [children N, child_dim d, batch B]
    kernel W    [N, parent_dim D, parents M, d]
    outputs v   [D, M, B]
"""

import math
from typing import Any

from keras import ops

from common.backend import xla
from common.backend.xla import Tensor, barrier
from common.layers.fast import folded, fused, lengths, one_child
from common.layers.fast.vectors import length, squash


def _operands(inputs: Tensor, kernel: Tensor, bias: Tensor) -> tuple[Tensor, Tensor]:
    u, w = ops.transpose(ops.cast(inputs, kernel.dtype), (1, 2, 0)), ops.convert_to_tensor(kernel)
    if bias is None:
        return u, w
    # W·u + b is [W, b]·[u, 1]: the bias is one more column, met by a constant input.
    column = ops.tile(ops.convert_to_tensor(bias)[:, None, :, None], (1, w.shape[1], 1, 1))
    return ops.concatenate([u, ops.ones_like(u[:, :1])], 1), ops.concatenate([w, column], 3)


def _outputs(u: Tensor, w: Tensor, routings: int) -> Tensor:
    """Routes by the form that is fastest for the shapes and the compiler."""
    form = one_child if w.shape[0] == 1 else fused if xla.is_compiling() else folded
    return form.route(u, w, routings)


def votes(inputs: Tensor, kernel: Tensor, bias: Tensor) -> Tensor:
    """Maps children [B, N, d] to their votes [B, M, N, D]."""
    u, w = _operands(inputs, kernel, bias)
    return ops.transpose(fused.all_votes(u, w), (3, 2, 0, 1))


def route(inputs: Tensor, kernel: Tensor, bias: Tensor, routings: int) -> Tensor:
    """Routes children [B, N, d] to parents [B, M, D]."""
    return ops.transpose(_outputs(*_operands(inputs, kernel, bias), routings), (2, 1, 0))


def attend(inputs: Tensor, kernel: Tensor, bias: Tensor, attention: Any) -> Tensor:
    """Routes children [B, N, d] to parents [B, M, D] as this `AttentionRouting` does."""
    if not xla.is_compiling():
        return attention(votes(inputs, kernel, bias))
    sums = fused.attended_sums(
        *_operands(inputs, kernel, bias), ops.convert_to_tensor(attention.priors)
    )
    return ops.transpose(attention.squash(sums)[0], (2, 1, 0))


def route_lengths(inputs: Tensor, kernel: Tensor, bias: Tensor, routings: int) -> Tensor:
    """Routes children [B, N, d], and returns the parents' lengths [B, M]."""
    u, w = _operands(inputs, kernel, bias)
    if xla.is_compiling() and w.shape[0] <= lengths.MOST_CHILDREN:
        return ops.transpose(lengths.route(u, w, routings))
    return ops.transpose(length(_outputs(u, w, routings), axis=0))


def squashed_groups(maps: Tensor, dim: int) -> Tensor:
    """Regroups maps [B, H, W, C] as capsules [B, capsules, dim], and squashes them."""
    count = -1 if None in maps.shape[1:] else math.prod(maps.shape[1:]) // dim
    vectors = ops.reshape(ops.transpose(maps, (1, 2, 3, 0)), (count, dim, ops.shape(maps)[0]))
    return ops.transpose(squash(barrier(vectors), axis=1), (2, 0, 1))
