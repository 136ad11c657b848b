"""Columns whose cells are lists of numbers, which is how a table holds embeddings.

Parquet files and DataFrames hold them as arrays or lists. A CSV file holds their text, in brackets.
"""

import re
from collections.abc import Callable
from typing import Any

import numpy as np
import pandas as pd

SAMPLE = 100  # What a column holds is told from this many cells.
BRACKETED = re.compile(r"\s*[\[({]([-+\s\d.,eEnaif]*)[\])}]\s*")


def numbers_in(cell: Any) -> np.ndarray | None:
    """Returns the list of numbers that a cell holds, or None if it holds anything else."""
    try:
        if isinstance(cell, str):
            match = BRACKETED.fullmatch(cell)
            return np.array(match[1].replace(",", " ").split(), float) if match else None
        values = np.asarray(cell)
    except ValueError:
        return None
    return values.ravel() if values.ndim and values.dtype.kind in "buif" else None


def is_list(cell: Any) -> bool:
    """Tells whether a cell holds several numbers, even if NumPy has cut their text short."""
    if isinstance(cell, str):
        if cell.lstrip().startswith("(") and ", " not in cell:  # Accounts write −1,200 as (1,200).
            return False
        cell = cell.replace("...", "")
    return (values := numbers_in(cell)) is not None and len(values) > 1


def _sample(column: pd.Series) -> list[Any]:
    present = column.dropna()
    return present.iloc[:: 1 + len(present) // SAMPLE].tolist()


def are_in(column: pd.Series) -> bool:
    """Tells whether most cells of a column are lists of numbers."""
    sample = _sample(column)
    return 2 * sum(map(is_list, sample)) > len(sample)


def have_fractions(column: pd.Series) -> bool:
    """Tells an embedding from lists of whole numbers, such as tokens or counts."""
    read = map(numbers_in, filter(is_list, _sample(column)))
    return any(values is None or (np.nan_to_num(values) % 1).any() for values in read)


def have_one_length(column: pd.Series) -> bool:
    read = map(numbers_in, _sample(column))
    return len({len(values) for values in read if values is not None}) == 1


def as_rows(column: pd.Series, place: Callable[[int], str]) -> np.ndarray:
    """Stacks the lists to an array [N, F]. `place` names a row's cell in a message."""
    rows = list[np.ndarray]()
    for row, cell in enumerate(column):
        if isinstance(cell, str) and "..." in cell:
            raise ValueError(f"{place(row)} was saved cut short with '...': save it as Parquet")
        if (values := numbers_in(cell)) is None or not len(values):
            raise ValueError(f"{place(row)} holds no list of numbers: correct or delete that row")
        if rows and len(values) != len(rows[0]):
            raise ValueError(
                f"{place(row)} holds {len(values):,} numbers, and its first row {len(rows[0]):,}: "
                "give all one length, or leave the column out with --ignore_columns"
            )
        rows.append(values)
    return np.stack(rows)
