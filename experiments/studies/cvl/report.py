"""The tables and figures of CVL's report."""

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
from matplotlib.figure import Figure

from common.runs.record import Record
from cvl.evaluation import figures as draw
from experiments.report import forest, intervals, inventory, wording
from experiments.report.results import Results
from experiments.report.tables import (
    Column,
    Comparison,
    Table,
    Value,
    percent,
    run_link,
    run_links,
    spread,
)
from experiments.studies.cvl import protocol as study
from experiments.studies.cvl.protocol import HEADLINE, KMEANS, MEASURES, RULES, table_2_runs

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

    table = Comparison(results, "Method", list(COLUMNS.values()))
    paper = {name: row(values) for name, values in study.TABLE_1.items()}
    table.entry("CVL", table_2_runs(HEADLINE), lambda runs: row(best(runs).metrics), paper["CVL"])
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


def _has_both_readings(results: Results) -> bool:
    runs = [run for alpha in study.TABLE_2 for run in study.drawn_runs(alpha)]
    return results.attempted(filter(results.plan.pin, runs))


def _readings(results: Results) -> Table | None:
    if not _has_both_readings(results):
        return None
    table = Table(["α", "Reading", *(f"By {rule} (%)" for rule in RULES), "Runs"], labels=2)
    for alpha in study.TABLE_2:
        table.add(alpha_title(alpha), "the paper", *printed_means(alpha), "")
        for reading, runs_at in study.READINGS.items():
            records = results.finished(runs := runs_at(alpha))
            cells = [*_means(records), run_links(results.names(runs))] if records else []
            table.add("", reading, *cells, note=results.note(runs), records=records)
    return table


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


def _by_seed(runs: Sequence[Record], rule: str, epoch: int) -> dict[int, float]:
    """Returns the accuracies after this epoch, whatever epochs a run went on to."""
    return {run.config["seed"]: run.history[epoch - 1][f"test_accuracy_{rule}"] for run in runs}


def _ablation_epoch(results: Results) -> int:
    return results.plan.config(study.ablation_runs("no_boosting")[0]).to_dict()["epochs"]


def ablation_change(
    results: Results, label: str, rule: str = "activation"
) -> intervals.Interval | None:
    """Returns an ablation's change in accuracy from the full model at the same seed and epoch."""
    ablated, full = (
        _by_seed(results.finished(runs), rule, _ablation_epoch(results))
        for runs in (study.ablation_runs(label), table_2_runs(HEADLINE))
    )
    return intervals.paired(ablated, full)


def _ablation(results: Results, label: str) -> Iterator[str]:
    """Yields the accuracy under each rule, and its change."""
    runs = results.finished(study.ablation_runs(label))
    for rule in RULES:
        yield PERCENT.show(spread(list(_by_seed(runs, rule, _ablation_epoch(results)).values())))
        change = ablation_change(results, label, rule)
        yield PERCENT.interval(change) if change else "–"


def _ablations(results: Results) -> Table | None:
    planned = {label: study.ablation_runs(label) for label in study.ABLATIONS}
    controls = results.finished(table_2_runs(HEADLINE))
    labelled = all("accuracy_activation" in run.metrics for run in controls)
    if not (controls and labelled and any(map(results.attempted, planned.values()))):
        return None
    header = [title for rule in RULES for title in (f"By {rule} (%)", "Change")]
    table = Table(["Model", *header, "Runs"])
    epoch = _ablation_epoch(results)
    full = (spread(list(_by_seed(controls, rule, epoch).values())) for rule in RULES)
    cells = [cell for value in full for cell in (PERCENT.show(value), "")]
    links = run_links(results.names(table_2_runs(HEADLINE)))
    table.add(f"CVL after epoch {epoch}", *cells, links, records=controls)
    for label, runs in planned.items():
        records, title = results.finished(runs), study.ABLATIONS[label][0]
        links = run_links(results.names(runs))
        cells = [*_ablation(results, label), links] if records else []
        table.add(title, *cells, note=results.note(runs), records=records)
    return table


def largest_share(run: Record) -> float:
    """Returns the largest share of the test images on which one capsule is the longest."""
    return max(run.metrics["cluster_sizes"]) / sum(run.metrics["cluster_sizes"])


def _most_wins(epoch: dict[str, float]) -> float:
    """Returns the largest share of the sources that one capsule won in this epoch."""
    return max(value for name, value in epoch.items() if name.startswith("mean_rank"))


def _collapse(results: Results) -> Table | None:
    planned = {label: study.collapse_runs(label) for label in study.COLLAPSE}
    if not any(map(results.attempted, planned.values())):
        return None
    columns = [percent(f"By {rule} (%)") for rule in RULES]
    columns += [percent("Largest cluster (%)"), percent("Most wins, first epoch (%)")]
    columns += [percent("Most wins, last epoch (%)"), Column("Final loss", 2)]
    table = Table(["Run", *(column.title for column in columns)])
    worst = [rule.best for rule in study.TABLE_2[study.THIRDS]]
    table.add("The paper's run with the lowest loss", *map(PERCENT.show, worst))
    for label, runs in planned.items():
        for name in results.names(runs):
            run = results.records[name]
            values = [run.metrics.get(f"accuracy_{rule}") for rule in RULES]
            values += [largest_share(run), _most_wins(run.history[0]), _most_wins(run.history[-1])]
            values.append(run.metrics["loss"])
            title = run_link(f"{study.COLLAPSE[label][0]}, seed {run.config['seed']}", name)
            table.add(title, *map(Column.show, columns, values), records=[run])
    return table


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
    for reading, runs_at in study.READINGS.items():
        if runs_at is study.drawn_runs and not _has_both_readings(results):
            continue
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
        if means := " and ".join(_mean_gaps(results)):
            sentences.append(f"The mean absolute difference from Table 2 is {means}.")
    return " ".join(sentences)


def _summary(results: Results) -> Figure:
    def panel(index: int, rule: str) -> forest.Panel:
        printed = (row[index] for row in study.TABLE_2.values())
        paper = [intervals.Sample(each.mean, each.sd, len(study.SEEDS)) for each in printed]
        rows = list(map(table_2_runs, study.TABLE_2))
        ours = forest.measured(results, rows, lambda run: run.metrics.get(f"accuracy_{rule}"))
        return {"paper": paper, **ours}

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
        "table_3": _table_3(results),
        "ablations": _ablations(results),
        "collapse": _collapse(results),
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
