"""Reads a CSV, Excel or Parquet file into a DataFrame, and finds its header below any titles."""

import collections
import itertools
import logging
import warnings
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd

from common.data.tables import cells, lists, names, text
from common.data.tables.text import Rows

log = logging.getLogger(__name__)

SAMPLE = 200  # The layout of a file is told from this many rows.
YEARS = 1800, 2100


class Layout(NamedTuple):
    titles: list[str]  # The name of each column. Without a header, they are numbered from 0.
    first_row: int  # The index of the first row of data.
    is_numeric: list[bool]


def _filled(row: list[str]) -> list[str]:
    """Returns the row without the empty cells at its end."""
    return row[: max((i + 1 for i, cell in enumerate(row) if cell.strip()), default=0)]


def _numbers_are_titles(row: list[str], body: Rows, columns: list[int]) -> bool:
    """Tells whether a first row of numbers names the columns, as wavelengths or years do."""
    if any(names.is_known(cell) for cell in row if cell.strip()):
        return True
    if not row[0].strip() and row[1:] == list(map(str, range(len(row) - 1))):
        return True  # This is how pandas saves an array.

    written = pd.Series([each[i] for each in (row, *body) for i in columns])
    numbers = cells.as_numbers(written, cells.decimal_mark(written) or ".").to_numpy()
    first, rest = numbers[: len(columns)], numbers[len(columns) :].reshape(len(body), -1)
    steps, is_whole = np.diff(first), (first % 1 == 0).all()
    if not ((steps > 0).all() or (steps < 0).all()) or np.isnan(rest).all(axis=0).any():
        return False
    counts = first[0] in (0, 1) and (steps == 1).all()
    is_even = len(steps) > 1 and np.allclose(steps, steps[0], rtol=0.02)
    if (counts or is_even) and is_whole and (rest % 1 != 0).any(axis=1).mean() > 0.8:
        return True
    low, high = np.nanmin(rest, axis=0), np.nanmax(rest, axis=0)
    lies_apart = (np.abs(first - (low + high) / 2) > 10 * (high - low)).all()
    # Years name columns, unless the rows below hold years as well.
    are_years = [((x >= YEARS[0]) & (x <= YEARS[1])).all(axis=-1) for x in (first, rest)]
    may_be_value = not len(steps) and low[0] <= first[0] <= high[0]
    if is_whole and are_years[0] and are_years[1].mean() < 0.5 and not may_be_value:
        return True
    is_alone = (np.abs(np.diff(rest) - steps) > 1e-9).any(axis=1).all()
    is_series = is_even and (len(steps) > 2 or first[0] in (0, steps[0]))  # As 10, 20, 30 is.
    return bool(len(steps) and is_alone and (lies_apart or is_series))


