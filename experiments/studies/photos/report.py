"""The report, from the records alone."""

import collections
from collections.abc import Callable, Sequence
from pathlib import Path

import numpy as np

from common import files
from experiments.report.tables import Column, Table, spread, text

GIVEN = {
    "guided": "The graph guiding CVL (the default)",
    "graph": "The graph alone",
    "paper": "CVL alone, best of its starts",
    "kmeans": "k-means",
    "ward": "Ward",
}
FOUND = {"auto": "The default, with no count given", "umap_hdbscan": "UMAP with HDBSCAN"}
PERCENT, SHARE, COUNT = Column("", 1, 100), Column("", 3), Column("", 1)

Sets = dict[str, list[dict]]
Line = tuple[str, Column, Callable[[Sequence[dict]], Sequence[float]]]


def read(folder: Path) -> Sets:
    sets = collections.defaultdict(list)
    for record in map(files.read_json, sorted(folder.glob("runs/*.json"))):
        sets[record["set"]].append(record)
    return sets


def _table(sets: Sets, lines: Sequence[Line]) -> Table:
    """A column for each set, and the mean of the sets of photographs."""
    photos = [name for name, runs in sets.items() if runs[0]["photographs"]]
    table = Table(["", *photos, *["Mean"] * bool(photos), *(x for x in sets if x not in photos)])
    for title, column, values in lines:
        found = {name: spread(each) for name, runs in sets.items() if (each := values(runs))}
        means = [np.mean(each) for name in photos if (each := values(sets[name]))]
        cells = {name: column.show(value) for name, value in found.items()}
        cells["Mean"] = column.show(float(np.mean(means)) if means else None)
        table.add(title, *(cells.get(name, column.show(None)) for name in table.header[1:]))
    return table


def _scores(method: str, measure: str) -> Callable:
    return lambda runs: [run["methods"][method][measure] for run in runs]


def _worst(runs: Sequence[dict]) -> list[float]:
    accuracies = _scores("guided", "accuracy")(runs)
    return [np.mean(accuracies) - min(accuracies)]


def tables(sets: Sets) -> dict[str, Table]:
    given = [(title, PERCENT, _scores(method, "accuracy")) for method, title in GIVEN.items()]
    found = [
        (f"{title}: {what}", column, _scores(method, measure))
        for method, title in FOUND.items()
        for what, measure, column in (("AMI", "ami", SHARE), ("clusters", "clusters", COUNT))
    ]
    rest: list[Line] = [
        ("The worst seed, below the mean (points)", PERCENT, _worst),
        (
            "Accuracy on the clustered (%)",
            PERCENT,
            lambda runs: [r["held_out"]["clustered"] for r in runs],
        ),
        ("Accuracy on new ones (%)", PERCENT, lambda runs: [r["held_out"]["new"] for r in runs]),
        (
            "Intruders' AUC",
            SHARE,
            lambda runs: [np.mean([*r["intruders"].values()]) for r in runs if r["intruders"]],
        ),
    ]
    return {"given": _table(sets, given), "found": _table(sets, found), "rest": _table(sets, rest)}


def _answer(sets: Sets) -> str:
    chosen = [runs for runs in sets.values() if runs[0]["photographs"]] or list(sets.values())

    def mean(method: str, measure: str = "accuracy") -> float:
        return float(np.mean([np.mean(_scores(method, measure)(runs)) for runs in chosen]))

    return (
        f"Over {len(chosen)} sets of {'photographs' if chosen[0][0]['photographs'] else 'rows'}, "
        f"with the count given, the default's accuracy is **{mean('guided'):.1%}**. The graph "
        f"alone has {mean('graph'):.1%}, CVL alone {mean('paper'):.1%} and k-means "
        f"{mean('kmeans'):.1%}. With no count its AMI is **{mean('auto', 'ami'):.3f}**, and that "
        f"of UMAP with HDBSCAN is {mean('umap_hdbscan', 'ami'):.3f}."
    )


def markdown(sets: Sets) -> str:
    origins = [run["provenance"] for runs in sets.values() for run in runs]
    commits = {
        (x["commit"] or "unknown")[:10] + " with changes" * bool(x["dirty"]) for x in origins
    }
    sizes = (
        f"{name} ({runs[0]['size']:,} in {runs[0]['classes']} classes, {len(runs)} seeds)"
        for name, runs in sets.items()
    )
    return (
        Path(__file__)
        .with_name("template.md")
        .read_text(encoding="utf-8")
        .format(
            **tables(sets),
            answer=_answer(sets),
            sets=text(", ".join(sizes)),
            commits=", ".join(sorted(commits)),
            hardware=text(", ".join(sorted({x["hardware"]["cpu"] for x in origins}))),
        )
    )
