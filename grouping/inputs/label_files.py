"""Reads a file of labels. They only score a grouping."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np
import pandas as pd

from common import files
from common.data import matching
from common.data.tables import frames, names


def labels_for(sources: Sequence[str], path: Path) -> list[str]:
    """Reads a label for each source, from a CSV of names and labels or from labels in order.

    A source that the CSV lacks gets an empty label.
    """
    with files.reading(path):
        if path.suffix.lower() == ".npy":
            text = pd.DataFrame(np.load(path).ravel().astype(str))
        else:
            text = frames.read_text(path)
        columns = [text[key].tolist() for key in text]
        if len(columns) == 1:
            if len(text) - len(sources) not in (0, 1):  # One more is a header.
                raise ValueError(f"it has {len(text):,} labels for {len(sources):,} rows")
            return columns[0][-len(sources) :]
        titles = [column[0].lower() for column in columns]
        name = next((i for i, title in enumerate(titles) if title in names.SOURCES), 0)
        known = (i for i, title in enumerate(titles) if title in {*names.LABELS, "y"})
        label = next(known, int(not name))
        rows = matching.any_rows(columns[name], sources)
        return [columns[label][row] if row >= 0 else "" for row in rows]
