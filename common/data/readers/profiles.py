"""Converts a picture's colours from its ICC profile to sRGB, as a viewer does."""

import contextlib
import functools
import io
import itertools
from collections.abc import Collection
from typing import Any

import numpy as np
from PIL import Image, ImageCms

from common import files

ROUNDING = 2  # The many versions of the sRGB profile move no colour by more levels than this.
PROBE = np.array([list(itertools.product(range(0, 256, 17), repeat=3))], np.uint8)


def _moves_colours(source: ImageCms.ImageCmsProfile) -> bool:
    """Judges a profile by what it does. Its name says little: some for P3 mention sRGB."""
    moved = ImageCms.profileToProfile(
        Image.fromarray(PROBE), source, ImageCms.createProfile("sRGB")
    )
    return bool(np.abs(np.asarray(moved, int) - PROBE).max() > ROUNDING)


@functools.lru_cache(16)
def _to_srgb(profile: bytes, mode: str, by_name: bool) -> Any:
    with contextlib.suppress(*files.DAMAGE, ImageCms.PyCMSError):  # Viewers ignore a damaged one.
        source = ImageCms.ImageCmsProfile(io.BytesIO(profile))
        if by_name:
            is_needed = "sRGB" not in ImageCms.getProfileDescription(source)
        else:
            is_needed = mode == "CMYK" or _moves_colours(source)
        if is_needed:
            target = ImageCms.createProfile("sRGB")
            return ImageCms.buildTransform(source, target, mode, mode.replace("CMYK", "RGB"))
    return None


def transform_of(image: Image.Image, mode: str, omits: Collection[str] = ()) -> Any:
    """Returns the transform to sRGB of a picture that is read in `mode`, or None if it needs none.

    `omits` is the `reader_omits` of a stored run, which may have applied fewer profiles.
    """
    profile = image.info.get("icc_profile")
    if not profile or mode not in ("RGB", "RGBA") or "colour_profiles" in omits:
        return None
    by_name = "profiles_named_srgb" in omits
    return _to_srgb(profile, "CMYK" if image.mode == "CMYK" else mode, by_name)


def converted(image: Image.Image, mode: str, omits: Collection[str] = ()) -> Image.Image:
    """Returns the picture in this mode, and in sRGB."""
    if transform := transform_of(image, mode, omits):
        image = transform.apply(image if image.mode == "CMYK" else image.convert(mode))
    return image if image.mode == mode else image.convert(mode)
