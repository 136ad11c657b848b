"""The 1,797 digits of 8×8 pixels that come with scikit-learn."""

import numpy as np
from sklearn.datasets import load_digits

from common.data.images import Images

WHITE = 16


def read() -> tuple[Images, Images]:
    """Every fifth image is a test image."""
    digits = load_digits()
    pixels = np.round(digits.images[..., None] / WHITE * 65535).astype(np.uint16)
    images = Images(pixels, digits.target)
    held_out = np.arange(len(images)) % 5 == 4
    return images.take(~held_out), images.take(held_out)
