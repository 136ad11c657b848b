"""The IDX files in which MNIST and Fashion-MNIST are published."""

import gzip
import struct
import zlib
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np

from common import files
from common.data import labels, limits, stored
from common.data.stored import TEST, TRAIN, Input, Stored
from common.errors import UserError

FILES = (
    "train-images-idx3-ubyte",
    "train-labels-idx1-ubyte",
    "t10k-images-idx3-ubyte",
    "t10k-labels-idx1-ubyte",
)
TYPES = {0x08: "u1", 0x09: "i1", 0x0B: ">i2", 0x0C: ">i4", 0x0D: ">f4", 0x0E: ">f8"}


def _locate(folder: Path, name: str) -> Path | None:
    """Finds a file packed or not, and as unpacking tools name it: train-images.idx3-ubyte."""
    names = (f"{name}.gz", name, name.replace("-idx", ".idx"))
    return next((folder / name for name in names if (folder / name).is_file()), None)


def holds_any(folder: Path) -> bool:
    return any(_locate(folder, name) for name in FILES)


def _read(path: Path) -> Iterator[Any]:
    try:
        with (gzip.open if path.suffix == ".gz" else open)(path, "rb") as file:
            zeros, code, rank = struct.unpack(">HBB", file.read(4))
            if zeros or code not in TYPES or not rank:
                raise ValueError("it is not an IDX file")
            shape, dtype = struct.unpack(f">{rank}I", file.read(4 * rank)), np.dtype(TYPES[code])
            yield shape, dtype
            yield from stored.stream(file, shape, dtype)
    except (OSError, EOFError, ValueError, struct.error, zlib.error) as error:
        raise UserError(f"{path} is damaged ({error}): put a fresh copy there") from error


def _find(images: Path, labels_file: Path | None, split: str = TRAIN) -> Stored:
    (shape, _), column = next(_read(images)), None
    if len(shape) < 2 or not all(shape):
        raise UserError(f"{images} holds no images, but the shape {shape}: put a fresh copy there")
    limits.check_count(shape[0], str(images))
    if labels_file:
        with files.reading(images):
            _, *blocks = _read(labels_file)
            column = np.concatenate([np.empty(0, int), *map(np.ravel, blocks)])
            column = labels.as_column(column, shape[0], str(labels_file))
    return stored.streamed(str(images), lambda: _read(images), split, column)


def find_file(path: Path) -> Input:
    """Returns one file of images. Its labels lie beside it, if it is named as MNIST's files are."""
    name = path.name.removesuffix(".gz").replace(".idx", "-idx")
    beside = _locate(path.parent, name.replace("images-idx3", "labels-idx1"))
    return Input([_find(path, beside if "images-idx3" in name else None)])


def find_folder(folder: Path) -> Input:
    """Returns the training and the test split."""
    located = {name: path for name in FILES if (path := _locate(folder, name))}
    if missing := [f"{name}.gz" for name in FILES if name not in located]:
        raise UserError(f"put {', '.join(missing)} in {folder}, beside the other IDX files")
    paths = list(located.values())
    return Input([_find(paths[0], paths[1]), _find(paths[2], paths[3], TEST)])
