"""The one type in which images reach the models."""

import dataclasses
import functools
import hashlib
from typing import Self

import numpy as np

from common.errors import UserError


def to_unit(pixels: np.ndarray) -> np.ndarray:
    """Converts stored pixels to float32 in [0, 1]."""
    return np.divide(pixels, np.iinfo(pixels.dtype).max, dtype=np.float32)


def to_bytes(images: np.ndarray) -> np.ndarray:
    """Floats in [0, 1] as 8-bit pixels, for pictures."""
    return np.round(np.clip(images, 0, 1) * 255).astype(np.uint8)


@dataclasses.dataclass(frozen=True)
class Images:
    """Pixels [count, height, width, channels], whose type's largest value is white."""

    pixels: np.ndarray
    labels: np.ndarray | None = None  # [count]: codes from 0.
    sources: np.ndarray | None = None  # [count]: each image's path or row in its input.
    rows: np.ndarray | None = None  # [count]: each image's place in the input's order.

    def __post_init__(self) -> None:
        if self.pixels.ndim != 4 or self.pixels.dtype not in (np.uint8, np.uint16):
            raise UserError("pixels must be 8- or 16-bit, shaped [count, height, width, channels]")
        if not self.pixels.size:
            raise UserError("there are no images")
        if self.labels is not None and self.labels.shape != (len(self),):
            raise UserError(f"there are {len(self)} images but {len(self.labels)} labels")

    def __len__(self) -> int:
        return len(self.pixels)

    @property
    def shape(self) -> tuple[int, ...]:
        return self.pixels.shape[1:]

    def flat(self) -> np.ndarray:
        """Returns the images as rows [count, pixels] in [0, 1]."""
        return to_unit(self.pixels).reshape(len(self), -1)

    def take(self, rows: np.ndarray | slice) -> Self:
        columns = (self.pixels, self.labels, self.sources, self.rows)
        return type(self)(*(x if x is None else x[rows] for x in columns))  # type: ignore[arg-type]

    def names(self) -> np.ndarray:
        """Returns each image's source, or else its row number."""
        return np.arange(len(self)).astype(str) if self.sources is None else self.sources

    def shuffled(self, among: np.ndarray | None = None) -> np.ndarray:
        """Returns the rows of a mask's images, in a shuffled order that depends on their pixels
        alone.

        TFDS and the IDX files hold the same images in different orders. Ordering them by a hash
        gives one result from either, and makes any leading part a random sample.
        """
        rows = np.arange(len(self)) if among is None else np.flatnonzero(among)
        keys = (hashlib.blake2b(self.pixels[row].tobytes(), digest_size=8).digest() for row in rows)
        order = np.argsort(np.frombuffer(b"".join(keys), ">u8"), kind="stable")
        return rows[order]

    def sample(self, count: int | None = None, among: np.ndarray | None = None) -> Self:
        return self.take(self.shuffled(among)[:count])


@dataclasses.dataclass(frozen=True)
class Dataset:
    """Images to train on, images to score on, and the name of each label."""

    train: Images
    test: Images
    class_names: tuple[str, ...] = ()
    held_out: bool = True  # If not, the images to score on are training images.
    features: np.ndarray | None = None  # [N, F]: the user's embeddings of the training images.
    white: float | None = None  # As inferred, for input whose type gives none.
    input_shape: tuple[int, ...] | None = None  # [H, W, C] of an array's images, before resizing.
    input_count: int | None = None  # The images of every split, which `Images.rows` numbers.

    def __post_init__(self) -> None:
        if self.train.shape != self.test.shape:
            raise UserError(
                f"the training images are {self.train.shape} and the test images {self.test.shape}"
            )

    @functools.cached_property
    def digest(self) -> str:
        """Returns the SHA-256 of the pixels, the labels and any features, in their order."""
        digest = hashlib.sha256()
        for images in (self.train, self.test):
            digest.update(np.ascontiguousarray(images.pixels).data)
            if images.labels is not None:
                digest.update(images.labels.astype("<i8").data)
        if self.features is not None:
            digest.update(np.ascontiguousarray(self.features).data)
        return digest.hexdigest()
