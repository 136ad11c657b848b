"""Markdown tables, and the kind that sets the paper's numbers beside ours."""

import dataclasses
import itertools
import re
from collections.abc import Callable, Iterable, Sequence
from typing import Any, NamedTuple

import numpy as np

from common.runs.record import RESULT, Record
from experiments.report.intervals import Interval
from experiments.report.results import Results
from experiments.studies.plan import Run

Value = float | tuple[float, float | None] | None  # A number, or a mean with its spread.
ABSENT = "–"
SPREAD = "± is the standard deviation over seeds."
MOST_ADDED_DIGITS = 4


class Markdown(str):
    """Markup of our own, which `text` lets through."""


class Bold(str):
    """Text that a table sets in bold."""


def text(value: object) -> str:
    """Keeps any value from being read as Markdown or HTML."""
    if isinstance(value, Markdown):
        return value
    if isinstance(value, Bold):
        return f"**{text(str(value))}**"
    return re.sub(r"([\\`*_\[\]<>|&!#~$])", r"\\\1", " ".join(str(value).split()))


def link(label: object, target: str) -> Markdown:
    """Returns a link to a path of ours, or to `#` and the first words of a heading's anchor."""
    return Markdown(f"[{text(label)}]({target})")


def run_link(label: object, name: str) -> Markdown:
    return link(label, f"runs/{name}/{RESULT}")


def _short(names: Sequence[str]) -> list[str]:
    """Returns the parts that tell these runs apart, or else the seed."""
    parts = [name.split("-") for name in names]
    shared = set(parts[0]).intersection(*parts) if parts else set()
    kept = ([part for part in each if part not in shared] or each[-1:] for each in parts)
    return [re.sub(r"^seed(?=\d+$)", "", "-".join(each)) for each in kept]


def run_links(names: Sequence[str]) -> Markdown:
    return Markdown(" ".join(map(run_link, _short(names), names)))


def spread(values: Sequence[float]) -> Value:
    """Returns the mean and the sample standard deviation, which one value lacks."""
    return float(np.mean(values)), float(np.std(values, ddof=1)) if len(values) > 1 else None


def _centre(value: Value) -> float | None:
    return value[0] if isinstance(value, tuple) else value


class Column(NamedTuple):
    title: str
    digits: int = 3
    scale: float = 1.0

    def show(self, value: Value, plus: str = "") -> str:
        """Shows a value, with `plus` before a positive one. One that rounds to 0 has no sign."""
        if isinstance(value, tuple):
            return " ± ".join(self.show(part) for part in value if part is not None)
        if value is None:
            return ABSENT
        number = f"{value * self.scale:z,.{self.digits}f}".replace("-", "−")
        return plus + number if round(value * self.scale, self.digits) > 0 else number

    def bound(self, value: float) -> str:
        """Shows an end of an interval. A tiny one gets more digits, since its sign matters."""
        for digits in range(self.digits, self.digits + MOST_ADDED_DIGITS + 1):
            if round(value * self.scale, digits):
                return self._replace(digits=digits).show(value, "+")
        return self.show(value)

    def interval(self, interval: Interval) -> str:
        """Shows a difference with its interval, as in "+4.9 (−0.8 to +10.6)"."""
        centre = self.show(interval.centre, "+")
        if interval.half is None:
            return centre
        return "{} ({} to {})".format(centre, *map(self.bound, interval.ends))

    def difference(self, ours: Value, theirs: Value) -> str:
        a, b = _centre(ours), _centre(theirs)
        return ABSENT if a is None or b is None else self.show(a - b, "+")


def percent(title: str) -> Column:
    return Column(title, 2, 100)


def commit(record: Record) -> str:
    origin = record.provenance
    words = (origin["commit"] or "unknown")[:10] + (" with changes" if origin["dirty"] else "")
    trained_at = origin.get("training_commit")
    return f"{words} (trained at {trained_at[:10]})" if trained_at else words


@dataclasses.dataclass
class Table:
    """Prints as Markdown. A note adds a last column, ± its meaning, and mixed commits a warning."""

    header: Sequence[str]
    labels: int = 1  # Leading columns that hold words.
    rows: list[tuple[list[Any], str]] = dataclasses.field(default_factory=list)
    commits: set[str] = dataclasses.field(default_factory=set)

    def add(self, *cells: Any, note: str = "", records: Iterable[Record] = ()) -> None:
        self.rows.append(([*cells, *[ABSENT] * (len(self.header) - len(cells))], note))
        self.commits |= set(map(commit, records))

    def __str__(self) -> str:
        noted = any(note for _, note in self.rows)
        rules = [":--" if i < self.labels else "--:" for i in range(len(self.header))]
        lines = [
            [*map(text, self.header), *["Note"] * noted],
            [*rules, *[":--"] * noted],
            *([*map(text, cells), *[text(note)] * noted] for cells, note in self.rows),
        ]
        table = "\n".join(f"| {' | '.join(line)} |" for line in lines)
        if any(" ± " in str(cell) for cells, _ in self.rows for cell in cells[self.labels :]):
            table += f"\n\n*{SPREAD}*"
        if len(self.commits) > 1:
            table += f"\n\n> **This table mixes commits:** {text(', '.join(sorted(self.commits)))}."
        return table


class Comparison(Table):
    """Each entry has a row for the paper, for the recorded runs, for these, and for the gap.

    The last column names a row's runs, mostly by their seeds.
    """

    def __init__(self, results: Results, subject: str, columns: Sequence[Column]) -> None:
        titles = (column.title for column in columns)
        super().__init__([subject, "Source", *titles, "Runs"], labels=2)
        self._results = results
        self._columns = columns

    def _shown(self, values: Sequence[Value]) -> list[str]:
        padded = itertools.chain(values, itertools.repeat(None))
        return list(map(Column.show, self._columns, padded))

    def entry(
        self,
        title: str,
        runs: Sequence[Run],
        measure: Callable[[list[Record]], Sequence[Value]],
        paper: Sequence[Value] = (),
    ) -> None:
        results, titles = self._results, iter([title, "", "", ""])
        if paper:
            self.add(next(titles), "paper", *self._shown(paper), "")
        if results.recorded and (recorded := results.recorded.finished(runs)):
            cells = [
                *self._shown(measure(recorded)),
                " ".join(_short(results.recorded.names(runs))),
            ]
            self.add(next(titles), "recorded", *cells, note=results.recorded.note(runs))
        finished = results.finished(runs)
        ours = measure(finished) if finished else ()
        cells = [*self._shown(ours), run_links(results.names(runs))]
        self.add(next(titles), results.title, *cells, note=results.note(runs), records=finished)
        if paper and ours:
            gaps = [*map(Column.difference, self._columns, ours, paper)]
            blanks = [""] * (len(self._columns) + 1 - len(gaps))
            self.add("", f"{results.title} − paper", *gaps, *blanks)
