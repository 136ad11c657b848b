"""Whether the guided preset reaches its targets."""

import operator
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from common.runs.record import Record
from experiments.report.results import Missing, Results
from experiments.report.tables import ABSENT, Column, Table
from experiments.studies.cvl.report import PERCENT, accuracies
from experiments.studies.guided import protocol as study
from experiments.studies.guided.protocol import FASHION, FEW, INVERTED, MNIST, TINTED


def kmeans_accuracies(run: Record) -> list[Any]:
    """Of the most typical start, and of the one with the lowest inertia. None without labels."""
    return [start.get("accuracy") for start in (run.metrics, run.metrics["lowest_inertia"])]


def _cells(
    value: float, bars: Sequence[Any], holds: Callable = operator.ge, unit: Column = PERCENT
) -> list[str]:
    judged = (f"{unit.show(bar)}: {'met' if holds(value, bar) else 'missed'}" for bar in bars)
    return [unit.show(value), *judged]


def table(results: Results) -> Table:
    def scores(trial: study.Trial) -> list[float]:
        return accuracies(results.need(trial.runs))

    def beats_kmeans(trial: study.Trial) -> list[str]:
        bar = max(kmeans_accuracies(*results.need([trial.kmeans])))  # It must beat both.
        return _cells(min(scores(trial)), [bar], operator.gt)

    def minutes() -> list[str]:
        seconds = max(run.provenance["seconds"] for run in results.need(MNIST.runs))
        return _cells(seconds / 60, study.MINUTES, operator.le, Column("", 1))

    rows: dict[str, Callable[[], list[str]]] = {
        "MNIST, mean (%)": lambda: _cells(float(np.mean(scores(MNIST))), study.MNIST_MEAN),
        "MNIST, worst seed (%)": lambda: _cells(min(scores(MNIST)), study.MNIST_WORST),
        "Fashion-MNIST, mean (%)": lambda: _cells(
            float(np.mean(scores(FASHION))), study.FASHION_MEAN
        ),
        "MNIST inverted and transposed (%)": lambda: _cells(
            min(scores(INVERTED)), [study.INVERTED_LEAST]
        ),
        "500 images of MNIST, against k-means (%)": lambda: beats_kmeans(FEW),
        "Tinted 40×56 MNIST, against k-means (%)": lambda: beats_kmeans(TINTED),
        "The slowest run on MNIST (minutes)": minutes,
    }
    targets = Table(["Target", results.title.capitalize(), "Must", "Aim"])
    for title, cells in rows.items():
        try:
            targets.add(title, *cells())
        except Missing:
            targets.add(title, ABSENT, note="its runs are not finished")
    return targets
