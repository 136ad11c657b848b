"""A sweep's table as Markdown, CSV and LaTeX, and its plot."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from matplotlib.figure import Figure

from common import files
from common.runs import spreadsheets
from common.runs.record import Record
from common.views import plots
from common.views.pages import TITLES
from experiments.report import forest, intervals, latex, pages
from experiments.report.tables import (
    ABSENT,
    SPREAD,
    Bold,
    Column,
    Table,
    percent,
    run_links,
    spread,
)
from experiments.studies.folder import SweepFolder
from experiments.studies.grid import Grid, shown

COLUMNS = {
    "accuracy_activation": percent("By activation (%)"),
    "accuracy_reconstruction": percent("By reconstruction (%)"),
    "v_measure": Column("NMI"),  # The two are one measure.
    "ari": Column("ARI"),
    "vrc": Column("VRC", 1),
    "dbi": Column("DBI", 2),
    "mse": Column("MSE", 4),
    "ssim": Column("SSIM, range 1"),
    "f1": Column("F1"),
    "loss": Column("Final loss"),
}
LOWER_IS_BETTER = ("dbi", "mse")
UNRANKED = "loss"  # Settings change what it measures.
PLOTTED = 3
OWN = "own_"  # It begins the name of a user's metric, which so cannot replace one of ours.
RANGES: dict[str, tuple[float, float]] = {
    **dict.fromkeys(("accuracy_activation", "accuracy_reconstruction", "rule_agreement"), (0, 1)),
    **dict.fromkeys(("v_measure", "homogeneity", "completeness", "f1", "mse"), (0, 1)),
    **dict.fromkeys(("ari", "silhouette", "ssim", "ssim_paper"), (-1, 1)),
    **dict.fromkeys(("vrc", "dbi"), (0, np.inf)),
}


def column_of(metric: str) -> Column:
    """Returns the column of one of our metrics, or of a user's own."""
    return COLUMNS.get(metric) or Column(metric.removeprefix(OWN), 4)


class Row(NamedTuple):
    values: list[str]
    runs: dict[str, Record]
    note: str

    def scores(self, metric: str) -> list[float]:
        values = (run.metrics.get(metric) for run in self.runs.values())
        return [score for score in values if score is not None]

    def interval(self, metric: str) -> intervals.Interval | None:
        return intervals.mean(scores) if (scores := self.scores(metric)) else None

    def ends(self, metric: str) -> tuple[float, float] | None:
        """Returns the ends of the mean's interval, within the values that the metric can take."""
        if not (interval := self.interval(metric)) or interval.half is None:
            return None
        low, high = np.clip(interval.ends, *RANGES.get(metric, (None, np.inf))).tolist()
        return low, high

    def minus(self, other: "Row", metric: str) -> intervals.Interval | None:
        """Returns the interval of the difference from another row, paired by seed."""
        ours, theirs = (
            {name.rpartition("-seed")[2]: run.metrics.get(metric) for name, run in row.runs.items()}
            for row in (self, other)
        )
        return intervals.paired(ours, theirs)


def _column(rows: Sequence[Row], metric: str) -> list[str]:
    """Returns each row's mean and spread. A row is bold if its lead over all others is clear."""
    sign = -1 if metric in LOWER_IS_BETTER else 1

    def cell(row: Row) -> str:
        text = column_of(metric).show(spread(scores) if (scores := row.scores(metric)) else None)
        leads = [
            row.minus(other, metric) for other in rows if other is not row and other.scores(metric)
        ]
        is_clear = (x and x.half is not None and sign * x.centre > x.half for x in leads)
        return Bold(text) if leads and all(is_clear) and metric != UNRANKED else text

    return list(map(cell, rows))


def _differences(grid: Grid, rows: Sequence[Row], metrics: Sequence[str]) -> Table:
    """Returns each row minus the first, with the interval of that difference."""

    def cell(row: Row, metric: str) -> str:
        change, show = row.minus(rows[0], metric), column_of(metric).show
        if not change or change.half is None:
            return show(change and change.centre)
        return f"{show(change.centre)} ({' to '.join(map(show, change.ends))})"

    table = Table(
        [*grid.fields, *(column_of(name).title for name in metrics)], labels=len(grid.fields)
    )
    for row in rows[1:]:
        table.add(*row.values, *(cell(row, metric) for metric in metrics))
    return table


def _table(grid: Grid, rows: Sequence[Row], metrics: Sequence[str]) -> Table:
    titles = (column_of(metric).title for metric in metrics)
    table = Table([*grid.fields, "Seeds", *titles], labels=len(grid.fields))
    for row, *cells in zip(rows, *(_column(rows, metric) for metric in metrics), strict=True):
        fewer = (  # A run with a single cluster has no VRC and no DBI.
            f"{column_of(metric).title} is over {count} of the seeds"
            for metric in metrics
            if 0 < (count := len(row.scores(metric))) < len(row.runs)
        )
        note = "; ".join(filter(None, (row.note, *fewer)))
        table.add(*row.values, len(row.runs), *cells, note=note, records=row.runs.values())
    return table


