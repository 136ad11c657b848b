"""CVL as a Keras model: Section III of the paper, in the wiring of Fig. 2.

Sizes: B CV samples, k sources, m capsules of size v, d pixels.
"""

import math
from collections.abc import Sequence
from typing import Any, ClassVar, NamedTuple

import keras
import numpy as np
import tensorflow as tf
from keras import ops

from common.backend import replicas
from common.backend.xla import Tensor
from common.layers import length
from common.layers.vectors import register
from common.model import CapsuleModel, weight_seeds
from cvl import boosting, fast, initial_weights, losses, networks, sampling
from cvl.config import CVLConfig


class Step(NamedTuple):
    """What one batch gives. A function passed to `add_loss_term` takes it."""

    images: Tensor  # The CV samples [B, H, W, C] (Eq. 2).
    sources: Tensor  # The images that they mix, flat [B, k, d].
    capsules: Tensor  # [B, m, v] (Eq. 6)
    activations: Tensor  # Their lengths [B, m].
    wins: Tensor  # The capsule that reconstructs each source, one-hot [B, k, m] (Eq. 8).
    errors: Tensor  # Its squared error [B, k].
    targets: Tensor  # [B, m] (Eq. 12)
    prototypes: Tensor  # [m, v] (Eq. 17)


@register
class CVL(CapsuleModel):
    """Class-Variational Learning. Calling it maps images [B, H, W, C] to capsules [B, m, v].

    `fit` and `evaluate` take images, and draw the other sources of each CV sample from the same
    batch. They also take {"sources": [B, k, H, W, C]}, with or without the "picks" of `mix`.

    Args:
        encoder: your own Keras model from images to capsules [B, m, v], no longer than 1.
        decoder: your own from single capsules [B, v] to images, flat or not.
    """

    config: CVLConfig
    config_type = CVLConfig
    make_encoder = staticmethod(networks.encoder)
    make_decoder = staticmethod(networks.decoder)
    terms: ClassVar[tuple[str, ...]] = tuple(
        f"{name}_loss" for name in ("reconstruction", "activation", "clustering", "similarity")
    )

    def __init__(
        self,
        config: CVLConfig | None = None,
        image_shape: Sequence[int] = (28, 28, 1),
        encoder: keras.Model | None = None,
        decoder: keras.Model | None = None,
        **kwargs: Any,
    ) -> None:
        super().__init__(config, image_shape, {"encoder": encoder, "decoder": decoder}, **kwargs)
        config, shape, seeds = self.config, self.image_shape, weight_seeds(self.config.seed)
        self.encoder = encoder or self.make_encoder(config, shape, seeds)
        self.decoder = decoder or self.make_decoder(config, shape, seeds)
        self._check_network("encoder", shape, [(config.num_clusters, config.capsule_dim)])
        self._check_network("decoder", (config.capsule_dim,), *([s] for s in self.image_forms))
        self.boost_logits = self.add_weight(  # b of Eq. 21
            name="boost_logits",
            shape=(config.num_clusters,),
            initializer=keras.initializers.RandomUniform(0.0, float(config.boosting), next(seeds)),
            trainable=False,
            autocast=False,
            aggregation=replicas.SAME_ON_ALL,
        )
        self.picks_shape = shape if config.mix_channels else (*shape[:2], 1)
        self.built = True

    def sample(self, data: Any, training: bool) -> tuple[Tensor, Tensor]:
        """Section III-B1: the CV samples [B, H, W, C], and their flat sources [B, k, d]."""
        alpha, data = self.config.alpha, self.unpack(data)
        if not isinstance(data, dict):
            uniform = self.draw((ops.shape(data)[0], len(alpha) - 1), 1, training)
            data = {"sources": sampling.with_partners(self.as_images(data), uniform)}
        sources, picks = ops.cast(data["sources"], "float32"), data.get("picks")
        if picks is None:
            uniform = self.draw((ops.shape(sources)[0], *self.picks_shape), 0, training)
            picks = sampling.multinoulli(uniform, alpha)  # Eq. 3
        flat = ops.reshape(sources, (-1, len(alpha), math.prod(self.image_shape)))
        return fast.stored(sampling.mix(sources, picks)), fast.stored(flat)  # Eq. 2

    def call(self, images: Tensor, training: bool = False) -> Tensor:
        """Eq. 6: the class capsules [B, m, v]."""
        return ops.cast(self.encoder(self.as_images(images), training=training), "float32")

    def decode(self, capsules: Tensor, training: bool = False) -> Tensor:
        """Eq. 7: single capsules [B, v] to images [B, H, W, C]."""
        return self.as_images(self.decoder(capsules, training=training))

    def decode_each(self, capsules: Tensor, training: bool = False) -> Tensor:
        """Eq. 7 for all capsules [B, m, v]: flat images [B, m, d]."""
        _, count, size = capsules.shape
        images = self.decode(ops.reshape(capsules, (-1, size)), training)
        return ops.reshape(images, (-1, count, math.prod(self.image_shape)))

    def errors(self, images: Tensor) -> Tensor:
        """Eq. 8 without mixing or boosting: each capsule's error [B, m] on its own image."""
        flat = ops.reshape(images, (-1, 1, math.prod(self.image_shape)))
        return fast.distances(self.decode_each(self(images)), flat)

    def boost(self, training: bool) -> Tensor:
        """Eq. 21: the factors [m] on the errors. Boosting is for training alone."""
        if training and self.config.boosting:
            return boosting.coefficients(self.boost_logits, self.config.epsilon)
        return ops.ones_like(self.boost_logits)

    def reconstruct(self, capsules: Tensor, sources: Tensor, training: bool) -> tuple[Tensor, ...]:
        """Eq. 8: each source's winner, one-hot [B, k, m], and its plain error [B, k]."""
        decoded, boost = self.decode_each(capsules, training), self.boost(training)
        if "decoder" not in self.own_networks:
            return fast.winners_only(self.decoder, capsules, decoded, sources, boost)
        errors = losses.squared_errors(decoded, sources)  # [B, k, m]
        wins = losses.winners(errors, boost)
        return wins, ops.sum(wins * errors, axis=-1)

    def forward(self, images: Tensor, sources: Tensor, training: bool, **given: Any) -> Step:
        """Fig. 2, from the CV samples to all that the losses need."""
        config = self.config
        capsules = fast.stored(self(images, training=training))
        activations = fast.stored(length(capsules))
        wins, errors = self.reconstruct(capsules, sources, training, **given)
        targets = losses.target_distribution(wins, ops.array(config.alpha, "float32"))  # Eq. 12
        uniform = config.prototype_weights == "uniform"
        weights = ops.ones_like(activations) if uniform else activations
        prototypes = losses.batch_prototypes(capsules, weights, config.epsilon)  # Eq. 17
        if not config.prototype_gradient:
            prototypes = ops.stop_gradient(prototypes)
        return Step(images, sources, capsules, activations, wins, errors, targets, prototypes)

    def loss_terms(self, step: Step, training: bool) -> dict[str, Tensor]:
        """Sections III-B3 to III-B6, each with its λ."""
        config, alpha = self.config, ops.array(self.config.alpha, "float32")
        if config.boost_loss:
            alpha *= ops.sum(step.wins * self.boost(training), axis=-1)
        reconstruction = losses.reconstruction_loss(step.errors, alpha)  # Eq. 10
        activation = losses.activation_loss(step.activations, step.targets)  # Eq. 11
        q = losses.soft_assignments(step.capsules, step.prototypes, config.epsilon)  # Eq. 15
        p = losses.sharpened(q if config.target_gradient else ops.stop_gradient(q))  # Eq. 16
        clustering = losses.clustering_loss(p, q, config.clustering_reduction)  # Eq. 14
        similarity = losses.similarity_loss(  # Eq. 20
            step.prototypes, config.similarity_reduction, config.epsilon
        )
        pixels = step.sources.shape[-1] if config.pixel_reduction == "mean" else 1
        capsules = config.num_clusters if config.capsule_reduction == "mean" else 1
        return {
            "reconstruction_loss": config.lambda_reconstruction * reconstruction / pixels,
            "activation_loss": config.lambda_activation * activation / capsules,
            "clustering_loss": config.lambda_clustering * clustering / capsules,
            "similarity_loss": config.lambda_similarity * similarity,
        }

    def rebalance(self, step: Step) -> dict[str, Tensor]:
        """Section III-B7: moves the boost logits. Returns the mean ranks, by name."""
        ranks = boosting.mean_ranks(step.targets)  # Eq. 22
        if self.config.boosting:
            tolerance = self.config.boost_tolerance
            self.boost_logits.assign(boosting.updated_logits(self.boost_logits, ranks, tolerance))
        return {f"mean_rank_{i}": rank for i, rank in enumerate(ops.unstack(ranks))}

    def train_step(self, data: Any) -> dict[str, Tensor]:
        images, sources = self.sample(data, training=True)
        with tf.GradientTape() as tape:
            step = self.forward(images, sources, training=True)
            terms = self.with_total(self.loss_terms(step, training=True), step)
        self.descend(tape, terms["loss"])
        return self.log(terms | self.rebalance(step), images)

    def test_step(self, data: Any) -> dict[str, Tensor]:
        step = self.forward(*self.sample(data, training=False), training=False)
        return self.log(self.with_total(self.loss_terms(step, training=False), step), step.images)

    def adapt(self, images: Any) -> None:
        """Fits the initial weights to some images. It leaves a model that has trained as it is."""
        initial_weights.fit(self, np.asarray(self.as_images(np.asarray(images))))

    def fit(self, x: Any = None, *args: Any, **kwargs: Any) -> Any:
        """As in Keras, after `adapt` on a sample of `x`."""
        size = initial_weights.sample_size(self.config)
        if (images := initial_weights.sample_of(x, size)) is not None:
            self.adapt(images)
        return super().fit(x, *args, **kwargs)

    def logits(self, capsules: Tensor) -> Tensor:
        """Those [B, m] whose softmax training fits: in Eq. 11, the activations."""
        return length(capsules)

    def settled(self, pixels: np.ndarray) -> np.ndarray:
        """Each stored image's cluster [N], or −1 where Eq. 25 decides: in the paper, always."""
        return np.full(len(pixels), -1)
