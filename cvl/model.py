"""CVL as a Keras model: Section III of the paper, in the wiring of Fig. 2.

Sizes: B CV samples, k sources, m capsules of size v, d pixels.
"""

import math
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any, ClassVar, NamedTuple, Self

import keras
import numpy as np
from keras import ops

from common import keras_inputs, mixers, tuning
from common.backend import replicas
from common.backend.xla import Tensor, computed_once
from common.errors import UserError
from common.layers import length
from common.model import CapsuleModel, Terms, keras_step, weight_seeds
from cvl import boosting, initial_weights, losses, networks, sampling
from cvl.config import PaperConfig
from cvl.prototypes import Assignment


class Step(NamedTuple):
    """The tensors of one training step. A function passed to `add_loss_term` receives them."""

    images: Tensor  # The CV samples [B, H, W, C] (Eq. 2).
    sources: Tensor  # The images that they mix, flat [B, k, d].
    capsules: Tensor  # [B, m, v] (Eq. 6)
    activations: Tensor  # Their lengths [B, m].
    wins: Tensor  # The capsule that reconstructs each source, one-hot [B, k, m] (Eq. 8).
    errors: Tensor  # Its squared error [B, k].
    targets: Tensor  # [B, m] (Eq. 12)
    prototypes: Tensor  # [m, v] (Eq. 17)
    shares: Tensor  # α [k], or from a `mixer` each sample's own [B, k].
    boost: Tensor  # The factors [m] on the errors (Eq. 21).


def loss_terms(config: PaperConfig, step: Step) -> Terms:
    """The loss of Sections III-B3 to III-B6: its four terms, each with its λ."""
    alpha = step.shares
    if config.boost_loss:
        alpha = alpha * ops.sum(step.wins * step.boost, axis=-1)
    reconstruction = losses.reconstruction_loss(step.errors, alpha)  # Eq. 10
    activation = losses.activation_loss(step.activations, step.targets)  # Eq. 11
    q = losses.soft_assignments(step.capsules, step.prototypes, config.epsilon)  # Eq. 15
    p = losses.sharpened(q if config.target_gradient else ops.stop_gradient(q))  # Eq. 16
    clustering = losses.clustering_loss(p, q, config.clustering_reduction)  # Eq. 14
    floor = max(config.prototype_floor, config.epsilon)
    reduction = config.similarity_reduction
    similarity = losses.similarity_loss(step.prototypes, reduction, floor)  # Eq. 20
    pixels = step.sources.shape[-1] if config.pixel_reduction == "mean" else 1
    capsules = config.num_clusters if config.capsule_reduction == "mean" else 1
    return {
        "reconstruction_loss": config.lambda_reconstruction * reconstruction / pixels,
        "activation_loss": config.lambda_activation * activation / capsules,
        "clustering_loss": config.lambda_clustering * clustering / capsules,
        "similarity_loss": config.lambda_similarity * similarity,
    }


