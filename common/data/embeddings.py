"""A user's own embeddings: a row for each image, by name or in the input's order."""

import math
import os
from pathlib import Path
from typing import Any

import numpy as np

from common import files
from common.data import limits, matching
from common.data.readers import arrays
from common.data.stored import Input
from common.data.tables import names as titles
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


def frame_of(path: Path, limited: bool) -> Any:
    """Reads a table as a DataFrame. A CSV file over the limit is refused without reading it all."""
    from common.data.tables import frames  # It imports pandas, which most runs do not need.

    most_rows = None
    may_be_too_large = path.stat().st_size > 2 * limits.MOST_FEATURES  # A value takes two bytes.
    if limited and may_be_too_large and path.suffix.lower() in titles.CSV_SUFFIXES:
        most_rows = limits.MOST_FEATURES // frames.read(path, 1).shape[1] + 1
    frame = frames.read(path, most_rows)
    check_size(frame.size, path, limited)
    return frame


def _table(path: Path, limited: bool) -> tuple[list[str], np.ndarray]:
    """Reads a table whose first column names the rows, and whose other columns hold features."""
    from common.data.tables import cells, lists, roles

    frame = frame_of(path, limited)
    rest = frame.iloc[:, 1:]
    has_lists = any(lists.are_in(column) for _, column in rest.items())
    values = roles.interpret(rest, features=None if has_lists else list(map(str, rest))).values
    return cells.as_text(frame.iloc[:, 0]).tolist(), values


def stored(features: Features, limited: bool) -> tuple[list[str] | None, np.ndarray]:
    """Returns the names of the rows, if there are any, and the vectors."""
    if not isinstance(features, str | os.PathLike):
        return None, np.asarray(features)
    path = Path(features).expanduser()
    if path.suffix.lower() in titles.SUFFIXES:
        return _table(path, limited)
    if path.suffix.lower() == ".npz":
        return _npz(path, limited)
    return None, np.lib.format.open_memmap(path, "r")


def _by_order(count: int, rows: np.ndarray, images: int, origin: str) -> np.ndarray:
    """Matches by position. The file has a row for each image, or only for those at `rows`."""
    if count not in (counts := dict.fromkeys((images, len(rows)))):
        there = ", of which training takes ".join(f"{each:,}" for each in counts)
        raise UserError(f"{origin} has {count:,} rows, and there are {there} images")
    return rows if count == images else rows.argsort().argsort()


def _by_name(names: list[str], source: Input, trained: np.ndarray) -> np.ndarray:
    sources = source.sources()
    unique, counts = np.unique(sources[trained], return_counts=True)
    if counts.max() > 1 and not source.listed:
        raise ValueError(
            f"its names are ambiguous: several images are named {unique[counts.argmax()]}"
        )
    return matching.rows(names, sources.tolist(), np.flatnonzero(trained))


def read(features: Features, source: Input, trained: np.ndarray, limited: bool) -> np.ndarray:
    """Returns the vectors [N, F] of the images that `trained` marks."""
    in_file = isinstance(features, str | os.PathLike)
    origin = str(features) if in_file else "features"
    with files.reading(origin):
        names, held = stored(features, limited)
        if held.dtype.kind not in "buif" or not held.ndim or not held.size:
            raise ValueError(
                f"it must hold a table of numbers, but it holds {held.dtype} of shape {held.shape}"
            )
        if names is None:
            rows = _by_order(len(held), source.rows()[trained], len(trained), origin)
        elif len(names) == len(held):
            rows = _by_name(names, source, trained)
        else:
            raise ValueError(f"it has {len(names):,} names and {len(held):,} vectors")
    check_size(held.size, origin, limited)
    if names is None and source.named and (in_file or not source.listed):
        source.warnings.append(
            f"{origin} has no names, so its rows are assumed to be in the order of the images, "
            f"which begins with {source.sources()[source.rows().argmin()]}. "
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
