"""A user's own embeddings: a .npy file with a row for each image."""

from pathlib import Path

import numpy as np

from common import files
from common.data import limits
from common.errors import UserError


def read(name: str, trained: np.ndarray, limited: bool) -> np.ndarray:
    """The rows [N, F] of the images that `trained` marks among all those of the input.

    The file has rows for all of them, or for the marked ones alone. No other row is read.
    """
    path = Path(name).expanduser()
    with files.reading(path):
        stored = np.lib.format.open_memmap(path, "r")
        if stored.dtype.kind not in "buif" or not stored.ndim or not stored.size:
            raise ValueError(f"it holds no rows of numbers, but {stored.dtype} in {stored.shape}")
    counts = dict.fromkeys((len(trained), int(trained.sum())))
    if len(stored) not in counts:
        images = ", of which training takes ".join(f"{count:,}" for count in counts)
        raise UserError(f"{path} has {len(stored):,} rows, and there are {images} images")
    if limited and stored.size > limits.MOST_FEATURES:
        raise UserError(
            f"{path} holds {stored.size:,} values, and the limit is {limits.MOST_FEATURES:,}: "
            f"keep fewer columns, such as their principal components ({limits.LIFT})"
        )
    rows = stored[trained] if len(stored) > trained.sum() else stored
    with np.errstate(over="ignore"):
        rows = np.asarray(rows, np.float32).reshape(len(rows), -1)
    if not (finite := np.isfinite(rows).all(axis=1)).all():
        row = finite.argmin() if len(rows) == len(stored) else np.flatnonzero(trained)[~finite][0]
        raise UserError(f"{path}: row {row} holds NaN, or a value that is infinite in float32")
    if len(rows) > 1 and (rows == rows[0]).all():
        raise UserError(f"{path}: all rows are equal, so they cannot tell images apart")
    return rows
