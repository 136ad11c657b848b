"""Reads a file of labels. They only score a grouping."""

import logging
import re
from collections.abc import Sequence
from pathlib import Path, PureWindowsPath

import numpy as np

from common import files
from common.data import labels, matching
from common.data.readers.columns import NO_LABEL
from common.data.tables import frames, names
from common.data.wording import some

log = logging.getLogger(__name__)

# The titles that mark the column of labels, with the surest first.
TITLES = ({"label", "labels"}, names.LABELS, {"y", "group"}, {"cluster"})


def _in_order(lines: list[str], count: int) -> list[str]:
    """Returns `count` labels from a label a line. An empty line is a source without a label."""
    filled = np.flatnonzero(lines)
    written, empty_at_end = lines[filled[0] : filled[-1] + 1], len(lines) - 1 - filled[-1]
    is_lone = written.count(written[0]) == 1
    has_header = is_lone and any(written[0].lower() in each for each in TITLES)
    if is_lone and not has_header and len(written) == count and empty_at_end:
        raise ValueError(
            f"its first line, {written[0]!r}, may be a header or a label: "
            "begin it with the header label, or delete the empty lines at its end"
        )
    readings = (
        written,
        list(filter(None, written)),  # The empty lines may only space the others out.
        lines[filled[0] if has_header else 0 :][: max(count + has_header, filled[-1] + 1)],
    )
    for reading in readings:
        if len(reading) == count + 1 or (len(reading) == count and not has_header):
            return reading[-count:]
    raise ValueError(f"it has {len(filled) - has_header:,} labels for {count:,} rows")


def _likeness(column: Sequence[str], sources: Sequence[str]) -> tuple[int, int]:
    """Counts the sources that a column names, without their suffixes and with them."""
    ours, theirs = ([PureWindowsPath(name) for name in each] for each in (column, sources))
    return (
        len({path.stem for path in ours} & {path.stem for path in theirs}),
        len({path.name for path in ours} & {path.name for path in theirs}),
    )


def _label_column(rows: list[list[str]], others: list[int]) -> int:
    """Returns which of the `others` holds the labels. The first row may be a header."""
    titles = rows[0]
    for known in TITLES:
        if titled := [i for i in others if titles[i].lower() in known]:
            return titled[0]
    others = [i for i in others if titles[i].lower() not in names.SOURCES] or others
    others = [i for i in others if len({row[i] for row in rows[1:]}) > 1] or others
    if len(others) > 1:
        raise ValueError(
            f"the labels may be in any of its columns {some([titles[i] for i in others])}: "
            "give the right one the title label"
        )
    return others[0]


def _by_name(rows: list[list[str]], sources: Sequence[str]) -> list[str]:
    """Returns each source's label, from the columns that hold names and labels."""
    # A title above the table has a single cell.
    top = next((i for i, row in enumerate(rows) if sum(map(bool, row)) > 1), 0)
    columns, titles = list(zip(*rows, strict=True)), rows[top]

    def merit(i: int) -> tuple:
        is_titled = bool(titles[i]) and names.is_identifier(titles[i])
        return *_likeness(columns[i], sources), is_titled

    name = max(range(len(columns)), key=merit)
    label = _label_column(rows[top:], [i for i in range(len(columns)) if i != name])
    count, named = len(sources), set(columns[name])
    if list(sources) == list(map(str, range(count))) and named & {"0", str(count)} == {str(count)}:
        raise ValueError("it numbers the rows from 1, but they are numbered from 0")
    places = matching.any_rows(columns[name], sources)
    return [columns[label][row] if row >= 0 else "" for row in places]


def _of_text(path: Path, sources: Sequence[str]) -> list[str]:
    rows = frames.read_text(path, keep_empty_rows=True).to_numpy().tolist()
    if len(rows[0]) > 1:
        return _by_name([row for row in rows if any(row)], sources)
    lines = [row[0] for row in rows]
    spaced = [list(line.partition(" ")[::2]) for line in lines if line]
    names_sources = 2 * _likeness([name for name, _ in spaced], sources)[1] > len(spaced)
    if names_sources and all(label for _, label in spaced):
        return _by_name(spaced, sources)
    return _in_order(lines, len(sources))


def labels_for(sources: Sequence[str], path: Path) -> list[str]:
    """Reads a label for each source, from a CSV of names and labels or from labels in order.

    A source that the CSV lacks gets an empty label.
    """
    with files.reading(path):
        if path.suffix.lower() == ".npy":
            if len(written := np.load(path).ravel().tolist()) != len(sources):
                raise ValueError(f"it has {len(written):,} labels for {len(sources):,} rows")
        else:
            # pandas writes the label 7 as 7.0 in a column that has a gap.
            written = [re.sub(r"^(-?\d+)\.0$", r"\1", each) for each in _of_text(path, sources)]
            written = ["" if NO_LABEL.fullmatch(each) else each for each in written]
        if set(written) <= {""} or (len(sources) > 1 and written == list(sources)):
            raise ValueError("it holds no labels: give each name a label in a second column")
    return labels.respelt(written, log.warning)
