"""MATLAB's .mat files, which hold an image column by column and often count on the last axis."""

import contextlib
import functools
import math
import zlib
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any, NamedTuple

import h5py
import numpy as np
import scipy.io
import scipy.sparse

from common import files
from common.config import Config
from common.data import labels, limits, stored
from common.data.pixels import layout
from common.data.readers import variables
from common.data.stored import Input, Stored
from common.data.wording import in_words
from common.errors import ConfigError

TYPES = {"double": "f8", "single": "f4", "logical": "?", "sparse": "f8"}
TYPES |= {f"{sign}int{bits}": f"{sign}int{bits}" for sign in ("", "u") for bits in (8, 16, 32, 64)}
MOST_BYTES = 2**31  # Of a variable before v7.3, which is read whole. MATLAB has the same limit.
BY_ROWS = {"x", "fea"}  # By custom, these hold an image a row.


class Variable(NamedTuple):
    shape: tuple[int, ...]
    kind: str  # MATLAB's class. A file may pack it in a smaller type.
    opened: Callable[[], contextlib.AbstractContextManager[Callable[[tuple], np.ndarray]]]


@contextlib.contextmanager
def _v5(path: Path, name: str) -> Iterator[Callable[[tuple], np.ndarray]]:
    array = scipy.io.loadmat(path, variable_names=[name])[name]
    if scipy.sparse.issparse(array):
        yield lambda index: array[index or ...].toarray()
    else:
        yield array.__getitem__


@contextlib.contextmanager
def _v73(path: Path, name: str) -> Iterator[Callable[[tuple], np.ndarray]]:
    """Reads an HDF5 file, in which the axes are reversed and text is a matrix of code points."""

    def read(node: Any, index: tuple = ()) -> np.ndarray:
        array = node[index[::-1]].T
        if node.attrs.get("MATLAB_class") == b"char":
            return np.array(["".join(map(chr, row)) for row in array])
        if array.dtype.hasobject:
            return np.array([read(file[cell]).flat[0] for cell in array.flat])
        return array

    with h5py.File(path) as file:
        yield functools.partial(read, file[name])


def _listed_v5(path: Path) -> list[tuple[str, tuple[int, ...], str]]:
    """Returns the name, shape and class of each variable in a file from before v7.3."""
    try:
        return scipy.io.whosmat(path)
    except TypeError:  # It fails on a string, categorical or table, which `loadmat` passes over.
        loaded = scipy.io.loadmat(path, mat_dtype=True)
    kinds = {np.dtype(dtype): kind for kind, dtype in reversed(TYPES.items())}
    return [
        (name, array.shape, kinds.get(array.dtype, "char" if array.dtype.kind == "U" else "cell"))
        for name, array in loaded.items()
        if type(array) is np.ndarray and not name.startswith("__") and not array.dtype.names
    ]


def _variables(path: Path) -> dict[str, Variable]:
    if not h5py.is_hdf5(path):
        listed, opened = _listed_v5(path), _v5
    else:
        with h5py.File(path) as file:
            kinds = {n: v.attrs.get("MATLAB_class") for n, v in file.items() if n[0] != "#"}
            shapes = {name: getattr(file[name], "shape", ())[::-1] for name in kinds}
        listed = [
            (n, shapes[n], np.bytes_(k).decode() if shapes[n] else "struct")
            for n, k in kinds.items()
        ]
        opened = _v73
    return {n: Variable(s, kind, functools.partial(opened, path, n)) for n, s, kind in listed}


def _labels(variable: Variable, shape: tuple[int, ...], origin: str) -> np.ndarray:
    """Reads labels from a row, a column, text, a cell array, or one-hot rows or columns."""
    if variable.kind not in (*TYPES, "char", "cell"):
        raise ValueError(f"{origin} is of class {variable.kind}: save labels as numbers or cellstr")
    limits.check_count(max(variable.shape), origin)
    with variable.opened() as read:
        array = read(())
    if array.dtype.hasobject:
        array = np.array([next(np.asarray(cell).flat, "") for cell in array.flat])
    if array.ndim == 2 and (len(array) == 1 or len(array) not in (shape[0], shape[-1])):
        array = array.T
    return np.strings.strip(array) if array.dtype.kind == "U" else array


def _counts_last(
    name: str, shape: tuple[int, ...], count: int | None, fits: Callable[[int], bool], origin: str
) -> bool:
    """Tells whether the last axis counts the images. Otherwise the first does."""
    if (shape[0] == count) != (shape[-1] == count):
        return shape[-1] == count
    if len(shape) > 3:
        return shape[2] in layout.CHANNELS
    if len(shape) == 3:
        return shape[0] == shape[1] or shape[1] != shape[2]
    if fits(shape[0]) and fits(shape[1]) and shape[0] != shape[1] and name.lower() not in BY_ROWS:
        raise ConfigError(
            "image_shape",
            f"must be given: {origin} is {in_words(shape)}, "
            "and either its rows or its columns could be the images",
        )
    return fits(shape[0]) and not fits(shape[1])


def _blocks(variable: Variable, shape: tuple[int, ...], last: bool) -> Iterator[np.ndarray]:
    step, whole = stored.block_rows(shape), (slice(None),) * (len(shape) - 1)
    with variable.opened() as read:
        for start in range(0, shape[0], step):
            some = slice(start, start + step)
            block = np.moveaxis(read((*whole, some)), -1, 0) if last else read((some, *whole))
            if block.dtype.kind not in "buif":
                raise ValueError(f"it holds values of type {block.dtype}, which cannot be pixels")
            yield block.astype(TYPES[variable.kind])


def find(path: Path, config: Config, row_sizes: tuple[int, ...]) -> Input:
    def fits(size: int) -> bool:
        return layout.holds_image(size, config.image_shape, row_sizes)

    def part(name: str, labels_name: str | None, split: str) -> Stored:
        images, origin, column = held[name], f"{path} ({name})", None
        if images.kind not in TYPES:
            raise ValueError(f"{name} is of class {images.kind}: save the images as one matrix")
        shape, dtype = images.shape, np.dtype(TYPES[images.kind])
        if math.prod(shape) * dtype.itemsize > MOST_BYTES and not h5py.is_hdf5(path):
            raise ValueError(f"{name} takes over 2 GB, which is the limit: save it with -v7.3")
        if labels_name:
            column = _labels(held[labels_name], shape, labels_name)
        if last := _counts_last(name, shape, None if column is None else len(column), fits, origin):
            shape = (shape[-1], *shape[:-1])
        if column is not None:
            column = labels.as_column(column, shape[0], str(labels_name))
        blocks = functools.partial(_blocks, images, shape, last)
        return Stored(origin, shape, dtype, blocks, split, column, by_columns=True)

    with files.reading(path):
        try:
            held = _variables(path)
        except (scipy.io.matlab.MatReadError, IndexError, ValueError, zlib.error) as error:
            raise ValueError(f"it is not a MATLAB file, or it is damaged ({error})") from error
        ranks = {name: sum(size > 1 for size in each.shape) for name, each in held.items()}
        if not any(rank > 1 for rank in ranks.values()):
            listed = ", ".join(f"{name} ({each.kind})" for name, each in held.items()) or "nothing"
            raise ValueError(f"it holds {listed}, and no matrix of images: save them as X")
        return variables.find(path, ranks, part)
