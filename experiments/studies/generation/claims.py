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
    """Judges the first generator's lead. A distance is subtracted the other way round."""
    first, second = reversed(pair) if name == "frechet" else pair
    sides = (
        [run.metrics[f"{name}_{each.source}"] for run in results.need(each.runs(data))]
        for each in (first, second)
    )
    unit = MEASURES[name]._replace(title=f"{first.title} − {second.title}")
    return verdicts.above_zero(intervals.difference(*sides), unit)


def table(results: Results) -> verdicts.Groups:
    return verdicts.Groups(
        {
            f"{pair[0].title} against {pair[1].title}": verdicts.table(
                (
                    f"{pair[0].title} leads in {column.title} on {data}",
                    functools.partial(_beats, results, pair, data, name),
                    data,
                )
                for data in DATASETS
                for name, column in MEASURES.items()
            )
            for pair in PAIRS
        }
    )
