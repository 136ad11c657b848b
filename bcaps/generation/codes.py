"""The density that a model keeps: of each image's expected z, with the log of its MSE beside it.

An encoder gives even noise an ordinary z, so it takes the error to tell how usual an image is.
Without that last axis, the mixture is a Gaussian mixture of z alone.
"""

import numpy as np
from keras import ops

from bcaps.generation.density import Density
from bcaps.model import BCaps
from common.backend.xla import Tensor
from common.errors import UserError

NOTE = "density"
MOST_IMAGES = 10_000  # That it is fitted to.
LEAST_ERROR = 1e-8


def points(model: BCaps, images: Tensor) -> Tensor:
    """Where images [B, H, W, C] lie under the density: [B, L + 1]."""
    z = model.encode(images)
    errors = ops.mean(ops.square(model.decode(z) - images), axis=(1, 2, 3))
    return ops.concatenate([z, ops.log(errors + LEAST_ERROR)[:, None]], axis=1)


def fit(found: np.ndarray, seed: int) -> Density:
    """z has one unit for all its axes, so that an axis which the model ignores stays small."""
    spread = np.sqrt(found[:, :-1].var(axis=0, dtype=float).mean()) or 1.0
    return Density.fit(found, seed, np.append(np.full(found.shape[1] - 1, spread), 1.0))


def sample(density: Density, count: int, random: np.random.RandomState) -> np.ndarray:
    """z [count, L]."""
    return density.sample(count, random)[:, :-1].astype(np.float32)


def keep(model: BCaps, density: Density) -> None:
    model.notes[NOTE] = density.to_json()


def density_of(model: BCaps) -> Density:
    if NOTE not in model.notes:
        raise UserError(
            "this model has no density: call fit_density(X) with the images that it was trained "
            "on, and model_.save(FILE.keras) to keep it"
        )
    return Density.from_json(model.notes[NOTE])
