"""Gives every image full contrast, and puts its ink in the middle at one size.

The *paper* is the colour of an image's border, and its *ink* is all that differs from that. The
ink's centre and radius have a closed form, which spares the encoder most of the search for a pose.
"""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from keras import ops

from common.backend.xla import Tensor, computed_once
from cvl.templates import warps

FAINT = 0.2  # Ink below this share of the strongest counts as noise on the paper.
STRIDES = 1 / 3, 2.0  # Framing enlarges an image at most thrice, and shrinks it at most by half.
MOST_BORDER = 64  # The paper's colour comes from at most this many pixels.
TINY = 1e-6


class Frame(NamedTuple):
    """Pixel p of a framed image, counted from its middle, shows point centre + stride · p."""

    centre: Tensor  # The row and column [B, 2] in the original image.
    stride: Tensor  # [B]


@computed_once
def at_full_contrast(images: Tensor) -> Tensor:
    """Stretches each image [B, H, W, C] to the range from 0 to 1."""
    low, high = (end(images, axis=(1, 2, 3), keepdims=True) for end in (ops.min, ops.max))
    return (images - low) / ops.maximum(high - low, TINY)


@computed_once
def paper_of(images: Tensor) -> Tensor:
    """Returns the median colour [B, 1, 1, C] on the border of each image [B, H, W, C]."""
    sides = images[:, 0], images[:, -1], images[:, :, 0], images[:, :, -1]
    border = ops.transpose(ops.concatenate(sides, axis=1), (0, 2, 1))
    border = border[..., :: math.ceil(border.shape[-1] / MOST_BORDER)]  # [B, C, n]
    # Counting the darker values is several times faster than XLA's sort.
    darker = ops.sum(ops.cast(border[..., None, :] < border[..., None], "float32"), axis=-1)
    return ops.max(ops.where(darker <= border.shape[-1] // 2, border, -1.0), axis=-1)[:, None, None]


@computed_once
def ink_of(images: Tensor) -> Tensor:
    """Returns how far each value [B, H, W, C] lies from the paper. An image's largest is 1."""
    ink = ops.abs(images - paper_of(images))
    return ink / ops.maximum(ops.max(ink, axis=(1, 2, 3), keepdims=True), TINY)


@computed_once
def moments(images: Tensor) -> tuple[Tensor, Tensor]:
    """Returns the centre [B, 2] of each image's ink, and its root mean square radius [B]."""
    mass = ops.square(ops.relu(ops.max(ink_of(images), axis=-1) - FAINT)) + TINY  # [B, H, W]
    centres, variance = [], 0.0
    for profile in (ops.sum(mass, axis=2), ops.sum(mass, axis=1)):
        shares = profile / ops.sum(profile, axis=1, keepdims=True)
        places = np.arange(profile.shape[1], dtype="float32")
        centres.append(ops.sum(shares * places, axis=1))
        variance += ops.sum(shares * ops.square(places - centres[-1][:, None]), axis=1)
    return ops.stack(centres, axis=1), ops.sqrt(variance)


def frame_of(images: Tensor, radius: Tensor) -> Frame:
    """Returns the frames in which the ink of each image [B, H, W, C] has this radius."""
    centre, own_radius = moments(images)
    return Frame(centre, ops.clip(own_radius / ops.maximum(radius, TINY), *STRIDES))


def whole(images: Tensor) -> Frame:
    """Returns the frames that leave images [B, H, W, C] as they are."""
    ones = ops.ones_like(images[:, 0, 0, 0])
    return Frame(ones[:, None] * (np.array(images.shape[1:3], "float32") - 1) / 2, ones)


@computed_once
def framed(images: Tensor, frame: Frame, places: Sequence[Tensor] | None = None) -> Tensor:
    """Resamples images [B, H, W, C] in their frames. Whatever comes into view is paper.

    With `places`, each pixel shows that row and column [B, H·W] of the frame, and not its own.
    """
    _, height, width, _ = images.shape
    places = list(warps.grid(height, width)) if places is None else places
    paper = paper_of(images)
    with_margin = ops.pad(images - paper, ((0, 0), (1, 1), (1, 1), (0, 0)))
    rows, columns = (
        1 + centre + frame.stride[:, None] * (place - (size - 1) / 2)
        for centre, place, size in zip(
            ops.split(frame.centre, 2, axis=1), places, (height, width), strict=True
        )
    )
    values = warps.sample(with_margin, ops.arange(ops.shape(images)[0]), rows, columns)
    return ops.reshape(ops.transpose(values, (0, 2, 1)), (-1, *images.shape[1:])) + paper
