"""What EM and variational routing share: each parent is a Gaussian that is fitted to its votes.

Both papers give a capsule a pose and a separate activation. Our capsules are vectors, so a parent
has the direction of its Gaussian's mean, and its activation as its length.

Both papers also tune a temperature or add a batch normalisation, to keep the activations away from
0 and 1. Ours instead measures the votes and the children's activations in units that each example
sets, and the data that a parent explains as a multiple of an even share. None of that depends on
the batch or on the scale of the children. An argument switches off each part that is ours.
"""

from typing import Any, NamedTuple

from keras import initializers, ops

from common.backend.xla import Tensor
from common.layers import arguments
from common.layers.routing.base import CHILDREN, DIM, PARENTS, Routing, softmax, total
from common.layers.stored import KeepsSwitches

EPSILON = 1e-6  # It keeps quotients and their gradients finite where all children are silent.
SILENT = 1e-10  # A relative activation counts from here, since a zero vector has the length 1e-12.


class Sums(NamedTuple):
    """All that a parent needs to know of its votes V, whose weights are r."""

    weights: Tensor  # Σ r [1, 1, M, B]
    votes: Tensor  # Σ r·V [1, D, M, B]
    squares: Tensor  # Σ r·V² [1, D, M, B]


class Gaussians(NamedTuple):
    """The parents. Each gives a vote V the weight exp(log_peak − Σ precision·(V − mean)² / 2)."""

    mean: Tensor  # [1, D, M, B]
    precision: Tensor  # [1, D, M, B]
    log_peak: Tensor  # [1, 1, M, B]
    logit: Tensor  # [1, 1, M, B]. Its logistic is the parent's activation.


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
        self.beta_a = self.add_weight(shape, beta_a, name="beta_a", autocast=False)
        self.beta_u = self.add_weight(shape, beta_u, name="beta_u", autocast=False)

    def route(self, votes: Tensor, activations: Tensor) -> tuple[Tensor, Tensor]:
        activations, unit, children = self.weigh_children(activations)
        even = ops.full((1, 1, votes.shape[PARENTS], 1), 1 / votes.shape[PARENTS])
        couplings = ops.ones_like(activations) * even  # [N, 1, M, B]
        if self.standardise_votes:
            votes = votes * self.votes_scale(weighted_sums(votes, couplings * activations), unit)
        for iteration in range(self.iterations):
            # The M-step fits each parent to its share of the votes.
            sums = weighted_sums(votes, couplings * activations)
            parents = self.fit_parents(sums, iteration, children)
            if iteration < self.iterations - 1:
                # The E-step shares each child among the parents, by how well they explain its vote.
                distances = total(parents.precision * ops.square(votes - parents.mean), DIM)
                couplings = softmax(parents.log_peak - distances / 2, PARENTS)
        return self.as_capsules(parents), couplings

    def fit_parents(self, sums: Sums, iteration: int, children: Tensor) -> Gaussians:
        """The M-step, in which the two papers differ. The layer has this many `children`."""
        raise NotImplementedError

    def weigh_children(self, activations: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        """Returns the children's weights, the activation that weighs 1, and how many they are."""
        if not self.relative_activations:
            return activations, ops.ones(()), ops.ones(()) * activations.shape[CHILDREN]
        # The unit is the mean activation, in which each is weighted by itself. A silent or masked
        # child then counts neither there nor among the children.
        activations = ops.relu(activations - SILENT)
        squares, sums = total(ops.square(activations), CHILDREN), total(activations, CHILDREN)
        unit = squares / self.divisor(sums + SILENT) + EPSILON
        activations = activations / self.divisor(unit)
        return activations, unit, self.divisor(total(activations, CHILDREN) + EPSILON)

    def votes_scale(self, sums: Sums, unit: Tensor) -> Tensor:
        """Returns the factor [1, 1, 1, B] that gives an example's votes a mean square of 1."""
        mean_squares = sums.squares / self.divisor(sums.weights + EPSILON)
        mean_square = ops.mean(mean_squares, (DIM, PARENTS), keepdims=True)
        return ops.rsqrt(mean_square + EPSILON * unit**2)

    def moments(self, sums: Sums) -> tuple[Tensor, Tensor, Tensor]:
        """Returns each parent's sum of weights, and its votes' weighted mean and variance."""
        count = self.divisor(sums.weights + EPSILON)
        mean, mean_square = sums.votes / count, sums.squares / count
        return sums.weights, mean, ops.relu(mean_square - ops.square(mean))

    def as_capsules(self, parents: Gaussians) -> Tensor:
        """Returns vectors in the direction of the means, whose lengths are the activations."""
        mean, activation = parents.mean, ops.sigmoid(parents.logit)
        if not self.relative_activations:
            return activation * mean * ops.rsqrt(total(ops.square(mean), DIM) + EPSILON)
        # This form suits 8 bits. There the norm can round to 0, and the length must survive that.
        norm = ops.sqrt(total(ops.square(mean), DIM) + EPSILON)
        return activation * ops.where(norm > 0, mean / self.divisor(norm), mean.shape[DIM] ** -0.5)

    def divisor(self, x: Tensor) -> Tensor:
        """Returns a positive `x` unchanged. In 8 bits it may round to 0, where LiteRT would fail.

        Stored models with absolute activations go without this guard and that of `as_capsules`.
        """
        return ops.where(x > 0, x, 1.0) if self.relative_activations else x

    def get_config(self) -> dict[str, Any]:
        names = ("iterations", "standardise_votes")
        return super().get_config() | {name: getattr(self, name) for name in names}


def weighted_sums(votes: Tensor, weights: Tensor) -> Sums:
    """Sums the votes [N, D, M, B] over the children, with their weights [N, 1, M, B]."""
    return Sums(
        *(total(x, CHILDREN) for x in (weights, votes * weights, ops.square(votes) * weights))
    )
