"""MSE and SSIM (Eq. 5 and 6) of each pair of images [N, H, W, C] in [0, 1]."""

from collections.abc import Iterator, Sequence

import numpy as np

WINDOW = 7
K1, K2 = 0.01, 0.03
BLOCK_PIXELS = 1 << 16  # Images are scored in blocks that fit in a cache.


def _blocks(images: np.ndarray) -> Iterator[slice]:
    step = max(1, BLOCK_PIXELS // images[0].size)
    return (slice(start, start + step) for start in range(0, len(images), step))


def mse(a: np.ndarray, b: np.ndarray) -> np.ndarray:
    """Eq. 5: [N]."""
    errors = (np.square(a[rows] - b[rows]) for rows in _blocks(a))
    return np.concatenate([each.mean(axis=(1, 2, 3), dtype=np.float64) for each in errors])


def _window_means(size: int, window: int) -> np.ndarray:
    """The matrix [size, positions] that averages each window lying wholly inside the image."""
    offsets = np.arange(size)[:, None] - np.arange(size - window + 1)
    return ((offsets >= 0) & (offsets < window)) / window


def _ssim_block(a: np.ndarray, b: np.ndarray, data_ranges: Sequence[float]) -> np.ndarray:
    a, b = (np.moveaxis(x, -1, 1).astype(np.float64) for x in (a, b))  # [N, C, H, W]
    height, width = a.shape[2:]
    rows, columns = min(WINDOW, height), min(WINDOW, width)
    down, across = _window_means(height, rows).T, _window_means(width, columns)
    mean_a, mean_b, squares, products = (down @ x @ across for x in (a, b, a * a + b * b, a * b))
    both, each = mean_a * mean_b, mean_a**2 + mean_b**2
    unbiased = rows * columns / max(rows * columns - 1, 1)
    covariance, variances = unbiased * (products - both), unbiased * (squares - each)
    values = []
    for data_range in data_ranges:
        c1, c2 = (K1 * data_range) ** 2, (K2 * data_range) ** 2
        local = (2 * both + c1) * (2 * covariance + c2) / ((each + c1) * (variances + c2))
        values.append(local.mean(axis=(1, 2, 3)))
    return np.stack(values)


def ssim(a: np.ndarray, b: np.ndarray, data_ranges: Sequence[float] = (1.0,)) -> np.ndarray:
    """Eq. 6, averaged over uniform 7×7 windows and over channels: [data ranges, N].

    It equals scikit-image's `structural_similarity`. A smaller image is its own window.
    """
    return np.hstack([_ssim_block(a[rows], b[rows], data_ranges) for rows in _blocks(a)])
