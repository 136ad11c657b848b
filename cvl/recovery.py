"""Ours: finds a capsule that training has thrown to full length on every image.

Squash is flat there, so the capsule can need several epochs to come back. Meanwhile Eq. 25 gives
it images that other capsules draw better.
"""

import numpy as np

LONG = 0.8  # A length where squash has begun to flatten.
MOST = 0.9  # The share of the images on which a stuck capsule is that long.
TAKEN = 0.05  # The share that it takes from the others.


def stuck_capsules(activations: np.ndarray, closest: np.ndarray) -> list[int]:
    """From the lengths [N, m], and the capsule [N] that reconstructs each image best.

    The capsule of a very large cluster is not stuck, as it takes no images from others. If most
    capsules are always long, the settings have made them so, and waiting does not help.
    """
    images, count = activations.shape
    long = np.mean(activations > LONG, axis=0) >= MOST  # [m]
    if long.sum() > count / 2:
        return []
    longest, best = (np.bincount(x, minlength=count) for x in (activations.argmax(1), closest))
    return np.flatnonzero(long & (longest - best >= TAKEN * images)).tolist()
