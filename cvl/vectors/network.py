"""CVL on vectors: the paper's sampling, capsules and losses, between dense networks.

CV sampling draws a source for each feature, as it does for each pixel of an image.
"""

import dataclasses
import functools
import math
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import keras
import numpy as np
from keras import initializers, layers
from scipy.special import softmax
from sklearn.metrics import silhouette_score

from common.data.tables.roles import Table
from common.graph import neighbours, sample
from common.graph.space import looks_like_embedding
from common.layers import DigitCaps, routing, squash
from common.runs.record import History
from common.training import loop
from common.training.steps import Batched
from common.training.task import Task
from cvl.config import PaperConfig
from cvl.model import CVL
from cvl.schedule import cosine_rate
from cvl.vectors.config import VectorConfig
from cvl.vectors.features import Features

XLA_STEPS = 3000  # These steps are so small that it takes this many to repay their compilation.
SHARPNESS = 10.0  # Lengths below 1 need a factor to be decisive as logits.
SILHOUETTE_POINTS = 2000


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
            routing=routing.of_config(config),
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


@keras.saving.register_keras_serializable("variational_capsules", "PaperVectorCVL")
class VectorCVL(CVL):
    """Maps points [B, D], which its `preparation` makes of rows, to capsules [B, m, v]."""

    config: VectorConfig
    config_type = VectorConfig
    make_encoder = staticmethod(encoder)
    make_decoder = staticmethod(decoder)
    input_rank = 1
    preparation: Features

    def adapt(self, images: Any) -> None:
        """Leaves the random weights as they are, because they suit centred points of one scale."""

    @functools.cached_property
    def _encode(self) -> Batched:
        return Batched(self, 512)

    def scores(self, points: np.ndarray) -> np.ndarray:
        """Returns the activation [N, m] of each cluster's capsule."""
        return np.linalg.norm(self._encode(points.astype(np.float32)), axis=-1)

    def probabilities(self, points: np.ndarray) -> np.ndarray:
        return softmax(SHARPNESS * self.scores(points), axis=1)

    def fitted_state(self) -> dict[str, Any]:
        return self.preparation.to_json()

    def set_fitted_state(self, state: Mapping[str, Any]) -> None:
        self.preparation = Features.from_json(state)


class VectorTask(Task):
    """Trains on points [N, D], each of which stands for `counts` [N] equal rows."""

    config: VectorConfig
    start = 0  # Each start of the training draws other examples.

    def __init__(self, model: VectorCVL, points: np.ndarray, counts: np.ndarray) -> None:
        config = model.config
        self._steps = math.ceil(max(len(points), config.min_epoch_size) / config.batch_size)
        super().__init__(model, xla=config.starts * config.epochs * self._steps >= XLA_STEPS)
        self._points, self._shares = points.astype(np.float32), counts / counts.sum()
        model.compile(keras.optimizers.Adam(config.learning_rate))

    def examples(self, epoch: int) -> Iterator[dict[str, np.ndarray]]:
        """Yields the sources [N, k, D] of the epoch's CV samples."""
        if not epoch:
            self._random = self.random(1, self.start)
        shape = self._steps * self.config.batch_size, len(self.config.alpha)
        rows = self._random.choice(len(self._points), shape, p=self._shares)  # [N, k]
        yield {"sources": self._points[rows]}

    def learning_rate(self, history: History) -> float:
        return cosine_rate(self.config, len(history))


def _silhouette(points: np.ndarray, clusters: np.ndarray) -> float:
    """Returns the mean silhouette of the first points, or 0 where it is not defined."""
    points, clusters = points[:SILHOUETTE_POINTS], clusters[:SILHOUETTE_POINTS]
    return silhouette_score(points, clusters) if 1 < len(set(clusters)) < len(points) else 0.0


def train(
    config: VectorConfig,
    points: np.ndarray,
    kind: type[VectorCVL] = VectorCVL,
    callbacks: Sequence = (),
    counts: np.ndarray | None = None,
) -> tuple[VectorCVL, History]:
    """Trains on points [N, D] from each of the config's starts, which share one traced step.

    It keeps the start that uses the most clusters, and among those the one with the highest
    silhouette. The capsules are then sorted by their clusters' sizes. Each point stands for
    `counts` [N] equal rows, or else for one.
    """
    model = VectorCVL(config, points.shape[1:])
    counts = np.ones(len(points)) if counts is None else counts
    task, results = VectorTask(model, points, counts), []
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
        history = loop.fit(task, callbacks=callbacks)
        assigned = model.scores(points).argmax(axis=1)
        sizes = np.bincount(assigned, counts, minlength=config.num_clusters)
        merit = np.count_nonzero(sizes), _silhouette(points, assigned)
        results.append((merit, sizes, model.get_weights(), history))
    _, sizes, weights, history = max(results, key=lambda result: result[0])
    best = kind(config, points.shape[1:])  # This copy has no optimizer.
    best.set_weights(weights)
    capsules = best.encoder.layers[-1]
    capsules.set_transforms(capsules.get_transforms()[np.argsort(-sizes, kind="stable")])
    return best, history


def fit(config: VectorConfig, table: Table, callbacks: Sequence = ()) -> tuple[VectorCVL, History]:
    """Scales the table's columns, and trains on a sample of its rows."""
    values = table.values
    originals = np.unique(neighbours.first_equal_rows(values))
    is_embedding = table.is_embedding or looks_like_embedding(values, table.columns)
    chosen = sample.of(values, originals, config.seed, config.num_clusters, is_embedding)
    space = chosen.space.for_network(chosen.points)
    points = space(values[chosen.rows])
    model, history = train(config.resolved(), points, callbacks=callbacks, counts=chosen.counts)
    model.preparation = Features(space, table.columns)
    return model, history
