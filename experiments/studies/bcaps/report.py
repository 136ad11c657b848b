"""The tables and figures of the report on B-Caps."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from functools import partial
from typing import Any

import numpy as np
from matplotlib.figure import Figure

from bcaps.evaluation import figures as draw
from common.runs.record import Record
from experiments.report import forest, intervals, inventory, wording
from experiments.report.results import Results
from experiments.report.tables import (
    ABSENT,
    Column,
    Comparison,
    Table,
    Value,
    run_link,
    run_links,
    spread,
    text,
)
from experiments.studies.bcaps import protocol as study
from experiments.studies.bcaps.protocol import BCAPS, FASHION, MNIST, VAE, WIDE_VAE, Model
from experiments.studies.plan import Run

SSIM, MSE, F1 = Column("SSIM"), Column("MSE", 4), Column("F1")
SCORES = {
    "ssim_paper": SSIM,
    "mse": MSE,
    "f1": F1,
    "ssim_paper_expected": Column("SSIM, expected z"),
    "mse_expected": Column("MSE, expected z", 4),
    "f1_expected": Column("F1, expected z"),
    "ssim": Column("SSIM, range 1"),
}
TITLES = {MNIST: "MNIST", FASHION: "Fashion-MNIST"}
SIGMAS = {"std": "a standard deviation", "log_variance": "a log-variance"}
QUALITY = ("ssim_paper", "mse")
SCORED = (*QUALITY, "f1", "ssim")


def printed_count(printed: str) -> tuple[float, float]:
    """Returns a count of Table II, and one unit of its last digit."""
    scale = {"K": 1e3, "M": 1e6}[printed[-1]]
    return float(printed[:-1]) * scale, scale / 10 ** len(printed[:-1].partition(".")[2])


def _datasets(results: Results) -> dict[str, str]:
    """Returns the protocol's data sets by the title of what they became. An override leaves one."""
    names = {results.plan.config(VAE.run(dataset=d)).dataset: d for d in study.DATASETS}
    return {TITLES.get(name, name): dataset for name, dataset in names.items()}


def _scores(runs: list[Record], suffix: str = "") -> list[Value]:
    """Returns each score's mean and spread over these seeds."""
    keys = (name + suffix for name in SCORED)
    return [
        spread([run.metrics[k] for run in runs]) if k in runs[0].metrics else None for k in keys
    ]


def _scored(results: Results, subject: str, entries: Mapping[str, Sequence[Run]]) -> Table:
    table = Comparison(results, subject, [SCORES[name] for name in SCORED])
    for title, runs in entries.items():
        table.entry(title, runs, _scores)
        if results.finished(runs):
            table.entry("… with the expected z", runs, partial(_scores, suffix="_expected"))
    return table


def _table_i(results: Results) -> Table:
    columns = {"ssim_paper": SSIM, "ssim_paper_std": Column("Its sd over images")}
    columns |= {"mse": MSE, "mse_std": Column("Its sd over images", 4)}
    columns |= {name: SCORES[name] for name in ("ssim", "ssim_paper_expected", "mse_expected")}
    columns["encoder_parameters"] = Column("Encoder parameters", 0)

    def measure(runs: list[Record]) -> list[Value]:
        values = {name: [run.metrics[name] for run in runs] for name in columns}
        return [spread(v) if k in QUALITY else intervals.mean(v).centre for k, v in values.items()]

    table = Comparison(results, "Model", list(columns.values()))
    for model, paper in study.TABLE_I.items():
        table.entry(model.title, model.seeds(), measure, paper)
    return table


def _readings(results: Results) -> Table | None:
    """Returns Table I's capsule rows under each reading, if any of our added runs was tried."""
    planned = results.plan.configs(extras=False)
    rows = (model.run() for models in study.READINGS.values() for model in models)
    if not results.attempted(run for run in rows if results.plan.name(run) not in planned):
        return None
    table = Table(["Model", "Reading", SSIM.title, MSE.title, "Runs"], labels=2)
    for main, *row in zip(study.CAPSULE_ROWS, *study.READINGS.values(), strict=True):
        paper = study.TABLE_I[main]
        table.add(row[0].title, "the paper", SSIM.show(paper.ssim_paper), MSE.show(paper.mse), "")
        for reading, model in zip(study.READINGS, row, strict=True):
            records, links = results.finished(runs := model.seeds()), run_links(results.names(runs))
            cells = [*map(Column.show, (SSIM, MSE), _scores(records)), links] if records else []
            table.add("", reading, *cells, note=results.note(runs), records=records)
    return table


