"""The tables and figures of the guided preset's report."""

from collections.abc import Iterator, Sequence
from typing import Any

from matplotlib.figure import Figure

from common.config import Config
from common.runs.record import Record
from cvl.evaluation import figures as draw
from experiments.report import forest, intervals, inventory, wording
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
    text,
)
from experiments.studies.cvl.report import PERCENT, ROUNDED, best
from experiments.studies.guided import protocol as study
from experiments.studies.guided.claims import kmeans_accuracies
from experiments.studies.guided.protocol import FASHION, MNIST
from experiments.studies.plan import Run

TEST = "accuracy_activation"
SCORES = {
    "train_accuracy_partition": percent("Partition, training images (%)"),
    "train_accuracy_activation": percent("Network, training images (%)"),
    TEST: percent("Network, test images (%)"),
}


def _means(runs: Sequence[Record]) -> list[Value]:
    """Returns the mean accuracies. Images without labels have none."""
    columns = ([run.metrics[name] for run in runs if name in run.metrics] for name in SCORES)
    return [spread(values) if values else None for values in columns]


def _images(config: Config) -> str:
    return config.dataset + (f", {config.train_size:,} images" if config.train_size else "")


def _title(results: Results, run: Run) -> str:
    """Returns a run's images in the study, which the recorded rows have, and in this folder."""
    planned, used = _images(run.config), _images(results.plan.config(run))
    return planned if planned == used else f"{planned} ({results.title}: {used})"


def _trials(results: Results) -> dict[str, study.Trial]:
    """Returns the trials by title. Those that a flag gives the same images share one row."""
    trials: dict[str, study.Trial] = {}
    for trial in study.TRIALS:
        trials.setdefault(_images(results.plan.config(trial.runs[0])), trial)
    return {_title(results, trial.runs[0]): trial for trial in trials.values()}


def _scores(results: Results) -> Table:
    table = Comparison(results, "Images", list(SCORES.values()))
    for title, trial in _trials(results).items():
        table.entry(title, trial.runs, _means)
    return table


def _kmeans(results: Results) -> Table:
    table = Comparison(
        results, "Images", [percent("Most typical start (%)"), percent("Lowest inertia (%)")]
    )
    for title, trial in _trials(results).items():
        table.entry(title, [trial.kmeans], lambda runs: kmeans_accuracies(runs[0]))
    return table


def _change(results: Results, label: str) -> intervals.Interval | None:
    """Returns the change in test accuracy from the whole preset at the same seed."""
    whole = results.finished(study.ablation_runs("guided")) if label != "guided" else []
    controls = {run.config["seed"]: run for run in whole}
    changes = [
        run.metrics[TEST] - controls[run.config["seed"]].metrics[TEST]
        for run in results.finished(study.ablation_runs(label))
        if TEST in run.metrics and run.config["seed"] in controls
    ]
    return intervals.mean(changes) if changes else None


def _ablations(results: Results) -> Table:
    header = ["Model", "Source", "Seeds", *(column.title for column in SCORES.values()), "Change"]
    table = Table([*header, "Runs"], labels=2)
    sources = {"recorded": results.recorded, results.title: results}
    for label, (title, _) in study.ABLATIONS.items():
        runs = study.ablation_runs(label)
        for name, source in sources.items():
            if source:
                finished, change = source.finished(runs), _change(source, label)
                cells = [*map(PERCENT.show, _means(finished))]
                cells.append(PERCENT.interval(change) if change else ABSENT)
                own = finished if source is results else ()
                cells.append(run_links(results.names(runs)) if own else "")
                table.add(title, name, len(finished), *cells, note=source.note(runs), records=own)
                title = ""
    return table


def _capsules(results: Results) -> str | None:
    """Words what the control with a plain head shows."""
    if not (change := _change(results, "plain_head")) or change.half is None:
        return None
    low, high = change.ends
    if high < 0:
        return "The capsules help: the plain head scores lower."
    if low > 0:
        return "The capsules add nothing: the plain head scores higher."
    return "The capsules add nothing measurable: a plain head may score as well."


def _published() -> Table:
    table = Table(["Method", "MNIST (%)", "Fashion-MNIST (%)", "Protocol", "Checked in"], labels=5)
    for row in study.PUBLISHED:
        table.add(*row)
    return table


def _test_accuracies(results: Results) -> dict[str, list[float]]:
    """Returns the test accuracies on each set of images that has any."""
    accuracies = {
        _images(results.plan.config(trial.runs[0])): [
            run.metrics[TEST] for run in results.finished(trial.runs) if TEST in run.metrics
        ]
        for trial in _trials(results).values()
    }
    return {images: scores for images, scores in accuracies.items() if scores}


def _answer(results: Results) -> str:
    """Words the results on the first two sets, and what the network adds to the graph."""
    if not (scored_sets := list(_test_accuracies(results).items())[:2]):
        return "No finished run of the preset has labels to score it by."
    parts = (
        f"{ROUNDED.show(spread(scores))}% on {text(images)} ({wording.count(len(scores), 'seed')})"
        for images, scores in scored_sets
    )
    answer = f"**Without labels, the preset's accuracy is {wording.series(parts)}.**"
    graph, network, test = _means(results.finished(MNIST.runs))
    if graph and network and test:
        answer += (
            f" On the training images of the first, the graph alone has {ROUNDED.show(graph)}%,"
            f" and the network that learns from it {ROUNDED.show(network)}%."
        )
    return answer


def _summary(results: Results) -> Figure:
    trials = _trials(results)
    kmeans = [
        [
            max(kmeans_accuracies(run))
            for run in results.finished([t.kmeans])
            if "ari" in run.metrics
        ]
        for t in trials.values()
    ]
    rows = [trial.runs for trial in trials.values()]
    panel = {"k-means": kmeans, **forest.measured(results, rows, lambda run: run.metrics.get(TEST))}
    return forest.plot(list(trials), {percent("Test accuracy (%)"): panel})


def _minutes(results: Results) -> str | None:
    seconds = [run.provenance["seconds"] for run in results.finished(MNIST.runs)]
    return f"{max(seconds) / 60:.1f}" if seconds else None


def tables(results: Results) -> dict[str, Any]:
    metrics = {"loss": Column("Final loss", 4), **SCORES, "accuracy": percent("k-means (%)")}
    return {
        "answer": _answer(results),
        "minutes": _minutes(results),
        "scores": _scores(results),
        "kmeans": _kmeans(results),
        "ablations": _ablations(results),
        "ablation_images": text(_title(results, study.ablation_runs("guided")[0])),
        "capsules": _capsules(results),
        "published": _published(),
        "every_run": inventory.every_run(results, metrics),
    }


def figures(results: Results) -> Iterator[tuple[str, Figure]]:
    """Returns the figures for which there are records."""
    if _test_accuracies(results):
        yield "summary", _summary(results)
    if runs := results.finished(MNIST.runs):
        run = best(runs)
        if "tsne" in run.arrays:
            yield "fig_1", draw.latent_maps(run)
        if "labels" in run.arrays:
            yield "fig_2", draw.accuracy_curves(runs, run)
    for name, trial in (("fig_3", MNIST), ("fig_4", FASHION)):
        if runs := results.finished(trial.runs):
            yield name, draw.prototypes(best(runs), results.get(trial.kmeans))
