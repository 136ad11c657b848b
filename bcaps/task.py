"""B-Caps for the trainer: its optimizer and its scores."""

import math
from typing import Any

import keras
import numpy as np
from keras import ops
from matplotlib.figure import Figure

from bcaps import evaluate, figures, views
from bcaps.config import BCapsConfig
from bcaps.model import BCaps
from bcaps.svm import SVM
from common.data.images import Dataset, to_bytes, to_unit
from common.pages.explorer import POINTS, Space
from common.pages.gallery import Section
from common.records import Record
from common.steps import Batched
from common.task import Task
from common.xla import Tensor, total

SHOWN = 16  # Test images whose reconstructions TensorBoard shows.


class BCapsTask(Task):
    model: BCaps
    config: BCapsConfig

    def __init__(
        self, config: BCapsConfig, data: Dataset, xla: bool = False, svm: SVM | None = None
    ) -> None:
        super().__init__(BCaps(config, data.train.shape), data, xla)
        self.model.compile(keras.optimizers.Adam(config.learning_rate, amsgrad=config.amsgrad))
        self._svm = svm
        # One draw for each test image, the same at every epoch.
        shape = (len(data.test), config.latent_dim)
        self._draws = self.random(2).standard_normal(shape, np.float32)
        self._reconstruct = Batched(self._reconstruct_batch, 2 * config.batch_size)
        self._errors = Batched(self._squared_errors, 2 * config.batch_size, xla)

    def _reconstruct_batch(self, images: Tensor, draws: Tensor) -> evaluate.Reconstructed:
        z = self.model.encode(images, draws)
        return evaluate.Reconstructed(z, self.model.decode(z))

    def _squared_errors(self, images: Tensor, draws: Tensor) -> Tensor:
        return total(ops.square(self._reconstruct_batch(images, draws).images - images), (1, 2, 3))

    def _expected(self, count: int | None = None) -> evaluate.Reconstructed:
        return self._reconstruct(self.data.test.pixels[:count], np.zeros_like(self._draws[:count]))

    def monitor(self) -> dict[str, float]:
        test = self.data.test
        if self.xla:
            errors = self._errors(test.pixels, self._draws)
        else:  # A short run saves a trace by using the function that it needs at its end anyway.
            images = self._reconstruct(test.pixels, self._draws).images
            errors = np.square(images - to_unit(test.pixels)).sum(axis=(1, 2, 3))
        return {"test_mse": float(errors.mean(dtype=np.float64)) / math.prod(test.shape)}

    def pictures(self) -> dict[str, np.ndarray]:
        pixels = self.data.test.pixels[:SHOWN]
        decoded = self._reconstruct(pixels, self._draws[:SHOWN]).images
        return {"reconstructions": to_bytes(np.stack([to_unit(pixels), decoded]))}

    def embeddings(self, count: int) -> np.ndarray:
        return self._expected(count).z

    def evaluate(self) -> tuple[dict[str, Any], dict[str, np.ndarray]]:
        sampled = self._reconstruct(self.data.test.pixels, self._draws)
        metrics, arrays = evaluate.evaluate(
            self.config, self.data, sampled, self._expected(), self._svm
        )
        parameters = sum(math.prod(w.shape) for w in self.model.encoder.trainable_weights)
        return {"encoder_parameters": parameters, **metrics}, arrays

    def figures(self, run: Record) -> dict[str, Figure]:
        return figures.of_run(run)

    def gallery(self, run: Record) -> list[Section]:
        return views.sections(self.data, self._expected())

    def space(self, run: Record) -> Space:
        return views.space(self.model, self.embeddings(POINTS))
