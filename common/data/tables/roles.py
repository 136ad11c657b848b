"""Gives the columns of a table their roles: features, names, labels, or left out.

Files and DataFrames both come here, so a DataFrame gives the same result as its CSV file.
"""

import dataclasses
import math
from collections.abc import Sequence

import numpy as np
import pandas as pd

from common.data.tables import cells, lists, names
from common.data.wording import some
from common.errors import ConfigError

LEAST_COUNTED = 10  # In fewer rows, a feature could count up by chance.
STRAIGHT = (
    0.99  # A rising counter has this correlation with the rows' places. A sorted bell has not.
)
TRUTH = {"true": 1.0, "false": 0.0}


@dataclasses.dataclass(frozen=True)
class Table:
    values: np.ndarray  # [N, F]
    names: list[str]
    labels: list[str] | None = None  # They only score. An empty text is a missing label.
    columns: list[str] | None = None  # The titles of the features.
    roles: Sequence[str] = ()  # Sentences that tell the user what each column was used for.
    is_embedding: bool = False  # The features are one column of lists, so they share one unit.
    has_ids: bool = False  # The input gave the names. Otherwise they only number the rows.


@dataclasses.dataclass(frozen=True, eq=False)
class _Column:
    title: str
    content: pd.Series
    numbers: np.ndarray | None  # NaN stands for any cell that is not a number. Text has None.
    holds_lists: bool = False  # Its cells are lists of numbers.

    @property
    def text(self) -> pd.Series:
        return cells.as_text(self.content)

    @property
    def is_whole(self) -> bool:
        """Tells whether it holds no fractions, as names and labels do."""
        return self.numbers is None or not (np.nan_to_num(self.numbers, posinf=0.5) % 1).any()

    @property
    def is_unique(self) -> bool:
        return self.content.is_unique and bool(self.content.notna().all())


