"""From picture files to vectors and thumbnails. Each picture is decoded once, for both."""

import functools
import hashlib
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from PIL import Image

from common import files
from common.data import viewing
from common.errors import UserError
from cvl.photos import backbone

THUMBNAIL = 384  # Its longer side: twice what the gallery shows, for dense screens.
TINT = 0.055  # How far a copy's colours may move, as a share of its brightness.


class Embedded(NamedTuple):
    """What a file gave: all but the `problem`, or that alone."""

    digest: str = ""
    vector: np.ndarray | None = None
    palette: np.ndarray | None = None
    thumbnail: bytes = b""
    problem: str = ""


def digest_of(path: str) -> str:
    with open(path, "rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()[:32]


def palette(picture: Image.Image) -> np.ndarray:
    """Quantiles of a picture's colours, scaled so that a copy's differ by under 1.

    The backbone hardly tells a red motorbike from the same model in blue. These do, and they
    survive resizing, a new exposure and a slight crop.
    """
    pixels = np.asarray(picture.resize((32, 32), Image.Resampling.BOX), "f").reshape(-1, 3)
    tints = (pixels - pixels.mean(axis=1, keepdims=True)) / (pixels.mean() + 1)
    return np.sort(tints, axis=0).reshape(16, -1, 3).mean(axis=1).ravel() / TINT


@functools.lru_cache(1)
def loaded(name: str) -> backbone.Backbone:
    """The backbone, which a process builds and compiles only once."""
    return backbone.Backbone(name)


def of_files(paths: Sequence[str], name: str) -> list[Embedded]:
    """Embeds a few files with the backbone `name`, here or on a Dask worker."""
    results, crops = [], {}
    for index, path in enumerate(paths):
        try:
            with files.reading(path):
                digest, picture = digest_of(path), viewing.read(path, 2 * backbone.SIZE)
        except UserError as error:
            results.append(Embedded(problem=str(error).removeprefix(f"cannot read {path}: ")))
        else:
            crops[index] = backbone.crop(picture)
            results.append(
                Embedded(digest, None, palette(picture), viewing.thumbnail(picture, THUMBNAIL))
            )
    vectors = loaded(name)(np.stack(list(crops.values()))) if crops else ()
    for index, vector in zip(crops, vectors, strict=True):
        results[index] = results[index]._replace(vector=vector)
    return results
