"""The plot that opens a report: for each row, means with their 95% intervals side by side."""

import textwrap
from collections.abc import Callable, Mapping, Sequence

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from common.runs.record import Record
from common.views import plots
from experiments.report import intervals
from experiments.report.intervals import Sample
from experiments.report.results import Results
from experiments.report.tables import Column
from experiments.studies.plan import Run

Scores = Sequence[float] | Sample  # A score for each seed, or what a paper prints of them.
Panel = Mapping[str, Sequence[Scores]]  # For each source, its scores in each row.
LONGEST, MOST_INCHES = 80, 100  # Of a row's name, and of all rows.
NARROW, NARROW_NAME = 4.8, 22  # The inches of a figure that a phone shows whole, and a name's line.
STYLES = {"paper": (plots.RED, "D"), "k-means": (plots.RED, "D"), "recorded": (plots.GREEN, "s")}
STYLES["as printed"] = "black", "^"


def measured(
    results: Results, rows: Sequence[Sequence[Run]], score: Callable[[Record], float | None]
) -> dict[str, list[list[float]]]:
    """Returns the scores of the recorded runs, if there are any, and of these."""
    sources = {"recorded": results.recorded, results.title: results}
    return {
        name: [[s for s in map(score, source.finished(runs)) if s is not None] for runs in rows]
        for name, source in sources.items()
        if source
    }


def _draw(axes: Axes, source: str, rows: Sequence[Scores], shift: float, scale: float) -> None:
    shade, marker = STYLES.get(source.partition(" (")[0], (plots.BLUE, "o"))
    for row, scores in enumerate(rows):
        if not len(scores):
            continue
        mean, y = intervals.mean(scores), row + shift
        axes.plot(scale * mean.centre, y, marker, color=shade, markersize=5, label=source)
        if mean.half is not None:
            axes.plot(scale * np.array(mean.ends), [y, y], color=shade, linewidth=1.3)
            seeds = scale * np.array(() if isinstance(scores, Sample) else scores)
            axes.plot(seeds, [y] * len(seeds), "|", color=shade, alpha=0.6, markersize=7)


def plot(rows: Sequence[str], panels: Mapping[Column, Panel], wide: bool = False) -> Figure:
    """Draws the panels one below another, which a phone can show, or if `wide` side by side."""
    rows = [name if len(name) <= LONGEST else f"…{name[-LONGEST:]}" for name in rows]
    sources = max(map(len, panels.values()))
    if wide:
        height = 1.1 + min(MOST_INCHES, (0.18 + 0.13 * sources) * len(rows))
        width = 2.8 + 2.2 * len(panels) + 0.07 * max(map(len, rows))
        figure, grid = plots.panels(1, len(panels), (width / len(panels), height), sharey=True)
    else:
        rows = [textwrap.fill(name, NARROW_NAME) for name in rows]
        lines = max(sources, *(len(name.splitlines()) for name in rows))
        height = 0.6 + 0.7 / len(panels) + (0.14 + 0.13 * lines) * len(rows)
        figure, grid = plots.panels(len(panels), 1, (NARROW, height), sharey=True)
    for axes, (column, panel) in zip(grid, panels.items(), strict=True):
        for index, (source, scores) in enumerate(panel.items()):
            _draw(axes, source, scores, 0.27 * (index - (sources - 1) / 2), column.scale)
        for row in range(0, len(rows), 2):
            axes.axhspan(row - 0.5, row + 0.5, color="#f2f2f2", linewidth=0, zorder=0)
        axes.set(xlabel=plots.literal(column.title), ylim=(len(rows) - 0.5, -0.5))
        axes.locator_params(axis="x", nbins=4)
        axes.tick_params(axis="y", length=0)
        axes.grid(axis="x", alpha=0.25)
    grid[0].set_yticks(range(len(rows)), list(map(plots.literal, rows)))
    marks = {label: mark for mark, label in zip(*grid[0].get_legend_handles_labels(), strict=True)}
    title = "Means with 95% intervals, and a tick for each seed.\nA single run has no line."
    figure.legend(
        marks.values(), marks, title=title, loc="outside upper center", ncols=2, frameon=False
    )
    return figure
