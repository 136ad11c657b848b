"""Reads a file of corrections, which the gallery saved or a person wrote."""

import logging
import re
from pathlib import Path
from typing import NamedTuple

import pandas as pd

from common import files
from common.data.tables import frames
from common.data.wording import some

log = logging.getLogger(__name__)

YES = {"yes", "true", "1", "x"}
LISTED = "listed"


class Line(NamedTuple):
    """What a file of corrections says about one picture or row."""

    source: str
    group: str = ""  # An empty group withdraws a correction.
    keep: bool = False  # This is the copy to keep of its set.
    # How the person decided the group: moved, merged or named in the gallery, or listed in a file
    # of their own. It is empty where they left the picture as the gallery showed it.
    decided: str = LISTED
    fingerprint: str = ""

    @property
    def is_from_gallery(self) -> bool:
        return self.decided != LISTED


def _unguarded(text: str) -> str:
    """Removes the apostrophe that keeps a spreadsheet from running a name as a formula."""
    return re.sub(r"^'(?='*\s*[=+\-@])", "", text)


def _warn_of_edited_clusters(path: Path, table: pd.DataFrame) -> None:
    """In an unedited clusters.csv, the columns cluster and group divide the rows alike."""
    pairs = table[["cluster", "group"]].drop_duplicates()
    if pairs["cluster"].duplicated().any() or pairs["group"].duplicated().any():
        log.warning(
            "The columns cluster and group of %s disagree. Only group is read, so that is the "
            "column to edit",
            path,
        )


def read(path: Path) -> list[Line]:
    """Reads a CSV file with the columns source and group. The gallery adds the other three."""
    with files.reading(path):
        text = frames.read_text(path)
        titles = [title.lower() for title in text.iloc[0]]
        if {"source", "cluster"} <= set(titles) and "group" not in titles:
            raise ValueError(
                "corrections are read from a column named group, and it has none. To apply the "
                "column cluster as you edited it, change its title to group"
            )
        if not {"source", "group"} <= set(titles):
            raise ValueError(f"it needs the columns source and group, and has {some(titles)}")
        if repeated := [title for title in Line._fields if titles.count(title) > 1]:
            raise ValueError(f"it has several columns named {some(repeated)}: keep one")
    table = text.iloc[1:].set_axis(titles, axis=1)
    if titles.count("cluster") == 1:
        _warn_of_edited_clusters(path, table)
    columns = (table.get(title, [""] * len(table)) for title in Line._fields)
    return [
        Line(
            _unguarded(source),
            _unguarded(group),
            keep.lower() in YES,
            decided if fingerprint else LISTED,
            fingerprint,
        )
        for source, group, keep, decided, fingerprint in zip(*columns, strict=True)
    ]
