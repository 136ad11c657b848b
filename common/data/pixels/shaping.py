"""Brings images [count, H, W, C] of 8 or 16 bits to one size and one number of channels."""

import numpy as np
from PIL import Image

LUMA = np.array([0.299, 0.587, 0.114])  # ITU-R BT.601


def _opaque(images: np.ndarray) -> np.ndarray:
    """Lays images on white, or on black where white would hide all that they show."""
    top = np.iinfo(images.dtype).max
    colours, alpha = images[..., :3], images[..., 3:]
    if alpha.min() == top:
        return colours
    each = {"axis": (1, 2, 3), "keepdims": True}
    white_ink = ((colours == top) | (alpha == 0)).all(**each) & alpha.any(**each)  # type: ignore[call-overload]
    share = np.divide(alpha, top, dtype=np.float32)
    return np.rint(colours * share + top * (1 - share) * ~white_ink).astype(images.dtype)


def _resized(images: np.ndarray, height: int, width: int) -> np.ndarray:
    planes = np.moveaxis(images, -1, 1).reshape(-1, *images.shape[1:3])
    resized = [
        Image.fromarray(p).resize((width, height), Image.Resampling.BILINEAR) for p in planes
    ]
    return np.moveaxis(np.array(resized).reshape(len(images), -1, height, width), 1, -1)


def conform(images: np.ndarray, shape: tuple[int, ...]) -> np.ndarray:
    """Opaque images that broadcast to `shape`: grey ones keep their one channel."""
    height, width, channels = shape
    if images.shape[3] == 4:
        images = _opaque(images)
    if images.shape[1:3] != (height, width):
        images = _resized(images, height, width)
    if images.shape[3] > channels:
        images = np.rint(images @ LUMA)[..., None].astype(images.dtype)
    return images
