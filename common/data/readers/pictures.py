"""Picture files, as a viewer shows them."""

import contextlib
import functools
import io
import struct
import warnings
from collections.abc import Collection, Iterable, Iterator
from pathlib import Path
from typing import IO, Any

import numpy as np
import pi_heif
from PIL import (
    ExifTags,
    Image,
    ImageFile,
    ImageOps,
    TiffImagePlugin,
    UnidentifiedImageError,
)

from common import files
from common.data import limits
from common.data.readers import profiles
from common.data.stored import Input, Stored
from common.data.wording import some
from common.errors import UserError

FORMATS = ("PNG", "JPEG", "TIFF", "BMP", "WEBP", "GIF", "AVIF", "HEIF", "PPM", "JPEG2000")
IN_WORDS = "PNG, JPEG, TIFF, BMP, WebP, GIF, AVIF, HEIC, PGM, PPM or JPEG 2000"
SUFFIXES = {".png", ".apng", ".jpg", ".jpeg", ".jpe", ".jfif", ".mpo", ".tif", ".tiff", ".bmp"}
SUFFIXES |= {".webp", ".gif", ".avif", ".heic", ".heif", ".hif", ".jp2", ".j2k"}
SUFFIXES |= {".pbm", ".pgm", ".ppm", ".pnm"}
JPEGS = ("JPEG", "MPO")
JPEG_END = b"\xff\xd9"
DEEP_GREYS = {"I": np.int32, "F": np.float32} | {f"I;16{end}": np.uint16 for end in ("", *"LBN")}
TURNED = (5, 6, 7, 8)  # The EXIF orientations that swap height and width.
DAMAGE = (*files.DAMAGE, SyntaxError, RuntimeError, IndexError, struct.error)

pi_heif.register_heif_opener()
# Pillow knows 16-bit WhiteIsZero in one byte order only.
TiffImagePlugin.OPEN_INFO.setdefault((b"MM", 0, (1,), 1, (16,), ()), ("I;16B", "I;16B"))


class BadPicture(UserError):
    """A file that cannot be read as one picture. Its arguments are the path and the cause."""

    def __str__(self) -> str:
        return "cannot read {}: {}".format(*self.args)


def _open(file: IO[bytes]) -> Any:
    """Forgives damaged metadata, as viewers do. Damaged pixels still fail when they are loaded."""
    before = ImageFile.LOAD_TRUNCATED_IMAGES, Image.MAX_IMAGE_PIXELS
    # Pillow refuses twice its limit. `_header` and `_loaded` hold each format to ours.
    ImageFile.LOAD_TRUNCATED_IMAGES, Image.MAX_IMAGE_PIXELS = True, limits.MOST_JPEG_PIXELS
    try:
        return Image.open(file, formats=FORMATS)
    finally:
        ImageFile.LOAD_TRUNCATED_IMAGES, Image.MAX_IMAGE_PIXELS = before


@contextlib.contextmanager
def opened(path: str) -> Iterator[Any]:
    """Opens a picture with Pillow, and turns any damage into a `BadPicture`."""
    with warnings.catch_warnings(action="ignore"):  # Pillow's, on sizes and on odd metadata.
        try:
            # Given a path, Pillow maps a plain TIFF into memory and scrambles one that is turned.
            with open(path, "rb") as file, _open(file) as image:
                yield image
        except UnidentifiedImageError:
            raise BadPicture(path, f"it is not a {IN_WORDS} picture") from None
        except Image.DecompressionBombError:
            raise UserError(
                f"{path} has over {limits.MOST_JPEG_PIXELS:,} pixels, the limit"
            ) from None
        except DAMAGE as error:
            cause = getattr(error, "strerror", None) or " ".join(str(error).split())
            raise BadPicture(path, cause) from error


def is_picture(path: Path) -> bool:
    """Tells a picture by its suffix, or by its content if it has no suffix."""
    if path.suffix[1:2].isalpha():
        return path.suffix.lower() in SUFFIXES
    if path.is_file():
        with contextlib.suppress(UserError), opened(str(path)):
            return True
    return False


def mode_of(image: Image.Image) -> str:
    """Returns the mode in which to read it. Converting a deep grey would clip it to white."""
    if image.mode in DEEP_GREYS:
        return image.mode
    if image.has_transparency_data:
        return "RGBA"
    return "L" if image.mode in ("1", "L") else "RGB"


def dtype_of(image: Any) -> np.dtype:
    """Returns the type of the file's pixels. 16-bit colour keeps it, though Pillow reads 8 bits."""
    if (image.format, image.mode) == ("PPM", "I"):
        return np.dtype(np.uint16)
    deep = any(";16" in str(tile.args) for tile in image.tile) and image.format != "BMP"
    return np.dtype(DEEP_GREYS.get(image.mode, np.uint16 if deep else np.uint8))


