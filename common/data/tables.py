"""A CSV file with one image a row, as programs and spreadsheets save it."""

import csv
import itertools
from collections.abc import Iterator
from pathlib import Path

import numpy as np

from common import files
from common.config import Config
from common.data import columns, limits, stored
from common.data.columns import is_number
from common.data.stored import Found, Stored
from common.errors import UserError

SUFFIXES = {".csv", ".tsv", ".txt"}
SAMPLE = 200  # Leading rows from which the separator and the columns are told.

Row = tuple[int, list[str]]  # Its line, and its cells.


def _separator(lines: list[str]) -> str:
    """Commas come last: beside semicolons or tabs they are decimal marks."""
    counts = {mark: max((line.count(mark) for line in lines), default=0) for mark in "\t;,"}
    most = max(counts.values())
    return next(mark for mark, count in counts.items() if 2 * count >= most) if most > 2 else " "


def _rows(path: Path) -> Iterator[Row]:
    """The rows that hold anything, without empty cells at their ends."""
    try:
        with open(path, encoding="utf-8-sig", newline="") as file:
            lines = list(itertools.islice(file, SAMPLE))
            mark = _separator(lines)
            reader = csv.reader(itertools.chain(lines, file), delimiter=mark, skipinitialspace=True)
            for cells in reader:
                while cells and not cells[-1].strip():
                    cells.pop()
                if cells:
                    decimal = (
                        [
                            c.replace(",", ".") if is_number(c.replace(",", ".")) else c
                            for c in cells
                        ]
                        if mark != "," and "," in "".join(cells)
                        else cells
                    )
                    yield reader.line_num, decimal
    except UnicodeDecodeError:
        raise ValueError("it is not UTF-8 text: save it as CSV UTF-8") from None
    except csv.Error as error:
        raise ValueError(error) from error


def _is_header(cells: list[str]) -> bool:
    """Mostly words, or the column numbers that pandas writes."""
    numbers = [float(cell) for cell in cells if is_number(cell)]
    counted = len(numbers) > 3 and numbers[0] in (0, 1) and bool((np.diff(numbers) == 1).all())
    return 2 * len(numbers) < sum(bool(cell.strip()) for cell in cells) or counted


def _numbers(row: Row, pixels: list[int]) -> np.ndarray:
    line, cells = row
    try:
        return np.array([cells[column] for column in pixels], np.float32)
    except ValueError:
        column = next(column for column in pixels if not is_number(cells[column]))
        raise ValueError(
            f"line {line}, column {column + 1} holds {cells[column][:30]!r}, which is no pixel"
        ) from None


def _whole(rows: Iterator[Row], first_line: int, width: int) -> Iterator[Row]:
    for line, cells in rows:
        if len(cells) != width:
            raise ValueError(
                f"line {line} has {len(cells)} values, and line {first_line} has {width}"
            )
        yield line, cells


def _compact(block: np.ndarray) -> np.ndarray:
    """Bytes where they hold the same values, which takes a quarter of the memory."""
    with np.errstate(invalid="ignore"):
        return small if np.array_equal(small := block.astype(np.uint8), block) else block


def find(path: Path, config: Config, row_sizes: tuple[int, ...]) -> Found:
    """Reads the whole file, since no header says how much it holds."""
    with files.reading(path):
        rows = _rows(path)
        sample = list(itertools.islice(rows, SAMPLE))
        width = max((len(cells) for _, cells in sample), default=0)
        above = list(
            itertools.takewhile(
                lambda row: (
                    _is_header(row[1])
                    or (2 * len(row[1]) < width and not all(map(is_number, row[1])))
                ),
                sample,
            )
        )
        if not (sample := sample[len(above) :]):
            raise UserError(f"{path} holds no images: no row of it is made of numbers")
        # The table's first line: its header, if one as wide as the table stands above it.
        first = next((row for row in above[::-1] if 2 * len(row[1]) > width), sample[0])
        header = first[1] if first is not sample[0] else None
        sample = list(_whole(iter(sample), first[0], len(first[1])))
        roles = columns.of(header, [cells for _, cells in sample], config, row_sizes, str(path))

        blocks, labels, sources = [], list[str](), list[str]()
        rows = itertools.chain(sample, _whole(rows, first[0], len(first[1])))
        while batch := list(itertools.islice(rows, stored.block_rows((1, 16 * width)))):
            blocks.append(_compact(np.stack([_numbers(row, roles.pixels) for row in batch])))
            labels += (roles.label_of(cells) for _, cells in batch)
            sources += (roles.source_of(cells) for _, cells in batch)
            limits.check_count(len(labels), str(path))

    shape, names = (len(labels), len(roles.pixels)), sources if all(sources) else None
    part = Stored(
        str(path), shape, np.dtype("f4"), lambda: iter(blocks), labels=labels, sources=names
    )
    start = f"The images start on line {sample[0][0]}"
    label = (
        "no column holds labels"
        if roles.label is None
        else f"column {roles.label + 1} holds the labels"
    )
    return Found([part], [f"{start}, and {label}"])
