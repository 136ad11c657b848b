"""Trains CVL on points, from one start or from several."""

import dataclasses
import logging
import math
from collections.abc import Callable, Iterator

import keras
import numpy as np

from common.errors import UserError
from common.layers import length
from common.runs.record import History
from common.training.steps import Batched, Stepper
from cvl.guided.training import cosine_rate
from cvl.photos.config import VectorConfig
from cvl.photos.model import VectorCVL

log = logging.getLogger(__name__)

XLA_STEPS = 3000  # These steps are so small that it takes this many to repay their compilation.


def _examples(
    config: VectorConfig, points: np.ndarray, guide: np.ndarray | None, random: np.random.Generator
) -> Iterator[dict[str, np.ndarray]]:
    """Each epoch's CV data set. Under a guide, small clusters are drawn as often as large ones."""
    chances = np.ones(len(points)) if guide is None else 1 / np.bincount(guide)[guide]
    steps = math.ceil(max(len(points), config.min_epoch_size) / config.batch_size)
    for _ in range(config.epochs):
        shape = steps * config.batch_size, len(config.alpha)
        rows = random.choice(len(points), shape, p=chances / chances.sum())  # [N, k]
        clusters = {} if guide is None else {"clusters": guide[rows].astype(np.int32)}
        yield {"sources": points[rows][:, :, None, None], **clusters}


def _train(model: VectorCVL, stepper: Stepper, epochs: Iterator) -> History:
    history = []
    for epoch, examples in enumerate(epochs):
        rate = cosine_rate(model.config, epoch)
        model.optimizer.learning_rate.assign(rate)
        model.reset_metrics()
        stepper(examples)
        history.append({"epoch": epoch + 1, **model.running.to_floats(), "learning_rate": rate})
        if not math.isfinite(history[-1]["loss"]):
            raise UserError("the loss became non-finite: try a lower learning_rate")
    return history


def fit(
    config: VectorConfig,
    points: np.ndarray,
    guide: np.ndarray | None,
    score: Callable[[np.ndarray], float],
) -> tuple[VectorCVL, History]:
    """The start that uses the most clusters, and of those the one whose clusters `score` highest.

    Its capsules are in the order of their clusters' sizes. The starts share one traced step.
    """
    model = VectorCVL(config, points.shape[1:])
    config = model.config
    model.compile(keras.optimizers.Adam(config.learning_rate))
    model.optimizer.build(model.trainable_weights)
    fresh = [variable.numpy() for variable in model.optimizer.variables]
    examples = config.starts * config.epochs * max(len(points), config.min_epoch_size)
    stepper = Stepper(model, xla=examples >= XLA_STEPS * config.batch_size)
    assign, starts = Batched(lambda x: keras.ops.argmax(length(model(x)), 1), 512), []
    for start in range(config.starts):
        random = np.random.default_rng([config.seed, 1, start])
        if start:
            drawn = dataclasses.replace(config, seed=int(random.integers(2**31)))
            model.set_weights(VectorCVL(drawn, points.shape[1:]).get_weights())
            for variable, value in zip(model.optimizer.variables, fresh, strict=True):
                variable.assign(value)
        history = _train(model, stepper, _examples(config, points, guide, random))
        sizes = np.bincount(clusters := assign(points), minlength=config.num_clusters)
        merit = np.count_nonzero(sizes), score(clusters)
        log.info("Start %d of %d: %d clusters, silhouette %.3f", start + 1, config.starts, *merit)
        starts.append((merit, sizes, model.get_weights(), history))
    _, sizes, weights, history = max(starts, key=lambda start: start[0])
    model.set_weights(weights)
    capsules = model.encoder.layers[-1]
    capsules.set_transforms(capsules.get_transforms()[np.argsort(-sizes, kind="stable")])
    return model.bare(), history
