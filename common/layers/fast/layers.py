"""The tuned form of each capsule layer. It picks the order of work that suits the shapes."""

import math
from typing import Any

from keras import ops

from common import tuning
from common.backend import xla
from common.backend.xla import Tensor, barrier
from common.layers import masks, vectors
from common.layers.digit_caps import DigitCaps
from common.layers.fast import folded, fused, lengths, one_child, slices
from common.layers.fast.vectors import length, squash
from common.layers.routing import attention, base, dynamic, em, mixture, variational

# Keras's `fit` often leaves the size of the batch or of a grid unknown. It then counts as usual.
USUAL_BATCH, USUAL_SIDE = 128, 8
FEW_VOTES = 1 << 15  # The values of one example's votes.


def _takes_over(layer: DigitCaps) -> bool:
    """Tells whether the layer computes what the forms here were written for."""
    match type(layer.routing):
        case attention.AttentionRouting:
            routing: list[Any] = [attention.AttentionRouting.route, base]
        case em.EMRouting:
            routing = [em, mixture, base]
        case variational.VariationalRouting:
            routing = [variational, mixture, base]
        case _ if layer.routing is None:
            routing = [dynamic.dynamic_routing, dynamic.squash]
        case _:
            return False
    return tuning.unedited(DigitCaps.call, layer.votes, layer.route, vectors.length, *routing)


def _equation_is_quicker(layer: DigitCaps) -> bool:
    """Tells whether JAX routes this layer faster as it is written than by `folded`."""
    children, dim, parents, _ = layer.kernel.shape
    is_small = children > 1 and children * dim * parents <= FEW_VOTES
    return xla.compiles_without_hints() and layer.routing is None and is_small


def _children(layer: DigitCaps, inputs: Tensor, mask: Tensor | None) -> Tensor:
    """Returns u [B, N, d]. Under a mask, it already holds the input that meets a bias."""
    children, masked = layer.as_children(inputs), layer.masked_children(inputs, mask)
    if masked is not None and layer.use_bias:
        children = ops.concatenate([children, ops.ones_like(children[..., :1])], 2)
    return masks.silenced(children, masked)


def _operands(layer: DigitCaps, children: Tensor) -> tuple[Tensor, Tensor]:
    u, w = ops.transpose(children, (1, 2, 0)), ops.convert_to_tensor(layer.kernel)
    if not layer.use_bias:
        return u, w
    # W·u + b is [W, b]·[u, 1]: the bias is one more column, met by a constant input.
    column = ops.tile(ops.convert_to_tensor(layer.bias)[:, None, :, None], (1, w.shape[1], 1, 1))
    if u.shape[1] == w.shape[3]:
        u = ops.concatenate([u, ops.ones_like(u[:, :1])], 1)
    return u, ops.concatenate([w, column], 3)


def _dynamic(u: Tensor, w: Tensor, routings: int) -> Tensor:
    """Routes by the form that is fastest for the shapes and the compiler."""
    form = one_child if w.shape[0] == 1 else fused if xla.is_compiling() else folded
    return form.route(u, w, routings)


def _parents(layer: DigitCaps, children: Tensor) -> Tensor:
    """Routes children [B, N, d] to parents [B, M, D]."""
    routing, (u, w) = layer.routing, _operands(layer, children)
    if routing is None:
        return ops.transpose(_dynamic(u, w, layer.routings), (2, 1, 0))
    if isinstance(routing, attention.AttentionRouting) and xla.is_compiling():
        sums = fused.attended_sums(u, w, ops.convert_to_tensor(routing.priors))
        return ops.transpose(routing.squash(sums)[0], (2, 1, 0))
    votes = ops.transpose(fused.all_votes(u, w), (3, 2, 0, 1))
    has_constant = children.shape[2] > layer.kernel.shape[3]
    return layer.route(votes, children[..., :-1] if has_constant else children)


def digit_caps(
    layer: DigitCaps, inputs: Tensor, return_couplings: bool = False, mask: Tensor = None
) -> Tensor:
    """Stands for `DigitCaps.call`. It routes a large batch in slices."""
    if return_couplings or not _takes_over(layer) or _equation_is_quicker(layer):
        return NotImplemented
    children = _children(layer, inputs, mask)
    grid = layer.compute_output_shape(tuple(inputs.shape))[1:-2]
    batch = children.shape[0] or USUAL_BATCH * math.prod(side or USUAL_SIDE for side in grid)
    votes = math.prod(layer.kernel.shape[:3])
    is_tiled = not isinstance(layer.routing, mixture.MixtureRouting)
    parents = slices.applied(lambda some: _parents(layer, some), children, batch, votes, is_tiled)
    return layer.as_outputs(parents)


def capsule_lengths(layer: DigitCaps, inputs: Tensor, mask: Tensor = None) -> Tensor:
    """Stands for `CapsuleLengths.call` under dynamic routing."""
    if layer.routing is not None or not _takes_over(layer):
        return NotImplemented
    u, w = _operands(layer, _children(layer, inputs, mask))
    is_compiled = xla.is_compiling() or xla.compiles_without_hints()
    if is_compiled and w.shape[0] <= lengths.MOST_CHILDREN:
        return layer.as_outputs(ops.transpose(lengths.route(u, w, layer.routings)))
    if _equation_is_quicker(layer):
        return NotImplemented
    return layer.as_outputs(ops.transpose(length(_dynamic(u, w, layer.routings), axis=0)))


def squashed_groups(maps: Tensor, dim: int) -> Tensor:
    """Stands for `primary_caps.squashed_groups`."""
    if not tuning.unedited(vectors.squash, vectors.length):
        return NotImplemented
    count = -1 if None in maps.shape[1:] else math.prod(maps.shape[1:]) // dim
    batch_last = ops.transpose(maps, (*range(1, len(maps.shape)), 0))
    groups = ops.reshape(batch_last, (count, dim, ops.shape(maps)[0]))
    return ops.transpose(squash(barrier(groups), axis=1), (2, 0, 1))