def _loaded(image: Any, least: int | None) -> Any:
    if least and image.format in JPEGS:
        image.draft(None, (least, least))
    if image.width * image.height > limits.MOST_PIXELS:
        raise ValueError(
            f"it has over {limits.MOST_PIXELS:,} pixels, the limit unless it is resized"
        )
    image.load()
    return image


def _decoded(image: Any, path: str, least: int | None) -> Any:
    """Decodes a picture. A JPEG that ends early passes if none of its pixels is missing."""
    try:
        return _loaded(image, least)
    except OSError:
        if image.format not in JPEGS:
            raise
        content = Path(path).read_bytes()
        one, other = (
            _loaded(_open(io.BytesIO(content + end + JPEG_END)), least) for end in (b"", b"U" * 64)
        )
        if one.tobytes() != other.tobytes():
            raise
        return one


def _positive(pixels: np.ndarray) -> np.ndarray:
    """Inverts a deep WhiteIsZero TIFF. Pillow inverts only those of up to 8 bits."""
    if pixels.dtype.kind != "f":
        return 65535 - pixels
    if pixels.max() > 1:
        raise ValueError("its 0 is white and its floats pass 1, so the value of black is unknown")
    return 1 - pixels


def _blocks(
    path: str, least: int | None = None, omits: Collection[str] = (), shrinks_all: bool = False
) -> Iterator[np.ndarray]:
    """Decodes a picture. A JPEG may come at a fraction of its size, with no side below `least`.

    With `shrinks_all`, so may any colour picture, whose colours are then converted sooner. `omits`
    is the `reader_omits` of a stored run.
    """
    with opened(path) as image:
        mode, dtype = mode_of(image), dtype_of(image)
        tags = getattr(image, "tag_v2", {})
        negative = mode in DEEP_GREYS and tags.get(ExifTags.Base.PhotometricInterpretation) == 0
        image = _decoded(image, path, least)
        with contextlib.suppress(*DAMAGE):
            ImageOps.exif_transpose(image, in_place=True)
        if shrinks_all and least and image.mode == "RGB" and "transparency" not in image.info:
            image = image.reduce(max(1, min(image.size) // least))
        pixels = np.atleast_3d(np.asarray(profiles.converted(image, mode, omits)))
        image.close()
        pixels = _positive(pixels) if negative else pixels
    yield (pixels * np.uint16(257) if pixels.itemsize < dtype.itemsize else pixels)[None]


def _is_stack(image: Any) -> bool:
    """Tells whether a TIFF has a second page that is more than a preview or a mask of the first."""
    for page in range(1, image.n_frames):
        image.seek(page)
        if not image.tag_v2.get(ExifTags.Base.NewSubfileType, 0) & 0b101:
            return True
    return False


def is_animated(image: Image.Image) -> bool:
    return image.format not in ("TIFF", "MPO") and getattr(image, "is_animated", False)


def _header(path: str) -> tuple[tuple[int, ...], np.dtype, bool]:
    """Returns the shape and the type of a picture's pixels, and whether it is animated."""
    with opened(path) as image:
        size, channels, dtype = (
            image.size[::-1],
            Image.getmodebands(mode_of(image)),
            dtype_of(image),
        )
        # A TIFF's size is already upright, and a PNG would be decoded to look for late EXIF data.
        with contextlib.suppress(*DAMAGE):
            orientation = Image.Image.getexif(image).get(ExifTags.Base.Orientation)
            size = image.size if orientation in TURNED and image.format != "TIFF" else size
        moves = is_animated(image)
        if image.format == "TIFF" and _is_stack(image):
            raise ValueError("it has several pages: save one picture a file")
        most = limits.MOST_JPEG_PIXELS if image.format in JPEGS else limits.MOST_PIXELS
    limits.check_picture(size, path, most)
    return (1, *size, channels), dtype, moves


def find(entries: Iterable[tuple[str, str, str, str]], skip: bool = False) -> Input:
    """Reads headers. An entry is a picture's path, name, split and label.

    One that is over the limit is refused at once, unless bad files are to be skipped.
    """
    pictures, moving = Input([]), []
    for path, source, split, label in entries:
        try:
            shape, dtype, moves = _header(path)
        except BadPicture as error:
            pictures.bad.append(error.args)
        except UserError as error:
            if not skip:
                raise
            pictures.bad.append((path, f"it{str(error).removeprefix(path)}"))
        else:
            blocks = functools.partial(_blocks, path)
            pictures.parts.append(
                Stored(path, shape, dtype, blocks, split, (label,), (source,), picture=True)
            )
            moving += [path] * moves
    if moving:
        pictures.warnings.append(f"Read only the first frame of {some(moving)}")
    return pictures
