"""The column titles that say what a column holds. Tables of pixels and of features share them."""

import re

CSV_SUFFIXES = {".csv", ".tsv", ".txt"}
SUFFIXES = {*CSV_SUFFIXES, ".xlsx", ".parquet"}

LABELS = {"label", "labels", "class", "target", "category", "digit"}
SOURCES = {"", "unnamed: 0", "id", "imageid", "index", "name", "file", "filename", "source"}
IDENTIFIER = re.compile(r".*([ _.-](?i:id)|[a-z]I[dD])")  # As in customer_id or PassengerId.
# As in "Sample No", "row" or "InvoiceNumber".
COUNTER = re.compile(
    r"(.*[ _.-]|.*[a-z](?=[A-Z]))?(?i:no|nr|num|number|row|serial|sample|idx)\.?|.*#"
)
TOTALS = {"total", "totals", "sum", "grand total", "mean", "average"}


def is_identifier(title: str) -> bool:
    return title.lower() in SOURCES or bool(IDENTIFIER.fullmatch(title))


def is_known(title: str) -> bool:
    """Tells whether the title marks a column of labels or of names."""
    title = title.strip()
    return bool(title) and (title.lower() in LABELS or is_identifier(title))
