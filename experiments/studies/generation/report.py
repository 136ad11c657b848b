"""The tables and figures of the generation study's report."""

import functools
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
from matplotlib.figure import Figure

from common.runs.record import Record
from common.views import plots
from experiments.report.results import Results
from experiments.report.tables import Column, Comparison, Table, Value, percent, run_link, spread
from experiments.studies.generation import protocol as study
from experiments.studies.generation.claims import MEASURES
from experiments.studies.generation.protocol import CAPSULES, GENERATORS

MSE, ACCURACY = Column("MSE of the expected z", 4), percent("Accuracy")


def _datasets(results: Results) -> dict[str, str]:
    """Returns the protocol's data sets by title. Those that a flag makes the same count once."""
    used: dict[str, str] = {}
    for planned in study.DATASETS:
        used.setdefault(results.plan.config(CAPSULES.runs(planned)[0]).dataset, planned)
    return {(p if u == p else f"{p} ({results.title}: {u})"): p for u, p in used.items()}


def _measures(source: str, runs: Sequence[Record]) -> list[Value]:
    return [spread([run.metrics[f"{name}_{source}"] for run in runs]) for name in MEASURES]


def _scores(results: Results, dataset: str) -> Table:
    table = Comparison(results, "Images", list(MEASURES.values()))
    for each in GENERATORS:
        table.entry(each.title, each.runs(dataset), functools.partial(_measures, each.source))
    real = functools.partial(_measures, "real")  # Every run has the same.
    table.entry("Real training images", CAPSULES.runs(dataset)[:1], real)
    return table


def overview(results: Results) -> Table:
    """Returns every generator's scores on both data sets in one table, for the manual."""
    titles = [f"{data}: {column.title}" for data in study.DATASETS for column in MEASURES.values()]
    table = Table(["Images", *titles])
    rows = [(each.title, each, each.source) for each in GENERATORS]
    for title, generator, source in (*rows, ("Real training images", CAPSULES, "real")):
        cells = list[str]()
        for dataset in study.DATASETS:
            runs = results.finished(generator.runs(dataset))[: 1 if source == "real" else None]
            values = _measures(source, runs) if runs else [None] * len(MEASURES)
            cells += map(Column.show, MEASURES.values(), values)
        table.add(title, *cells)
    return table


def _answer(results: Results) -> str:
    """Returns the generators in the order of their mean Fréchet distance, on each data set."""
    sentences = []
    for title, dataset in _datasets(results).items():
        means = {
            each.title: float(np.mean([run.metrics[f"frechet_{each.source}"] for run in runs]))
            for each in GENERATORS
            if (runs := results.finished(each.runs(dataset)))
        }
        if means:
            order = ", ".join(sorted(means, key=means.__getitem__))
            sentences.append(f"From best to worst by Fréchet distance on {title}: {order}.")
    return " ".join(sentences)


def _classifiers(results: Results) -> Table:
    table = Table(["Data", "SHA-256", "Test accuracy (%)"], labels=2)
    used = {run.metrics["classifier_hash"]: run for run in results.records.values()}
    for digest, run in used.items():
        accuracy = ACCURACY.show(run.metrics["classifier_accuracy"])
        table.add(run.config["dataset"], digest[:12], accuracy)
    return table


def _every_run(results: Results) -> Table:
    table = Table(
        ["Run", MSE.title, "Components", *(f"{c.title}, density" for c in MEASURES.values())]
    )
    for name, run in results.records.items():
        shown = map(Column.show, MEASURES.values(), _measures("density", [run]))
        error = MSE.show(run.metrics["mse_expected"])
        table.add(run_link(name, name), error, run.metrics["components"], *shown)
    return table


def tables(results: Results) -> dict[str, Any]:
    counts = {f"{run.metrics['compared_images']:,}" for run in results.records.values()}
    return {
        "answer": _answer(results),
        "compared": " or ".join(sorted(counts)) or "some",
        "config": results.plan.config(study.STUDY.runs[0]),
        "scores": {title: _scores(results, data) for title, data in _datasets(results).items()},
        "classifiers": _classifiers(results),
        "every_run": _every_run(results),
    }


def figures(results: Results) -> Iterator[tuple[str, Figure]]:
    """Returns the first samples of each generator's first seed, for each data set."""
    for number, dataset in enumerate(_datasets(results).values(), 1):
        rows = {
            each.title: runs[0].arrays[f"samples_{each.source}"]
            for each in GENERATORS
            if (runs := results.finished(each.runs(dataset)))
        }
        if rows:
            figure, (axes,) = plots.panels(size=(10.5, 0.3 + 0.45 * len(rows)))
            plots.image_grid(axes, np.stack(list(rows.values())), list(rows))
            yield f"fig_{number}", figure
