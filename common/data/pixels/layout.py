"""Which axes of an array are an image's height, width and channels."""

import math
from typing import NamedTuple

import numpy as np

from common.data.wording import in_words
from common.errors import ConfigError

CHANNELS = (1, 3, 4)  # Grey, colour, and colour with transparency.


class Layout(NamedTuple):
    shape: tuple[int, ...]  # Height, width, channels.
    channels_first: bool
    rank: int  # The axes of a stored image: 1 for a flat row.

    def arrange(self, block: np.ndarray, by_columns: bool = False) -> np.ndarray:
        """Converts stored images to [count, H, W, C]."""
        height, width, channels = self.shape
        if by_columns and self.rank == 1:
            return block.reshape(-1, channels, width, height).transpose(0, 3, 2, 1)
        if self.channels_first:
            return np.moveaxis(block.reshape(-1, channels, height, width), 1, -1)
        return block if block.ndim == 4 else block.reshape(-1, *self.shape)

    def restore(self, images: np.ndarray) -> np.ndarray:
        """Gives images [count, H, W, C] the axes that they were stored with."""
        if self.rank == 2:
            return images[..., 0]
        images = np.moveaxis(images, -1, 1) if self.channels_first else images
        return images.reshape(len(images), -1) if self.rank == 1 else images


def flat_shape(size: int, image_shape: tuple[int, ...] | None) -> tuple[int, ...] | None:
    """Returns the image that a row of `size` values holds, if any."""
    shape = image_shape or (math.isqrt(size),) * 2
    return shape if math.prod(shape) == size > 1 else None


def holds_image(size: int, image_shape: tuple[int, ...] | None, row_sizes: tuple[int, ...]) -> bool:
    return size in row_sizes or bool(flat_shape(size, image_shape))


def not_an_image(size: int, image_shape: tuple[int, ...] | None, origin: str) -> ConfigError:
    if image_shape:
        problem = f"is {in_words(image_shape)}, but the rows of {origin} hold {size} values"
    else:
        problem = f"must be given as H,W or H,W,C: the rows of {origin} hold {size} values, "
        problem += "which is no square image. If they are features, use capsules-cluster"
    return ConfigError("image_shape", problem)


def of(axes: tuple[int, ...], image_shape: tuple[int, ...] | None, origin: str) -> Layout:
    """Returns the layout of stored images, each with these axes."""
    rank = len(axes)
    if rank == 1:
        if not (shape := flat_shape(axes[0], image_shape)):
            raise not_an_image(axes[0], image_shape, origin)
        axes = shape
    elif rank == 2 and axes[1] == 3 and axes[0] >= 16 and axes != image_shape:
        raise ValueError(
            "it looks like one colour image: add a leading axis that counts the images"
        )
    if len(axes) == 2:
        return Layout((*axes, 1), False, rank)
    if len(axes) == 3:
        for channels in (CHANNELS[:2], CHANNELS):  # An axis of 4 is more often a small side.
            if axes[2] in channels:
                return Layout(axes, False, rank)
            if axes[0] in channels:
                return Layout((*axes[1:], axes[0]), True, rank)
    raise ValueError(
        f"each of its rows has the shape {axes}, and an image is flat, H×W, "
        "or has 1, 3 or 4 channels on its first or last axis"
    )
