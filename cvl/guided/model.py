"""The guided training step."""

from typing import Any

import tensorflow as tf
from keras import ops

from common.xla import Tensor, barrier, total
from cvl import losses
from cvl.guided import heads, warps
from cvl.model import CVL, TERMS


class GuidedCVL(CVL):
    """Trains on {"sources": [B, k, H, W, C], "backgrounds": [B, k, C], "clusters": [B, k]}."""

    terms = ("guide_loss", *TERMS)

    @classmethod
    def from_config(cls, config: dict[str, Any]) -> CVL:
        """Only training differs, so a copy or a stored model is a plain `CVL`."""
        return CVL.from_config(config)

    def _warped(self, sources: Tensor, backgrounds: Tensor) -> Tensor:
        if not self.config.warp:
            return sources
        uniform = self.draw((ops.shape(sources)[0], sources.shape[1], warps.DRAWS), stream=2)
        warped = warps.warp(
            ops.reshape(sources, (-1, *self.image_shape)),
            ops.reshape(backgrounds, (-1, self.image_shape[2])),
            barrier(ops.reshape(self.config.warp * (2 * uniform - 1), (-1, warps.DRAWS))),
        )
        return ops.reshape(warped, (-1, *sources.shape[1:]))

    def _guided_terms(
        self, capsules: Tensor, sources: Tensor, clusters: Tensor
    ) -> tuple[dict[str, Tensor], Tensor]:
        """Adds the cross-entropy to the partition, for capsules [B, m, v] and clusters [B, k]."""
        config = self.config
        members = barrier(ops.one_hot(clusters, config.num_clusters))  # [B, k, m]

        def by_guide(capsules: Tensor, sources: Tensor, _: Tensor) -> tuple[Tensor, Tensor]:
            decoded = self.decode_each(total(members[..., None] * capsules[:, None], 2))
            return members, total(ops.square(barrier(decoded) - sources), -1)

        # The paper's boosting and activation loss are about Eq. 8's contest among the capsules.
        # Without them, the capsule of a source's cluster reconstructs it.
        contested = config.boosting or config.lambda_activation
        terms, targets = self._terms(capsules, sources, None if contested else by_guide)
        guide = losses.target_distribution(members, ops.convert_to_tensor(config.alpha, "float32"))
        loss = losses.activation_loss(heads.logits(config, capsules), guide)
        return {"guide_loss": loss, **terms}, targets

    def train_step(self, data: Any) -> dict[str, Tensor]:
        warped = self._warped(data["sources"], data["backgrounds"])
        mixed, sources = self._sample(data | {"sources": warped})
        with tf.GradientTape() as tape:
            capsules = barrier(self.call(mixed))
            terms, targets = self._guided_terms(capsules, sources, data["clusters"])
            loss = sum(terms.values())
        return self._learn(tape, {"loss": loss, **terms}, targets)
