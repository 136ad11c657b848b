"""CVL on vectors: the paper's sampling, capsules and losses, between dense networks.

A vector of F features is an image of one pixel with F channels, each of which draws its own source.
"""

from collections.abc import Iterator, Sequence
from typing import Any

import keras
import tensorflow as tf
from keras import initializers, layers, ops

from common.backend.xla import Tensor
from common.layers import DigitCaps, length, squash
from common.layers.vectors import register
from cvl import fast, losses
from cvl.config import CVLConfig
from cvl.model import CVL
from cvl.photos.config import VectorConfig

SHARPNESS = 10.0  # Lengths below 1 need a factor to be decisive as logits.


def _dense(units: int, activation: str | None, seeds: Iterator[int], name: str) -> layers.Layer:
    initializer = initializers.GlorotUniform(next(seeds))
    return layers.Dense(units, activation, kernel_initializer=initializer, name=name)


def encoder(config: CVLConfig, image_shape: tuple[int, ...], seeds: Iterator[int]) -> keras.Model:
    """Eq. 6 with a dense stem, whose widths are the config's `filters`."""
    *hidden, primary = config.filters
    stack = [
        keras.Input(image_shape),
        layers.Flatten("channels_last"),
        *(_dense(units, "relu", seeds, f"stem{index}") for index, units in enumerate(hidden, 1)),
        _dense(primary, None, seeds, "primary_caps"),
        layers.Reshape((-1, config.primary_dim)),
        layers.Activation(squash),
        DigitCaps(
            config.num_clusters,
            config.capsule_dim,
            config.routings,
            kernel_initializer=initializers.RandomNormal(0.0, config.transform_std, next(seeds)),
            name="class_caps",
        ),
    ]
    return keras.Sequential(stack, name="encoder")


def decoder(config: CVLConfig, image_shape: tuple[int, ...], seeds: Iterator[int]) -> keras.Model:
    """Eq. 7 without the sigmoid, since features have signs."""
    stack = [
        keras.Input((config.capsule_dim,)),
        _dense(config.decoder_units, "relu", seeds, "hidden"),
        _dense(image_shape[-1], None, seeds, "features"),
    ]
    return keras.Sequential(stack, name="decoder")


class VectorCVL(CVL):
    """Maps centred vectors [B, F] to capsules [B, m, v].

    To guide it, a batch holds "clusters" [B, k] beside its "sources" [B, k, 1, 1, F].
    """

    config: VectorConfig
    make_encoder = staticmethod(encoder)
    make_decoder = staticmethod(decoder)
    terms = ("guide_loss", *CVL.terms)

    def __init__(self, config: VectorConfig, image_shape: Sequence[int], **kwargs: Any) -> None:
        super().__init__(config, (1, 1, image_shape[-1]), **kwargs)

    def adapt(self, images: Any) -> None:
        """Centred vectors of one scale suit the drawn weights."""

    def logits(self, capsules: Tensor) -> Tensor:
        return SHARPNESS * length(capsules)

    def reconstruct(
        self, capsules: Tensor, sources: Tensor, training: bool, members: Tensor = None
    ) -> tuple[Tensor, ...]:
        """Eq. 8, unless one-hot `members` [B, k, m] name the capsule of each source."""
        if members is None:
            decoded = ops.stop_gradient(self.decode_each(capsules, training))
            members = losses.winners(fast.squared_errors(decoded, sources), self.boost(training))
        decoded = self.decode_each(fast.picked(capsules, members), training)
        return members, fast.distances(decoded, sources)

    def train_step(self, data: Any) -> dict[str, Tensor]:
        if not isinstance(data, dict) or "clusters" not in data:
            return super().train_step(data)
        images, sources = self.sample(data, training=True)
        members = ops.one_hot(data["clusters"], self.config.num_clusters)  # [B, k, m]
        with tf.GradientTape() as tape:
            step = self.forward(images, sources, training=True, members=members)
            terms = {"guide_loss": losses.activation_loss(self.logits(step.capsules), step.targets)}
            terms = self.with_total(terms | self.loss_terms(step, training=True), step)
        self.descend(tape, terms["loss"])
        return self.log(terms | self.rebalance(step), images)


# A stored one bears CVL's name, so that importing that class is enough to open it.
keras.saving.register_keras_serializable("variational_capsules", "CVL")(VectorCVL)
register(CVL)
