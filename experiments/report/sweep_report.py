"""A sweep's table as Markdown, CSV and LaTeX, and its plot."""

import logging
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
from matplotlib.figure import Figure

from common import files
from common.runs import spreadsheets
from common.runs.record import Record
from common.views import plots
from common.views.pages import TITLES
from experiments.report import forest, intervals, latex, pages, paired
from experiments.report.paired import Row, Score
from experiments.report.tables import ABSENT, SPREAD, Bold, Column, Table, percent
from experiments.studies.folder import SweepFolder
from experiments.studies.grid import Grid, shown

log = logging.getLogger(__name__)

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
# Higher is better for any other metric. The loss is not ranked: settings change what it measures.
BETTER = {"dbi": -1, "mse": -1, "loss": 0}
PLOTTED = 3
OWN = "own_"  # It begins the name of a user's metric, which so cannot replace one of ours.
RANGES: dict[str, tuple[float, float]] = {
    **dict.fromkeys(("accuracy_activation", "accuracy_reconstruction", "rule_agreement"), (0, 1)),
    **dict.fromkeys(("v_measure", "homogeneity", "completeness", "f1", "mse"), (0, 1)),
    **dict.fromkeys(("ari", "silhouette", "ssim", "ssim_paper"), (-1, 1)),
    **dict.fromkeys(("vrc", "dbi"), (0, np.inf)),
}


def _score(metric: str) -> Score:
    """Returns the score for one of our metrics, or for a user's own."""
    column = COLUMNS.get(metric) or Column(metric.removeprefix(OWN), 4)
    return Score(column, paired.metric(metric), BETTER.get(metric, 1))


def _ends(row: Row, metric: str) -> list[float]:
    """Returns the ends of the mean's interval, within the values that the metric can take."""
    if len(values := row.values(_score(metric))) < 2:
        return []
    return np.clip(intervals.mean(values).ends, *RANGES.get(metric, (None, np.inf))).tolist()


def _intervals(grid: Grid, rows: Sequence[Row], metrics: Sequence[str]) -> Table:
    columns = {metric: _score(metric).column for metric in metrics}
    table = Table([*grid.fields, *(each.title for each in columns.values())], len(grid.fields))
    for row in rows:
        cells = (" to ".join(map(each.show, _ends(row, name))) for name, each in columns.items())
        table.add(*row.labels, *(cell or ABSENT for cell in cells))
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
    ]
    if marked:
        sentences.append(
            "Bold marks a row that leads every other, by a 95% interval of the paired difference, "
            "and has no collapsed run."
        )
    return " ".join(sentences)


def _csv(grid: Grid, rows: Sequence[Row]) -> str:
    """Returns every metric that is one number, as a fraction, with its interval and its spread."""
    metrics = (run.metrics.items() for row in rows for run in row.runs.values())
    names = dict.fromkeys(k for items in metrics for k, v in items if isinstance(v, int | float))
    lines = []
    for row in rows:
        line: dict[str, Any] = dict(zip(grid.fields, row.labels, strict=True))
        line["seeds"] = len(row.runs)
        values = {name: row.values(_score(name)) for name in names}
        for name, scores in values.items():
            line[name] = intervals.mean(scores).centre if scores else None
            line[f"{name}_low"], line[f"{name}_high"] = _ends(row, name) or (None, None)
        for name, scores in values.items():
            line[f"{name}_sd"] = intervals.Sample.of(scores).sd if len(scores) > 1 else None
        lines.append(line | {"warnings": "; ".join(row.warnings)})
    return spreadsheets.to_csv(lines)


def _plot(grid: Grid, rows: Sequence[Row], scores: Sequence[Score]) -> Figure:
    axes = (dict.fromkeys(values) for values in zip(*(row.labels for row in rows), strict=True))
    labels = [dict(zip(values, plots.labels(values), strict=True)) for values in axes]
    names = [
        ", ".join(f"{field}={labels[i][row.labels[i]]}" for i, field in enumerate(grid.fields))
        for row in rows
    ]
    panels = {score.column: {"mean": [row.values(score) for row in rows]} for score in scores}
    return forest.plot(names, panels, wide=True)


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
    for row in rows:
        settings = ", ".join(map("{}={}".format, grid.fields, row.labels)) or "these settings"
        for warning in row.warnings:
            log.warning("With %s, %s", settings, warning)
    names = dict.fromkeys([*(OWN + key for scores in own.values() for key in scores), *COLUMNS])
    metrics = [metric for metric in names if any(row.values(_score(metric)) for row in rows)]
    scores = list(map(_score, metrics))
    if scores:
        plot = plots.to_png(_plot(grid, rows, scores[:PLOTTED]))
        files.write_bytes(folder.path / "plot.png", plot)
    files.write_text(folder.path / "table.csv", _csv(grid, rows))
    table = paired.means(grid.fields, rows, scores)
    caption = _caption(grid, rows, table)
    files.write_text(folder.path / "table.tex", latex.document(table, f"{caption} {SPREAD}"))
    markdown = pages.render(
        "sweep.md",
        model=TITLES[grid.model],
        caption=caption,
        table=table,
        intervals=_intervals(grid, rows, metrics),
        differences=paired.differences(grid.fields, rows, scores),
        plotted=bool(scores),
    )
    files.write_text(page := folder.path / "table.md", markdown)
    return page
