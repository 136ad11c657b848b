"""Reads a CSV file with one image in each row, as programs and spreadsheets save it.

pandas pays for each column, and takes ten times as long over images of 224×224. So these wide rows
do not go through `common.data.tables`.
"""

import csv
import functools
import itertools
from collections.abc import Iterable, Iterator
from pathlib import Path

import numpy as np

from common import files
from common.config import Config
from common.data import limits, stored
from common.data.readers import columns
from common.data.readers.columns import is_number
from common.data.stored import Input, Stored
from common.data.tables.names import TOTALS

SAMPLE_VALUES = 200_000  # The separator and the columns are told from about this many.

Row = tuple[int, list[str]]  # Its line, and its cells.


def rows_of(path: Path) -> Iterator[Row]:
    """Yields the rows that hold anything, without the empty cells at their ends."""
    try:
        with open(path, encoding="utf-8-sig", newline="") as file:
            head = [*itertools.islice(file, 10), *file.readlines(SAMPLE_VALUES)]
            counts = {mark: max((line.count(mark) for line in head), default=0) for mark in "\t;,"}
            most = max(counts.values())  # Commas come last: they may be decimal marks.
            mark = next(mark for mark, count in counts.items() if 2 * count >= most)
            mark = mark if most > 2 else " "  # One or two marks may belong to a title.
            reader = csv.reader(itertools.chain(head, file), delimiter=mark, skipinitialspace=True)
            for cells in reader:
                while cells and not cells[-1].strip():
                    cells.pop()
                if mark != "," and "," in "".join(cells):
                    cells = [n if is_number(n := c.replace(",", ".")) else c for c in cells]
                if cells:
                    yield reader.line_num, cells
    except UnicodeDecodeError:
        raise ValueError("it is not UTF-8 text: save it as CSV UTF-8") from None
    except csv.Error as error:
        raise ValueError(error) from error


def _header_and_body(rows: Iterator[Row]) -> tuple[Row | None, list[Row]]:
    """Takes the first rows, and drops the titles above the table: short rows with a word."""
    sample, header = list(itertools.islice(rows, 10)), None
    width = max((len(cells) for _, cells in sample), default=1)
    sample += itertools.islice(rows, SAMPLE_VALUES // width)
    width = max((len(cells) for _, cells in sample), default=1)
    for index, (line, cells) in enumerate(sample):
        if 2 * len(cells) > width and columns.is_header(cells):
            header = max((line, cells), header or (line, cells), key=lambda r: columns.naming(r[1]))
        elif 2 * len(cells) > width or all(map(is_number, cells)):
            return header, sample[index:]
    raise ValueError("it holds no images: no row of it is made of numbers")


def numbers(line: int, cells: list[str], pixels: list[int]) -> np.ndarray:
    """Parses a row's pixels. Whole values up to 255 become bytes, which saves memory."""
    try:
        row = np.array([cells[column] for column in pixels], np.float32)
    except ValueError:
        column = next(column for column in pixels if not is_number(cells[column]))
        place = f"line {line}, column {column + 1}"
        raise ValueError(f"{place} holds {cells[column][:30]!r}, which is not a number") from None
    return small if np.array_equal(small := row.astype(np.uint8), row) else row


def _whole(rows: Iterable[Row], top: int, width: int) -> Iterator[Row]:
    for line, cells in rows:
        if len(cells) != width:
            raise ValueError(f"line {line} has {len(cells)} values, and line {top} has {width}")
        yield line, cells


def find(path: Path, config: Config, row_sizes: tuple[int, ...]) -> Input:
    """Reads the whole file, since no header says how much it holds."""
    with files.reading(path), np.errstate(invalid="ignore"):
        header, body = _header_and_body(rows := rows_of(path))
        top, first = header or body[0]
        body = list(_whole(body, top, len(first)))

        def values(wanted: list[int]) -> list[list[str]]:
            """Returns a column's values in all rows, because a sorted table begins with only one
            label.
            """
            again = _whole((row for row in rows_of(path) if row[0] >= body[0][0]), top, len(first))
            picked = [
                [cells[column] for column in wanted]
                for _, cells in itertools.islice(again, limits.MOST_IMAGES)
            ]
            return list(map(list, zip(*picked, strict=True)))

        names = first if header else []
        roles = columns.of(names, len(first), values, config, row_sizes, str(path))
        images, labels, sources = [], [], []
        for line, cells in _whole(itertools.chain(body, rows), top, len(first)):
            images.append(numbers(line, cells, roles.pixels))
            labels.append(roles.label_of(cells))
            sources.append(roles.source_of(cells))
            limits.check_count(len(labels), str(path))
        if cells[0].strip().lower() in TOTALS:
            raise ValueError(f"line {line} is a row of totals, not an image: delete it")

    shape, named = (len(labels), len(roles.pixels)), sources if all(sources) else None
    blocks = functools.partial(stored.blocks_of, images)
    part = Stored(str(path), shape, np.dtype("f4"), blocks, labels=labels, sources=named)
    label = "no column" if roles.label is None else f"column {roles.label + 1}"
    return Input([part], [f"The images start on line {body[0][0]}, and {label} holds labels"])
