"""The tables of the report on groupings."""

import collections
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from common.runs.record import Record
from experiments.report import wording
from experiments.report.results import Results
from experiments.report.tables import Column, Table, commit, run_link, text
from experiments.studies.photos.protocol import CHOSEN_ON, MIXED

METHODS = {
    "given": "Ours",
    "kmeans": "k-means",
    "kmeans_raw": "k-means, unscaled",
    "ward": "Ward",
    "spectral": "Spectral",
    "genie": "Genie",
    "chosen": "Ours, count chosen",
    "hdbscan": "HDBSCAN",
}
AMI, PERCENT, COUNT = Column("AMI", 3), Column("", 1, 100), Column("", 0)

Sets = dict[str, list[Record]]  # The seeds of each data set.


def sets_of(results: Results, kind: str | None = None) -> Sets:
    sets = collections.defaultdict(list)
    for run in results.records.values():
        if kind in (None, run.config["kind"]):
            sets[run.config["dataset"]].append(run)
    return dict(sets)


def _mean(sets: Sets, value: Callable[[dict], float | None]) -> float | None:
    """Averages a value over each set's seeds, and then over the sets. All must have it."""
    values = [[value(run.metrics) for run in runs] for runs in sets.values()]
    if not values or any(None in seeds for seeds in values):
        return None
    return float(np.mean([np.mean(np.array(seeds, float)) for seeds in values]))


def mean_score(sets: Sets, method: str, measure: str = "ami") -> float | None:
    return _mean(sets, lambda metrics: metrics["methods"].get(method, {}).get(measure))


def _guided(run: Record) -> bool:
    """Tells whether labelled scores on this run's set guided the defaults."""
    name = run.config["dataset"]
    if run.config["kind"] == "mixtures":
        return MIXED.issuperset(name.split("+"))
    return name in CHOSEN_ON


def _held_out(sets: Sets) -> Sets:
    return {name: runs for name, runs in sets.items() if not _guided(runs[0])}


def _overview(results: Results) -> Table:
    table = Table(["Sets", "Count", *METHODS.values()])
    for kind in ("suite", "photographs", "mixtures", "table"):
        sets, noun = sets_of(results, kind), kind.capitalize()
        held_out = _held_out(sets)
        guiding = {name: runs for name, runs in sets.items() if name not in held_out}
        parts = {f"{noun}, held out": held_out, f"{noun} that guided the defaults": guiding}
        for title, part in (parts | {f"{noun}, all": sets if held_out and guiding else {}}).items():
            if part:
                table.add(title, len(part), *(AMI.show(mean_score(part, m)) for m in METHODS))
    return table


def _each_set(results: Results) -> Table:
    table = Table(["Set", "Rows", "Classes", "Count chosen", *METHODS.values()])
    for name, runs in sets_of(results).items():
        one, metrics = {name: runs}, runs[0].metrics
        title = run_link(name + "*" * _guided(runs[0]), f"{name}-seed{runs[0].config['seed']}")
        chosen = COUNT.show(mean_score(one, "chosen", "clusters"))
        chosen += "" if metrics["clear_structure"] else " (unclear)"
        scores = (AMI.show(mean_score(one, method)) for method in METHODS)
        table.add(title, f"{metrics['size']:,}", metrics["classes"], chosen, *scores)
    return table


def _corrections(results: Results) -> Table | None:
    if not (sets := sets_of(results, "photographs")):
        return None
    shares = list(next(iter(sets.values()))[0].metrics["corrected"])
    table = Table(["Set", "No corrections", *(f"{share} corrected" for share in shares)])
    for name, runs in sets.items():
        after = (_mean({name: runs}, lambda m, x=x: m["corrected"][x]) for x in shares)  # type: ignore[misc]
        table.add(
            name, *map(PERCENT.show, (mean_score({name: runs}, "chosen", "accuracy"), *after))
        )
    return table


def _worst(sets: Sets, gap: Callable[[dict], float]) -> tuple[str, float]:
    gaps = {name: _mean({name: runs}, gap) or 0.0 for name, runs in sets.items()}
    name = min(gaps, key=gaps.__getitem__)
    return text(name), gaps[name]


def _checks(sets: Sets) -> Sequence[str]:
    def lead_over_kmeans(metrics: dict) -> float:
        scores = {method: each["ami"] for method, each in metrics["methods"].items()}
        return scores["given"] - max(scores["kmeans"], scores["kmeans_raw"])

    def lead_on_new_rows(metrics: dict) -> float:
        return metrics["new_rows"]["model"] - metrics["new_rows"]["neighbours"]

    (name, gap), (new_name, new_gap) = (
        _worst(sets, lead_over_kmeans),
        _worst(sets, lead_on_new_rows),
    )
    return (
        f"Against the better of the two k-means, our worst set is {name}, where our AMI differs by "
        f"{AMI.show(gap, '+')}.",
        "On new rows, the model's accuracy differs from that of a vote of the 5 nearest clustered "
        f"rows by {PERCENT.show(_mean(sets, lead_on_new_rows), '+')} points on average, and by "
        f"{PERCENT.show(new_gap, '+')} on its worst set, {new_name}.",
    )


def _comparison(sets: Sets, noun: str) -> str:
    """Returns two sentences that set our mean AMI beside the best other method's."""
    peers = {m: mean_score(sets, m) or 0 for m in METHODS if m not in ("given", "chosen")}
    best, ours = max(peers, key=peers.__getitem__), mean_score(sets, "given") or 0
    verdict = "is ahead of ours" if peers[best] > ours else "comes nearest to ours"
    return (
        f"On {wording.count(len(sets), noun)}, {METHODS[best]} {verdict} when the number of groups "
        f"is given, with a mean AMI of {AMI.show(peers[best])} against {AMI.show(ours)}. Ours is "
        f"{AMI.show(mean_score(sets, 'chosen'))} when it chooses that number."
    )


def answer(results: Results) -> str:
    """Compares the methods on the sets that did not guide our defaults, and then on mixtures."""
    sentences = []
    for kind, noun in (("suite", "benchmark set"), ("photographs", "photograph set")):
        if sets := _held_out(sets_of(results, kind)):
            sentences.append(_comparison(sets, f"held-out {noun}"))
    if sets := sets_of(results, "mixtures"):
        sentences.append(_comparison(sets, "mixture"))
        if _held_out(sets) != sets:
            sentences.append("The mixtures guided the rule for that choice.")
    return " ".join(sentences)


def tables(results: Results) -> dict[str, Any]:
    runs = list(results.records.values())
    return {
        "answer": answer(results),
        "overview": _overview(results),
        "checks": _checks(sets_of(results)) if runs else (),
        "corrections": _corrections(results),
        "each_set": _each_set(results),
        "commits": ", ".join(sorted(set(map(commit, runs)))),
        "hardware": text(", ".join(sorted({run.provenance["hardware"]["cpu"] for run in runs}))),
    }
