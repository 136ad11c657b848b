"""What was run, where and how."""

from collections.abc import Callable, Iterable, Mapping

import numpy as np

from common.runs import spreadsheets
from common.runs.record import Record
from experiments.report.results import Results
from experiments.report.tables import ABSENT, Column, Markdown, Table, commit, link, run_link
from experiments.runner.progress import duration


def _machine(run: Record) -> str:
    origin = run.provenance
    compiled = ", XLA" if origin.get("xla") else ""
    return (
        f"{origin['hardware']['cpu']}, {origin['device']}, threads: {origin['threads']}{compiled}"
    )


def _data(run: Record) -> str:
    among = " of those" if run.scored_on_training_images else ""
    words = (
        "{}: {train_images:,} to train on, {test_images:,}{} to score on, SHA-256 {data_hash:.12}"
    )
    return words.format(run.config["dataset"], among, **run.provenance)


def _versions(runs: Iterable[Record]) -> str:
    """Returns each package once, with every version of it that a run used."""
    used: dict[str, set[str]] = {}
    for run in runs:
        for package, version in run.provenance["versions"].items():
            used.setdefault(package, set()).add(version)
    return ", ".join(
        f"{package} {' and '.join(sorted(numbers))}" for package, numbers in used.items()
    )


FACTS: dict[str, Callable[[Record], object]] = {
    "Data": _data,
    "Epochs": lambda run: len(run.history) or None,
    "Commit": commit,
    "Hardware": _machine,
}


def facts(results: Results) -> Table:
    table, runs = Table(["Of these runs", ""], labels=2), results.records.values()
    seconds = sum(run.provenance["seconds"] for run in runs)
    table.add("Count", f"{len(runs)}, which took {duration(seconds)} together")
    for title, fact in FACTS.items():
        table.add(title, "; ".join(map(str, dict.fromkeys(filter(None, map(fact, runs))))))
    table.add("Versions", _versions(runs))
    return table


def time_on_one_core(results: Results) -> str:
    """Says how long the study's runs took, in epochs of their usual speed, if all ran on a CPU.

    Runs may have shared a core, so each counts with the lower quartile of its epochs' times.
    """

    def seconds(name: str) -> float:
        run = results.records[name]
        if not run.history or "seconds" not in run.history[0]:
            return run.provenance["seconds"]
        epochs = run.curve("seconds")
        usual = run.provenance["seconds"] * np.quantile(epochs, 0.25) / max(epochs.mean(), 1e-9)
        return min(usual, run.provenance["seconds"]) * run.provenance["threads"]

    planned = results.names(run for run in results.plan.study.runs if not run.extra)
    devices = (run.provenance.get("device", "") for run in results.records.values())
    if not planned or any("GPU" in device for device in devices):
        return ""
    sentence = f"On one core, these {len(planned)} runs take about "
    sentence += duration(sum(map(seconds, planned)))
    if extras := results.records.keys() - planned:
        sentence += f", and our {len(extras)} added runs {duration(sum(map(seconds, extras)))}"
    return sentence + "."


def _pages(results: Results, name: str) -> Markdown:
    folder = results.folder.run(name)
    existing = (page for page in (folder.gallery, folder.explorer) if page.exists())
    return Markdown(" ".join(link(page.stem, f"runs/{name}/{page.name}") for page in existing))


def every_run(
    results: Results,
    metrics: Mapping[str, Column],
    more: Mapping[str, Callable[[Record], str]] | None = None,
) -> Table:
    """Returns a row for each run, with its seeds together.

    Columns that no run fills are left out.
    """
    kinds = [name.rpartition("-seed")[0] for name in results.records]
    names = sorted(results.records, key=lambda name: kinds.index(name.rpartition("-seed")[0]))
    runs = [results.records[name] for name in names]
    columns = {c.title: [c.show(run.metrics.get(k)) for run in runs] for k, c in metrics.items()}
    columns |= {title: list(map(cell, runs)) for title, cell in (more or {}).items()}
    columns["Pages"] = [_pages(results, name) for name in names]
    columns = {title: cells for title, cells in columns.items() if set(cells) - {ABSENT, ""}}
    table = Table(["Run", *columns])
    for name, *cells in zip(names, *columns.values(), strict=True):
        table.add(run_link(name, name), *cells)
    return table


def runs_csv(results: Results) -> str:
    """Returns a row for each run, with its settings, its scalar metrics and its provenance."""
    rows = []
    for name, run in results.records.items():
        scalars = {k: v for k, v in run.metrics.items() if not isinstance(v, list | dict)}
        origin = {key: run.provenance[key] for key in ("commit", "dirty", "seconds")}
        rows.append({"run": name, "model": run.model, **scalars, **run.config, **origin})
    return spreadsheets.to_csv(rows)
