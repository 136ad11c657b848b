"""NumPy's arrays, in memory and as .npy and .npz files. Nothing is unpickled."""

import contextlib
import dataclasses
import functools
import re
import zipfile
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import IO, Any

import numpy as np
from numpy.lib import format as npy

from common import files
from common.data import labels, limits, stored
from common.data.stored import OTHER, TEST, TRAIN, Found, Stored

IMAGE_NAMES = {"x", "image", "images", "img", "imgs", "data", "pixels"}
LABEL_NAMES = {"y", "label", "labels", "target", "targets", "class", "classes", "arr1"}
SPLIT_NAMES = {"train(ing)?": TRAIN, "test(ing)?": TEST, "val(id(ation)?)?": OTHER}

Opener = Callable[[], contextlib.AbstractContextManager[IO[bytes]]]


def _header(file: IO[bytes]) -> tuple[tuple[int, ...], bool, np.dtype]:
    first = npy.read_magic(file) == (1, 0)
    return (npy.read_array_header_1_0 if first else npy.read_array_header_2_0)(file)


def _blocks(opener: Opener) -> Iterator[np.ndarray]:
    with opener() as file:
        shape, fortran_order, dtype = _header(file)
        if fortran_order:  # An image is then spread over the whole file.
            file.seek(0)
            yield from stored.blocks_of(npy.read_array(file, allow_pickle=False))()
        else:
            yield from stored.stream(file, shape, dtype)


def _find(opener: Opener, origin: str) -> Stored:
    with opener() as file:
        shape, _, dtype = _header(file)
    return Stored(origin, shape, dtype, functools.partial(_blocks, opener))


def in_memory(array: np.ndarray, origin: str) -> Found:
    return Found([Stored(origin, array.shape, array.dtype, lambda: stored.blocks_of(array)())])


def find_npy(path: Path) -> Found:
    with files.reading(path):
        return Found([_find(lambda: open(path, "rb"), str(path))])


@contextlib.contextmanager
def _member(path: Path, name: str) -> Iterator[IO[bytes]]:
    with zipfile.ZipFile(path) as archive, archive.open(f"{name}.npy") as file:
        yield file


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
    with _member(path, named[0]) as file:
        column = labels.as_column(npy.read_array(file, allow_pickle=False), part.shape[0], named[0])
    return dataclasses.replace(part, labels=column), {images[0], named[0]}


def find_npz(path: Path) -> Found:
    with files.reading(path):
        with zipfile.ZipFile(path) as archive:
            names = [n.removesuffix(".npy") for n in archive.namelist() if n.endswith(".npy")]
        arrays = {n: _find(functools.partial(_member, path, n), f"{path} ({n})") for n in names}
        splits: dict[str, Any] = {split: {} for split in SPLIT_NAMES.values()}
        for name in names:
            split, role = _split_and_role(name)
            splits[split][name] = role
        parts, unused = [], set(names)
        for split, roles in splits.items():
            if roles:
                part, used = _pair(path, arrays, roles)
                parts.append(dataclasses.replace(part, split=split))
                unused -= used
    return Found(parts, [f"Passed over the arrays {', '.join(sorted(unused))}"] if unused else [])
