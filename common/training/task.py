"""A task tells the training loop what to train on, at which rate, and what to log."""

import abc
import functools
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import numpy as np

from common.data.images import Dataset
from common.model import CapsuleModel
from common.runs.folder import RunFolder
from common.runs.record import History
from common.training import steps

SHOWN = 16  # TensorBoard shows the reconstructions of this many test images.
PROJECTED = 2000  # Its projector holds at most this many.


class Task(abc.ABC):
    """A compiled model with its examples. Every random choice depends on the seed and the epoch."""

    def __init__(self, model: CapsuleModel, xla: bool) -> None:
        self.model = model
        self.config = model.config
        self.xla = xla

    def random(self, stream: int, epoch: int = 0) -> np.random.Generator:
        """Returns the generator for one purpose. Stream 0 belongs to the initial weights."""
        return np.random.default_rng([self.config.seed, stream, epoch])

    @abc.abstractmethod
    def examples(self, epoch: int) -> Iterator[Any]:
        """Yields the epoch's examples, many batches at a time."""

    def step(self, batch: Any) -> None:
        """Trains on one batch of examples."""
        self.model.train_step(batch)

    @functools.cached_property
    def stepper(self) -> Callable[[Any], None]:
        """Runs `step` on many batches. It is traced once for the task."""
        return steps.stepper(self.model, self.step, self.xla)

    def learning_rate(self, history: History) -> float:
        """Returns the rate for the epoch that follows `history`."""
        return self.config.learning_rate

    def monitor(self) -> dict[str, float]:
        """Returns the scores to add to the history after each epoch. Training never reads them."""
        return {}

    def forget_results(self) -> None:  # noqa: B027
        """Drops whatever was computed from the weights, because a callback may have set them."""

    def finish(self) -> None:  # noqa: B027
        """Completes the model after its last epoch, before it is stored."""


class Snapshot(NamedTuple):
    """What TensorBoard shows of the test images, under the current weights."""

    scalars: dict[str, float]
    histograms: dict[str, np.ndarray]
    pictures: dict[str, np.ndarray]  # Each is 8-bit, shaped [rows, columns, H, W, C].
    vectors: np.ndarray  # The projector shows one for each of the first PROJECTED images.
    clusters: np.ndarray | None = None


class ImageTask(Task):
    """A task that trains on images and is scored on images. It may have a run folder."""

    def __init__(
        self, model: CapsuleModel, data: Dataset, xla: bool, folder: RunFolder | None
    ) -> None:
        super().__init__(model, xla)
        self.data = data
        self.folder = folder

    def chunks(self, epoch: int) -> Iterator[np.ndarray]:
        """Yields the training rows in the epoch's order, some whole batches at a time."""
        train, size = self.data.train, self.config.batch_size
        random, passes = self.random(1, epoch), range(self.config.passes(len(train)))
        order = np.concatenate([random.permutation(len(train)) for _ in passes])
        chunk = size * max(1, steps.CHUNK_BYTES // (size * train.pixels[0].nbytes))
        return (order[start : start + chunk] for start in range(0, len(order), chunk))

    def examples(self, epoch: int) -> Iterator[Any]:
        return (self.data.train.pixels[rows] for rows in self.chunks(epoch))

    @abc.abstractmethod
    def snapshot(self, with_pictures: bool) -> Snapshot:
        """Returns what TensorBoard shows. Without pictures, the vectors are not read either."""

    @abc.abstractmethod
    def evaluate(self) -> tuple[dict[str, Any], dict[str, np.ndarray]]:
        """Returns the metrics of the record, and the arrays that its figures draw."""
