"""Splits a CSV file into cells. Tables of features, labels and corrections are all opened here."""

import collections
import contextlib
import csv
import itertools
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import TextIO

import numpy as np

from common.data.tables import cells, lists

Rows = list[list[str]]


@contextlib.contextmanager
def opened(path: Path) -> Iterator[TextIO]:
    try:
        with open(path, encoding="utf-8-sig", newline="") as file:
            yield file
    except UnicodeDecodeError:
        raise ValueError("it is not UTF-8 text: save it as CSV UTF-8") from None
    except csv.Error as error:
        raise ValueError(error) from error


def split(lines: Iterable[str], separator: str) -> Rows:
    return list(csv.reader(lines, delimiter=separator, skipinitialspace=True))


def is_value(cell: str) -> bool:
    """Tells whether a cell holds a number or a list of numbers."""
    return cells.looks_numeric(cell) or lists.is_list(cell)


def separator_of(lines: list[str]) -> str:
    """Returns the separator that gives the most lines the same number of cells, and numbers."""

    def merit(separator: str) -> tuple[float, bool, int]:
        if not (rows := [row for row in split(lines, separator) if row]):
            return 0, False, 0
        (width, count), *_ = collections.Counter(map(len, rows)).most_common(1)
        last = [cell for row in rows[-5:] for cell in row]
        # A comma may be a decimal mark, but a cell that still holds a semicolon or tab is suspect.
        clean = np.mean([is_value(cell) or not set(cell) & set(",;\t") for cell in last])
        whole = np.mean([len(row) > 1 for row in rows])
        return (whole * (count / len(rows) + clean) if width > 1 else 0), separator != ",", width

    best = max(",;\t", key=merit)
    is_spaced = merit(" ")[0] and all(map(cells.looks_numeric, lines[-1].split()[1:]))
    return best if merit(best)[0] else " " if is_spaced else ","


def refuse_stray_quotes(lines: Iterable[str], separator: str, has_numbers: bool) -> None:
    """Refuses a quote that would swallow the rows below it. Real text over several lines passes.

    The quote is stray if its line and the next are both whole rows when quotes are disregarded.
    """
    is_open, width = False, 0
    for number, (line, below) in enumerate(itertools.pairwise(lines), 1):
        if not line.count('"') % 2:
            width = width if is_open else max(width, line.count(separator) + 1)
            continue
        here, there = line.split(separator), below.split(separator)
        is_open = not is_open and any(cell.lstrip().startswith('"') for cell in here)
        if is_open and len(here) == len(there) >= width:
            both = zip(here, there, strict=True)
            if not has_numbers or any(all(map(cells.looks_numeric, pair)) for pair in both):
                raise ValueError(
                    f'line {number} opens a quote (") that it does not close, which would hide the '
                    "rows below it: delete that quote"
                )
