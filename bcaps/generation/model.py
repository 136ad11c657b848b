"""B-Caps with a density over its latent space.

The density has one axis for each dimension of the expected z, and one more for the log of the
reconstruction error. An encoder gives even noise an ordinary z, so it takes the error to tell how
usual an image is. Without that last axis, the density is a Gaussian mixture of z alone.
"""

from collections.abc import Mapping
from typing import Any

import keras
import numpy as np
from keras import ops

from bcaps.generation.density import Density
from bcaps.model import BCaps
from common.backend.xla import Tensor
from common.errors import UserError

MOST_IMAGES = 10_000  # The density is fitted to at most this many images.
LEAST_ERROR = 1e-8


def fit_density(points: np.ndarray, seed: int) -> Density:
    """Fits points [N, L + 1]. All axes of z share one unit, so an unused axis stays narrow."""
    spread = np.sqrt(points[:, :-1].var(axis=0, dtype=float).mean()) or 1.0
    return Density.fit(points, seed, np.append(np.full(points.shape[1] - 1, spread), 1.0))


def sample_z(density: Density, count: int, random: np.random.RandomState) -> np.ndarray:
    """Samples latent vectors [count, L]."""
    return density.sample(count, random)[:, :-1].astype(np.float32)


@keras.saving.register_keras_serializable("variational_capsules", "BCaps")
class GenerativeBCaps(BCaps):
    """The paper's model, which also stores a density."""

    density: Density | None = None

    def density_points(self, images: Tensor) -> Tensor:
        """Maps images [B, H, W, C] to their points [B, L + 1] under the density."""
        z = self.encode(images)
        errors = ops.mean(ops.square(self.decode(z) - self.as_images(images)), axis=(1, 2, 3))
        return ops.concatenate([z, ops.log(errors + LEAST_ERROR)[:, None]], axis=1)

    def required_density(self) -> Density:
        if self.density is None:
            raise UserError(
                "this model has no density: call fit_density(X) with the images that it was "
                "trained on, and model_.save(FILE.keras) to keep it"
            )
        return self.density

    def fitted_state(self) -> dict[str, Any]:
        return super().fitted_state() | {"density": self.density and self.density.to_json()}

    def set_fitted_state(self, state: Mapping[str, Any]) -> None:
        super().set_fitted_state(state)
        self.density = Density.from_json(state["density"]) if state.get("density") else None
