"""The report of each question: its scores, the rule that answers it, and its figure."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any, NamedTuple

from matplotlib.figure import Figure

from common.views import plots
from experiments.report import curves, forest, paired
from experiments.report.paired import Score
from experiments.report.results import Missing, Results
from experiments.studies.questions import answers, terms
from experiments.studies.questions import protocol as study
from experiments.studies.questions.answers import Answer
from experiments.studies.questions.protocol import Question, Rows

Panels = Mapping[str, Rows]


def _means(results: Results, panels: Panels, scores: Sequence[Score]) -> Figure:
    columns = {}
    for title, rows in panels.items():
        judged = paired.present(answers.finished(results, rows), scores)[0]
        column = judged.column._replace(title=f"{title}: {judged.column.title}")
        columns[column] = forest.measured(results, list(rows.values()), judged.of)
    return forest.plot(list(rows), columns)


def _by_epoch(results: Results, panels: Panels, scores: Sequence[Score]) -> Figure:
    figure, grid = plots.panels(len(panels), 1, (forest.NARROW, 2.7))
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


def _by_strength(results: Results, panels: Panels, scores: Sequence[Score]) -> Figure:
    disturbances = list(reversed(curves.DISTURBANCES))  # PGD decides the question, so it is first.
    size = forest.NARROW / len(panels), 2.1
    figure, grid = plots.panels(len(disturbances), len(panels), size, sharex=True, sharey=True)
    cells = [(title, disturbance) for disturbance in disturbances for title in panels]
    for axes, (title, disturbance) in zip(grid, cells, strict=True):
        lines = {}
        for name, runs in panels[title].items():
            seeds = [run.metrics["robustness"] for run in results.finished(runs)]
            lines[name] = [curves.along(rows, disturbance, "mse") for rows in seeds]
        curves.draw(axes, curves.along(seeds[0], disturbance, "strength"), lines)
        axes.set_title(f"{curves.DISTURBANCES[disturbance]}\n{title}", fontsize="medium")
    figure.supxlabel("Strength", fontsize="medium")
    figure.supylabel("MSE against the clean image", fontsize="medium")
    grid[-1].legend(title="Mean and range\nof the seeds", frameon=False)
    return figure


class Report(NamedTuple):
    question: Question
    rule: Callable[[Results], Answer]
    scores: Sequence[Score]  # A panel shows those that its runs have. The rule judges the first.
    draw: Callable[[Results, Panels, Sequence[Score]], Figure] = _means

    def answer(self, results: Results) -> Answer | None:
        """Returns the answer, if the runs follow the protocol and every row has two seeds."""
        try:
            return self.rule(results) if results.follows_protocol else None
        except Missing:
            return None

    def tables(self, results: Results) -> dict[str, Any]:
        panels = {}
        for title, planned in self.question.panels.items():
            rows = answers.finished(results, planned)
            scores = paired.present(rows, self.scores)
            panels[title] = paired.means([""], rows, scores), paired.differences([""], rows, scores)
        shown = (table for pair in panels.values() for table in pair)
        words = " ".join(map(str, (self.question.question, self.question.design, *panels, *shown)))
        return {
            "terms": terms.used_in(words),
            "question": self.question,
            "answer": self.answer(results),
            "config": results.plan.config(self.question.study.runs[0]),
            "statistics_lag": any(
                run.config["train_size"] and run.config.get("final_statistics") is False
                for run in results.records.values()
            ),
            "panels": panels,
        }

    def figures(self, results: Results) -> Iterator[tuple[str, Figure]]:
        panels = self.question.panels
        if all(results.finished(runs) for rows in panels.values() for runs in rows.values()):
            yield "summary", self.draw(results, panels, self.scores)


_OF_CVL = (answers.ACCURACY, answers.BY_RECONSTRUCTION, answers.AGREEMENT)
_OF_BCAPS = (answers.ERROR, answers.SSIM)
_UNDER_ATTACK = (answers.RISE, answers.CLEAN, answers.ATTACKED)
_OVER_EPOCHS = (answers.MEAN_ERROR, answers.FINAL_ERROR)
REPORTS = {
    report.question.study.name: report
    for report in (
        Report(study.MIXERS, answers.mixers, _OF_CVL),
        Report(study.ROUTING, answers.routings, (*_OF_CVL, *_OF_BCAPS)),
        Report(study.DEPTH, answers.depth, _OF_BCAPS),
        Report(study.ROBUSTNESS, answers.robustness, _UNDER_ATTACK, _by_strength),
        Report(study.BATCH_NORM, answers.normalisation, _OVER_EPOCHS, _by_epoch),
    )
}
