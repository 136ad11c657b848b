"""B-Caps, or its baseline VAE, as a Keras model: Section III of the paper, wired as in Fig. 1."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import keras
from keras import ops

from bcaps import final_statistics, losses, networks
from bcaps.config import BCapsConfig
from bcaps.sampling import Sampler, standard_normal
from common.backend.xla import Tensor, computed_once
from common.model import CapsuleModel, Terms, keras_step, weight_seeds


class Step(NamedTuple):
    """The tensors of one training step. A function passed to `add_loss_term` receives them."""

    images: Tensor  # [B, H, W, C]
    mu: Tensor  # [B, L]
    sigma: Tensor  # [B, L]
    z: Tensor  # The sample [B, L] (Eq. 2, 4).
    reconstructions: Tensor  # [B, H, W, C]
    targets: Tensor  # What they should be: the images, unless `fit` was given others.


def loss_terms(config: BCapsConfig, step: Step) -> Terms:
    """The loss of Section II-C: the reconstruction error (Eq. 5), and Eq. 3."""
    error = losses.reconstruction_loss(step.targets, step.reconstructions, config.pixel_reduction)
    # Without its weight, nothing bounds σ, and 0 × exp(σ) could become NaN.
    weight = config.kl_weight
    kl = weight * losses.kl_loss(step.mu, step.sigma) if weight else ops.zeros(())
    return {"reconstruction_loss": error, "kl_loss": kl}


@keras.saving.register_keras_serializable("variational_capsules", "PaperBCaps")
class BCaps(CapsuleModel):
    """The variational capsule encoder with its decoder.

    Calling it reconstructs images [B, H, W, C] from their expected z. `fit` takes images, and
    may take target images too, as a denoising autoencoder does. It ignores class labels.

    Args:
        encoder: your own Keras model from images to the pair μ, σ, each [B, L].
        decoder: your own Keras model from z [B, L] to images, flat or not.

    >>> import numpy as np
    >>> model = BCaps(BCapsConfig(latent_dim=3), image_shape=(8, 8, 1))
    >>> z = model.encode(np.zeros((5, 8, 8, 1)))
    >>> tuple(z.shape), tuple(model.decode(z).shape)
    ((5, 3), (5, 8, 8, 1))
    """

    config: BCapsConfig
    config_type = BCapsConfig
    terms = ("reconstruction_loss", "kl_loss")

    def __init__(
        self,
        config: BCapsConfig | None = None,
        image_shape: Sequence[int] = (28, 28, 1),
        encoder: keras.Model | None = None,
        decoder: keras.Model | None = None,
        **kwargs: Any,
    ) -> None:
        super().__init__(config, image_shape, {"encoder": encoder, "decoder": decoder}, **kwargs)
        config, shape, seeds = self.config, self.image_shape, weight_seeds(self.config.seed)
        # The decoder takes its seeds first, so it starts the same with either encoder.
        self.decoder = decoder or networks.decoder(config, shape, seeds)
        self.encoder = encoder or networks.encoder(config, shape, seeds)
        self._check_network("encoder", shape, [(config.latent_dim,)] * 2)
        self._check_network("decoder", (config.latent_dim,), *([s] for s in self.image_forms))
        self.sampler = Sampler(config, name="sampler")
        self.built = True

    def moments(self, images: Tensor, training: bool = False) -> list[Tensor]:
        """Fig. 1a: μ and σ [B, L]. In B-Caps they are the lengths of two layers of capsules."""
        outputs = self.encoder(self.read(images), training=training)
        return [ops.cast(x, "float32") for x in outputs]

    def encode(self, images: Tensor, draws: Tensor = None) -> Tensor:
        """Returns z [B, L] for standard normal `draws` [B, L], or without them the expected z."""
        mu, sigma = self.moments(images)
        return self.sampler(mu, sigma, ops.zeros_like(mu) if draws is None else draws)

    @computed_once
    def decode(self, z: Tensor, training: bool = False) -> Tensor:
        """Fig. 1b: z [B, L] to images [B, H, W, C]."""
        return self.as_images(self.decoder(z, training=training))

    def call(self, images: Tensor) -> Tensor:
        return self.decode(self.encode(images))

    @computed_once
    def sample(self, images: Tensor, training: bool) -> tuple[Tensor, Tensor]:
        """Returns a batch's images [B, H, W, C], and standard normal numbers [B, L] for ε."""
        images = self.as_images(images)
        uniform = self.draw((ops.shape(images)[0], self.config.latent_dim), training=training)
        return images, standard_normal(uniform)

    def forward(self, data: Any, training: bool) -> Step:
        """Fig. 1: encodes a batch, samples z, and decodes it."""
        inputs, given = self.unpack(data)
        images, draws = self.sample(inputs, training)
        targets = images if given is None else self.as_images(given)
        mu, sigma = self.moments(images, training)
        z = self.sampler(mu, sigma, draws, training=training)  # Eq. 2 and 4
        return Step(images, mu, sigma, z, self.decode(z, training), targets)

    def objective(self, data: Any, training: bool) -> tuple[Terms, Step]:
        step = self.forward(data, training)
        return self.with_total(loss_terms(self.config, step), step), step

    @keras_step
    def train_step(self, data: Any) -> Terms:
        terms, step = self.descend(data)  # One step of the optimizer on `objective`.
        return self.log(terms, step.images)

    def fit(self, *args: Any, **kwargs: Any) -> Any:
        """Trains as Keras does, and then brings the stored batch statistics up to date."""
        if not self.config.final_statistics:
            return super().fit(*args, **kwargs)
        return final_statistics.after_keras_fit(self, super().fit, *args, **kwargs)
