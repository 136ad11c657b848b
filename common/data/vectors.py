"""Rows of features with no pictures behind them: embeddings, or a table of measurements."""

import itertools
import os
import re
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from common import files
from common.data import embeddings, limits, matching
from common.data.readers import columns, tables
from common.data.readers.columns import is_number
from common.data.wording import some
from common.errors import ConfigError, UserError

SUFFIXES = {".npy", ".npz", *tables.SUFFIXES}
IDENTIFIER = re.compile(r".*([ _.-](?i:id)|[a-z]I[dD])")  # As in customer_id or PassengerId.
AMOUNT = re.compile(r"[-−+($€£\s]*\d+([,.'\s]\d{3})*([,.]\d+)?[-)%$€£\s]*")
SAMPLE = 200  # Rows, from which the columns' roles are told.


class Vectors(NamedTuple):
    values: np.ndarray  # [N, F]
    names: list[str]
    labels: list[str] | None = None
    columns: list[str] | None = None  # The features' names, where a header gives them.
    notes: Sequence[str] = ()


def _label_column(keys: list[str], wanted: str | None, width: int, origin: object) -> int | None:
    known = columns.LABEL_NAMES - ({"y"} if "x" in keys else set())
    named = [i for i, key in enumerate(keys) if key in ({wanted.lower()} if wanted else known)]
    if wanted and not named and wanted not in ("first", "last"):
        raise ConfigError("label_column", f"names no column of {origin}: {wanted!r}")
    return named[0] if named else {"first": 0, "last": width - 1}.get(wanted or "")


def _opened(path: Path) -> tuple[list[str] | None, list[list[str]], Iterator[tables.Row]]:
    """The header, the cells of the first rows, and all the rows, each filled to one width.

    Only the first whole row can be a header, so a row of data with a flaw is never taken for one.
    """
    rows = tables.rows_of(path, narrow=True)
    sample = list(itertools.islice(rows, SAMPLE))
    if len(sample) < 2:
        raise ValueError("it holds no rows of numbers")
    width = max(len(cells) for _, cells in sample)
    while 2 * len(sample[0][1]) <= width and not any(map(is_number, sample[0][1])):
        del sample[0]  # A title.

    def filled(row: tables.Row) -> tables.Row:
        if len(row[1]) > width:
            raise ValueError(f"line {row[0]} has {len(row[1])} values, and others have {width}")
        return row[0], row[1] + [""] * (width - len(row[1]))

    first, *rest = (filled(row)[1] for row in sample)
    numeric = [cell for i, cell in enumerate(first) if _is_numeric([row[i] for row in rest])]
    counts = _counts(first) and not is_number(first[0]) and 2 * sum(map(_counts, rest)) <= len(rest)
    titled = columns.is_header(numeric) or counts
    body = map(filled, itertools.chain(sample[titled:], rows))
    return (first, rest, body) if titled else (None, [first, *rest], body)


def _counts(cells: list[str]) -> bool:
    """Whether its numbers go up by one, as years or pandas' columns do."""
    numbers = [float(cell) for cell in cells if is_number(cell)]
    return len(numbers) > 1 and numbers[0] % 1 == 0 and bool((np.diff(numbers) == 1).all())


def _is_numeric(cells: list[str]) -> bool:
    """Amounts such as 1,254.5 or 12% count. They are then refused, and not left out as text."""
    cells = [cell.strip() for cell in cells if cell.strip()]
    return 2 * sum(is_number(cell) or bool(AMOUNT.fullmatch(cell)) for cell in cells) > len(cells)


