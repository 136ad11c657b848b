"""Which generator beats which, in each measure."""

import functools
from collections.abc import Sequence

from experiments.report import intervals, verdicts
from experiments.report.results import Results
from experiments.report.tables import Column
from experiments.studies.generation.protocol import DATASETS, PAIRS, Generator

MEASURES = {
    "frechet": Column("Fréchet distance", 1),
    "precision": Column("Precision"),
    "recall": Column("Recall"),
}


def _beats(results: Results, pair: Sequence[Generator], data: str, name: str) -> verdicts.Verdict:
    """Judges the first generator's lead, which for a distance is how much lower it is."""
    sign, unit = -1 if name == "frechet" else 1, MEASURES[name]
    first, second = (
        [sign * run.metrics[f"{name}_{each.source}"] for run in results.need(each.runs(data))]
        for each in pair
    )
    return verdicts.above_zero(intervals.difference(first, second), unit._replace(title="lead"))


def table(results: Results) -> verdicts.Groups:
    return verdicts.Groups(
        {
            f"{pair[0].title} against {pair[1].title}": verdicts.table(
                (
                    f"It leads in {column.title} on {data}",
                    functools.partial(_beats, results, pair, data, name),
                )
                for data in DATASETS
                for name, column in MEASURES.items()
            )
            for pair in PAIRS
        }
    )