def _layout(sample: Rows) -> Layout:
    """Finds the header, which may have titles above it and a row of units below it."""
    rows = {index: row for index, row in enumerate(map(_filled, sample)) if row}
    if not rows:
        raise ValueError("it is empty")
    width = max(map(len, rows.values()))
    rows = {index: row + [""] * (width - len(row)) for index, row in rows.items()}
    lower = list(rows.values())[min(len(rows) // 2, 10) :]
    is_numeric = [
        cells.mostly_numeric(column) or lists.are_in(pd.Series(column))
        for column in zip(*lower, strict=True)
    ]
    if not (columns := np.flatnonzero(is_numeric).tolist()):
        raise ValueError("it has no column of numbers")

    def words(index: int) -> int:
        tested = (rows[index][i] for i in columns)
        return sum(not (cells.is_missing(cell) or text.is_value(cell)) for cell in tested)

    def is_full(index: int) -> bool:
        return 2 * sum(bool(cell.strip()) for cell in rows[index]) > width

    def is_data(index: int) -> bool:
        has_number = any(text.is_value(rows[index][i]) for i in columns)
        return has_number and not words(index) and is_full(index)

    start = next(filter(is_data, rows), max(rows))
    above = [index for index in rows if index < start and (is_full(index) or width == 2)]
    # A row above that leaves columns of numbers untitled may only group the real titles.
    if not any(all(rows[index][i].strip() for i in columns if i) for index in above):
        body = [row for index, row in rows.items() if index > start]
        if body and _numbers_are_titles(rows[start], body, columns):
            above = [start]
    if not above:
        return Layout(list(map(str, range(width))), start, is_numeric)
    header = max(above, key=lambda i: (is_full(i), any(map(names.is_known, rows[i])), words(i)))
    first = header + 1
    for index in (index for index in above if index > header):
        if any(text.is_value(rows[index][i]) for i in columns) or not words(index):
            break  # It is a row of data with a flaw, which will be reported.
        log.info("Line %d holds no numbers, and is taken for a row of units", index + 1)
        first = index + 1
    titles = [title.strip() for title in rows[header]]
    lacks_first = len(sample[header]) == width - 1 and len(sample[max(rows)]) == width
    return Layout(["", *titles[:-1]] if lacks_first else titles, first, is_numeric)


def _body(frame: pd.DataFrame, layout: Layout) -> pd.DataFrame:
    """Names the columns, numbers each row by its line, and drops empty rows and footnotes."""
    frame = frame.set_axis(layout.titles, axis=1)
    frame.index = pd.RangeIndex(
        layout.first_row + 1, layout.first_row + 1 + len(frame), name="line"
    )
    filled = frame.notna().to_numpy()
    is_note = ~filled[:, layout.is_numeric].any(axis=1) & (filled.sum(axis=1) < 2)
    is_footer = np.logical_and.accumulate(is_note[::-1])[::-1]
    for line in frame.index[is_footer & filled.any(axis=1)]:
        log.info("Line %d holds no numbers, and is taken for a footnote", line)
    return frame[filled.any(axis=1) & ~is_footer]


def _csv(path: Path, rows: int | None) -> pd.DataFrame:
    with text.opened(path) as file:
        lines = list(itertools.islice(file, SAMPLE))
        separator = text.separator_of(lines[:30])
        # Going through the whole file also shows that all of it is UTF-8.
        text.refuse_stray_quotes(itertools.chain(lines, file), separator, has_numbers=True)
        sample = text.split(lines, separator)
    layout, width = _layout(sample), max(map(len, sample))
    shown = cells.decimal_mark(itertools.chain(*sample[layout.first_row :]))
    mark = shown or ("." if separator == "," else None)
    # pandas parses the numbers where a full stop is known to be the decimal mark. All else stays
    # text, for `roles` to interpret.
    is_parsed = [
        numeric and mark == "." and not names.is_known(title)
        for title, numeric in zip(layout.titles, layout.is_numeric, strict=True)
    ]
    with warnings.catch_warnings(action="error", category=pd.errors.ParserWarning):
        frame = pd.read_csv(
            path,
            sep=separator,
            names=range(width),
            dtype={i: object for i, parsed in enumerate(is_parsed) if not parsed},
            skiprows=layout.first_row,
            nrows=rows,
            encoding="utf-8-sig",
            skipinitialspace=True,
            skip_blank_lines=False,
            keep_default_na=False,
            na_values=[""],
            low_memory=False,
        )
    if frame.iloc[:, len(layout.titles) :].notna().any(axis=None):
        raise ValueError(f"some of its rows have more than its {len(layout.titles)} columns")
    frame = _body(frame.iloc[:, : len(layout.titles)], layout)
    frame.attrs["decimal_mark"] = mark
    return frame


def _excel(path: Path, rows: int | None) -> pd.DataFrame:
    with pd.ExcelFile(path, engine="openpyxl") as book:
        if len(book.sheet_names) > 1:
            log.warning("Read only the first sheet of %s, which is %s", path, book.sheet_names[0])
        grid = pd.read_excel(book, header=None, nrows=rows, keep_default_na=False, na_values=[""])
    sample = [cells.as_text(grid[column][:SAMPLE]).tolist() for column in grid]
    layout = _layout([list(row) for row in zip(*sample, strict=True)])
    frame = _body(grid.iloc[layout.first_row :, : len(layout.titles)], layout).infer_objects()
    frame.attrs["decimal_mark"] = "."
    return frame


def read(path: Path, rows: int | None = None) -> pd.DataFrame:
    """Reads a table, or at least its first `rows`. The index of a sheet or CSV file is its line."""
    if path.suffix.lower() == ".parquet":
        return pd.read_parquet(path)
    try:
        return (_excel if path.suffix.lower() == ".xlsx" else _csv)(path, rows)
    except pd.errors.ParserWarning as error:
        raise ValueError(error) from error


def read_text(path: Path, keep_empty_rows: bool = False) -> pd.DataFrame:
    """Reads a CSV file of names and words, such as labels. Its first row may be a header."""
    with text.opened(path) as file:
        lines = file.readlines()
        separator = text.separator_of(lines[:30]).replace(" ", ",")
        text.refuse_stray_quotes(lines, separator, has_numbers=False)
        rows = [[cell.strip() for cell in row] for row in text.split(lines, separator)]
    if not (lengths := [len(row) for row in rows if any(row)]):
        raise ValueError("it is empty")
    width = max(lengths[0], collections.Counter(lengths).most_common(1)[0][0])
    for line, row in enumerate(rows, 1):
        if any(row[width:]):
            raise ValueError(
                f"line {line} has more than its {width} columns: "
                f"put quotes around a cell that holds {separator!r}"
            )
    table = pd.DataFrame([(row + [""] * width)[:width] for row in rows], dtype=object)
    is_filled = table != ""
    return table.loc[is_filled.any(axis=1) | keep_empty_rows, is_filled.any(axis=0)]
