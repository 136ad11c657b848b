"""Reads rows of features that have no pictures behind them: embeddings, or a table."""

import dataclasses
import os
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from common import files
from common.data import embeddings, limits
from common.data.tables import lists, names, roles
from common.data.tables.roles import Table
from common.errors import UserError

SUFFIXES = {".npy", ".npz", *names.SUFFIXES}


def _array(source: Any, limited: bool) -> Table:
    if hasattr(source, "toarray"):
        raise ValueError("it is sparse: pass X.toarray()")
    row_names, values = embeddings.stored(source, limited)
    values = values.astype(float) if values.dtype.hasobject else values
    if values.dtype.kind not in "buif" or values.ndim < 2 or not values.size:
        raise ValueError(
            f"it must hold a table of numbers, but it holds {values.dtype} of shape {values.shape}"
        )
    embeddings.check_size(values.size, "it", limited)
    if row_names is not None and len(row_names) != len(values):
        raise ValueError(f"it has {len(row_names):,} names and {len(values):,} vectors")
    named = row_names or list(map(str, range(len(values))))
    return Table(values.reshape(len(values), -1), named, has_ids=bool(row_names))


def read(
    source: Any,
    label_column: str | None = None,
    ignored: Sequence[str] = (),
    limited: bool = True,
    features: Sequence[str] | None = None,
) -> Table:
    """Reads an array, a DataFrame or a file. A table's columns are chosen as in `interpret`."""
    source = Path(source).expanduser() if isinstance(source, str | os.PathLike) else source
    origin = source if isinstance(source, Path) else "X"
    with files.reading(origin):
        if isinstance(source, Path) and source.suffix.lower() in names.SUFFIXES:
            source = embeddings.frame_of(source, limited)
        if isinstance(source, pd.Series) and lists.are_in(source):
            source = source.to_frame()
        if isinstance(source, pd.DataFrame):
            table = roles.interpret(source, label_column, ignored, features)
            if table.is_embedding:
                embeddings.check_size(table.values.size, origin, limited)
        else:
            table = _array(source, limited)
    limits.check_count(len(table.values), str(origin))
    values = np.asarray(table.values, np.result_type(table.values.dtype, np.float32))
    if not (finite := np.isfinite(values).all(axis=1)).all():
        raise UserError(f"{origin}: row {table.names[finite.argmin()]} holds NaN or infinity")
    return dataclasses.replace(table, values=values)
