"""What a model gives the trainer."""

import abc
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np

from common.data.images import Dataset
from common.model import CapsuleModel
from common.runs.folder import RunFolder
from common.runs.record import History

CHUNK_BYTES = 8 << 20  # About how many bytes of images go to the device at once.
SHOWN = 16  # Test images whose reconstructions TensorBoard shows.
PROJECTED = 2000  # Most test images in its projector.


class Snapshot(NamedTuple):
    """What TensorBoard shows of the test images, under the current weights."""

    scalars: dict[str, float]
    histograms: dict[str, np.ndarray]
    pictures: dict[str, np.ndarray]  # 8-bit [rows, columns, H, W, C].
    vectors: np.ndarray  # One for each of the first PROJECTED.
    clusters: np.ndarray | None = None


class Task(abc.ABC):
    """A model with its data. Every draw depends on the seed and the epoch alone.

    It compiles the model. `folder` is that of the run, where it has one.
    """

    def __init__(
        self, model: CapsuleModel, data: Dataset, xla: bool, folder: RunFolder | None
    ) -> None:
        self.model = model
        self.config = model.config
        self.data = data
        self.xla = xla
        self.folder = folder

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

    def goes_on(self, epochs_done: int) -> bool:
        """Whether another epoch follows."""
        return epochs_done < self.config.epochs

    def finish(self) -> None:  # noqa: B027
        """Completes the model after its last epoch, before it is stored."""

    @abc.abstractmethod
    def monitor(self) -> dict[str, float]:
        """What to add to the history after each epoch. Training never reads it."""

    @abc.abstractmethod
    def snapshot(self, whole: bool) -> Snapshot:
        """Only its scalars and histograms are read, unless it is to be `whole`."""

    @abc.abstractmethod
    def evaluate(self) -> tuple[dict[str, Any], dict[str, np.ndarray]]:
        """The metrics of the record, and the arrays that its figures draw."""
