"""CVL for the trainer: its CV data set, its schedule and its scores (Section IV-A and IV-B)."""

import functools
import logging
import math
from collections.abc import Callable, Iterator
from typing import Any

import keras
import numpy as np
from keras import ops

from common.data.images import Dataset, to_bytes, to_unit
from common.layers import length
from common.runs.folder import RunFolder
from common.runs.record import History
from common.training.steps import Batched
from common.training.task import PROJECTED, SHOWN, Snapshot, Task
from cvl import initial_weights, recovery
from cvl.config import CVLConfig
from cvl.evaluation import metrics, scores
from cvl.model import CVL
from cvl.prototypes import Assignment

log = logging.getLogger(__name__)


def plateau_rate(config: CVLConfig, losses: list[float]) -> float:
    """The rate after epochs with these mean training losses, by `ReduceLROnPlateau`'s rule.

    Replaying the losses leaves no state to store for a resumed run.
    """
    rate, best, waited = config.learning_rate, math.inf, 0
    for loss in losses if config.plateau else ():
        if loss < best - config.plateau_min_delta:
            best, waited = loss, 0
        elif (waited := waited + 1) >= config.plateau_patience:
            rate, waited = rate * config.plateau_factor, 0
    return rate


class CVLTask(Task):
    model: CVL
    config: CVLConfig

    def __init__(
        self, model: CVL, data: Dataset, xla: bool = False, folder: RunFolder | None = None
    ) -> None:
        super().__init__(model, data, xla, folder)
        model.adapt(to_unit(data.train.pixels[: initial_weights.sample_size(self.config)]))
        model.compile(keras.optimizers.Adam(self.config.learning_rate))
        size = self.config.batch_size
        self._encode, self._decode = Batched(model, size, xla), Batched(model.decode, size)
        self._closest = Batched(lambda images: ops.argmin(model.errors(images), axis=1), size, xla)
        self._both_rules = Batched(
            lambda images: (length(model(images)), ops.argmin(model.errors(images), axis=1)), size
        )
        self._latest: dict[str, tuple[int, Any]] = {}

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
        """What a step needs of the training images in `rows` [B, k]."""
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

    def goes_on(self, epochs_done: int) -> bool:
        """Ours: past the last epoch too, while a capsule is stuck on the training images."""
        config, added = self.config, epochs_done - self.config.epochs
        if added < 0 or not (config.recovery_epochs and config.lambda_activation):
            return added < 0  # Without Eq. 11, nothing would bring a capsule back.
        pixels = self.data.train.pixels[: initial_weights.sample_size(config)]
        activations, closest = self._both_rules(pixels)
        if not (stuck := recovery.stuck_capsules(activations, closest)):
            return False
        problem = f"Capsule {stuck[0]} is long for nearly every image, and takes those of others"
        if added < config.recovery_epochs:
            log.info("%s: adding an epoch", problem)
            return True
        log.warning("%s. Try another seed, or more recovery_epochs", problem)
        return False

    def _once_a_step(self, name: str, compute: Callable[[np.ndarray], Any]) -> Any:
        """Of the test set under the current weights, computed once for all its readers."""
        step = int(self.model.optimizer.iterations.numpy())
        if name not in self._latest or self._latest[name][0] != step:
            self._latest[name] = step, compute(self.data.test.pixels)
        return self._latest[name][1]

    def assignment(self) -> Assignment:
        def compute(pixels: np.ndarray) -> Assignment:
            weights = self.config.prototype_weights
            return Assignment.of(self._encode.parts(pixels), self._settled, weights)

        return self._once_a_step("assignment", compute)

    def closest(self) -> np.ndarray:
        """The paper's second rule: the capsule [N] that reconstructs each image best."""
        return self._once_a_step("closest", self._closest)

    @functools.cached_property
    def _settled(self) -> np.ndarray:
        return self.model.settled(self.data.test.pixels)

    def rules(self) -> dict[str, np.ndarray]:
        """The test images' clusters, by each rule that the history follows."""
        return {"activation": self.assignment().clusters, "reconstruction": self.closest()}

    def monitor(self) -> dict[str, float]:
        logits = self.model.boost_logits.numpy()
        found = {f"boost_logit_{i}": float(logit) for i, logit in enumerate(logits)}
        if (labels := self.data.test.labels) is not None:
            for rule, clusters in self.rules().items():
                found[f"test_accuracy_{rule}"] = scores.accuracy(labels, clusters)
        return found

    def snapshot(self, whole: bool) -> Snapshot:
        found, test = self.assignment(), self.data.test
        scalars = {f"cluster_size/{i}": float(size) for i, size in enumerate(found.sizes)}
        if test.labels is not None:
            scalars |= {
                f"test/{k}": v for k, v in scores.overlap(test.labels, found.clusters).items()
            }
        lengths = np.sort(found.activations[:PROJECTED], axis=1)
        histograms = {"activations/winning": lengths[:, -1], "activations/losing": lengths[:, :-1]}
        pictures = {}
        if whole:
            pairs = [to_unit(test.pixels[:SHOWN]), self._decode(found.winning[:SHOWN])]
            pictures["reconstructions"] = to_bytes(np.stack(pairs))
            pictures["prototypes"] = metrics.decoded_prototypes(found, self._decode)
        shown = found.winning[:PROJECTED], found.clusters[:PROJECTED]
        return Snapshot(scalars, histograms, pictures, *shown)

    def evaluate(self) -> tuple[dict[str, Any], dict[str, np.ndarray]]:
        return metrics.evaluate(
            self.config, self.data, self.assignment(), self.closest(), self._decode
        )
