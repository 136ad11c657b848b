"""What EM and variational routing share: each parent is a Gaussian that is fitted to its votes.

Both papers give a capsule a pose and a separate activation. Our capsules are vectors, so a parent
has the direction of its Gaussian's mean, and its activation as its length.

Both papers also tune a temperature or add a batch normalisation, to keep the activations away from
0 and 1. Ours instead measures the votes and the children's activations in units that each example
sets, and the data that a parent explains as a multiple of an even share. None of that depends on
the batch or on the scale of the children. An argument switches off each part that is ours.
"""

from typing import Any

from keras import initializers, ops

from common.backend.xla import Tensor, barrier
from common.layers import arguments
from common.layers.fast.sums import CHILDREN, DIM, PARENTS, sum_of_products, total
from common.layers.routing.base import Routing
from common.layers.stored import KeepsSwitches

EPSILON = 1e-6  # It keeps quotients and their gradients finite where all children are silent.
SILENT = 1e-10  # A relative activation counts from here, since a zero vector has the length 1e-12.


class MixtureRouting(Routing, KeepsSwitches):
    """A routing that fits a Gaussian to the votes for each parent.

    Args:
        iterations: how often the Gaussians are fitted.
        standardise_votes: ours. Divides each example's votes by their root mean square.
        relative_activations: ours. Divides each example's activations by their typical size, so
            that short children count as much as long ones would.
    """

    switches = ("relative_activations",)
    relative_activations: bool
    initial_betas = 0.0, 0.0  # β_a and β_u

    def __init__(
        self,
        iterations: int = 3,
        *,
        standardise_votes: bool = True,
        relative_activations: bool = True,
        **kwargs: Any,
    ) -> None:
        super().__init__(**kwargs)
        self.iterations = arguments.size("iterations", iterations)
        self.standardise_votes = standardise_votes
        self.relative_activations = relative_activations

    def build(self, votes_shape: tuple) -> None:
        shape = (1, 1, votes_shape[1], 1)
        beta_a, beta_u = map(initializers.Constant, self.initial_betas)
        self.beta_a = self.add_weight(shape, beta_a, name="beta_a")
        self.beta_u = self.add_weight(shape, beta_u, name="beta_u")

    def rescaled(self, votes: Tensor, activations: Tensor) -> tuple[Tensor, Tensor]:
        """Returns the votes and the activations in the units that the arguments ask for."""
        unit = 1.0
        if self.relative_activations:
            # The mean activation, in which each is weighted by itself, so that none of 0 counts.
            activations = ops.relu(activations - SILENT)
            squares, sums = total(ops.square(activations), CHILDREN), total(activations, CHILDREN)
            unit = barrier(squares / self.divisor(sums + SILENT) + EPSILON)
            activations = barrier(activations / self.divisor(unit))
        if self.standardise_votes:
            weights = even_couplings(votes, activations) * activations
            sums = sum_of_products(ops.square(votes), weights, CHILDREN)
            mean_squares = barrier(sums / self.divisor(total(weights, CHILDREN) + EPSILON))
            mean_square = ops.mean(mean_squares, (DIM, PARENTS), keepdims=True)
            votes = barrier(votes * barrier(ops.rsqrt(mean_square + EPSILON * unit**2)))
        return votes, activations

    def moments(self, votes: Tensor, weights: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        """Returns each parent's sum of `weights`, and its votes' weighted mean and variance."""
        count = total(weights, CHILDREN)  # [1, 1, M, B]

        def average(x: Tensor) -> Tensor:
            return sum_of_products(x, weights, CHILDREN) / self.divisor(count + EPSILON)

        mean, mean_square = average(votes), average(ops.square(votes))  # [1, D, M, B]
        return count, mean, ops.relu(mean_square - ops.square(mean))

    def as_capsules(self, mean: Tensor, logit: Tensor) -> Tensor:
        """Returns vectors in the direction of `mean`, whose length is the logistic of `logit`."""
        if not self.relative_activations:
            return ops.sigmoid(logit) * mean * ops.rsqrt(total(ops.square(mean), DIM) + EPSILON)
        # This form suits 8 bits. There the norm can round to 0, and the length must survive that.
        norm = ops.sqrt(total(ops.square(mean), DIM) + EPSILON)
        direction = ops.where(norm > 0, mean / self.divisor(norm), mean.shape[DIM] ** -0.5)
        return ops.sigmoid(logit) * direction

    def divisor(self, x: Tensor) -> Tensor:
        """Returns a positive `x` unchanged. In 8 bits it may round to 0, where LiteRT would fail.

        Stored runs with absolute activations go without this guard and that of `as_capsules`,
        because any change in the rounding of their gradients would keep them from resuming exactly.
        """
        return ops.where(x > 0, x, 1.0) if self.relative_activations else x

    def get_config(self) -> dict[str, Any]:
        names = ("iterations", "standardise_votes")
        return super().get_config() | {name: getattr(self, name) for name in names}


def even_couplings(votes: Tensor, activations: Tensor) -> Tensor:
    """Returns 1 / M for each child and parent [N, 1, M, B]."""
    parents = votes.shape[PARENTS]
    return ops.ones_like(activations) * ops.full((1, 1, parents, 1), 1 / parents)


def squared_distances(votes: Tensor, mean: Tensor, precision: Tensor) -> Tensor:
    """Returns Σ precision·(vote − mean)² over the dimensions [N, 1, M, B], multiplied out."""
    return (
        sum_of_products(ops.square(votes), precision, DIM)
        - sum_of_products(votes, 2 * precision * mean, DIM)
        + total(precision * ops.square(mean), DIM)
    )
