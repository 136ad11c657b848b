"""The tables and figures of the templates preset's report."""

import functools
from collections.abc import Iterator, Sequence
from typing import Any

from matplotlib.figure import Figure

from common.runs.record import Record
from cvl.evaluation.figures import accuracy_curves
from cvl.templates import figures as draw
from experiments import report
from experiments.report import intervals, inventory, wording
from experiments.report.results import Results
from experiments.report.tables import (
    ABSENT,
    Column,
    Comparison,
    Table,
    Value,
    percent,
    run_links,
    spread,
)
from experiments.studies.cvl.report import PERCENT, ROUNDED, best
from experiments.studies.folder import StudyFolder
from experiments.studies.guided.claims import kmeans_accuracies
from experiments.studies.templates import protocol as study

TEST = "accuracy_activation"
AS_WELL = 0.01  # A control does as well as the preset if it loses less accuracy than this.
SECONDS = Column("Seconds", 0)


def _accuracies(runs: Sequence[Record], metric: str = TEST) -> dict[int, float]:
    """Returns each seed's test accuracy. Of k-means's two figures, it takes the better."""
    return {
        run.config["seed"]: max(kmeans_accuracies(run))
        if run.model == "kmeans"
        else run.metrics[metric]
        for run in runs
        if "ari" in run.metrics  # Images without labels have no accuracy.
    }


def _mean(runs: Sequence[Record], metric: str = TEST) -> Value:
    values = list(_accuracies(runs, metric).values())
    return spread(values) if values else None


def _seconds(runs: Sequence[Record]) -> Value:
    return sum(run.provenance["seconds"] for run in runs) / len(runs) if runs else None


@functools.cache
def _recorded(folder: Any) -> Results | None:
    """Returns the records of another study, if this is a checkout."""
    return Results(StudyFolder(folder)) if StudyFolder(folder).manifest.exists() else None


def _records(results: Results, trial: study.Trial, method: str) -> list[Record]:
    """Returns a method's finished runs, from this study or from the one that recorded them."""
    if method in trial.runs:
        return results.finished(trial.runs[method])
    name, runs = trial.borrowed[method]
    source = _recorded(report.RECORDED / name)
    return source.finished(runs) if source else []


def _scores(results: Results) -> Table:
    def measure(runs: list[Record]) -> list[Value]:
        worst = min(_accuracies(runs).values(), default=None)
        return [_mean(runs), worst, _mean(runs, "accuracy_reconstruction")]

    titles = "Accuracy (%)", "Worst seed (%)", "By reconstruction (%)"
    table = Comparison(results, "Images", list(map(percent, titles)))
    for trial in study.TRIALS:
        table.entry(trial.title, trial.runs["templates"], measure)
    return table


def _methods(results: Results) -> Table:
    header = ["Images", "Method", "Recorded in", "Runs", "Accuracy (%)", "Seconds", "Threads"]
    table = Table(header, labels=3)
    for trial in study.TRIALS:
        for index, (method, title) in enumerate(study.METHODS.items()):
            runs = _records(results, trial, method)
            source = (
                "this study" if method in trial.runs else f"the {trial.borrowed[method][0]} study"
            )
            threads = ", ".join(sorted({str(run.provenance["threads"]) for run in runs})) or ABSENT
            cells = PERCENT.show(_mean(runs)), SECONDS.show(_seconds(runs)), threads
            note = results.note(trial.runs[method]) if method in trial.runs else ""
            table.add(trial.title * (index == 0), title, source, len(runs), *cells, note=note)
    return table


def _change(results: Results, ablation: study.Ablation) -> intervals.Interval | None:
    """Returns the change in test accuracy from the whole preset at the same seeds."""
    both = ablation.runs, ablation.control.runs["templates"]
    return intervals.paired(*(_accuracies(results.finished(runs)) for runs in both))


def _ablations(results: Results) -> Table:
    header = ["Change to the preset", "Seeds", "Accuracy (%)", "Change", "Seconds", "Runs"]
    table = Table(header)
    for ablation in study.ABLATIONS.values():
        runs, change = results.finished(ablation.runs), _change(results, ablation)
        table.add(
            ablation.title,
            len(runs),
            PERCENT.show(_mean(runs)),
            PERCENT.interval(change) if change else ABSENT,
            SECONDS.show(_seconds(runs)),
            run_links(results.names(ablation.runs)),
            note=results.note(ablation.runs),
            records=runs,
        )
    return table


def _capsules(results: Results) -> str:
    """Words what the control with a dense layer shows."""
    if not (change := _change(results, study.ABLATIONS["dense"])):
        return ""
    difference = wording.difference(change, PERCENT, "points")
    finding = f"With a dense layer in their place, accuracy on MNIST is {difference}."
    if change.centre < -AS_WELL:
        is_clear = change.half is not None and change.ends[1] < 0
        return f"The capsule layers {'help' if is_clear else 'may help'}. {finding}"
    return f"The gain comes from the templates, and not from the capsule layers. {finding}"


def answer(results: Results) -> str:
    """Words the accuracy on each set of images, and what the capsule layers add."""
    parts = []
    for trial in study.TRIALS if results.follows_protocol else study.TRIALS[:1]:
        runs = results.finished(trial.runs["templates"])
        if mean := _mean(runs):
            images = trial.title[0].lower() + trial.title[1:] if " " in trial.title else trial.title
            where = f" on {images}" * ("dataset" not in results.plan.overrides)
            parts.append(f"{ROUNDED.show(mean)}%{where} ({wording.count(len(runs), 'seed')})")
    if not parts:
        return "No finished run of the preset has labels to score it by."
    accuracy = f"**Without labels, the preset's accuracy is {wording.series(parts)}.**"
    return f"{accuracy} {_capsules(results)}".strip()


def tables(results: Results) -> dict[str, Any]:
    metrics = {
        "loss": Column("Final loss", 4),
        TEST: percent("Accuracy (%)"),
        "accuracy": percent("k-means (%)"),
    }
    return {
        "answer": answer(results),
        "scores": _scores(results),
        "methods": _methods(results),
        "ablations": _ablations(results),
        "trials": [trial.title for trial in study.TRIALS],
        "every_run": inventory.every_run(results, metrics),
    }


def figures(results: Results) -> Iterator[tuple[str, Figure]]:
    """Returns the figures for which there are records."""
    for number, trial in enumerate(study.TRIALS, 1):
        if run := results.get(trial.runs["templates"][0]):
            yield f"fig_{number}", draw.templates_and_fits(run)
    if _accuracies(runs := results.finished(study.MNIST.runs["templates"])):
        yield f"fig_{len(study.TRIALS) + 1}", accuracy_curves(runs, best(runs))
