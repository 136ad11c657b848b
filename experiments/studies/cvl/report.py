"""The tables and figures of CVL's report."""

from collections.abc import Callable, Iterator, Sequence
from typing import Any

import numpy as np
from matplotlib.figure import Figure

from common.runs.record import Record
from cvl.evaluation import figures as draw
from experiments.report import forest, intervals, inventory, paired, wording
from experiments.report.results import Results
from experiments.report.tables import Column, Comparison, Table, Value, percent, run_links, spread
from experiments.studies.cvl import ablations
from experiments.studies.cvl import protocol as study
from experiments.studies.cvl.protocol import HEADLINE, KMEANS, MEASURES, RULES, table_2_runs
from experiments.studies.plan import Run

COLUMNS = dict(
    zip(
        MEASURES,
        (
            *(Column(title, 2) for title in ("ARI", "H", "C", "V-M")),
            *(percent("ACC (%)"), Column("VRC", 0), Column("DBI", 2)),
        ),
        strict=True,
    )
)
PERCENT, ROUNDED = percent(""), Column("", 1, 100)


def best(runs: Sequence[Record]) -> Record:
    """Returns the run with the lowest training loss in its last epoch, as the paper does."""
    return min(runs, key=lambda run: run.metrics["loss"])


def accuracies(runs: Sequence[Record], rule: str = "activation") -> list[float]:
    return [run.metrics[f"accuracy_{rule}"] for run in runs]


def measures(metrics: dict[str, Any]) -> dict[str, Any]:
    """Returns a row of Table 1. CVL's accuracy there is by activation."""
    named = {"accuracy": metrics.get("accuracy_activation"), **metrics}
    return {name: named.get(name) for name in MEASURES}


def alpha_title(alpha: Sequence[float]) -> str:
    return f"({', '.join(map(str, alpha))})"


def _table_1(results: Results) -> Table:
    def row(metrics: dict[str, Any]) -> list[Value]:
        return list(measures(metrics).values())

    def means(runs: list[Record]) -> list[Value]:
        columns = zip(*(measures(run.metrics).values() for run in runs), strict=True)
        return [None if None in column else float(np.mean(column)) for column in columns]

    table = Comparison(results, "Method", list(COLUMNS.values()))
    paper = {name: row(values) for name, values in study.TABLE_1.items()}
    headline = table_2_runs(HEADLINE)
    table.entry("CVL, best run", headline, lambda runs: row(best(runs).metrics), paper["CVL"])
    table.entry("CVL, mean", headline, means)
    table.entry("k-means", [KMEANS], lambda runs: row(runs[0].metrics), paper["k-means"])
    for title, key in (("Labels", "labels"), ("k-means, lowest inertia", "lowest_inertia")):
        table.entry(
            title,
            [KMEANS],
            lambda runs, key=key: row(runs[0].metrics.get(key, {})),  # type: ignore[misc]
            paper.get(title, ()),
        )
    return table


def _best_and_mean(runs: list[Record]) -> list[Value]:
    if "accuracy_activation" not in runs[0].metrics:
        return []
    return [
        value
        for rule in RULES
        for value in (accuracies([best(runs)], rule)[0], spread(accuracies(runs, rule)))
    ]


def _table_2(results: Results) -> Table:
    columns = [percent(f"By {rule}: {what}") for rule in RULES for what in ("best", "mean")]
    table = Comparison(results, "α", columns)
    for alpha, printed in study.TABLE_2.items():
        paper: list[Value] = [v for rule in printed for v in (rule.best, (rule.mean, rule.sd))]
        table.entry(alpha_title(alpha), table_2_runs(alpha), _best_and_mean, paper)
    return table


def _means(runs: Sequence[Record]) -> list[str]:
    return [ROUNDED.show(spread(accuracies(runs, rule))) for rule in RULES]


def printed_means(alpha: tuple[float, ...]) -> list[str]:
    return [ROUNDED.show((rule.mean, rule.sd)) for rule in study.TABLE_2[alpha]]


def _readings_run(results: Results) -> dict[str, Callable[[tuple[float, ...]], list[Run]]]:
    """Returns the readings of this study: the defaults, and those that no flag has taken out."""
    return {
        reading: runs_at
        for reading, runs_at in study.READINGS.items()
        if runs_at is table_2_runs or results.pinned(runs_at(HEADLINE))
    }


