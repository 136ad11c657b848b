"""What a Python caller passes in place of a path: an array, or a list of images or of paths."""

import os
from collections.abc import Iterator
from typing import Any

import numpy as np

from common.data import limits, stored
from common.data.readers import pictures
from common.data.stored import TRAIN, Input
from common.errors import UserError


def _listed(paths: list[str]) -> Input:
    contents = pictures.find((os.path.expanduser(path), path, TRAIN, "") for path in paths)  # noqa: PTH111
    contents.listed = True
    return contents


def _numbers(values: Any, origin: str) -> np.ndarray:
    try:
        array = np.asarray(values)
        return array.astype(float) if array.dtype.hasobject else array
    except ValueError as error:
        raise UserError(
            f"{origin} must hold pixels alone, in rows of one length: {error}"
        ) from None


def find(source: Any, origin: str) -> Input:
    if hasattr(source, "toarray"):
        raise TypeError("sparse input is not supported: pass X.toarray()")
    if getattr(source, "ndim", None) == 1 or isinstance(source, Iterator | list | tuple):
        source = list(source)
        limits.check_count(len(source), origin)
        paths = [os.fspath(item) for item in source if isinstance(item, str | os.PathLike)]
        if paths and len(paths) < len(source):
            raise UserError(f"{origin} must hold paths alone, or images alone")
        if paths:
            return _listed(list(map(str, paths)))
        source = [_numbers(item, origin) for item in source]
        if len({image.shape for image in source}) > 1 and all(image.ndim > 1 for image in source):
            rows = (
                (image[None], f"{origin}[{row}]", TRAIN, None, (str(row),))
                for row, image in enumerate(source)
            )
            return Input([stored.in_memory(*each) for each in rows])
    return Input([stored.in_memory(_numbers(source, origin), origin)])
