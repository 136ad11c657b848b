"""CVL for the trainer: its CV data set, its schedule and its scores."""

import functools
from collections.abc import Iterator
from typing import Any, ClassVar

import keras
import numpy as np
from matplotlib.figure import Figure

from common.data.images import Dataset, to_bytes, to_unit
from common.pages.explorer import Space
from common.pages.gallery import Section
from common.records import History, Record
from common.steps import Batched
from common.task import Task
from common.xla import Tensor
from cvl import evaluate, figures, prototypes, schedule, start, views
from cvl.config import CVLConfig
from cvl.model import CVL

SHOWN = 16  # Test images whose reconstructions TensorBoard shows.


class CVLTask(Task):
    model: CVL
    config: CVLConfig
    model_type: ClassVar[type[CVL]] = CVL

    def __init__(self, config: CVLConfig, data: Dataset, xla: bool = False) -> None:
        super().__init__(self.model_type(config, data.train.shape), data, xla)
        sample = to_unit(data.train.pixels[: start.SAMPLE])
        if config.encoder_start == "fitted":
            start.fit_encoder(self.model.encoder, sample)
        if config.decoder_start == "mean_image":
            start.fit_decoder(self.model.decoder, sample)
        self.model.compile(keras.optimizers.Adam(config.learning_rate))
        self._encode = Batched(self._encode_batch, config.batch_size, xla)
        self._decode = Batched(self.model.decode, config.batch_size)
        self._latest: tuple[int, evaluate.Encoded] | None = None

    def examples(self, epoch: int) -> Iterator[dict[str, np.ndarray]]:
        """Section IV-A: as many CV samples as training images. Each image is each source once."""
        pixels, fixed = self.data.train.pixels, self.config.cv_set == "fixed"
        random = self.random(2, 0 if fixed else epoch)
        partners = [random.permutation(len(pixels)) for _ in self.config.alpha[1:]]
        sources = np.stack([np.arange(len(pixels)), *partners], axis=1)  # [N, k]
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
        return schedule.learning_rate(self.config, [row["loss"] for row in history])

    def _encode_batch(self, images: Tensor) -> evaluate.Encoded:
        capsules = self.model(images)
        return evaluate.Encoded(capsules, self.model.errors(capsules, images))

    def _encoded(self) -> evaluate.Encoded:
        """The test set under the current weights, computed once for all its readers."""
        step = int(self.model.optimizer.iterations.numpy())
        if not self._latest or self._latest[0] != step:
            self._latest = step, self._encode(self.data.test.pixels)
        return self._latest[1]

    def _test_accuracies(self, labels: np.ndarray) -> dict[str, float]:
        return evaluate.accuracies(self._encoded(), labels)

    def monitor(self) -> dict[str, float]:
        logits = self.model.boost_logits.numpy()
        scores = {f"boost_logit_{i}": float(logit) for i, logit in enumerate(logits)}
        if (labels := self.data.test.labels) is not None:
            accuracies = self._test_accuracies(labels)
            scores |= {f"test_{name}": value for name, value in accuracies.items()}
        return scores

    def pictures(self) -> dict[str, np.ndarray]:
        capsules = self._encoded().capsules
        originals = to_unit(self.data.test.pixels[:SHOWN])
        decoded = self._decode(prototypes.winning(capsules[:SHOWN]))
        return {
            "reconstructions": to_bytes(np.stack([originals, decoded])),
            "prototypes": evaluate.decoded_prototypes(self.config, capsules, self._decode),
        }

    def embeddings(self, count: int) -> np.ndarray:
        return prototypes.winning(self._encoded().capsules[:count])

    def evaluate(self) -> tuple[dict[str, Any], dict[str, np.ndarray]]:
        return evaluate.evaluate(self.config, self.data, self._encoded(), self._decode)

    def figures(self, run: Record) -> dict[str, Figure]:
        return figures.of_run(run)

    def gallery(self, run: Record) -> list[Section]:
        return views.sections(run, self.data, self._encoded().capsules)

    def space(self, run: Record) -> Space:
        return views.space(run, self.model, self._encoded().capsules)
