"""Reads a CSV, Excel or Parquet file into a DataFrame, and finds its header below any titles."""

import collections
import csv
import itertools
import logging
import warnings
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd

from common.data.tables import cells, names

log = logging.getLogger(__name__)

SAMPLE = 200  # The layout of a file is told from this many rows.

Rows = list[list[str]]


class Layout(NamedTuple):
    titles: list[str]  # The name of each column. Without a header, they are numbered from 0.
    first_row: int  # The index of the first row of data.
    is_numeric: list[bool]


def _filled(row: list[str]) -> list[str]:
    """Returns the row without the empty cells at its end."""
    return row[: max((i + 1 for i, cell in enumerate(row) if cell.strip()), default=0)]


def _separator(lines: list[str]) -> str:
    """Returns the separator that gives the most lines the same number of cells, and numbers."""

    def merit(separator: str) -> tuple[float, bool, int]:
        rows = [row for row in csv.reader(lines, delimiter=separator, skipinitialspace=True) if row]
        if not rows:
            return 0, False, 0
        (width, count), *_ = collections.Counter(map(len, rows)).most_common(1)
        split = [cell for row in rows[-5:] for cell in row]
        # A comma may be a decimal mark, but a cell that still holds a semicolon or tab is suspect.
        clean = np.mean(
            [cells.looks_numeric(cell) or not set(cell) & set(",;\t") for cell in split]
        )
        whole = np.mean([len(row) > 1 for row in rows])
        return (whole * (count / len(rows) + clean) if width > 1 else 0), separator != ",", width

    best = max(",;\t", key=merit)
    is_spaced = merit(" ")[0] and all(map(cells.looks_numeric, lines[-1].split()[1:]))
    return best if merit(best)[0] else " " if is_spaced else ","


def _numbers_are_titles(row: list[str], body: Rows, columns: list[int]) -> bool:
    """Tells whether a first row of numbers names the columns, as wavelengths or years do."""
    if any(names.is_known(cell) for cell in row if cell.strip()):
        return True
    if not row[0].strip() and row[1:] == list(map(str, range(len(row) - 1))):
        return True  # This is how pandas saves an array.

    def values(rows: Rows) -> np.ndarray:
        text = pd.Series([each[i].replace(",", ".") for each in rows for i in columns])
        return pd.to_numeric(text, errors="coerce").to_numpy(float).reshape(len(rows), -1)

    (first,), rest = values([row]), values(body)
    steps, is_whole = np.diff(first), (first % 1 == 0).all()
    if not ((steps > 0).all() or (steps < 0).all()) or np.isnan(rest).all(axis=0).any():
        return False
    counts = first[0] in (0, 1) and (steps == 1).all()
    is_even = len(steps) > 1 and np.allclose(steps, steps[0], rtol=0.02)
    if (counts or is_even) and is_whole and (rest % 1 != 0).any(axis=1).mean() > 0.8:
        return True
    low, high = np.nanmin(rest, axis=0), np.nanmax(rest, axis=0)
    lies_apart = (np.abs(first - (low + high) / 2) > 10 * (high - low)).all()
    is_alone = (np.abs(np.diff(rest) - steps) > 1e-9).any(axis=1).all()
    return bool(len(steps) and is_alone and (lies_apart or (is_even and len(steps) > 2)))


def _layout(sample: Rows) -> Layout:
    """Finds the header, which may have titles above it and a row of units below it."""
    rows = {index: row for index, row in enumerate(map(_filled, sample)) if row}
    if not rows:
        raise ValueError("it is empty")
    width = max(map(len, rows.values()))
    rows = {index: row + [""] * (width - len(row)) for index, row in rows.items()}
    lower = list(rows.values())[min(len(rows) // 2, 10) :]
    is_numeric = [cells.mostly_numeric(row[i] for row in lower) for i in range(width)]
    if not (columns := np.flatnonzero(is_numeric).tolist()):
        raise ValueError("it has no column of numbers")

    def words(index: int) -> int:
        tested = (rows[index][i] for i in columns)
        return sum(not (cells.is_missing(cell) or cells.looks_numeric(cell)) for cell in tested)

    def is_full(index: int) -> bool:
        return 2 * sum(bool(cell.strip()) for cell in rows[index]) > width

    def is_data(index: int) -> bool:
        has_number = any(cells.looks_numeric(rows[index][i]) for i in columns)
        return has_number and not words(index) and is_full(index)

    start = next(filter(is_data, rows), max(rows))
    above = [index for index in rows if index < start and (is_full(index) or width == 2)]
    if not above:
        body = [row for index, row in rows.items() if index > start]
        if not (body and _numbers_are_titles(rows[start], body, columns)):
            return Layout(list(map(str, range(width))), start, is_numeric)
        above = [start]
    header = max(above, key=lambda i: (is_full(i), any(map(names.is_known, rows[i])), words(i)))
    first = header + 1
    for index in (index for index in above if index > header):
        if any(cells.looks_numeric(rows[index][i]) for i in columns) or not words(index):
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


def _head(path: Path) -> tuple[Rows, str]:
    with open(path, encoding="utf-8-sig", newline="") as file:
        lines = list(itertools.islice(file, SAMPLE))
    separator = _separator(lines[:30])
    return list(csv.reader(lines, delimiter=separator, skipinitialspace=True)), separator


def _csv(path: Path, rows: int | None) -> pd.DataFrame:
    sample, separator = _head(path)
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
    except UnicodeDecodeError:
        raise ValueError("it is not UTF-8 text: save it as CSV UTF-8") from None
    except (csv.Error, pd.errors.ParserWarning) as error:
        raise ValueError(error) from error


def read_text(path: Path) -> pd.DataFrame:
    """Reads a CSV file of names and words, such as labels. Its first row may be a header."""
    with open(path, encoding="utf-8-sig", newline="") as file:
        separator = _separator(list(itertools.islice(file, 30)))
    options = {"header": None, "dtype": object, "na_filter": False, "encoding": "utf-8-sig"}
    text = pd.read_csv(path, sep=separator.replace(" ", ","), skipinitialspace=True, **options)
    text = text.fillna("").map(str.strip)
    return text.loc[(text != "").any(axis=1), (text != "").any(axis=0)]
