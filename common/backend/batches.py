"""Takes rows from a batch, which is an array or any nest of arrays of one length."""

from collections.abc import Iterator
from typing import Any

import numpy as np
from keras import tree


def count(arrays: Any) -> int:
    return len(tree.flatten(arrays)[0])


def rows(arrays: Any, start: Any, stop: Any) -> Any:
    return tree.map_structure(lambda x: x[start:stop], arrays)


def each(arrays: Any, size: int) -> Iterator[Any]:
    """Yields `size` rows at a time, and at last the rest."""
    return (rows(arrays, start, start + size) for start in range(0, count(arrays), size))


def resized(x: np.ndarray, length: int) -> np.ndarray:
    """Returns `length` rows, repeating those of x if it has too few."""
    return x if len(x) == length else np.resize(x, (length, *x.shape[1:]))
