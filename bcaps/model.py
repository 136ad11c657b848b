"""B-Caps, or its baseline VAE, as a Keras model: the wiring of Fig. 1."""

import math
from collections.abc import Sequence
from typing import Any

import keras
import tensorflow as tf
from keras import ops

from bcaps import losses, networks
from bcaps.config import BCapsConfig
from bcaps.sampling import Sampler, standard_normal
from common import replicas
from common.layers import register
from common.model import CapsuleModel, weight_seeds
from common.xla import Tensor, barrier


@register
class BCaps(CapsuleModel):
    """The variational capsule encoder with its decoder.

    Calling it reconstructs images [B, H, W, C] from their expected z. `fit` takes images.
    """

    config: BCapsConfig
    config_type = BCapsConfig

    def __init__(
        self,
        config: BCapsConfig | None = None,
        image_shape: Sequence[int] = (28, 28, 1),
        **kwargs: Any,
    ) -> None:
        config = config or BCapsConfig()
        super().__init__(config, image_shape, ["loss", "reconstruction_loss", "kl_loss"], **kwargs)
        seeds = weight_seeds(config.seed)
        # The decoder draws first, so that under one seed both encoders start with the same one.
        self.decoder = networks.decoder(config, math.prod(image_shape), seeds)
        self.encoder = networks.encoder(config, math.prod(image_shape), seeds)
        self.sampler = Sampler(config, name="sampler")
        self.built = True

    def call(self, images: Tensor) -> Tensor:
        return self.decode(self.encode(images))

    def encode(self, images: Tensor, draws: Tensor = None) -> Tensor:
        """z [B, L] for standard normal `draws` [B, L], or its expectation without them."""
        mu, sigma = self.encoder(self._flatten(images), training=False)
        return self.sampler(mu, sigma, ops.zeros_like(mu) if draws is None else draws)

    def decode(self, z: Tensor) -> Tensor:
        """z [B, L] to images [B, H, W, C]."""
        flat = ops.cast(self.decoder(z, training=False), "float32")
        return ops.reshape(flat, (-1, *self.image_shape))

    def _flatten(self, images: Tensor) -> Tensor:
        return ops.reshape(ops.cast(images, "float32"), (-1, math.prod(self.image_shape)))

    def train_step(self, data: Any) -> dict[str, Tensor]:
        config = self.config
        images = barrier(self._flatten(keras.utils.unpack_x_y_sample_weight(data)[0]))
        count = ops.shape(images)[0]
        draws = barrier(standard_normal(self.draw((count, config.latent_dim))))
        with tf.GradientTape() as tape:
            mu, sigma = (ops.cast(x, "float32") for x in self.encoder(images, training=True))
            z = self.sampler(mu, sigma, draws, training=True)
            reconstructions = ops.cast(self.decoder(z, training=True), "float32")
            error = losses.reconstruction_loss(images, reconstructions, config.pixel_reduction)
            # Without its weight, nothing bounds σ, and 0 × exp(σ) could become NaN.
            kl = config.kl_weight * losses.kl_loss(mu, sigma) if config.kl_weight else 0.0
            loss = error + kl
        self.descend(tape, loss)
        terms = {"loss": loss, "reconstruction_loss": error, "kl_loss": kl}
        self.running.update_state(terms, replicas.batch_size(images))
        return self.running.result()
