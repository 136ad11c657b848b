"""A CSV file with one image a row, as programs and spreadsheets save it."""

import csv
import itertools
from collections.abc import Iterator
from pathlib import Path

import numpy as np

from common import files
from common.config import Config
from common.data import columns, limits
from common.data.columns import is_number
from common.data.stored import Found, Stored

SUFFIXES = {".csv", ".tsv", ".txt"}
TOTALS = {"total", "totals", "sum", "grand total"}
SAMPLE_VALUES = 200_000  # The separator and the columns are told from about this many.
SAMPLE_ROWS = 10

Row = tuple[int, list[str]]  # Its line, and its cells.


def _separator(lines: list[str]) -> str:
    """Commas come last: beside semicolons or tabs they are decimal marks."""
    counts = {mark: max((line.count(mark) for line in lines), default=0) for mark in "\t;,"}
    most = max(counts.values())
    return next(mark for mark, count in counts.items() if 2 * count >= most) if most > 2 else " "


def _decimal(cell: str) -> str:
    return number if is_number(number := cell.replace(",", ".")) else cell


def _rows(path: Path) -> Iterator[Row]:
    """The rows that hold anything, without empty cells at their ends."""
    try:
        with open(path, encoding="utf-8-sig", newline="") as file:
            lines = [*itertools.islice(file, SAMPLE_ROWS), *file.readlines(SAMPLE_VALUES)]
            mark = _separator(lines)
            reader = csv.reader(itertools.chain(lines, file), delimiter=mark, skipinitialspace=True)
            for cells in reader:
                while cells and not cells[-1].strip():
                    cells.pop()
                if mark != "," and "," in "".join(cells):
                    cells = list(map(_decimal, cells))
                if cells:
                    yield reader.line_num, cells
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


def _take(rows: Iterator[Row], least: int = 1) -> list[Row]:
    """The next rows: about SAMPLE_VALUES values, and `least` rows if there are as many."""
    taken, values = [], 0
    for row in rows:
        taken.append(row)
        values += len(row[1])
        if values >= SAMPLE_VALUES and len(taken) >= least:
            break
    return taken


def _header_and_body(sample: list[Row]) -> tuple[Row | None, list[Row]]:
    """Drops the titles above the table: short rows with a word in them."""
    width, header = max((len(cells) for _, cells in sample), default=0), None
    for index, (line, cells) in enumerate(sample):
        if 2 * len(cells) > width and _is_header(cells):
            header = line, cells
        elif 2 * len(cells) > width or all(map(is_number, cells)):
            return header, sample[index:]
    raise ValueError("it holds no images: no row of it is made of numbers")


def find(path: Path, config: Config, row_sizes: tuple[int, ...]) -> Found:
    """Reads the whole file, since no header says how much it holds."""
    with files.reading(path):
        rows = _rows(path)
        header, body = _header_and_body(_take(rows, SAMPLE_ROWS))
        first_line, first = header or body[0]
        rows = _whole(itertools.chain(body, rows), first_line, len(first))
        batch = _take(rows, SAMPLE_ROWS)
        roles = columns.of(
            first if header else None, [cells for _, cells in batch], config, row_sizes, str(path)
        )
        blocks, labels, sources = [], list[str](), list[str]()
        while batch:
            blocks.append(_compact(np.stack([_numbers(row, roles.pixels) for row in batch])))
            labels += (roles.label_of(cells) for _, cells in batch)
            sources += (roles.source_of(cells) for _, cells in batch)
            limits.check_count(len(labels), str(path))
            (last_line, last), batch = batch[-1], _take(rows)
        if last[0].strip().lower() in TOTALS:
            raise ValueError(f"line {last_line} is a row of totals, and no image: delete it")

    shape, names = (len(labels), len(roles.pixels)), sources if all(sources) else None
    part = Stored(str(path), shape, np.dtype("f4"), blocks.__iter__, labels=labels, sources=names)
    label = "no column" if roles.label is None else f"column {roles.label + 1}"
    return Found([part], [f"The images start on line {body[0][0]}, and {label} holds labels"])
