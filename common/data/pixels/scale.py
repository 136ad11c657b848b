"""From stored values to levels of 8 or 16 bits, in which equal pictures are equal arrays."""

from collections.abc import Iterator, Sequence

import numpy as np

from common import files
from common.data.stored import Stored, strips
from common.errors import ConfigError, UserError

ROUNDING = 1e-5  # How far, as a share of white, arithmetic may have pushed a value out of range.
OVERSHOOT = (
    1.25  # Resizing or sharpening can push floats from 0 to 1 this far, and they are clipped.
)
SNAP = 0.13  # A float this near an 8-bit level is that level: three decimals come as near.


def white_of_type(dtype: np.dtype) -> float | None:
    """Returns the value of white, for the types that have one."""
    return {("b", 1): 1, ("u", 1): 255, ("u", 2): 65535}.get((dtype.kind, dtype.itemsize))


def _brightest(part: Stored) -> Iterator[float]:
    """Yields the largest value of each block. Refuses values that cannot be pixels."""
    start = 0
    with files.reading(part.origin):
        for block in part.blocks():
            rows = block.reshape(len(block), -1)
            low, high = rows.min(axis=1), rows.max(axis=1)
            if (bad := ~((low >= -ROUNDING) & np.isfinite(high))).any():
                row = bad.argmax()
                where = f" in image {start + row}" if part.shape[0] > 1 else ""
                what = "a negative pixel" if low[row] < 0 else "a pixel that is NaN or infinite"
                raise UserError(f"{part.origin} has {what}{where}: pixels run from 0 upwards")
            start += len(block)
            yield float(high.max())


def shared_white(
    parts: Sequence[Stored], pixel_max: float | None, trained: float | None = None
) -> float | None:
    """Returns the value of white for the parts whose type has none, if there are such parts.

    It is `pixel_max`, or else that of a `trained` model, or else 1 or 255 as the pixels require.
    """
    unknown = [part for part in parts if pixel_max or not white_of_type(part.dtype)]
    if not unknown:
        return None
    brightest, origin = max((max(_brightest(part)), part.origin) for part in unknown)
    fixed = pixel_max or trained
    for white in [fixed] if fixed else [1.0, 255.0]:
        if brightest <= white * (
            1 + ROUNDING if pixel_max else OVERSHOOT if white == 1 else 1 + ROUNDING
        ):
            return white
    problem = f"is {pixel_max:g}" if pixel_max else "must give the value of white"
    if trained and not pixel_max:
        problem += f", which was {trained:g} in training"
    raise ConfigError("pixel_max", f"{problem}: {origin} has pixels up to {brightest:g}")


def each_on_its_own(block: np.ndarray, white: float | None) -> Iterator[np.ndarray | None]:
    """Yields a block's images in 8 bits, and in 16 only those that need them.

    Each image decides that, and any unknown `white`, by its own pixels. So its batch cannot change
    it. Without a `white`, that is 1 for an image that stays near 1, and 255 for any other.
    """
    whites = np.array([white] if white else [])
    if not white:
        is_unit = block.reshape(len(block), -1).max(axis=1) <= OVERSHOOT
        whites = np.where(is_unit, 1.0, 255.0)
    if (whites == whites[0]).all() and (levels := quantise(block, whites[0], np.uint8)) is not None:
        yield levels
        return
    for image, own in zip(block[:, None], np.resize(whites, len(block)), strict=True):
        levels = quantise(image, own, np.uint8)
        yield quantise(image, own, np.uint16) if levels is None else levels


def quantise(block: np.ndarray, white: float, depth: type) -> np.ndarray | None:
    """Returns the block in levels of `depth`, or None if 8 bits would lose some of it."""
    top = np.iinfo(depth).max
    if block.dtype == depth and white == top:
        return block
    tolerance = SNAP if block.dtype.kind == "f" else 1e-6
    levels: np.ndarray = np.empty(block.shape, depth)
    for strip in strips(block):
        scaled = np.multiply(block[strip], top / white, dtype=np.float64).clip(0, top)
        levels[strip] = rounded = np.rint(scaled)
        if depth is np.uint8 and np.abs(scaled - rounded).max() > tolerance:
            return None
    return levels
