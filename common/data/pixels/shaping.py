"""Brings images [count, H, W, C] of 8 or 16 bits to one size and one number of channels."""

import numpy as np
from PIL import Image

from common.data.stored import strips

LUMA = np.array([0.299, 0.587, 0.114])  # ITU-R BT.601
FAINT = 0.12  # Ink that is on average this near to white cannot be seen on white.


def _opaque(images: np.ndarray) -> np.ndarray:
    """Lays images on white, or on black where white would hide what they show."""
    top = np.iinfo(images.dtype).max
    colours, alpha = images[..., :3], images[..., 3:]
    if alpha.min() == top:
        return colours
    each: dict = {"axis": (1, 2, 3), "keepdims": True}
    darkness = np.zeros((len(images), 1, 1, 1))
    for strip in strips(images):
        ink = 1 - colours[strip].min(axis=3, keepdims=True) / np.float32(top)
        darkness += (ink * alpha[strip]).sum(**each)
    white_ink = darkness < FAINT * alpha.sum(dtype=np.float64, **each)
    laid = np.empty(colours.shape, images.dtype)
    for strip in strips(images):
        share = np.divide(alpha[strip], top, dtype=np.float32)
        laid[strip] = np.rint(colours[strip] * share + top * (1 - share) * ~white_ink)
    return laid


def _resized(images: np.ndarray, height: int, width: int) -> np.ndarray:
    planes = (plane for image in np.moveaxis(images, -1, 1) for plane in image)
    resized = [
        Image.fromarray(p).resize((width, height), Image.Resampling.BILINEAR) for p in planes
    ]
    return np.moveaxis(np.array(resized).reshape(len(images), -1, height, width), 1, -1)


def conform(images: np.ndarray, shape: tuple[int, ...]) -> np.ndarray:
    """Returns opaque images that broadcast to `shape`: grey ones keep their one channel."""
    height, width, channels = shape
    if images.shape[3] == 4:
        images = _opaque(images)
    if images.shape[1:3] != (height, width):
        images = _resized(images, height, width)
    if images.shape[3] > channels:
        images = np.rint(images @ LUMA)[..., None].astype(images.dtype)
    return images
