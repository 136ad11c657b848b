"""The tuned form of each capsule layer. It picks the order of work that suits the shapes."""

import math
from typing import Any

from keras import ops

from common import backend, tuning
from common.backend import xla
from common.backend.xla import Tensor, barrier
from common.layers import masks, vectors
from common.layers.digit_caps import DigitCaps
from common.layers.fast import folded, fused, mixtures, one_child, slices
from common.layers.fast.tiles import USUAL_BATCH
from common.layers.fast.vectors import length
from common.layers.routing import attention, base, dynamic, em, mixture, variational

USUAL_SIDE = 8  # The side of a grid whose size is left open counts as this.
MANY_VOTES = 1 << 20  # With this many values in a batch, a training soon repays their compilation.


def _takes_over(layer: DigitCaps) -> bool:
    """Tells whether the layer computes what the forms here were written for."""
    shared = mixture, mixture.weighted_sums, base
    match type(layer.routing):
        case attention.AttentionRouting:
            routing: list[Any] = [attention.AttentionRouting.route, base]
        case em.EMRouting:
            routing = [em, em.EMRouting.route, *shared]
        case variational.VariationalRouting:
            routing = [variational, variational.VariationalRouting.route, *shared]
        case _ if layer.routing is None:
            routing = [dynamic.dynamic_routing, dynamic.squash]
        case _:
            return False
    return tuning.unedited(DigitCaps.call, layer.votes, layer.route, vectors.length, *routing)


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
    if isinstance(routing, attention.AttentionRouting):
        sums = fused.attended_sums(u, w, ops.convert_to_tensor(routing.priors))
        parents = attention.exponential_squash(sums, base.DIM)[0]
    elif isinstance(routing, mixture.MixtureRouting):
        without_constant = barrier(u[:, : layer.kernel.shape[3]])
        parents = mixtures.route(u, w, routing, length(without_constant, axis=1)[:, None, None])
    else:
        parents = _dynamic(u, w, layer.routings)
    return ops.transpose(parents, (2, 1, 0))


def digit_caps(
    layer: DigitCaps, inputs: Tensor, return_couplings: bool = False, mask: Tensor = None
) -> Tensor:
    """Stands for `DigitCaps.call`. It routes a large batch in slices."""
    if return_couplings or xla.is_exporting(inputs) or not _takes_over(layer):
        return NotImplemented
    grid = layer.compute_output_shape(tuple(inputs.shape))[1:-2]
    batch = (inputs.shape[0] or USUAL_BATCH) * math.prod(side or USUAL_SIDE for side in grid)
    votes = math.prod(layer.kernel.shape[:3])

    def routed(inputs: Tensor) -> Tensor:
        children = _children(layer, inputs, mask)
        return slices.applied(lambda some: _parents(layer, some), children, batch, votes)

    # Inputs of many shapes would be compiled anew for each.
    repays = batch * votes >= MANY_VOTES and None not in inputs.shape[1:]
    if repays and xla.is_plain_training(inputs, layer.kernel):
        return layer.as_outputs(backend.current().as_compiled_part(routed, inputs))
    if layer.routing is None or xla.is_compiling():
        return layer.as_outputs(routed(inputs))
    return NotImplemented
