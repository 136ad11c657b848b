"""Ours: how the error of B-Caps or its VAE grows under noise and attacks."""

from collections.abc import Sequence

import numpy as np
from keras import ops

from bcaps.model import BCaps
from common import attacks
from common.backend.xla import Tensor
from common.data.images import Images, to_unit
from common.training.steps import Batched


def curves(
    model: BCaps, test: Images, strengths: Sequence[float], random_start: bool = True
) -> list[dict]:
    """Scores the error between each clean image and the reconstruction of its disturbed copy.

    That is from the expected z, and the attacks raise the same error.
    """

    def errors(images: Tensor, clean: Tensor) -> Tensor:
        return ops.mean(ops.square(model(images) - clean), axis=(1, 2, 3))

    clean, all_errors = to_unit(test.pixels), Batched(errors, 128)

    def score(images: np.ndarray) -> dict[str, float]:
        return {"mse": float(all_errors(images, clean).mean(dtype=np.float64))}

    return attacks.curves(errors, score, clean, clean, strengths, random_start)
