"""What EM and variational routing share: each parent is a Gaussian that is fitted to its votes.

Both papers give a capsule a pose and a separate activation. Our capsules are vectors, so a parent
has the direction of its Gaussian's mean, and its activation as its length.

Both papers also tune a temperature or add a batch normalisation, to keep the activations away from
0 and 1. Ours instead measures the votes in units of their root mean square, and measures the data
that a parent explains as a multiple of an even share. Neither needs tuning or depends on the batch.
"""

from typing import Any

from keras import ops

from common.backend.xla import Tensor, barrier
from common.layers.fast.sums import CHILDREN, DIM, PARENTS, sum_of_products, total
from common.layers.routing.base import Routing

EPSILON = 1e-6  # It keeps quotients and their gradients finite where all children are silent.


class MixtureRouting(Routing):
    def __init__(self, iterations: int = 3, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        if iterations < 1:
            raise ValueError(f"iterations must be at least 1, not {iterations}")
        self.iterations = iterations

    def build(self, votes_shape: tuple) -> None:
        shape = (1, 1, votes_shape[1], 1)
        self.beta_a = self.add_weight(shape, "zeros", name="beta_a")
        self.beta_u = self.add_weight(shape, "zeros", name="beta_u")

    def get_config(self) -> dict[str, Any]:
        return super().get_config() | {"iterations": self.iterations}


def even_couplings(votes: Tensor, activations: Tensor) -> Tensor:
    """Returns 1 / M for each child and parent [N, 1, M, B]."""
    parents = votes.shape[PARENTS]
    return ops.ones_like(activations) * ops.full((1, 1, parents, 1), 1 / parents)


def moments(votes: Tensor, weights: Tensor) -> tuple[Tensor, Tensor, Tensor]:
    """Returns each parent's sum of `weights`, and its votes' weighted mean and variance."""
    count = total(weights, CHILDREN)  # [1, 1, M, B]
    mean = sum_of_products(votes, weights, CHILDREN) / (count + EPSILON)  # [1, D, M, B]
    mean_square = sum_of_products(ops.square(votes), weights, CHILDREN) / (count + EPSILON)
    return count, mean, ops.relu(mean_square - ops.square(mean))


def standardised(votes: Tensor, activations: Tensor) -> Tensor:
    """Divides each example's votes by their root mean square, weighted by the activations."""
    weights = even_couplings(votes, activations) * activations
    sums = sum_of_products(ops.square(votes), weights, CHILDREN)
    mean_squares = barrier(sums / (total(weights, CHILDREN) + EPSILON))
    mean_square = ops.mean(mean_squares, (DIM, PARENTS), keepdims=True)
    return barrier(votes * barrier(ops.rsqrt(mean_square + EPSILON)))


def squared_distances(votes: Tensor, mean: Tensor, precision: Tensor) -> Tensor:
    """Returns Σ precision·(vote − mean)² over the dimensions [N, 1, M, B], multiplied out."""
    return (
        sum_of_products(ops.square(votes), precision, DIM)
        - sum_of_products(votes, 2 * precision * mean, DIM)
        + total(precision * ops.square(mean), DIM)
    )


def as_capsules(mean: Tensor, logit: Tensor) -> Tensor:
    """Returns vectors in the direction of `mean`, whose length is the logistic of `logit`."""
    return ops.sigmoid(logit) * mean * ops.rsqrt(total(ops.square(mean), DIM) + EPSILON)
