"""Routing by agreement (Sabour et al., Procedure 1; CVL Eq. 4 and 5; B-Caps Section II-B).

Child n votes û[n, m] = W[n, m]·u[n] for parent m. Starting from zero logits, each iteration takes

    c = softmax of the logits over the parents
    s[m] = Σₙ c[n, m]·û[n, m]
    v[m] = squash(s[m])
    logits[n, m] += ⟨û[n, m], v[m]⟩

so the logits are always the votes' product with the running sum of the outputs. The modules here
compute this in different orders, with the same values and gradients. All keep the batch on the last
axis, where it fills the vector units, and share these shapes:

    inputs u    [children N, child_dim d, batch B]
    kernel W    [N, parent_dim D, parents M, d]
    outputs v   [D, M, B]
"""

from common import xla
from common.routing import folded, fused, lengths, one_child
from common.vectors import length
from common.xla import Tensor


def route(inputs: Tensor, kernel: Tensor, routings: int) -> Tensor:
    """Returns the parents' outputs, by the form that is fastest for the shapes and the compiler."""
    if kernel.shape[0] == 1:
        return one_child.route(inputs, kernel, routings)
    if xla.is_compiling():
        return fused.route(inputs, kernel, routings)
    return folded.route(inputs, kernel, routings)


def route_lengths(inputs: Tensor, kernel: Tensor, routings: int) -> Tensor:
    """Returns only the lengths [M, B] of the parents' outputs."""
    if xla.is_compiling() and kernel.shape[0] <= lengths.MOST_CHILDREN:
        return lengths.route(inputs, kernel, routings)
    return length(route(inputs, kernel, routings), axis=0)
