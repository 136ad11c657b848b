"""The templates preset for the trainer: its schedule, its pictures and its scores."""

import logging
import math
from collections.abc import Iterator
from typing import Any

import keras
import numpy as np

from common.data.images import Dataset, to_bytes, to_unit
from common.runs.folder import RunFolder
from common.runs.record import History
from common.training.task import SHOWN, Snapshot
from cvl.evaluation import metrics
from cvl.presets import CVLConfig
from cvl.templates import fits, replacement, start
from cvl.templates.model import TemplateCVL
from cvl.training import CVLTask

log = logging.getLogger(__name__)

# Each is a share of the steps. The affine map works from the start.
THICKNESS_FROM = 0.05
BEND_FROM = 0.1
REPLACEMENT = 0.11, 0.7
CHUNK = 50  # The schedule moves on after this many steps.
LOOK_EVERY = 150  # Steps between two looks for idle capsules.


class TemplateTask(CVLTask):
    model: TemplateCVL
    config: CVLConfig

    def __init__(
        self, model: TemplateCVL, data: Dataset, xla: bool = False, folder: RunFolder | None = None
    ) -> None:
        model.adapt(to_unit(data.train.pixels[: start.SAMPLE]))
        super().__init__(model, data, xla, folder)
        # A copied capsule must adapt quickly, and one pixel of a template has a tiny gradient.
        model.compile(keras.optimizers.Adam(self.config.learning_rate, beta_2=0.99, epsilon=1e-9))
        self._replaces = self.config.replacement and replacement.is_possible(model)
        if self.config.replacement and not self._replaces:
            log.warning("Idle capsules stay, because your encoder does not end in DigitCaps")

    def chunks(self, epoch: int) -> Iterator[np.ndarray]:
        """Yields the epoch's rows, and before each chunk of them moves the schedule on."""
        order = np.concatenate(list(super().chunks(epoch)))[: self.config.max_epoch_size or None]
        size = self.config.batch_size
        steps = math.ceil(len(order) / size)
        for step in range(0, steps, CHUNK):
            self._prepare(epoch * steps + step, self.config.epochs * steps)
            yield order[step * size : (step + CHUNK) * size]

    def _prepare(self, step: int, steps: int) -> None:
        """Frees the parts of a pose that are due, and now and then replaces idle capsules."""
        model, config, done = self.model, self.config, step / steps
        model.templates.allow(done >= THICKNESS_FROM, config.bend and done >= BEND_FROM)
        if model.tally.numpy()[0].sum() >= LOOK_EVERY * config.batch_size * len(config.alpha):
            progress = (done - REPLACEMENT[0]) / (REPLACEMENT[1] - REPLACEMENT[0])
            if self._replaces and 0 <= progress < 1:
                replacement.replace_idle(model, progress, self.random(4, step))
            model.tally.assign(np.zeros(model.tally.shape, "float32"))

    def learning_rate(self, history: History) -> float:
        """Holds the rate for half of the epochs, and then lowers it along a line towards zero."""
        if self.config.plateau:
            return super().learning_rate(history)
        left = 1 - (len(history) + 0.5) / self.config.epochs
        return self.config.learning_rate * min(1.0, 2 * left)

    def rules(self) -> dict[str, np.ndarray]:
        """Leaves out assignment by reconstruction, which would add half to each epoch."""
        return {"activation": self.assignment().clusters}

    def snapshot(self, with_pictures: bool) -> Snapshot:
        """Shows the templates after every epoch."""
        seen = super().snapshot(with_pictures=False)
        seen.pictures["templates"] = to_bytes(self.model.templates.pictures()[None])
        if with_pictures:
            images = to_unit(self.data.test.pixels[:SHOWN])
            seen.pictures["reconstructions"] = to_bytes(fits.stages(self.model, images))
        return seen

    def evaluate(self) -> tuple[dict[str, Any], dict[str, np.ndarray]]:
        """Returns CVL's scores, and as pictures the templates and their fits to a few images."""
        scored, arrays = metrics.of_clusters(
            self.config, self.data, self.assignment(), self.closest()
        )
        images = to_unit(self.data.test.pixels[:SHOWN])
        return scored, arrays | {
            "prototype_images": to_bytes(self.model.templates.pictures()[None]),
            "fit_images": to_bytes(fits.stages(self.model, images)),
        }
