"""Our runs that take a part of CVL away: the ablations, and the search for the paper's failure."""

from collections.abc import Iterator, Mapping, Sequence

from common.runs import record
from common.runs.record import History, Record
from experiments.report import intervals, paired
from experiments.report.results import Results
from experiments.report.tables import ABSENT, Column, Table, percent, run_link, run_links, spread
from experiments.studies.cvl import protocol as study
from experiments.studies.cvl.protocol import HEADLINE, RULES
from experiments.studies.folder import RunsFolder
from experiments.studies.plan import Run

PERCENT = percent("")
WHOLE, UNBOOSTED = study.table_2_runs(HEADLINE), study.ablation_runs("no_boosting")

Histories = Mapping[int, History]  # By seed.


def _histories(results: Results, runs: Sequence[Run]) -> Histories:
    return {run.config["seed"]: run.history for run in results.finished(runs)}


def without_floor(results: Results, runs: Sequence[Run]) -> Histories:
    """Returns the same runs under `--prototype_floor=0`, from a folder beside the study's."""
    folder = RunsFolder(results.folder.path.absolute().with_name("no_floor"))
    found = {run.config.seed: folder.run(results.plan.name(run)) for run in runs}
    return {
        seed: record.read_history(run.path)
        for seed, run in found.items()
        if results.follows_protocol and run.finished
    }


def _epoch(results: Results) -> int:
    return results.plan.config(UNBOOSTED[0]).to_dict()["epochs"]


def _accuracies(results: Results, histories: Histories, rule: str) -> dict[int, float]:
    """Returns each seed's accuracy when the ablations end, whatever epochs its run went on to."""
    index = _epoch(results) - 1
    return {seed: history[index][f"test_accuracy_{rule}"] for seed, history in histories.items()}


def _change(
    results: Results, ablated: Histories, whole: Histories, rule: str = "activation"
) -> intervals.Interval | None:
    return intervals.paired(_accuracies(results, ablated, rule), _accuracies(results, whole, rule))


def change(results: Results, label: str) -> intervals.Interval | None:
    """Returns an ablation's change in accuracy from the whole model at the same seed and epoch."""
    ablated = _histories(results, study.ablation_runs(label))
    return _change(results, ablated, _histories(results, WHOLE))


def change_without_floor(results: Results) -> intervals.Interval | None:
    """Returns the change that leaving out boosting makes if neither side has our floor."""
    return _change(results, without_floor(results, UNBOOSTED), without_floor(results, WHOLE))


def _cells(results: Results, histories: Histories, whole: Histories) -> Iterator[str]:
    """Yields the accuracy under each rule, and its change from any `whole` runs."""
    for rule in RULES:
        yield PERCENT.show(spread(list(_accuracies(results, histories, rule).values())))
        interval = _change(results, histories, whole, rule)
        yield PERCENT.interval(interval) if interval else ABSENT


def table(results: Results) -> Table | None:
    planned = {label: study.ablation_runs(label) for label in study.ABLATIONS}
    controls, whole = results.finished(WHOLE), _histories(results, WHOLE)
    labelled = all("accuracy_activation" in run.metrics for run in controls)
    if not (controls and labelled and any(map(results.attempted, planned.values()))):
        return None
    header = [title for rule in RULES for title in (f"By {rule} (%)", "Change")]
    table, links = Table(["Model", *header, "Runs"]), run_links(results.names(WHOLE))
    title = f"CVL after epoch {_epoch(results)}"
    table.add(title, *_cells(results, whole, {}), links, records=controls)
    for label, runs in planned.items():
        records, links = results.finished(runs), run_links(results.names(runs))
        cells = [*_cells(results, _histories(results, runs), whole), links] if records else []
        table.add(study.ABLATIONS[label][0], *cells, note=results.note(runs), records=records)
    if change_without_floor(results):
        whole, unboosted = without_floor(results, WHOLE), without_floor(results, UNBOOSTED)
        table.add("CVL without our floor", *_cells(results, whole, {}))
        table.add("that without boosting", *_cells(results, unboosted, whole))
    return table


def ordinary_collapses(results: Results) -> str:
    """Says how many runs of the ablation without boosting collapsed, if there are any such runs."""
    if not (runs := results.finished(UNBOOSTED)):
        return ""
    return (
        f"From our ordinary start, {sum(map(paired.has_collapsed, runs))} of the {len(runs)} runs "
        "without boosting end in that state."
    )


def _largest_share(run: Record) -> float:
    """Returns the largest share of the test images on which one capsule is the longest."""
    return max(run.metrics["cluster_sizes"]) / sum(run.metrics["cluster_sizes"])


def _most_wins(epoch: dict[str, float]) -> float:
    """Returns the largest share of the sources that one capsule won in this epoch."""
    return max(value for name, value in epoch.items() if name.startswith("mean_rank"))


def collapse(results: Results) -> Table | None:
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
            values += [_largest_share(run), _most_wins(run.history[0]), _most_wins(run.history[-1])]
            values.append(run.metrics["loss"])
            title = run_link(f"{study.COLLAPSE[label][0]}, seed {run.config['seed']}", name)
            table.add(title, *map(Column.show, columns, values), records=[run])
    return table
