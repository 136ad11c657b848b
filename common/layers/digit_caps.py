"""The fully connected capsule layer: each child votes for each parent, and routing weighs them."""

from typing import Any

from keras import ops

from common import tuning
from common.backend.xla import Tensor
from common.layers import masks, vectors
from common.layers.connections import Connections
from common.layers.routing import dynamic, takes
from common.layers.vectors import register


@register
class DigitCaps(Connections):
    """Fully connected capsules with routing (CVL Eq. 4 and 5; B-Caps Section II-B).

    Maps [batch, children, child_dim] to [batch, num_capsules, capsule_dim]. The children may also
    lie on a grid, [batch, *grid, types, child_dim]. Gradients flow through every routing
    iteration. Under a 16-bit policy, routing still runs in float32.

    Args:
        num_capsules: parent capsules.
        capsule_dim: the size of a parent's vector.
        routings: the iterations of dynamic, EM or variational routing.
        use_bias: adds one scalar per connection to each element of its vote (CVL Eq. 4).
        kernel_initializer: draws the transforms, shaped as `set_transforms` takes them. With None,
            a parent's sum starts about as long as its children, for any number of either.
        routing: "dynamic" (the default), "em", "variational" or "attention". It may also be your
            own function or layer from votes to capsules, like `dynamic_routing`. If that has an
            argument `activations`, it is given the children's lengths [batch, children].
        use_mask: children that Keras masks, such as the padding of a text, have no vote.
        kernel_regularizer, kernel_constraint: they see the transforms in that shape too.
        bias_regularizer, bias_constraint: of the bias [children, parents].

    Called with `return_couplings=True`, it also returns the couplings [batch, parents, children].

    >>> import keras
    >>> DigitCaps(10, 16, routing="em")(keras.Input((100, 8))).shape
    (None, 10, 16)
    """

    @tuning.tuned("common.layers.fast.layers:digit_caps")
    def call(self, inputs: Tensor, return_couplings: bool = False, mask: Tensor = None) -> Tensor:
        masked = self.masked_children(inputs, mask)  # None, unless Keras marks some as padding.
        children = masks.silenced(self.as_children(inputs), masked)  # u [B, children, child_dim]
        votes = self.votes(children)  # û [B, parents, children, capsule_dim]
        if masked is not None:
            votes = masks.silenced(votes, masked[:, None])  # The bias must not vote for them.
        return self.as_outputs(self.route(votes, children, return_couplings), masked)

    def votes(self, children: Tensor) -> Tensor:
        """CVL's Eq. 4, û = W·u + b. The kernel is [children, capsule_dim, parents, child_dim]."""
        votes = ops.einsum("bnj,nimj->bmni", children, self.kernel)
        return votes + ops.transpose(self.bias)[:, :, None] if self.use_bias else votes

    def route(self, votes: Tensor, children: Tensor, return_couplings: bool = False) -> Tensor:
        """CVL's Eq. 5: weighs the votes, and returns the parents [B, parents, capsule_dim]."""
        asked: dict[str, Any] = {"return_couplings": True} if return_couplings else {}
        if self.routing in (None, dynamic.dynamic_routing):
            return dynamic.dynamic_routing(votes, self.routings, **asked)
        if takes(self.routing, "activations"):
            asked["activations"] = vectors.length(children)
        return self.routing(votes, **asked)


@register
class CapsuleLengths(DigitCaps):
    """`Length` of `DigitCaps`, [B, children, child_dim] to [B, num_capsules].

    >>> import keras
    >>> CapsuleLengths(10, 16)(keras.Input((100, 8))).shape
    (None, 10)
    """

    def call(self, inputs: Tensor, mask: Tensor = None) -> Tensor:  # type: ignore[override]
        capsules = ops.cast(super().call(inputs, mask=mask), self.kernel.dtype)
        return self.as_outputs(vectors.length(capsules))

    def compute_output_shape(self, input_shape: tuple) -> tuple:
        return input_shape[0], self.num_capsules
