"""EM routing (Hinton, Sabour and Frosst, 2018, Procedure 1).

This file has the M-step. `mixture.py` has the loop and the E-step, and says what is ours.
"""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np
from keras import ops

from common.backend.xla import Tensor
from common.layers.routing import mixture
from common.layers.routing.base import DIM, total
from common.layers.vectors import register


@register
class EMRouting(mixture.MixtureRouting):
    """Fits a mixture of Gaussians to the votes. A parent is active if its votes lie close together.

    Args:
        iterations, standardise_votes, relative_activations: as in `MixtureRouting`.
        added_variance: ours, and 0 in the paper. It is added to each σ². With much less than the
            votes' mean square, the E-step gives each child wholly to one parent, and stacked
            layers hardly learn.
        inverse_temperature: the paper's λ, or one for each iteration. None is ours: a parent's cost
            is then for each dimension, and relative to an even share of the children.
        initial_betas: ours. β_a and β_u start so that a parent is nearly inactive, and becomes more
            active as it gains children. From (0, 0), one parent tends to take every child, and the
            others then get no gradient.

    >>> tuple(EMRouting(iterations=2)(ops.ones((1, 2, 5, 3)), ops.ones((1, 5))).shape)
    (1, 2, 3)
    """

    def __init__(
        self,
        iterations: int = 3,
        *,
        added_variance: float = 1.0,
        inverse_temperature: float | Sequence[float] | None = None,
        initial_betas: Sequence[float] = (-2.0, -0.5),
        **kwargs: Any,
    ) -> None:
        super().__init__(iterations, **kwargs)
        if not added_variance >= 0:
            raise ValueError(f"added_variance must be 0 or more, not {added_variance}")
        if np.asarray(inverse_temperature).shape not in ((), (iterations,)):
            raise ValueError(
                f"inverse_temperature must be one number, or one for each of the {iterations} "
                f"iterations, not {inverse_temperature}"
            )
        self.added_variance = float(added_variance)
        beta_a, beta_u = initial_betas
        self.initial_betas = float(beta_a), float(beta_u)
        self.inverse_temperature = None
        if inverse_temperature is not None:
            self.inverse_temperature = np.full(iterations, inverse_temperature, float).tolist()

    def fit_parents(
        self, sums: mixture.Sums, iteration: int, children: Tensor
    ) -> mixture.Gaussians:
        count, mean, variance = self.moments(sums)  # ΣR, μ, σ²
        _, dim, parents, _ = mean.shape
        variance = variance + max(self.added_variance, mixture.EPSILON)
        log_spread = total(ops.log(variance), DIM) / 2  # Σ log σ
        # The log σ of votes that have nothing in common. β_u is measured from it.
        unrelated = math.log(1 + self.added_variance) / 2
        cost = self.beta_u - unrelated + log_spread / dim  # Of one child in one dimension.
        if self.inverse_temperature is None:
            logit = self.beta_a - cost * (count * (parents / children))
        else:
            logit = self.inverse_temperature[iteration] * (self.beta_a - cost * count * dim)
        # The E-step has R ∝ a·p, with p the Gaussian's density at the vote.
        return mixture.Gaussians(mean, 1 / variance, ops.log_sigmoid(logit) - log_spread, logit)

    def get_config(self) -> dict[str, Any]:
        names = ("added_variance", "inverse_temperature", "initial_betas")
        return super().get_config() | {name: getattr(self, name) for name in names}
