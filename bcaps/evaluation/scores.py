"""MSE and SSIM (Eq. 5 and 6) of each pair of images [N, H, W, C] in [0, 1]."""

import numpy as np
from skimage.metrics import structural_similarity

WINDOW = 7
BLOCK_PIXELS = 1 << 15  # Images are scored in blocks that fit in a cache.


def _blocks(a: np.ndarray, b: np.ndarray) -> zip:
    starts = range(step := max(1, BLOCK_PIXELS // a[0].size), len(a), step)
    return zip(np.split(a, starts), np.split(b, starts), strict=True)


def mse(a: np.ndarray, b: np.ndarray) -> np.ndarray:
    """Eq. 5: [N]."""
    return np.concatenate([np.square(x - y).mean((1, 2, 3), float) for x, y in _blocks(a, b)])


def ssim(a: np.ndarray, b: np.ndarray, data_range: float = 1.0) -> np.ndarray:
    """Eq. 6 [N], averaged over uniform 7×7 windows and over channels.

    A smaller image gets the largest odd window that fits.
    """
    _, height, width, channels = a.shape
    edge = (min(WINDOW, height, width) - 1) // 2
    options = {"win_size": 2 * edge + 1, "use_sample_covariance": edge > 0, "channel_axis": 2}
    scores = []
    for pair in _blocks(a, b):  # One call takes a block as a tall image. Its seams are cut off.
        tall = (x.reshape(-1, width, channels).astype(float) for x in pair)
        local = structural_similarity(*tall, data_range=data_range, full=True, **options)[1]
        inside = local.reshape(pair[0].shape)[:, edge : height - edge, edge : width - edge]
        scores.append(inside.mean(axis=(1, 2, 3)))
    return np.concatenate(scores)
