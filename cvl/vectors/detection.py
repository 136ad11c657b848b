"""Decides whether what `CVLClusterer` is given is a table of features, or images."""

import math
import os
import re
from pathlib import Path
from typing import Any

import numpy as np

from common import files
from common.data.pixels.scale import ROUNDING
from common.data.tables import names

LEAST_SIDE = 8  # A row that is too short for an image of this side is taken for features.
PIXEL_TITLE = re.compile(r"\D*\d+(x\d+|_\d+)?")  # As in 17, pixel17, or 3x5.


def _is_square_image(size: int) -> bool:
    return math.isqrt(size) ** 2 == size >= LEAST_SIDE**2


def _holds_pixels(values: np.ndarray) -> bool:
    return _is_square_image(values.shape[1]) and not values.min() < -ROUNDING


def _frame_holds_pixels(frame: Any, label_may_be_unnamed: bool) -> bool:
    """Tells whether a DataFrame's numbered columns are the pixels of square images."""
    numbered = frame.loc[:, [bool(PIXEL_TITLE.fullmatch(str(title))) for title in frame.columns]]
    values = numbered.select_dtypes("number").to_numpy(float, na_value=0)
    spare = frame.shape[1] - values.shape[1]
    if label_may_be_unnamed:  # Only the reader of files separates labels and names from pixels.
        return bool(values.size) and any(
            _holds_pixels(x) for x in (values, values[:, 1:]) if x.size
        )
    return bool(values.size) and not spare and _holds_pixels(values)


def is_table(X: Any) -> bool:
    """Tells whether X holds rows that cannot be images.

    Rows are images only if they have no negative value, and their length is the square of 8 or
    more. In a table with titles, the columns must also be numbered, as pixels are.
    """
    if isinstance(X, str | os.PathLike):
        path = Path(X).expanduser()
        if not path.is_file() or path.suffix.lower() not in {".npy", *names.SUFFIXES}:
            return False
        if path.suffix.lower() in names.SUFFIXES - names.CSV_SUFFIXES:
            return True
        from common.data.tables import frames

        with files.reading(path):
            if path.suffix.lower() != ".npy":
                return not _frame_holds_pixels(frames.read(path, frames.SAMPLE), True)
            X = np.lib.format.open_memmap(path, "r")
    if hasattr(X, "select_dtypes"):
        return not _frame_holds_pixels(X, False)
    if isinstance(X, list) and X and np.ndim(X[0]) == 1 and len(set(map(np.shape, X))) == 1:
        X = np.array(X)
    if getattr(X, "ndim", None) != 2 or hasattr(X, "toarray"):
        return False
    values = np.asarray(X)
    return values.dtype.kind in "buif" and bool(values.size) and not _holds_pixels(values)
