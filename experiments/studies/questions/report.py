"""The tables and the figure of a question's report."""

import contextlib
from collections.abc import Iterator
from typing import Any

from matplotlib.figure import Figure

from common.views import plots
from experiments.report import curves, forest, verdicts
from experiments.report.results import Missing, Results
from experiments.report.tables import ABSENT, Column, Table, run_links, spread
from experiments.studies.questions import answers
from experiments.studies.questions.answers import Score
from experiments.studies.questions.protocol import QUESTIONS, Rows

SSIM = Score(Column("SSIM, range 1"), lambda run: run.metrics["ssim"])
BY_RECONSTRUCTION = Score(
    Column("By reconstruction (%)", 1, 100), lambda run: run.metrics["accuracy_reconstruction"]
)
AGREEMENT = Score(Column("The two rules agree", 2), lambda run: run.metrics["rule_agreement"])


def _scores(results: Results, rows: Rows) -> list[Score]:
    """Returns the scores of a table. The rule judges the first."""
    config = next(iter(rows.values()))[0].config
    if config.model == "cvl":
        has_labels = all(
            "accuracy_activation" in run.metrics
            for run in results.records.values()
            if run.model == "cvl"
        )
        return [answers.ACCURACY, BY_RECONSTRUCTION] if has_labels else [AGREEMENT]
    return {
        "robustness": [answers.RISE, answers.CLEAN, answers.ATTACKED],
        "normalisation": [
            answers.MEAN_ERROR,
            answers.ERROR._replace(column=Column("MSE at the end", 4)),
        ],
    }.get(results.plan.study.name, [answers.ERROR, SSIM])


def _table(results: Results, rows: Rows) -> Table:
    judged, *others = scores = _scores(results, rows)
    (first, baseline), *_ = rows.items()
    titles = (score.column.title for score in others)
    table = Table(["", judged.column.title, f"Minus “{first}”", *titles, "Runs"])
    for title, runs in rows.items():
        records, change = results.finished(runs), ABSENT
        with contextlib.suppress(Missing):
            if runs is not baseline:
                interval = answers.difference(results, runs, baseline, judged)
                change = verdicts.describe(interval, judged.column)
        mean, *means = (
            score.column.show(spread(list(map(score.of, records))) if records else None)
            for score in scores
        )
        links = run_links(results.names(runs))
        table.add(title, mean, change, *means, links, note=results.note(runs), records=records)
    return table


def tables(results: Results) -> dict[str, Any]:
    question = QUESTIONS[results.plan.study.name]
    return {
        "question": question,
        "answer": answers.of(results) if results.follows_protocol else None,
        "config": results.plan.config(question.study.runs[0]),
        "tables": {title: _table(results, rows) for title, rows in question.panels.items()},
    }


def _means(results: Results, panels: dict[str, Rows]) -> Figure:
    columns = {}
    for title, rows in panels.items():
        score = _scores(results, rows)[0]
        column = score.column._replace(title=f"{title}: {score.column.title}")
        columns[column] = forest.measured(results, list(rows.values()), score.of)
    return forest.plot(list(rows), columns)


def _by_epoch(results: Results, panels: dict[str, Rows]) -> Figure:
    figure, grid = plots.panels(1, len(panels))
    for axes, (title, rows) in zip(grid, panels.items(), strict=True):
        lines = {
            name: [run.curve("test_mse") for run in results.finished(runs)]
            for name, runs in rows.items()
        }
        curves.draw(axes, range(1, len(next(iter(lines.values()))[0]) + 1), lines)
        plots.whole_numbers(axes, "Epoch")
        axes.set(title=title, ylabel="Test MSE")
    grid[0].legend(title="Mean and range of the seeds", frameon=False)
    return figure


def _by_strength(results: Results, panels: dict[str, Rows]) -> Figure:
    figure, grid = plots.panels(len(panels), 3, (3.3, 2.7), sharex=True, sharey="row")
    cells = [(title, disturbance) for title in panels for disturbance in curves.DISTURBANCES]
    for axes, (title, disturbance) in zip(grid, cells, strict=True):
        lines = {}
        for name, runs in panels[title].items():
            seeds = [run.metrics["robustness"] for run in results.finished(runs)]
            lines[name] = [curves.along(rows, disturbance, "mse") for rows in seeds]
        curves.draw(axes, curves.along(seeds[0], disturbance, "strength"), lines)
        axes.set(title=f"{title}, {curves.DISTURBANCES[disturbance]}")
    figure.supxlabel("Strength", fontsize="medium")
    figure.supylabel("MSE against the clean image", fontsize="medium")
    grid[0].legend(title="Mean and range of the seeds", frameon=False)
    return figure


def figures(results: Results) -> Iterator[tuple[str, Figure]]:
    name = results.plan.study.name
    draw = {"normalisation": _by_epoch, "robustness": _by_strength}.get(name, _means)
    panels = dict(QUESTIONS[name].panels)
    if all(results.finished(runs) for rows in panels.values() for runs in rows.values()):
        yield "summary", draw(results, panels)