def _column(title: str, content: pd.Series, mark: str | None) -> _Column:
    if pd.api.types.is_numeric_dtype(content) and content.notna().any():
        return _Column(title, content, content.to_numpy(np.float64, na_value=np.nan))
    if lists.are_in(content):
        return _Column(title, content, None, holds_lists=True)
    text = cells.as_text(content).rename(title)
    present = text[~text.str.lower().isin(cells.MISSING)]
    if len(present) and present.str.lower().isin(TRUTH).all():
        return _Column(title, content, text.str.lower().map(TRUTH).to_numpy(np.float64))
    if not cells.mostly_numeric(present[:: 1 + len(present) // 500]):
        return _Column(title, content, None)
    return _Column(title, content, cells.as_numbers(text, mark).to_numpy())


def _columns(frame: pd.DataFrame) -> list[_Column]:
    """Returns the columns, after any index that `to_csv` would write as more than row numbers."""
    mark, index = frame.attrs.get("decimal_mark", "."), frame.index
    is_plain = index.names == ["line"] or index.equals(pd.RangeIndex(len(index)))
    levels = [] if is_plain else [index.get_level_values(i) for i in range(index.nlevels)]
    contents = [(level.name or "", pd.Series(level)) for level in levels] + list(frame.items())
    columns = [_column(str(title).strip(), content, mark) for title, content in contents]
    for column in columns[: len(levels)]:  # An index names the rows, and is never a feature.
        columns[columns.index(column)] = dataclasses.replace(column, numbers=None)
    return columns


def _names_rows(column: _Column) -> bool:
    """Tells whether a column holds identifiers or a counter of the rows, and no measurement."""
    if not column.is_whole:
        return False
    if names.is_identifier(column.title):
        return True
    if (numbers := column.numbers) is None:
        return False
    steps, is_titled = np.diff(numbers), bool(names.COUNTER.fullmatch(column.title))
    is_sorted = (steps >= 0).all() or (steps <= 0).all()
    if not column.is_unique:  # The lines of one invoice share its number.
        return bool(is_titled and is_sorted and np.count_nonzero(steps) >= LEAST_COUNTED)
    if is_titled or np.ptp(numbers) + 1 == len(numbers) >= LEAST_COUNTED:
        return True
    may_have_gaps = is_sorted and len(numbers) >= 3 * LEAST_COUNTED
    return bool(may_have_gaps and abs(np.corrcoef(numbers, range(len(numbers)))[0, 1]) > STRAIGHT)


def _is_row_number(column: _Column) -> bool:
    """Tells whether a column is an index of pandas or R, which a new sorting may number anew."""
    is_untitled = column.title.lower() in ("", "unnamed: 0", "index")
    return is_untitled and bool(column.text.str.isdecimal().all())


def _label_columns(columns: list[_Column], wanted: str | None) -> list[_Column]:
    """Returns the columns that must stay out of the features. The first one scores the result."""
    known = [column for column in columns if column.title.lower() in names.LABELS]
    if wanted:
        named = [column for column in columns if column.title.lower() == wanted.lower()]
        ends = {"first": columns[:1], "last": columns[-1:]}.get(wanted, [])
        if not (named or ends or wanted == "none"):
            offered = some([column.title for column in columns])
            raise ConfigError("label_column", f"must be one of {offered}, and not {wanted!r}")
        return [*(named or ends), *known] if named or ends else []
    titles = [column.title.lower() for column in columns]
    outer = [column for column in (columns[0], columns[-1]) if column.title.lower() == "y"]
    if known or not outer or "x" in titles:  # Beside an x, or among the others, y is a feature.
        return known
    y = outer[0]
    if y.numbers is None or (y.is_whole and y.content.nunique() <= 1 + math.isqrt(len(y.content))):
        return [y]
    problem = f"must be {y.title} if that column holds labels, or none if it is a feature"
    raise ConfigError("label_column", problem)


def _place(frame: pd.DataFrame, row: int) -> str:
    return f"line {frame.index[row]}" if frame.index.names == ["line"] else f"row {row}"


def _embedding(columns: list[_Column]) -> list[_Column]:
    """Returns the one column of lists that is an embedding, or no column."""
    found = [column for column in columns if column.holds_lists]
    found = [column for column in found if lists.have_fractions(column.content)] or [
        column for column in found if lists.have_one_length(column.content)
    ]
    if len(found) > 1:
        titles = some([column.title for column in found])
        problem = f"must name all but one of {titles}, since each could be the embedding"
        raise ConfigError("ignore_columns", problem)
    return found


def _values(frame: pd.DataFrame, features: list[_Column]) -> np.ndarray:
    if (first := features[0]).holds_lists:
        return lists.as_rows(
            first.content, lambda row: f"in {_place(frame, row)}, the column {first.title}"
        )
    for column in features:
        if (flawed := ~np.isfinite(column.numbers if column.numbers is not None else np.nan)).any():
            row = int(np.argmax(flawed))
            cell = column.text.iloc[row]
            fault = "is empty" if not cell else f"holds {cell[:30]!r}, which is not a finite number"
            raise ValueError(
                f"in {_place(frame, row)}, the column {column.title or '(untitled)'} {fault}: "
                "correct it, or leave the column out with --ignore_columns"
            )
    return np.column_stack([np.asarray(column.numbers) for column in features])


def _refuse_totals(frame: pd.DataFrame, columns: list[_Column], values: np.ndarray) -> None:
    texts = [cells.as_text(column.content[-1:]).iloc[0].lower() for column in columns]
    adds_up = len(values) > 3 and np.allclose(
        values[:-1].sum(axis=0), values[-1], rtol=1e-4, atol=0
    )
    says_so = any(
        text in names.TOTALS and (column.text.str.lower() == text).sum() == 1
        for text, column in zip(texts, columns, strict=True)
    )
    if says_so or (adds_up and values[-1].any() and (len(values) > 5 or "" in texts)):
        raise ValueError(f"{_place(frame, len(frame) - 1)} is a row of totals: delete it")


def interpret(
    frame: pd.DataFrame,
    label_column: str | None = None,
    ignored: Sequence[str] = (),
    features: Sequence[str] | None = None,
) -> Table:
    """Returns the table's features, names and labels.

    A fitted model passes the titles of its `features`, and gets those columns in that order.
    """
    if frame.empty:
        raise ValueError("it holds no rows")
    columns = _columns(frame)
    titles = [column.title for column in columns]
    if unknown := [title for title in ignored if title not in titles]:
        raise ConfigError("ignore_columns", f"names {some(unknown)}, which the table lacks")
    usable = [column for column in columns if column.title not in ignored]
    labels = [] if features or not usable else _label_columns(usable, label_column)
    others = [column for column in usable if column not in labels and not column.holds_lists]
    identifiers = list(filter(_names_rows, others))
    chosen = [] if features else _embedding([c for c in usable if c not in labels])
    chosen = chosen or [c for c in others if c.numbers is not None and c not in identifiers]
    is_numbered = titles == list(map(str, range(len(titles))))  # Such a table has no real header.
    if features and not (is_numbered and not set(features) <= set(titles)):
        if missing := [title for title in features if title not in titles]:
            raise ValueError(f"the model was fitted on columns that are missing: {some(missing)}")
        repeats = (list(features[:i]).count(title) for i, title in enumerate(features))
        by_title = {title: [c for c in columns if c.title == title] for title in set(features)}
        chosen = [
            by_title[t][min(n, len(by_title[t]) - 1)]
            for t, n in zip(features, repeats, strict=True)
        ]
    if not chosen:
        raise ValueError("it has no column of numbers to use as a feature")

    texts = [c for c in others if c.numbers is None]
    candidates = [*sorted(identifiers, key=lambda c: c.title.lower() in ("", "unnamed: 0")), *texts]
    naming = next((column for column in candidates if column.is_unique), None)
    values = _values(frame, chosen)
    if not (is_embedding := chosen[0].holds_lists):
        _refuse_totals(frame, [column for column in columns if column not in chosen], values)

    def listed(group: Sequence[_Column]) -> str:
        return some([column.title or "the untitled column" for column in group], 30)

    roles = [f"Features ({values.shape[1]:,}): {'the lists in ' * is_embedding}{listed(chosen)}."]
    roles += [f"Names: {listed([naming])}." if naming else "Rows are named by their number from 0."]
    roles += [f"Labels, used only to score: {listed(labels[:1])}."] * bool(labels)
    used = {*chosen, naming, *labels[:1]}
    if unused := [column for column in columns if column not in used]:
        why = "text, dates, identifiers or further labels"
        why = "no part of the embedding" if is_embedding else why
        roles.append(f"Left out as {why}: {listed(unused)}.")
    return Table(
        values,
        naming.text.tolist() if naming else list(map(str, range(len(values)))),
        ["" if cells.is_missing(text) else text for text in labels[0].text] if labels else None,
        [column.title for column in chosen],
        roles,
        is_embedding,
        naming is not None and not _is_row_number(naming),
    )
