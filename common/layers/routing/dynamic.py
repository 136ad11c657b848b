"""Routing by agreement (Sabour et al., Procedure 1; CVL Eq. 4 and 5; B-Caps Section II-B).

This is the definition. The forms in `fast/` are tested against it.
"""

from keras import ops

from common.backend.xla import Tensor
from common.layers.vectors import register, squash


@register
def dynamic_routing(votes: Tensor, iterations: int = 3, return_couplings: bool = False) -> Tensor:
    """Maps votes û [B, parents, children, dim] to capsules v [B, parents, dim].

    With `return_couplings`, it also returns the last iteration's c [B, parents, children].

    >>> votes = ops.ones((1, 2, 5, 3))
    >>> [tuple(each.shape) for each in dynamic_routing(votes, return_couplings=True)]
    [(1, 2, 3), (1, 2, 5)]
    """
    if iterations < 1:
        raise ValueError(f"iterations must be at least 1, not {iterations}")
    logits = ops.zeros_like(votes[..., 0])  # b [B, parents, children]
    for _ in range(iterations):
        couplings = ops.softmax(logits, axis=1)  # c: each child shares itself among the parents.
        sums = ops.einsum("bmn,bmnd->bmd", couplings, votes)  # s = Σ c·û
        capsules = squash(sums)  # v [B, parents, dim]
        logits = logits + ops.einsum("bmnd,bmd->bmn", votes, capsules)  # b += û·v, the agreement.
    return (capsules, couplings) if return_couplings else capsules
