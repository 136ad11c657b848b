"""The guided preset for the trainer: its partition, its schedule and its scores."""

import logging
import math
from typing import Any

import numpy as np

from common import files
from common.data.images import Dataset
from common.runs.checkpoint import Checkpoint
from common.runs.folder import RunFolder
from common.runs.record import History
from cvl.config import CVLConfig
from cvl.evaluation import scores
from cvl.guided import partition, warps
from cvl.guided.config import GuidedConfig
from cvl.guided.model import GuidedCVL
from cvl.training import CVLTask

log = logging.getLogger(__name__)

PARTITION = "partition.npz"


def cosine_rate(config: CVLConfig, epochs_done: int) -> float:
    """Half a cosine from the config's rate down towards zero."""
    return config.learning_rate * (1 + math.cos(math.pi * epochs_done / config.epochs)) / 2


class GuidedTask(CVLTask):
    model: GuidedCVL
    config: GuidedConfig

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

    def learning_rate(self, history: History) -> float:
        """The cosine, unless the config asks for the paper's schedule."""
        if self.config.plateau:
            return super().learning_rate(history)
        return cosine_rate(self.config, len(history))

    def rules(self) -> dict[str, np.ndarray]:
        """Decoding every capsule of every test image would add a sixth to an epoch."""
        return {"activation": self.assignment().clusters}

    def evaluate(self) -> tuple[dict[str, Any], dict[str, np.ndarray]]:
        """Adds scores on the training images, which are all that the partition covers."""
        metrics, arrays = super().evaluate()
        parts = self._encode.parts(self.data.train.pixels)
        assigned = np.concatenate([np.linalg.norm(x, axis=-1).argmax(axis=1) for x in parts])
        metrics["partition_agreement"] = float(np.mean(assigned == self.clusters))
        if (labels := self.data.train.labels) is not None:
            metrics["train_accuracy_partition"] = scores.accuracy(labels, self.clusters)
            metrics["train_accuracy_activation"] = scores.accuracy(labels, assigned)
        return metrics, arrays


def stored_partition(folder: RunFolder) -> np.ndarray:
    """Each training image's cluster [N]. Format 1 kept it as the last array of the checkpoint."""
    if not (path := folder.path / PARTITION).exists():
        *_, last = (arrays := Checkpoint.read(folder.checkpoint).arrays)
        if last.startswith("variable_"):
            return arrays[last]
    return files.read_arrays(path)["clusters"]