def _table_ii(results: Results) -> Table:
    def counts(runs: list[Record]) -> list[Value]:
        records = {run.config["latent_dim"]: run.metrics["encoder_parameters"] for run in runs}
        return [records.get(size) for size in study.EVEN_SIZES]

    table = Comparison(results, "Model", [Column(f"L = {size}", 0) for size in study.EVEN_SIZES])
    for model, printed in study.TABLE_II.items():
        runs = [model.run(size) for size in study.EVEN_SIZES]
        table.entry(model.title, runs, counts, [printed_count(count)[0] for count in printed])
    return table


def _sweep(results: Results, dataset: str) -> Table:
    """Returns the numbers behind Figs. 7 to 9. The verdicts use these same means over seeds."""

    def cell(name: str, runs: Sequence[Run]) -> str:
        values = [run.metrics[name] for run in results.finished(runs) if name in run.metrics]
        if not values:
            return ABSENT
        return run_link(SCORES[name].show(spread(values)), results.names(runs)[0])

    models, names = (BCAPS, VAE, WIDE_VAE), ("ssim_paper", "f1")
    header = [f"{SCORES[name].title}: {model.title}" for name in names for model in models]
    table = Table(["L", *header])
    for size in study.SIZES:
        runs = [m.run(size, dataset) for m in models if m is not WIDE_VAE or size % 2 == 0]
        cells = [cell(name, model.seeds(size, dataset)) for name in names for model in models]
        table.add(size, *cells, note=results.note(runs), records=results.finished(runs))
    return table


def _extras(results: Results, entries: Mapping[str, Sequence[Run]]) -> Table | None:
    """Returns a table of our own runs, if the study had any of them."""
    planned = results.plan.configs(extras=False)
    ours = (r for runs in entries.values() for r in runs if results.plan.name(r) not in planned)
    return _scored(results, "Model", entries) if results.attempted(ours) else None


def _ssim(results: Results, runs: Sequence[Run]) -> list[float]:
    return [run.metrics["ssim_paper"] for run in results.finished(runs)]


def _gaps(results: Results, models: Iterable[Model], rows: Iterable[Model]) -> list[float]:
    """Returns each model's mean SSIM minus that of its row of Table I, if it has a run."""
    return [
        intervals.mean(records).centre - study.TABLE_I[row].ssim_paper
        for model, row in zip(models, rows, strict=True)
        if (records := _ssim(results, model.seeds()))
    ]


def _distances(results: Results) -> dict[str, float]:
    """Returns each reading with every capsule row, and those rows' mean absolute gap in SSIM."""
    return {
        reading: float(np.abs(gaps).mean())
        for reading, models in study.READINGS.items()
        if len(gaps := _gaps(results, models, study.CAPSULE_ROWS)) == len(models)
    }


def _answer(results: Results) -> str:
    """Words Table I beside the paper's, its readings, the lead at L = 10, and our control."""
    ssim = partial(_ssim, results)

    def shown(runs: Sequence[Run]) -> str:
        return SSIM.show(spread(ssim(runs)))

    sentences = []
    if gaps := _gaps(results, study.TABLE_I, study.TABLE_I):
        ends = dict.fromkeys(SSIM.show(end, "+") for end in (min(gaps), max(gaps)))
        sentences.append(
            f"For {wording.count(len(gaps), 'model')} at L = 2, SSIM differs from the paper's on "
            f"MNIST by {' to '.join(ends)}, where higher is better."
        )
    if len(distances := _distances(results)) > 1:
        each = (f"{SSIM.show(gap)} under {reading}" for reading, gap in distances.items())
        sentences.append(
            f"The mean absolute difference from Table I's capsule rows is {wording.series(each)}."
        )
    leads = [
        f"{shown(BCAPS.seeds(10, data))} against the VAE's {shown(VAE.seeds(10, data))} "
        f"on {text(title)}"
        for title, data in _datasets(results).items()
        if ssim(BCAPS.seeds(10, data)) and ssim(VAE.seeds(10, data))
    ]
    if leads:
        sentences.append(f"At L = 10, B-Caps has an SSIM of {', and '.join(leads)}.")
    if ssim(control := study.DENSE_CODE.seeds(10)):
        data = results.plan.config(control[0]).dataset
        sentences.append(
            "Our control, a dense encoder with the sampling and the loss of B-Caps, has "
            f"{shown(control)} on {text(TITLES.get(data, data))}."
        )
    return " ".join(sentences) or "No run of Table I is finished, and no pair at L = 10."


