"""What a reader finds: images as their file holds them, known from its header and not yet read."""

import dataclasses
import itertools
import logging
import math
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import numpy as np

log = logging.getLogger(__name__)

TRAIN, TEST, VALIDATION, OTHER = "train", "test", "validation", "other"
BLOCK_VALUES = 1 << 22  # A large file is read and converted this many values at a time.


@dataclasses.dataclass(frozen=True, slots=True)
class Stored:
    """Images of one type and one shape. A picture file is one of these, with one image."""

    origin: str  # Names them in a message.
    shape: tuple[int, ...]  # The count, then the axes of an image as they are stored.
    dtype: np.dtype
    blocks: Callable[..., Iterator[np.ndarray]]  # Reads them a few at a time, again and again.
    split: str = TRAIN
    labels: np.ndarray | Sequence[str] | None = None  # An empty text is a missing label.
    sources: Sequence[str] | None = None  # Without them, an image is named by its row.
    by_columns: bool = False  # A flat row runs down each column of its image, as in MATLAB.
    picture: bool = False  # A picture file. Its `blocks` takes the least side that is needed.
    rows: np.ndarray | None = None  # Each one's row as published, if they are stored shuffled.


@dataclasses.dataclass
class Input:
    """All the images of an input, as they are stored."""

    parts: list[Stored]
    notes: list[str] = dataclasses.field(default_factory=list)  # For the log, if all goes well.
    warnings: list[str] = dataclasses.field(default_factory=list)  # Notes that Python shows too.
    bad: list[tuple[str, ...]] = dataclasses.field(default_factory=list)  # A path, and a cause.
    class_names: Sequence[str] = ()  # Of labels that are numbers, where the input has names.
    listed: bool = False  # The caller listed the files, and expects a row for each.

    @property
    def pictures(self) -> bool:
        return any(part.picture for part in self.parts)

    @property
    def named(self) -> bool:
        """Tells whether the images have names other than their rows."""
        has_sources = any(part.sources for part in self.parts)
        return has_sources and self.sources().tolist() != list(map(str, self.rows()))

    def splits(self) -> np.ndarray:
        return np.repeat([p.split for p in self.parts], [p.shape[0] for p in self.parts])

    def rows(self) -> np.ndarray:
        """Returns each image's place in the input's order."""
        rows = list[int]()
        for part in self.parts:
            start = len(rows)
            rows += (start + row for row in _rows(part))
        return np.array(rows)

    def sources(self) -> np.ndarray:
        """Returns each image's name: its path or its row, which follows its split if there are
        several.
        """
        names = list[str]()
        for part in self.parts:
            prefix = f"{part.split}/" if len(self.parts) > 1 else ""
            names += part.sources or (f"{prefix}{row}" for row in _rows(part))
        return np.array(names, object)

    def tell(self) -> None:
        """Notes wait until the input is accepted, so that a refusal is the only message."""
        for note in dict.fromkeys(self.notes):
            log.info("%s", note)
        for warning in dict.fromkeys(self.warnings):
            log.warning("%s", warning)


def _rows(part: Stored) -> Sequence[int]:
    return range(part.shape[0]) if part.rows is None else part.rows.tolist()


def block_rows(shape: Sequence[int]) -> int:
    return max(1, BLOCK_VALUES // max(1, math.prod(shape[1:])))


def blocks_of(rows: np.ndarray | list[np.ndarray]) -> Iterator[np.ndarray]:
    step = block_rows((len(rows), *rows[0].shape))
    return (np.asarray(rows[start : start + step]) for start in range(0, len(rows), step))


def strips(images: np.ndarray) -> Iterator[tuple[slice, slice]]:
    """Indices of some rows of all images [count, H, …], so that no huge one is held as floats."""
    step = max(1, BLOCK_VALUES // images[:, 0].size)
    return ((slice(None), slice(row, row + step)) for row in range(0, images.shape[1], step))


def in_memory(array: np.ndarray, origin: str, *fields: Any) -> Stored:
    return Stored(origin, array.shape, array.dtype, lambda: blocks_of(array), *fields)


def streamed(origin: str, read: Callable[[], Iterator[Any]], *fields: Any) -> Stored:
    """Wraps `read`, which yields the shape and the type from a file's header, then the blocks."""
    shape, dtype = next(read())
    return Stored(origin, shape, dtype, lambda: itertools.islice(read(), 1, None), *fields)


def stream(file: Any, shape: Sequence[int], dtype: np.dtype) -> Iterator[np.ndarray]:
    """Reads the rest of a file, which is an array in C order."""
    step, size = block_rows(shape), math.prod(shape[1:]) * dtype.itemsize
    for start in range(0, shape[0], step):
        rows = min(step, shape[0] - start)
        if len(content := file.read(rows * size)) < rows * size:
            raise ValueError(f"it ends after {start + len(content) // size} of {shape[0]} rows")
        yield np.frombuffer(content, dtype).reshape(rows, *shape[1:])
    if file.read(1):  # Reaching the end also checks the sum of a packed file.
        raise ValueError(f"it holds more than the {shape[0]} rows that its header gives")
