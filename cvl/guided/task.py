"""The guided preset for the trainer: its partition, its schedule and its scores."""

import logging
import math
from typing import Any

import numpy as np
from keras import ops

from common.data.images import Dataset
from common.records import History
from common.steps import Batched
from common.vectors import length
from common.xla import Tensor
from cvl import scores
from cvl.config import CVLConfig
from cvl.guided import features, graph, partition, warps
from cvl.guided.model import GuidedCVL
from cvl.task import CVLTask

log = logging.getLogger(__name__)


class GuidedTask(CVLTask):
    model_type = GuidedCVL

    def __init__(self, config: CVLConfig, data: Dataset, xla: bool = False) -> None:
        super().__init__(config, data, xla)
        self._backgrounds = warps.backgrounds(data.train.pixels)
        self._assign = Batched(self._assign_batch, config.batch_size, xla)

    @property
    def clusters(self) -> np.ndarray:
        """Each training image's part of the graph [N]. It is cut once, and then checkpointed."""
        if not self.state:
            config, random, vectors = self.config, self.random(4), self.data.features
            log.info("Building the graph of %d images, and its partition", len(self.data.train))
            if vectors is None:
                assert config.graph_features
                vectors = features.of_images(self.data.train.pixels, config.graph_features, random)
            edges = graph.of_vectors(vectors, config.neighbours)
            self.state = [partition.of_graph(edges, config, random)]
        return self.state[0]

    def _sources(self, rows: np.ndarray) -> dict[str, np.ndarray]:
        guide = {"clusters": self.clusters[rows], "backgrounds": self._backgrounds[rows]}
        return super()._sources(rows) | guide

    def learning_rate(self, history: History) -> float:
        """Half a cosine down towards zero, unless the config asks for the paper's schedule."""
        if self.config.plateau:
            return super().learning_rate(history)
        turn = math.pi * len(history) / self.config.epochs
        return self.config.learning_rate * (1 + math.cos(turn)) / 2

    def _assign_batch(self, images: Tensor) -> Tensor:
        return ops.argmax(length(self.model(images)), axis=1)

    def _test_accuracies(self, labels: np.ndarray) -> dict[str, float]:
        """Decoding every capsule of every test image would add a sixth to an epoch."""
        return {"accuracy_activation": scores.accuracy(labels, self._assign(self.data.test.pixels))}

    def evaluate(self) -> tuple[dict[str, Any], dict[str, np.ndarray]]:
        """Adds scores on the training images, which are all that the partition covers."""
        metrics, arrays = super().evaluate()
        assigned = self._assign(self.data.train.pixels)
        metrics["partition_agreement"] = float(np.mean(assigned == self.clusters))
        if (labels := self.data.train.labels) is not None:
            metrics["train_accuracy_partition"] = scores.accuracy(labels, self.clusters)
            metrics["train_accuracy_activation"] = scores.accuracy(labels, assigned)
        return metrics, arrays
