"""The paper's training, which then fits the density. TensorBoard shows its samples."""

import functools
from typing import Any

import numpy as np

from bcaps.generation import codes
from bcaps.generation.density import Density
from bcaps.training import BCapsTask
from common.data.images import to_bytes
from common.training.steps import Batched
from common.training.task import PROJECTED, SHOWN

ROWS = 4  # Of samples in TensorBoard.


class GenerativeTask(BCapsTask):
    def __init__(self, *arguments: Any, **options: Any) -> None:
        super().__init__(*arguments, **options)
        self._points = Batched(functools.partial(codes.points, self.model), self.config.batch_size)

    def _density(self, images: int) -> Density:
        """The training images are shuffled, so the first are a random sample."""
        return codes.fit(self._points(self.data.train.pixels[:images]), self.config.seed)

    def pictures(self) -> dict[str, np.ndarray]:
        """The samples come from a density of the current weights, fitted to fewer images."""
        z = codes.sample(self._density(PROJECTED), ROWS * SHOWN, np.random.RandomState(0))
        images = to_bytes(np.array(self.model.decode(z)))
        return super().pictures() | {"samples": images.reshape(ROWS, SHOWN, *images.shape[1:])}

    def finish(self) -> None:
        codes.keep(self.model, self._density(codes.MOST_IMAGES))
