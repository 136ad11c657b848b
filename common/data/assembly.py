"""Reads the input that a reader located into one array of pixels."""

import dataclasses
import functools
import math
from collections.abc import Sequence

import numpy as np

from common import files
from common.config import PUBLIC_DATA, Config
from common.data import damage, limits
from common.data.images import to_unit
from common.data.pixels import layout, scale, shaping
from common.data.pixels.layout import Layout
from common.data.readers.pictures import BadPicture
from common.data.stored import Input, Stored
from common.data.wording import in_words
from common.errors import ConfigError, UserError

DARK = 1 / 8  # Pictures that never get brighter than this were probably read on a wrong scale.
LEAST_DECODED = 256  # A JPEG is decoded at no less than this, or than twice its final size.


def layout_of(part: Stored, config: Config) -> Layout:
    if part.picture:
        return Layout(part.shape[1:], False, 3)
    with files.reading(part.origin):
        if part.dtype.kind not in "buif":
            raise ValueError(f"it holds values of type {part.dtype}, and pixels are numbers")
        if len(part.shape) < 2 or not math.prod(part.shape):
            raise ValueError(f"it holds no images, but an array of shape {part.shape}")
        arrangement = layout.of(part.shape[1:], config.image_shape, part.origin)
    limits.check_picture(arrangement.shape, part.origin)
    return arrangement


def layouts_of(source: Input, config: Config) -> list[Layout]:
    if not source.parts:
        raise UserError(f"{config.dataset} holds no images")
    return [layout_of(part, config) for part in source.parts]


def _mixed_sizes(*examples: tuple[str, tuple[int, ...]]) -> ConfigError:
    sizes = " and ".join(f"{origin} is {in_words(shape[:2])}" for origin, shape in examples)
    return ConfigError("image_size", f"must give one size for all images: {sizes}")


def _common_shape(
    parts: Sequence[Stored], layouts: Sequence[Layout], config: Config
) -> tuple[int, ...]:
    channels = min(3, max(each.shape[2] for each in layouts))
    if config.image_size:
        return *config.image_size, channels
    first = layouts[0].shape
    for part, each in zip(parts, layouts, strict=True):
        if each.shape[:2] != first[:2]:
            raise _mixed_sizes((parts[0].origin, first), (part.origin, each.shape))
    return *first[:2], channels


def _fill(
    pixels: np.ndarray, part: Stored, arrangement: Layout, white: float, resize: bool
) -> bool:
    """Reads a part into `pixels`. Returns False if they have too few bits for it."""
    start = 0
    with files.reading(part.origin):
        for block in part.blocks():
            arranged = arrangement.arrange(block, part.by_columns)
            images = scale.quantise(arranged, white, pixels.dtype.type)
            if images is None:
                return False
            if not resize and images.shape[1:3] != pixels.shape[1:3]:  # TFDS has no headers.
                examples = (0, pixels.shape[1:]), (start, images.shape[1:])
                raise _mixed_sizes(*((f"image {i} of {part.origin}", s) for i, s in examples))
            pixels[start : start + len(images)] = shaping.conform(images, pixels.shape[1:])
            start += len(images)
    return True


def _read_for_model(
    parts: Sequence[Stored],
    layouts: Sequence[Layout],
    whites: Sequence[float | None],
    shape: tuple[int, ...],
) -> np.ndarray:
    """Reads each image exactly as it would be read alone, so no result depends on the batch."""
    pixels: np.ndarray = np.empty((sum(part.shape[0] for part in parts), *shape), np.uint8)
    start = 0
    for part, arrangement, white in zip(parts, layouts, whites, strict=True):
        with files.reading(part.origin):
            blocks = (arrangement.arrange(block, part.by_columns) for block in part.blocks())
            for levels in (x for block in blocks for x in scale.each_on_its_own(block, white)):
                images = shaping.conform(np.asarray(levels), shape)
                if images.itemsize > pixels.itemsize:
                    pixels = pixels * np.uint16(257)
                if images.itemsize < pixels.itemsize:
                    images = images * np.uint16(257)
                pixels[start : start + len(images)] = images
                start += len(images)
    return pixels


def _is_grey(pixels: np.ndarray) -> bool:
    return all((image == image[..., :1]).all() for image in pixels)


def _read(
    parts: Sequence[Stored],
    layouts: Sequence[Layout],
    whites: Sequence[float],
    shape: tuple[int, ...],
    resize: bool,
) -> np.ndarray:
    """Reads a training set, in 8 bits if that loses nothing and otherwise in 16."""
    ends = np.cumsum([part.shape[0] for part in parts])
    for depth in (np.uint8, np.uint16):
        pixels = np.empty((ends[-1], *shape), depth)
        steps = zip(parts, layouts, whites, ends, strict=True)
        if all(_fill(pixels[end - p.shape[0] : end], p, a, w, resize) for p, a, w, end in steps):
            break
    return pixels


def pixels_of(
    source: Input,
    config: Config,
    shape: tuple[int, ...] | None,
    limited: bool,
    footprint: limits.Footprint | None = None,
    white: float | None = None,
) -> tuple[np.ndarray, float | None]:
    """Returns all images [count, H, W, C], and any inferred white. Adds to the source's notes.

    `shape` and `white` are those of a trained model. Otherwise the images and the config decide.
    """
    parts, layouts = source.parts, layouts_of(source, config)
    limits.check_count(count := sum(part.shape[0] for part in parts), config.dataset)
    target = shape or _common_shape(parts, layouts, config)
    if limited:
        limits.check_run(config.dataset, count, target, footprint, resizable=not shape)

    resize = bool(shape or config.image_size)
    if source.pictures:
        reduces = resize and config.reader_does("reduced_decoding")
        least = max(LEAST_DECODED, 2 * max(target[:2])) if reduces else None
        how = least, config.reader_omits or ()
        parts = [dataclasses.replace(p, blocks=functools.partial(p.blocks, *how)) for p in parts]
    try:
        shared = scale.shared_white(parts, config.pixel_max, white)
        whites = [config.pixel_max or scale.white_of_type(p.dtype) or shared or 1 for p in parts]
        if shape:
            known = [config.pixel_max or scale.white_of_type(p.dtype) or white for p in parts]
            pixels = _read_for_model(parts, layouts, known, target)
        else:
            pixels = _read(parts, layouts, whites, target, resize)
    except BadPicture:
        damage.sift(source, config)  # It names the other bad files too.
        raise
    # The channels of a picture file say how it was saved, and no more.
    if source.pictures and not shape and target[2] == 3 and _is_grey(pixels):
        pixels = pixels[..., :1].copy()

    listed = " or ".join(f"{each:g}" for each in sorted(set(whites)))
    size = f"{len(pixels):,} images as {in_words(pixels.shape[1:])}"
    scale_note = "" if config.dataset in PUBLIC_DATA else f"; the value {listed} is white"
    source.notes.append(f"Read {size} from {config.dataset}{scale_note}")
    if 0 < (brightest := float(to_unit(pixels.max(keepdims=True)).item())) < DARK:
        source.warnings.append(
            f"No pixel is over {brightest:.1%} of white, which is {listed}. "
            "If that is wrong, set pixel_max"
        )
    return pixels, None if config.pixel_max else shared
