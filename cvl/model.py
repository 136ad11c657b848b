"""CVL as a Keras model: the wiring of Fig. 2."""

import math
from collections.abc import Callable, Sequence
from typing import Any, ClassVar

import keras
import tensorflow as tf
from keras import ops

from common import replicas
from common.layers import register
from common.model import CapsuleModel, weight_seeds
from common.vectors import length
from common.xla import Tensor, barrier, total
from cvl import boosting, losses, networks, sampling
from cvl.config import CVLConfig

TERMS = ("reconstruction_loss", "activation_loss", "clustering_loss", "similarity_loss")


def _rows(values: Tensor, chosen: Tensor) -> Tensor:
    """From each sample's values [B, m, d], the chosen ones [B, k]: [B, k, d]."""
    _, count, size = values.shape
    first = ops.arange(ops.shape(chosen)[0], dtype=chosen.dtype)[:, None] * count
    return ops.take(ops.reshape(values, (-1, size)), first + chosen, axis=0)


@register
class CVL(CapsuleModel):
    """Class-Variational Learning. Calling it maps images [B, H, W, C] to capsules [B, m, v].

    `fit` takes images, and draws the other sources of each CV sample from the same batch. It also
    takes {"sources": [B, k, H, W, C]}, with or without the "picks" of `cvl.sampling.mix`.
    """

    config: CVLConfig
    config_type = CVLConfig
    make_encoder = staticmethod(networks.encoder)
    terms: ClassVar[tuple[str, ...]] = TERMS

    def __init__(
        self,
        config: CVLConfig | None = None,
        image_shape: Sequence[int] = (28, 28, 1),
        **kwargs: Any,
    ) -> None:
        config = config or CVLConfig()
        ranks = [f"mean_rank_{i}" for i in range(config.num_clusters)]
        super().__init__(config, image_shape, ["loss", *self.terms, *ranks], **kwargs)
        seeds = weight_seeds(config.seed)
        self.encoder = self.make_encoder(config, self.image_shape, seeds)
        self.decoder = networks.decoder(config, self.image_shape, seeds)
        self.boost_logits = self.add_weight(
            name="boost_logits",
            shape=(config.num_clusters,),
            initializer=keras.initializers.RandomUniform(0.0, float(config.boosting), next(seeds)),
            trainable=False,
            autocast=False,
            aggregation=replicas.SAME_ON_ALL,
        )
        self.picks_shape = self.image_shape if config.mix_channels else (*self.image_shape[:2], 1)
        self.built = True

    def call(self, images: Tensor) -> Tensor:
        return ops.cast(self.encoder(images), "float32")

    def decode(self, capsules: Tensor) -> Tensor:
        """Eq. 7: single capsules [B, v] to images [B, H, W, C]."""
        return ops.reshape(self.decode_each(ops.expand_dims(capsules, 1)), (-1, *self.image_shape))

    def errors(self, capsules: Tensor, images: Tensor) -> Tensor:
        """Eq. 8 without mixing: the error [B, m] of each capsule [B, m, v] on its own image."""
        flat = ops.reshape(images, (-1, 1, math.prod(self.image_shape)))
        return total(ops.square(self.decode_each(capsules) - flat), -1)

    def decode_each(self, capsules: Tensor) -> Tensor:
        """Eq. 7 for all capsules [B, m, v]: flat images [B, m, d]."""
        _, count, size = capsules.shape
        flat = ops.cast(self.decoder(ops.reshape(capsules, (-1, size))), "float32")
        return ops.reshape(flat, (-1, count, math.prod(self.image_shape)))

    def _sample(self, data: Any) -> tuple[Tensor, Tensor]:
        """Returns the CV samples [B, H, W, C] and their flat sources [B, k, d]."""
        alpha = self.config.alpha
        data, _, _ = keras.utils.unpack_x_y_sample_weight(data)
        if not isinstance(data, dict):
            uniform = self.draw((ops.shape(data)[0], len(alpha) - 1), stream=1)
            data = {"sources": sampling.with_partners(data, uniform)}
        sources = ops.cast(data["sources"], "float32")
        count, picks = ops.shape(sources)[0], data.get("picks")
        if picks is None:
            picks = sampling.multinoulli(barrier(self.draw((count, *self.picks_shape))), alpha)
        flat = ops.reshape(sources, (-1, len(alpha), math.prod(self.image_shape)))
        return barrier(sampling.mix(sources, picks)), barrier(flat)

    def reconstruct(
        self, capsules: Tensor, sources: Tensor, boost: Tensor
    ) -> tuple[Tensor, Tensor]:
        """Eq. 8 and 21: each source's winner, one-hot [B, k, m], and its plain error [B, k].

        Only a winner's error has a gradient. So all m capsules are decoded just to find the
        winners, and the backward pass sees k capsules in place of m.
        """
        decoded = ops.stop_gradient(barrier(self.decode_each(capsules)))  # [B, m, d]
        errors = losses.reconstruction_errors(decoded, sources)
        winners = barrier(ops.argmin(errors * boost, axis=-1))  # [B, k]
        wins = barrier(ops.one_hot(winners, self.config.num_clusters))
        chosen = total(wins[..., None] * capsules[:, None], 2)  # [B, k, v]
        best = networks.decode_known(self.decoder, chosen, _rows(decoded, winners))  # [B, k, d]
        return wins, total(ops.square(best - sources), -1)

    def _terms(
        self, capsules: Tensor, sources: Tensor, reconstruct: Callable | None = None
    ) -> tuple[dict[str, Tensor], Tensor]:
        """Returns the four weighted losses, and the target distribution [B, m] of Eq. 12."""
        config = self.config
        alpha = ops.convert_to_tensor(config.alpha, "float32")

        boost = ops.ones_like(self.boost_logits)
        if config.boosting:
            boost = boosting.coefficients(self.boost_logits, config.epsilon)
        wins, errors = (reconstruct or self.reconstruct)(capsules, sources, boost)
        weights = alpha * ops.sum(wins * boost, axis=-1) if config.boost_loss else alpha
        if config.pixel_reduction == "mean":
            weights /= sources.shape[-1]

        activations = length(capsules)
        targets = losses.target_distribution(wins, alpha)
        uniform = config.prototype_weights == "uniform"
        prototypes = losses.batch_prototypes(
            capsules, ops.ones_like(activations) if uniform else activations, config.epsilon
        )
        if not config.prototype_gradient:
            prototypes = ops.stop_gradient(prototypes)
        q = losses.soft_assignments(capsules, prototypes, config.epsilon)
        p = losses.sharpened(q if config.target_gradient else ops.stop_gradient(q))

        similarity = losses.similarity_loss(prototypes, config.similarity_reduction, config.epsilon)
        share = 1.0 / config.num_clusters if config.capsule_reduction == "mean" else 1.0
        clustering = losses.clustering_loss(p, q, config.clustering_reduction)
        values = (
            config.lambda_reconstruction * losses.reconstruction_loss(errors, weights),
            config.lambda_activation * share * losses.activation_loss(activations, targets),
            config.lambda_clustering * share * clustering,
            config.lambda_similarity * similarity,
        )
        return dict(zip(TERMS, values, strict=True)), targets

    def _learn(
        self, tape: tf.GradientTape, values: dict[str, Tensor], targets: Tensor
    ) -> dict[str, Tensor]:
        """Descends on values["loss"], and boosts by the target distribution [B, m]."""
        self.descend(tape, values["loss"])
        ranks = boosting.mean_ranks(targets)
        if self.config.boosting:
            tolerance = self.config.boost_tolerance
            self.boost_logits.assign(boosting.updated_logits(self.boost_logits, ranks, tolerance))
        named_ranks = {f"mean_rank_{i}": rank for i, rank in enumerate(ops.unstack(ranks))}
        self.running.update_state(values | named_ranks, replicas.batch_size(targets))
        return self.running.result()

    def train_step(self, data: Any) -> dict[str, Tensor]:
        if self.config.preset != "paper":
            raise ValueError("the guided preset needs all images at once: fit a CVLClusterer")
        mixed, sources = self._sample(data)
        with tf.GradientTape() as tape:
            terms, targets = self._terms(barrier(self.call(mixed)), sources)
            loss = sum(terms.values())
        return self._learn(tape, {"loss": loss, **terms}, targets)