def _readings(results: Results) -> Table | None:
    readings = _readings_run(results)
    added = [
        run for runs_at in readings.values() for alpha in study.TABLE_2 for run in runs_at(alpha)
    ]
    if not results.attempted(results.pinned(added)):
        return None
    header = ["α", "Reading", *(f"By {rule} (%)" for rule in RULES), "Seeds", "Runs"]
    table = Table(header, labels=2)
    for alpha in study.TABLE_2:
        table.add(alpha_title(alpha), "the paper", *printed_means(alpha), len(study.SEEDS), "")
        for reading, runs_at in readings.items():
            records, links = (
                results.finished(runs := runs_at(alpha)),
                run_links(results.names(runs)),
            )
            cells = [*_means(records), f"{len(records)} of {len(runs)}", links] if records else []
            table.add("", reading, *cells, note=results.note(runs), records=records)
    return table


def _printed_collapses(results: Results) -> str:
    """Says how many runs of the printed equations collapsed, and what they reconstruct."""
    planned = results.pinned(run for alpha in study.TABLE_2 for run in study.printed_runs(alpha))
    runs = results.finished(planned)
    collapsed = list(filter(paired.has_collapsed, runs))
    if not collapsed or "accuracy_reconstruction" not in collapsed[0].metrics:
        return ""
    by_activation, by_reconstruction = _means(collapsed)
    return (
        f"In {len(collapsed)} of the {len(runs)} runs of the printed equations, one capsule is the "
        f"longest on over {paired.COLLAPSED:.0%} of the test images. Those runs have "
        f"{by_activation}% by activation, and {by_reconstruction}% by reconstruction."
    )


def _table_3(results: Results) -> Table:
    table = Comparison(results, "Method", [percent("ACC (%)")])
    for method, accuracy in study.TABLE_3.items():
        table.add(method, "as the paper quotes it", PERCENT.show(accuracy), "")
    for alpha in (HEADLINE, (0.9, 0.1)):
        title, paper = f"CVL, α = {alpha_title(alpha)}", [study.TABLE_2[alpha][0].best]
        table.entry(title, table_2_runs(alpha), lambda runs: _best_and_mean(runs)[:1], paper)
    return table


def empty_clusters(run: Record) -> str:
    return str(run.metrics["cluster_sizes"].count(0))


def _every_run(results: Results) -> Table:
    metrics = {"loss": Column("Final loss")}
    metrics |= {f"accuracy_{rule}": percent(f"By {rule} (%)") for rule in RULES}
    metrics |= {"accuracy": percent("k-means (%)"), "ari": COLUMNS["ari"]}
    return inventory.every_run(results, metrics, {"Empty clusters": empty_clusters})


def _labelled(results: Results) -> dict[tuple[float, ...], list[Record]]:
    """Returns the rows of Table 2 that have an accuracy."""
    rows = {alpha: results.finished(table_2_runs(alpha)) for alpha in study.TABLE_2}
    return {alpha: runs for alpha, runs in rows.items() if runs and _best_and_mean(runs)}


def _gaps(
    rows: dict[tuple[float, ...], list[Record]],
) -> list[tuple[float, tuple[float, ...], str]]:
    """Returns our mean minus the paper's in each cell of these rows, with its α and its rule."""
    return [
        (intervals.mean(accuracies(runs, rule)).centre - printed.mean, alpha, rule)
        for alpha, runs in rows.items()
        for rule, printed in zip(RULES, study.TABLE_2[alpha], strict=True)
    ]


def _mean_gaps(results: Results) -> Iterator[str]:
    """Yields the mean absolute gap to Table 2 of each reading that has a run in every row."""
    for reading, runs_at in _readings_run(results).items():
        rows = {alpha: results.finished(runs_at(alpha)) for alpha in study.TABLE_2}
        if all(rows.values()):
            mean = float(np.mean([abs(gap) for gap, _, _ in _gaps(rows)]))
            count = f"{sum(map(len, rows.values()))} of {len(rows) * len(study.SEEDS)} runs"
            yield f"{ROUNDED.show(mean)} points with {reading} ({count})"