def _summary(results: Results) -> Figure | None:
    rows = [model.seeds() for model in study.TABLE_I]

    def panel(name: str) -> forest.Panel:
        paper = [[getattr(printed, name)] for printed in study.TABLE_I.values()]
        return {"paper": paper, **forest.measured(results, rows, lambda run: run.metrics[name])}

    if not any(map(results.finished, rows)):
        return None
    titles = ("SSIM at L = 2: higher is better", "MSE: lower is better")
    panels = {Column(title): panel(name) for title, name in zip(titles, QUALITY, strict=True)}
    return forest.plot([model.title for model in study.TABLE_I], panels)


def tables(results: Results) -> dict[str, Any]:
    datasets = _datasets(results)
    samplings = {
        f"{model.title}, σ as {SIGMAS[sigma]}": model.seeds()
        for sigma, models in study.SAMPLINGS.items()
        for model in models
    }
    at_ten = {
        f"{model.title}, {title}": model.seeds(10, dataset)
        for title, dataset in datasets.items()
        for model in (VAE, BCAPS)
    }
    return {
        "answer": _answer(results),
        "table_i": _table_i(results),
        "readings": _readings(results),
        "table_ii": _table_ii(results),
        "samplings": _scored(results, "ε", samplings),
        "sweeps": {title: _sweep(results, dataset) for title, dataset in datasets.items()},
        "at_two": _extras(results, {m.title: m.seeds() for m in (VAE, BCAPS, study.BCAPS_16)}),
        "at_ten": _scored(results, "Model", at_ten),
        "controls": _extras(results, {model.title: model.seeds(10) for model in study.CONTROLS}),
        "every_run": inventory.every_run(results, {"loss": Column("Final loss"), **SCORES}),
    }


def _records(results: Results, runs: Mapping[str, Run]) -> dict[str, Record]:
    return {title: record for title, run in runs.items() if (record := results.get(run))}


def _reconstructions(
    results: Results, groups: Mapping[str, Mapping[str, Run]], class_name: str | None = None
) -> Figure | None:
    records = {title: runs for title, group in groups.items() if (runs := _records(results, group))}
    return draw.reconstructions(records, class_name) if records else None


def _curves(
    results: Results, models: Sequence[Model], sizes: Sequence[int], metric: str
) -> Figure | None:
    panels = {
        title: {
            model.title: results.finished(
                run for size in sizes for run in model.seeds(size, dataset)
            )
            for model in models
        }
        for title, dataset in _datasets(results).items()
    }
    runs = [run for lines in panels.values() for line in lines.values() for run in line]
    if not runs or any(metric not in run.metrics for run in runs):
        return None
    return draw.against_latent_dim(panels, metric, SCORES[metric].title)


def figures(results: Results) -> Iterator[tuple[str, Figure]]:
    """Returns the figures for which there are records."""

    def by_size(dataset: str) -> dict[str, dict[str, Run]]:
        return {
            model.title: {f"L = {size}": model.run(size, dataset) for size in study.SIZES}
            for model in (VAE, BCAPS)
        }

    samplings = {
        f"σ as {SIGMAS[sigma]}": {model.title: model.run() for model in models}
        for sigma, models in study.SAMPLINGS.items()
    }
    maps = _records(results, {model.title: model.run() for model in (VAE, study.BCAPS_16)})
    at_ten = {"L = 10": {model.title: model.run(10, FASHION) for model in (VAE, BCAPS)}}
    pictures, curves = partial(_reconstructions, results), partial(_curves, results)
    by_name = {
        "summary": _summary(results),
        "fig_2": pictures(samplings),
        "fig_3": draw.latent_maps(maps) if maps else None,
        "fig_4": pictures(by_size(MNIST)),
        "fig_5": pictures(by_size(FASHION), "Bag"),
        "fig_6": pictures(at_ten),
        "fig_7": curves((BCAPS, VAE), study.SIZES, "ssim_paper"),
        "fig_8": curves((BCAPS, VAE), study.SIZES, "f1"),
        "fig_9": curves((BCAPS, VAE, WIDE_VAE), study.EVEN_SIZES, "f1"),
    }
    return ((name, figure) for name, figure in by_name.items() if figure)
