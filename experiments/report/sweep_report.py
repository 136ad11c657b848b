"""A sweep's table as Markdown, CSV and LaTeX, and its plot."""

import re
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

from matplotlib.figure import Figure

from common import files
from common.runs import spreadsheets
from common.runs.record import Record
from common.views import plots
from experiments.report import intervals, pages
from experiments.report.tables import Column, Table, percent
from experiments.studies.folder import SweepFolder
from experiments.studies.grid import Grid, shown

COLUMNS = {
    "accuracy_activation": percent("By activation (%)"),
    "accuracy_reconstruction": percent("By reconstruction (%)"),
    "ari": Column("ARI"),
    "vrc": Column("VRC", 1),
    "dbi": Column("DBI", 2),
    "mse": Column("MSE", 4),
    "ssim": Column("SSIM, range 1"),
    "f1": Column("F1"),
    "loss": Column("Final loss"),
}
PLOTTED = 3
LATEX = {"\\": r"\textbackslash{}", "~": r"\textasciitilde{}", "^": r"\textasciicircum{}"}
LATEX |= {"<": r"\textless{}", ">": r"\textgreater{}", "|": r"\textbar{}", "[": "{[}", "*": "{*}"}
LATEX |= {"±": r"$\pm$", "−": "$-$", "–": "--", **{sign: f"\\{sign}" for sign in "&%$#_{}"}}


class Row(NamedTuple):
    values: list[str]
    runs: list[Record]
    note: str

    def scores(self, metric: str) -> list[float]:
        return [run.metrics[metric] for run in self.runs if run.metrics.get(metric) is not None]

    def interval(self, metric: str) -> intervals.Interval | None:
        return intervals.mean(scores) if (scores := self.scores(metric)) else None


def _table(grid: Grid, rows: Sequence[Row], metrics: Sequence[str]) -> Table:
    titles = (COLUMNS[metric].title for metric in metrics)
    table = Table([*grid.fields, "Seeds", *titles], labels=len(grid.fields))
    for row in rows:
        cells = (COLUMNS[metric].show(row.interval(metric)) for metric in metrics)
        fewer = (  # A run with a single cluster has no VRC and no DBI.
            f"{COLUMNS[metric].title} is over {count} of the seeds"
            for metric in metrics
            if 0 < (count := len(row.scores(metric))) < len(row.runs)
        )
        note = "; ".join(filter(None, (row.note, *fewer)))
        table.add(*row.values, len(row.runs), *cells, note=note, records=row.runs)
    return table


def _latex(table: Table) -> str:
    def line(cells: Sequence[Any]) -> str:
        texts = (re.sub(r".", lambda m: LATEX.get(m[0], m[0]), str(cell)) for cell in cells)
        return " & ".join(" ".join(text.split()) for text in texts) + r" \\"

    columns = "l" * table.labels + "r" * (len(table.header) - table.labels)
    lines = ["% Means over seeds, with half the width of their 95% intervals."]
    lines += [rf"\begin{{tabular}}{{{columns}}}", r"\hline", line(table.header), r"\hline"]
    lines += [*(line(cells) for cells, _ in table.rows), r"\hline", r"\end{tabular}", ""]
    return "\n".join(lines)


def _csv(grid: Grid, rows: Sequence[Row]) -> str:
    """Every metric that is one number, as a fraction, with the ends of its interval."""
    metrics = (run.metrics.items() for row in rows for run in row.runs)
    names = dict.fromkeys(k for items in metrics for k, v in items if isinstance(v, int | float))
    lines = []
    for row in rows:
        line: dict[str, Any] = dict(zip(grid.fields, row.values, strict=True))
        line["seeds"] = len(row.runs)
        for name in names:
            interval = row.interval(name)
            low, high = interval.ends if interval and interval.half is not None else (None, None)
            line |= {name: interval and interval.centre, f"{name}_low": low, f"{name}_high": high}
        lines.append(line)
    return spreadsheets.to_csv(lines)


def _plot(grid: Grid, rows: Sequence[Row], metrics: Sequence[str]) -> Figure:
    figure, panels = plots.panels(1, len(metrics), (4, 1.3 + 0.35 * len(rows)), sharey=True)
    for axes, metric in zip(panels, metrics, strict=True):
        scale = COLUMNS[metric].scale
        for place, row in enumerate(rows):
            if interval := row.interval(metric):
                scores = [scale * score for score in row.scores(metric)]
                axes.plot(scores, [place + 0.2] * len(scores), ".", color=plots.GREY)
                half = scale * (interval.half or 0)
                axes.errorbar(scale * interval.centre, place, None, half, "o", color=plots.BLUE)
        axes.set(xlabel=COLUMNS[metric].title, ylim=(len(rows) - 0.4, -0.6))
        axes.grid(axis="x", alpha=0.25)
    names = (", ".join(map("=".join, zip(grid.fields, row.values, strict=True))) for row in rows)
    panels[0].set_yticks(range(len(rows)), list(map(plots.literal, names)), fontsize=9)
    figure.suptitle("Means with 95% intervals; each seed in grey", fontsize=10)
    return figure


def write(grid: Grid, folder: SweepFolder, failures: Mapping[str, str]) -> Path:
    """Writes table.md, table.csv, table.tex and plot.png. Returns the first."""
    rows = [
        Row(
            list(map(shown, cell.values.values())),
            [Record.read(run.path) for run in map(folder.run, cell.configs) if run.finished],
            "; ".join(
                f"{name} failed: {failures[name]}" for name in cell.configs if name in failures
            ),
        )
        for cell in grid.cells
    ]
    metrics = [metric for metric in COLUMNS if any(row.scores(metric) for row in rows)]
    table = _table(grid, rows, metrics)
    if metrics:
        plot = plots.to_png(_plot(grid, rows, metrics[:PLOTTED]))
        files.write_bytes(folder.path / "plot.png", plot)
    files.write_text(folder.path / "table.csv", _csv(grid, rows))
    files.write_text(folder.path / "table.tex", _latex(table))
    markdown = pages.render(
        "sweep.md",
        model=grid.model,
        settings=[f"{name}={shown(value)}" for name, value in grid.settings.items()],
        on_train=any(run.scored_on_training_images for row in rows for run in row.runs),
        table=table,
        plotted=bool(metrics),
    )
    files.write_text(page := folder.path / "table.md", markdown)
    return page
