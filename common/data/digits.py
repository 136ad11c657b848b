"""The 1,797 digits of 8×8 pixels that come with scikit-learn."""

import numpy as np
from sklearn.datasets import load_digits

from common.data.stored import TEST, TRAIN, Found, Stored, blocks_of

WHITE = 16


def find() -> Found:
    """Every fifth image is a test image."""
    digits = load_digits()
    pixels = np.round(digits.images[:, None] / WHITE * 65535).astype(np.uint16)
    splits = (TEST if row % 5 == 4 else TRAIN for row in range(len(pixels)))
    rows = enumerate(zip(pixels, splits, digits.target, strict=True))
    return Found(
        [
            Stored("digits", image.shape, image.dtype, blocks_of(image), split, (label,), (str(i),))
            for i, (image, split, label) in rows
        ]
    )
