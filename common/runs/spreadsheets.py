"""Values for a CSV file that a spreadsheet may open."""

import csv
import io
from collections.abc import Mapping, Sequence
from typing import Any


def cell(value: Any) -> Any:
    """Puts an apostrophe before text that a spreadsheet would run as a formula."""
    formula = isinstance(value, str) and value.lstrip().startswith(("=", "+", "-", "@"))
    return f"'{value}" if formula else value


def to_csv(rows: Sequence[Mapping[str, Any]]) -> str:
    """Returns a table with every column that any row has."""
    text = io.StringIO()
    columns = dict.fromkeys(column for row in rows for column in row)
    writer = csv.DictWriter(text, columns, lineterminator="\n")
    writer.writeheader()
    writer.writerows({column: cell(value) for column, value in row.items()} for row in rows)
    return text.getvalue()
