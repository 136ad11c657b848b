"""NumPy's arrays, in memory and as .npy and .npz files. Nothing is unpickled."""

import dataclasses
import re
import zipfile
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
from numpy.lib import format as npy

from common import files
from common.data import labels, limits, stored
from common.data.stored import OTHER, TEST, TRAIN, Found, Stored

IMAGE_NAMES = {"x", "image", "images", "img", "imgs", "data", "pixels"}
LABEL_NAMES = {"y", "label", "labels", "target", "targets", "class", "classes", "arr1"}
SPLIT_NAMES = {"train(ing)?": TRAIN, "test(ing)?": TEST, "val(id(ation)?)?": OTHER}


def in_memory(array: np.ndarray, origin: str) -> Found:
    return Found([stored.in_memory(array, origin)])


def find_npy(path: Path) -> Found:
    """Each block has a mapping of its own, so that what has been read leaves memory."""
    with files.reading(path):
        array = npy.open_memmap(path, "r")

    def blocks() -> Iterator[np.ndarray]:
        for start in range(0, len(array), step := stored.block_rows(array.shape)):
            yield np.load(path, mmap_mode="r")[start : start + step]

    return Found([Stored(str(path), array.shape, array.dtype, blocks)])


def _member(path: Path, name: str) -> Stored:
    """NumPy can only unpack an array whole, which would come before the limits and break them."""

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


def _split_and_role(name: str) -> tuple[str, str]:
    """x_train, trainX and train_images are all the training split's."""
    letters = re.sub(r"[^a-z0-9]", "", name.lower())
    for pattern, split in SPLIT_NAMES.items():
        if (role := re.sub(f"^{pattern}|{pattern}$", "", letters)) != letters:
            return split, role
    return TRAIN, letters


def _pair(path: Path, arrays: dict[str, Stored], roles: dict[str, str]) -> tuple[Stored, set[str]]:
    """The images of one split with their labels, and the names of the arrays that gave them."""
    named = [name for name, role in roles.items() if role in LABEL_NAMES]
    images = [name for name, role in roles.items() if role in IMAGE_NAMES]
    images = images or [n for n in roles if n not in named and len(arrays[n].shape) > 1]
    if len(images) != 1:
        raise ValueError(
            f"it is unclear which of its arrays {', '.join(roles)} holds the images: "
            "name them x and y, or x_train, y_train, x_test and y_test"
        )
    part = arrays[images[0]]
    if not named or not part.shape:
        return part, {images[0]}
    if arrays[named[0]].dtype.hasobject:
        raise ValueError(f"{named[0]} holds pickled objects: save it as numbers or as type str")
    limits.check_count(max(arrays[named[0]].shape, default=0), str(path))
    with np.load(path) as archive:
        column = labels.as_column(archive[named[0]], part.shape[0], named[0])
    return dataclasses.replace(part, labels=column), {images[0], named[0]}


def find_npz(path: Path) -> Found:
    with files.reading(path):
        with zipfile.ZipFile(path) as archive:
            names = [n.removesuffix(".npy") for n in archive.namelist() if n.endswith(".npy")]
        arrays = {n: _member(path, n) for n in names}
        parts, unused = [], set(names)
        for split in SPLIT_NAMES.values():
            if roles := {n: role for n in names for s, role in [_split_and_role(n)] if s == split}:
                part, used = _pair(path, arrays, roles)
                parts.append(dataclasses.replace(part, split=split))
                unused -= used
    return Found(parts, [f"Passed over the arrays {', '.join(sorted(unused))}"] if unused else [])
