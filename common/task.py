"""What a model gives the trainer."""

import abc
from collections.abc import Iterator
from typing import Any

import numpy as np
from matplotlib.figure import Figure

from common.data.images import Dataset
from common.model import CapsuleModel
from common.pages.explorer import Space
from common.pages.gallery import Section
from common.records import History, Record

CHUNK_BYTES = 8 << 20  # About how many bytes of images go to the device at once.


class Task(abc.ABC):
    """A compiled model with its data. Every draw depends on the seed and the epoch alone."""

    def __init__(self, model: CapsuleModel, data: Dataset, xla: bool) -> None:
        self.model = model
        self.config = model.config
        self.data = data
        self.xla = xla
        self.state: list[np.ndarray] = []  # What a checkpoint holds beside the variables.

    def random(self, stream: int, epoch: int = 0) -> np.random.Generator:
        """A generator for one purpose. Stream 0 belongs to the initial weights."""
        return np.random.default_rng([self.config.seed, stream, epoch])

    def chunks(self, epoch: int) -> Iterator[np.ndarray]:
        """The epoch's order of examples, cut after whole batches."""
        train, size = self.data.train, self.config.batch_size
        random, passes = self.random(1, epoch), range(self.config.passes(len(train)))
        order = np.concatenate([random.permutation(len(train)) for _ in passes])
        chunk = size * max(1, CHUNK_BYTES // (size * train.pixels[0].nbytes))
        return (order[start : start + chunk] for start in range(0, len(order), chunk))

    def examples(self, epoch: int) -> Iterator[Any]:
        """What `train_step` takes, many batches at a time."""
        return (self.data.train.pixels[rows] for rows in self.chunks(epoch))

    def learning_rate(self, history: History) -> float:
        """The rate for the epoch that follows `history`."""
        return self.config.learning_rate

    @abc.abstractmethod
    def monitor(self) -> dict[str, float]:
        """What to add to the history after each epoch. Training never reads it."""

    @abc.abstractmethod
    def pictures(self) -> dict[str, np.ndarray]:
        """Named 8-bit images [rows, columns, H, W, C] for TensorBoard."""

    @abc.abstractmethod
    def embeddings(self, count: int) -> np.ndarray:
        """A vector for each of the first test images, for TensorBoard's projector."""

    @abc.abstractmethod
    def evaluate(self) -> tuple[dict[str, Any], dict[str, np.ndarray]]:
        """The metrics of the record, and the arrays that its figures draw."""

    @abc.abstractmethod
    def figures(self, run: Record) -> dict[str, Figure]:
        """Those that one run can give."""

    @abc.abstractmethod
    def gallery(self, run: Record) -> list[Section]:
        """What gallery.html shows."""

    @abc.abstractmethod
    def space(self, run: Record) -> Space:
        """What explorer.html shows."""
