"""NumPy's arrays, as .npy and .npz files. Nothing is unpickled."""

import dataclasses
import zipfile
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
from numpy.lib import format as npy

from common import files
from common.data import labels, limits, stored
from common.data.readers import variables
from common.data.stored import Input, Stored


def find_npy(path: Path) -> Input:
    """Finds a .npy file's images. Each block is mapped apart, so it leaves memory once read."""
    with files.reading(path):
        array = npy.open_memmap(path, "r")

    def blocks() -> Iterator[np.ndarray]:
        for start in range(0, len(array), step := stored.block_rows(array.shape)):
            yield np.load(path, mmap_mode="r")[start : start + step]

    return Input([Stored(str(path), array.shape, array.dtype, blocks)])


def _member(path: Path, name: str) -> Stored:
    """Streams one array of an .npz file. NumPy would unpack it whole, before any limit."""

    def read() -> Iterator[Any]:
        with zipfile.ZipFile(path) as archive, archive.open(f"{name}.npy") as file:
            first = npy.read_magic(file) == (1, 0)
            header = (npy.read_array_header_1_0 if first else npy.read_array_header_2_0)(file)
            shape, fortran_order, dtype = header
            yield shape, dtype
            if fortran_order:  # An image is then spread over the whole file.
                file.seek(0)
                yield from stored.blocks_of(npy.read_array(file))
            else:
                yield from stored.stream(file, shape, dtype)

    return stored.streamed(f"{path} ({name})", read)


def members(path: Path) -> dict[str, Stored]:
    """Returns the arrays of an .npz file, known from their headers."""
    with zipfile.ZipFile(path) as archive:
        names = [name.removesuffix(".npy") for name in archive.namelist() if name.endswith(".npy")]
    return {name: _member(path, name) for name in names}


def column(path: Path, name: str) -> np.ndarray:
    """Returns an array of an .npz file that holds a label or a name for each image."""
    header = _member(path, name)
    if header.dtype.hasobject:
        raise ValueError(f"{name} holds pickled objects: save it as numbers or as type str")
    limits.check_count(max(header.shape, default=0), str(path))
    with np.load(path) as archive:
        return archive[name]


def find_npz(path: Path) -> Input:
    def part(name: str, labels_name: str | None, split: str) -> Stored:
        images, written = arrays[name], None
        if labels_name and images.shape:
            written = labels.as_column(column(path, labels_name), images.shape[0], labels_name)
        return dataclasses.replace(images, split=split, labels=written)

    with files.reading(path):
        arrays = members(path)
        return variables.find(path, {name: len(a.shape) for name, a in arrays.items()}, part)
