"""What a reader finds: images as their file holds them, known from its header and not yet read."""

import dataclasses
import itertools
import math
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import numpy as np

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


@dataclasses.dataclass(frozen=True)
class Found:
    """All the images of an input, in its order."""

    parts: list[Stored]
    notes: list[str] = dataclasses.field(default_factory=list)  # For the log, if all goes well.
    warnings: list[str] = dataclasses.field(default_factory=list)  # Notes that Python shows too.
    class_names: Sequence[str] = ()  # Of labels that are numbers, where the input has names.
    pictures: bool = False  # Picture files, whose channels say how they were saved and no more.


def block_rows(shape: Sequence[int]) -> int:
    return max(1, BLOCK_VALUES // max(1, math.prod(shape[1:])))


def blocks_of(rows: np.ndarray | list[np.ndarray]) -> Iterator[np.ndarray]:
    step = block_rows((len(rows), *rows[0].shape))
    return (np.asarray(rows[start : start + step]) for start in range(0, len(rows), step))


def in_memory(array: np.ndarray, origin: str, *fields: Any) -> Stored:
    return Stored(origin, array.shape, array.dtype, lambda: blocks_of(array), *fields)


def streamed(origin: str, read: Callable[[], Iterator[Any]], *fields: Any) -> Stored:
    """`read` yields the shape and the type from a file's header, and then the blocks."""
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
