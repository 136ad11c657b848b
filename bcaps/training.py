"""B-Caps for the trainer: its optimizer and its scores (Section IV-C)."""

import math
from typing import Any

import keras
import numpy as np
from keras import ops

from bcaps import final_statistics
from bcaps.config import BCapsConfig
from bcaps.evaluation import metrics, scores
from bcaps.evaluation.svm import SVM
from bcaps.model import BCaps
from common import keras_inputs, tuning
from common.backend.xla import Tensor, computed_once
from common.data.images import Dataset, to_bytes, to_unit
from common.runs.folder import RunFolder
from common.runs.record import History
from common.training.steps import Batched
from common.training.task import PROJECTED, SHOWN, ImageTask, Snapshot


class BCapsTask(ImageTask):
    model: BCaps
    config: BCapsConfig

    def __init__(
        self,
        model: BCaps,
        data: Dataset,
        xla: bool = False,
        folder: RunFolder | None = None,
        svm: SVM | None = None,
    ) -> None:
        super().__init__(model, data, xla, folder)
        config, self._svm = self.config, svm
        model.compile(keras.optimizers.Adam(config.learning_rate, amsgrad=config.amsgrad))
        # Each test image keeps one sample of the noise, so epochs can be compared.
        shape = (len(data.test), config.latent_dim)
        self._draws = self.random(2).standard_normal(shape, np.float32)
        self._reconstruct = Batched(self._reconstruct_batch, 2 * config.batch_size)
        self._errors = Batched(self._squared_errors, 2 * config.batch_size, xla)

    def learning_rate(self, history: History) -> float:
        return self.config.rate(len(self.data.train))

    def _reconstruct_batch(self, images: Tensor, draws: Tensor) -> metrics.Reconstructed:
        mu, sigma = self.model.moments(images)
        z = self.model.sampler(mu, sigma, draws)
        return metrics.Reconstructed(z, self.model.decode(z), mu, sigma)

    def _squared_errors(self, images: Tensor, draws: Tensor) -> Tensor:
        """The tuned form of `scores.mse`, times the pixels. No image leaves the device."""
        differences = self._reconstruct_batch(images, draws).images - images
        squares = computed_once(ops.square)(differences)
        return ops.sum(squares, (1, 2, 3))

    def _expected(self, count: int | None = None) -> metrics.Reconstructed:
        return self._reconstruct(self.data.test.pixels[:count], np.zeros_like(self._draws[:count]))

    def monitor(self) -> dict[str, float]:
        test = self.data.test
        # A short run saves a trace by using the function that it needs at its end anyway.
        if self.xla and tuning.unedited(scores.mse):
            errors = self._errors(test.pixels, self._draws) / math.prod(test.shape)
        else:
            images = self._reconstruct(test.pixels, self._draws).images
            errors = scores.mse(to_unit(test.pixels), images)
        return {"test_mse": float(errors.mean(dtype=np.float64))}

    def finish(self) -> None:
        if self.config.final_statistics:
            batches = keras_inputs.shuffled_batches(self.data.train.pixels, self.config.batch_size)
            final_statistics.measure(self.model, batches)

    def snapshot(self, with_pictures: bool) -> Snapshot:
        expected = self._expected(PROJECTED if with_pictures else 2 * self.config.batch_size)
        histograms = {"activations/mu": expected.mu, "activations/sigma": expected.sigma}
        return Snapshot({}, histograms, self.pictures() if with_pictures else {}, expected.z)

    def pictures(self) -> dict[str, np.ndarray]:
        pixels = self.data.test.pixels[:SHOWN]
        decoded = self._reconstruct(pixels, self._draws[:SHOWN]).images
        return {"reconstructions": to_bytes(np.stack([to_unit(pixels), decoded]))}

    def evaluate(self) -> tuple[dict[str, Any], dict[str, np.ndarray]]:
        sampled = self._reconstruct(self.data.test.pixels, self._draws)
        results, arrays = metrics.evaluate(
            self.config, self.data, sampled, self._expected(), self._svm
        )
        parameters = sum(math.prod(w.shape) for w in self.model.encoder.trainable_weights)
        return {"encoder_parameters": parameters, **results}, arrays
