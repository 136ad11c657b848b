"""A user's own embeddings: a row for each image, by name or in the input's order."""

import math
import os
from pathlib import Path

import numpy as np

from common import files
from common.data import limits, matching
from common.data.readers import arrays, tables
from common.data.stored import Found
from common.errors import UserError

Features = str | os.PathLike | np.ndarray
NAMES = ("names", "name", "sources", "source", "paths", "files", "filenames", "ids")
VECTORS = ("vectors", "embeddings", "features")
NAMING = "save them as np.savez(FILE, names=…, vectors=…), or as a CSV whose first column is names"


def check_size(values: int, origin: object, limited: bool) -> None:
    if limited and values > limits.MOST_FEATURES:
        raise UserError(
            f"{origin} holds {values:,} values, and the limit is {limits.MOST_FEATURES:,}: "
            f"keep fewer columns, such as their principal components ({limits.LIFT})"
        )


def _npz(path: Path, limited: bool) -> tuple[list[str], np.ndarray]:
    held = arrays.members(path)
    names = [name for name in NAMES if name in held]
    names = names or [name for name, array in held.items() if array.dtype.kind in "USO"]
    vectors = [name for name in VECTORS if name in held]
    vectors = vectors or [name for name, array in held.items() if len(array.shape) > 1]
    if not names or len(vectors) != 1:
        raise ValueError(f"it holds {', '.join(held) or 'nothing'}, and needs names and vectors")
    check_size(math.prod(held[vectors[0]].shape), path, limited)
    written = arrays.column(path, names[0]).ravel().tolist()
    with np.load(path) as archive:
        return [os.fsdecode(n) if isinstance(n, bytes) else str(n) for n in written], archive[
            vectors[0]
        ]


def _table(path: Path, limited: bool) -> tuple[list[str], np.ndarray]:
    names, vectors = [], []
    for name, vector in tables.named_rows(path):
        names.append(name)
        vectors.append(vector)
        check_size(len(vectors) * len(vector), path, limited)
    return names, np.array(vectors)


def stored(features: Features, limited: bool) -> tuple[list[str] | None, np.ndarray]:
    """The names, if it has any, and the vectors."""
    if not isinstance(features, str | os.PathLike):
        return None, np.asarray(features)
    path = Path(features).expanduser()
    if path.suffix.lower() in tables.SUFFIXES:
        return _table(path, limited)
    if path.suffix.lower() == ".npz":
        return _npz(path, limited)
    return None, np.lib.format.open_memmap(path, "r")


def _by_order(count: int, rows: np.ndarray, images: int, origin: str) -> np.ndarray:
    """There is a row for each image, or for each of those at `rows` alone."""
    if count not in (counts := dict.fromkeys((images, len(rows)))):
        there = ", of which training takes ".join(f"{each:,}" for each in counts)
        raise UserError(f"{origin} has {count:,} rows, and there are {there} images")
    return rows if count == images else rows.argsort().argsort()


def _by_name(names: list[str], found: Found, trained: np.ndarray) -> np.ndarray:
    sources = found.sources()
    unique, counts = np.unique(sources[trained], return_counts=True)
    if counts.max() > 1 and not found.listed:
        raise ValueError(
            f"its names are ambiguous: several images are named {unique[counts.argmax()]}"
        )
    return matching.rows(names, sources.tolist(), np.flatnonzero(trained))


def read(features: Features, found: Found, trained: np.ndarray, limited: bool) -> np.ndarray:
    """The vectors [N, F] of the images that `trained` marks. No other row is looked at."""
    in_file = isinstance(features, str | os.PathLike)
    origin = str(features) if in_file else "features"
    with files.reading(origin):
        names, held = stored(features, limited)
        if held.dtype.kind not in "buif" or not held.ndim or not held.size:
            raise ValueError(f"it holds no rows of numbers, but {held.dtype} in {held.shape}")
        if names is None:
            rows = _by_order(len(held), found.rows()[trained], len(trained), origin)
        elif len(names) == len(held):
            rows = _by_name(names, found, trained)
        else:
            raise ValueError(f"it has {len(names):,} names and {len(held):,} vectors")
    check_size(held.size, origin, limited)
    if names is None and found.named and (in_file or not found.listed):
        found.warnings.append(
            f"{origin} has no names, so its rows are assumed to be in the order of the images, "
            f"which begins with {found.sources()[found.rows().argmin()]}. "
            f"To match them by name, {NAMING}"
        )
    with np.errstate(over="ignore"):
        vectors = np.asarray(held[rows], np.float32).reshape(len(rows), -1)
    if not (finite := np.isfinite(vectors).all(axis=1)).all():
        row = rows[~finite].min()
        raise UserError(f"{origin}: row {row} holds NaN, or a value that is infinite in float32")
    if len(vectors) > 1 and (vectors == vectors[0]).all():
        raise UserError(f"{origin}: all rows are equal, so they cannot tell images apart")
    return vectors