def _table(path: Path, label_column: str | None, limited: bool) -> Vectors:
    header, sample, rows = _opened(path)
    titles = [title.strip() for title in header or ()]
    keys, width = [title.lower() for title in titles], len(sample[0])
    label = _label_column(keys, label_column, width, path)
    words = [i for i in range(width) if not _is_numeric([row[i] for row in sample])]
    ids = [
        i
        for i, x in enumerate(titles)
        if keys[i] in columns.SOURCE_NAMES or IDENTIFIER.fullmatch(x)
    ]
    unique = [i for i in words if len({row[i] for row in sample}) == len(sample)]
    name = next((i for i in (*ids[::-1], *unique) if i != label), None)
    features = [i for i in range(width) if i not in (label, *words, *ids)]
    if not features:
        raise ValueError("it has no column of numbers")
    roles, values, names, labels = columns.Roles(features, label, name), [], list[str](), []
    for line, cells in rows:
        values.append(tables.numbers(line, cells, features))
        names.append(roles.source_of(cells) or str(len(names)))
        labels.append(roles.label_of(cells))
        embeddings.check_size(len(values) * len(features), path, limited)
    if cells[0].strip().lower() in tables.TOTALS:
        raise ValueError(f"line {line} is a row of totals: delete it")
    titles = [title or f"column {i + 1}" for i, title in enumerate(titles or [""] * width)]
    unused = [titles[i] for i in range(width) if i not in (*features, name, label)]
    notes = [
        f"{titles[i]} holds the {x}"
        for i, x in ((name, "names"), (label, "labels"))
        if i is not None
    ]
    notes += [f"Left out, as text or identifiers: {some(unused)}"] if unused else []
    own = [titles[i] for i in features] if header else None
    return Vectors(np.array(values), names, None if label is None else labels, own, notes)


def _stored(source: Any, label_column: str | None, limited: bool) -> Vectors:
    if isinstance(source, Path) and source.suffix.lower() in tables.SUFFIXES:
        return _table(source, label_column, limited)
    if hasattr(source, "toarray"):
        raise ValueError("it is sparse: pass X.toarray()")
    names, values = embeddings.stored(source, limited)
    values = values.astype(float) if values.dtype.hasobject else values
    if values.dtype.kind not in "buif" or values.ndim < 2 or not values.size:
        raise ValueError(f"it holds no rows of numbers, but {values.dtype} in {values.shape}")
    embeddings.check_size(values.size, "it", limited)
    if names is not None and len(names) != len(values):
        raise ValueError(f"it has {len(names):,} names and {len(values):,} vectors")
    titles = list(map(str, source.columns)) if hasattr(source, "columns") else None
    return Vectors(values, names or list(map(str, range(len(values)))), None, titles)


def read(source: Any, label_column: str | None = None, limited: bool = True) -> Vectors:
    """Reads an array, or a .npy, .npz or CSV file."""
    source = Path(source).expanduser() if isinstance(source, str | os.PathLike) else source
    origin = source if isinstance(source, Path) else "X"
    with files.reading(origin), np.errstate(over="ignore", invalid="ignore"):
        found = _stored(source, label_column, limited)
        values = np.asarray(found.values, np.float32).reshape(len(found.names), -1)
    limits.check_count(len(values), str(origin))
    if not (finite := np.isfinite(values).all(axis=1)).all():
        row = found.names[finite.argmin()]
        raise UserError(f"{origin}: row {row} holds NaN, or a value that is infinite in float32")
    return found._replace(values=values)


def labels_for(names: Sequence[str], path: Path) -> list[str]:
    """From a CSV of a name and a label a row, or a file of labels alone in the order of `names`.

    A name that the CSV lacks gets an empty label.
    """
    with files.reading(path):
        if path.suffix.lower() == ".npy":
            rows = [[str(label)] for label in np.load(path).ravel()]
        else:
            rows = [cells for _, cells in tables.rows_of(path, narrow=True, spaced=False)]
        if max(map(len, rows), default=1) == 1:
            if len(rows) - len(names) not in (0, 1):  # One more is a header.
                raise ValueError(f"it has {len(rows):,} labels for {len(names):,} rows")
            return [label for (label,) in rows[-len(names) :]]
        keys = [cell.strip().lower() for cell in rows[0]]
        name = next((i for i, key in enumerate(keys) if key in columns.SOURCE_NAMES), 0)
        label = next((i for i, key in enumerate(keys) if key in columns.LABEL_NAMES), int(not name))
        pairs = list(itertools.zip_longest(*rows, fillvalue=""))
        return [
            pairs[label][row] if row >= 0 else "" for row in matching.any_rows(pairs[name], names)
        ]
