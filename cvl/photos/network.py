"""CVL on vectors: the paper's sampling, capsules and losses, between dense networks.

CV sampling draws a source for each feature, as it does for each pixel of an image.
"""

import dataclasses
import functools
import math
from collections.abc import Callable, Iterator, Mapping
from typing import Any

import keras
import numpy as np
from keras import initializers, layers
from scipy.special import softmax

from common.backend.xla import Tensor
from common.layers import DigitCaps, length, squash
from common.runs.record import History
from common.training import loop
from common.training.steps import Batched
from common.training.task import Task
from cvl.config import PaperConfig
from cvl.guided.training import cosine_rate
from cvl.model import CVL
from cvl.photos.config import VectorConfig
from cvl.photos.preparation import Preparation

XLA_STEPS = 3000  # These steps are so small that it takes this many to repay their compilation.
SHARPNESS = 10.0  # Lengths below 1 need a factor to be decisive as logits.


def _dense(units: int, activation: str | None, seeds: Iterator[int], name: str) -> layers.Layer:
    initializer = initializers.GlorotUniform(next(seeds))
    return layers.Dense(units, activation, kernel_initializer=initializer, name=name)


def encoder(config: PaperConfig, image_shape: tuple[int, ...], seeds: Iterator[int]) -> keras.Model:
    """Eq. 6 with a dense stem, whose widths are the config's `filters`."""
    *hidden, primary = config.filters
    stack = [
        keras.Input(image_shape),
        *(_dense(units, "relu", seeds, f"stem{index}") for index, units in enumerate(hidden, 1)),
        _dense(primary, None, seeds, "primary_caps"),
        layers.Reshape((-1, config.primary_dim)),
        layers.Activation(squash),
        DigitCaps(
            config.num_clusters,
            config.capsule_dim,
            config.routings,
            kernel_initializer=initializers.RandomNormal(0.0, config.transform_std, next(seeds)),
            routing=config.routing,
            name="class_caps",
        ),
    ]
    return keras.Sequential(stack, name="encoder")


def decoder(config: PaperConfig, image_shape: tuple[int, ...], seeds: Iterator[int]) -> keras.Model:
    """Eq. 7 without the sigmoid, since features have signs."""
    stack = [
        keras.Input((config.capsule_dim,)),
        _dense(config.decoder_units, "relu", seeds, "hidden"),
        _dense(image_shape[-1], None, seeds, "features"),
    ]
    return keras.Sequential(stack, name="decoder")


@keras.saving.register_keras_serializable("variational_capsules")
class VectorCVL(CVL):
    """Maps points [B, D] of the grouping's space to capsules [B, m, v]."""

    config: VectorConfig
    config_type = VectorConfig
    make_encoder = staticmethod(encoder)
    make_decoder = staticmethod(decoder)
    input_rank = 1
    preparation: Preparation

    def adapt(self, images: Any) -> None:
        """Leaves the random weights as they are, because they suit centred points of one scale."""

    def logits(self, capsules: Tensor) -> Tensor:
        return SHARPNESS * length(capsules)

    @functools.cached_property
    def _encode(self) -> Batched:
        return Batched(self, 512)

    def capsules(self, points: np.ndarray) -> np.ndarray:
        return self._encode(points.astype(np.float32))

    def scores(self, points: np.ndarray) -> np.ndarray:
        """Returns the activation [N, m] of each cluster's capsule."""
        return np.linalg.norm(self.capsules(points), axis=-1)

    def probabilities(self, points: np.ndarray) -> np.ndarray:
        return softmax(SHARPNESS * self.scores(points), axis=1)

    def least_errors(self, points: np.ndarray) -> np.ndarray:
        """Returns the mean squared error [N] of each point's best reconstruction."""
        errors = Batched(lambda batch: self.errors(self(batch), batch), 512)(
            points.astype(np.float32)
        )
        return errors.min(axis=1) / points.shape[1]

    def fitted_state(self) -> dict[str, Any]:
        return self.preparation.to_json()

    def set_fitted_state(self, state: Mapping[str, Any]) -> None:
        self.preparation = Preparation.from_json(state)


class VectorTask(Task):
    """Trains on points [N, D], and on their `clusters` [N] if those are known."""

    config: VectorConfig
    start = 0  # Each start of the training draws other examples.

    def __init__(self, model: VectorCVL, points: np.ndarray, clusters: np.ndarray | None) -> None:
        config = model.config
        self._steps = math.ceil(max(len(points), config.min_epoch_size) / config.batch_size)
        super().__init__(model, xla=config.starts * config.epochs * self._steps >= XLA_STEPS)
        self._points, self._clusters = points.astype(np.float32), clusters
        model.compile(keras.optimizers.Adam(config.learning_rate))

    def examples(self, epoch: int) -> Iterator[dict[str, np.ndarray]]:
        """Yields the epoch's sources. Known clusters of any size are sampled equally often."""
        if not epoch:
            self._random = self.random(1, self.start)
        clusters, count = self._clusters, len(self._points)
        chances = np.ones(count) if clusters is None else 1 / np.bincount(clusters)[clusters]
        shape = self._steps * self.config.batch_size, len(self.config.alpha)
        rows = self._random.choice(count, shape, p=chances / chances.sum())  # [N, k]
        targets = {} if clusters is None else {"clusters": clusters[rows].astype(np.int32)}
        yield {"sources": self._points[rows], **targets}

    def learning_rate(self, history: History) -> float:
        return cosine_rate(self.config, len(history))


def train(
    config: VectorConfig,
    points: np.ndarray,
    clusters: np.ndarray | None = None,
    score: Callable[[np.ndarray], float] = lambda clusters: 0.0,
) -> tuple[VectorCVL, History]:
    """Trains from each of the config's starts, which share one traced step.

    It keeps the start that uses the most clusters, and among those the one whose clusters `score`
    highest. Without known `clusters`, the capsules are then sorted by their clusters' sizes.
    """
    model = VectorCVL(config, points.shape[1:])
    task, results = VectorTask(model, points, clusters), []
    model.optimizer.build(model.trainable_weights)
    untrained = [variable.numpy() for variable in model.optimizer.variables]
    for task.start in range(model.config.starts):
        if task.start:
            reseeded = dataclasses.replace(
                config, seed=int(task.random(2, task.start).integers(2**31))
            )
            model.set_weights(VectorCVL(reseeded, points.shape[1:]).get_weights())
            for variable, value in zip(model.optimizer.variables, untrained, strict=True):
                variable.assign(value)
        history = loop.fit(task)
        assigned = model.scores(points).argmax(axis=1)
        sizes = np.bincount(assigned, minlength=config.num_clusters)
        results.append(
            ((np.count_nonzero(sizes), score(assigned)), sizes, model.get_weights(), history)
        )
    _, sizes, weights, history = max(results, key=lambda result: result[0])
    best = VectorCVL(config, points.shape[1:])  # This copy has no optimizer.
    best.set_weights(weights)
    if clusters is None:
        capsules = best.encoder.layers[-1]
        capsules.set_transforms(capsules.get_transforms()[np.argsort(-sizes, kind="stable")])
    return best, history