def _answer(results: Results) -> str:
    """Words our main row beside the paper's, and the row that lies furthest from it."""
    if not (rows := _labelled(results)):
        if any(run.model == "cvl" for run in results.records.values()):
            return "These images have no labels, so no accuracy stands beside the paper's."
        return "No run of CVL is finished."
    alpha = HEADLINE if HEADLINE in rows else next(iter(rows))
    ours, paper = _means(rows[alpha]), printed_means(alpha)
    sentences = [
        f"At α = {alpha_title(alpha)}, over {wording.count(len(rows[alpha]), 'seed')}, accuracy is "
        f"{ours[0]}% by activation and {ours[1]}% by reconstruction.",
        f"The paper has {paper[0]}% and {paper[1]}% on MNIST.",
    ]
    if kmeans := results.get(KMEANS):
        sentences.append(f"k-means reaches {ROUNDED.show(kmeans.metrics['accuracy'])}% here.")
    if results.follows_protocol and len(rows) > 1:
        gap, alpha, rule = max(_gaps(rows), key=lambda gap: abs(gap[0]))
        sentences.append(
            f"The widest gap is at α = {alpha_title(alpha)}: {ROUNDED.show(abs(gap))} points "
            f"{'above' if gap > 0 else 'below'} the paper by {rule}."
        )
        if means := list(_mean_gaps(results)):
            sentences.append(
                f"The mean absolute difference from Table 2 is {wording.series(means)}."
            )
    return " ".join(sentences)


def _as_printed(results: Results, rule: str) -> forest.Panel:
    """Returns the accuracies as printed, from these runs or else from the recorded ones."""
    for source in filter(None, (results, results.recorded)):
        rows = [source.finished(source.pinned(study.printed_runs(x))) for x in study.TABLE_2]
        if finished := sum(map(len, rows)):
            whose = results.title if source is results else "recorded"
            label = f"as printed ({whose}, {finished} of {len(rows) * len(study.SEEDS)} runs)"
            return {label: [accuracies(runs, rule) for runs in rows]}
    return {}


def _summary(results: Results) -> Figure:
    def panel(index: int, rule: str) -> forest.Panel:
        printed = (row[index] for row in study.TABLE_2.values())
        paper = [intervals.Sample(each.mean, each.sd, len(study.SEEDS)) for each in printed]
        rows = list(map(table_2_runs, study.TABLE_2))
        ours = forest.measured(results, rows, lambda run: run.metrics.get(f"accuracy_{rule}"))
        return {"paper": paper, **ours, **_as_printed(results, rule)}

    panels = {percent(f"Accuracy by {r} (%)"): panel(i, r) for i, r in enumerate(RULES)}
    figure = forest.plot([f"α = {alpha_title(alpha)}" for alpha in study.TABLE_2], panels)
    ends = [end for axes in figure.axes for end in axes.get_xlim()]
    for axes in figure.axes:
        axes.set_xlim(max(0, min(ends)), min(100, max(ends)))
    return figure


def tables(results: Results) -> dict[str, Any]:
    headline = results.finished(table_2_runs(HEADLINE))
    return {
        "answer": _answer(results),
        "table_1": _table_1(results),
        "table_2": _table_2(results),
        "readings": _readings(results),
        "printed_collapses": _printed_collapses(results),
        "table_3": _table_3(results),
        "ablations": ablations.table(results),
        "collapse": ablations.collapse(results),
        "ordinary_collapses": ablations.ordinary_collapses(results),
        "every_run": _every_run(results),
        "best_seed": best(headline).config["seed"] if headline else None,
    }


def figures(results: Results) -> Iterator[tuple[str, Figure]]:
    """Returns the figures for which there are records."""
    if _labelled(results):
        yield "summary", _summary(results)
    if not (runs := results.finished(table_2_runs(HEADLINE))):
        return
    run, kmeans = best(runs), results.get(KMEANS)
    if "tsne" in run.arrays:
        yield "fig_1", draw.latent_maps(run, kmeans)
    if "labels" in run.arrays:
        yield "fig_7", draw.accuracy_curves(runs, run)
        yield "fig_9", draw.class_activations(run)
    yield "fig_8", draw.boosting(run)
    yield "fig_10", draw.prototypes(run, kmeans)
    yield "fig_11", draw.transitions(run)
