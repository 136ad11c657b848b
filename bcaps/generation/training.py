"""The paper's training, which then fits the density. TensorBoard shows its samples."""

from typing import Any

import numpy as np

from bcaps.generation.density import Density
from bcaps.generation.model import MOST_IMAGES, GenerativeBCaps, fit_density, sample_z
from bcaps.training import BCapsTask
from common.data.images import to_bytes
from common.training.steps import Batched
from common.training.task import PROJECTED, SHOWN

ROWS = 4  # TensorBoard shows this many rows of samples.


class GenerativeTask(BCapsTask):
    model: GenerativeBCaps

    def __init__(self, *arguments: Any, **options: Any) -> None:
        super().__init__(*arguments, **options)
        self._points = Batched(self.model.density_points, self.config.batch_size)

    def _density(self, images: int) -> Density:
        """Fits a density to the first training images, which are in a random order."""
        return fit_density(self._points(self.data.train.pixels[:images]), self.config.seed)

    def pictures(self) -> dict[str, np.ndarray]:
        """Adds samples from a density of the current weights, which is fitted to fewer images."""
        z = sample_z(self._density(PROJECTED), ROWS * SHOWN, np.random.RandomState(0))
        images = to_bytes(np.array(self.model.decode(z)))
        return super().pictures() | {"samples": images.reshape(ROWS, SHOWN, *images.shape[1:])}

    def finish(self) -> None:
        super().finish()
        self.model.density = self._density(MOST_IMAGES)
