"""Disturbs images with noise and with two attacks. It is ours, and in neither paper.

A strength is the noise's standard deviation, or the most by which an attack may change a pixel.
Pixels stay within [0, 1].
"""

import functools
from collections.abc import Callable, Iterator, Sequence

import numpy as np
from keras import ops

from common import backend
from common.backend.xla import Tensor
from common.training.steps import Batched

PGD_STEPS = 10
PGD_REACH = 2.5  # All its steps together can cover this many strengths (Madry et al., 2018).

# Maps disturbed images [B, H, W, C] and the clean ones' targets to the harm [B] that they do.
Harm = Callable[[Tensor, Tensor], Tensor]


def _direction(harm: Harm, images: Tensor, targets: Tensor) -> Tensor:
    """Returns the sign of the harm's gradient."""
    return ops.sign(backend.current().gradient(lambda x: harm(x, targets), images))


def disturbed(
    harm: Harm,
    images: np.ndarray,
    targets: np.ndarray,
    strengths: Sequence[float],
    random_start: bool = True,
) -> Iterator[tuple[str, float, np.ndarray]]:
    """Yields the name of each disturbance, its strength, and the images under it.

    The random numbers are fixed, so every model meets the same noise. FGSM takes its gradient at a
    `random_start` near each image, because the gradient at a clean image can be as uninformative as
    random signs (Tramèr et al., 2018).
    """
    direction, random = Batched(functools.partial(_direction, harm), 128), np.random.default_rng(0)
    normal = random.standard_normal(images.shape, np.float32)
    uniform = 2 * random.random(images.shape, np.float32) - 1
    at_clean = None if random_start else direction(images, targets)
    for strength in strengths:
        yield "noise", strength, np.clip(images + strength * normal, 0, 1)
        bounds = np.maximum(images - strength, 0), np.minimum(images + strength, 1)
        attacked = np.clip(images + strength * uniform, *bounds)
        # The fast gradient sign method takes one step (Goodfellow et al., 2015).
        steepest = direction(attacked, targets) if at_clean is None else at_clean
        yield "fgsm", strength, np.clip(images + strength * steepest, 0, 1)
        # Projected gradient descent takes several, from the random start.
        for _ in range(PGD_STEPS):
            step = PGD_REACH * strength / PGD_STEPS * direction(attacked, targets)
            attacked = np.clip(attacked + step, *bounds)
        yield "pgd", strength, attacked


def curves(
    harm: Harm,
    score: Callable[[np.ndarray], dict[str, float]],
    images: np.ndarray,
    targets: np.ndarray,
    strengths: Sequence[float],
    random_start: bool = True,
) -> list[dict]:
    """Returns a row of scores for each disturbance and strength, beginning with strength 0."""
    clean = score(images)
    rows = [{"disturbance": name, "strength": 0.0, **clean} for name in ("noise", "fgsm", "pgd")]
    for name, strength, changed in disturbed(harm, images, targets, strengths, random_start):
        rows.append({"disturbance": name, "strength": strength, **score(changed)})
    return rows
