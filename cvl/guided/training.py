"""The guided preset for the trainer: its partition, its schedule and its scores."""

import logging
from typing import Any

import numpy as np
from keras import ops

from common import files
from common.data.images import Dataset
from common.runs import migrate
from common.runs.checkpoint import Checkpoint
from common.runs.folder import RunFolder
from common.runs.record import History
from cvl.evaluation import scores
from cvl.guided import partition, warps
from cvl.guided.model import GuidedCVL
from cvl.presets import CVLConfig
from cvl.prototypes import Assignment
from cvl.schedule import cosine_rate
from cvl.training import CVLTask

log = logging.getLogger(__name__)

PARTITION = "partition.npz"


class GuidedTask(CVLTask):
    model: GuidedCVL
    config: CVLConfig

    def __init__(
        self, model: GuidedCVL, data: Dataset, xla: bool = False, folder: RunFolder | None = None
    ) -> None:
        super().__init__(model, data, xla, folder)
        self._backgrounds = warps.backgrounds(data.train.pixels)
        self.clusters = stored_partition(folder) if folder and folder.begun else self._partition()
        if folder:
            files.write_arrays(folder.path / PARTITION, {"clusters": self.clusters})
        model.remember(data.train.pixels, self.clusters)

    def _partition(self) -> np.ndarray:
        config, random, vectors = self.config, self.random(4), self.data.features
        log.info("Building the graph of %d images, and its partition", len(self.data.train))
        if vectors is None:
            return partition.of_images(self.data.train.pixels, config, random)
        return partition.of_vectors(vectors, config, random)

    def _sources(self, rows: np.ndarray) -> dict[str, np.ndarray]:
        guide = {"clusters": self.clusters[rows], "backgrounds": self._backgrounds[rows]}
        return super()._sources(rows) | guide

    def step(self, batch: dict[str, Any]) -> None:
        """Warps each source [B, k, H, W, C] at random, and takes CVL's step on the result."""
        sources, shape = batch["sources"], self.model.image_shape
        if self.config.warp:
            size = ops.shape(sources)[0], sources.shape[1], warps.AMOUNTS
            amounts = self.config.warp * (2 * self.model.draw(size, stream=2) - 1)
            warped = warps.warp(
                ops.reshape(sources, (-1, *shape)),
                ops.reshape(batch["backgrounds"], (-1, shape[2])),
                ops.reshape(amounts, (-1, warps.AMOUNTS)),
            )
            sources = ops.reshape(warped, (-1, *sources.shape[1:]))
        self.model.train_step(batch | {"sources": sources})

    def learning_rate(self, history: History) -> float:
        """Follows the cosine, unless the config asks for the paper's schedule."""
        if self.config.plateau:
            return super().learning_rate(history)
        return cosine_rate(self.config, len(history))

    def rules(self) -> dict[str, np.ndarray]:
        """Leaves out assignment by reconstruction, which would add a sixth to each epoch."""
        return {"activation": self.assignment().clusters}

    def evaluate(self) -> tuple[dict[str, Any], dict[str, np.ndarray]]:
        """Adds scores on the training images, which are all that the partition covers."""
        metrics, arrays = super().evaluate()
        parts = self._encode.parts(self.data.train.pixels)
        assigned = Assignment.of(parts, self.config.prototype_weights).clusters  # Without memory.
        metrics["partition_agreement"] = float(np.mean(assigned == self.clusters))
        if (labels := self.data.train.labels) is not None:
            metrics["train_accuracy_partition"] = scores.accuracy(labels, self.clusters)
            metrics["train_accuracy_activation"] = scores.accuracy(labels, assigned)
        return metrics, arrays


def stored_partition(folder: RunFolder) -> np.ndarray:
    """Returns the cluster [N] of each training image of a run that has begun."""
    if not (path := folder.path / PARTITION).exists():
        clusters = migrate.partition_in_checkpoint(Checkpoint.read(folder.checkpoint).arrays)
        if clusters is not None:
            return clusters
    return files.read_arrays(path)["clusters"]