@keras.saving.register_keras_serializable("variational_capsules", "PaperCVL")
class CVL(CapsuleModel):
    """Class-Variational Learning. Calling it maps images [B, H, W, C] to capsules [B, m, v].

    `fit` and `evaluate` take images, and draw the other sources of each CV sample from the same
    batch. They also take {"sources": [B, k, H, W, C]}, with or without the "picks" of `mix`.

    Args:
        encoder: your own Keras model from images to capsules [B, m, v], no longer than 1.
        decoder: your own Keras model from single capsules [B, v] to images, flat or not.

    >>> model = CVL(image_shape=(8, 8, 1))
    >>> capsules = model(np.zeros((5, 8, 8, 1)))
    >>> tuple(capsules.shape), tuple(model.decode(capsules[:, 0]).shape)
    ((5, 10, 12), (5, 8, 8, 1))
    """

    config: PaperConfig
    config_type = PaperConfig
    prototypes: np.ndarray | None = None  # Each cluster's mean capsule [m, v], after our training.
    make_encoder = staticmethod(networks.encoder)
    make_decoder = staticmethod(networks.decoder)
    terms: ClassVar[tuple[str, ...]] = (
        "reconstruction_loss",
        "activation_loss",
        "clustering_loss",
        "similarity_loss",
    )

    def __init__(
        self,
        config: PaperConfig | None = None,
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
        self.mixer = mixers.BY_NAME.get(config.mixer)  # None is the paper's CV sampling.
        self.built = True

    @classmethod
    def extending(cls, model: Any) -> Self:
        extended = super().extending(model)
        extended.mixer = model.mixer
        return extended

    def without_targets(self, data: Any) -> Any:
        """Returns a batch's images. It ignores class labels, and refuses target images."""
        data, targets = self.unpack(data)
        if targets is not None:
            raise UserError("CVL reconstructs the images that it mixes, and takes no target images")
        return data

    @computed_once
    def sample(self, data: Any, training: bool) -> tuple[Tensor, Tensor, Tensor]:
        """Section III-B1: the CV samples [B, H, W, C], their flat sources [B, k, d], and α."""
        alpha, data = self.config.alpha, self.without_targets(data)
        if not isinstance(data, dict):
            uniform = self.draw((ops.shape(data)[0], len(alpha) - 1), 1, training)
            data = {"sources": sampling.with_partners(self.as_images(data), uniform)}
        sources, picks = keras_inputs.as_unit(data["sources"]), data.get("picks")
        flat = ops.reshape(sources, (-1, len(alpha), math.prod(self.image_shape)))
        if self.mixer:
            images, shares = self.mixer(sources, lambda shape: self.draw(shape, 0, training))
            return images, flat, shares
        if picks is None:
            uniform = self.draw((ops.shape(sources)[0], *self.picks_shape), 0, training)
            picks = sampling.multinoulli(uniform, alpha)  # Eq. 3
        return sampling.mix(sources, picks), flat, ops.array(alpha, "float32")  # Eq. 2

    @computed_once
    def call(self, images: Tensor, training: bool = False) -> Tensor:
        """Eq. 6: the class capsules [B, m, v]."""
        return ops.cast(self.encoder(self.read(images), training=training), "float32")

    def decode(self, capsules: Tensor, training: bool = False) -> Tensor:
        """Eq. 7: single capsules [B, v] to images [B, H, W, C]."""
        return self.as_images(self.decoder(capsules, training=training))

    def decode_each(self, capsules: Tensor, training: bool = False) -> Tensor:
        """Eq. 7 for all capsules [B, m, v]: flat images [B, m, d]."""
        _, count, size = capsules.shape
        images = self.decode(ops.reshape(capsules, (-1, size)), training)
        return ops.reshape(images, (-1, count, math.prod(self.image_shape)))

    def errors(self, capsules: Tensor, images: Tensor) -> Tensor:
        """Eq. 8 without mixing or boosting: each capsule's error [B, m] on its own image."""
        flat = ops.reshape(images, (-1, 1, math.prod(self.image_shape)))
        return losses.squared_errors(self.decode_each(capsules), flat)[:, 0]

    def boost(self, training: bool) -> Tensor:
        """Eq. 21: the factors [m] on the errors. Boosting is for training alone."""
        if training and self.config.boosting:
            return boosting.coefficients(self.boost_logits, self.config.epsilon)
        return ops.ones(self.boost_logits.shape, "float32")

    @tuning.tuned("cvl.fast:reconstruct")
    def reconstruct(self, capsules: Tensor, sources: Tensor, training: bool) -> tuple[Tensor, ...]:
        """Eq. 8: each source's winner, one-hot [B, k, m], and its unboosted error [B, k]."""
        errors = losses.squared_errors(self.decode_each(capsules, training), sources)  # [B, k, m]
        wins = losses.winners(errors, self.boost(training))
        return wins, ops.sum(wins * errors, axis=-1)

    @computed_once
    def activations(self, capsules: Tensor) -> Tensor:
        """Eq. 23: the length [B, m] of each capsule."""
        return length(capsules)

    def forward(self, data: Any, training: bool) -> Step:
        """Fig. 2: mixes a batch's images, encodes them, and lets the capsules compete."""
        samples = images, sources, _ = self.sample(data, training)  # Eq. 2 and 3
        capsules = self(images, training=training)  # Eq. 6
        wins, errors = self.reconstruct(capsules, sources, training)  # Eq. 7 and 8
        return self.step_of(samples, capsules, wins, errors, training)

    def step_of(
        self, samples: tuple, capsules: Tensor, wins: Tensor, errors: Tensor, training: bool
    ) -> Step:
        """Adds what follows from the capsules and the winners: the targets and the prototypes."""
        config, (images, sources, shares) = self.config, samples
        activations = self.activations(capsules)
        targets = losses.target_distribution(wins, shares)  # Eq. 12
        uniform = config.prototype_weights == "uniform"
        weights = ops.ones_like(activations) if uniform else activations
        prototypes = losses.batch_prototypes(capsules, weights, config.epsilon)  # Eq. 17
        if not config.prototype_gradient:
            prototypes = ops.stop_gradient(prototypes)
        boost = self.boost(training)
        return Step(
            images, sources, capsules, activations, wins, errors, targets, prototypes, shares, boost
        )

    def objective(self, data: Any, training: bool) -> tuple[Terms, Step]:
        step = self.forward(data, training)
        return self.with_total(loss_terms(self.config, step), step), step

    def rebalance(self, step: Step) -> dict[str, Tensor]:
        """Section III-B7: moves the boost logits. Returns the mean ranks, by name."""
        ranks = boosting.mean_ranks(step.targets)  # Eq. 22
        if self.config.boosting:
            tolerance = self.config.boost_tolerance
            self.boost_logits.assign(boosting.updated_logits(self.boost_logits, ranks, tolerance))
        return {f"mean_rank_{i}": rank for i, rank in enumerate(ops.unstack(ranks))}

    @keras_step
    def train_step(self, data: Any) -> Terms:
        terms, step = self.descend(data)  # One step of the optimizer on `objective`.
        return self.log(terms | self.rebalance(step), step.images)

    def assign(self, pixels: np.ndarray, encode: Callable[[np.ndarray], Iterable]) -> Assignment:
        """Eq. 23 to 26: the images' clusters. `encode` yields their capsules, some at a time."""
        return Assignment.of(encode(pixels), self.config.prototype_weights)

    def fitted_state(self) -> dict[str, Any]:
        prototypes = None if self.prototypes is None else self.prototypes.tolist()
        return super().fitted_state() | {"prototypes": prototypes}

    def set_fitted_state(self, state: Mapping[str, Any]) -> None:
        super().set_fitted_state(state)
        stored = state.get("prototypes")
        self.prototypes = None if stored is None else np.array(stored, np.float32)

    def adapt(self, images: Any) -> None:
        """Fits the initial weights to some images. It leaves a model that has trained as it is."""
        initial_weights.fit(self, np.asarray(self.read(np.asarray(images))))

    def fit(self, x: Any = None, *args: Any, **kwargs: Any) -> Any:
        """Calls `adapt` on a sample of `x`, and then trains as Keras does."""
        if self.config.preset != "paper":
            raise UserError(
                f"Keras's fit trains the paper's preset, and not {self.config.preset}: "
                "fit a CVLClusterer"
            )
        size = initial_weights.sample_size(self.config)
        if (images := keras_inputs.sample_of(x, size)) is not None:
            self.adapt(images)
        return super().fit(x, *args, **kwargs)
