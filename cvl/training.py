"""CVL for the trainer: its CV data set, its schedule and its scores (Section IV-A and IV-B)."""

import functools
from collections.abc import Callable, Iterator
from typing import Any

import keras
import numpy as np
from keras import ops

from common.backend.xla import Tensor
from common.data.images import Dataset, to_bytes, to_unit
from common.runs.folder import RunFolder
from common.runs.record import History
from common.training.steps import Batched
from common.training.task import PROJECTED, SHOWN, ImageTask, Snapshot
from cvl import initial_weights
from cvl.config import PaperConfig
from cvl.evaluation import metrics, scores
from cvl.model import CVL
from cvl.prototypes import Assignment
from cvl.schedule import plateau_rate


class CVLTask(ImageTask):
    model: CVL
    config: PaperConfig

    def __init__(
        self, model: CVL, data: Dataset, xla: bool = False, folder: RunFolder | None = None
    ) -> None:
        super().__init__(model, data, xla, folder)
        model.adapt(to_unit(data.train.pixels[: initial_weights.sample_size(self.config)]))
        model.compile(keras.optimizers.Adam(self.config.learning_rate))
        size = self.config.batch_size
        self._encode, self._decode = Batched(model, size, xla), Batched(model.decode, size)
        self._closest = Batched(self._closest_in_batch, size, xla)
        self._latest: dict[str, tuple[int, Any]] = {}

    def _closest_in_batch(self, images: Tensor, capsules: Tensor) -> Tensor:
        return ops.argmin(self.model.errors(capsules, images), axis=1)

    def examples(self, epoch: int) -> Iterator[dict[str, np.ndarray]]:
        """Section IV-A: as many CV samples as training images. Each image is each source once."""
        count, fixed = len(self.data.train), self.config.cv_set == "fixed"
        random = self.random(2, 0 if fixed else epoch)
        partners = [random.permutation(count) for _ in self.config.alpha[1:]]
        sources = np.stack([np.arange(count), *partners], axis=1)  # [N, k]
        for rows in self.chunks(epoch):
            picks = {"picks": self._fixed_picks[rows]} if fixed else {}
            yield self._sources(sources[rows]) | picks

    def _sources(self, rows: np.ndarray) -> dict[str, np.ndarray]:
        """Returns what a step needs of the training images in `rows` [B, k]."""
        return {"sources": self.data.train.pixels[rows]}

    @functools.cached_property
    def _fixed_picks(self) -> np.ndarray:
        random, alpha = self.random(3), self.config.alpha
        picks = np.empty((len(self.data.train), *self.model.picks_shape), np.int16)
        for sample in picks:
            sample[...] = random.choice(len(alpha), sample.shape, p=alpha)
        return picks

    def learning_rate(self, history: History) -> float:
        return plateau_rate(self.config, [row["loss"] for row in history])

    def _once_a_step(self, name: str, compute: Callable[[np.ndarray], Any]) -> Any:
        """Computes something of the test set, at most once for the current weights."""
        step = int(self.model.optimizer.iterations.numpy())
        if name not in self._latest or self._latest[name][0] != step:
            self._latest[name] = step, compute(self.data.test.pixels)
        return self._latest[name][1]

    def _test_capsules(self) -> np.ndarray:
        return self._once_a_step("capsules", self._encode)

    def assignment(self) -> Assignment:
        def assign(pixels: np.ndarray) -> Assignment:
            return self.model.assign(pixels, lambda _: [self._test_capsules()])

        return self._once_a_step("assignment", assign)

    def closest(self) -> np.ndarray:
        """Returns the capsule [N] that reconstructs each test image best: the second rule."""
        return self._once_a_step("closest", lambda x: self._closest(x, self._test_capsules()))

    def rules(self) -> dict[str, np.ndarray]:
        """Returns the test images' clusters under each rule that the history records."""
        return {"activation": self.assignment().clusters, "reconstruction": self.closest()}

    def monitor(self) -> dict[str, float]:
        logits = self.model.boost_logits.numpy()
        row = {f"boost_logit_{i}": float(logit) for i, logit in enumerate(logits)}
        if (labels := self.data.test.labels) is not None:
            for rule, clusters in self.rules().items():
                row[f"test_accuracy_{rule}"] = scores.accuracy(labels, clusters)
        return row

    def finish(self) -> None:
        """Gives the model the hard prototypes (Eq. 24), or for an empty cluster the soft one."""
        found = self.assignment()
        self.model.prototypes = np.where(found.sizes[:, None] > 0, found.hard, found.soft)

    def forget_results(self) -> None:
        self._latest.clear()

    def _mixed_inputs(self) -> np.ndarray:
        """Returns a row of mixed training images, above a row for each of their sources."""
        images, sources, _ = self.model.sample(to_unit(self.data.train.pixels[:SHOWN]), False)
        rows = np.reshape(np.swapaxes(sources, 0, 1), (-1, *images.shape))
        return to_bytes(np.concatenate([np.asarray(images)[None], rows]))

    def snapshot(self, with_pictures: bool) -> Snapshot:
        assignment, test = self.assignment(), self.data.test
        scalars = {f"cluster_size/{i}": float(size) for i, size in enumerate(assignment.sizes)}
        if test.labels is not None:
            scalars |= {
                f"test/{k}": v for k, v in scores.overlap(test.labels, assignment.clusters).items()
            }
        lengths = np.sort(assignment.activations[:PROJECTED], axis=1)
        histograms = {"activations/winning": lengths[:, -1], "activations/losing": lengths[:, :-1]}
        pictures = {}
        if with_pictures:
            pairs = [to_unit(test.pixels[:SHOWN]), self._decode(assignment.winning[:SHOWN])]
            pictures["reconstructions"] = to_bytes(np.stack(pairs))
            pictures["mixed_inputs"] = self._mixed_inputs()
            pictures["prototypes"] = metrics.decoded_prototypes(assignment, self._decode)
        shown = assignment.winning[:PROJECTED], assignment.clusters[:PROJECTED]
        return Snapshot(scalars, histograms, pictures, *shown)

    def evaluate(self) -> tuple[dict[str, Any], dict[str, np.ndarray]]:
        return metrics.evaluate(
            self.config, self.data, self.assignment(), self.closest(), self._decode
        )
