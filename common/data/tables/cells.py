"""What the cells of a table mean: missing values, and numbers in any country's spelling."""

import re
from collections.abc import Iterable

import numpy as np
import pandas as pd

MISSING = {"", "na", "n/a", "#n/a", "nan", "<na>", "nat", "null", "none", "?", "-", "–", "."}
# Anything that looks like a number, even with a currency or a percent sign.
AMOUNT = re.compile(r"[-−+($€£\s]*(\d[\d,.'\s]*|[,.]\d+)([eE][-+]?\d+)?[-)%$€£\s]*|[-+]?(?i:inf)")
DATE = re.compile(r"\d{1,2}\.\d{1,2}\.\d{4}|\d{4}\.\d{1,2}\.\d{1,2}")
EITHER = re.compile(r"[-+]?[1-9]\d{0,2}[,.]\d{3}")  # 1,200 may be 1200 or 1.2.


def is_missing(cell: str) -> bool:
    return cell.strip().lower() in MISSING


def looks_numeric(cell: str) -> bool:
    return bool(AMOUNT.fullmatch(cell := cell.strip())) and not DATE.fullmatch(cell)


def mostly_numeric(cells: Iterable[str]) -> bool:
    """Tells whether at least half of the cells that are not missing look like numbers."""
    votes = [looks_numeric(cell) for cell in cells if not is_missing(cell)]
    return bool(votes) and 2 * sum(votes) >= len(votes)


def decimal_mark(cells: Iterable[str]) -> str | None:
    """Returns the decimal mark that the first unambiguous number shows, if there is one."""
    for cell in map(str.strip, cells):
        marks = [character for character in cell if character in ",."]
        if marks and looks_numeric(cell) and not EITHER.fullmatch(cell):
            is_grouping = marks.count(marks[-1]) > 1
            return {",": ".", ".": ","}[marks[-1]] if is_grouping else marks[-1]
    return None


def as_text(column: pd.Series) -> pd.Series:
    """Returns the cells as a CSV file would spell them, with an empty text for a missing one."""
    if pd.api.types.is_float_dtype(column) and (column.dropna() % 1 == 0).all():
        return column.map("{:.0f}".format, na_action="ignore").astype(object).fillna("")
    return column.astype(str).astype(object).where(column.notna(), "").str.strip()


def as_numbers(text: pd.Series, table_mark: str | None) -> pd.Series:
    """Parses a column of text. What is not a number becomes NaN.

    The column's own cells decide its decimal mark, or else the table's `table_mark`.
    """
    mark = decimal_mark(text) or table_mark
    if not mark:
        either = text.str.fullmatch(EITHER)
        if either.any() and not either.all():
            example, whole = text[either].iloc[0], text[~either].iloc[0]
            raise ValueError(
                f"the column {text.name} holds {example} beside {whole}, so its mark may separate "
                "thousands or decimals: save the numbers without separators of thousands"
            )
        mark = "," if text.str.contains(",").any() else "."  # Only the column's scale is in doubt.
    group = re.escape("." if mark == "," else ",")
    plain = text.str.replace("−", "-").str.replace(
        rf"(?<=\d)[{group}'\s](?=\d{{3}}(\D|$))", "", regex=True
    )
    plain = plain.where(~plain.str.contains(group), "").str.replace(",", ".")
    return pd.to_numeric(plain, errors="coerce").astype(np.float64)
