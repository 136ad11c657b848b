"""The model that assigns rows to the clusters of a partition, by a vote of its prototypes."""

from collections.abc import Mapping
from typing import Any, Self

import keras
import numpy as np
from keras import ops

from common import files
from common.backend.xla import Tensor
from common.graph.space import blocks
from grouping.config import GroupingConfig
from grouping.models.preparation import Preparation

VOTERS = 5


@keras.saving.register_keras_serializable("variational_capsules")
class PrototypeVote(keras.Model):
    """Maps points [B, D] of the grouping's space to each cluster's share [B, m] of the vote.

    The nearest prototypes vote, each with the inverse fourth power of its distance.
    """

    def __init__(
        self, config: GroupingConfig, preparation: Preparation, count: int, **kwargs: Any
    ) -> None:
        super().__init__(**{"dtype": "float32"} | kwargs)
        self.config = config
        self.preparation = preparation
        shape = count, preparation.space.matrix.shape[1]
        self.prototypes = self.add_weight(shape, "zeros", trainable=False, name="prototypes")
        self.owners = self.add_weight((count,), "zeros", trainable=False, name="owners")
        self.built = True

    def call(self, points: Tensor) -> Tensor:
        prototypes = ops.convert_to_tensor(self.prototypes)
        closeness = 2 * ops.matmul(points, ops.transpose(prototypes)) - ops.sum(prototypes**2, 1)
        voters = ops.top_k(closeness, min(VOTERS, prototypes.shape[0]))[1]  # [B, voters]
        squares = ops.sum((ops.take(prototypes, voters, 0) - points[:, None]) ** 2, 2) + 1e-12
        weights = ops.square(ops.min(squares, 1, keepdims=True) / squares)
        owners = ops.cast(ops.take(self.owners, voters), "int32")
        votes = ops.sum(weights[..., None] * ops.one_hot(owners, self.config.num_clusters), 1)
        return votes / ops.sum(votes, 1, keepdims=True)

    def scores(self, points: np.ndarray) -> np.ndarray:
        """Returns a score [N, m] from 0 to 1 for each cluster."""
        parts = (self.call(ops.convert_to_tensor(np.float32(block))) for block in blocks(points))
        return np.concatenate(list(map(ops.convert_to_numpy, parts)))

    probabilities = scores

    def get_config(self) -> dict[str, Any]:
        return {
            "format": files.FORMAT,
            "model": self.config.model,
            "name": self.name,
            "config": self.config.without_paths().to_dict(),
            "prototypes": self.prototypes.shape[0],
            "fitted": self.preparation.to_json(),
        }

    @classmethod
    def from_config(cls, config: Mapping[str, Any]) -> Self:
        files.check_format(config.get("format"), "this model")
        settings = GroupingConfig.from_dict(config["config"])
        preparation = Preparation.from_json(config["fitted"])
        return cls(settings, preparation, config["prototypes"], name=config["name"])