def _intervals(grid: Grid, rows: Sequence[Row], metrics: Sequence[str]) -> Table:
    def ends(row: Row, metric: str) -> str:
        return " to ".join(map(column_of(metric).show, row.ends(metric) or ())) or ABSENT

    titles = (column_of(metric).title for metric in metrics)
    table = Table([*grid.fields, *titles, "Runs"], labels=len(grid.fields))
    for row in rows:
        table.add(*row.values, *(ends(row, metric) for metric in metrics), run_links([*row.runs]))
    return table


def _caption(grid: Grid, rows: Sequence[Row], table: Table) -> str:
    runs = [run for row in rows for run in row.runs.values()]
    on_train = any(run.scored_on_training_images for run in runs)
    images = "training images, as there is no test split" if on_train else "test images"
    config = next(iter(grid.configs().values()))
    method = TITLES.get(grid.settings.get("preset", ""), TITLES[grid.model])
    data = "" if "dataset" in grid.fields else f" on {config.dataset}"
    settings = [f"{k}={shown(v)}" for k, v in grid.settings.items() if k != "dataset"]
    marked = any(isinstance(cell, Bold) for cells, _ in table.rows for cell in cells)
    sentences = [
        f"{method}{data}{', with ' * bool(settings)}{', '.join(settings)}.",
        f"Each score is a mean over seeds, on the {images}.",
        "Bold marks a row that leads every other, by a 95% interval of the paired difference."
        * marked,
    ]
    return " ".join(filter(None, sentences))


def _csv(grid: Grid, rows: Sequence[Row]) -> str:
    """Returns every metric that is one number, as a fraction, with its interval and its spread."""
    metrics = (run.metrics.items() for row in rows for run in row.runs.values())
    names = dict.fromkeys(k for items in metrics for k, v in items if isinstance(v, int | float))
    lines = []
    for row in rows:
        line: dict[str, Any] = dict(zip(grid.fields, row.values, strict=True))
        line["seeds"] = len(row.runs)
        for name in names:
            interval = row.interval(name)
            low, high = row.ends(name) or (None, None)
            line |= {name: interval and interval.centre, f"{name}_low": low, f"{name}_high": high}
        for name in names:
            scores = row.scores(name)
            line[f"{name}_sd"] = intervals.Sample.of(scores).sd if len(scores) > 1 else None
        lines.append(line)
    return spreadsheets.to_csv(lines)


def _plot(grid: Grid, rows: Sequence[Row], metrics: Sequence[str]) -> Figure:
    axes = (dict.fromkeys(values) for values in zip(*(row.values for row in rows), strict=True))
    labels = [dict(zip(values, plots.labels(values), strict=True)) for values in axes]
    names = [
        ", ".join(f"{field}={labels[i][row.values[i]]}" for i, field in enumerate(grid.fields))
        for row in rows
    ]
    panels = {
        column_of(metric): {"mean": [row.scores(metric) for row in rows]} for metric in metrics
    }
    return forest.plot(names, panels)


def write(
    grid: Grid,
    folder: SweepFolder,
    failures: Mapping[str, str],
    own: Mapping[str, Mapping[str, float]],
) -> Path:
    """Writes table.md, table.csv, table.tex and plot.png. Returns the first.

    `own` holds the scores of a user's function, by the name of the run.
    """

    def read(name: str) -> Record:
        run = Record.read(folder.run(name).path)
        run.metrics.update({OWN + key: value for key, value in own.get(name, {}).items()})
        return run

    rows = [
        Row(
            list(map(shown, cell.values.values())),
            {n: read(n) for n in cell.configs if folder.run(n).finished},
            "; ".join(
                f"{name} failed: {failures[name]}" for name in cell.configs if name in failures
            ),
        )
        for cell in grid.cells
    ]
    names = dict.fromkeys([*(OWN + key for scores in own.values() for key in scores), *COLUMNS])
    metrics = [metric for metric in names if any(row.scores(metric) for row in rows)]
    table = _table(grid, rows, metrics)
    if metrics:
        plot = plots.to_png(_plot(grid, rows, metrics[:PLOTTED]))
        files.write_bytes(folder.path / "plot.png", plot)
    files.write_text(folder.path / "table.csv", _csv(grid, rows))
    caption = _caption(grid, rows, table)
    lacking = any(0 < len(row.scores(m)) < len(row.runs) for row in rows for m in metrics)
    fewer = " A run with one cluster has no VRC and no DBI, and is left out of those." * lacking
    tex = latex.document(table, f"{caption} {SPREAD}{fewer}")
    files.write_text(folder.path / "table.tex", tex)
    markdown = pages.render(
        "sweep.md",
        model=TITLES[grid.model],
        caption=caption,
        table=table,
        intervals=_intervals(grid, rows, metrics),
        differences=_differences(grid, rows, metrics) if len(rows) > 1 else None,
        plotted=bool(metrics),
    )
    files.write_text(page := folder.path / "table.md", markdown)
    return page
