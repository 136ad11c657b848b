"""The guided training step, and the clusters that the model remembers."""

import base64
import hashlib
from typing import Any

import keras
import numpy as np
import tensorflow as tf
from keras import ops

from common.backend.xla import Tensor
from common.errors import UserError
from common.layers import length
from common.layers.vectors import register
from cvl import fast, losses
from cvl.guided import networks, warps
from cvl.guided.config import GuidedConfig
from cvl.model import CVL

REMEMBERED = np.dtype([("key", "<u8"), ("cluster", "<i4")])


def _keys(pixels: np.ndarray) -> np.ndarray:
    """A hash [N] of each stored image, which is the same in 8 bits and in 16."""
    factor = np.uint16(65535 // np.iinfo(pixels.dtype).max)
    keys = (hashlib.blake2b((image * factor).tobytes(), digest_size=8).digest() for image in pixels)
    return np.frombuffer(b"".join(keys), "<u8")


class GuidedCVL(CVL):
    """Trains on {"sources": [B, k, H, W, C], "backgrounds": [B, k, C], "clusters": [B, k]}."""

    config: GuidedConfig
    make_encoder = staticmethod(networks.encoder)  # type: ignore[assignment]
    terms = ("guide_loss", *CVL.terms)

    def _warped(self, sources: Tensor, backgrounds: Tensor) -> Tensor:
        if not self.config.warp:
            return sources
        uniform = self.draw((ops.shape(sources)[0], sources.shape[1], warps.DRAWS), stream=2)
        warped = warps.warp(
            ops.reshape(sources, (-1, *self.image_shape)),
            ops.reshape(backgrounds, (-1, self.image_shape[2])),
            fast.stored(ops.reshape(self.config.warp * (2 * uniform - 1), (-1, warps.DRAWS))),
        )
        return ops.reshape(warped, (-1, *sources.shape[1:]))

    def logits(self, capsules: Tensor) -> Tensor:
        """Lengths below 1 need a factor to be decisive. The plain head's are probabilities."""
        lengths = length(capsules)
        return ops.log(lengths) if self.config.head == "plain" else self.config.sharpness * lengths

    def reconstruct(
        self, capsules: Tensor, sources: Tensor, training: bool, members: Tensor = None
    ) -> tuple[Tensor, ...]:
        """The capsule of a source's cluster, one-hot in `members` [B, k, m], reconstructs it.

        The paper's boosting and activation loss are about Eq. 8's contest, so they bring it back.
        """
        if members is None or self.config.boosting or self.config.lambda_activation:
            return super().reconstruct(capsules, sources, training)
        decoded = self.decode_each(fast.picked(capsules, members), training)
        return members, fast.distances(decoded, sources)

    def train_step(self, data: Any) -> dict[str, Tensor]:
        if not isinstance(data, dict) or "clusters" not in data:
            raise UserError("the guided preset needs all images at once: fit a CVLClusterer")
        warped = self._warped(data["sources"], data["backgrounds"])
        images, sources = self.sample(data | {"sources": warped}, training=True)
        members = ops.one_hot(data["clusters"], self.config.num_clusters)  # [B, k, m]
        guide = losses.target_distribution(members, ops.array(self.config.alpha, "float32"))
        with tf.GradientTape() as tape:
            step = self.forward(images, sources, training=True, members=members)
            terms = {"guide_loss": losses.activation_loss(self.logits(step.capsules), guide)}
            terms = self.with_total(terms | self.loss_terms(step, training=True), step)
        self.descend(tape, terms["loss"])
        return self.log(terms | self.rebalance(step), images)

    def remember(self, pixels: np.ndarray, clusters: np.ndarray) -> None:
        """Keeps the graph's answer for the images that it clustered, by their hashes."""
        table = np.rec.fromarrays([_keys(pixels), clusters], dtype=REMEMBERED)
        self.notes["clustered"] = base64.b64encode(np.sort(table).tobytes()).decode()

    def settled(self, pixels: np.ndarray) -> np.ndarray:
        table = np.frombuffer(base64.b64decode(self.notes.get("clustered", "")), REMEMBERED)
        if not len(table):
            return super().settled(pixels)
        keys = _keys(pixels)
        nearest = table[np.searchsorted(table["key"], keys).clip(max=len(table) - 1)]
        return np.where(nearest["key"] == keys, nearest["cluster"], -1)


# A stored one bears CVL's name, so that importing that class is enough to open it.
keras.saving.register_keras_serializable("variational_capsules", "CVL")(GuidedCVL)
register(CVL)
