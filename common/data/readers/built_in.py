"""The data sets that we make: scikit-learn's digits, and altered copies of MNIST."""

import dataclasses
import zlib
from collections.abc import Callable

import numpy as np

from common.data.pixels import shaping
from common.data.stored import TEST, TRAIN, Input, Stored, in_memory

TINTED = (40, 56, 3)


def digits() -> Input:
    """Returns 1,797 images of 8×8, whose white is 16. Every fifth is a test image."""
    from sklearn.datasets import load_digits

    rows, labels = load_digits(return_X_y=True)
    parts = []
    for row, image in enumerate(np.round(rows / 16 * 65535).astype(np.uint16).reshape(-1, 1, 8, 8)):
        split = TEST if row % 5 == 4 else TRAIN
        parts.append(in_memory(image, "digits", split, (labels[row],), (str(row),)))
    return Input(parts)


def _inverted_transposed(images: np.ndarray) -> np.ndarray:
    return 255 - images.transpose(0, 2, 1, 3)


def _tinted(images: np.ndarray) -> np.ndarray:
    """Stretches each, and draws it in a random light colour on a random dark one.

    Its pixels seed its colours, so they depend neither on its label nor on its place.
    """
    shares = shaping.conform(images, TINTED) / np.float32(255)
    tinted = np.empty((len(images), *TINTED), np.uint8)
    for image, share, target in zip(images, shares, tinted, strict=True):
        random = np.random.default_rng(zlib.crc32(image.tobytes()))
        ground, ink = random.integers([[0], [128]], [[128], [256]], (2, 3)).astype(np.float32)
        target[...] = np.rint(ground + share * (ink - ground))
    return tinted


def _turned(images: np.ndarray) -> np.ndarray:
    """Turns each by up to 20°, shrinks it by 1.1 to 1.45, and moves it by up to 4 pixels.

    Its pixels seed the amounts, so they depend neither on its label nor on its place.
    """
    from scipy.ndimage import affine_transform

    turned, middle = np.empty_like(images), (np.array(images.shape[1:3]) - 1) / 2
    for image, target in zip(images[..., 0], turned[..., 0], strict=True):
        random = np.random.default_rng(zlib.crc32(image.tobytes()))
        angle, shrink, *shift = random.uniform([-0.35, 1.1, -4, -4], [0.35, 1.45, 4, 4])
        cos, sin = shrink * np.cos(angle), shrink * np.sin(angle)
        matrix = np.array([[cos, -sin], [sin, cos]])
        target[...] = affine_transform(image, matrix, middle - matrix @ (middle + shift), order=1)
    return turned


CHANGES: dict[str, Callable[[np.ndarray], np.ndarray]] = {
    "mnist_inverted_transposed": _inverted_transposed,
    "mnist_tinted": _tinted,
    "mnist_turned": _turned,
}


def altered(mnist: Input, name: str) -> Input:
    change = CHANGES[name]

    def changed(part: Stored) -> Stored:
        grey = (*part.shape[1:3], 1)
        return dataclasses.replace(
            part,
            shape=(part.shape[0], *change(np.zeros((1, *grey), np.uint8)).shape[1:]),
            blocks=lambda: (change(block.reshape(-1, *grey)) for block in part.blocks()),
        )

    return dataclasses.replace(mnist, parts=list(map(changed, mnist.parts)))
