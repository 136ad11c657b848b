"""Rows of runs that share their seeds, and their tables. Sweeps and the questions report these."""

from collections.abc import Callable, Mapping, Sequence
from typing import NamedTuple

from common.runs.record import Record
from experiments.report import intervals, wording
from experiments.report.tables import ABSENT, Bold, Column, Table, run_links, spread

COLLAPSED = 0.9  # A run has collapsed if one cluster holds more than this share of the images.


class Score(NamedTuple):
    """A number that is read from each run. It is None for a run that lacks it."""

    column: Column
    of: Callable[[Record], float | None]
    better: int = 0  # 1 if higher is better, −1 if lower is, and 0 if the rows are not ranked.
    unit: str = ""  # The word for a difference, such as "points".


def metric(name: str) -> Callable[[Record], float | None]:
    """Returns the function that reads this metric from a run."""
    return lambda run: run.metrics.get(name)


def has_collapsed(run: Record) -> bool:
    """Tells whether a run put nearly all images into one cluster."""
    sizes = run.metrics.get("cluster_sizes", ())
    return max(sizes, default=0) > COLLAPSED * sum(sizes)


class Row(NamedTuple):
    labels: Sequence[str]
    runs: Mapping[str, Record]  # The finished runs, by the names of their folders.
    note: str = ""  # It tells of the runs that are not finished.

    def by_seed(self, score: Score) -> dict[str, float]:
        values = {name.rpartition("-seed")[2]: score.of(run) for name, run in self.runs.items()}
        return {seed: value for seed, value in values.items() if value is not None}

    def values(self, score: Score) -> list[float]:
        return list(self.by_seed(score).values())

    def minus(self, other: "Row", score: Score) -> intervals.Interval | None:
        """Returns the interval of the difference from another row, paired by seed."""
        return intervals.paired(self.by_seed(score), other.by_seed(score))

    @property
    def warnings(self) -> list[str]:
        """Says how many of the runs collapsed, and how many others left a cluster empty."""
        others = [run for run in self.runs.values() if not has_collapsed(run)]
        collapsed = len(self.runs) - len(others)
        with_empty = sum(0 in run.metrics.get("cluster_sizes", ()) for run in others)
        counts = {
            f"collapsed, with over {COLLAPSED:.0%} of the images in one cluster": collapsed,
            "left a cluster empty": with_empty,
        }
        runs = wording.count(len(self.runs), "run")
        return [f"{count} of {runs} {what}" for what, count in counts.items() if count]


def present(rows: Sequence[Row], scores: Sequence[Score]) -> list[Score]:
    """Returns the scores that at least one run has."""
    return [score for score in scores if any(row.values(score) for row in rows)]


def _is_best(row: Row, rows: Sequence[Row], score: Score) -> bool:
    """Tells whether a row clearly leads every other. One with a collapsed run never does."""
    leads = [row.minus(other, score) for other in rows if other is not row and other.values(score)]
    if not leads or any(map(has_collapsed, row.runs.values())):
        return False
    return all(x and x.half is not None and score.better * x.centre > x.half for x in leads)


def means(header: Sequence[str], rows: Sequence[Row], scores: Sequence[Score]) -> Table:
    """Returns each row's means and spreads, with its warnings. The best of a score is bold."""
    table = Table([*header, "Seeds", *(score.column.title for score in scores)], len(header))
    for row in rows:
        cells, notes = [], [row.note, *row.warnings]
        for score in scores:
            values = row.values(score)
            cell = score.column.show(spread(values) if values else None)
            cells.append(Bold(cell) if _is_best(row, rows, score) else cell)
            if 0 < len(values) < len(row.runs):  # A run with one cluster has no VRC and no DBI.
                notes.append(f"{score.column.title} is over {len(values)} of the seeds")
        note = "; ".join(filter(None, notes))
        table.add(*row.labels, len(row.runs), *cells, note=note, records=row.runs.values())
    return table


def differences(header: Sequence[str], rows: Sequence[Row], scores: Sequence[Score]) -> Table:
    """Returns each row minus the first, with the interval of that difference and the runs."""
    table = Table([*header, *(score.column.title for score in scores), "Runs"], len(header))
    for row in rows:
        changes = (None if row is rows[0] else row.minus(rows[0], score) for score in scores)
        cells = (
            score.column.interval(change) if change else ABSENT
            for score, change in zip(scores, changes, strict=True)
        )
        table.add(*row.labels, *cells, run_links(list(row.runs)))
    return table
